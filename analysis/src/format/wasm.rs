//! WebAssembly modules. The bodies in the code section are its symbols, named by the `name` or `linking` section.

use std::ops::Range;

use foldhash::HashMap;

use super::{
    Architecture, Endian, Field, FieldKind, Format, Layout, Malformed, Parsed, Part, PartKind, Program, Reader, Symbol,
};

pub const FORMAT: Format = Format { name: "Wasm", recognises: |bytes| bytes.starts_with(b"\0asm\x01"), split };

const SECTION_NAMES: [&str; 14] = [
    "custom",
    "TYPE",
    "IMPORT",
    "FUNCTION",
    "TABLE",
    "MEMORY",
    "GLOBAL",
    "EXPORT",
    "START",
    "ELEM",
    "CODE",
    "DATA",
    "DATACOUNT",
    "TAG",
];

fn split(bytes: &[u8]) -> Parsed<Layout> {
    let mut reader = Reader::new(bytes, 0, Endian::Little);
    reader.opaque("magic and version", 8, FieldKind::Other)?;
    let program = Program {
        architecture: Architecture::Other,
        endian: Endian::Little,
        width: 4,
        is_object: false,
        fixed_addresses: false,
        image_base: None,
    };
    let mut layout = Layout { fields: reader.finish(), program: Some(program), ..Layout::default() };
    while !reader.rest().is_empty() {
        layout.parts.push(section(&mut reader)?);
    }
    // The table of functions has no bytes of its own.
    layout.parts.push(Part::section("functions", 0..0, PartKind::Symbols(functions)));
    Ok(layout)
}

fn section(reader: &mut Reader) -> Parsed<Part> {
    let id = reader.integer("id", 1, FieldKind::Other)? as usize;
    let size_at = reader.at;
    let size = reader.varint()?;
    let mut data = reader.take(size)?;
    reader.fields.push(Field::bytes("size", size_at..data.start, FieldKind::Size));
    let mut name = SECTION_NAMES.get(id).ok_or(Malformed("a section's id is unknown"))?.as_bytes();
    if id == 0 {
        let mut inner = Reader::new(&reader.bytes[..data.end], data.start, Endian::Little);
        name = &reader.bytes[vector(&mut inner)?];
        reader.fields.push(Field::bytes("name", data.start..inner.at, FieldKind::Other));
        data.start = inner.at;
    }
    let kind = match name {
        b"CODE" => PartKind::Code,
        b".debug_str" | b".debug_line_str" => PartKind::Strings,
        _ if id == 0 => PartKind::Metadata,
        _ => PartKind::Data,
    };
    if name == b"build_id" {
        reader.fields.push(Field::bytes("build id", data.clone(), FieldKind::BuildId));
    }
    // DWARF's addresses count from the start of the code section.
    let memory = (name == b"CODE").then_some(0..size);
    Ok(Part { memory, fields: reader.finish(), ..Part::section(name, data, kind) })
}

fn vector(reader: &mut Reader) -> Parsed<Range<usize>> {
    let length = reader.varint()?;
    reader.take(length)
}

fn functions(file: &[u8], layout: &Layout, _: usize) -> Vec<Symbol> {
    let reader_of = |name: &[u8]| {
        let index = layout.parts.iter().position(|part| part.name == name)?;
        let data = &layout.parts[index].data;
        Some((index, Reader::new(&file[..data.end], data.start, Endian::Little)))
    };
    let Some((part, mut code)) = reader_of(b"CODE") else { return Vec::new() };
    let names = reader_of(b"name").and_then(|(_, reader)| function_names(reader).ok());
    let names = names.or_else(|| symbol_names(reader_of(b"linking")?.1).ok()).unwrap_or_default();
    let imports = reader_of(b"IMPORT").and_then(|(_, reader)| imported_functions(reader).ok()).unwrap_or(0);
    let (start, count) = (code.at, code.varint().unwrap_or(0));
    let function = |number: u64| {
        let at = code.at;
        let end = vector(&mut code).ok()?.end;
        Some(Symbol {
            entry: 0..0,
            number: number as usize,
            name: names.get(&(imports + number)).cloned().unwrap_or(0..0),
            part: Some(part),
            value: (at - start) as u64,
            size: Some((end - at) as u64),
            is_object: true,
            attributes: 0,
        })
    };
    (0..count).map_while(function).collect()
}

fn function_names(mut reader: Reader) -> Parsed<HashMap<u64, Range<usize>>> {
    const FUNCTIONS: u64 = 1;
    while reader.read(1)? != FUNCTIONS {
        vector(&mut reader)?;
    }
    reader.varint()?;
    (0..reader.varint()?).map(|_| Ok((reader.varint()?, vector(&mut reader)?))).collect()
}

/// An object file names its functions in the symbol table of its `linking` section.
fn symbol_names(mut reader: Reader) -> Parsed<HashMap<u64, Range<usize>>> {
    const SYMBOL_TABLE: u64 = 8;
    const FUNCTION: u64 = 0;
    const DATA: u64 = 1;
    const SECTION: u64 = 3;
    const UNDEFINED: u64 = 0x10;
    const EXPLICIT_NAME: u64 = 0x40;
    reader.varint()?;
    while reader.read(1)? != SYMBOL_TABLE {
        vector(&mut reader)?;
    }
    reader.varint()?;
    let mut names = HashMap::default();
    for _ in 0..reader.varint()? {
        let (kind, flags) = (reader.read(1)?, reader.varint()?);
        if kind == DATA {
            vector(&mut reader)?;
            (0..if flags & UNDEFINED == 0 { 3 } else { 0 }).try_for_each(|_| reader.varint().map(drop))?;
            continue;
        }
        let index = reader.varint()?;
        if kind != SECTION && (flags & UNDEFINED == 0 || flags & EXPLICIT_NAME != 0) {
            let name = vector(&mut reader)?;
            names.extend((kind == FUNCTION).then_some((index, name)));
        }
    }
    Ok(names)
}

fn imported_functions(mut reader: Reader) -> Parsed<u64> {
    let mut functions = 0;
    for _ in 0..reader.varint()? {
        vector(&mut reader)?;
        vector(&mut reader)?;
        let kind = reader.read(1)?;
        functions += u64::from(kind == 0);
        // A function has one number, a global or a tag two; a memory has limits, and a table a type before those.
        let numbers = match kind {
            0 => 1,
            1 => reader.varint().and_then(|_| reader.varint())? % 2 + 1,
            2 => reader.varint()? % 2 + 1,
            _ => 2,
        };
        (0..numbers).try_for_each(|_| reader.varint().map(drop))?;
    }
    Ok(functions)
}
