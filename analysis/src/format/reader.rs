//! Checked reading that notes each field as it goes.

use std::borrow::Cow;
use std::ops::Range;

use object::pod::{self, Pod};

use super::{Encoding, Field, FieldKind, Parsed};

/// A longer name is cut, so that many entries that point at one huge string stay cheap.
const LONGEST_NAME: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub struct Malformed(pub &'static str);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Endian {
    Little,
    Big,
}

pub struct Reader<'a> {
    pub bytes: &'a [u8],
    pub at: usize,
    pub endian: Endian,
    pub fields: Vec<Field>,
}

impl Malformed {
    pub const TRUNCATED: Self = Self("something lies past its end");
}

impl std::fmt::Display for Malformed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for Malformed {}

impl Endian {
    pub fn read(self, bytes: &[u8]) -> u64 {
        let push = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
        match self {
            Self::Little => bytes.iter().rev().fold(0, push),
            Self::Big => bytes.iter().fold(0, push),
        }
    }

    pub fn read_at(self, bytes: &[u8], at: usize, width: usize) -> Option<u64> {
        Some(self.read(bytes.get(at..)?.get(..width)?))
    }
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], at: usize, endian: Endian) -> Self {
        Self { bytes, at, endian, fields: Vec::new() }
    }

    pub fn take(&mut self, length: u64) -> Parsed<Range<usize>> {
        let range = within(self.bytes, self.at as u64, length)?;
        self.at = range.end;
        Ok(range)
    }

    /// An integer that is no field of its own.
    pub fn read(&mut self, width: usize) -> Parsed<u64> {
        let range = self.take(width as u64)?;
        Ok(self.endian.read(&self.bytes[range]))
    }

    pub fn field(
        &mut self,
        name: impl Into<Cow<'static, str>>,
        length: u64,
        kind: FieldKind,
        encoding: Encoding,
    ) -> Parsed<&'a [u8]> {
        let range = self.take(length)?;
        self.fields.push(Field::new(name, range.clone(), kind, encoding));
        Ok(&self.bytes[range])
    }

    pub fn integer(&mut self, name: impl Into<Cow<'static, str>>, width: usize, kind: FieldKind) -> Parsed<u64> {
        let bytes = self.field(name, width as u64, kind, Encoding::Integer(self.endian))?;
        Ok(self.endian.read(bytes))
    }

    pub fn digits(&mut self, name: &'static str, length: u64, radix: u32, kind: FieldKind) -> Parsed<Option<u64>> {
        Ok(digits(self.field(name, length, kind, Encoding::Digits { radix })?, radix))
    }

    pub fn text(&mut self, name: impl Into<Cow<'static, str>>, length: u64, kind: FieldKind) -> Parsed<&'a [u8]> {
        self.field(name, length, kind, Encoding::Text)
    }

    pub fn opaque(&mut self, name: impl Into<Cow<'static, str>>, length: u64, kind: FieldKind) -> Parsed<&'a [u8]> {
        self.field(name, length, kind, Encoding::Bytes)
    }

    /// An unsigned LEB128.
    pub fn varint(&mut self) -> Parsed<u64> {
        let length = self.rest().iter().take(10).position(|byte| byte & 0x80 == 0).ok_or(Malformed::TRUNCATED)? + 1;
        let bytes = &self.bytes[self.take(length as u64)?];
        Ok(bytes.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
    }

    /// Whether `magic` comes next, after any padding.
    pub fn skip_zeros_to(&mut self, magic: &[u8]) -> bool {
        self.at += self.rest().iter().take_while(|&&byte| byte == 0).count();
        self.rest().starts_with(magic)
    }

    pub fn rest(&self) -> &'a [u8] {
        self.bytes.get(self.at..).unwrap_or_default()
    }

    /// The fields read since the last call.
    pub fn finish(&mut self) -> Vec<Field> {
        std::mem::take(&mut self.fields)
    }
}

/// The whole entries of a table, each with its number and its place in the table.
pub fn entries<T: Pod>(table: &[u8]) -> impl Iterator<Item = (usize, Range<usize>, &T)> {
    let size = size_of::<T>();
    let entries = pod::slice_from_bytes(table, table.len() / size).map_or(&[][..], |(entries, _)| entries);
    entries.iter().enumerate().map(move |(number, entry)| (number, number * size..(number + 1) * size, entry))
}

pub fn within(bytes: &[u8], start: u64, length: u64) -> Parsed<Range<usize>> {
    let end = start.checked_add(length).filter(|&end| end <= bytes.len() as u64).ok_or(Malformed::TRUNCATED)?;
    Ok(start as usize..end as usize)
}

/// A number in ASCII, padded with spaces or NULs. A fraction is dropped.
pub fn digits(bytes: &[u8], radix: u32) -> Option<u64> {
    let whole = bytes.trim_ascii_start().split(|byte| matches!(byte, 0 | b' ' | b'.')).next()?;
    u64::from_str_radix(str::from_utf8(whole).ok()?, radix).ok()
}

pub fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

/// The string at `offset` in a table, without its NUL. Empty if there is none.
pub fn string_at(file: &[u8], table: &Range<usize>, offset: u64) -> Range<usize> {
    let start = (table.start as u64).saturating_add(offset).min(table.end as u64) as usize;
    let text = file.get(start..table.end.min(start + LONGEST_NAME)).unwrap_or_default();
    if text.is_empty() { 0..0 } else { start..start + until_nul(text).len() }
}
