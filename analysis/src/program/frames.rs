//! `.eh_frame` and its index. A record is paired by the function that it describes.

use std::ops::Range;

use foldhash::HashMap;
use samebits_model::difference::Cause;

use super::image::Image;
use super::map::Map;
use super::references::References;
use super::spans::{Kind, Matching, Span};
use super::{Changes, Outcome, Programs};
use crate::align::names::Pairing;
use crate::both::{Both, Ranges};
use crate::compare::container::Containers;
use crate::finding::{RawDifference, tally};
use crate::format::PartKind;

/// A record starts with its length and its distance to the common record, then its function's start and length.
const FUNCTION_AT: usize = 8;
const BODY_AT: usize = 16;

pub fn line_up(containers: &Containers, images: Both<&Image>, map: &Map, pair: Both<usize>) -> Option<Matching> {
    if !containers.parts(pair).all(|part| matches!(part.kind, PartKind::Frames)) || containers.is_unchanged(pair) {
        return None;
    }
    let bytes = images.with(pair, |image, part| image.side(part).bytes);
    let records = images.with(pair, records).complete()?;
    let mut pairing = Pairing::new(records.as_ref().map(Vec::len));
    let functions =
        records.b.iter().enumerate().filter_map(|(b, record)| Some((function(images.b, pair.b, record)?, b)));
    let mut by_function: HashMap<u64, usize> = functions.collect();
    for (a, record) in records.a.iter().enumerate() {
        let moved = function(images.a, pair.a, record)
            .and_then(|start| map.addresses(start).find_map(|start| by_function.remove(&start)));
        moved.into_iter().for_each(|b| pairing.pair(Both::new(a, b)));
    }
    pairing.pair_by_keys(|a| Some(&bytes.a[records.a[a].clone()]), |b| Some(&bytes.b[records.b[b].clone()]));
    let is_common = |image: &Image, part, record| function(image, part, record).is_none().then_some(());
    pairing
        .pair_by_keys(|a| is_common(images.a, pair.a, &records.a[a]), |b| is_common(images.b, pair.b, &records.b[b]));

    let mut matching = Matching::default();
    for entry in pairing.entries() {
        let at = records.slices().with(entry, |records, index| index.map_or(0..0, |index| records[index].clone()));
        matching.segments.extend(entry.complete().map(|_| at.clone()));
        if !bytes.slice(&at).same() {
            matching.spans.push(Span { at, kind: Kind::Bytes(Vec::new()) });
        }
    }
    Some(matching)
}

pub fn compare(programs: &Programs, pair: Both<usize>, matching: &Matching, changes: &Changes) -> Outcome {
    let (site, sides) = (programs.site(pair), programs.sides(pair));
    let mut outcome = programs.follower(pair, Cause::Offset, "The unwind records follow their functions.");
    let mut references = References::new(programs, pair);
    for Span { at, .. } in &matching.spans {
        let starts = Both::new(function(programs.images.a, pair.a, &at.a), function(programs.images.b, pair.b, &at.b));
        let root = changes.at(programs.images.with(starts, |image, start| image.position(start?)));
        let skipped = if starts.complete().is_some() { BODY_AT } else { 0 };
        let shorter = at.a.len().min(at.b.len());
        let body: Ranges = at.as_ref().map(|record| record.start + skipped.min(shorter)..record.start + shorter);
        let excess = sides.bytes().slice(&Ranges::between(body.ends(), at.ends()));
        let mut unexplained = Vec::new();
        if root.is_none() {
            references.sift(&body, &mut unexplained);
            // A common record's pointer to the personality routine is not aligned.
            unexplained.retain(|change| !references.is_unaligned_distance(change));
        }
        if root.is_some() || !unexplained.is_empty() || excess.any(|excess| excess.iter().any(|&byte| byte != 0)) {
            let cause = if root.is_some() { Cause::Size } else { Cause::Content };
            let finding = RawDifference::new(cause, &site, "A function's unwind record differs.", sides.hex(at));
            tally(&mut outcome.findings, finding.following(root));
        }
    }
    outcome
}

/// The index follows if, on both sides, it lists exactly the records' functions in order.
pub fn index(programs: &Programs, pair: Both<usize>) -> Option<Outcome> {
    const USUAL_ENCODINGS: &[u8] = b"\x01\x1b\x03\x3b";
    let is_consistent = |image: &Image, part: usize| {
        let (bytes, base) = (image.side(part).bytes, image.address(part, 0));
        let address = |word: &[u8]| base.wrapping_add_signed(i64::from(image.program.endian.read(word) as i32));
        let lists_its_record = |entry: &[u8]| {
            image.position(address(&entry[4..])).is_some_and(|position| {
                function(image, position.part, &(position.offset..position.offset + BODY_AT))
                    == Some(address(&entry[..4]))
            })
        };
        let count = image.program.endian.read_at(bytes, 8, 4).unwrap_or(0) as usize;
        bytes.starts_with(USUAL_ENCODINGS)
            && bytes.len() >= 12
            && bytes[12..].chunks_exact(8).take(count).all(lists_its_record)
    };
    let follows = programs.images.with(pair, is_consistent).all(|is| is);
    follows.then(|| programs.follower(pair, Cause::Offset, "The index follows the unwind records."))
}

/// Each function's start, with the address of its exception table.
pub fn exception_tables(image: &Image, part: usize) -> Vec<(u64, u64)> {
    const POINTER_SIZE: u64 = 4;
    let (bytes, endian) = (image.side(part).bytes, image.program.endian);
    let table = |record: Range<usize>| {
        let own = &bytes[record.clone()];
        endian.read_at(own, BODY_AT, 1).filter(|length| *length == POINTER_SIZE)?;
        let distance = endian.read_at(own, BODY_AT + 1, 4).filter(|distance| *distance != 0)? as i32;
        Some((
            function(image, part, &record)?,
            image.address(part, record.start + BODY_AT + 1).wrapping_add_signed(distance.into()),
        ))
    };
    records(image, part).into_iter().flatten().filter_map(table).collect()
}

fn records(image: &Image, part: usize) -> Option<Vec<Range<usize>>> {
    let bytes = image.side(part).bytes;
    let (mut records, mut at) = (Vec::new(), 0);
    while at < bytes.len() {
        let end = at + 4 + image.program.endian.read_at(bytes, at, 4)? as usize;
        records.push(at..Some(end).filter(|&end| end <= bytes.len())?);
        at = end;
    }
    Some(records).filter(|_| image.is_open(part))
}

/// The address of the function that a record describes. Common records have none.
fn function(image: &Image, part: usize, record: &Range<usize>) -> Option<u64> {
    let bytes = image.side(part).bytes.get(record.clone())?;
    let endian = image.program.endian;
    endian.read_at(bytes, 4, 4).filter(|&distance| distance != 0 && bytes.len() >= BODY_AT)?;
    let place = image.address(part, record.start + FUNCTION_AT);
    match image.layout.parts[part].memory {
        Some(_) => Some(place.wrapping_add_signed(i64::from(endian.read_at(bytes, FUNCTION_AT, 4)? as i32))),
        None => image.patches(place..place + 1).next()?.target,
    }
}
