//! The header that Apple's targets put before bitcode.

use super::reader::within;
use super::{Endian, FieldKind, Format, Layout, Parsed, Part, Reader};

pub const FORMAT: Format =
    Format { name: "bitcode wrapper", recognises: |bytes| bytes.starts_with(b"\xde\xc0\x17\x0b"), split };

fn split(bytes: &[u8]) -> Parsed<Layout> {
    let mut reader = Reader::new(bytes, 0, Endian::Little);
    reader.opaque("magic and version", 8, FieldKind::Other)?;
    let offset = reader.integer("offset", 4, FieldKind::Offset)?;
    let size = reader.integer("size", 4, FieldKind::Size)?;
    reader.integer("cputype", 4, FieldKind::Other)?;
    let content = Part { place_kind: None, ..Part::member(Vec::new(), within(bytes, offset, size)?) };
    Ok(Layout { fields: reader.finish(), parts: vec![content], ..Layout::default() })
}
