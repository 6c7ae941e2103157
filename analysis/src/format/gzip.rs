//! gzip. Only the first of several concatenated streams has its header read; the rest count as compressed bytes.

use super::reader::until_nul;
use super::{Codec, Endian, FieldKind, Format, Layout, Parsed, Reader};

pub const FORMAT: Format = Format { name: "gzip", recognises: |bytes| bytes.starts_with(b"\x1f\x8b\x08"), split };

const HAS_CRC: u64 = 2;
const HAS_EXTRA: u64 = 4;
const HAS_NAME: u64 = 8;
const HAS_COMMENT: u64 = 16;

fn split(bytes: &[u8]) -> Parsed<Layout> {
    let mut reader = Reader::new(bytes, 0, Endian::Little);
    reader.opaque("magic", 3, FieldKind::Other)?;
    // The flags say only which of the fields below are there.
    let flags = reader.integer("flags", 1, FieldKind::Size)?;
    reader.integer("mtime", 4, FieldKind::Time)?;
    reader.integer("level", 1, FieldKind::Compression)?;
    reader.integer("operating system", 1, FieldKind::System)?;
    if flags & HAS_EXTRA != 0 {
        let length = reader.integer("extra length", 2, FieldKind::Size)?;
        reader.opaque("extra", length, FieldKind::Other)?;
    }
    for (flag, name) in [(HAS_NAME, "file name"), (HAS_COMMENT, "comment")] {
        if flags & flag != 0 {
            reader.text(name, until_nul(reader.rest()).len() as u64 + 1, FieldKind::Other)?;
        }
    }
    if flags & HAS_CRC != 0 {
        reader.integer("header checksum", 2, FieldKind::Checksum)?;
    }
    Ok(Layout::stream(reader.at..bytes.len(), Codec::Gzip { header: reader.at }, reader.finish()))
}
