//! Finds the values that the two runs were planned with. This is the strongest evidence: it needs no guessing.

use std::ops::Range;

use memchr::memmem;
use samebits_model::difference::Cause;
use samebits_model::factor::{Clue, Factor};

use super::Change;
use crate::both::Both;

/// Shorter values, such as a count of CPUs, turn up by chance.
const SHORTEST_TELLING: usize = 3;

/// For each varied clue that both texts hold, its index and its places. The longest comes first, because a home
/// folder holds a user's name, and PATH a home folder.
pub fn occurrences(texts: Both<&[u8]>, clues: &[Clue]) -> Vec<(usize, Both<Vec<Range<usize>>>)> {
    let telling =
        |clue: &Clue| clue.factor.cause().is_some() && values(clue).all(|value| value.len() >= SHORTEST_TELLING);
    let varied = clues.iter().enumerate().filter(|(_, clue)| clue.a != clue.b && telling(clue));
    let mut found: Vec<_> = varied
        .map(|(index, clue)| (index, texts.with(values(clue), places)))
        .filter(|(_, places)| places.as_ref().all(|places| !places.is_empty()))
        .collect();
    found.sort_by_key(|&(index, _)| std::cmp::Reverse(clues[index].a.len() + clues[index].b.len()));
    found
}

pub(super) fn classify_word(change: &Change) -> Option<Cause> {
    change.clues.iter().find(|clue| is_on_one_side(clue, change.words())).and_then(|clue| clue.factor.cause())
}

/// The cause and the factor of a string that only one side has, if it holds that side's planned value.
pub fn in_lone_string(texts: Both<&[u8]>, clues: &[Clue]) -> Option<(Cause, Factor)> {
    let found = clues.iter().filter(|clue| is_on_one_side(clue, texts));
    let longest = found.max_by_key(|clue| clue.a.len() + clue.b.len())?;
    Some((longest.factor.cause()?, longest.factor))
}

/// Only one run had the value, as with a variable; or only one side has the text that holds it.
fn is_on_one_side(clue: &Clue, texts: Both<&[u8]>) -> bool {
    let is_varied = clue.a != clue.b && clue.factor.cause().is_some();
    let holds = |text: &[u8], value: &[u8]| value.len() > SHORTEST_TELLING && !places(text, value).is_empty();
    let is_lone = values(clue).any(<[u8]>::is_empty) || texts.any(<[u8]>::is_empty);
    is_varied && is_lone && texts.with(values(clue), holds).any(|does| does)
}

/// The factors whose values are the differing words.
pub fn shown_in(change: &Change) -> Vec<Factor> {
    change
        .clues
        .iter()
        .filter(|clue| values(clue) == change.words() || is_on_one_side(clue, change.words()))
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
