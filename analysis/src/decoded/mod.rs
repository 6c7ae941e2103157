//! Formats whose members are scattered or packed. Each is written out into new bytes, with a [`Layout`] of those.
//!
//! What a decoder leaves out, such as free space, is compared only if nothing else differs.

mod android;
mod file_systems;
mod ldconfig;
mod pdb;
mod pdf;
mod png;
mod rpm;
mod sqlite;

use std::borrow::Cow;
use std::io::Read;

use anyhow::{Result, ensure};

use crate::format::{Encoding, Endian, Field, FieldKind, Layout, Part, PartKind};

/// A member costs memory even if it is empty.
const BYTES_PER_MEMBER: usize = 1024;

pub struct Format {
    name: &'static str,
    pub recognises: fn(&[u8]) -> bool,
    write: fn(&[u8], &mut Decoded) -> Result<()>,
}

pub const FORMATS: [Format; 10] = [
    file_systems::SQUASHFS,
    file_systems::EXT4,
    file_systems::FAT,
    android::FORMAT,
    ldconfig::FORMAT,
    pdb::FORMAT,
    pdf::FORMAT,
    png::FORMAT,
    rpm::FORMAT,
    sqlite::FORMAT,
];

#[derive(Default)]
pub struct Decoded {
    pub bytes: Vec<u8>,
    pub layout: Layout,
    /// Those since the last member.
    fields: Vec<Field>,
    most_bytes: usize,
}

impl Format {
    /// An error says why it could not be decoded.
    pub fn decode(&self, bytes: &[u8], most_bytes: usize) -> Result<Decoded, String> {
        let mut decoded = Decoded { most_bytes, ..Decoded::default() };
        (self.write)(bytes, &mut decoded).map_err(|error| format!("it cannot be read as {} ({error})", self.name))?;
        decoded.end_header();
        Ok(decoded)
    }
}

impl Decoded {
    fn field(&mut self, name: impl Into<Cow<'static, str>>, value: &[u8], kind: FieldKind, encoding: Encoding) {
        self.fields.push(Field::new(name, self.bytes.len()..self.bytes.len() + value.len(), kind, encoding));
        self.bytes.extend(value);
    }

    fn number(&mut self, name: &'static str, value: impl Into<u64>, kind: FieldKind) {
        self.field(name, &value.into().to_le_bytes(), kind, Encoding::Integer(Endian::Little));
    }

    fn text(&mut self, name: impl Into<Cow<'static, str>>, value: &[u8], kind: FieldKind) {
        self.field(name, value, kind, Encoding::Text);
    }

    /// The fields so far are those of the whole file.
    fn end_header(&mut self) {
        self.layout.fields.append(&mut self.fields);
    }

    /// The fields so far are its own.
    fn member(&mut self, name: impl Into<Vec<u8>>, content: impl Read) -> Result<()> {
        self.add(Part::member(name, 0..0), content)
    }

    fn section(&mut self, name: impl Into<Vec<u8>>, kind: PartKind, content: impl Read) -> Result<()> {
        self.add(Part::section(name, 0..0, kind), content)
    }

    fn add(&mut self, part: Part, content: impl Read) -> Result<()> {
        self.most_bytes = self.most_bytes.saturating_sub(BYTES_PER_MEMBER + part.name.len());
        let start = self.bytes.len();
        content.take(self.room() as u64).read_to_end(&mut self.bytes)?;
        ensure!(self.room() > 0, "it expands past the limit");
        self.layout.parts.push(Part {
            data: start..self.bytes.len(),
            fields: std::mem::take(&mut self.fields),
            ..part
        });
        Ok(())
    }

    fn room(&self) -> usize {
        self.most_bytes.saturating_sub(self.bytes.len())
    }
}
