//! A tar's headers, with the pax and GNU extensions that precede them.

use samebits_model::against::SetAsideKind;
use samebits_model::text::escape;

use super::Archive;
use super::fields::Fields;
use crate::format::tar::{BLOCK, END_OF_ARCHIVE, EXTENSION_NAME, RECORD_START};
use crate::format::{Field, FieldKind, Part};

const TYPE_AT: usize = 156;
/// Most programs fill a tar up to a multiple of this.
const RECORD: usize = 20 * BLOCK;
/// A time or an owner in a pax record that is longer is something else.
const LONGEST_VALUE: usize = 32;
const TRAILER: &str = "bytes after the last member";

/// A pax record's key and value.
type Record<'a> = (&'a [u8], &'a [u8]);

pub fn own_fields(tar: &Archive) -> Fields {
    let (mut fields, headers) = with_records(tar, &tar.layout.fields);
    for field in headers {
        let bytes = &tar.bytes[field.range.clone()];
        let fills_record =
            tar.bytes.len().is_multiple_of(RECORD) && (2 * BLOCK..RECORD + 2 * BLOCK).contains(&bytes.len());
        match &*field.name {
            END_OF_ARCHIVE if is_zero(bytes) && (fills_record || bytes.len() == 2 * BLOCK) => fields.keep(TRAILER, b""),
            END_OF_ARCHIVE => fields.keep(TRAILER, bytes),
            _ => add_header_field(&mut fields, tar, field),
        }
    }
    fields
}

pub fn member_fields(tar: &Archive, part: &Part) -> Fields {
    let (mut fields, headers) = with_records(tar, &part.fields);
    let extensions = headers.iter().filter(|field| field.name == EXTENSION_NAME).map(|field| field.range.start);
    let mut pax_headers = extensions.filter(|at| at % BLOCK == 0 && tar.bytes[at + TYPE_AT] == b'x');
    let pax_header = pax_headers.next().map_or(0..0, |at| at..at + BLOCK);
    if pax_headers.next().is_some() {
        fields.fault = Some("has several pax headers");
    }
    for field in &headers {
        if !pax_header.contains(&field.range.start) {
            add_header_field(&mut fields, tar, field);
        } else if !is_usual_in_pax_header(tar, part, field) {
            fields.keep("pax header", &tar.bytes[field.range.clone()]);
        }
    }
    fields
}

pub fn is_hard_link(archive: &Archive, part: &Part) -> bool {
    part.fields.iter().any(|field| field.name == "type" && archive.bytes[field.range.clone()] == *b"1")
}

/// Takes in the pax records, and returns the other fields. A record may have any key, so its field's name means nothing.
fn with_records<'f>(tar: &Archive, all: &'f [Field]) -> (Fields, Vec<&'f Field>) {
    let (mut fields, mut headers, mut keys) = (Fields::default(), Vec::new(), foldhash::HashSet::default());
    let mut all = all.iter();
    while let Some(field) = all.next() {
        if field.name != RECORD_START {
            headers.push(field);
            continue;
        }
        let [value, end] =
            [all.next(), all.next()].map(|field| field.map_or(&[][..], |it| &tar.bytes[it.range.clone()]));
        let start = &tar.bytes[field.range.start..field.range.end - 1];
        let (length, key) = start.split_at(start.iter().position(|byte| *byte == b' ').map_or(0, |space| space + 1));
        if !keys.insert(key) || end != b"\n" || !is_number(length.trim_ascii_end()) {
            fields.fault = Some("has a pax record that is repeated or malformed");
        }
        add_record(&mut fields, (key, value));
    }
    (fields, headers)
}

fn add_record(fields: &mut Fields, (key, value): Record) {
    match key {
        b"mtime" | b"atime" | b"ctime" | b"LIBARCHIVE.creationtime" if is_number(value) => {
            fields.set_aside(SetAsideKind::Times, &[key, value].concat())
        }
        b"uid" | b"gid" if is_number(value) => fields.set_aside(SetAsideKind::Owners, &[key, value].concat()),
        // cargo splits records at line breaks, and so would obey one inside a name.
        b"uname" | b"gname" if value.len() <= LONGEST_VALUE && !value.iter().any(u8::is_ascii_control) => {
            fields.set_aside(SetAsideKind::Owners, &[key, value].concat())
        }
        _ => fields.keep(&format!("pax record {}", escape(key)), value),
    }
}

fn add_header_field(fields: &mut Fields, tar: &Archive, field: &Field) {
    let bytes = &tar.bytes[field.range.clone()];
    match (field.kind, &*field.name) {
        (FieldKind::Checksum, _) => {}
        (FieldKind::Padding, _) | (_, "rest of header") if is_zero(bytes) => {}
        // Programs write "no device" as digits or as NULs.
        (_, "device") if bytes.iter().all(|byte| b"0 \0".contains(byte)) => {}
        // Python reads these bytes of a GNU header as a folder's name.
        (_, "atime" | "ctime") => fields.keep(&field.name, bytes),
        _ => fields.add(tar.bytes, field),
    }
}

/// A pax header comes and goes with a fraction of a second, so it counts only where it says something of its own.
fn is_usual_in_pax_header(tar: &Archive, part: &Part, field: &Field) -> bool {
    let bytes = &tar.bytes[field.range.clone()];
    let is_marker = |word: &[u8]| {
        let rest = word.strip_prefix(b"@").unwrap_or(word).strip_prefix(b"PaxHeader");
        rest.is_some_and(|rest| rest.iter().all(|byte| b"s.0123456789".contains(byte)))
    };
    let is_in_member_name = |word: &[u8]| word == b"." || memchr::memmem::find(&part.name, word).is_some();
    let repeats_it =
        |own: &Field| own.name == field.name && tar.bytes[own.range.clone()] == *bytes && own.range != field.range;
    match &*field.name {
        EXTENSION_NAME => {
            bytes.split(|byte| b"/\0".contains(byte)).all(|word| is_marker(word) || is_in_member_name(word))
        }
        "type" => true,
        "format" => bytes.starts_with(b"ustar"),
        _ => bytes.iter().all(|byte| b"01234567 \0".contains(byte)) || part.fields.iter().any(repeats_it),
    }
}

fn is_number(text: &[u8]) -> bool {
    text.len() <= LONGEST_VALUE && text.iter().all(|byte| byte.is_ascii_digit() || b"-.".contains(byte))
}

fn is_zero(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| *byte == 0)
}
