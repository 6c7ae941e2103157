//! Java class files. Constants, fields and methods are records.

use std::ops::Range;

use samebits_model::text::escape;

use super::{Endian, FieldKind, Format, Layout, Malformed, Parsed, Part, PartKind, Reader, Record};

pub const FORMAT: Format = Format {
    name: "Java class",
    recognises: |bytes| matches!(bytes, [0xca, 0xfe, 0xba, 0xbe, _, _, 0, 45..=255, ..]),
    split,
};

fn split(bytes: &[u8]) -> Parsed<Layout> {
    let mut reader = Reader::new(bytes, 0, Endian::Big);
    reader.opaque("magic", 4, FieldKind::Other)?;
    reader.integer("version", 4, FieldKind::ToolVersion)?;
    let (pool, texts) = constant_pool(&mut reader)?;
    reader.opaque("class and superclass", 6, FieldKind::Other)?;
    let interfaces = reader.integer("interface count", 2, FieldKind::Size)?;
    reader.opaque("interfaces", 2 * interfaces, FieldKind::Other)?;
    let fields = members(&mut reader, "fields", &texts)?;
    let methods = members(&mut reader, "methods", &texts)?;
    let attributes = Part::section("attributes", reader.at..bytes.len(), PartKind::Metadata);
    Ok(Layout { fields: reader.finish(), parts: vec![pool, fields, methods, attributes], ..Layout::default() })
}

/// Also gives where each constant's text is, by its number.
fn constant_pool(reader: &mut Reader) -> Parsed<(Part, Vec<Range<usize>>)> {
    let count = reader.integer("constant count", 2, FieldKind::Size)? as usize;
    let start = reader.at;
    let (mut records, mut texts) = (Vec::new(), Vec::from([Range::default()]));
    while texts.len() < count {
        let at = reader.at;
        let tag = reader.read(1)?;
        let length = match tag {
            1 => reader.read(2)?,
            7 | 8 | 16 | 19 | 20 => 2,
            15 => 3,
            3 | 4 | 9..=12 | 17 | 18 => 4,
            5 | 6 => 8,
            _ => return Err(Malformed("a constant's tag is unknown")),
        };
        let value = reader.take(length)?;
        records.push(Record {
            range: at - start..value.end - start,
            value: value.start - start..value.end - start,
            function: None,
        });
        // A long or a double takes two numbers.
        texts.extend(std::iter::repeat_n(value, if matches!(tag, 5 | 6) { 2 } else { 1 }));
    }
    Ok((Part::section("constant pool", start..reader.at, PartKind::Records(records)), texts))
}

fn members(reader: &mut Reader, kind: &'static str, texts: &[Range<usize>]) -> Parsed<Part> {
    const LONGEST_NAME: usize = 512;
    let count = reader.integer(format!("count of {kind}"), 2, FieldKind::Size)?;
    let (file, start) = (reader.bytes, reader.at);
    let text = |number: u64| {
        texts
            .get(number as usize)
            .map_or(&[][..], |range| &file[range.start..range.end.min(range.start + LONGEST_NAME)])
    };
    let mut member = || {
        let at = reader.at;
        let (_access, name, descriptor) = (reader.read(2)?, reader.read(2)?, reader.read(2)?);
        for _ in 0..reader.read(2)? {
            let (_name, length) = (reader.read(2)?, reader.read(4)?);
            reader.take(length)?;
        }
        let function = (kind == "methods").then(|| escape(&[text(name), text(descriptor)].concat()));
        Ok(Record { function, ..Record::plain(at - start..reader.at - start) })
    };
    let records = (0..count).map(|_| member()).collect::<Parsed<_>>()?;
    Ok(Part::section(kind, start..reader.at, PartKind::Records(records)))
}
