//! Two sets of files: their names, kinds, link targets and executable bits, then their contents.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rayon::prelude::*;
use samebits_model::difference::{Cause, Impact, Value};
use samebits_model::section::{Place, PlaceKind};
use samebits_model::text::unescape;

use super::contents;
use crate::align::names::Pairing;
use crate::both::Both;
use crate::compare::{Context, container, records, unopened};
use crate::finding::{Location, RawDifference, Side, Sides};
use crate::{Content, File};

pub fn compare(context: &Context, files: Both<&[File]>) -> Vec<RawDifference> {
    let names = files.map(|files| files.iter().map(|file| file.path.as_bytes()).collect::<Vec<_>>());
    let bytes = files.map(|files| files.iter().map(bytes_of).collect::<Vec<_>>());
    let entries = Pairing::of_files(names.slices(), bytes.slices()).entries();
    let compare_entry = |entry: Both<Option<usize>>| {
        let files = files.with(entry, |files, index| Some(&files[index?]));
        let Some(named) = files.first() else { return Vec::new() };
        let site = Location { location: vec![Place::new(PlaceKind::Artifact, named.path)], impact: Impact::Data };
        match files.complete() {
            Some(files) => pair(context, &site, files),
            None => vec![container::one_sided(&site, files.map(|file| file.map(side_of)))],
        }
    };
    entries.into_par_iter().flat_map_iter(compare_entry).collect()
}

fn pair(context: &Context, site: &Location, files: Both<&File>) -> Vec<RawDifference> {
    let property = |name, cause, summary: &str, texts: Both<&str>| {
        RawDifference::new(cause, &site.field(name), summary, texts.map(Value::from))
    };
    let names = files.map(|file| unescape(file.path));
    let mut findings = records::string(context, &site.field("name"), names.slices().map(Side::unplaced));
    match (&files.a.content, &files.b.content) {
        (Content::Regular { executable: a, .. }, Content::Regular { executable: b, .. }) => {
            if a != b {
                let texts = Both::new(a, b).map(|&executable| if executable { "executable" } else { "not executable" });
                findings.push(property("mode", Cause::Permissions, "The executable bit differs.", texts));
            }
            findings.extend(guarded(context, site, files.map(side_of)));
        }
        (Content::Link { .. }, Content::Link { .. }) => {
            findings.extend(records::string(
                context,
                &site.field("link target"),
                files.map(bytes_of).map(Side::unplaced),
            ));
        }
        _ if files.map(kind_of).same() => {}
        _ => {
            let Both { a, b } = files.map(kind_of);
            let mut finding =
                property("kind", Cause::Content, &format!("One is a {a} and the other a {b}."), Both { a, b });
            finding.difference.impact = Impact::Data;
            findings.push(finding);
        }
    }
    findings
}

/// The decoders of other crates see these bytes too, and no file may fail a whole check.
fn guarded(context: &Context, site: &Location, sides: Sides) -> Vec<RawDifference> {
    catch_unwind(AssertUnwindSafe(|| contents(context, site, sides, 0)))
        .unwrap_or_else(|_| vec![unopened(context, site, sides, "reading it hit a bug in samebits")])
}

fn bytes_of<'a>(file: &File<'a>) -> &'a [u8] {
    match file.content {
        Content::Regular { bytes, .. } | Content::Link { target: bytes } => bytes,
        Content::Special { kind } => kind.as_bytes(),
    }
}

fn kind_of<'a>(file: &File<'a>) -> &'a str {
    match file.content {
        Content::Regular { .. } => "file",
        Content::Link { .. } => "link",
        Content::Special { kind } => kind,
    }
}

fn side_of<'a>(file: &File<'a>) -> Side<'a> {
    Side { bytes: bytes_of(file), origin: Some(0) }
}
