//! Recognises what differing bytes are. A wrong cause is worse than `content`, so each module asks for the same
//! kind of thing on both sides.

mod address;
pub mod binary;
mod clue;
mod identity;
mod locale;
mod naming;
mod path;
mod random;
mod system;
mod temp_name;
pub mod text;
pub mod timestamp;
mod toolchain;
mod word_order;
mod wording;

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};
use samebits_model::difference::Cause;
use samebits_model::factor::{Clue, Factor};

pub use self::clue::in_lone_string;
pub use self::naming::{name_skeleton, readable_name, without_llvm_suffix, without_unit_hash};
pub use self::wording::{remedy, summary};
use crate::both::{Both, Ranges};

/// Things with a shape of their own, the most telling first. What one has claimed, the later ones do not see.
static SHAPES: &[&Pattern] = &[
    &random::UUID,
    &system::KERNEL,
    &toolchain::BANNER,
    &path::SEARCH_PATH,
    &path::PATH,
    &timestamp::DATE,
    &address::POINTER,
    &identity::HOST,
    &identity::USER,
    &identity::USER_AT_HOST,
    &identity::HOST_AFTER_USER,
    &random::TOKEN,
];

/// Judges of differing words that are part of no shape. The first to answer wins.
static WORD_JUDGES: &[fn(&Change) -> Option<Cause>] = &[
    clue::classify_word,
    timestamp::classify_word,
    locale::classify_word,
    address::classify_word,
    path::classify_hash,
    temp_name::classify_word,
    naming::classify_word,
    path::classify_word,
    system::classify_word,
];

struct Pattern {
    /// If it has groups, the first that matched is the thing, and the rest is its setting.
    pattern: LazyLock<Regex>,
    /// No cause means that the two only look like this shape.
    classify: fn(&Change) -> Vec<Cause>,
}

/// Two differing stretches, each in its line or string.
struct Change<'a> {
    lines: Both<&'a [u8]>,
    at: Ranges,
    clues: &'a [Clue],
}

/// A differing stretch with its cause.
pub struct Explained {
    pub cause: Cause,
    pub at: Ranges,
    pub shows: Vec<Factor>,
}

impl<'a> Change<'a> {
    fn words(&self) -> Both<&'a [u8]> {
        self.lines.slice(&self.at)
    }

    /// Up to `length` bytes before side A's stretch and side B's.
    fn before(&self, length: usize) -> Both<&'a [u8]> {
        self.lines.with(self.at.starts(), |line, start| &line[start.saturating_sub(length)..start])
    }

    /// The stretches with up to `length` bytes on either side.
    fn surroundings(&self, length: usize) -> Both<&'a [u8]> {
        let widen =
            |line: &'a [u8], at: Range<usize>| &line[at.start.saturating_sub(length)..line.len().min(at.end + length)];
        self.lines.with(self.at.clone(), widen)
    }

    /// The whole file or symbol names that the stretches are part of.
    fn names(&self) -> Both<&'a [u8]> {
        let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-./$".contains(byte);
        self.lines.with(self.at.clone(), |line, at| {
            let before = line[..at.start].iter().rev().take(256).take_while(in_name).count();
            let after = line[at.end..].iter().take(256).take_while(in_name).count();
            &line[at.start - before..at.end + after]
        })
    }

    fn numbers(&self) -> Option<Both<i64>> {
        self.words().map(number).complete()
    }

    fn clues_of(&self, factor: Factor) -> impl Iterator<Item = &'a Clue> + use<'a> {
        self.clues.iter().filter(move |clue| clue.factor == factor)
    }

    fn varied(&self, factor: Factor) -> bool {
        self.clues_of(factor).any(|clue| clue.a != clue.b)
    }
}

fn number(digits: &[u8]) -> Option<i64> {
    str::from_utf8(digits).ok().filter(|_| digits.iter().all(u8::is_ascii_digit))?.parse().ok()
}

fn clue_numbers(clue: &Clue) -> Option<Both<i64>> {
    Both::new(&clue.a, &clue.b).map(|text| text.parse().ok()).complete()
}

/// Patterns match bytes, not characters, and ignore white space.
pub fn pattern(source: &str) -> Regex {
    RegexBuilder::new(source).unicode(false).ignore_whitespace(true).build().expect("the patterns are fixed and tested")
}

fn mentions(text: &[u8], words: &[&str]) -> bool {
    words.iter().any(|word| text.windows(word.len()).any(|window| window.eq_ignore_ascii_case(word.as_bytes())))
}
