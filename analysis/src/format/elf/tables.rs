//! ELF's symbol and relocation tables. Section number `n` is part `n - 1`.

use super::{SHF_TLS, SHT_RELA};
use crate::format::reader::string_at;
use crate::format::{Architecture, Layout, Part, Relocation, Symbol};

const STT_OBJECT: u64 = 1;
const STT_FUNC: u64 = 2;
const STT_TLS: u64 = 6;
const STT_GNU_IFUNC: u64 = 10;
const SHN_LORESERVE: u64 = 0xff00;

pub fn symbols(file: &[u8], layout: &Layout, table: usize) -> Vec<Symbol> {
    let (Some(program), table) = (layout.program, &layout.parts[table]) else { return Vec::new() };
    let strings = linked_part(file, layout, table, "sh_link").map_or(0..0, |part| layout.parts[part].data.clone());
    let is_thread_local = |part: &&Part| header(file, part, "sh_flags") & SHF_TLS != 0;
    let thread_base = layout.parts.iter().find(is_thread_local).map_or(0, |part| header(file, part, "sh_addr"));
    let addresses: Vec<u64> = layout.parts.iter().map(|part| header(file, part, "sh_addr")).collect();
    let (stride, [value, size, info, section]) = match program.width {
        8 => (24, [8..16, 16..24, 4..6, 6..8]),
        _ => (16, [4..8, 8..12, 12..14, 14..16]),
    };
    let symbol = |(number, entry): (usize, &[u8])| {
        let read = |range: &std::ops::Range<usize>| program.endian.read(&entry[range.clone()]);
        let (kind, section) = (u64::from(entry[info.start] & 0xf), read(&section));
        let part = (section as usize).checked_sub(1).filter(|&part| section < SHN_LORESERVE && part < addresses.len());
        let address = read(&value).wrapping_add(if kind == STT_TLS { thread_base } else { 0 });
        Symbol {
            entry: number * stride..(number + 1) * stride,
            number,
            name: string_at(file, &strings, read(&(0..4))),
            part,
            value: part.map_or(read(&value), |part| address.wrapping_sub(addresses[part])),
            size: Some(read(&size)),
            is_object: matches!(kind, STT_OBJECT | STT_FUNC | STT_TLS | STT_GNU_IFUNC),
            attributes: read(&info) | if part.is_none() { section << 16 } else { 0 },
        }
    };
    file[table.data.clone()].chunks_exact(stride).enumerate().map(symbol).collect()
}

pub fn relocations(file: &[u8], layout: &Layout, table: usize) -> Vec<Relocation> {
    /// `PC32`, `PLT32`, `GOTPCREL` and its two relaxed forms.
    const X86_64_RELATIVE: [u32; 5] = [2, 4, 9, 41, 42];
    let (Some(program), table) = (layout.program, &layout.parts[table]) else { return Vec::new() };
    let (width, has_addend) = (program.width, header(file, table, "sh_type") == SHT_RELA);
    let stride = width * if has_addend { 3 } else { 2 };
    let symbols = linked_part(file, layout, table, "sh_link");
    let part = linked_part(file, layout, table, "sh_info").filter(|&part| layout.parts[part].memory.is_none());
    let patches_code = part.is_some_and(|part| matches!(layout.parts[part].holds, crate::format::PartKind::Code));
    let relocation = |(number, entry): (usize, &[u8])| {
        let word = |index: usize| program.endian.read_at(entry, index * width, width).unwrap_or(0);
        let (symbol, kind) =
            if width == 8 { (word(1) >> 32, word(1) as u32) } else { (word(1) >> 8, word(1) as u8 as u32) };
        let is_relative = program.architecture == Architecture::X86_64 && X86_64_RELATIVE.contains(&kind);
        Relocation {
            entry: number * stride..(number + 1) * stride,
            part,
            offset: word(0),
            kind,
            symbol: symbols.filter(|_| symbol != 0).map(|table| (table, symbol as usize)),
            addend: if width == 8 { word(2) as i64 } else { i64::from(word(2) as i32) },
            absolute_width: match (program.architecture, kind) {
                (Architecture::X86_64, 1) | (Architecture::Aarch64, 257) => Some(8),
                (Architecture::X86_64, 10) | (Architecture::Aarch64, 258) => Some(4),
                _ => None,
            },
            bias: if is_relative && patches_code { 4 } else { 0 },
        }
    };
    file[table.data.clone()].chunks_exact(stride).enumerate().map(relocation).collect()
}

fn header(file: &[u8], part: &Part, name: &str) -> u64 {
    part.fields.iter().find(|field| field.name == name).and_then(|field| field.number(file)).unwrap_or(0)
}

fn linked_part(file: &[u8], layout: &Layout, part: &Part, name: &str) -> Option<usize> {
    (header(file, part, name) as usize).checked_sub(1).filter(|&part| part < layout.parts.len())
}
