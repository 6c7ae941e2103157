//! Compiled Python, from 3.8 on. Each marshalled value is a record, and bytecode is named after its function.

use std::ops::Range;

use samebits_model::text::escape;

use super::{Endian, FieldKind, Format, Layout, Malformed, Parsed, Part, PartKind, Reader, Record};

pub const FORMAT: Format = Format { name: "pyc", recognises, split };

const HEADER: usize = 16;
const PYTHON_3_8: u16 = 3413;
const PYTHON_3_11: u16 = 3450;
const IS_REFERRED_TO: u8 = 0x80;
const DEEPEST: usize = 100;

fn recognises(bytes: &[u8]) -> bool {
    matches!(bytes, [low, high, b'\r', b'\n', ..4, 0, 0, 0, ..] if (PYTHON_3_8..4000).contains(&u16::from_le_bytes([*low, *high])))
}

fn split(bytes: &[u8]) -> Parsed<Layout> {
    let mut reader = Reader::new(bytes, 0, Endian::Little);
    let version = reader.integer("magic", 4, FieldKind::ToolVersion)? as u16;
    if reader.integer("flags", 4, FieldKind::Other)? & 1 == 1 {
        reader.opaque("source hash", 8, FieldKind::Checksum)?;
    } else {
        reader.integer("source mtime", 4, FieldKind::Time)?;
        reader.integer("source size", 4, FieldKind::Size)?;
    }
    let fields = reader.finish();
    let reader = Reader::new(&bytes[HEADER..], 0, Endian::Little);
    let mut marshal = Marshal { reader, version, records: Vec::new(), referable: Vec::new() };
    marshal.value(0)?;
    let module = Part::section("module", HEADER..HEADER + marshal.reader.at, PartKind::Records(marshal.records));
    Ok(Layout { fields, parts: vec![module], ..Layout::default() })
}

struct Marshal<'a> {
    reader: Reader<'a>,
    version: u16,
    records: Vec<Record>,
    /// The text of each value that a later one may refer to.
    referable: Vec<Range<usize>>,
}

impl Marshal<'_> {
    /// Gives where its text is, if it is a string.
    fn value(&mut self, depth: usize) -> Parsed<Range<usize>> {
        if depth > DEEPEST {
            return Err(Malformed("its values are nested too deeply"));
        }
        let start = self.reader.at;
        let tag = self.reader.read(1)? as u8;
        let kind = tag & !IS_REFERRED_TO;
        let (length, children) = match kind {
            b'N' | b'F' | b'T' | b'S' | b'.' => (0, 0),
            b'i' | b'r' => (4, 0),
            b'g' => (8, 0),
            b'y' => (16, 0),
            b'l' => (2 * u64::from((self.reader.read(4)? as i32).unsigned_abs()), 0),
            b's' | b'u' | b't' | b'a' | b'A' => (self.reader.read(4)?, 0),
            b'z' | b'Z' => (self.reader.read(1)?, 0),
            b'(' | b'[' | b'<' | b'>' => (0, self.reader.read(4)?),
            b')' => (0, self.reader.read(1)?),
            b':' => (0, 3),
            b'c' => (if self.version < PYTHON_3_11 { 24 } else { 20 }, 0),
            _ => return Err(Malformed("a value's type is unknown")),
        };
        let value = self.reader.take(length)?;
        self.records.push(Record { range: start..value.end, value: value.clone(), function: None });
        self.referable.extend((tag & IS_REFERRED_TO != 0).then(|| value.clone()));
        (0..children).try_for_each(|_| self.value(depth + 1).map(drop))?;
        match kind {
            b'c' => self.code(depth + 1).map(|()| value),
            b'r' => {
                Ok(self.referable.get(Endian::Little.read(&self.reader.bytes[value]) as usize).cloned().unwrap_or(0..0))
            }
            _ => Ok(value),
        }
    }

    fn code(&mut self, depth: usize) -> Parsed<()> {
        const LONGEST_NAME: usize = 512;
        // In both layouts the function's name is the eighth value, and the line number comes next.
        let bytecode = self.records.len();
        (0..7).try_for_each(|_| self.value(depth).map(drop))?;
        let name = self.value(depth)?;
        self.records[bytecode].function =
            Some(escape(&self.reader.bytes[name.start..name.end.min(name.start + LONGEST_NAME)]));
        self.records.push(Record::plain(self.reader.take(4)?));
        (0..if self.version < PYTHON_3_11 { 1 } else { 2 }).try_for_each(|_| self.value(depth).map(drop))
    }
}
