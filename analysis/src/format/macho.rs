//! Little-endian Mach-O. The tables of `__LINKEDIT` are sections, named as `otool -l` names them.

use std::ops::Range;

use object::LittleEndian;
use object::macho::{self, CpuType, LoadCommandType, Nlist32, Nlist64};
use object::read::macho::Nlist;

use super::FieldKind::{Address, BuildId, Offset, Other, Size, Time, ToolVersion};
use super::reader::{entries, string_at, until_nul, within};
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
    let architecture = match CpuType(reader.integer("cputype", 4, Other)? as u32) {
        macho::CPU_TYPE_X86 => Architecture::X86,
        macho::CPU_TYPE_X86_64 => Architecture::X86_64,
        macho::CPU_TYPE_ARM64 => Architecture::Aarch64,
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
        let kind = LoadCommandType(reader.integer("cmd", 4, Other)? as u32);
        reader.integer("cmdsize", 4, Size)?;
        match kind {
            macho::LC_SEGMENT | macho::LC_SEGMENT_64 => self.segment(reader)?,
            macho::LC_SYMTAB => {
                self.table(reader, SYMBOLS, 8 + self.width as u64, PartKind::Symbols(symbols))?;
                self.table(reader, STRINGS, 1, PartKind::Strings)?;
            }
            macho::LC_DYSYMTAB => {
                reader.opaque("symbol ranges", 48, Size)?;
                self.table(reader, b"indirect symbols", 4, PartKind::SymbolIndex)?;
            }
            macho::LC_LOAD_DYLIB | macho::LC_ID_DYLIB | macho::LC_LOAD_WEAK_DYLIB | macho::LC_REEXPORT_DYLIB => {
                reader.integer("name offset", 4, Other)?;
                reader.integer("dylib timestamp", 4, Time)?;
            }
            macho::LC_UUID => drop(reader.opaque("uuid", 16, BuildId)?),
            macho::LC_CODE_SIGNATURE => self.table(reader, b"code signature", 1, PartKind::Signature)?,
            macho::LC_DYLD_INFO | macho::LC_DYLD_INFO_ONLY => {
                for name in ["rebase info", "binding info", "weak binding info", "lazy binding info"] {
                    self.table(reader, name.as_bytes(), 1, PartKind::AddressIndex)?;
                }
                self.table(reader, b"exports", 1, PartKind::AddressIndex)?;
            }
            macho::LC_FUNCTION_STARTS => self.table(reader, b"function starts", 1, PartKind::AddressIndex)?,
            macho::LC_MAIN => drop(reader.integer("entryoff", 8, Offset)?),
            macho::LC_DATA_IN_CODE => self.table(reader, b"data in code", 1, PartKind::AddressIndex)?,
            macho::LC_LINKER_OPTIMIZATION_HINT => {
                self.table(reader, b"optimization hints", 1, PartKind::AddressIndex)?
            }
            macho::LC_BUILD_VERSION => {
                reader.opaque("platform and minos", 8, Other)?;
                reader.opaque("sdk and tools", reader.rest().len() as u64, ToolVersion)?;
            }
            macho::LC_DYLD_EXPORTS_TRIE => self.table(reader, b"exports", 1, PartKind::AddressIndex)?,
            macho::LC_DYLD_CHAINED_FIXUPS => self.table(reader, b"chained fixups", 1, PartKind::AddressIndex)?,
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
        let kind = match (segment, section) {
            (_, b"__debug_str" | b"__debug_line_str") => PartKind::Strings,
            (b"__DWARF", _) => PartKind::Metadata,
            (_, b"__unwind_info") => PartKind::AddressIndex,
            _ if flags & 0x8000_0400 != 0 => PartKind::Code,
            _ => PartKind::Data,
        };
        // A dSYM lists the program's sections without their bytes.
        let data = if is_zeros || offset == 0 { 0..0 } else { within(self.file, offset, size)? };
        let memory = Some(address..address.saturating_add(size));
        self.sections.push(Part { memory, fields: reader.finish(), ..Part::section(name, data, kind) });
        Ok(())
    }

    fn table(&mut self, reader: &mut Reader, name: &[u8], entry_size: u64, kind: PartKind) -> Parsed<()> {
        let offset = reader.integer("table offset", 4, Offset)?;
        let size = reader.integer("table size", 4, Size)? * entry_size;
        if size > 0 {
            self.tables.push(Part::section(name, within(self.file, offset, size)?, kind));
        }
        Ok(())
    }
}

fn named(layout: &Layout, name: &[u8]) -> Option<usize> {
    layout.parts.iter().position(|part| part.name == name)
}

fn symbols(file: &[u8], layout: &Layout, table: usize) -> Vec<Symbol> {
    match layout.program.map(|program| program.width) {
        Some(4) => read_symbols::<Nlist32<_>>(file, layout, table),
        _ => read_symbols::<Nlist64<_>>(file, layout, table),
    }
}

fn read_symbols<N: Nlist<Endian = LittleEndian>>(file: &[u8], layout: &Layout, table: usize) -> Vec<Symbol> {
    let strings: Range<usize> = named(layout, STRINGS).map_or(0..0, |part| layout.parts[part].data.clone());
    let symbol = |(number, entry, symbol): (_, _, &N)| {
        let name = string_at(file, &strings, symbol.n_strx(LittleEndian).into());
        let value: u64 = symbol.n_value(LittleEndian).into();
        let section = usize::from(symbol.n_sect())
            .checked_sub(1)
            .and_then(|part| Some((part, layout.parts.get(part)?.memory.as_ref()?)));
        let section = section.filter(|(_, memory)| (memory.start..=memory.end).contains(&value));
        Symbol {
            entry,
            number,
            is_object: !symbol.is_stab() && section.is_some() && !file[name.clone()].starts_with(b"ltmp"),
            name,
            part: section.map(|(part, _)| part),
            value: value - section.map_or(0, |(_, memory)| memory.start),
            size: None,
            attributes: u64::from(symbol.n_type().0) | u64::from(symbol.n_desc(LittleEndian).0) << 8,
        }
    };
    entries(&file[layout.parts[table].data.clone()]).map(symbol).collect()
}

fn relocations(file: &[u8], layout: &Layout, table: usize) -> Vec<Relocation> {
    let table = &layout.parts[table];
    let (part, symbols) =
        (table.name.strip_suffix(RELOCATIONS).and_then(|name| named(layout, name)), named(layout, SYMBOLS));
    let relocation = |(_, entry, raw): (_, _, &macho::Relocation<LittleEndian>)| {
        let info = raw.info(LittleEndian);
        let form = u32::from(info.r_type.0) << 4
            | u32::from(info.r_extern) << 3
            | u32::from(info.r_length) << 1
            | u32::from(info.r_pcrel);
        Relocation {
            entry,
            part,
            offset: info.r_address.into(),
            // What is not external names a section, or is an addend, and must simply stay as it is.
            kind: if info.r_extern { form } else { info.r_symbolnum << 8 | form },
            symbol: symbols.filter(|_| info.r_extern).map(|symbols| (symbols, info.r_symbolnum as usize)),
            addend: 0,
            bias: 0,
            absolute_width: None,
        }
    };
    entries(&file[table.data.clone()]).map(relocation).collect()
}
