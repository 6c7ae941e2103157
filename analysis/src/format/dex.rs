//! Android's dex. Its map says where each kind of item lies.

use super::FieldKind::{Checksum, Offset, Other, Size};
use super::reader::{until_nul, within};
use super::{Endian, Field, Format, Layout, Parsed, Part, PartKind, Reader, Record};

pub const FORMAT: Format = Format { name: "dex", recognises: |bytes| bytes.starts_with(b"dex\n0"), split };

const HEADER: u64 = 0;
const CODE: u64 = 0x2001;
const STRINGS: u64 = 0x2002;
/// They hold offsets and nothing else: the ids of strings, the map, and the sets of annotations.
const OF_OFFSETS: [u64; 4] = [1, 0x1000, 0x1002, 0x1003];
/// They hold offsets among other things.
const WITH_OFFSETS: [u64; 4] = [3, 6, 0x2000, 0x2006];

#[rustfmt::skip]
const NAMES: [(u64, &str); 19] = [
    (1, "string_ids"), (2, "type_ids"), (3, "proto_ids"), (4, "field_ids"), (5, "method_ids"), (6, "class_defs"),
    (7, "call_site_ids"), (8, "method_handles"), (0x1000, "map_list"), (0x1001, "type_lists"), (0x1002, "annotation_set_refs"),
    (0x1003, "annotation_sets"), (0x2000, "class_data"), (CODE, "code"), (STRINGS, "string_data"), (0x2003, "debug_info"),
    (0x2004, "annotations"), (0x2005, "encoded_arrays"), (0x2006, "annotations_directories"),
];

fn split(bytes: &[u8]) -> Parsed<Layout> {
    let mut reader = Reader::new(bytes, 0, Endian::Little);
    reader.text("magic", 8, Other)?;
    reader.integer("checksum", 4, Checksum)?;
    reader.opaque("signature", 20, Checksum)?;
    reader.integer("file_size", 4, Size)?;
    reader.opaque("header_size and endian_tag", 8, Other)?;
    reader.opaque("link", 8, Offset)?;
    let map = reader.integer("map_off", 4, Offset)?;
    reader.opaque("sizes and offsets", 56, Offset)?;
    let mut layout = Layout { fields: reader.finish(), ..Layout::default() };

    reader.at = within(bytes, map, 0)?.start;
    let mut items = (0..reader.read(4)?)
        .map(|_| Ok((reader.read(4)? & 0xffff, reader.read(4)?, reader.read(4)?)))
        .collect::<Parsed<Vec<_>>>()?;
    items.sort_by_key(|(.., offset)| *offset);
    let ends = items.iter().skip(1).map(|(.., offset)| *offset).chain([bytes.len() as u64]);
    for (&(kind, count, start), end) in items.iter().zip(ends).filter(|((kind, ..), _)| *kind != HEADER) {
        let data = within(bytes, start, end.saturating_sub(start))?;
        let name = NAMES
            .iter()
            .find(|(known, _)| *known == kind)
            .map_or_else(|| format!("items of type {kind:#x}"), |(_, name)| (*name).into());
        match kind {
            _ if OF_OFFSETS.contains(&kind) => layout.fields.push(Field::bytes(name, data, Offset)),
            STRINGS => {
                layout.parts.push(Part::section(name, data.clone(), PartKind::Records(strings(&bytes[data], count)?)))
            }
            _ if WITH_OFFSETS.contains(&kind) || kind == CODE => {
                layout.parts.push(Part::section(name, data, PartKind::Undecoded))
            }
            _ => layout.parts.push(Part::section(name, data, PartKind::Data)),
        }
    }
    Ok(layout)
}

/// Each is its length, its text and a NUL.
fn strings(bytes: &[u8], count: u64) -> Parsed<Vec<Record>> {
    let mut reader = Reader::new(bytes, 0, Endian::Little);
    let mut string = || {
        let start = reader.at;
        reader.varint()?;
        let value = reader.take(until_nul(reader.rest()).len() as u64)?;
        Ok(Record { value, ..Record::plain(start..reader.take(1)?.end) })
    };
    (0..count).map(|_| string()).collect()
}
