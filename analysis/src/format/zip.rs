//! zip and zip64: jars, wheels and apks too. The central directory says where the members are.

use super::reader::within;
use super::{Codec, Encoding, Endian, Field, FieldKind, Format, Header, Layout, Malformed, Parsed, Part, Reader};

pub(super) const FORMAT: Format = Format { name: "zip", recognises, split };

/// Anything may come first, as in a Python zipapp, a Java module or a script that unpacks itself.
pub(super) const WITH_PREFIX: Format = Format { recognises: has_prefix, ..FORMAT };

const END: &[u8] = b"PK\x05\x06";
const END_LENGTH: usize = 22;
pub const IN_ZIP64: u64 = 0xffff_ffff;
const ENCRYPTED: u64 = 1;
pub const HAS_DESCRIPTOR: u64 = 8;
pub const ZIP64_FIELD: &str = "zip64 sizes and offset";

fn recognises(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(END)
}

fn has_prefix(bytes: &[u8]) -> bool {
    let read = |at, width| Endian::Little.read_at(bytes, at, width).unwrap_or(0) as usize;
    end_record(bytes).is_some_and(|end| end + END_LENGTH + read(end + 20, 2) == bytes.len() && read(end + 10, 2) > 0)
}

fn end_record(bytes: &[u8]) -> Option<usize> {
    let earliest = bytes.len().saturating_sub(END_LENGTH + 0xffff);
    let ends_file = |&at: &usize| {
        Endian::Little
            .read_at(bytes, at + 20, 2)
            .is_some_and(|comment| at + END_LENGTH + comment as usize <= bytes.len())
    };
    memchr::memmem::rfind_iter(&bytes[earliest..], END).map(|at| earliest + at).find(ends_file)
}

fn split(bytes: &[u8]) -> Parsed<Layout> {
    let end = end_record(bytes).ok_or(Malformed("it has no central directory"))?;
    let mut reader = Reader::new(bytes, end, Endian::Little);
    reader.opaque("end record", 8, FieldKind::Other)?;
    reader.integer("member count", 4, FieldKind::Size)?;
    let mut size = reader.integer("directory size", 4, FieldKind::Size)?;
    let mut offset = reader.integer("directory offset", 4, FieldKind::Offset)?;
    let comment = reader.integer("comment length", 2, FieldKind::Size)?;
    reader.text("comment", comment, FieldKind::Other)?;
    let mut directory_end = end;
    if let Some(zip64) = end.checked_sub(56 + 20).filter(|&at| bytes[at..].starts_with(b"PK\x06\x06")) {
        (reader.at, directory_end) = (zip64, zip64);
        reader.opaque("zip64 end record", 24, FieldKind::Other)?;
        reader.opaque("zip64 member count", 16, FieldKind::Size)?;
        size = reader.integer("zip64 directory size", 8, FieldKind::Size)?;
        offset = reader.integer("zip64 directory offset", 8, FieldKind::Offset)?;
        reader.opaque("zip64 locator", 20, FieldKind::Offset)?;
    }
    let mut layout = Layout { fields: reader.finish(), ..Layout::default() };
    let directory = (directory_end as u64).checked_sub(size).ok_or(Malformed::TRUNCATED)?;
    // It is negative where the offsets count a program that has been cut off the front.
    let prefix = directory.wrapping_sub(offset);
    reader.at = directory as usize;
    let mut unread = 2 * bytes.len();
    while reader.at < directory_end {
        let read = |file: &[u8], Header { at, base, .. }| {
            member(&mut Reader::new(file, at, Endian::Little), base).map(|part| part.fields).unwrap_or_default()
        };
        let header = Some(Header { read, at: reader.at, base: prefix });
        let part = member(&mut reader, prefix)?;
        // Members that share one long header could make a small file cost as much as a huge one.
        unread = unread
            .checked_sub(part.fields.iter().map(|field| field.range.len()).sum())
            .ok_or(Malformed("its parts overlap"))?;
        layout.parts.push(Part { header, fields: Vec::new(), ..part });
    }
    Ok(layout)
}

fn member(reader: &mut Reader, prefix: u64) -> Parsed<Part> {
    reader.fields.reserve(28);
    expect(reader, b"PK\x01\x02")?;
    reader.integer("made by", 2, FieldKind::ToolVersion)?;
    let Shared { flags, method, mut stored, mut size, name, extra } = shared_fields(reader)?;
    let comment = reader.integer("comment length", 2, FieldKind::Size)?;
    reader.integer("disk", 2, FieldKind::Other)?;
    // The compressor guesses this.
    reader.integer("is text", 2, FieldKind::Compression)?;
    reader.integer("DOS attributes", 2, FieldKind::Mode)?;
    reader.integer("mode", 2, FieldKind::Mode)?;
    let mut offset = reader.integer("offset", 4, FieldKind::Offset)?;
    let name = reader.text("name", name, FieldKind::Other)?;
    let mut wide = extra_fields(reader, extra)?.chunks_exact(8).map(|number| Endian::Little.read(number));
    let is_zip64 = size == IN_ZIP64 || stored == IN_ZIP64;
    for number in [&mut size, &mut stored, &mut offset].into_iter().filter(|number| **number == IN_ZIP64) {
        *number = wide.next().ok_or(Malformed("a zip64 field is missing"))?;
    }
    reader.text("comment", comment, FieldKind::Other)?;

    let next_entry = std::mem::replace(&mut reader.at, within(reader.bytes, prefix.wrapping_add(offset), 0)?.end);
    expect(reader, b"PK\x03\x04")?;
    let local = shared_fields(reader)?;
    reader.text("name", local.name, FieldKind::Other)?;
    let is_zip64 = !extra_fields(reader, local.extra)?.is_empty() || is_zip64;
    let data = reader.take(stored)?;
    if local.flags & HAS_DESCRIPTOR != 0 {
        if reader.rest().starts_with(b"PK\x07\x08") {
            reader.opaque("descriptor", 4, FieldKind::Other)?;
        }
        reader.integer("crc", 4, FieldKind::ContentCrc)?;
        reader.opaque("sizes", if is_zip64 { 16 } else { 8 }, FieldKind::Size)?;
    }
    reader.at = next_entry;
    let codec = match method {
        _ if flags & ENCRYPTED != 0 => None,
        8 => Some(Codec::Deflate { size: size as usize }),
        12 => Some(Codec::Bzip2),
        93 => Some(Codec::Zstd),
        95 => Some(Codec::Xz),
        _ => None,
    };
    Ok(Part { codec, fields: reader.finish(), ..Part::member(name, data) })
}

fn expect(reader: &mut Reader, signature: &[u8]) -> Parsed<()> {
    let found = reader.opaque("signature", 4, FieldKind::Other)?;
    if found == signature { Ok(()) } else { Err(Malformed("a member is not where the directory says")) }
}

/// What a member's two headers both have. `name` and `extra` are lengths.
struct Shared {
    flags: u64,
    method: u64,
    stored: u64,
    size: u64,
    name: u64,
    extra: u64,
}

fn shared_fields(reader: &mut Reader) -> Parsed<Shared> {
    reader.integer("version needed", 2, FieldKind::Compression)?;
    let flags = reader.integer("flags", 2, FieldKind::Compression)?;
    let method = reader.integer("method", 2, FieldKind::Compression)?;
    reader.field("mtime", 4, FieldKind::Time, Encoding::DosTime)?;
    reader.integer("crc", 4, FieldKind::ContentCrc)?;
    let stored = reader.integer("compressed size", 4, FieldKind::Size)?;
    let size = reader.integer("size", 4, FieldKind::Size)?;
    let name = reader.integer("name length", 2, FieldKind::Size)?;
    let extra = reader.integer("extra length", 2, FieldKind::Size)?;
    Ok(Shared { flags, method, stored, size, name, extra })
}

/// Gives the content of the zip64 field, if there is one.
fn extra_fields<'a>(outer: &mut Reader<'a>, length: u64) -> Parsed<&'a [u8]> {
    let all = outer.take(length)?;
    let mut reader = Reader::new(&outer.bytes[..all.end], all.start, Endian::Little);
    let mut zip64: &[u8] = &[];
    while let (Some(id), Some(size)) =
        (Endian::Little.read_at(reader.rest(), 0, 2), Endian::Little.read_at(reader.rest(), 2, 2))
    {
        // zipalign pads with zeros, which need not make whole fields.
        if id == 0 || size as usize + 4 > reader.rest().len() {
            break;
        }
        let end = reader.at + 4 + size as usize;
        reader.opaque("extra field header", 4, FieldKind::Size)?;
        match (id, size) {
            (0x0001, _) => zip64 = reader.opaque(ZIP64_FIELD, size, FieldKind::Offset)?,
            (0x5455, 5 | 9 | 13) => {
                reader.opaque("time flags", 1, FieldKind::Other)?;
                for name in ["mtime", "atime", "ctime"].into_iter().take(size as usize / 4) {
                    reader.integer(name, 4, FieldKind::Time)?;
                }
            }
            (0x7875, 11) => {
                reader.opaque("owner format", 2, FieldKind::Other)?;
                reader.integer("uid", 4, FieldKind::Owner)?;
                reader.opaque("owner format", 1, FieldKind::Other)?;
                reader.integer("gid", 4, FieldKind::Owner)?;
            }
            (0x000a, _) => drop(reader.opaque("NTFS times", size, FieldKind::Time)?),
            (0xd935, _) => drop(reader.opaque("alignment", size, FieldKind::Offset)?),
            _ => drop(reader.opaque(format!("extra field {id:#06x}"), size, FieldKind::Other)?),
        }
        reader.at = end;
    }
    outer.fields.append(&mut reader.fields);
    outer
        .fields
        .extend((reader.at < all.end).then(|| Field::bytes("extra padding", reader.at..all.end, FieldKind::Padding)));
    Ok(zip64)
}
