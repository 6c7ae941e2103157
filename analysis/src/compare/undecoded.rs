//! A compiler's own form of a program. Only the text in it can be read.

use std::sync::LazyLock;

use regex::bytes::Regex;
use samebits_model::difference::Cause;

use super::{Context, records};
use crate::align::differing_core;
use crate::align::records::pair_in_table;
use crate::both::Both;
use crate::cause::pattern;
use crate::finding::{Location, RawDifference, Sides, first_root, tally};

/// Noise can look like many things, but not like a path or a planned value. Any other bytes follow such a string, since
/// they hold its length, offsets past it and hashes of it.
pub fn compare(context: &Context, site: &Location, sides: Sides) -> Vec<RawDifference> {
    static TEXT: LazyLock<Regex> = LazyLock::new(|| pattern(r"[/\w] [\x20-\x7e]{5,}"));
    let ranges = sides.bytes().map(|bytes| {
        Vec::from_iter(TEXT.find_iter(bytes).map(|text| {
            // The byte before a path may be its length.
            text.start() + usize::from(text.as_bytes()[1] == b'/')..text.end()
        }))
    });
    let texts = sides
        .bytes()
        .with(ranges.slices(), |bytes, ranges| Vec::from_iter(ranges.iter().map(|range| &bytes[range.clone()])));
    let mut findings = Vec::new();
    for pair in pair_in_table(texts.slices()).pairs().filter(|&pair| !texts.slices().at(pair).same()) {
        let at = ranges.slices().at(pair).map(Clone::clone);
        let is_path = sides.bytes().slice(&at).all(|text| text.starts_with(b"/") && text[1..].contains(&b'/'));
        let is_sure = |found: &RawDifference| {
            found.cause() == Cause::Path
                || (is_path && found.cause() == Cause::TempName)
                || !found.difference.shows.is_empty()
        };
        records::strings(context, site, sides, &at)
            .into_iter()
            .filter(is_sure)
            .for_each(|found| tally(&mut findings, found.shifting(true)));
    }
    let values: Both<_> = sides.hex(&differing_core(sides.bytes()));
    let rest =
        RawDifference::new(Cause::Content, site, "The bytes differ, and are not decoded.", values).shifting(true);
    findings.push(rest.following(first_root(&findings, |_| true)));
    findings
}
