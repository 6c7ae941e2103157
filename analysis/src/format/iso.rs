//! ISO 9660, with the names, owners, modes and times of Rock Ridge.

use std::ops::Range;

use super::FieldKind::{Mode, Offset, Other, Owner, Size, System, Time};
use super::reader::within;
use super::{Encoding, Endian, Field, Format, Layout, Malformed, Parsed, Part, Reader};

pub const FORMAT: Format = Format {
    name: "ISO 9660",
    recognises: |bytes| bytes.get(FIRST_VOLUME..).is_some_and(|volume| volume.starts_with(b"\x01CD001")),
    split,
};

const SECTOR: usize = 2048;
const FIRST_VOLUME: usize = 16 * SECTOR;
const ROOT_AT: usize = 156;
const DATES_AT: usize = 813;
const DEEPEST: usize = 64;

struct Entry {
    name: Vec<u8>,
    data: Range<usize>,
    is_folder: bool,
}

fn split(bytes: &[u8]) -> Parsed<Layout> {
    let (mut reader, mut layout) = (Reader::new(bytes, 0, Endian::Little), Layout::default());
    let (mut trees, mut unread) = (Vec::new(), bytes.len());
    for start in (FIRST_VOLUME..).step_by(SECTOR).take_while(|start| bytes.get(*start).is_some_and(|kind| *kind < 3)) {
        if bytes[start] == 0 {
            continue;
        }
        reader.at = start + 8;
        reader.text("system", 32, Other)?;
        reader.text("volume", 32, Other)?;
        reader.opaque("sizes and path tables", 84, Offset)?;
        reader.at = start + ROOT_AT;
        trees.push((entry(&mut reader)?.data, if trees.is_empty() { "" } else { "Joliet:" }.as_bytes().to_vec(), 0));
        reader.at = start + DATES_AT;
        for name in ["creation date", "modification date", "expiration date", "effective date"] {
            reader.text(name, 17, Time)?;
        }
    }
    layout.fields = reader.finish();
    while let Some((folder, path, depth)) = trees.pop() {
        unread = unread
            .checked_sub(folder.len().max(SECTOR))
            .filter(|_| depth < DEEPEST)
            .ok_or(Malformed("its folders form a loop"))?;
        reader.at = folder.start;
        while reader.at < folder.end {
            // No entry crosses into the next sector.
            if bytes[reader.at] == 0 {
                reader.at = (reader.at + 1).next_multiple_of(SECTOR);
                continue;
            }
            let Entry { name, data, is_folder } = entry(&mut reader)?;
            let is_link_back = name == [0] || name == [1];
            let name =
                [&path[..], b"/", if is_link_back { &b".."[..usize::from(name[0]) + 1] } else { &name }].concat();
            if is_folder && !is_link_back {
                trees.push((data.clone(), name.clone(), depth + 1));
            }
            // Both trees lead to the same contents.
            let data = if is_folder || !name.starts_with(b"/") { 0..0 } else { data };
            layout
                .parts
                .push(Part { fields: reader.finish(), ..Part::member(name.strip_prefix(b"/").unwrap_or(&name), data) });
        }
    }
    Ok(layout)
}

fn entry(reader: &mut Reader) -> Parsed<Entry> {
    let start = reader.at;
    let end = start + reader.integer("entry length", 1, Size)? as usize;
    reader.integer("attributes length", 1, Size)?;
    let (sector, size) = (both_orders(reader, "extent", Offset)?, both_orders(reader, "size", Size)?);
    reader.field("mtime", 7, Time, Encoding::IsoTime)?;
    let is_folder = reader.integer("flags", 1, Other)? & 2 != 0;
    reader.opaque("interleaving and volume", 6, Other)?;
    let length = reader.integer("name length", 1, Size)?;
    let plain = reader.text("name", length, Other)?;
    let mut name =
        if plain.len() > 1 { plain.iter().copied().filter(|byte| *byte != 0).collect() } else { plain.to_vec() };
    reader.at += (reader.at - start) % 2;
    while let Some(&[first, second, length @ 4..=255, _]) = reader.rest().first_chunk().filter(|_| reader.at + 4 <= end)
    {
        let next = reader.at + usize::from(length);
        reader.opaque("extension", 4, Size)?;
        match (&[first, second], length) {
            (b"PX", 36..) => {
                [("mode", Mode), ("links", System), ("uid", Owner), ("gid", Owner)]
                    .into_iter()
                    .try_for_each(|(name, kind)| both_orders(reader, name, kind).map(drop))?;
                reader.opaque("inode", u64::from(length) - 36, System)?;
            }
            (b"TF", 12..) => {
                let flags = reader.integer("time flags", 1, Other)?;
                for (_, name) in (0..)
                    .zip(["created", "mtime", "atime", "ctime"])
                    .filter(|(bit, _)| flags & (1 << bit) != 0 && flags < 0x80)
                {
                    reader.field(name, 7, Time, Encoding::IsoTime)?;
                }
            }
            (b"NM", 6..) => name = reader.text("name", u64::from(length) - 4, Other)?[1..].to_vec(),
            (b"CE", _) => drop(reader.opaque("continuation", u64::from(length) - 4, Offset)?),
            _ => drop(reader.opaque("extension data", u64::from(length) - 4, Other)?),
        }
        reader.at = next;
    }
    reader.at = end.max(start + 1);
    Ok(Entry { name, data: within(reader.bytes, if size == 0 { 0 } else { sector * SECTOR as u64 }, size)?, is_folder })
}

/// A number is stored little-endian and then big-endian.
fn both_orders(reader: &mut Reader, name: &'static str, kind: super::FieldKind) -> Parsed<u64> {
    let number = reader.integer(name, 4, kind)?;
    let second = reader.take(4)?;
    reader.fields.push(Field::new(name, second, kind, Encoding::Integer(Endian::Big)));
    Ok(number)
}
