//! Android's binary XML and its table of resources. Both are chunks, whose text lies in pools of strings.

use anyhow::{Result, ensure};
use serde_json::{Map, Value};

use super::{Decoded, Format};
use crate::format::reader::within;
use crate::format::{Endian, PartKind, Reader};

pub const FORMAT: Format = Format { name: "an Android resource", recognises, write };

const POOL: u64 = 1;
const TABLE: u64 = 2;
const XML: u64 = 3;
const START: u64 = 0x102;
const END: u64 = 0x103;
const PACKAGE: u64 = 0x200;
const STRING: u64 = 3;
const IS_UTF8: u64 = 0x100;
const DEEPEST: usize = 60;

struct Chunk<'a> {
    kind: u64,
    header_size: usize,
    bytes: &'a [u8],
}

fn recognises(bytes: &[u8]) -> bool {
    matches!(bytes, [3, 0, 8, 0, ..] | [2, 0, 12, 0, ..])
        && Endian::Little.read_at(bytes, 4, 4) == Some(bytes.len() as u64)
}

fn write(bytes: &[u8], out: &mut Decoded) -> Result<()> {
    for top in chunks(bytes)? {
        match top.kind {
            XML => out.section("XML", PartKind::File, &serde_json::to_vec(&document(&top, out.room())?)?[..])?,
            TABLE => table(&top, out, 0)?,
            _ => {}
        }
    }
    Ok(())
}

fn chunks(mut bytes: &[u8]) -> Result<Vec<Chunk<'_>>> {
    let mut chunks = Vec::new();
    while !bytes.is_empty() {
        let mut reader = Reader::new(bytes, 0, Endian::Little);
        let (kind, header_size, size) = (reader.read(2)?, reader.read(2)? as usize, reader.read(4)?);
        let (own, rest) = bytes.split_at(within(bytes, 0, size)?.end);
        ensure!((8..=own.len()).contains(&header_size), "a chunk is shorter than its header");
        chunks.push(Chunk { kind, header_size, bytes: own });
        bytes = rest;
    }
    Ok(chunks)
}

fn table(outer: &Chunk, out: &mut Decoded, depth: usize) -> Result<()> {
    for chunk in chunks(&outer.bytes[outer.header_size..])? {
        match chunk.kind {
            POOL => out.section("strings", PartKind::Data, strings(&chunk)?.join("\n").as_bytes())?,
            PACKAGE if depth == 0 => table(&chunk, out, 1)?,
            kind => out.section(
                format!("resources of type {} ({kind:#x})", chunk.bytes.get(8).unwrap_or(&0)),
                PartKind::Data,
                chunk.bytes,
            )?,
        }
    }
    Ok(())
}

/// In the form that XML is compared in: each element is an object of its attributes and lists of its children.
fn document(xml: &Chunk, mut room: usize) -> Result<Value> {
    let (mut pool, mut open) = (Vec::new(), vec![Map::new()]);
    for chunk in chunks(&xml.bytes[xml.header_size..])? {
        let mut reader = Reader::new(chunk.bytes, chunk.header_size + 4, Endian::Little);
        let mut string = |index: u64| {
            let text: String = pool.get(index as usize).cloned().unwrap_or_default();
            room = room.saturating_sub(text.len() + 64);
            if room > 0 { text } else { String::new() }
        };
        match chunk.kind {
            POOL => pool = strings(&chunk)?,
            START => {
                let (_, first, size, count) = (reader.read(4)?, reader.read(2)?, reader.read(2)?, reader.read(2)?);
                ensure!(size >= 20 && open.len() < DEEPEST, "an element is malformed");
                let mut attributes = Map::new();
                for index in 0..count {
                    reader.at = chunk.header_size + (first + index * size) as usize + 4;
                    let (name, _, kind, value) = (reader.read(4)?, reader.read(7)?, reader.read(1)?, reader.read(4)?);
                    attributes.insert(
                        format!("@{}", string(name)),
                        if kind == STRING { string(value).into() } else { value.into() },
                    );
                }
                open.push(attributes);
            }
            END if open.len() > 1 => {
                let (name, element) = (string(reader.read(4)?), open.pop().unwrap_or_default());
                let siblings = open
                    .last_mut()
                    .and_then(|parent| parent.entry(name).or_insert(Value::Array(Vec::new())).as_array_mut());
                siblings.into_iter().zip([element]).for_each(|(siblings, element)| siblings.push(element.into()));
            }
            _ => {}
        }
    }
    Ok(open.swap_remove(0).into())
}

fn strings(pool: &Chunk) -> Result<Vec<String>> {
    let mut header = Reader::new(pool.bytes, 8, Endian::Little);
    let (count, _, flags, start) = (header.read(4)?, header.read(4)?, header.read(4)?, header.read(4)?);
    let (width, mut unread) = (if flags & IS_UTF8 == 0 { 2 } else { 1 }, 16 * pool.bytes.len());
    header.at = pool.header_size;
    let mut string = || {
        let mut reader = Reader::new(pool.bytes, (start + header.read(4)?) as usize, Endian::Little);
        // A length whose top bit is set goes on in the next unit. UTF-8 has two: of characters, and then of bytes.
        let (top, mut length) = (1 << (8 * width - 1), 0);
        for _ in width..=2 {
            let first = reader.read(width)?;
            length = if first & top == 0 { first } else { (first - top) << (8 * width) | reader.read(width)? };
        }
        let text = &pool.bytes[reader.take(length * width as u64)?];
        unread = unread.saturating_sub(text.len());
        ensure!(unread > 0, "its strings overlap");
        let units = || Vec::from_iter(text.as_chunks().0.iter().map(|unit| u16::from_le_bytes(*unit)));
        Ok(if width == 1 { String::from_utf8_lossy(text).into_owned() } else { String::from_utf16_lossy(&units()) })
    };
    (0..count).map(|_| string()).collect()
}
