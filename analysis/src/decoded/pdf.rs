//! PDF. Objects are found by scanning, as readers do for a damaged file, so its tables of offsets need no reading.

use std::io::Read;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use flate2::read::ZlibDecoder;
use memchr::memmem;
use regex::bytes::Regex;
use samebits_model::text::escape;

use super::{Decoded, Format};
use crate::cause::pattern;
use crate::format::reader::digits;
use crate::format::{FieldKind, PartKind};

pub const FORMAT: Format = Format { name: "PDF", recognises: |bytes| bytes.starts_with(b"%PDF-"), write };

static START: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\d+) \s+ \d+ \s+ obj\b | \btrailer\b"));
static END: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bendobj\b | \bstartxref\b | (>>) \s* stream \r? \n"));
static STAMP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"/(CreationDate | ModDate) \s* \( ([^)]*) \) | /(ID | DocChecksum) \s* (\[ [^\]]* \] | /\w+)")
});
/// Entries that only say where other things lie.
static POSITION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"/(?: Length\d? | Prev | First | XRefStm) \s+ \d+ (?: \s+ \d+ \s+ R)?"));

fn write(bytes: &[u8], out: &mut Decoded) -> Result<()> {
    let mut at = 0;
    while let Some(start) = START.captures_at(bytes, at) {
        let body = start.get_match().end();
        let end = END.captures_at(bytes, body).context("an object has no end")?;
        let name = start.get(1).map_or("trailer".into(), |number| format!("object {}", escape(number.as_bytes())));
        let dictionary = &bytes[body..end.get(1).map_or(end.get_match().start(), |close| close.end())];
        at = end.get_match().end();
        // An object that is only a number is the length of a stream.
        if digits(dictionary.trim_ascii(), 10).is_none() {
            object(out, &name, dictionary)?;
        }
        if end.get(1).is_none() {
            continue;
        }
        let stored = &bytes[at..at + memmem::find(&bytes[at..], b"endstream").context("a stream has no end")?];
        at += stored.len();
        let has = |word: &str| memmem::find(dictionary, word.as_bytes()).is_some();
        let mut plain = Vec::new();
        let is_inflated =
            has("/FlateDecode") && ZlibDecoder::new(stored).take(out.room() as u64).read_to_end(&mut plain).is_ok();
        let content = if is_inflated { &plain } else { stored };
        if has("/ObjStm") {
            packed_objects(out, content)?;
        } else if !has("/XRef") {
            out.member(format!("stream of {name}"), content)?;
        }
    }
    Ok(())
}

/// Dates and ids become fields of the whole file.
fn object(out: &mut Decoded, name: &str, text: &[u8]) -> Result<()> {
    for stamp in STAMP.captures_iter(text) {
        let (_, [key, value]) = stamp.extract();
        out.text(escape(key), value, if key.ends_with(b"Date") { FieldKind::Time } else { FieldKind::BuildId });
    }
    out.end_header();
    out.section(name, PartKind::Data, POSITION.replace_all(&STAMP.replace_all(text, &b""[..]), &b""[..]).trim_ascii())
}

/// A stream of objects begins with the number and the offset of each.
fn packed_objects(out: &mut Decoded, stream: &[u8]) -> Result<()> {
    let index_length =
        stream.iter().position(|byte| !byte.is_ascii_digit() && !byte.is_ascii_whitespace()).unwrap_or(0);
    let numbers: Vec<_> =
        stream[..index_length].split(u8::is_ascii_whitespace).filter_map(|word| digits(word, 10)).collect();
    let (entries, objects) = (numbers.as_chunks::<2>().0, &stream[index_length..]);
    let ends = entries.iter().skip(1).map(|[_, offset]| *offset as usize).chain([objects.len()]);
    for ([number, start], end) in entries.iter().zip(ends) {
        object(
            out,
            &format!("object {number}"),
            objects.get(*start as usize..end.min(objects.len())).unwrap_or_default(),
        )?;
    }
    Ok(())
}
