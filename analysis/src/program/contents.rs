//! Code, data, strings and debug information, span by span.

use foldhash::HashSet;
use rayon::prelude::*;
use samebits_model::difference::{Cause, Value};
use samebits_model::section::{Place, PlaceKind};

use super::image::Image;
use super::references::References;
use super::spans::{Kind, Matching, Span};
use super::{Outcome, Programs, code};
use crate::align::order::is_permutation;
use crate::both::{Both, Ranges};
use crate::cause::{self, without_llvm_suffix, without_unit_hash};
use crate::compare::container::one_sided;
use crate::compare::{binary, records, unopened};
use crate::finding::{Location, RawDifference, Sides, first_root, tally};
use crate::format::{PartKind, without_lto_seed};
use crate::report::MOST_ROOT_SIBLINGS;

/// Spans go to the two cores in batches of this many.
const BATCH: usize = 512;

pub fn compare(programs: &Programs, pair: Both<usize>, matching: &Matching) -> Outcome {
    let (site, sides) = (programs.site(pair), programs.sides(pair));
    let holds = &programs.containers.parts(pair).a.kind;
    let accounted = if matches!(holds, PartKind::Strings) {
        accounted_strings(programs, sides, matching)
    } else {
        HashSet::default()
    };
    let part = Part { programs, pair, site, sides, is_code: matches!(holds, PartKind::Code), accounted };

    let mut outcome = Outcome::default();

    let batches: Vec<_> = matching.spans.par_chunks(BATCH).map(|spans| part.spans(spans)).collect();
    batches.into_iter().for_each(|batch| outcome.append(batch));
    if let Some((first, count)) = &matching.moved {
        let mut moved = part.moved(first).counting(*count);
        // Compilers and linkers write these tables in the order of a hash table, which one new string upsets.
        if !matches!(first.kind, Kind::Symbol(..))
            && let Some(root) = first_root(&outcome.findings, |_| true)
        {
            outcome.findings.iter_mut().filter(|found| found.key == root).for_each(|found| found.shifts = true);
            moved.difference.cause = Cause::Offset;
            moved.follow(Some(root));
        }
        outcome.findings.insert(0, moved);
    }
    match &matching.padding {
        Some(padding)
            if programs.containers.parts(pair).a.name == b".dynstr"
                && outcome.findings.is_empty()
                && is_blanked(sides) =>
        {
            let summary =
                "A search path of another length was blanked, as CMake does to the build folder's RPATH on install.";
            outcome
                .findings
                .push(RawDifference::new(Cause::Path, &part.site, summary, sides.hex(padding)).shifting(true));
        }
        Some(padding) => outcome.follow(part.padding(padding), Some(pair.a)),
        None => {}
    }
    outcome
}

/// Whether the tables differ only in the length of a run of zeros, longer than any alignment needs.
fn is_blanked(sides: Sides) -> bool {
    const BLANK: [u8; 8] = [0; 8];
    let bytes = sides.bytes();
    let texts = bytes.map(|bytes| bytes.iter().filter(|byte| **byte != 0));
    bytes.a.len() != bytes.b.len()
        && texts.a.eq(texts.b)
        && bytes.any(|bytes| memchr::memmem::find(bytes, &BLANK).is_some())
}

struct Part<'a> {
    programs: &'a Programs<'a>,
    pair: Both<usize>,
    site: Location,
    sides: Sides<'a>,
    is_code: bool,
    accounted: HashSet<&'a [u8]>,
}

impl Part<'_> {
    fn spans(&self, spans: &[Span]) -> Outcome {
        let context = self.programs.containers.context;
        let mut outcome = Outcome::default();
        if context.is_out_of_time() {
            outcome.findings.push(unopened(context, &self.site, self.sides, "the time limit was reached"));
            return outcome;
        }
        let mut references = References::new(self.programs, self.pair);
        for span in spans {
            match &span.kind {
                Kind::String => self.string(&span.at, &mut outcome),
                Kind::Symbol(symbols, _) if symbols.complete().is_none() => {
                    self.lone_symbol(span, *symbols, &mut outcome)
                }
                Kind::Symbol(symbols, stretches) => {
                    self.bytes(span, symbols.a, stretches, &mut references, &mut outcome)
                }
                Kind::Bytes(stretches) => self.bytes(span, None, stretches, &mut references, &mut outcome),
            }
        }
        for (part, count, first) in references.shifted {
            let target = self.programs.containers.location_of(Both::new(Some(part), None));
            let name = target.location.last().map_or("", |place| &place.name);
            let summary = match self.is_code {
                true => format!("The instructions are the same but for addresses in {name}."),
                false => format!("Offsets or addresses into {name} have shifted."),
            };
            outcome.follow(
                RawDifference::new(Cause::Offset, &self.site, summary, self.sides.hex(&first)).counting(count),
                Some(part),
            );
        }
        outcome
    }

    fn string(&self, at: &Ranges, outcome: &mut Outcome) {
        let context = self.programs.containers.context;
        let strings = self.sides.bytes().slice(at).map(|string| string.strip_suffix(b"\0").unwrap_or(string));
        let follower = |cause, summary| RawDifference::new(cause, &self.site, summary, self.sides.text(at, at));
        if strings.map(without_llvm_suffix).same() && !strings.same() {
            outcome.follow(follower(Cause::Checksum, "The .llvm. suffix is a hash of the symbol's module."), None);
        } else if strings.map(without_unit_hash).complete().is_some_and(|names| names.same()) {
            outcome.follow(
                follower(Cause::Checksum, "gcc names a unit's debug information by a hash that takes in its path."),
                None,
            );
        } else if strings.map(without_lto_seed).complete().is_some_and(|names| names.same()) {
            let summary = "gcc names the sections of an LTO object at random, unless it has -frandom-seed.";
            tally(&mut outcome.findings, follower(Cause::TempName, summary));
        } else if strings.all(|string| string.starts_with(b"??_C@")) {
            outcome.follow(follower(Cause::Checksum, "MSVC names a literal after its text."), None);
        } else if strings.all(|string| string.is_empty() || self.accounted.contains(string)) {
            outcome.follow(follower(Cause::Size, "The string comes and goes with another, or with its symbol."), None);
        } else if strings.all(records::is_text) {
            let found = records::strings(context, &self.site, self.sides, at);
            found.into_iter().for_each(|found| tally(&mut outcome.findings, found));
        } else {
            tally(&mut outcome.findings, binary::edit(context, &self.site, self.sides, at));
        }
    }

    fn lone_symbol(&self, span: &Span, symbols: Both<Option<usize>>, outcome: &mut Outcome) {
        let name = self.programs.images.with(symbols, |image, symbol| Some(image.readable_name(symbol?))).first();
        let site = self.site.inside(Place::new(PlaceKind::Symbol, name.unwrap_or_default()));
        let mut finding =
            one_sided(&site, self.sides.slice(&span.at).with(symbols, |side, symbol| symbol.and(Some(side))));
        finding.difference.cause = if self.is_code { Cause::Code } else { Cause::Content };
        outcome.changed.push((span.at.clone(), finding.key));
        outcome.findings.push(finding);
    }

    fn bytes(
        &self,
        span: &Span,
        symbol: Option<usize>,
        stretches: &[Ranges],
        references: &mut References,
        outcome: &mut Outcome,
    ) {
        let code = code::Pair::new(self.programs, self.pair, &span.at).filter(|_| self.is_code);
        let mut changes = Vec::new();
        references.thing = span.at.starts();
        for stretch in stretches.iter().map(|stretch| stretch.moved_by(span.at.starts())) {
            match &code {
                Some(code) if stretch.lengths().same() => code.sift(&stretch, references, &mut changes),
                None if stretch.lengths().same() => references.sift(&stretch, &mut changes),
                _ => changes.push(stretch),
            }
        }
        let is_padding = |change: &Ranges| {
            !change.lengths().same()
                && self.sides.bytes().slice(change).all(|bytes| bytes.iter().all(|&byte| byte == 0))
        };
        // A variable that only gained zeros has grown, and nothing else explains that.
        let has_size = symbol.is_some_and(|symbol| self.programs.images.a.symbols().all[symbol].size.is_some());
        if !has_size || !changes.iter().all(is_padding) {
            for padding in changes.extract_if(.., |change| is_padding(change)) {
                outcome.follow(self.padding(&padding), Some(self.pair.a));
            }
        }
        if changes.is_empty() {
            return;
        }

        // Offsets count from the innermost place, which is the symbol if there is one.
        let (site, frame) = match symbol.map(|symbol| self.programs.images.a.readable_name(symbol)) {
            Some(name) => (self.site.inside(Place::new(PlaceKind::Symbol, name)), span.at.clone()),
            None => (self.site.clone(), self.sides.bytes().whole()),
        };
        let sides = self.sides.slice(&frame);
        let in_frame = |at: &Ranges| at.as_ref().with(frame.starts(), |at, start| at.start - start..at.end - start);
        let span_bytes = self.sides.bytes().slice(&span.at);
        // Past this many functions the report folds them into their section, and shows no more listings.
        let mut findings = if let Some(code) = code.as_ref().filter(|_| outcome.findings.len() <= MOST_ROOT_SIBLINGS) {
            code.explain(&site, &frame, &changes, symbol.is_some())
        } else if self.is_code {
            let first =
                RawDifference::new(Cause::Code, &site, cause::summary(Cause::Code), sides.hex(&in_frame(&changes[0])));
            vec![first.counting(if symbol.is_some() { 1 } else { changes.len() })]
        } else if span.at.lengths().same()
            && (is_permutation(span_bytes)
                || (symbol.is_some() || self.programs.containers.parts(self.pair).a.name.ends_with(b"_array"))
                    && is_permutation(Both::new(&references.translated(&span.at), span_bytes.b)))
        {
            vec![binary::permutation(&site, self.sides.slice(&span.at))]
        } else {
            binary::explain(
                self.programs.containers.context,
                &site,
                sides,
                &in_frame(&span.at),
                changes.iter().map(in_frame),
            )
        };
        if let Some(root) = first_root(&findings, |_| true) {
            findings[0].shifts |= stretches.iter().any(|stretch| !stretch.lengths().same());
            let changed = if symbol.is_some() || findings[0].cause() == Cause::Ordering {
                vec![span.at.clone()]
            } else {
                changes
            };
            outcome.changed.extend(changed.into_iter().map(|at| (at, root)));
        }
        outcome.findings.append(&mut findings);
    }

    fn moved(&self, first: &Span) -> RawDifference {
        let (summary, values) = match first.kind {
            Kind::Symbol(symbols, _) => {
                let names = self
                    .programs
                    .images
                    .with(symbols, |image, symbol| symbol.map(|symbol| image.readable_name(symbol)));
                let what = if self.is_code { "functions" } else { "variables" };
                (
                    format!("The same {what} are in another order."),
                    self.sides.described(&first.at, names.map(Option::unwrap_or_default)),
                )
            }
            Kind::Bytes(_) => ("The same constants are in another order.".to_owned(), self.sides.hex(&first.at)),
            Kind::String => {
                ("The same strings are in another order.".to_owned(), self.sides.text(&first.at, &first.at))
            }
        };
        RawDifference::new(Cause::Ordering, &self.site, summary, values)
    }

    fn padding(&self, at: &Ranges) -> RawDifference {
        let values: Both<Value> = self.sides.hex(at);
        RawDifference::new(Cause::Size, &self.site, "The padding differs.", values)
    }
}

/// The strings that differ for a reason that is reported elsewhere: the names of symbols that only one side
/// has, the tails of changed strings, which a linker shares while they fit, and pieces of changed paths.
fn accounted_strings<'a>(programs: &Programs<'a>, sides: Sides<'a>, matching: &Matching) -> HashSet<&'a [u8]> {
    const MOST_SEARCHED: usize = 1_000;
    let strings = matching
        .spans
        .iter()
        .map(|span| sides.bytes().slice(&span.at).map(|string| string.strip_suffix(b"\0").unwrap_or(string)));
    let (lone, changed): (Vec<_>, Vec<_>) = strings.partition(|strings| strings.any(<[u8]>::is_empty));
    let tails = lone.iter().take(MOST_SEARCHED).filter_map(|lone| {
        let ends_other_side = |changed: &Both<&[u8]>| {
            if lone.a.is_empty() { changed.a.ends_with(lone.b) } else { changed.b.ends_with(lone.a) }
        };
        changed.iter().take(MOST_SEARCHED).any(ends_other_side).then_some(lone.a.max(lone.b))
    });
    let is_piece_of = |piece: Both<&[u8]>, whole: Both<&[u8]>| {
        piece
            .with(whole, |piece, whole| piece.len() < whole.len() && memchr::memmem::find(whole, piece).is_some())
            .all(|is| is)
    };
    let is_folder = |piece: &&Both<&[u8]>| {
        piece.any(|piece| !piece.starts_with(b"/"))
            && changed.iter().take(100).any(|whole| whole.a.contains(&b'/') && is_piece_of(**piece, *whole))
    };
    let folders = changed.iter().take(100).filter(is_folder).flat_map(|piece| [piece.a, piece.b]);
    let names = programs.images.with(programs.symbols.unpaired(), |image: &Image, symbols| {
        symbols.into_iter().map(|symbol| image.name(symbol)).collect::<Vec<_>>()
    });
    tails.chain(folders).chain(names.a).chain(names.b).collect()
}
