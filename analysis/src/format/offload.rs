//! The containers in which clang carries device code: offload bundles, plain or compressed, and offload binaries.

use super::reader::{string_at, within};
use super::{Codec, Endian, Field, FieldKind, Format, Layout, Malformed, Parsed, Part, Reader};

pub const BUNDLE: Format =
    Format { name: "offload bundle", recognises: |bytes| bytes.starts_with(BUNDLE_MAGIC), split: bundles };
pub const COMPRESSED_BUNDLE: Format = Format {
    name: "compressed offload bundle",
    recognises: |bytes| matches!(bytes, [b'C', b'C', b'O', b'B', 1..=3, 0, ..]),
    split: compressed_bundles,
};
pub const BINARY: Format =
    Format { name: "offload binary", recognises: |bytes| bytes.starts_with(BINARY_MAGIC), split: binaries };

pub const BUNDLE_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const BINARY_MAGIC: &[u8] = b"\x10\xff\x10\xad";

/// A linker puts the containers of its inputs end to end, so each of these reads as many as there are.
fn bundles(bytes: &[u8]) -> Parsed<Layout> {
    let (mut reader, mut layout) = (Reader::new(bytes, 0, Endian::Little), Layout::default());
    while reader.skip_zeros_to(BUNDLE_MAGIC) {
        let (start, mut end) = (reader.at as u64, reader.at);
        reader.opaque("magic", BUNDLE_MAGIC.len() as u64, FieldKind::Other)?;
        let count = reader.integer("entries", 8, FieldKind::Size)?;
        layout.fields.extend(reader.finish());
        for _ in 0..count {
            let offset = reader.integer("offset", 8, FieldKind::Offset)?;
            let data = within(bytes, start.saturating_add(offset), reader.integer("size", 8, FieldKind::Size)?)?;
            let name_size = reader.integer("name size", 8, FieldKind::Size)?;
            let name = reader.text("name", name_size, FieldKind::Other)?;
            end = end.max(data.end);
            layout.parts.push(Part { fields: reader.finish(), ..Part::member(name, data) });
        }
        reader.at = reader.at.max(end);
    }
    Ok(layout)
}

fn compressed_bundles(bytes: &[u8]) -> Parsed<Layout> {
    let (mut reader, mut layout) = (Reader::new(bytes, 0, Endian::Little), Layout::default());
    while reader.skip_zeros_to(b"CCOB") {
        let start = reader.at as u64;
        reader.opaque("magic", 4, FieldKind::Other)?;
        let version = reader.integer("version", 2, FieldKind::Compression)?;
        let method = reader.integer("method", 2, FieldKind::Compression)?;
        let width = if version >= 3 { 8 } else { 4 };
        let total =
            if version >= 2 { reader.integer("size", width, FieldKind::Size)? } else { bytes.len() as u64 - start };
        let size = reader.integer("plain size", width, FieldKind::Size)? as usize;
        reader.opaque("hash", 8, FieldKind::Checksum)?;
        let data = reader.take(total.checked_sub(reader.at as u64 - start).ok_or(Malformed::TRUNCATED)?)?;
        let codec = Some(if method == 0 { Codec::Zlib { size } } else { Codec::Zstd });
        layout.parts.push(Part { codec, fields: reader.finish(), ..Part::member("bundle", data) });
    }
    Ok(layout)
}

fn binaries(bytes: &[u8]) -> Parsed<Layout> {
    let (mut reader, mut layout) = (Reader::new(bytes, 0, Endian::Little), Layout::default());
    while reader.skip_zeros_to(BINARY_MAGIC) {
        let start = reader.at as u64;
        reader.opaque("magic", 4, FieldKind::Other)?;
        if reader.integer("version", 4, FieldKind::Other)? != 1 {
            return Err(Malformed("its version is not 1"));
        }
        let whole = within(bytes, start, reader.integer("size", 8, FieldKind::Size)?)?;
        let entry = reader.integer("entry offset", 8, FieldKind::Offset)?;
        reader.integer("entry size", 8, FieldKind::Size)?;
        reader.bytes = &bytes[..whole.end];
        reader.at = within(reader.bytes, start.saturating_add(entry), 0)?.start;
        layout.parts.push(image(&mut reader, whole.clone())?);
        (reader.bytes, reader.at) = (bytes, whole.end);
    }
    Ok(layout)
}

/// Named after its target, which is among its pairs of keys and values.
fn image(reader: &mut Reader, whole: std::ops::Range<usize>) -> Parsed<Part> {
    const MOST_STRINGS: u64 = 64;
    let (bytes, start) = (reader.bytes, whole.start as u64);
    reader.integer("image kind", 2, FieldKind::Other)?;
    reader.integer("offload kind", 2, FieldKind::Other)?;
    reader.integer("flags", 4, FieldKind::Other)?;
    let strings = reader.integer("strings offset", 8, FieldKind::Offset)?;
    let count = reader.integer("strings", 8, FieldKind::Size)?;
    let offset = reader.integer("image offset", 8, FieldKind::Offset)?;
    let data = within(bytes, start.saturating_add(offset), reader.integer("image size", 8, FieldKind::Size)?)?;
    reader.at = within(bytes, start.saturating_add(strings), 0)?.start;
    let (mut triple, mut architecture) = (&b"image"[..], None);
    for _ in 0..count.min(MOST_STRINGS) {
        let key = string_at(bytes, &whole, reader.integer("key offset", 8, FieldKind::Offset)?);
        let value = string_at(bytes, &whole, reader.integer("value offset", 8, FieldKind::Offset)?);
        match &bytes[key.clone()] {
            b"triple" => triple = &bytes[value.clone()],
            b"arch" => architecture = Some(&bytes[value.clone()]),
            _ => {}
        }
        reader.fields.push(Field::text(samebits_model::text::escape(&bytes[key.clone()]), value, FieldKind::Other));
        reader.fields.push(Field::text("key", key, FieldKind::Other));
    }
    let name = [triple].into_iter().chain(architecture).collect::<Vec<_>>().join(&b'-');
    Ok(Part { fields: reader.finish(), ..Part::member(name, data) })
}
