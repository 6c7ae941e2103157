//! rpm: a lead, a signature header, a main header and a compressed cpio archive. Each tag is a field.

use std::borrow::Cow;
use std::ops::Range;

use super::FieldKind::{Checksum, Compression, Host, Mode, Offset, Other, Owner, Size, System, Time, ToolVersion};
use super::reader::{string_at, within};
use super::{Encoding, Endian, Field, FieldKind, Format, Layout, Malformed, Parsed, Part, Reader};

pub(super) const FORMAT: Format = Format { name: "rpm", recognises: |bytes| bytes.starts_with(MAGIC), split };
pub const MAGIC: &[u8] = b"\xed\xab\xee\xdb";

#[rustfmt::skip]
const SIGNATURE_TAGS: &[(u64, &str, FieldKind)] = &[
    (62, "HEADERSIGNATURES", Offset), (269, "SHA1HEADER", Checksum), (270, "LONGSIGSIZE", Size),
    (271, "LONGARCHIVESIZE", Size), (273, "SHA256HEADER", Checksum), (1000, "SIGSIZE", Size), (1004, "SIGMD5", Checksum),
    (1007, "ARCHIVESIZE", Size), (267, "DSAHEADER", Other), (268, "RSAHEADER", Other), (1002, "SIGPGP", Other),
    (279, "SHA3_256HEADER", Checksum),
];

#[rustfmt::skip]
const TAGS: &[(u64, &str, FieldKind)] = &[
    (63, "HEADERIMMUTABLE", Offset), (1000, "NAME", Other), (1001, "VERSION", Other), (1002, "RELEASE", Other),
    (1004, "SUMMARY", Other), (1005, "DESCRIPTION", Other), (1006, "BUILDTIME", Time), (1007, "BUILDHOST", Host),
    (1009, "SIZE", Size), (1015, "PACKAGER", Other), (1028, "FILESIZES", Size), (1030, "FILEMODES", Mode),
    (1034, "FILEMTIMES", Time), (1035, "FILEDIGESTS", Checksum), (1036, "FILELINKTOS", Other),
    (1039, "FILEUSERNAME", Owner), (1040, "FILEGROUPNAME", Owner), (1047, "PROVIDENAME", Other),
    (1049, "REQUIRENAME", Other), (1064, "RPMVERSION", ToolVersion), (1094, "COOKIE", Other),
    (1095, "FILEDEVICES", System), (1096, "FILEINODES", System), (1117, "BASENAMES", Other), (1118, "DIRNAMES", Other),
    (1122, "OPTFLAGS", Other), (1125, "PAYLOADCOMPRESSOR", Compression), (1126, "PAYLOADFLAGS", Compression),
    (1142, "CLASSDICT", Other), (1146, "SOURCEPKGID", Checksum), (5092, "PAYLOADDIGEST", Checksum),
    (5097, "PAYLOADDIGESTALT", Checksum), (1116, "DIRINDEXES", Other), (5008, "LONGFILESIZES", Size), (5009, "LONGSIZE", Size),
    (5112, "PAYLOADSIZE", Size), (5113, "PAYLOADSIZEALT", Size), (5121, "PAYLOADSHA512", Checksum),
    (5122, "PAYLOADSHA512ALT", Checksum), (5123, "PAYLOADSHA3_256", Checksum), (5124, "PAYLOADSHA3_256ALT", Checksum),
];

fn split(bytes: &[u8]) -> Parsed<Layout> {
    let mut reader = Reader::new(bytes, 0, Endian::Big);
    reader.opaque("lead", 96, Other)?;
    header(&mut reader, SIGNATURE_TAGS)?;
    reader.opaque("padding", (reader.at.wrapping_neg() % 8) as u64, FieldKind::Padding)?;
    header(&mut reader, TAGS)?;
    Ok(Layout {
        fields: reader.finish(),
        parts: vec![Part::member("payload", reader.at..bytes.len())],
        ..Layout::default()
    })
}

fn header(reader: &mut Reader, tags: &'static [(u64, &str, FieldKind)]) -> Parsed<()> {
    if !reader.opaque("header magic", 8, Other)?.starts_with(b"\x8e\xad\xe8") {
        return Err(Malformed("a header is missing"));
    }
    let count = reader.integer("tag count", 4, Size)?;
    let size = reader.integer("header size", 4, Size)?;
    let store = within(reader.bytes, reader.at as u64 + 16 * count, size)?;
    let mut unread = store.len();
    for _ in 0..count {
        let tag = Endian::Big.read(reader.opaque("tag", 4, Offset)?);
        let kind = reader.integer("tag type", 4, Offset)?;
        let offset = reader.integer("tag offset", 4, Offset)?;
        let items = reader.integer("tag items", 4, Size)?;
        let (name, field_kind) = match tags.iter().find(|(number, ..)| *number == tag) {
            Some(&(_, name, field_kind)) => (Cow::from(name), field_kind),
            None => (format!("tag {tag}").into(), Other),
        };
        let mut at = offset;
        for _ in 0..if kind == 7 { 1 } else { items } {
            let (range, encoding) = item(reader.bytes, &store, at, kind, items)?;
            unread = unread.checked_sub(range.len()).ok_or(Malformed("its tags overlap"))?;
            at += range.len() as u64;
            reader.fields.push(Field::new(name.clone(), range, field_kind, encoding));
        }
    }
    reader.at = store.end;
    Ok(())
}

fn item(file: &[u8], store: &Range<usize>, offset: u64, kind: u64, items: u64) -> Parsed<(Range<usize>, Encoding)> {
    let integer = Encoding::Integer(Endian::Big);
    let (length, encoding) = match kind {
        1 | 2 => (1, integer),
        3 => (2, integer),
        4 => (4, integer),
        5 => (8, integer),
        7 => (items, Encoding::Bytes),
        6 | 8 | 9 => {
            let start = string_at(file, store, offset).start.max(store.start);
            (super::reader::until_nul(&file[start..store.end]).len() as u64 + 1, Encoding::Text)
        }
        _ => return Err(Malformed("a tag's type is unknown")),
    };
    Ok((within(&file[..store.end], store.start as u64 + offset, length)?, encoding))
}
