//! ldconfig's `aux-cache`: the status of each library, in an order that follows from their inodes.

use anyhow::Result;

use super::{Decoded, Format};
use crate::format::reader::{string_at, within};
use crate::format::{Endian, FieldKind, PartKind, Reader};

pub const FORMAT: Format = Format { name: "ldconfig's cache", recognises: |bytes| bytes.starts_with(MAGIC), write };

const MAGIC: &[u8] = b"glibc-ld.so.auxcache-2.0";
const ENTRY_BYTES: u64 = 48;

fn write(bytes: &[u8], out: &mut Decoded) -> Result<()> {
    let mut reader = Reader::new(bytes, MAGIC.len(), Endian::Little);
    let (count, strings_length) = (reader.read(4)?, reader.read(4)?);
    let strings = within(bytes, MAGIC.len() as u64 + 8 + count * ENTRY_BYTES, strings_length)?;
    let mut libraries = Vec::new();
    for _ in 0..count {
        let (inode, changed, size, device) = (reader.read(8)?, reader.read(8)?, reader.read(8)?, reader.read(8)?);
        let (_flags, name, _unused) = (reader.read(4)?, reader.read(4)?, reader.read(8)?);
        libraries.push((&bytes[string_at(bytes, &strings, name)], size, changed, inode, device));
    }
    let order: Vec<_> = libraries.iter().flat_map(|(name, ..)| [*name, b"\n"]).collect();
    libraries.sort_unstable();
    for (name, size, changed, inode, device) in libraries {
        out.number("size", size, FieldKind::Other);
        out.number("ctime", changed, FieldKind::Time);
        out.number("inode", inode, FieldKind::System);
        out.number("device", device, FieldKind::System);
        out.text("library", name, FieldKind::Other);
    }
    out.end_header();
    out.section("order", PartKind::Metadata, &order.concat()[..])
}
