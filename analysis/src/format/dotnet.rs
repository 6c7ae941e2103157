//! The metadata of .NET, which lies in an assembly, and is the whole of a portable PDB.

use std::ops::Range;

use super::reader::{until_nul, within};
use super::{Endian, Field, FieldKind, Format, Layout, Parsed, Part, PartKind, Reader};

pub const PORTABLE_PDB: Format = Format { name: "portable PDB", recognises: |bytes| bytes.starts_with(b"BSJB"), split };

fn split(bytes: &[u8]) -> Parsed<Layout> {
    let mut reader = Reader::new(bytes, 0, Endian::Little);
    let mut layout = Layout::default();
    for (name, mut data) in streams(&mut reader)? {
        if name == b"#Pdb" {
            let id = within(&bytes[..data.end], data.start as u64, 20)?;
            data.start = id.end;
            layout.fields.push(Field::bytes("PDB id", id, FieldKind::BuildId));
        }
        layout.parts.push(Part::section(name, data, if name == b"#~" { PartKind::Undecoded } else { PartKind::Data }));
    }
    layout.fields.extend(reader.finish());
    Ok(layout)
}

/// Where the module's id lies, for metadata that start at `root`. It is the first of the GUIDs.
pub fn mvid(file: &[u8], root: usize) -> Option<Range<usize>> {
    let streams = streams(&mut Reader::new(file, root, Endian::Little)).ok()?;
    let (_, guids) = streams.into_iter().find(|(name, data)| *name == b"#GUID" && data.len() >= 16)?;
    Some(guids.start..guids.start + 16)
}

fn streams<'a>(reader: &mut Reader<'a>) -> Parsed<Vec<(&'a [u8], Range<usize>)>> {
    let root = reader.at as u64;
    reader.opaque("signature", 12, FieldKind::Other)?;
    let length = reader.integer("version length", 4, FieldKind::Size)?;
    reader.text("version", length, FieldKind::ToolVersion)?;
    reader.integer("flags", 2, FieldKind::Other)?;
    let count = reader.integer("stream count", 2, FieldKind::Size)?;
    let mut stream = || {
        let (offset, size) = (
            reader.integer("stream offset", 4, FieldKind::Offset)?,
            reader.integer("stream size", 4, FieldKind::Size)?,
        );
        let name = until_nul(reader.rest());
        reader.text("stream name", (name.len() as u64 + 1).next_multiple_of(4), FieldKind::Other)?;
        Ok((name, within(reader.bytes, root + offset, size)?))
    };
    (0..count).map(|_| stream()).collect()
}
