//! Explains two differing lines or strings.
//!
//! A word diff alone would cut a date or a path into fragments and match them at random. So the planned values and
//! the known shapes become single tokens first, which match their own kind whatever they hold.

use std::ops::Range;

use samebits_model::difference::Cause;
use samebits_model::factor::Clue;

use super::{Change, Explained, SHAPES, WORD_JUDGES, clue, temp_name, timestamp, word_order};
use crate::align::differing_core;
use crate::align::tokens::{Step, steps};
use crate::both::{Both, Ranges};

/// No shape is longer, so text further from the differing bytes has no say.
const REACH: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Kind<'a> {
    Clue(usize),
    Pattern(usize),
    Word(&'a [u8]),
}

type Token<'a> = (Range<usize>, Kind<'a>);

/// Never empty for unequal lines.
pub fn explain(lines: Both<&[u8]>, clues: &[Clue]) -> Vec<Explained> {
    let core = differing_core(lines);
    let near =
        lines.with(core.clone(), |line, core| core.start.saturating_sub(REACH)..line.len().min(core.end + REACH));
    let mut explainer = Explainer { lines, clues, found: Vec::new() };
    if word_order::is_reordered_list(lines.slice(&near)) {
        return vec![Explained { cause: Cause::Ordering, at: core, shows: Vec::new() }];
    }
    explainer.stretch(&near, 0, true);
    explainer.found
}

struct Explainer<'a> {
    lines: Both<&'a [u8]>,
    clues: &'a [Clue],
    found: Vec<Explained>,
}

impl<'a> Explainer<'a> {
    /// Looks for the shapes from `first_shape` on.
    fn stretch(&mut self, within: &Ranges, first_shape: usize, with_clues: bool) {
        let tokens = self.tokens(within, first_shape, with_clues);
        let kinds = tokens.slices().map(|tokens| tokens.iter().map(|(_, kind)| *kind).collect::<Vec<_>>());
        for step in steps(kinds.slices()) {
            match step {
                Step::Equal(pair) => {
                    let at = tokens.slices().at(pair).map(|(range, _)| range.clone());
                    self.same_kind(kinds.a[pair.a], at);
                }
                Step::Edit(edit) => {
                    let bytes = |tokens: &[Token], edit: Range<usize>, end: usize| {
                        let start_of = |index: usize| tokens.get(index).map_or(end, |(range, _)| range.start);
                        start_of(edit.start)..start_of(edit.end)
                    };
                    let at = Both::new(
                        bytes(&tokens.a, edit.a.clone(), within.a.end),
                        bytes(&tokens.b, edit.b.clone(), within.b.end),
                    );
                    let only_words = kinds.slices().slice(&edit).all(|kinds| kinds.iter().all(Kind::is_word));
                    if only_words { self.words(at) } else { self.stretch(&at, SHAPES.len(), false) }
                }
            }
        }
    }

    fn same_kind(&mut self, kind: Kind, at: Ranges) {
        if self.lines.slice(&at).same() {
            return;
        }
        match kind {
            Kind::Clue(index) => {
                let factor = self.clues[index].factor;
                let cause = factor.cause().unwrap_or(Cause::Content);
                self.found.push(Explained { cause, at, shows: vec![factor] });
            }
            Kind::Pattern(index) => {
                let causes = (SHAPES[index].classify)(&self.change(&at));
                if causes.is_empty() {
                    self.stretch(&at, index + 1, false);
                }
                causes.into_iter().for_each(|cause| self.add(cause, at.clone()));
            }
            Kind::Word(_) => {}
        }
    }

    fn words(&mut self, at: Ranges) {
        let change = self.change(&at);
        let cause = WORD_JUDGES.iter().find_map(|classify| classify(&change));
        self.add(cause.unwrap_or(Cause::Content), at);
    }

    fn add(&mut self, cause: Cause, at: Ranges) {
        let change = self.change(&at);
        let mut shows = clue::shown_in(&change);
        match cause {
            Cause::Timestamp => shows.extend(timestamp::shown_in_text(&change)),
            Cause::TempName => shows.extend(temp_name::shown_pid(&change)),
            _ => {}
        }
        self.found.push(Explained { cause, at, shows });
    }

    fn change(&self, at: &Ranges) -> Change<'a> {
        Change { lines: self.lines, at: at.clone(), clues: self.clues }
    }

    fn tokens(&self, within: &Ranges, first_shape: usize, with_clues: bool) -> Both<Vec<Token<'a>>> {
        let texts = self.lines.slice(within);
        let mut claims = texts.map(Claims::new);
        for (index, places) in clue::occurrences(texts, if with_clues { self.clues } else { &[] }) {
            places.a.into_iter().for_each(|place| claims.a.claim(place, Kind::Clue(index)));
            places.b.into_iter().for_each(|place| claims.b.claim(place, Kind::Clue(index)));
        }
        claims.with(within.starts(), |mut claims, start| {
            (first_shape..SHAPES.len()).for_each(|index| claims.claim_shape(index));
            claims.into_tokens().map(|(range, kind)| (range.start + start..range.end + start, kind)).collect()
        })
    }
}

impl Kind<'_> {
    fn is_word(&self) -> bool {
        matches!(self, Self::Word(_))
    }
}

struct Claims<'a> {
    text: &'a [u8],
    /// The text with what is claimed blanked out.
    unclaimed: Vec<u8>,
    tokens: Vec<Token<'a>>,
}

const CLAIMED: u8 = 1;

impl<'a> Claims<'a> {
    fn new(text: &'a [u8]) -> Self {
        Self { text, unclaimed: text.to_vec(), tokens: Vec::new() }
    }

    fn claim(&mut self, range: Range<usize>, kind: Kind<'a>) {
        if !range.is_empty() && !self.unclaimed[range.clone()].contains(&CLAIMED) {
            self.unclaimed[range.clone()].fill(CLAIMED);
            self.tokens.push((range, kind));
        }
    }

    fn claim_shape(&mut self, index: usize) {
        let things = SHAPES[index]
            .pattern
            .captures_iter(&self.unclaimed)
            .map(|groups| groups.iter().skip(1).flatten().next().unwrap_or(groups.get_match()).range());
        for range in things.collect::<Vec<_>>() {
            self.claim(range, Kind::Pattern(index));
        }
    }

    fn into_tokens(mut self) -> impl Iterator<Item = Token<'a>> {
        self.tokens.sort_by_key(|(range, _)| range.start);
        let (text, mut claimed, mut at) = (self.text, self.tokens.into_iter().peekable(), 0);
        std::iter::from_fn(move || {
            let token = claimed.next_if(|(range, _)| range.start == at).or_else(|| {
                let free = text.get(at..claimed.peek().map_or(text.len(), |(range, _)| range.start))?;
                let word = free.get(..free.iter().take_while(|&&byte| in_word(byte)).count().max(1))?;
                Some((at..at + word.len(), Kind::Word(word)))
            })?;
            at = token.0.end;
            Some(token)
        })
    }
}

pub(super) fn in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii()
}
