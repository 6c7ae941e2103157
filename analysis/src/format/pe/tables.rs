//! COFF's symbol and relocation tables.

use std::ops::Range;

use object::pe::{self, ImageRelocation, ImageSymbol};
use object::{LittleEndian, pod};

use super::{RELOCATIONS, STRINGS, SYMBOLS};
use crate::format::reader::{entries, string_at, until_nul};
use crate::format::{Layout, Relocation, Symbol};

/// A symbol's entry includes its auxiliary records, which hold a file's name or a section's size and checksum.
pub fn symbols(file: &[u8], layout: &Layout, table: usize) -> Vec<Symbol> {
    const SIZE: usize = size_of::<ImageSymbol>();
    let strings = layout.parts.iter().rfind(|part| part.name == STRINGS).map_or(0..0, |part| part.data.clone());
    let table = &layout.parts[table].data;
    let name_in = |field: Range<usize>| match file[field.clone()] {
        [0, 0, 0, 0, a, b, c, d, ..] => string_at(file, &strings, u32::from_le_bytes([a, b, c, d]).into()),
        _ => field.start..field.start + until_nul(&file[field]).len(),
    };
    let (mut symbols, mut at) = (Vec::new(), table.start);
    while let Ok((record, _)) = pod::from_bytes::<ImageSymbol>(&file[at..table.end]) {
        let end = table.end.min(at + SIZE * (1 + usize::from(record.number_of_aux_symbols)));
        let (section, class) = (record.section_number.get(LittleEndian), record.storage_class);
        let part = usize::from(section).checked_sub(1).filter(|&part| section < 0xff00 && part < layout.parts.len());
        let name =
            name_in(if class == pe::IMAGE_SYM_CLASS_FILE && end > at + SIZE { at + SIZE..end } else { at..at + 8 });
        symbols.push(Symbol {
            entry: at - table.start..end - table.start,
            number: (at - table.start) / SIZE,
            is_object: part.is_some()
                && matches!(class, pe::IMAGE_SYM_CLASS_EXTERNAL | pe::IMAGE_SYM_CLASS_STATIC)
                && !file[name.clone()].starts_with(b"."),
            name,
            part,
            // A file's value is the number of the next file's entry.
            value: if class == pe::IMAGE_SYM_CLASS_FILE { 0 } else { record.value.get(LittleEndian).into() },
            size: None,
            attributes: u64::from(record.typ.get(LittleEndian).0) | u64::from(class.0) << 16,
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
    let relocation = |(_, entry, raw): (_, _, &ImageRelocation)| Relocation {
        entry,
        part,
        offset: raw.virtual_address.get(LittleEndian).into(),
        kind: raw.typ.get(LittleEndian).0.into(),
        symbol: symbols.map(|symbols| (symbols, raw.symbol_table_index.get(LittleEndian) as usize)),
        addend: 0,
        bias: 0,
        absolute_width: None,
    };
    entries(&file[data.clone()]).map(relocation).collect()
}
