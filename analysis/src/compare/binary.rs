//! Bytes with no known structure. A change inside a string is widened to that string and read as text.

use std::ops::Range;

use samebits_model::difference::Cause;

use super::{Context, records};
use crate::align::bytes::{differing_runs, stretches};
use crate::align::differing_core;
use crate::align::order::{is_permutation, same_items};
use crate::both::{Both, Ranges};
use crate::cause;
use crate::finding::{Location, RawDifference, Sides, tally};

/// Differing bytes with at most this many equal ones between them are one change.
pub const BRIDGE: usize = 3;
/// Past this many changes in one place, the rest are counted and not read.
const MOST_READ: usize = 2_000;
const LONGEST_STRING: usize = 4096;
const SHORTEST_STRING: usize = 4;

pub fn compare(context: &Context, site: &Location, sides: Sides) -> Vec<RawDifference> {
    let bytes = sides.bytes();
    if is_permutation(bytes) {
        return vec![permutation(site, sides)];
    }
    let changes = stretches(bytes).into_iter().flat_map(|stretch| {
        let in_step = stretch.lengths().same();
        let starts = stretch.starts();
        let runs = in_step.then(|| differing_runs(bytes.slice(&stretch), BRIDGE)).into_iter().flatten();
        runs.map(move |run| Both::new(run.clone(), run).moved_by(starts)).chain((!in_step).then_some(stretch))
    });
    explain(context, site, sides, &bytes.whole(), changes)
}

pub fn permutation(site: &Location, sides: Sides) -> RawDifference {
    let core = differing_core(sides.bytes());
    let first = core.starts().map(|start| start..start + 1);
    let values = match enclosing_strings(sides.bytes(), &sides.bytes().whole(), &first) {
        Some(strings) => sides.text(&strings, &strings),
        None => sides.hex(&core),
    };
    RawDifference::new(Cause::Ordering, site, cause::summary(Cause::Ordering), values)
}

/// Reads `changes`, which are in order and lie `within` these bounds.
pub fn explain(
    context: &Context,
    site: &Location,
    sides: Sides,
    within: &Ranges,
    mut changes: impl Iterator<Item = Ranges>,
) -> Vec<RawDifference> {
    let bytes = sides.bytes();
    let mut widened: Vec<(Ranges, bool)> = Vec::new();
    for change in changes.by_ref().take(MOST_READ) {
        let strings = enclosing_strings(bytes, within, &change);
        let (at, is_text) = (strings.clone().unwrap_or(change), strings.is_some());
        match widened.last_mut() {
            Some((last, was_text)) if at.a.start < last.a.end || at.b.start < last.b.end => {
                *last = last.clone().with(at, |last, at| last.start.min(at.start)..last.end.max(at.end));
                *was_text |= is_text;
            }
            _ => widened.push((at, is_text)),
        }
    }
    let unread: Vec<_> = changes.next().into_iter().collect();
    if unread.is_empty() && strings_moved(bytes, &widened) {
        let first = &widened[0].0;
        return vec![RawDifference::new(
            Cause::Ordering,
            site,
            cause::summary(Cause::Ordering),
            sides.text(first, first),
        )];
    }

    let widened = string_by_string(bytes, &widened);
    let (mut findings, mut edits) = (Vec::new(), Vec::new());
    for (index, (at, is_text)) in widened.iter().enumerate() {
        if *is_text && !bytes.slice(at).same() {
            records::strings(context, site, sides, at).into_iter().for_each(|found| tally(&mut findings, found));
        } else if !widened.get(index + 1).is_some_and(|(next, is_text)| *is_text && is_length_of(bytes, at, next)) {
            edits.push((at, edit(context, site, sides, at)));
        }
    }
    // Among many unexplained words some look like a time by chance, and noise beside a changed string may be its hash.
    let unexplained = edits.iter().filter(|(_, found)| found.cause() == Cause::Content).count();
    let (is_noisy, has_text) = (unexplained > 2 && unexplained * 2 > edits.len(), !findings.is_empty());
    for (at, found) in edits {
        let is_doubtful =
            is_noisy && found.difference.shows.is_empty() || has_text && found.cause() == Cause::RandomBytes;
        let plain = || RawDifference::new(Cause::Content, site, "The bytes differ.", sides.hex(at));
        tally(&mut findings, if is_doubtful && found.cause() != Cause::Content { plain() } else { found });
    }
    for first in unread {
        let rest = RawDifference::new(Cause::Content, site, cause::summary(Cause::Content), sides.hex(&first));
        tally(&mut findings, rest.counting(1 + changes.by_ref().count()));
    }
    findings
}

/// One change that is not text.
pub fn edit(context: &Context, site: &Location, sides: Sides, at: &Ranges) -> RawDifference {
    let (explained, decoded) = cause::binary::explain(sides.bytes(), at, context.clues);
    let values = decoded.map_or_else(|| sides.hex(&explained.at), |texts| sides.described(&explained.at, texts));
    let summary = match at.lengths() {
        Both { a: 0, .. } => "Only side B has these bytes.",
        Both { b: 0, .. } => "Only side A has these bytes.",
        _ if explained.cause == Cause::Content => "The bytes differ.",
        _ => cause::summary(explained.cause),
    };
    let mut finding = RawDifference::new(explained.cause, site, summary, values);
    finding.difference.shows = explained.shows;
    finding
}

/// Strings that look alike can be aligned one off. Where a row of them has as many on each side, they pair in order.
fn string_by_string(bytes: Both<&[u8]>, changes: &[(Ranges, bool)]) -> Vec<(Ranges, bool)> {
    let strings_in = |at: Ranges| {
        bytes.with(at, |bytes, at| {
            let strings =
                records::ending_in(0, bytes, at).map(|at| at.start..at.end - usize::from(bytes[at.end - 1] == 0));
            strings.filter(|at| !at.is_empty()).collect::<Vec<_>>()
        })
    };
    let is_even = |at: &Ranges| strings_in(at.clone()).as_ref().map(Vec::len).same();
    let adjoin = |(left, was_text): &(Ranges, bool), (right, is_text): &(Ranges, bool)| {
        let gap = bytes.with(Ranges::between(left.ends(), right.starts()), <[u8]>::get);
        *was_text && *is_text && gap.all(|gap| gap.is_some_and(|gap| gap.iter().all(|&byte| byte == 0)))
    };
    let paired = |row: &[(Ranges, bool)]| {
        let whole = Ranges::between(row[0].0.starts(), row[row.len() - 1].0.ends());
        if row.iter().all(|(at, _)| is_even(at)) || !is_even(&whole) {
            return row.to_vec();
        }
        let strings = strings_in(whole);
        let pairs = strings.a.into_iter().zip(strings.b).map(|(a, b)| Both::new(a, b));
        let changed: Vec<_> = pairs.filter(|at| !bytes.slice(at).same()).map(|at| (at, true)).collect();
        if changed.is_empty() { row.to_vec() } else { changed }
    };
    changes.chunk_by(adjoin).flat_map(paired).collect()
}

fn strings_moved(bytes: Both<&[u8]>, changes: &[(Ranges, bool)]) -> bool {
    let strings = Both::new(true, false).map(|is_a| {
        let texts =
            changes.iter().map(move |(at, _)| if is_a { &bytes.a[at.a.clone()] } else { &bytes.b[at.b.clone()] });
        texts.flat_map(|text| text.split(|&byte| byte == 0)).filter(|string| !string.is_empty())
    });
    changes.iter().any(|(_, is_text)| *is_text) && !strings.a.clone().eq(strings.b.clone()) && same_items(strings)
}

/// Whether a byte just before a string changed by as much as the string's length.
fn is_length_of(bytes: Both<&[u8]>, at: &Ranges, string: &Ranges) -> bool {
    let growth = string.b.len().wrapping_sub(string.a.len()) as u8;
    at.lengths() == Both::new(1, 1)
        && string.a.start.wrapping_sub(at.a.end) < 8
        && bytes.b[at.b.start].wrapping_sub(bytes.a[at.a.start]) == growth
}

/// The whole strings that a change lies in. NULs that pad or separate strings may be part of the change.
pub fn enclosing_strings(bytes: Both<&[u8]>, within: &Ranges, change: &Ranges) -> Option<Ranges> {
    let in_text = |byte: &u8| !byte.is_ascii_control() || matches!(byte, b'\t' | b'\n');
    let widen = |bytes: &[u8], within: &Range<usize>, change: &Range<usize>| {
        let before =
            bytes[within.start..change.start].iter().rev().take(LONGEST_STRING).take_while(|byte| in_text(byte));
        let after = bytes[change.end..within.end].iter().take(LONGEST_STRING).take_while(|byte| in_text(byte));
        let (start, end) = (change.start - before.count(), change.end + after.count());
        // Stray bytes above ASCII belong to the numbers around the string.
        let lead = bytes[start..change.start].utf8_chunks().last().filter(|chunk| chunk.invalid().is_empty());
        let trail = bytes[change.end..end].utf8_chunks().next();
        let found = change.start - lead.map_or(0, |chunk| chunk.valid().len())
            ..change.end + trail.map_or(0, |chunk| chunk.valid().len());
        let found = if str::from_utf8(&bytes[start..end]).is_ok() { start..end } else { found };
        let text = &bytes[found.clone()];
        let is_text = str::from_utf8(text).is_ok() && text.iter().all(|byte| *byte == 0 || in_text(byte));
        let longest = text.split(|&byte| byte == 0).map(<[u8]>::len).max().unwrap_or(0);
        is_text.then_some((found, longest))
    };
    let found = Both::new(widen(bytes.a, &within.a, &change.a)?, widen(bytes.b, &within.b, &change.b)?);
    let longest = found.as_ref().map(|(_, longest)| *longest);
    let is_plausible = longest.all(|longest| longest >= SHORTEST_STRING)
        || longest.any(|longest| longest >= 2 * SHORTEST_STRING)
        || longest.any(|longest| longest >= SHORTEST_STRING) && !change.lengths().same();
    is_plausible.then(|| found.map(|(range, _)| range))
}
