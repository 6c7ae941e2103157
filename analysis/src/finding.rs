//! A difference as it is first found: one place, not yet folded with its like.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use samebits_model::difference::{Cause, Difference, Example, Impact, Role, Value};
use samebits_model::section::{Place, PlaceKind};
use samebits_model::text::escape;

use crate::both::{Both, Ranges};

const MOST_EXAMPLES: usize = 20;
const MOST_HEX_BYTES: usize = 32;
const MOST_TEXT_BYTES: usize = 400;
const TEXT_CONTEXT: usize = 60;

pub struct RawDifference {
    pub key: Key,
    pub follows: Option<Key>,
    /// Whether it moves the bytes after it, so that offsets and sizes may follow from it.
    pub shifts: bool,
    /// The differing word or number alone, kept where it may be the checksum or size of another file.
    pub words: Option<Both<Vec<u8>>>,
    /// Whether it was read from a decoded form, so that it cannot say which bytes of the file it explains.
    pub is_decoded: bool,
    pub difference: Difference,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(u64);

/// Where a comparison has got to, and what a change there touches.
#[derive(Clone)]
pub struct Location {
    pub location: Vec<Place>,
    pub impact: Impact,
}

/// The bytes of one place on one side.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub bytes: &'a [u8],
    /// Where they begin in the artifact, unless they were decompressed.
    pub origin: Option<u64>,
}

pub type Sides<'a> = Both<Side<'a>>;

impl RawDifference {
    pub fn new(cause: Cause, site: &Location, summary: impl Into<String>, values: Both<Value>) -> Self {
        static NEXT_KEY: AtomicU64 = AtomicU64::new(0);
        let shifts = values.a.length != values.b.length || cause == Cause::Ordering;
        let root = Difference::root(cause, site.location.clone(), values.a, values.b);
        let difference = Difference { impact: site.impact, summary: summary.into(), ..root };
        Self {
            key: Key(NEXT_KEY.fetch_add(1, Ordering::Relaxed)),
            follows: None,
            shifts,
            words: None,
            is_decoded: false,
            difference,
        }
    }

    pub fn is_root(&self) -> bool {
        self.follows.is_none()
    }

    pub fn cause(&self) -> Cause {
        self.difference.cause
    }

    pub fn shifting(self, shifts: bool) -> Self {
        Self { shifts, ..self }
    }

    pub fn counting(mut self, count: usize) -> Self {
        self.difference.count = count as u64;
        self
    }

    /// Stays a root if there is nothing to follow.
    pub fn following(mut self, root: Option<Key>) -> Self {
        self.follow(root);
        self
    }

    pub fn follow(&mut self, root: Option<Key>) {
        self.follows = root;
        self.difference.role = if root.is_some() { Role::Derived } else { Role::Root };
    }

    /// Turns offsets within a member into offsets within the file that holds it at `origins`.
    pub fn place_within(&mut self, origins: Both<Option<u64>>) {
        let Difference { a, b, more, .. } = &mut self.difference;
        for (a, b) in more.iter_mut().map(|example| (&mut example.a, &mut example.b)).chain([(a, b)]) {
            Both::new(a, b).with(origins, |value, origin| {
                value.file_offset = value.file_offset.zip(origin).map(|(offset, origin)| origin + offset);
            });
        }
    }

    /// Counts `other`, which lies at or inside this finding's location, as more of the same.
    pub fn absorb(&mut self, other: Self) {
        self.shifts |= other.shifts;
        let (ours, theirs) = (&mut self.difference, other.difference);
        ours.count += theirs.count;
        ours.impact = ours.impact.max(theirs.impact);
        ours.shows.extend(theirs.shows);
        ours.shows.sort();
        ours.shows.dedup();
        if ours.more.len() < MOST_EXAMPLES {
            let shared = ours.location.iter().zip(&theirs.location).take_while(|(ours, theirs)| ours == theirs).count();
            ours.more.push(Example { within: theirs.location[shared..].to_vec(), a: theirs.a, b: theirs.b });
        }
    }
}

/// The first root that passes `test`.
pub fn first_root(findings: &[RawDifference], test: impl Fn(&RawDifference) -> bool) -> Option<Key> {
    findings.iter().find(|finding| finding.is_root() && test(finding)).map(|finding| finding.key)
}

/// Adds a finding, merged with a recent one of its kind, so that a million like changes take no more room than one.
pub fn tally(findings: &mut Vec<RawDifference>, new: RawDifference) {
    const RECENT: usize = 12;
    const MOST_KEPT_FOR_WORDS: usize = 100_000;
    let kept_apart = new.words.is_some() && findings.len() < MOST_KEPT_FOR_WORDS;
    let like = findings.iter_mut().rev().take(RECENT).find(|old| {
        (old.cause(), old.follows, &old.words) == (new.cause(), new.follows, &None)
            && old.difference.location == new.difference.location
    });
    match like {
        Some(old) if !kept_apart => old.absorb(new),
        _ => findings.push(RawDifference { words: new.words.clone().filter(|_| kept_apart), ..new }),
    }
}

impl Location {
    pub fn inside(&self, place: Place) -> Self {
        let mut location = Vec::with_capacity(self.location.len() + 1);
        location.extend_from_slice(&self.location);
        location.push(place);
        Self { location, impact: self.impact }
    }

    pub fn field(&self, name: &str) -> Self {
        self.inside(Place::new(PlaceKind::Field, name)).touching(Impact::Metadata)
    }

    pub fn touching(self, impact: Impact) -> Self {
        Self { impact, ..self }
    }
}

impl<'a> Side<'a> {
    pub fn unplaced(bytes: &'a [u8]) -> Self {
        Self { bytes, origin: None }
    }

    pub fn slice(self, range: Range<usize>) -> Self {
        Self { origin: self.origin.map(|origin| origin + range.start as u64), bytes: &self.bytes[range] }
    }

    /// The bytes of `range`, read as `text`.
    pub fn described(self, range: Range<usize>, text: impl Into<String>) -> Value {
        Value { text: Some(text.into()), ..self.unshown(range) }
    }

    pub fn hex(self, range: Range<usize>) -> Value {
        let shown = &self.bytes[range.start..range.end.min(range.start + MOST_HEX_BYTES)];
        Value { hex: (!shown.is_empty()).then(|| hex::encode(shown)), ..self.unshown(range) }
    }

    /// The line or string in `range`; if that is long, only the stretch around `focus`.
    pub fn text(self, range: Range<usize>, focus: Range<usize>) -> Value {
        if range.is_empty() {
            return self.unshown(range);
        }
        let mut shown = range.clone();
        if range.len() > MOST_TEXT_BYTES {
            shown.start = focus.start.saturating_sub(TEXT_CONTEXT).max(range.start);
            shown.end = (focus.end + TEXT_CONTEXT).min(range.end).min(shown.start + MOST_TEXT_BYTES);
        }
        let mut bytes = &self.bytes[shown.clone()];
        while let [rest @ .., b'\n' | 0] = bytes {
            bytes = rest;
        }
        self.described(shown.start..shown.end.max(focus.end), escape(bytes))
    }

    fn unshown(self, range: Range<usize>) -> Value {
        let (offset, length) = (range.start as u64, range.len() as u64);
        Value { text: None, hex: None, offset, length, file_offset: self.origin.map(|origin| origin + offset) }
    }
}

impl<'a> Sides<'a> {
    pub fn bytes(self) -> Both<&'a [u8]> {
        self.map(|side| side.bytes)
    }

    pub fn slice(self, ranges: &Ranges) -> Self {
        self.with(ranges.clone(), Side::slice)
    }

    pub fn hex(self, ranges: &Ranges) -> Both<Value> {
        self.with(ranges.clone(), Side::hex)
    }

    pub fn text(self, ranges: &Ranges, focus: &Ranges) -> Both<Value> {
        Both::new(self.a.text(ranges.a.clone(), focus.a.clone()), self.b.text(ranges.b.clone(), focus.b.clone()))
    }

    pub fn described(self, ranges: &Ranges, texts: Both<String>) -> Both<Value> {
        Both::new(self.a.described(ranges.a.clone(), texts.a), self.b.described(ranges.b.clone(), texts.b))
    }
}
