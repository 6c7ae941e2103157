//! A zip says most things twice, and programs believe one copy or the other. So both must be true.

use foldhash::HashSet;
use samebits_model::against::SetAsideKind;

use super::Archive;
use super::fields::Fields;
use crate::format::zip::{HAS_DESCRIPTOR, IN_ZIP64, ZIP64_FIELD};
use crate::format::{Endian, Field, Part};

/// The flags for the compressor's level, and for sizes that follow the data.
const COMPRESSION_FLAGS: u64 = 2 | 4 | HAS_DESCRIPTOR;
const NTFS_TIMES_BYTES: usize = 32;
const NTFS_TIMES_START: &[u8] = b"\0\0\0\0\x01\0\x18\0";
/// zip64, Unix times, Unix owners and NTFS times.
const KNOWN_EXTRA_FIELDS: [u64; 4] = [0x0001, 0x5455, 0x7875, 0x000a];
const CONTRADICTION: &str = "has headers that contradict each other or its data";

pub fn own_fields(zip: &Archive) -> Fields {
    let (mut fields, members) = (Fields::default(), zip.layout.parts.len() as u64);
    for field in &zip.layout.fields {
        let bytes = &zip.bytes[field.range.clone()];
        let counts = |width, most: u64| {
            bytes.chunks(width).all(|count| [members.min(most), most].contains(&Endian::Little.read(count)))
        };
        match &*field.name {
            "member count" if counts(2, 0xffff) => {}
            "zip64 member count" if counts(8, u64::MAX) => {}
            "member count" | "zip64 member count" => fields.fault = Some("miscounts its members"),
            // The directory was found through these, and all before it is accounted for.
            "directory size" | "directory offset" | "zip64 directory size" | "zip64 directory offset" => {}
            "comment length" => {}
            "zip64 locator" => fields.keep(&field.name, &[&bytes[..8], &bytes[16..]].concat()),
            _ => fields.add(zip.bytes, field),
        }
    }
    fields
}

pub fn member_fields(zip: &Archive, part: &Part, plain: &[u8]) -> Fields {
    let all = part.all_fields(zip.bytes);
    let numbers =
        |name: &'static str| all.iter().filter(move |it| it.name == name).filter_map(|it| it.number(zip.bytes));
    let has_descriptor = numbers("flags").all(|flags| flags & HAS_DESCRIPTOR != 0);
    let method = numbers("method").next().unwrap_or_default();
    let is_decoded = part.codec.is_some() || method == 0;
    let (stored, size) = (part.data.len() as u64, plain.len() as u64);
    // The local header comes second, and may leave a number to the descriptor.
    let all_say = |name, truth: u64| {
        let is_blank = |index, number| index == 1 && has_descriptor && number == 0;
        let is_in_zip64 = |number| number == IN_ZIP64 && name != "crc";
        numbers(name).enumerate().all(|(index, it)| it == truth || is_in_zip64(it) || is_blank(index, it))
    };
    let (central, local) = all.split_at(all.iter().rposition(|it| it.name == "signature").unwrap_or_default());
    let truth = [size, stored, local.first().map_or(0, |it| it.range.start as u64)];
    let mut is_consistent = numbers("method").all(|other| other == method)
        && zip64_field_says(zip, central, truth)
        && (zip64_field_says(zip, local, truth) || (has_descriptor && zip64_field_says(zip, local, [0; 3])))
        && numbers("flags").all(|flags| (flags & HAS_DESCRIPTOR != 0) == has_descriptor)
        && all_say("compressed size", stored)
        && (!is_decoded || (all_say("size", size) && all_say("crc", crc32fast::hash(plain).into())));

    let (mut fields, mut extra_fields) = (Fields::default(), HashSet::default());
    for field in all.iter() {
        let bytes = &zip.bytes[field.range.clone()];
        // Each of the two headers may have each extra field once.
        match &*field.name {
            "signature" => extra_fields.clear(),
            "extra field header" => is_consistent &= extra_fields.insert(&bytes[..2]),
            _ => {}
        }
        match &*field.name {
            "method" | "size" | "crc" if !is_decoded => fields.keep(&field.name, bytes),
            "method" | "version needed" | "is text" => fields.set_aside(SetAsideKind::Compression, bytes),
            "flags" => {
                let flags = Endian::Little.read(bytes);
                fields.set_aside(SetAsideKind::Compression, &(flags & COMPRESSION_FLAGS).to_le_bytes());
                fields.keep("flags", &(flags & !COMPRESSION_FLAGS).to_le_bytes());
            }
            "made by" => {
                fields.set_aside(SetAsideKind::Compression, &bytes[..1]);
                // It decides what the mode means.
                fields.keep(
                    "system",
                    if bytes[1] == 3 { "Unix".into() } else { format!("number {}", bytes[1]) }.as_bytes(),
                );
            }
            "sizes" => {
                let (first, second) = bytes.split_at(bytes.len() / 2);
                is_consistent &=
                    Endian::Little.read(first) == stored && (!is_decoded || Endian::Little.read(second) == size);
            }
            // What each holds is judged by itself.
            "extra field header" if KNOWN_EXTRA_FIELDS.contains(&Endian::Little.read(&bytes[..2])) => {}
            "NTFS times" if bytes.len() != NTFS_TIMES_BYTES || !bytes.starts_with(NTFS_TIMES_START) => {
                fields.keep(&field.name, bytes)
            }
            "time flags" => fields.set_aside(SetAsideKind::Times, bytes),
            "owner format" => fields.set_aside(SetAsideKind::Owners, bytes),
            "size" | "compressed size" | "crc" | "offset" | "descriptor" | ZIP64_FIELD => {}
            "name length" | "extra length" | "comment length" => {}
            _ => fields.add(zip.bytes, field),
        }
    }
    fields.fault = (!is_consistent).then_some(CONTRADICTION);
    fields
}

/// Most readers take from the zip64 field just the numbers that the header leaves to it, but some take them by their position.
fn zip64_field_says(zip: &Archive, header: &[Field], truth @ [size, stored, offset]: [u64; 3]) -> bool {
    let first = |name: &str| header.iter().find(|field| field.name == name);
    let is_left = |name: &str| first(name).and_then(|field| field.number(zip.bytes)) == Some(IN_ZIP64);
    let named = ["size", "compressed size", "offset"].into_iter().zip(truth);
    let left: Vec<_> = named.filter(|(name, _)| is_left(name)).map(|(_, number)| number).collect();
    let Some(field) = first(ZIP64_FIELD) else { return left.is_empty() };
    let bytes = &zip.bytes[field.range.clone()];
    let wide: Vec<_> = bytes.chunks(8).map(|number| Endian::Little.read(number)).collect();
    let forms: [&[u64]; 4] = [&truth, &[size, stored], &[size], &[offset]];
    bytes.len().is_multiple_of(8) && forms.contains(&&wide[..]) && wide.starts_with(&left)
}
