//! CUDA fat binaries. NVIDIA does not document them; the fields are named after what nvcc was seen to put there.

use super::reader::within;
use super::{Codec, Endian, Field, FieldKind, Format, Layout, Malformed, Parsed, Part, Reader};

pub const FAT_BINARY: Format = Format { name: "CUDA fat binary", recognises: |bytes| bytes.starts_with(MAGIC), split };

/// PTX is stored with the NULs that end it, and is text without them.
pub const PTX: Format = Format {
    name: "PTX",
    recognises: |bytes| {
        bytes.ends_with(b"\0") && {
            let start = super::reader::until_nul(&bytes[..bytes.len().min(1024)]);
            [&b".version "[..], b"\n.target "].iter().all(|word| memchr::memmem::find(start, word).is_some())
        }
    },
    split: |bytes| {
        let text = 0..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        Ok(Layout { parts: vec![Part { place_kind: None, ..Part::member(Vec::new(), text) }], ..Layout::default() })
    },
};

const MAGIC: &[u8] = b"\x50\xed\x55\xba";
const FIXED_HEADER: u64 = 64;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;

/// A linked program holds one fat binary for each source file, end to end.
fn split(bytes: &[u8]) -> Parsed<Layout> {
    let (mut reader, mut layout) = (Reader::new(bytes, 0, Endian::Little), Layout::default());
    while reader.skip_zeros_to(MAGIC) {
        reader.opaque("magic and version", 6, FieldKind::Other)?;
        let start = reader.at as u64 - 6 + reader.integer("header size", 2, FieldKind::Other)?.max(16);
        let entries = within(bytes, start, reader.integer("size", 8, FieldKind::Size)?)?;
        layout.fields.extend(reader.finish());
        let mut inner = Reader::new(&bytes[..entries.end], entries.start, Endian::Little);
        while !inner.rest().is_empty() {
            layout.parts.push(entry(&mut inner)?);
        }
        reader.at = entries.end;
    }
    Ok(layout)
}

fn entry(reader: &mut Reader) -> Parsed<Part> {
    let start = reader.at as u64;
    let kind = match reader.integer("kind", 2, FieldKind::Other)? {
        1 => "ptx".to_owned(),
        2 => "cubin".to_owned(),
        other => format!("kind{other}"),
    };
    reader.integer("version", 2, FieldKind::Other)?;
    let header_size = reader.integer("header size", 4, FieldKind::Size)?;
    let padded_size = reader.integer("size", 8, FieldKind::Size)?;
    let compressed_size = reader.integer("compressed size", 4, FieldKind::Size)?;
    reader.integer("options offset", 4, FieldKind::Offset)?;
    reader.integer("code version", 4, FieldKind::ToolVersion)?;
    let architecture = reader.integer("architecture", 4, FieldKind::Other)?;
    let name_offset = reader.integer("identifier offset", 4, FieldKind::Offset)?;
    let name_size = reader.integer("identifier size", 4, FieldKind::Size)?;
    let flags = reader.integer("flags", 8, FieldKind::Other)?;
    reader.opaque("reserved", 8, FieldKind::Other)?;
    let size = reader.integer("plain size", 8, FieldKind::Size)? as usize;
    let rest =
        reader.take(header_size.checked_sub(FIXED_HEADER).ok_or(Malformed("an entry's header is too short"))?)?;

    // The source's name, padded, and then the offset, size and text of the assembler's options.
    let identifier = within(&reader.bytes[..rest.end], start + name_offset.max(FIXED_HEADER), name_size)?;
    let options =
        rest.end.min(rest.start + (identifier.end - rest.start + usize::from(name_size > 0)).next_multiple_of(8));
    reader.fields.push(Field::text("identifier", identifier, FieldKind::Other));
    if options + 8 <= rest.end {
        reader.fields.push(Field::bytes("options place", options..options + 8, FieldKind::Offset));
        reader.fields.push(Field::text("options", options + 8..rest.end, FieldKind::Other));
    }

    let padded = reader.take(padded_size)?;
    let codec = (flags & ZSTD != 0).then_some(Codec::Zstd).or((flags & LZ4 != 0).then_some(Codec::Lz4 { size }));
    let data = if codec.is_some() {
        within(&reader.bytes[..padded.end], padded.start as u64, compressed_size)?
    } else {
        padded
    };
    Ok(Part { codec, fields: reader.finish(), ..Part::member(format!("sm_{architecture}.{kind}"), data) })
}
