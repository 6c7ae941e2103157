//! Finds the values that the two runs were planned with. This is the strongest evidence: it needs no guessing.

use std::ops::Range;

use memchr::memmem;
use samebits_model::difference::Cause;
use samebits_model::factor::{Clue, Factor};

use super::Change;
use crate::both::Both;

/// Shorter values, such as a count of CPUs, turn up by chance.
const SHORTEST_TELLING: usize = 3;

pub fn cause(factor: Factor) -> Option<Cause> {
    Some(match factor {
        Factor::BuildPath | Factor::Home | Factor::Tmpdir => Cause::Path,
        Factor::User => Cause::Username,
        Factor::Hostname => Cause::Hostname,
        Factor::Kernel => Cause::SystemInfo,
        Factor::Environment | Factor::Locale => Cause::Environment,
        Factor::Timezone => Cause::Timestamp,
        Factor::Umask => Cause::Permissions,
        Factor::Toolchain => Cause::ToolchainVersion,
        _ => return None,
    })
}

/// For each varied clue that both texts hold, its index and its places. The longest comes first, because a home
/// folder holds a user's name, and PATH a home folder.
pub fn occurrences(texts: Both<&[u8]>, clues: &[Clue]) -> Vec<(usize, Both<Vec<Range<usize>>>)> {
    let telling =
        |clue: &Clue| cause(clue.factor).is_some() && values(clue).all(|value| value.len() >= SHORTEST_TELLING);
    let varied = clues.iter().enumerate().filter(|(_, clue)| clue.a != clue.b && telling(clue));
    let mut found: Vec<_> = varied
        .map(|(index, clue)| (index, texts.with(values(clue), places)))
        .filter(|(_, places)| places.as_ref().all(|places| !places.is_empty()))
        .collect();
    found.sort_by_key(|&(index, _)| std::cmp::Reverse(clues[index].a.len() + clues[index].b.len()));
    found
}

/// A variable that only one run had: its value is on that side alone.
pub(super) fn classify_word(change: &Change) -> Option<Cause> {
    change.clues.iter().find(|clue| is_on_one_side(clue, change)).and_then(|clue| cause(clue.factor))
}

fn is_on_one_side(clue: &Clue, change: &Change) -> bool {
    let holds = |words: &[u8], value: &[u8]| value.len() > SHORTEST_TELLING && memmem::find(words, value).is_some();
    values(clue).any(<[u8]>::is_empty) && change.words().with(values(clue), holds).any(|does| does)
}

/// The factors whose values are the differing words.
pub fn shown_in(change: &Change) -> Vec<Factor> {
    change
        .clues
        .iter()
        .filter(|clue| values(clue) == change.words() || is_on_one_side(clue, change))
        .map(|clue| clue.factor)
        .collect()
}

fn values(clue: &Clue) -> Both<&[u8]> {
    Both::new(clue.a.as_bytes(), clue.b.as_bytes())
}

/// A name or number counts only as a whole word. A path may follow anything, as in `-I/src` or Rust's packed strings.
fn places(text: &[u8], value: &[u8]) -> Vec<Range<usize>> {
    let is_boundary = |at: usize| !text.get(at).is_some_and(u8::is_ascii_alphanumeric);
    let found = memmem::find_iter(text, value).map(|start| start..start + value.len());
    found
        .filter(|place| value.starts_with(b"/") || is_boundary(place.start.wrapping_sub(1)) && is_boundary(place.end))
        .collect()
}
