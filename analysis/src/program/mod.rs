//! Compares object files, whose parts refer to one another.
//!
//! One longer string moves everything after it, so most differing bytes of two programs are addresses and offsets
//! that still name the same things. Masking all addresses would hide a call that now goes elsewhere. Instead, every
//! part is first lined up with its partner (`spans`), which gives a map from each byte of A to its place in B (`map`).
//! A differing number is derived only if the map takes A's value to B's; whatever is left is a root.
//!
//! Data without symbols are cut up by what refers to them (`anchors`). Debug information is decoded instead (`dwarf`).

mod anchors;
mod code;
mod contents;
mod dwarf;
mod frames;
mod image;
mod map;
mod references;
mod relocations;
mod source;
mod spans;
mod symbols;
mod unrelated;

use std::ops::Range;

use rayon::prelude::*;
use samebits_model::difference::{Cause, Impact};

use self::dwarf::DebugInformation;
use self::image::Image;
use self::map::Map;
use self::spans::Matching;
use crate::align::names::Pairing;
use crate::both::{Both, Ranges};
use crate::compare::container::Containers;
use crate::finding::{Key, Location, RawDifference, Sides, first_root};
use crate::format::{PartKind, Program};

/// Two programs, lined up.
struct Programs<'a> {
    containers: &'a Containers<'a>,
    images: Both<&'a Image<'a>>,
    symbols: &'a Pairing,
    map: Map<'a>,
    has_new_imports: bool,
}

/// What was found in one pair of parts.
#[derive(Default)]
struct Outcome {
    findings: Vec<RawDifference>,
    /// Derived findings that still need a root, each with the part of A whose shift it follows, if that is known.
    followers: Vec<(RawDifference, Option<usize>)>,
    /// Where the roots lie, so that a table's entries about those bytes can follow them.
    changed: Vec<(Ranges, Key)>,
}

/// The findings of each of `pairs`, and those that found no root among the parts.
pub fn compare(
    containers: &Containers,
    programs: Both<Program>,
    pairs: &[Both<usize>],
) -> (Vec<Vec<RawDifference>>, Vec<RawDifference>) {
    let differing: Vec<_> = pairs.iter().copied().filter(|&pair| !containers.is_unchanged(pair)).collect();
    let files = containers.files.with(containers.layouts, |file, layout| (file, layout));
    let images = files.with(programs, |(file, layout), program| Image::new(containers.context, file, layout, program));
    let images = images.as_ref();
    let symbols = if differing.is_empty() { Pairing::new(Both::new(0, 0)) } else { symbols::pair(containers, images) };
    if let Some(found) = unrelated::compare(containers, images, &symbols, pairs) {
        return found;
    }

    let debug = DebugInformation::load(containers, images);
    let is_decoded = |pair: Both<usize>| debug.as_ref().is_some_and(|debug| debug.covers(pair.a));
    let line_up =
        |&pair: &Both<usize>| (!is_decoded(pair)).then(|| spans::line_up(containers, images, &symbols, pair))?;
    let matchings: Vec<Option<Matching>> = pairs.par_iter().map(line_up).collect();
    let compare_by = |matchings| compare_parts(containers, images, &symbols, pairs, matchings, &is_decoded);
    let mut outcomes = compare_by(matchings.clone());
    // Finding the anchors means decoding all the code, so it waits until something needs explaining.
    if vague_roots(&outcomes) > 0 && !containers.context.is_out_of_time() {
        let anchored = anchors::line_up(containers, images, &symbols, pairs, matchings).map(compare_by);
        outcomes = anchored.filter(|anchored| vague_roots(anchored) < vague_roots(&outcomes)).unwrap_or(outcomes);
    }
    fold_exception_tables(containers, pairs, &mut outcomes);
    if let Some(debug) = &debug {
        debug.compare(containers, pairs, &mut outcomes);
    }
    attach(containers, pairs, outcomes)
}

/// They describe the code, and also hold the tables of duplicate functions that the linker dropped.
fn fold_exception_tables(containers: &Containers, pairs: &[Both<usize>], outcomes: &mut [Outcome]) {
    let is_in_code = |found: &RawDifference| {
        found.difference.impact == Impact::Code && matches!(found.cause(), Cause::Code | Cause::Ordering)
    };
    let is_table = |pair: Both<usize>| containers.parts(pair).a.name.ends_with(b"except_table");
    let mut others = pairs.iter().zip(&*outcomes).filter(|(pair, _)| !is_table(**pair));
    let Some(root) = others.find_map(|(_, outcome)| first_root(&outcome.findings, is_in_code)) else { return };
    for (_, outcome) in pairs.iter().zip(outcomes).filter(|(pair, _)| is_table(**pair)) {
        outcome.findings.iter_mut().for_each(|found| found.follow(Some(root)));
    }
}

/// How many places differ in a way that a better alignment might explain.
fn vague_roots(outcomes: &[Outcome]) -> u64 {
    let roots = outcomes.iter().flat_map(|outcome| &outcome.findings).filter(|found| found.is_root());
    roots
        .filter(|found| matches!(found.cause(), Cause::Code | Cause::Content | Cause::RandomBytes))
        .map(|found| found.difference.count)
        .sum()
}

/// The outcome for each of `pairs`. It is empty for those that are decoded.
fn compare_parts(
    containers: &Containers,
    images: Both<&Image>,
    symbols: &Pairing,
    pairs: &[Both<usize>],
    mut matchings: Vec<Option<Matching>>,
    is_decoded: &(dyn Fn(Both<usize>) -> bool + Sync),
) -> Vec<Outcome> {
    let mut map = Map::new(containers, images, pairs, &matchings);
    map.decoded_parts = pairs.iter().filter(|&&pair| is_decoded(pair)).map(|pair| pair.a).collect();
    let is_code = |pair| matches!(containers.parts(pair).a.kind, PartKind::Code);
    // These parts are lined up by the code that they describe, so they need the map of that code first.
    for (&pair, matching) in pairs.iter().zip(&mut matchings) {
        if let Some(found) = frames::line_up(containers, images, &map, pair) {
            map.insert(pair, &found);
            *matching = Some(found);
        }
    }
    let is_renamed_import =
        |pair: Both<usize>| images.a.symbols().all[pair.a].part.is_none() && !images.with(pair, Image::name).same();
    let has_new_imports = symbols.pairs().any(is_renamed_import);
    let programs = Programs { containers, images, symbols, map, has_new_imports };

    let in_contents = |(&pair, matching): (&Both<usize>, &Option<Matching>)| match matching {
        Some(matching) if !matches!(containers.parts(pair).a.kind, PartKind::Frames) => {
            contents::compare(&programs, pair, matching)
        }
        _ => Outcome::default(),
    };
    let mut outcomes: Vec<Outcome> = pairs.par_iter().zip(&matchings).map(in_contents).collect();
    let changes = Changes::new(containers, pairs, &outcomes);
    let moved = code::retargets::moved_symbols(&programs);
    outcomes.par_iter_mut().zip(pairs).zip(&matchings).for_each(|((outcome, &pair), matching)| {
        if !is_decoded(pair)
            && let Some(table) = programs.table(pair, matching.as_ref(), &changes)
        {
            *outcome = table;
        }
        if !moved.is_empty() && is_code(pair) {
            outcome.findings.extend(code::retargets::find(&programs, pair, &moved, &changes));
        }
    });
    outcomes
}

impl<'a> Programs<'a> {
    fn sides(&self, pair: Both<usize>) -> Sides<'a> {
        self.images.with(pair, Image::side)
    }

    fn site(&self, pair: Both<usize>) -> Location {
        self.containers.location_of(pair.map(Some))
    }

    /// The parts that describe other parts, and those that are no concern of this module.
    fn table(&self, pair: Both<usize>, matching: Option<&Matching>, changes: &Changes) -> Option<Outcome> {
        let parts = self.containers.parts(pair);
        if self.containers.is_unchanged(pair) {
            // The same entries mean something else once their symbols have other names.
            let may_differ = self.has_new_imports && parts.all(|part| matches!(part.kind, PartKind::Relocations(_)));
            return may_differ.then(|| relocations::compare(self, pair, changes));
        }
        let is_open = self.images.with(pair, Image::is_open).all(|is| is);
        if is_open && self.sides(pair).bytes().same() {
            let compression = parts.any(|part| part.codec.is_some()).then(|| self.containers.compression(pair));
            return Some(Outcome { findings: compression.flatten().into_iter().collect(), ..Outcome::default() });
        }
        let outcome = match (&parts.a.kind, &parts.b.kind, matching) {
            (PartKind::Frames, _, Some(matching)) => Some(frames::compare(self, pair, matching, changes)),
            (_, _, Some(_)) => return None,
            _ if !is_open => None,
            (PartKind::Symbols(_), PartKind::Symbols(_), _) => Some(symbols::compare(self, pair)),
            (PartKind::Relocations(_), PartKind::Relocations(_), _) => Some(relocations::compare(self, pair, changes)),
            (PartKind::SymbolIndex, PartKind::SymbolIndex, _) => symbols::index(self, pair),
            (PartKind::FrameIndex, PartKind::FrameIndex, _) => frames::index(self, pair),
            (PartKind::AddressIndex, PartKind::AddressIndex, _) if self.map.moves_loaded_bytes => {
                Some(self.follower(pair, Cause::Offset, "It is a table of addresses, and addresses have shifted."))
            }
            (PartKind::Signature, PartKind::Signature, _) => {
                Some(self.follower(pair, Cause::Checksum, "The signature holds hashes of the file's pages."))
            }
            _ => None,
        };
        outcome.or_else(|| Some(Outcome { findings: self.containers.inside(pair), ..Outcome::default() }))
    }

    /// One derived finding for a whole part.
    fn follower(&self, pair: Both<usize>, cause: Cause, summary: &str) -> Outcome {
        let sides = self.sides(pair);
        let values = sides.hex(&crate::align::differing_core(sides.bytes()));
        Outcome {
            followers: vec![(RawDifference::new(cause, &self.site(pair), summary, values), None)],
            ..Outcome::default()
        }
    }
}

impl Outcome {
    fn append(&mut self, other: Self) {
        self.findings.extend(other.findings);
        self.changed.extend(other.changed);
        other.followers.into_iter().for_each(|(finding, part)| self.follow(finding, part));
    }

    fn follow(&mut self, new: RawDifference, part: Option<usize>) {
        let is_like = |(old, old_part): &&mut (RawDifference, Option<usize>)| {
            (old.cause(), &old.difference.summary, *old_part) == (new.cause(), &new.difference.summary, part)
        };
        match self.followers.iter_mut().rev().take(32).find(is_like) {
            Some((old, _)) => old.absorb(new),
            None => self.followers.push((new, part)),
        }
    }
}

/// The stretches that hold a root, sorted, for each part of each side.
struct Changes(Both<Vec<Vec<Change>>>);

type Change = (Range<usize>, Key);

impl Changes {
    fn new(containers: &Containers, pairs: &[Both<usize>], outcomes: &[Outcome]) -> Self {
        let mut by_part = containers.layouts.map(|layout| vec![Vec::new(); layout.parts.len()]);
        for (pair, outcome) in pairs.iter().zip(outcomes) {
            for (at, key) in &outcome.changed {
                by_part.a[pair.a].extend((!at.a.is_empty()).then(|| (at.a.clone(), *key)));
                by_part.b[pair.b].extend((!at.b.is_empty()).then(|| (at.b.clone(), *key)));
            }
        }
        by_part.a.iter_mut().chain(&mut by_part.b).for_each(|changes| changes.sort_by_key(|(range, _)| range.start));
        Self(by_part)
    }

    /// The root at a byte of A or, failing that, at a byte of B.
    fn at(&self, positions: Both<Option<image::Position>>) -> Option<Key> {
        let on_side = |parts: &[Vec<Change>], position: Option<image::Position>| {
            let (changes, offset) = (&parts[position?.part], position?.offset);
            let (range, key) = changes[..changes.partition_point(|(range, _)| range.start <= offset)].last()?;
            range.contains(&offset).then_some(*key)
        };
        self.0.slices().with(positions, on_side).first()
    }
}

/// Puts each follower under the root that moved what it refers to.
fn attach(
    containers: &Containers,
    pairs: &[Both<usize>],
    mut outcomes: Vec<Outcome>,
) -> (Vec<Vec<RawDifference>>, Vec<RawDifference>) {
    let is_reordering =
        |found: &RawDifference| found.cause() == Cause::Ordering && found.difference.impact != Impact::Metadata;
    let reordering = outcomes.iter().find_map(|outcome| first_root(&outcome.findings, is_reordering));
    // A linker that takes its inputs in another order moves their data with their code.
    let relinking = outcomes.iter().find_map(|outcome| {
        first_root(&outcome.findings, |found| is_reordering(found) && found.difference.impact == Impact::Code)
    });
    let reordering = relinking.or(reordering);
    let mut shifts = vec![None; containers.layouts.a.parts.len()];
    for (pair, outcome) in pairs.iter().zip(&mut outcomes) {
        let tables = outcome.findings.iter_mut().filter(|found| {
            found.difference.impact == Impact::Metadata || (relinking.is_some() && Some(found.key) != relinking)
        });
        for found in tables.filter(|found| reordering.is_some() && found.cause() == Cause::Ordering) {
            found.follow(reordering);
            found.difference.cause = Cause::Offset;
            found.difference.summary = "Its entries moved with the things that they describe.".to_owned();
        }
        shifts[pair.a] = first_root(&outcome.findings, |found| found.shifts);
    }
    // A part that merely moved was pushed by the nearest change before it.
    let mut pushed_by = shifts.clone();
    for part in 1..pushed_by.len() {
        pushed_by[part] = pushed_by[part].or(pushed_by[part - 1]);
    }

    let mut waiting = Vec::new();
    let findings = outcomes.into_iter().map(|Outcome { mut findings, followers, .. }| {
        for (finding, part) in followers {
            match part.and_then(|part| shifts[part].or(reordering).or(pushed_by[part])) {
                Some(root) => findings.push(finding.following(Some(root))),
                None => waiting.push(finding),
            }
        }
        findings
    });
    (findings.collect(), waiting)
}
