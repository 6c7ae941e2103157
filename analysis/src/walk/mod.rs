//! Walks two files from the outside in, and opens only what differs.

mod files;

use rayon::prelude::*;
use samebits_model::difference::{Cause, Impact};
use samebits_model::factor::Clue;
use samebits_model::section::PlaceKind;

use crate::align::differing_core;
use crate::both::{Both, Ranges};
use crate::compare::container::Containers;
use crate::compare::{Context, digests, leaf, records, tree, unexplained, unopened};
use crate::finding::{Location, RawDifference, Side, Sides, first_root};
use crate::format::{self, Layout};
use crate::{Disassembler, File, Limits, decoded, llvm, passes, program};

/// The findings, and notes on what was left unopened.
pub fn file_sets(
    files: Both<&[File]>,
    clues: &[Clue],
    limits: Limits,
    disassembler: Disassembler,
) -> (Vec<RawDifference>, Vec<String>) {
    let mut context = Context::new(clues, limits, disassembler);
    let mut findings = files::compare(&context, files);
    // Hashing is the main cost, so it waits until some text turns out to hold what may be a checksum.
    if digests::are_wanted(&findings) && !context.is_out_of_time() {
        context = context.again_with_digests();
        findings = files::compare(&context, files);
    }
    digests::attribute(&mut findings, context.take_digests());
    (findings, context.into_notes())
}

/// Unequal bytes always give a root difference.
fn contents(context: &Context, site: &Location, sides: Sides, depth: usize) -> Vec<RawDifference> {
    if sides.bytes().same() {
        return Vec::new();
    }
    let findings = if context.is_out_of_time() {
        vec![unopened(context, site, sides, "the time limit was reached")]
    } else if let Some(found) = (depth < context.limits.depth).then(|| decoded(context, site, sides, depth)).flatten() {
        found
    } else {
        match layouts(context, site, sides) {
            Some(_) if depth >= context.limits.depth => vec![unopened(context, site, sides, "it is nested too deeply")],
            Some(layouts) => structured(context, site, sides, layouts, depth),
            None => ir(context, site, sides)
                .or_else(|| tree::compare(context, site, sides))
                .or_else(|| with_streams(context, site, sides, depth))
                .unwrap_or_else(|| leaf(context, site, sides)),
        }
    };
    context.remember_digests(sides.bytes(), &findings);
    findings
}

/// `None` also where decoding shows no difference, so that the bytes themselves are compared.
fn decoded(context: &Context, site: &Location, sides: Sides, depth: usize) -> Option<Vec<RawDifference>> {
    let format = decoded::FORMATS.iter().find(|format| sides.bytes().all(format.recognises))?;
    let decoded = match sides.bytes().map_in_parallel(|bytes| format.decode(bytes, context.limits.stream_bytes)) {
        Both { a: Ok(a), b: Ok(b) } => Both::new(a, b),
        Both { a: Err(reason), .. } | Both { b: Err(reason), .. } => {
            context.note(site, &format!("compared as bytes: {reason}"));
            return None;
        }
    };
    let (own, layouts) = (decoded.as_ref().map(|it| Side::unplaced(&it.bytes)), decoded.as_ref().map(|it| &it.layout));
    let mut findings = parts(&Containers::new(context, site, own, layouts, depth, contents));
    findings.iter_mut().for_each(|found| (found.is_decoded, found.shifts) = (true, true));
    Some(findings).filter(|findings| findings.iter().any(RawDifference::is_root))
}

/// For files of no known format that have as many compressed streams in them.
fn with_streams(context: &Context, site: &Location, sides: Sides, depth: usize) -> Option<Vec<RawDifference>> {
    let may_have = depth < context.limits.depth && !sides.bytes().any(records::is_text);
    let layouts = may_have.then(|| sides.bytes().map_in_parallel(format::around_streams))?.complete()?;
    (layouts.a.parts.len() == layouts.b.parts.len()).then(|| structured(context, site, sides, layouts, depth))
}

fn ir(context: &Context, site: &Location, sides: Sides) -> Option<Vec<RawDifference>> {
    if let Some(found) = passes::compare_logs(site, sides.bytes()) {
        return Some(vec![found]);
    }
    let forms = sides.bytes().map(llvm::form).complete().filter(Both::same)?;
    Some(llvm::compare(context, site, sides, forms.a)).filter(|findings| findings.iter().any(RawDifference::is_root))
}

fn layouts(context: &Context, site: &Location, sides: Sides) -> Option<Both<Layout>> {
    let split = sides.bytes().map(format::split);
    let trouble = match split {
        Both { a: Some(Ok(a)), b: Some(Ok(b)) } if a.format == b.format || a.is_stream() && b.is_stream() => {
            return Some(Both::new(a, b));
        }
        Both { a: None, b: None } => return None,
        Both { a: Some(Err(reason)), .. } => format!("side A is {reason}"),
        Both { b: Some(Err(reason)), .. } => format!("side B is {reason}"),
        _ => {
            let names =
                split.map(|layout| layout.and_then(Result::ok).map_or("of no known format", |layout| layout.format));
            format!("side A is {} and side B is {}", names.a, names.b)
        }
    };
    context.note(site, &format!("compared as bytes: {trouble}"));
    None
}

fn structured(
    context: &Context,
    site: &Location,
    sides: Sides,
    mut layouts: Both<Layout>,
    depth: usize,
) -> Vec<RawDifference> {
    layouts.a.add_padding(sides.a.bytes);
    layouts.b.add_padding(sides.b.bytes);
    // Offsets count from this file here, so that the check below works inside compressed data too.
    let own = sides.map(|side| Side { origin: Some(0), ..side });
    let mut findings = parts(&Containers::new(context, site, own, layouts.as_ref(), depth, contents));
    let roots = || findings.iter().filter(|found| found.is_root());
    // Another name in a string table is also another call in the code.
    let is_explained = |change: &Ranges| {
        roots().any(|found| covers(found, change))
            && roots().all(|found| covers(found, change) || found.cause() == Cause::Code)
    };
    if let Some(change) = lone_change(sides).filter(|change| !is_explained(change)) {
        let location = [site.location.clone(), layouts.a.locate(sides.a.bytes, change.a.start)].concat();
        let is_field = location.last().is_some_and(|place| place.kind == PlaceKind::Field);
        let site = Location { location, impact: if is_field { Impact::Metadata } else { site.impact } };
        return vec![unexplained(&site, sides)];
    }
    if !findings.iter().any(RawDifference::is_root) {
        return leaf(context, site, sides);
    }
    for finding in &mut findings {
        finding.place_within(sides.map(|side| side.origin));
    }
    findings
}

fn parts(containers: &Containers) -> Vec<RawDifference> {
    let pairs: Vec<_> = containers.pairing.pairs().collect();
    let mut findings = containers.membership();
    let (insides, waiting) = match containers.layouts.map(|layout| layout.program).complete() {
        Some(programs) => program::compare(containers, programs, &pairs),
        None => (pairs.par_iter().map(|&pair| containers.inside(pair)).collect(), Vec::new()),
    };
    containers.headers(&pairs, insides, waiting, &mut findings);
    // Variables in another order need other padding, even where they take no room in the file.
    let relinking =
        first_root(&findings, |found| found.cause() == Cause::Ordering && found.difference.impact == Impact::Code);
    let is_section_size = |found: &&mut RawDifference| {
        found.is_root() && found.difference.location.last().is_some_and(|place| place.name == "sh_size")
    };
    for found in findings.iter_mut().filter(|_| relinking.is_some()).filter(is_section_size) {
        found.follow(relinking);
        found.difference.cause = Cause::Size;
    }
    findings
}

/// A single changed word cannot follow from anything, whatever reading the file makes of it.
fn lone_change(sides: Sides) -> Option<Ranges> {
    let bytes = sides.bytes();
    let core = (bytes.a.len() == bytes.b.len()).then(|| differing_core(bytes))?;
    (core.a.len() <= 4).then_some(core)
}

fn covers(finding: &RawDifference, change: &Ranges) -> bool {
    let values = Both::new(&finding.difference.a, &finding.difference.b);
    let holds_change = |value: &samebits_model::difference::Value| {
        value.file_offset.is_some_and(|start| (start..start + value.length).contains(&(change.a.start as u64)))
    };
    finding.is_decoded || finding.difference.count == 1 && values.all(holds_change)
}
