//! Sequences of records: the lines of a text, the constants of a class, the strings of a table.

use std::ops::Range;

use samebits_model::difference::{Cause, Impact};
use samebits_model::section::{Place, PlaceKind};

use super::{Context, binary, digests};
use crate::align::names::Pairing;
use crate::align::order::reordering;
use crate::align::records::pair_in_sequence;
use crate::align::{differing_core, tokens};
use crate::both::{Both, Ranges};
use crate::cause;
use crate::finding::{Location, RawDifference, Sides, tally};
use crate::format::Record;

pub fn is_text(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(8192)];
    let controls = start.iter().filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()).count();
    let invalid: usize = start.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
    memchr::memchr(0, bytes).is_none() && (controls + invalid) * 10 <= start.len()
}

pub fn lines(context: &Context, site: &Location, sides: Sides) -> Vec<RawDifference> {
    let bytes = sides.bytes();
    let lines = bytes.with(differing_core(bytes), |bytes, core| {
        let start = memchr::memrchr(b'\n', &bytes[..core.start]).map_or(0, |newline| newline + 1);
        let end = memchr::memchr(b'\n', &bytes[core.end..]).map_or(bytes.len(), |newline| core.end + newline + 1);
        ending_in(b'\n', bytes, start..end).map(Record::plain).collect::<Vec<_>>()
    });
    let mut findings = compare(context, site, sides, lines.slices());
    for finding in findings.iter_mut().take(20) {
        let line = memchr::memchr_iter(b'\n', &bytes.a[..finding.difference.a.offset as usize]).count() + 1;
        finding.difference.line = Some(line as u64).filter(|_| finding.difference.a.length > 0);
    }
    findings
}

/// Cuts `within` after each `terminator`.
pub fn ending_in(terminator: u8, bytes: &[u8], within: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let ends = memchr::memchr_iter(terminator, &bytes[within.clone()]).map(move |at| within.start + at + 1);
    let mut start = within.start;
    ends.chain([within.end]).map(move |end| std::mem::replace(&mut start, end)..end).filter(|range| !range.is_empty())
}

pub fn compare(context: &Context, site: &Location, sides: Sides, records: Both<&[Record]>) -> Vec<RawDifference> {
    let contents =
        sides.with(records, |side, records| records.iter().map(|record| &side.bytes[record.range.clone()]).collect());
    let pairing = pair_in_sequence(contents.slices());
    let ranges = records.map(|records| records.iter().map(|record| record.range.clone()).collect());
    let mut findings = Vec::new();
    let is_equal = |pair: &Both<usize>| contents.slices().at(*pair).same();
    let moved = order(site, sides, ranges.slices(), pairing.pairs().filter(is_equal));
    // A list whose last item has no comma changes two lines when it is reordered.
    let bare = contents
        .slices()
        .map(|lines| lines.iter().map(|line| line.trim_ascii()).map(|line| line.strip_suffix(b",").unwrap_or(line)));
    if !bare.a.clone().eq(bare.b.clone()) && crate::align::order::same_items(bare) {
        let first = tokens::edits(contents.slices()).first().map(Ranges::starts).unwrap_or_default();
        let shown = ranges.slices().with(first, |ranges, index| ranges.get(index).cloned().unwrap_or(0..0));
        let only_order =
            || RawDifference::new(Cause::Ordering, site, cause::summary(Cause::Ordering), sides.text(&shown, &shown));
        return vec![moved.unwrap_or_else(only_order)];
    }
    findings.extend(moved);
    for (done, entry) in changed(&pairing, is_equal).enumerate() {
        let records = records.with(entry, |records, index| Some(&records[index?]));
        if done % 1024 == 1023 && context.is_out_of_time() {
            findings.push(super::unopened(context, site, sides, "the time limit was reached"));
            break;
        }
        record(context, site, sides, records).into_iter().for_each(|found| tally(&mut findings, found));
    }
    findings
}

fn changed(pairing: &Pairing, is_equal: impl Fn(&Both<usize>) -> bool) -> impl Iterator<Item = Both<Option<usize>>> {
    pairing.entries().into_iter().filter(move |entry| !entry.complete().is_some_and(|pair| is_equal(&pair)))
}

/// One finding for all of `pairs` that are out of order.
pub fn order(
    site: &Location,
    sides: Sides,
    ranges: Both<&[Range<usize>]>,
    pairs: impl Iterator<Item = Both<usize>>,
) -> Option<RawDifference> {
    let order = reordering(pairs)?;
    let first = ranges.with(order.first, |ranges, first| ranges[first[0]].clone());
    let values =
        if sides.bytes().slice(&first).all(is_string) { sides.text(&first, &first) } else { sides.hex(&first) };
    Some(RawDifference::new(Cause::Ordering, site, cause::summary(Cause::Ordering), values).counting(order.moved))
}

fn record(context: &Context, site: &Location, sides: Sides, records: Both<Option<&Record>>) -> Vec<RawDifference> {
    let ranges = records.map(|record| record.map_or(0..0, |record| record.range.clone()));
    if let Some(function) = records.first().and_then(|record| record.function.as_ref()) {
        let site = site.inside(Place::new(PlaceKind::Symbol, function)).touching(Impact::Code);
        let code = sides.slice(&ranges);
        return vec![RawDifference::new(
            Cause::Code,
            &site,
            "The bytecode differs.",
            code.hex(&differing_core(code.bytes())),
        )];
    }
    let values = records.map(|record| record.map_or(0..0, |record| record.value.clone()));
    let texts = sides.bytes().slice(&values);
    match texts.all(|text| text.is_empty() || is_string(text)) && !texts.same() {
        true => strings(context, site, sides, &values),
        false => vec![binary::edit(context, site, sides, &ranges)],
    }
}

/// Text, perhaps padded with NULs.
pub fn is_string(bytes: &[u8]) -> bool {
    is_text(&bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)])
}

/// Two names or other strings that stand alone.
pub fn string(context: &Context, site: &Location, sides: Sides) -> Vec<RawDifference> {
    if sides.bytes().same() { Vec::new() } else { strings(context, site, sides, &sides.bytes().whole()) }
}

/// One finding for each cause in two unequal strings, which lie at `ranges`.
pub fn strings(context: &Context, site: &Location, sides: Sides, ranges: &Ranges) -> Vec<RawDifference> {
    let whole = sides.bytes().slice(ranges);
    let texts = whole.map(|text| &text[..text.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]);
    let shifts = !ranges.lengths().same() || texts.a.len() != texts.b.len();
    if texts.same() || whole.any(<[u8]>::is_empty) {
        let summary = match ranges.lengths() {
            Both { a: 0, .. } => "Only side B has this.",
            Both { b: 0, .. } => "Only side A has this.",
            _ => cause::summary(Cause::Content),
        };
        let (cause, factor) = cause::in_lone_string(texts, context.clues).filter(|_| !texts.same()).unzip();
        let mut finding =
            RawDifference::new(cause.unwrap_or(Cause::Content), site, summary, sides.text(ranges, ranges));
        finding.difference.shows.extend(factor);
        return vec![finding];
    }
    let mut findings: Vec<RawDifference> = Vec::new();
    for explained in cause::text::explain(texts, context.clues) {
        let words = texts.slice(&explained.at);
        let is_number = words.all(|word| !word.is_empty() && word.iter().all(u8::is_ascii_digit));
        let is_unclear = matches!(explained.cause, Cause::Content | Cause::RandomBytes);
        let follows_digest = || texts.a.len() >= 48 || findings.iter().any(|found| found.words.is_some());
        let may_follow = is_unclear && (words.all(digests::may_be_digest) || is_number && follows_digest());
        let values = sides.text(ranges, &explained.at.moved_by(ranges.starts()));
        let mut finding =
            RawDifference::new(explained.cause, site, cause::summary(explained.cause), values).shifting(shifts);
        finding.words = may_follow.then(|| words.map(<[u8]>::to_vec));
        finding.difference.shows = explained.shows;
        let is_like = |old: &&mut RawDifference| old.cause() == finding.cause() && old.words.is_none() && !may_follow;
        match findings.iter_mut().rev().take(16).find(is_like) {
            Some(old) => old.difference.shows.extend(finding.difference.shows),
            None => findings.push(finding),
        }
    }
    for finding in &mut findings {
        finding.difference.shows.sort();
        finding.difference.shows.dedup();
    }
    findings
}
