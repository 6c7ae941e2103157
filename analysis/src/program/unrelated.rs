//! Notices two programs that were not built from the same source, which would take minutes to explain in full.

use samebits_model::difference::{Cause, Impact, Value};

use super::image::Image;
use crate::align::names::Pairing;
use crate::both::Both;
use crate::compare::container::Containers;
use crate::compare::unexplained;
use crate::finding::RawDifference;
use crate::format::PartKind;

/// Both must hold: a small program is cheap to explain, and a large one may have many functions that one fault changed.
const FEWEST_CHANGED: usize = 300;
const LEAST_SHARE_IN_PERCENT: usize = 10;

/// One root, and a follower for each part that differs. `None` for programs that are related.
pub fn compare(
    containers: &Containers,
    images: Both<&Image>,
    symbols: &Pairing,
    pairs: &[Both<usize>],
) -> Option<(Vec<Vec<RawDifference>>, Vec<RawDifference>)> {
    if symbols.partners.a.is_empty() {
        return None;
    }
    let all = images.map(|image| &image.symbols().all[..]);
    let is_function = |image: &Image, index: usize| {
        let symbol = &image.symbols().all[index];
        symbol.is_object && symbol.part.is_some_and(|part| matches!(image.layout.parts[part].kind, PartKind::Code))
    };
    let mut functions = symbols.entries();
    functions.retain(|&entry| {
        images.with(entry, |image, index| index.is_some_and(|index| is_function(image, index))).any(|is| is)
    });
    let is_kept = |entry: &&Both<Option<usize>>| {
        entry.complete().is_some_and(|pair| all.at(pair).map(|symbol| symbol.size).same())
    };
    let changed = functions.len() - functions.iter().filter(is_kept).count();
    if changed < FEWEST_CHANGED || changed * 100 < functions.len() * LEAST_SHARE_IN_PERCENT {
        return None;
    }
    let summary = format!(
        "These look like other versions, or other programs: {changed} of {} functions have another size, or are in only one. They are not compared further.",
        functions.len()
    );
    let sizes = containers.files.map(|file| Value::from(&*format!("{} bytes", file.bytes.len())));
    let root = RawDifference::new(Cause::Code, &containers.site.clone().touching(Impact::Code), summary, sizes)
        .counting(changed)
        .shifting(true);
    let follower = |&pair: &Both<usize>| {
        let found = (!containers.is_unchanged(pair))
            .then(|| unexplained(&containers.location_of(pair.map(Some)), containers.data(pair)));
        Vec::from_iter(found.map(|found| found.following(Some(root.key))))
    };
    let mut findings: Vec<_> = pairs.iter().map(follower).collect();
    findings.first_mut()?.insert(0, root);
    Some((findings, Vec::new()))
}
