//! COFF's symbol and relocation tables.

use std::ops::Range;

use super::{RELOCATIONS, STRINGS, SYMBOL_SIZE, SYMBOLS};
use crate::format::reader::{string_at, until_nul};
use crate::format::{Endian, Layout, Relocation, Symbol};

const EXTERNAL: u8 = 2;
const STATIC: u8 = 3;
const FILE: u8 = 103;

/// A symbol's entry includes its auxiliary records, which hold a file's name or a section's size and checksum.
pub fn symbols(file: &[u8], layout: &Layout, table: usize) -> Vec<Symbol> {
    const SIZE: usize = SYMBOL_SIZE as usize;
    let strings = layout.parts.iter().rfind(|part| part.name == STRINGS).map_or(0..0, |part| part.data.clone());
    let table = &layout.parts[table].data;
    let name_in = |field: Range<usize>| match file[field.clone()] {
        [0, 0, 0, 0, a, b, c, d, ..] => string_at(file, &strings, u32::from_le_bytes([a, b, c, d]).into()),
        _ => field.start..field.start + until_nul(&file[field]).len(),
    };
    let (mut symbols, mut at) = (Vec::new(), table.start);
    while let Some(record) = file[at..table.end].first_chunk::<SIZE>() {
        let end = table.end.min(at + SIZE * (1 + usize::from(record[17])));
        let (section, class) = (Endian::Little.read(&record[12..14]), record[16]);
        let part = (section as usize).checked_sub(1).filter(|&part| section < 0xff00 && part < layout.parts.len());
        let name = name_in(if class == FILE && end > at + SIZE { at + SIZE..end } else { at..at + 8 });
        symbols.push(Symbol {
            entry: at - table.start..end - table.start,
            number: (at - table.start) / SIZE,
            is_object: part.is_some() && matches!(class, EXTERNAL | STATIC) && !file[name.clone()].starts_with(b"."),
            name,
            part,
            // A file's value is the number of the next file's entry.
            value: if class == FILE { 0 } else { Endian::Little.read(&record[8..12]) },
            size: None,
            attributes: Endian::Little.read(&record[14..17]),
        });
        at = end;
    }
    symbols
}

pub fn relocations(file: &[u8], layout: &Layout, table: usize) -> Vec<Relocation> {
    let data = layout.parts[table].data.clone();
    let points_here = |part: &crate::format::Part| {
        let pointer = || part.fields.iter().find(|field| field.name == "PointerToRelocations");
        layout.parts[table].name.strip_suffix(RELOCATIONS) == Some(&part.name)
            && pointer().and_then(|field| field.number(file)) == Some(data.start as u64)
    };
    let part = layout.parts.iter().position(points_here);
    let symbols = layout.parts.iter().position(|part| part.name == SYMBOLS);
    let relocation = |(number, entry): (usize, &[u8])| Relocation {
        entry: number * 10..(number + 1) * 10,
        part,
        offset: Endian::Little.read(&entry[..4]),
        kind: Endian::Little.read(&entry[8..]) as u32,
        symbol: symbols.map(|symbols| (symbols, Endian::Little.read(&entry[4..8]) as usize)),
        addend: 0,
        bias: 0,
        absolute_width: None,
    };
    file[data.clone()].chunks_exact(10).enumerate().map(relocation).collect()
}
