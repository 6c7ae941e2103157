//! tar in its ustar, GNU and pax forms. Long names and pax records are fields of the member that they precede.

use std::ops::Range;

use super::reader::{digits, until_nul};
use super::{Encoding, Endian, Field, FieldKind, Format, Layout, Malformed, Parsed, Part, Reader};

pub(super) const FORMAT: Format = Format { name: "tar", recognises, split };

pub const BLOCK: usize = 512;
pub const CHECKSUM: Range<usize> = 148..156;
pub const EXTENSION_NAME: &str = "extension name";
pub const END_OF_ARCHIVE: &str = "end of archive";
/// A pax record's length and key. Its value and its line break are the next two fields.
pub const RECORD_START: &str = "pax record length";

pub fn recognises(bytes: &[u8]) -> bool {
    bytes.first_chunk::<BLOCK>().is_some_and(|header| &header[257..262] == b"ustar" || has_right_checksum(header))
}

pub fn checksum(header: &[u8]) -> u64 {
    let sum = |bytes: &[u8]| bytes.iter().map(|&byte| u32::from(byte)).sum::<u32>();
    (sum(header) - sum(&header[CHECKSUM]) + 8 * u32::from(b' ')).into()
}

/// Sun's tar took the bytes as signed.
fn has_right_checksum(header: &[u8]) -> bool {
    let signed = || checksum(header).wrapping_sub(256 * header.iter().filter(|byte| !byte.is_ascii()).count() as u64);
    digits(&header[CHECKSUM], 8).is_some_and(|stored| stored == checksum(header) || stored == signed())
}

/// What the headers before a member's own say about it.
#[derive(Default)]
struct Overrides<'a> {
    name: Option<&'a [u8]>,
    size: Option<u64>,
}

fn split(bytes: &[u8]) -> Parsed<Layout> {
    let mut reader = Reader::new(bytes, 0, Endian::Big);
    let mut layout = Layout::default();
    let (mut overrides, mut extensions) = (Overrides::default(), Vec::new());
    while let Some(block) = reader.rest().first_chunk::<BLOCK>().filter(|block| **block != [0; BLOCK]) {
        if !has_right_checksum(block) {
            return Err(Malformed("a header's checksum is wrong"));
        }
        let (name, size, kind) = header(&mut reader)?;
        let is_extension = matches!(kind, b'L' | b'K' | b'x' | b'X' | b'g');
        let has_data = !matches!(kind, b'1'..=b'6');
        let data =
            reader.take(if is_extension { size } else { overrides.size.unwrap_or(size) * u64::from(has_data) })?;
        // Some image layers end with their last member's last byte.
        let padding = (data.len().wrapping_neg() % BLOCK).min(reader.rest().len());
        reader.opaque("padding", padding as u64, FieldKind::Padding)?;
        let mut fields = reader.finish();
        if !is_extension {
            fields.append(&mut extensions);
            let name = std::mem::take(&mut overrides).name.map_or(name, <[u8]>::to_vec);
            layout.parts.push(Part { fields, ..Part::member(name, data) });
            continue;
        }
        // Old GNU tar puts its process id in the name of this header.
        fields.iter_mut().filter(|field| field.name == "name").for_each(|field| field.name = EXTENSION_NAME.into());
        match kind {
            b'L' => {
                overrides.name = Some(until_nul(&bytes[data.clone()]));
                fields.push(Field::text("name", data, FieldKind::Other));
            }
            b'K' => fields.push(Field::text("link target", data, FieldKind::Other)),
            _ => pax_records(bytes, data, &mut overrides, &mut fields)?,
        }
        if kind == b'g' { layout.fields.append(&mut fields) } else { extensions.append(&mut fields) }
    }
    layout.fields.push(Field::bytes(END_OF_ARCHIVE, reader.at..bytes.len(), FieldKind::Padding));
    Ok(layout)
}

fn header(reader: &mut Reader) -> Parsed<(Vec<u8>, u64, u8)> {
    reader.fields.reserve(16);
    let name = until_nul(reader.text("name", 100, FieldKind::Other)?);
    number(reader, "mode", 8, FieldKind::Mode)?;
    number(reader, "uid", 8, FieldKind::Owner)?;
    number(reader, "gid", 8, FieldKind::Owner)?;
    let size = number(reader, "size", 12, FieldKind::Size)?.ok_or(Malformed("a member has no size"))?;
    number(reader, "mtime", 12, FieldKind::Time)?;
    number(reader, "header checksum", 8, FieldKind::Checksum)?;
    let kind = reader.text("type", 1, FieldKind::Other)?[0];
    reader.text("link target", 100, FieldKind::Other)?;
    let is_ustar = reader.text("format", 8, FieldKind::Other)?.starts_with(b"ustar\0");
    reader.text("user", 32, FieldKind::Owner)?;
    reader.text("group", 32, FieldKind::Owner)?;
    reader.text("device", 16, FieldKind::Other)?;
    if is_ustar {
        let folder = until_nul(reader.text("name", 167, FieldKind::Other)?);
        return Ok((if folder.is_empty() { name.to_vec() } else { [folder, b"/", name].concat() }, size, kind));
    }
    if reader.rest().first().is_some_and(|&byte| byte != 0) {
        number(reader, "atime", 12, FieldKind::Time)?;
        number(reader, "ctime", 12, FieldKind::Time)?;
    }
    let mut has_more_holes = kind == b'S' && reader.bytes[reader.at.next_multiple_of(BLOCK) - 30] != 0;
    reader.opaque("rest of header", (reader.at.wrapping_neg() % BLOCK) as u64, FieldKind::Other)?;
    while has_more_holes {
        has_more_holes = reader.opaque("sparse map", BLOCK as u64, FieldKind::Other)?[504] != 0;
    }
    Ok((name.to_vec(), size, kind))
}

/// Octal, or binary after a byte with its top bit set.
fn number(reader: &mut Reader, name: &'static str, length: u64, kind: FieldKind) -> Parsed<Option<u64>> {
    if reader.rest().first().is_some_and(|first| first & 0x80 != 0) {
        reader.take(1)?;
        return reader.integer(name, length as usize - 1, kind).map(Some);
    }
    reader.digits(name, length, 8, kind)
}

/// Each record is `LENGTH KEY=VALUE\n`.
fn pax_records<'a>(
    file: &'a [u8],
    data: Range<usize>,
    overrides: &mut Overrides<'a>,
    fields: &mut Vec<Field>,
) -> Parsed<()> {
    const BROKEN: Malformed = Malformed("a pax record is broken");
    let mut at = data.start;
    while at < data.end {
        let rest = &file[at..data.end];
        let record = rest.get(..digits(rest, 10).ok_or(BROKEN)? as usize).ok_or(BROKEN)?;
        let (space, equals) = memchr::memchr(b' ', record).zip(memchr::memchr(b'=', record)).ok_or(BROKEN)?;
        let key = record.get(space + 1..equals).ok_or(BROKEN)?;
        let value = record.get(equals + 1..record.len() - 1).ok_or(BROKEN)?;
        let decimal = Encoding::Digits { radix: 10 };
        let (name, kind, encoding) = match key {
            b"path" => ("name".to_owned(), FieldKind::Other, Encoding::Text),
            b"linkpath" => ("link target".to_owned(), FieldKind::Other, Encoding::Text),
            _ => {
                let (kind, encoding) = match key {
                    b"mtime" | b"atime" | b"ctime" | b"LIBARCHIVE.creationtime" => (FieldKind::Time, decimal),
                    b"uid" | b"gid" | b"uname" | b"gname" => (FieldKind::Owner, Encoding::Text),
                    b"size" => (FieldKind::Size, decimal),
                    b"SCHILY.ino" | b"SCHILY.dev" => (FieldKind::System, decimal),
                    _ => (FieldKind::Other, Encoding::Text),
                };
                (samebits_model::text::escape(key), kind, encoding)
            }
        };
        match key {
            b"path" => overrides.name = Some(value),
            b"size" => overrides.size = digits(value, 10),
            _ => {}
        }
        fields.push(Field::text(RECORD_START, at..at + equals + 1, FieldKind::Size));
        fields.push(Field::new(name, at + equals + 1..at + record.len() - 1, kind, encoding));
        fields.push(Field::bytes("pax record end", at + record.len() - 1..at + record.len(), FieldKind::Padding));
        at += record.len();
    }
    Ok(())
}
