//! Ties the differences, which explain, to the mismatches, which decide.

use std::collections::HashMap;

use samebits_model::against::{AgainstReport, Mismatch, MismatchKind};
use samebits_model::difference::{Cause, Difference};
use samebits_model::section::{Place, PlaceKind};

const SET_ASIDE_CAUSES: [Cause; 4] = [Cause::Compression, Cause::Timestamp, Cause::Ownership, Cause::Ordering];

/// For a result of `different`, orders the differences as the mismatches are, and drops those that were set aside.
pub fn arrange(report: &mut AgainstReport) {
    let mismatches = &report.contents.mismatches;
    if mismatches.is_empty() {
        return;
    }
    let rank = |root: &Difference| {
        let may_be_set_aside = SET_ASIDE_CAUSES.contains(&root.cause);
        let explains = |mismatch: &Mismatch| match root.location.strip_prefix(&mismatch.location[..]) {
            Some([Place { kind: PlaceKind::Field, .. }]) if may_be_set_aside => {
                is_in_contents(mismatch) && mismatch.location.len() == 1
            }
            Some(_) => !may_be_set_aside || is_in_contents(mismatch),
            // The same difference in many members is listed once, for their archive.
            None if may_be_set_aside => is_in_contents(mismatch) && mismatch.location.starts_with(&root.location),
            None => mismatch.location.starts_with(without_field(&root.location)),
        };
        mismatches.iter().position(explains).or((!may_be_set_aside).then_some(mismatches.len()))
    };
    let roots = report.differences.iter().filter(|difference| difference.is_root());
    let ranks: HashMap<_, _> = roots.filter_map(|root| Some((root.id.clone(), rank(root)?))).collect();
    report.differences.retain(|difference| ranks.contains_key(root_id(difference)));
    report.differences.sort_by_key(|difference| ranks[root_id(difference)]);
}

pub fn root_id(difference: &Difference) -> &str {
    difference.follows.as_ref().unwrap_or(&difference.id)
}

pub fn without_field(location: &[Place]) -> &[Place] {
    match location {
        [outer @ .., Place { kind: PlaceKind::Field, .. }] => outer,
        _ => location,
    }
}

fn is_in_contents(mismatch: &Mismatch) -> bool {
    matches!(mismatch.kind, MismatchKind::Changed | MismatchKind::Reworded)
}
