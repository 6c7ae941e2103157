//! SQLite. Each table is a section with a line for each row. Indexes follow from the tables, and are left out.

use anyhow::{Context, Result, bail, ensure};
use samebits_model::text::escape;

use super::{Decoded, Format};
use crate::format::reader::within;
use crate::format::{Endian, FieldKind, PartKind, Reader};

pub const FORMAT: Format =
    Format { name: "SQLite", recognises: |bytes| bytes.starts_with(b"SQLite format 3\0"), write };

const FILE_HEADER: usize = 100;
const INTERIOR_INDEX: u64 = 2;
const INTERIOR_TABLE: u64 = 5;
const LEAF_INDEX: u64 = 10;
const LEAF_TABLE: u64 = 13;

struct Database<'a> {
    bytes: &'a [u8],
    page_size: u64,
    usable: u64,
    /// No page belongs to two trees, so reading more means a loop.
    pages_left: u64,
}

fn write(bytes: &[u8], out: &mut Decoded) -> Result<()> {
    let header = &bytes[within(bytes, 0, FILE_HEADER as u64)?];
    let number = |at: usize, width: usize| Endian::Big.read(&header[at..at + width]);
    let page_size = if number(16, 2) == 1 { 1 << 16 } else { number(16, 2) };
    ensure!(page_size >= 512, "its pages are too small");
    out.number("page size", page_size, FieldKind::Other);
    out.number("change counter", number(24, 4), FieldKind::Checksum);
    out.number("user version", number(60, 4), FieldKind::Other);
    out.number("application id", number(68, 4), FieldKind::Other);
    out.number("SQLite version", number(96, 4), FieldKind::ToolVersion);
    out.end_header();

    let mut database =
        Database { bytes, page_size, usable: page_size - number(20, 1), pages_left: bytes.len() as u64 / page_size };
    let schema = database.rows(1)?;
    let statements: String = schema.iter().filter_map(|row| Some(format!("{}\n", row.get(4)?))).collect();
    out.section("schema", PartKind::Data, statements.as_bytes())?;
    for row in &schema {
        if let [kind, name, _, root, ..] = &row[..]
            && kind == "table"
            && let Ok(root @ 1..) = root.parse()
        {
            let lines: String = database.rows(root)?.iter().map(|row| row.join(" | ") + "\n").collect();
            out.section(format!("table {name}"), PartKind::Data, lines.as_bytes())?;
        }
    }
    Ok(())
}

impl<'a> Database<'a> {
    fn page(&mut self, number: u64) -> Result<&'a [u8]> {
        self.pages_left = self.pages_left.checked_sub(1).context("its pages form a loop")?;
        Ok(&self.bytes[within(self.bytes, number.wrapping_sub(1).saturating_mul(self.page_size), self.usable)?])
    }

    /// Without their row ids, so that rows which were inserted in another order are the same rows.
    fn rows(&mut self, root: u64) -> Result<Vec<Vec<String>>> {
        let (mut rows, mut pending) = (Vec::new(), vec![root]);
        while let Some(number) = pending.pop() {
            let page = self.page(number)?;
            let mut header = Reader::new(page, if number == 1 { FILE_HEADER } else { 0 }, Endian::Big);
            let (kind, _, count, _) = (header.read(1)?, header.read(2)?, header.read(2)?, header.read(3)?);
            ensure!(
                [INTERIOR_INDEX, INTERIOR_TABLE, LEAF_INDEX, LEAF_TABLE].contains(&kind),
                "a page is of no known kind"
            );
            let last = if kind < LEAF_INDEX { Some(header.read(4)?) } else { None };
            let (mut children, mut unread) = (Vec::new(), page.len());
            for _ in 0..count {
                let start = header.read(2)? as usize;
                let mut cell = Reader::new(page, start, Endian::Big);
                children.extend(last.map(|_| cell.read(4)).transpose()?);
                if kind != INTERIOR_TABLE {
                    rows.push(values(&self.payload(&mut cell, kind)?)?);
                }
                unread = unread.checked_sub(cell.at - start).context("its cells overlap")?;
            }
            pending.extend(children.into_iter().chain(last).rev());
        }
        Ok(rows)
    }

    /// What does not fit in the page goes on in a chain of others.
    fn payload(&mut self, cell: &mut Reader, kind: u64) -> Result<Vec<u8>> {
        let size = varint(cell)?;
        if kind == LEAF_TABLE {
            varint(cell)?;
        }
        let most = if kind == LEAF_TABLE { self.usable - 35 } else { (self.usable - 12) * 64 / 255 - 23 };
        let least = (self.usable - 12) * 32 / 255 - 23;
        let local = if size <= most {
            size
        } else {
            Some(least + (size - least) % (self.usable - 4)).filter(|local| *local <= most).unwrap_or(least)
        };
        let mut payload = cell.bytes[cell.take(local)?].to_vec();
        let mut next = if local < size { cell.read(4)? } else { 0 };
        while (payload.len() as u64) < size {
            let (link, rest) = self.page(next)?.split_at(4);
            payload.extend(&rest[..rest.len().min((size - payload.len() as u64) as usize)]);
            next = Endian::Big.read(link);
        }
        Ok(payload)
    }
}

fn values(record: &[u8]) -> Result<Vec<String>> {
    let mut types = Reader::new(record, 0, Endian::Big);
    let mut body = Reader::new(record, varint(&mut types)? as usize, Endian::Big);
    let (header_end, mut values) = (body.at, Vec::new());
    while types.at < header_end {
        values.push(match varint(&mut types)? {
            0 => "NULL".into(),
            kind @ 1..=6 => {
                let width = [1, 2, 3, 4, 6, 8][kind as usize - 1];
                (((body.read(width)? << (64 - 8 * width)) as i64) >> (64 - 8 * width)).to_string()
            }
            7 => f64::from_bits(body.read(8)?).to_string(),
            kind @ (8 | 9) => (kind - 8).to_string(),
            kind @ 12.. if kind % 2 == 0 => hex::encode(&record[body.take((kind - 12) / 2)?]),
            kind @ 13.. => escape(&record[body.take((kind - 13) / 2)?]),
            _ => bail!("a value is of no known type"),
        });
    }
    Ok(values)
}

/// Big-endian, seven bits to a byte, and all eight of a ninth.
fn varint(reader: &mut Reader) -> Result<u64> {
    let mut value = 0;
    for _ in 0..8 {
        let byte = reader.read(1)?;
        value = value << 7 | byte & 0x7f;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Ok(value << 8 | reader.read(1)?)
}
