//! A tar's headers, with the pax and GNU extensions that precede them.

use super::Archive;
use super::fields::Fields;
use crate::format::{Field, FieldKind, Part};

const BLOCK: usize = 512;
const TYPE_AT: usize = 156;
/// Most programs fill a tar up to a multiple of this.
const RECORD: usize = 20 * BLOCK;
/// A time or an owner that is longer is something else.
const LONGEST_VALUE: usize = 64;

pub fn own_fields(tar: &Archive) -> Fields {
    let mut fields = Fields::default();
    for field in &tar.layout.fields {
        let bytes = &tar.bytes[field.range.clone()];
        let is_end = field.name == "end of archive";
        let fills_record =
            tar.bytes.len().is_multiple_of(RECORD) && (2 * BLOCK..RECORD + 2 * BLOCK).contains(&bytes.len());
        match field.kind {
            _ if is_end && is_zero(bytes) && (fills_record || bytes.len() == 2 * BLOCK) => {
                fields.keep("bytes after the last member", b"")
            }
            _ if is_end => fields.keep("bytes after the last member", bytes),
            FieldKind::Checksum => {}
            _ => add(&mut fields, tar.bytes, field),
        }
    }
    fields
}

pub fn member_fields(tar: &Archive, part: &Part) -> Fields {
    let mut fields = Fields::default();
    // A pax header comes and goes with a fraction of a second, so only its records count.
    let extensions = part.fields.iter().filter(|field| field.name == "extension name").map(|field| field.range.start);
    let pax_headers: Vec<_> = extensions.filter(|at| at % BLOCK == 0 && tar.bytes[at + TYPE_AT] == b'x').collect();
    if pax_headers.len() > 1 {
        fields.fault = Some("has several pax headers");
    }
    for field in &part.fields {
        let bytes = &tar.bytes[field.range.clone()];
        match field.kind {
            _ if pax_headers.contains(&(field.range.start / BLOCK * BLOCK)) && !bytes.is_empty() => {
                // The rest repeats the member's own header, or is the same for all.
                if matches!(&*field.name, "link target" | "rest of header") && !is_zero(bytes) {
                    fields.keep("pax header", bytes);
                }
            }
            FieldKind::Checksum => {}
            FieldKind::Padding if is_zero(bytes) || (field.name == "pax record end" && bytes == b"\n") => {}
            FieldKind::Size if field.name == "pax record length" => {}
            FieldKind::Size => fields.keep("size", field.number(tar.bytes).unwrap_or_default().to_string().as_bytes()),
            // Programs write "no device" and "no times" as digits or as NULs.
            _ if field.name == "device" && bytes.iter().all(|byte| b"0 \0".contains(byte)) => {}
            _ if field.name == "rest of header" && is_zero(bytes) => {}
            _ => add(&mut fields, tar.bytes, field),
        }
    }
    fields
}

fn add(fields: &mut Fields, file: &[u8], field: &Field) {
    match field.kind {
        FieldKind::Time | FieldKind::Owner if field.range.len() > LONGEST_VALUE => {
            fields.keep(&field.name, &file[field.range.clone()])
        }
        _ => fields.add(file, field),
    }
}

fn is_zero(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| *byte == 0)
}
