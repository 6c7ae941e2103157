//! Little-endian Mach-O. The tables of `__LINKEDIT` are sections, named as `otool -l` names them.

use std::ops::Range;

use super::FieldKind::{Address, BuildId, Offset, Other, Size, Time, ToolVersion};
use super::reader::{string_at, until_nul, within};
use super::{
    Architecture, Endian, Format, Layout, Malformed, Parsed, Part, PartKind, Program, Reader, Relocation, Symbol,
};

pub const FORMAT: Format =
    Format { name: "Mach-O", recognises: |bytes| matches!(bytes, [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..]), split };

const SYMBOLS: &[u8] = b"symbol table";
const STRINGS: &[u8] = b"string table";
const RELOCATIONS: &[u8] = b" relocations";

fn split(bytes: &[u8]) -> Parsed<Layout> {
    let mut reader = Reader::new(bytes, 0, Endian::Little);
    let width = if reader.integer("magic", 4, Other)? & 1 == 1 { 8 } else { 4 };
    let architecture = match reader.integer("cputype", 4, Other)? {
        7 => Architecture::X86,
        0x0100_0007 => Architecture::X86_64,
        0x0100_000c => Architecture::Aarch64,
        _ => Architecture::Other,
    };
    reader.opaque("cpusubtype and filetype", 8, Other)?;
    let count = reader.integer("ncmds", 4, Size)?;
    reader.integer("sizeofcmds", 4, Size)?;
    reader.integer("flags", width, Other)?;

    let mut commands = Commands { file: bytes, width, sections: Vec::new(), tables: Vec::new(), image_base: None };
    for _ in 0..count {
        let size = Endian::Little.read_at(reader.rest(), 4, 4).filter(|&size| size >= 8).ok_or(Malformed::TRUNCATED)?;
        let range = reader.take(size)?;
        let mut command = Reader::new(&bytes[..range.end], range.start, Endian::Little);
        commands.read(&mut command)?;
        command.opaque("load command", command.rest().len() as u64, Other)?;
        reader.fields.append(&mut command.fields);
    }
    let Commands { mut sections, mut tables, image_base, .. } = commands;
    // Symbols give their sections by number, so those come first.
    sections.append(&mut tables);
    let program = Program {
        architecture,
        endian: Endian::Little,
        width,
        is_object: image_base.is_none(),
        fixed_addresses: width == 4,
        image_base,
    };
    Ok(Layout { fields: reader.finish(), parts: sections, program: Some(program), ..Layout::default() })
}

struct Commands<'a> {
    file: &'a [u8],
    width: usize,
    sections: Vec<Part>,
    tables: Vec<Part>,
    image_base: Option<u64>,
}

impl Commands<'_> {
    fn read(&mut self, reader: &mut Reader) -> Parsed<()> {
        let kind = reader.integer("cmd", 4, Other)? & 0x7fff_ffff;
        reader.integer("cmdsize", 4, Size)?;
        match kind {
            0x01 | 0x19 => self.segment(reader)?,
            0x02 => {
                self.table(reader, SYMBOLS, 8 + self.width as u64, PartKind::Symbols(symbols))?;
                self.table(reader, STRINGS, 1, PartKind::Strings)?;
            }
            0x0b => {
                reader.opaque("symbol ranges", 48, Size)?;
                self.table(reader, b"indirect symbols", 4, PartKind::SymbolIndex)?;
            }
            0x0c | 0x0d | 0x18 | 0x1f => {
                reader.integer("name offset", 4, Other)?;
                reader.integer("dylib timestamp", 4, Time)?;
            }
            0x1b => drop(reader.opaque("uuid", 16, BuildId)?),
            0x1d => self.table(reader, b"code signature", 1, PartKind::Signature)?,
            0x22 => {
                for name in ["rebase info", "binding info", "weak binding info", "lazy binding info"] {
                    self.table(reader, name.as_bytes(), 1, PartKind::AddressIndex)?;
                }
                self.table(reader, b"exports", 1, PartKind::AddressIndex)?;
            }
            0x26 => self.table(reader, b"function starts", 1, PartKind::AddressIndex)?,
            0x28 => drop(reader.integer("entryoff", 8, Offset)?),
            0x29 => self.table(reader, b"data in code", 1, PartKind::AddressIndex)?,
            0x2e => self.table(reader, b"optimization hints", 1, PartKind::AddressIndex)?,
            0x32 => {
                reader.opaque("platform and minos", 8, Other)?;
                reader.opaque("sdk and tools", reader.rest().len() as u64, ToolVersion)?;
            }
            0x33 => self.table(reader, b"exports", 1, PartKind::AddressIndex)?,
            0x34 => self.table(reader, b"chained fixups", 1, PartKind::AddressIndex)?,
            _ => {}
        }
        Ok(())
    }

    fn segment(&mut self, reader: &mut Reader) -> Parsed<()> {
        let name = until_nul(reader.text("segname", 16, Other)?);
        let address = reader.integer("vmaddr", self.width, Address)?;
        self.image_base = self.image_base.or((name == b"__TEXT").then_some(address));
        reader.integer("vmsize", self.width, Size)?;
        reader.integer("fileoff", self.width, Offset)?;
        reader.integer("filesize", self.width, Size)?;
        reader.opaque("protection", 8, Other)?;
        let count = reader.integer("nsects", 4, Size)?;
        reader.integer("segment flags", 4, Other)?;
        let segment_fields = reader.finish();
        (0..count).try_for_each(|_| self.section(reader))?;
        reader.fields = segment_fields;
        Ok(())
    }

    fn section(&mut self, reader: &mut Reader) -> Parsed<()> {
        let flags = Endian::Little.read_at(reader.rest(), 48 + 2 * self.width, 4).ok_or(Malformed::TRUNCATED)?;
        let is_zeros = matches!(flags & 0xff, 0x01 | 0x0c | 0x12);
        let section = until_nul(reader.text("sectname", 16, Other)?);
        let segment = until_nul(reader.text("segname", 16, Other)?);
        let name = [segment, b",", section].concat();
        let address = reader.integer("addr", self.width, Address)?;
        let size = reader.integer("size", self.width, if is_zeros { Other } else { Size })?;
        let offset = reader.integer("offset", 4, Offset)?;
        reader.integer("align", 4, super::FieldKind::Alignment)?;
        self.table(reader, &[&name, RELOCATIONS].concat(), 8, PartKind::Relocations(relocations))?;
        reader.integer("flags", 4, Other)?;
        reader.opaque("reserved", 4 + self.width as u64, Offset)?;
        let holds = match (segment, section) {
            (_, b"__debug_str" | b"__debug_line_str") => PartKind::Strings,
            (b"__DWARF", _) => PartKind::Metadata,
            (_, b"__unwind_info") => PartKind::AddressIndex,
            _ if flags & 0x8000_0400 != 0 => PartKind::Code,
            _ => PartKind::Data,
        };
        // A dSYM lists the program's sections without their bytes.
        let data = if is_zeros || offset == 0 { 0..0 } else { within(self.file, offset, size)? };
        let memory = Some(address..address.saturating_add(size));
        self.sections.push(Part { memory, fields: reader.finish(), ..Part::section(name, data, holds) });
        Ok(())
    }

    fn table(&mut self, reader: &mut Reader, name: &[u8], entry_size: u64, holds: PartKind) -> Parsed<()> {
        let offset = reader.integer("table offset", 4, Offset)?;
        let size = reader.integer("table size", 4, Size)? * entry_size;
        if size > 0 {
            self.tables.push(Part::section(name, within(self.file, offset, size)?, holds));
        }
        Ok(())
    }
}

fn named(layout: &Layout, name: &[u8]) -> Option<usize> {
    layout.parts.iter().position(|part| part.name == name)
}

fn symbols(file: &[u8], layout: &Layout, table: usize) -> Vec<Symbol> {
    const STAB: u8 = 0xe0;
    let strings: Range<usize> = named(layout, STRINGS).map_or(0..0, |part| layout.parts[part].data.clone());
    let stride = 8 + layout.program.map_or(8, |program| program.width);
    let symbol = |(number, entry): (usize, &[u8])| {
        let read = |range: Range<usize>| Endian::Little.read(&entry[range]);
        let name = string_at(file, &strings, read(0..4));
        let section = usize::from(entry[5])
            .checked_sub(1)
            .and_then(|part| Some((part, layout.parts.get(part)?.memory.as_ref()?)));
        let section = section.filter(|(_, memory)| (memory.start..=memory.end).contains(&read(8..stride)));
        Symbol {
            entry: number * stride..(number + 1) * stride,
            number,
            is_object: entry[4] & STAB == 0 && section.is_some() && !file[name.clone()].starts_with(b"ltmp"),
            name,
            part: section.map(|(part, _)| part),
            value: read(8..stride) - section.map_or(0, |(_, memory)| memory.start),
            size: None,
            attributes: read(4..5) | read(6..8) << 8,
        }
    };
    file[layout.parts[table].data.clone()].chunks_exact(stride).enumerate().map(symbol).collect()
}

fn relocations(file: &[u8], layout: &Layout, table: usize) -> Vec<Relocation> {
    let table = &layout.parts[table];
    let (part, symbols) =
        (table.name.strip_suffix(RELOCATIONS).and_then(|name| named(layout, name)), named(layout, SYMBOLS));
    let relocation = |(number, entry): (usize, &[u8])| {
        let bits = Endian::Little.read(&entry[4..]);
        let (target, is_external) = (bits & 0xff_ffff, bits >> 27 & 1 == 1);
        Relocation {
            entry: number * 8..(number + 1) * 8,
            part,
            offset: Endian::Little.read(&entry[..4]),
            // What is not external names a section, or is an addend, and must simply stay as it is.
            kind: if is_external { bits >> 24 } else { bits.rotate_left(8) | bits >> 24 } as u32,
            symbol: symbols.filter(|_| is_external).map(|symbols| (symbols, target as usize)),
            addend: 0,
            bias: 0,
            absolute_width: None,
        }
    };
    file[table.data.clone()].chunks_exact(8).enumerate().map(relocation).collect()
}
