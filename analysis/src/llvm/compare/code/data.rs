//! Constants that come from the build's surroundings: strings, their lengths, and times.

use foldhash::HashMap;
use samebits_model::difference::Cause;

use super::rows::Row;
use crate::both::Both;
use crate::cause::{self, timestamp};
use crate::finding::{Key, Location, RawDifference, first_root};
use crate::llvm::compare::modules::Modules;
use crate::llvm::compare::strings;
use crate::llvm::text::line::TermKind;
use crate::llvm::text::tokens::{Kind, Token};

/// For each changed string, by its index on side A: its two lengths, and the finding about it.
#[derive(Default)]
pub struct Lengths(HashMap<usize, (Both<usize>, Key)>);

/// A variable that differs in nothing but a string and its length.
pub fn string(
    modules: &Modules,
    site: &Location,
    global: usize,
    row: &Row,
    lengths: &mut Lengths,
) -> Option<Vec<RawDifference>> {
    let tokens = || row.changes.iter().map(|change| change.terms.map(|term| term.token));
    let text = tokens().find(|tokens| tokens.all(|token| token.text.starts_with(b"c\"")))?;
    let bytes = text.map(|token| token.unescaped());
    let sizes = bytes.as_ref().map(Vec::len);
    if !tokens().all(|tokens| tokens == text || numbers(tokens) == Some(sizes)) {
        return None;
    }
    let findings = strings::explain(modules.context, site, bytes.slices(), Cause::Code);
    lengths.0.insert(global, (sizes, first_root(&findings, |_| true)?));
    Some(modules.placed(findings, text.map(|token| token.text)))
}

/// The finding about a string, if all that differs is its length, written beside its address.
pub fn length_of(rows: &[&Row], lengths: &Lengths) -> Option<Key> {
    let of_row = |row: &&Row| {
        let mut strings = row.entries.a?.line.kinds().filter_map(|kind| match kind {
            TermKind::Paired(global) => lengths.0.get(&global),
            _ => None,
        });
        let (sizes, root) = strings.next().filter(|_| !row.changes.is_empty())?;
        let is_length = |found: Both<usize>| found == *sizes || found.map(|length| length.wrapping_add(1)) == *sizes;
        let mut tokens = row.changes.iter().map(|change| change.terms.map(|term| term.token));
        tokens.all(|tokens| numbers(tokens).or_else(|| leading_words(tokens)).is_some_and(is_length)).then_some(*root)
    };
    rows.iter().map(of_row).collect::<Option<Vec<_>>>()?.first().copied()
}

/// A finding, if all that differs is constants that are the times of the two builds.
pub fn times(modules: &Modules, site: &Location, rows: &[&Row]) -> Option<RawDifference> {
    let clues = modules.context.clues;
    let changes = rows.iter().all(|row| !row.changes.is_empty()).then(|| rows.iter().flat_map(|row| &row.changes))?;
    let times = changes.map(|change| {
        let tokens = change.terms.map(|term| term.token);
        let times = numbers(tokens)?.map(|seconds| seconds as i64);
        timestamp::are_build_times(times, clues).then_some((tokens, times))
    });
    let (tokens, times) = *times.collect::<Option<Vec<_>>>()?.first()?;
    let values = modules.values(tokens.map(|token| token.text));
    let mut found = RawDifference::new(Cause::Timestamp, site, cause::summary(Cause::Timestamp), values);
    found.difference.shows = timestamp::shown(times, clues);
    Some(found)
}

fn numbers(tokens: Both<Token>) -> Option<Both<usize>> {
    tokens.map(|token| str::from_utf8(token.text).ok()?.parse::<u32>().ok().map(|number| number as usize)).complete()
}

/// rustc writes the fields after a pointer as one string of bytes.
fn leading_words(tokens: Both<Token>) -> Option<Both<usize>> {
    let bytes = tokens.map(|token| (token.kind == Kind::String).then(|| token.unescaped())).complete()?;
    let split = bytes.slices().map(<[u8]>::split_first_chunk::<4>).complete()?;
    (split.a.1 == split.b.1).then(|| split.map(|(word, _)| u32::from_le_bytes(*word) as usize))
}
