//! PE images and COFF objects.

mod tables;

use std::ops::Range;

use object::pe;

use super::FieldKind::{Address, BuildId, Checksum, Offset, Other, Size, Time, ToolVersion};
use super::reader::{digits, string_at, until_nul, within};
use super::{
    Architecture, Encoding, Endian, Field, FieldKind, Format, Layout, Malformed, Parsed, Part, PartKind, Program,
    Reader,
};

pub const FORMAT: Format = Format { name: "PE/COFF", recognises: |bytes| coff_header(bytes).is_some(), split };

const SYMBOLS: &[u8] = b"symbol table";
const STRINGS: &[u8] = b"string table";
const RELOCATIONS: &[u8] = b" relocations";
const SYMBOL_SIZE: u64 = 18;
const EXPORTS: usize = 0;
const RESOURCES: usize = 2;
const CERTIFICATES: usize = 4;
const DEBUG: usize = 6;
const DOTNET: usize = 14;

fn coff_header(bytes: &[u8]) -> Option<usize> {
    let read = |at, width| Endian::Little.read_at(bytes, at, width);
    if bytes.starts_with(b"MZ") {
        let signature = read(0x3c, 4)? as usize;
        return bytes.get(signature..)?.starts_with(b"PE\0\0").then_some(signature + 4);
    }
    // An object has no magic: it has a known machine, sections, no optional header, and a first section named `.x`.
    let is_object = architecture(read(0, 2)?) != Architecture::Other && read(2, 2)? > 0 && read(16, 2)? == 0;
    (is_object && matches!(bytes.get(20)?, b'.' | b'/')).then_some(0)
}

fn architecture(machine: u64) -> Architecture {
    match pe::Machine(machine as u16) {
        pe::IMAGE_FILE_MACHINE_I386 => Architecture::X86,
        pe::IMAGE_FILE_MACHINE_AMD64 => Architecture::X86_64,
        pe::IMAGE_FILE_MACHINE_ARM64 => Architecture::Aarch64,
        _ => Architecture::Other,
    }
}

fn split(bytes: &[u8]) -> Parsed<Layout> {
    let mut reader = Reader::new(bytes, 0, Endian::Little);
    reader.opaque("DOS stub", coff_header(bytes).ok_or(Malformed::TRUNCATED)? as u64, Other)?;
    let architecture = architecture(reader.integer("Machine", 2, Other)?);
    let section_count = reader.integer("NumberOfSections", 2, Size)?;
    reader.integer("TimeDateStamp", 4, Time)?;
    let symbols_at = reader.integer("PointerToSymbolTable", 4, Offset)?;
    let symbol_count = reader.integer("NumberOfSymbols", 4, Size)?;
    let optional_size = reader.integer("SizeOfOptionalHeader", 2, Other)?;
    reader.integer("Characteristics", 2, Other)?;

    let sections_at = within(bytes, reader.at as u64, optional_size)?.end;
    let width = if architecture == Architecture::X86 { 4 } else { 8 };
    let mut program = Program {
        architecture,
        endian: Endian::Little,
        width,
        is_object: optional_size == 0,
        fixed_addresses: false,
        image_base: None,
    };
    let directories = if optional_size > 0 { optional_header(&mut reader, &mut program)? } else { Vec::new() };
    let mut layout = Layout { fields: reader.finish(), program: Some(program), ..Layout::default() };

    let mut tables = Vec::new();
    let mut strings = 0..0;
    if symbols_at > 0 {
        let symbols = within(bytes, symbols_at, symbol_count * SYMBOL_SIZE)?;
        reader.at = symbols.end;
        let size = reader.integer("size", 4, Size)?.max(4);
        strings = within(bytes, symbols.end as u64, size)?;
        tables.push(Part::section(SYMBOLS, symbols, PartKind::Symbols(tables::symbols)));
        tables.push(Part { fields: reader.finish(), ..Part::section(STRINGS, strings.clone(), PartKind::Strings) });
    }
    reader.at = sections_at;
    for _ in 0..section_count {
        layout.parts.push(section(&mut reader, &strings, program.image_base, &mut tables)?);
    }
    if let Some(&(offset, size)) = directories.get(CERTIFICATES).filter(|(_, size)| *size > 0) {
        tables.push(Part::section("certificates", within(bytes, offset, size)?, PartKind::Metadata));
    }
    mark_stamps(bytes, &mut layout, &directories);
    // Symbols give their sections by number, so those come first.
    layout.parts.append(&mut tables);
    Ok(layout)
}

/// Gives each directory's address and size.
fn optional_header(reader: &mut Reader, program: &mut Program) -> Parsed<Vec<(u64, u64)>> {
    program.width = if reader.integer("Magic", 2, Other)? == 0x20b { 8 } else { 4 };
    program.fixed_addresses = program.width == 4;
    reader.opaque("LinkerVersion", 2, ToolVersion)?;
    reader.opaque("sizes of code and data", 12, Size)?;
    reader.integer("AddressOfEntryPoint", 4, Address)?;
    reader.opaque("bases of code and data", 16 - program.width as u64 - 4, Address)?;
    program.image_base = Some(reader.integer("ImageBase", program.width, Other)?);
    reader.opaque("alignments and versions", 24, Other)?;
    reader.opaque("sizes of image and headers", 8, Size)?;
    reader.integer("CheckSum", 4, Checksum)?;
    reader.opaque("subsystem, stack and heap", 8 + 4 * program.width as u64, Other)?;
    let count = reader.integer("NumberOfRvaAndSizes", 4, Other)?.min(16);
    let mut directory =
        || Ok((reader.integer("directory address", 4, Address)?, reader.integer("directory size", 4, Size)?));
    (0..count).map(|_| directory()).collect()
}

fn section(
    reader: &mut Reader,
    strings: &Range<usize>,
    image_base: Option<u64>,
    tables: &mut Vec<Part>,
) -> Parsed<Part> {
    const IS_CODE: u64 = 0x2000_0020;
    const IS_DISCARDED: u64 = 0x0200_0a00;
    let file = reader.bytes;
    let is_long = reader.rest().starts_with(b"/");
    let name =
        until_nul(if is_long { reader.text("name reference", 8, Offset)? } else { reader.text("name", 8, Other)? });
    let name = digits(&name[usize::from(is_long)..], 10)
        .filter(|_| is_long)
        .map_or(name, |offset| &file[string_at(file, strings, offset)]);
    let offset = Endian::Little.read_at(reader.rest(), 12, 4).ok_or(Malformed::TRUNCATED)?;
    let size_kind = if offset == 0 { Other } else { Size };
    let memory_size = reader.integer("VirtualSize", 4, size_kind)?;
    let address = reader.integer("VirtualAddress", 4, Address)?;
    let file_size = reader.integer("SizeOfRawData", 4, size_kind)?;
    reader.integer("PointerToRawData", 4, Offset)?;
    let relocations_at = reader.integer("PointerToRelocations", 4, Offset)?;
    reader.integer("PointerToLinenumbers", 4, Offset)?;
    let relocation_count = reader.integer("NumberOfRelocations", 2, Size)?;
    reader.integer("NumberOfLinenumbers", 2, Size)?;
    let flags = reader.integer("Characteristics", 2, Other)?
        | reader.integer("alignment", 1, FieldKind::Alignment)? << 16
        | reader.integer("access", 1, Other)? << 24;
    if relocation_count > 0 {
        let data = within(file, relocations_at, relocation_count * 10)?;
        tables.push(Part::section([name, RELOCATIONS].concat(), data, PartKind::Relocations(tables::relocations)));
    }

    let kind = match name {
        b".debug_str" | b".debug_line_str" => PartKind::Strings,
        b".reloc" => PartKind::AddressIndex,
        _ if flags & IS_CODE != 0 => PartKind::Code,
        _ if flags & IS_DISCARDED != 0 => PartKind::Metadata,
        _ => PartKind::Data,
    };
    let size = if image_base.is_some() { file_size.min(memory_size) } else { file_size };
    let data = if offset == 0 { 0..0 } else { within(file, offset, size)? };
    let memory = image_base.map(|base| base.saturating_add(address)..base.saturating_add(address + memory_size));
    Ok(Part { memory, fields: reader.finish(), ..Part::section(name, data, kind) })
}

/// The times and the build id that lie inside sections.
fn mark_stamps(file: &[u8], layout: &mut Layout, directories: &[(u64, u64)]) {
    const ENTRY: u64 = 28;
    const CODEVIEW: u64 = 2;
    const REPRO: u64 = 16;
    const PDB_CHECKSUM: u64 = 19;
    let base = layout.program.and_then(|program| program.image_base).unwrap_or(0);
    let find = |address: u64, length: u64| {
        let address = base.checked_add(address)?;
        let index = layout
            .parts
            .iter()
            .position(|part| part.memory.as_ref().is_some_and(|memory| memory.contains(&address)))?;
        let part = &layout.parts[index];
        let start = part.data.start as u64 + (address - part.memory.as_ref()?.start);
        Some((index, within(&file[..part.data.end], start, length).ok()?))
    };
    let word = |address: u64| find(address, 4).map(|(_, range)| Endian::Little.read(&file[range]));
    let present = |index: usize| directories.get(index).copied().filter(|(_, size)| *size > 0);
    let entries: Vec<u64> = present(DEBUG)
        .map_or(Vec::new(), |(start, size)| (0..(size / ENTRY).min(32)).map(|n| start + n * ENTRY).collect());
    // With /Brepro the linker writes a hash of the file where the times were.
    let stamp = if entries.iter().any(|entry| word(entry + 12) == Some(REPRO)) { BuildId } else { Time };

    let integer = Encoding::Integer(Endian::Little);
    let mut marks: Vec<(&str, u64, u64, FieldKind, Encoding)> = Vec::new();
    let stamped =
        [EXPORTS, RESOURCES].into_iter().filter_map(present).map(|(start, _)| start).chain(entries.iter().copied());
    marks.extend(stamped.map(|start| ("TimeDateStamp", start + 4, 4, stamp, integer)));
    for &entry in &entries {
        marks.push(("debug data size", entry + 16, 4, Size, integer));
        marks.push(("debug data place", entry + 20, 8, Offset, Encoding::Bytes));
        match (word(entry + 12), word(entry + 20), word(entry + 16)) {
            (Some(CODEVIEW), Some(data), _) => marks.push(("build id", data + 4, 16, BuildId, Encoding::Bytes)),
            (Some(PDB_CHECKSUM), Some(data), Some(size)) => {
                marks.push(("PDB checksum", data, size, BuildId, Encoding::Bytes))
            }
            (Some(REPRO), Some(data), Some(size @ 1..)) => {
                marks.push(("build id", data, size, BuildId, Encoding::Bytes))
            }
            _ => {}
        }
    }
    let found = marks.into_iter().filter_map(|(name, address, length, kind, encoding)| {
        find(address, length).map(|(part, range)| (part, Field::new(name, range, kind, encoding)))
    });
    let metadata = present(DOTNET).and_then(|(header, _)| find(word(header + 8)?, 4));
    let mvid = metadata
        .and_then(|(part, root)| Some((part, Field::bytes("MVID", super::dotnet::mvid(file, root.start)?, BuildId))));
    for (part, field) in found.chain(mvid).collect::<Vec<_>>() {
        layout.parts[part].fields.push(field);
    }
    layout.fields.iter_mut().filter(|field| field.kind == Time).for_each(|field| field.kind = stamp);
}
