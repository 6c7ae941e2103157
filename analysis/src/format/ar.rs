//! ar in its GNU, BSD and Windows forms: static libraries, rlibs and Debian packages.

use std::ops::Range;

use samebits_model::section::PlaceKind;

use super::reader::{digits, string_at, until_nul};
use super::{Endian, Field, FieldKind, Format, Layout, Malformed, Parsed, Part, PartKind, Reader};

pub const FORMAT: Format = Format { name: "ar", recognises: |bytes| bytes.starts_with(b"!<arch>\n"), split };

const NAME_LENGTH: u64 = 16;

fn split(bytes: &[u8]) -> Parsed<Layout> {
    let mut reader = Reader::new(bytes, 0, Endian::Big);
    reader.opaque("magic", 8, FieldKind::Other)?;
    let mut layout = Layout { fields: reader.finish(), ..Layout::default() };
    let (mut long_names, mut header_offsets) = (0..0, Vec::new());
    while reader.rest().len() > 1 {
        let header_offset = reader.at;
        let part = member(&mut reader, &long_names)?;
        reader.at += reader.at % 2;
        if part.name == b"//" {
            long_names = part.data.clone();
            layout.fields.extend(part.fields);
            layout.fields.push(Field::bytes("long names", part.data, FieldKind::Offset));
        } else {
            header_offsets.push(header_offset as u64);
            layout.parts.push(part);
        }
    }
    for (position, part) in layout.parts.iter_mut().enumerate().take(2) {
        let entries = match (position, &part.name[..]) {
            (0, b"/") => gnu_index(bytes, &part.data, 4),
            (0, b"/SYM64/") => gnu_index(bytes, &part.data, 8),
            (0, b"__.SYMDEF" | b"__.SYMDEF SORTED") => bsd_index(bytes, &part.data),
            (1, b"/") => windows_index(bytes, &part.data),
            _ => continue,
        };
        let defining_part = |(name, offset)| Some((name, header_offsets.binary_search(&offset).ok()?));
        if let Some(entries) = entries.ok().and_then(|entries| entries.into_iter().map(defining_part).collect()) {
            (part.place_kind, part.kind) = (Some(PlaceKind::Section), PartKind::MemberIndex(entries));
            part.name = b"symbol index".into();
        }
    }
    Ok(layout)
}

fn member(reader: &mut Reader, long_names: &Range<usize>) -> Parsed<Part> {
    let short_name = reader.bytes[reader.take(NAME_LENGTH)?].trim_ascii_end();
    let name_range = reader.at - NAME_LENGTH as usize..reader.at;
    reader.digits("mtime", 12, 10, FieldKind::Time)?;
    reader.digits("uid", 6, 10, FieldKind::Owner)?;
    reader.digits("gid", 6, 10, FieldKind::Owner)?;
    reader.digits("mode", 8, 8, FieldKind::Mode)?;
    let mut size = reader.digits("size", 10, 10, FieldKind::Size)?.ok_or(Malformed("a member has no size"))?;
    if reader.opaque("header end", 2, FieldKind::Other)? != b"`\n" {
        return Err(Malformed("a member's header does not end as it should"));
    }
    let number_after = |prefix: &[u8]| digits(short_name.strip_prefix(prefix)?, 10);
    let (name, kind) = if let Some(length) = number_after(b"#1/") {
        size = size.checked_sub(length).ok_or(Malformed("a name is longer than its member"))?;
        let padded = reader.take(length)?;
        let name = until_nul(&reader.bytes[padded.clone()]);
        reader.fields.push(Field::text("name", padded.start..padded.start + name.len(), FieldKind::Other));
        reader.fields.push(Field::bytes("name padding", padded.start + name.len()..padded.end, FieldKind::Padding));
        (name, FieldKind::Size)
    } else if let Some(offset) = number_after(b"/") {
        let line = reader.bytes[string_at(reader.bytes, long_names, offset)].split(|&byte| byte == b'\n').next();
        (without_slash(line.unwrap_or_default()), FieldKind::Offset)
    } else {
        (without_slash(short_name), FieldKind::Other)
    };
    let field_name = if kind == FieldKind::Other { "name" } else { "name reference" };
    reader.fields.push(Field::text(field_name, name_range, kind));
    let data = reader.take(size)?;
    Ok(Part { fields: reader.finish(), ..Part::member(name, data) })
}

fn without_slash(name: &[u8]) -> &[u8] {
    name.strip_suffix(b"/").filter(|_| !matches!(name, b"/" | b"//" | b"/SYM64/")).unwrap_or(name)
}

/// Each symbol's name, with the offset of its member's header.
type Entries = Vec<(Range<usize>, u64)>;

fn gnu_index(file: &[u8], data: &Range<usize>, width: usize) -> Parsed<Entries> {
    let mut reader = Reader::new(&file[..data.end], data.start, Endian::Big);
    let offsets = (0..reader.read(width)?).map(|_| reader.read(width)).collect::<Parsed<Vec<_>>>()?;
    with_names(reader, offsets)
}

fn windows_index(file: &[u8], data: &Range<usize>) -> Parsed<Entries> {
    let mut reader = Reader::new(&file[..data.end], data.start, Endian::Little);
    let members = (0..reader.read(4)?).map(|_| reader.read(4)).collect::<Parsed<Vec<_>>>()?;
    let member = |number: u64| members.get((number as usize).wrapping_sub(1)).copied().ok_or(Malformed::TRUNCATED);
    let offsets = (0..reader.read(4)?).map(|_| member(reader.read(2)?)).collect::<Parsed<Vec<_>>>()?;
    with_names(reader, offsets)
}

fn with_names(mut reader: Reader, offsets: Vec<u64>) -> Parsed<Entries> {
    offsets.into_iter().map(|offset| Ok((reader.take(until_nul(reader.rest()).len() as u64 + 1)?, offset))).collect()
}

fn bsd_index(file: &[u8], data: &Range<usize>) -> Parsed<Entries> {
    let mut reader = Reader::new(&file[..data.end], data.start, Endian::Little);
    let length = reader.read(4)?;
    let strings = reader.at + length as usize + 4..data.end;
    (0..length / 8).map(|_| Ok((string_at(file, &strings, reader.read(4)?), reader.read(4)?))).collect()
}

/// The paths of the files that a thin archive stands for. They are relative to the archive's folder.
pub fn thin_members(bytes: &[u8]) -> Vec<&[u8]> {
    const HEADER: usize = 60;
    let (mut rest, mut names) = (bytes.strip_prefix(b"!<thin>\n").unwrap_or_default(), &[][..]);
    // Only the index and the names have their data in the archive, and they come first.
    while let Some((header, after)) =
        rest.split_at_checked(HEADER).filter(|(header, _)| header[0] == b'/' && !header[1].is_ascii_digit())
    {
        let Some((data, after)) =
            digits(&header[48..58], 10).and_then(|size| after.split_at_checked(size.next_multiple_of(2) as usize))
        else {
            break;
        };
        (rest, names) = (after, if header.starts_with(b"//") { data } else { names });
    }
    names.split(|byte| *byte == b'\n').filter_map(|line| line.strip_suffix(b"/")).collect()
}
