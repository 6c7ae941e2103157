//! ELF's symbol and relocation tables. Section number `n` is part `n - 1`.

use std::ops::Range;

use object::Endianness;
use object::elf::{self, Rel32, Rel64, Rela32, Rela64, RelocationType, SectionFlags, Sym32, Sym64};
use object::read::elf::{Crel, Rel, Rela, Sym};

use crate::format::reader::{entries, string_at};
use crate::format::{Architecture, Endian, Layout, Part, PartKind, Program, Relocation, Symbol};

const X86_64_RELATIVE: [RelocationType; 5] = [
    elf::R_X86_64_PC32,
    elf::R_X86_64_PLT32,
    elf::R_X86_64_GOTPCREL,
    elf::R_X86_64_GOTPCRELX,
    elf::R_X86_64_REX_GOTPCRELX,
];

pub fn symbols(file: &[u8], layout: &Layout, table: usize) -> Vec<Symbol> {
    let (Some(program), table) = (layout.program, &layout.parts[table]) else { return Vec::new() };
    match program.width {
        8 => read_symbols::<Sym64<_>>(file, layout, table, endianness(program)),
        _ => read_symbols::<Sym32<_>>(file, layout, table, endianness(program)),
    }
}

fn read_symbols<S: Sym<Endian = Endianness>>(
    file: &[u8],
    layout: &Layout,
    table: &Part,
    endian: Endianness,
) -> Vec<Symbol> {
    let strings = linked_part(file, layout, table, "sh_link").map_or(0..0, |part| layout.parts[part].data.clone());
    let is_thread_local = |part: &&Part| SectionFlags(header(file, part, "sh_flags")).contains(elf::SHF_TLS);
    let thread_base = layout.parts.iter().find(is_thread_local).map_or(0, |part| header(file, part, "sh_addr"));
    let addresses: Vec<u64> = layout.parts.iter().map(|part| header(file, part, "sh_addr")).collect();
    let symbol = |(number, entry, symbol): (_, _, &S)| {
        let (kind, section, value): (_, _, u64) =
            (symbol.st_type(), symbol.st_shndx(endian), symbol.st_value(endian).into());
        let part = if section.is_special() { None } else { Some(usize::from(section.0) - 1) };
        let part = part.filter(|part| *part < addresses.len());
        let address = value.wrapping_add(if kind == elf::STT_TLS { thread_base } else { 0 });
        let special_section = if part.is_none() { section.0 } else { 0 };
        Symbol {
            entry,
            number,
            name: string_at(file, &strings, symbol.st_name(endian).into()),
            part,
            value: part.map_or(value, |part| address.wrapping_sub(addresses[part])),
            size: Some(symbol.st_size(endian).into()),
            is_object: matches!(kind, elf::STT_OBJECT | elf::STT_FUNC | elf::STT_TLS | elf::STT_GNU_IFUNC),
            attributes: u64::from(symbol.st_info().0)
                | u64::from(symbol.st_other().0) << 8
                | u64::from(special_section) << 16,
        }
    };
    entries(&file[table.data.clone()]).map(symbol).collect()
}

pub fn relocations(file: &[u8], layout: &Layout, table: usize) -> Vec<Relocation> {
    let (Some(program), table) = (layout.program, &layout.parts[table]) else { return Vec::new() };
    let (bytes, endian) = (&file[table.data.clone()], endianness(program));
    let has_addend = header(file, table, "sh_type") == u64::from(elf::SHT_RELA.0);
    let decoded = match (program.width, has_addend) {
        (8, true) => with_addends::<Rela64<_>>(bytes, endian),
        (8, false) => without_addends::<Rel64<_>>(bytes, endian),
        (_, true) => with_addends::<Rela32<_>>(bytes, endian),
        (_, false) => without_addends::<Rel32<_>>(bytes, endian),
    };
    let symbols = linked_part(file, layout, table, "sh_link");
    let part = linked_part(file, layout, table, "sh_info").filter(|&part| layout.parts[part].memory.is_none());
    let patches_code = part.is_some_and(|part| matches!(layout.parts[part].kind, PartKind::Code));
    let relocation = |(entry, decoded): (_, Crel)| {
        let is_relative = program.architecture == Architecture::X86_64 && X86_64_RELATIVE.contains(&decoded.r_type);
        Relocation {
            entry,
            part,
            offset: decoded.r_offset,
            kind: decoded.r_type.0,
            symbol: symbols.zip(decoded.symbol().map(|symbol| symbol.0)),
            addend: decoded.r_addend,
            absolute_width: match (program.architecture, decoded.r_type) {
                (Architecture::X86_64, elf::R_X86_64_64) | (Architecture::Aarch64, elf::R_AARCH64_ABS64) => Some(8),
                (Architecture::X86_64, elf::R_X86_64_32) | (Architecture::Aarch64, elf::R_AARCH64_ABS32) => Some(4),
                _ => None,
            },
            bias: if is_relative && patches_code { 4 } else { 0 },
        }
    };
    decoded.into_iter().map(relocation).collect()
}

fn with_addends<R: Rela>(table: &[u8], endian: R::Endian) -> Vec<(Range<usize>, Crel)> {
    entries::<R>(table).map(|(_, place, entry)| (place, Crel::from_rela(entry, endian, false))).collect()
}

fn without_addends<R: Rel>(table: &[u8], endian: R::Endian) -> Vec<(Range<usize>, Crel)> {
    entries::<R>(table).map(|(_, place, entry)| (place, Crel::from_rel(entry, endian))).collect()
}

fn endianness(program: Program) -> Endianness {
    if program.endian == Endian::Big { Endianness::Big } else { Endianness::Little }
}

fn header(file: &[u8], part: &Part, name: &str) -> u64 {
    part.fields.iter().find(|field| field.name == name).and_then(|field| field.number(file)).unwrap_or(0)
}

fn linked_part(file: &[u8], layout: &Layout, part: &Part, name: &str) -> Option<usize> {
    (header(file, part, name) as usize).checked_sub(1).filter(|&part| part < layout.parts.len())
}
