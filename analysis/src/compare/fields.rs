//! Header fields. A time, a mode or an owner is a root. A size, an offset or a checksum waits for a root to follow,
//! and is one itself if none is found.

use std::ops::Range;

use chrono::NaiveDate;
use samebits_model::difference::{Cause, Value};
use samebits_model::factor::Factor;
use samebits_model::text::escape;

use super::container::Containers;
use super::{binary, records};
use crate::align::names::Pairing;
use crate::both::Both;
use crate::cause::{self, timestamp};
use crate::finding::{Key, Location, RawDifference, Side, first_root};
use crate::format::{Encoding, Endian, Field, FieldKind};

/// What is known about the part whose fields are compared.
pub struct Evidence<'a> {
    pub containers: &'a Containers<'a>,
    /// Absent for the fields of the whole file.
    pub pair: Option<Both<usize>>,
    /// A root in the part's content.
    pub content: Option<Key>,
}

/// Adds to `findings`, which holds those of the part's content. Returns what has to [`settle`].
pub fn compare(
    evidence: &Evidence,
    site: &Location,
    fields: Both<&[Field]>,
    findings: &mut Vec<RawDifference>,
) -> Vec<RawDifference> {
    let files = evidence.containers.files;
    let mut followers = Vec::new();
    let first_new = findings.len();
    for entry in entries(fields) {
        let fields = fields.with(entry, |fields, index| Some(&fields[index?]));
        let ranges = fields.map(|field| field.map_or(0..0, |field| field.range.clone()));
        let Some(field) = fields.first().filter(|_| !files.bytes().slice(&ranges).same()) else { continue };
        // Where the sides read a field differently, the reading that makes it a root wins.
        let field = fields
            .b
            .filter(|other| follower(evidence, other, fields).is_none() && follower(evidence, field, fields).is_some())
            .unwrap_or(field);
        let site = site.field(&field.name);
        let values = files.with(fields, |file, field| field.map_or_else(Value::default, |field| value(file, field)));
        let finding = |cause| RawDifference::new(cause, &site, cause::summary(cause), values.clone());
        let roots = match follower(evidence, field, fields) {
            Some(cause) => {
                let words = Both::new(&values.a, &values.b).map(|value| value.shown().as_bytes().to_vec());
                let words = matches!(cause, Cause::Checksum | Cause::BuildId).then_some(words);
                followers.push((field.kind, RawDifference { words, ..finding(cause) }));
                continue;
            }
            None => roots(evidence, &site, field, fields, finding),
        };
        // A zip member has each field twice, and a pax header repeats what does not fit.
        for root in roots {
            let is_repeat = |old: &RawDifference| {
                (old.cause(), &old.difference.location) == (root.cause(), &root.difference.location)
            };
            if !findings[first_new..].iter().rev().take(8).any(is_repeat) {
                // A member has one owner, in up to four fields.
                let owner = first_root(&findings[first_new..], |old| old.cause() == Cause::Ownership);
                let is_owner = root.cause() == Cause::Ownership;
                findings.push(if is_owner && owner.is_some() { root.following(owner) } else { root });
            }
        }
    }
    if let Some(pair) = evidence.pair.filter(|_| !findings[first_new..].iter().any(is_about_name)) {
        let names = evidence.containers.parts(pair).map(|part| Side::unplaced(&part.name));
        let renamed = records::string(evidence.containers.context, &site.field("name"), names);
        findings.extend(renamed.into_iter().map(|found| found.shifting(true)));
    }

    let own_root = first_root(findings, |_| true);
    let own_shift = first_root(findings, |found| found.shifts);
    let mut waiting = Vec::new();
    for (kind, finding) in followers {
        let root = match kind {
            _ if evidence.pair.is_none() => None,
            FieldKind::ContentCrc => evidence.content,
            FieldKind::Checksum => own_root,
            FieldKind::Size | FieldKind::Padding => own_shift,
            _ => None,
        };
        if root.is_some() { findings.push(finding.following(root)) } else { waiting.push(finding) }
    }
    waiting
}

/// Puts each waiting finding under a root of the whole file. Only what moves bytes can explain an offset or a size.
pub fn settle(mut waiting: Vec<RawDifference>, findings: &mut Vec<RawDifference>) {
    let is_layout = |found: &RawDifference| matches!(found.cause(), Cause::Offset | Cause::Size);
    // A checksum of another length moves things too, and a build id follows from all of these.
    waiting.sort_by_key(|found| if is_layout(found) { 1 } else { 2 * u8::from(!found.shifts) });
    let mut shift = first_root(findings, |found| found.shifts);
    let mut any = shift.or(first_root(findings, |_| true));
    for finding in waiting {
        let root = if is_layout(&finding) { shift } else { any };
        if is_layout(&finding) || finding.shifts {
            shift = shift.or(root).or(Some(finding.key));
            any = any.or(shift);
        }
        findings.push(finding.following(root));
    }
}

fn is_about_name(finding: &RawDifference) -> bool {
    finding.difference.location.last().is_some_and(|place| place.name == "name")
}

fn entries(fields: Both<&[Field]>) -> Vec<Both<Option<usize>>> {
    if fields.a.iter().map(|field| &field.name).eq(fields.b.iter().map(|field| &field.name)) {
        return (0..fields.a.len()).map(|index| Both::new(Some(index), Some(index))).collect();
    }
    let mut pairing = Pairing::new(fields.map(<[_]>::len));
    pairing.pair_by(fields, |field| Some(&field.name));
    pairing.entries()
}

/// The cause of a field that may follow from something else.
fn follower(evidence: &Evidence, field: &Field, fields: Both<Option<&Field>>) -> Option<Cause> {
    let Containers { files, pairing, layouts, .. } = evidence.containers;
    let numbers = files.with(fields, |file, field| field?.number(file.bytes)).complete();
    match field.kind {
        FieldKind::Size => Some(Cause::Size),
        FieldKind::Alignment => {
            let lengths = evidence.containers.parts(evidence.pair?).map(|part| part.data.len());
            evidence.content.filter(|_| !lengths.same()).and(Some(Cause::Size))
        }
        FieldKind::Offset | FieldKind::Address => Some(Cause::Offset),
        FieldKind::Checksum => Some(Cause::Checksum),
        FieldKind::ContentCrc => evidence.content.and(Some(Cause::Checksum)),
        FieldKind::BuildId => Some(Cause::BuildId),
        FieldKind::PartNumber => {
            let parts = numbers?.map(|number| (number as usize).wrapping_sub(1));
            (pairing.partners.a.get(parts.a) == Some(&Some(parts.b))).then_some(Cause::Offset)
        }
        FieldKind::Padding => {
            let bytes =
                files.with(fields, |file, field| field.map_or(&[][..], |field| &file.bytes[field.range.clone()]));
            let is_filler = |bytes: &[u8]| {
                bytes.iter().all(|byte| {
                    matches!(byte, 0 | b'\n') || layouts.a.program.is_some() && matches!(byte, 0x90 | 0xcc | 0xd4)
                })
            };
            (bytes.a.len() != bytes.b.len() && bytes.all(is_filler)).then_some(Cause::Size)
        }
        _ => None,
    }
}

fn roots(
    evidence: &Evidence,
    site: &Location,
    field: &Field,
    fields: Both<Option<&Field>>,
    finding: impl Fn(Cause) -> RawDifference,
) -> Vec<RawDifference> {
    let Containers { files, context, .. } = evidence.containers;

    let numbers = files.with(fields, |file, field| field?.number(file.bytes)).complete();
    let (cause, factor) = match field.kind {
        FieldKind::Time => (Cause::Timestamp, None),
        FieldKind::Mode => (Cause::Permissions, None),
        FieldKind::Owner => (Cause::Ownership, Some(Factor::User)),
        FieldKind::Compression => (Cause::Compression, None),
        FieldKind::System => (Cause::SystemInfo, None),
        FieldKind::Host => (Cause::Hostname, Some(Factor::Hostname)),
        FieldKind::ToolVersion => (Cause::ToolchainVersion, None),
        _ => {
            let sides = files.slice(&fields.map(|field| field.map_or(0..0, |field| field.range.clone())));
            let found = match field.encoding {
                Encoding::Text => records::string(context, site, sides),
                Encoding::Bytes if field.kind == FieldKind::Padding => {
                    let site = site.clone().touching(evidence.containers.site.impact);
                    evidence.containers.nested_files(&site, sides)
                }
                Encoding::Bytes => binary::compare(context, site, sides),
                _ => Vec::new(),
            };
            let found = if found.iter().any(RawDifference::is_root) { found } else { vec![finding(Cause::Content)] };
            // A header's size or name says where other things lie.
            let shifts = field.name == "name" || field.name.ends_with("size") || field.name.ends_with("align");
            return found.into_iter().map(|found| RawDifference { shifts: shifts || found.shifts, ..found }).collect();
        }
    };
    // The same number in other digits is no other time or owner.
    let mut found = finding(if numbers.is_some_and(|numbers| numbers.same()) { Cause::Content } else { cause });
    let shown = Both::new(found.difference.a.shown(), found.difference.b.shown());
    let clues = context.clues.iter().filter(|clue| clue.a != clue.b);
    found.difference.shows = match field.kind {
        FieldKind::Time => {
            let times = files.with(fields, |file, field| seconds(file.bytes, field?)).complete();
            times.map(|times| timestamp::shown(times, context.clues)).unwrap_or_default()
        }
        FieldKind::Mode => {
            let umasks = clues.filter(|clue| clue.factor == Factor::Umask);
            let masks = umasks.filter_map(|clue| {
                Both::new(&clue.a, &clue.b).map(|mask| u64::from_str_radix(mask, 8).ok()).complete()
            });
            let fits = |masks: &Both<u64>| {
                numbers.is_some_and(|modes| {
                    (modes.a ^ modes.b) & !(masks.a ^ masks.b) == 0 && modes.a & masks.a == 0 && modes.b & masks.b == 0
                })
            };
            masks.filter(fits).map(|_| Factor::Umask).collect()
        }
        _ => clues
            .filter(|clue| Some(clue.factor) == factor && Both::new(&*clue.a, &*clue.b) == shown)
            .map(|clue| clue.factor)
            .collect(),
    };
    vec![found]
}

/// A field's value as people write it.
fn value(file: Side, field: &Field) -> Value {
    let side = file.slice(field.range.clone());
    let whole: Range<usize> = 0..side.bytes.len();
    let text = match (field.kind, field.number(file.bytes)) {
        (FieldKind::Time, _) if let Some(seconds) = seconds(file.bytes, field) => match field.encoding {
            Encoding::DosTime => timestamp::format(seconds).replace(" UTC", ""),
            Encoding::Digits { .. } if side.bytes.contains(&b'.') => {
                format!("{} ({})", timestamp::format(seconds), escape(side.bytes))
            }
            _ => timestamp::format(seconds),
        },
        (FieldKind::Mode, Some(mode)) => format!("{mode:04o}"),
        (FieldKind::Address | FieldKind::Offset, Some(number)) => format!("{number:#x}"),
        (FieldKind::Checksum | FieldKind::ContentCrc, Some(number)) => format!("{number:08x}"),
        (_, Some(number)) => number.to_string(),
        (_, None) if field.encoding == Encoding::Bytes => return side.hex(whole),
        (_, None) => return side.text(whole.clone(), whole),
    };
    side.described(whole, text)
}

/// A DOS time has no zone, and is read as UTC.
fn seconds(file: &[u8], field: &Field) -> Option<i64> {
    if let (Encoding::IsoTime, &[year, month, day, hour, minute, second, zone]) =
        (field.encoding, &file[field.range.clone()])
    {
        let date = NaiveDate::from_ymd_opt(1900 + i32::from(year), month.into(), day.into())?;
        return Some(
            date.and_hms_opt(hour.into(), minute.into(), second.into())?.and_utc().timestamp()
                - 900 * i64::from(zone as i8),
        );
    }
    if field.encoding != Encoding::DosTime {
        return field.number(file)?.try_into().ok();
    }
    let bits = Endian::Little.read(&file[field.range.clone()]) as u32;
    let date = NaiveDate::from_ymd_opt(1980 + (bits >> 25) as i32, bits >> 21 & 15, bits >> 16 & 31)?;
    Some(date.and_hms_opt(bits >> 11 & 31, bits >> 5 & 63, (bits & 31) * 2)?.and_utc().timestamp())
}
