//! Ties the differences, which explain, to the mismatches, which decide.

use std::collections::{HashMap, HashSet};

use samebits_model::against::{AgainstReport, MatchResult, Mismatch, MismatchKind};
use samebits_model::difference::{Cause, Difference};
use samebits_model::recipe::Against;
use samebits_model::report::Waived;
use samebits_model::section::{Place, PlaceKind};

use crate::task_cache::TaskCache;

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
                mismatch.kind == MismatchKind::Changed && mismatch.location.len() == 1
            }
            Some(_) => !may_be_set_aside || mismatch.kind == MismatchKind::Changed,
            // The same difference in many members is listed once, for their archive.
            None => !may_be_set_aside && mismatch.location.starts_with(without_field(&root.location)),
        };
        mismatches.iter().position(explains).or((!may_be_set_aside).then_some(mismatches.len()))
    };
    let roots = report.differences.iter().filter(|difference| difference.is_root());
    let ranks: HashMap<_, _> = roots.filter_map(|root| Some((root.id.clone(), rank(root)?))).collect();
    report.differences.retain(|difference| ranks.contains_key(root_id(difference)));
    report.differences.sort_by_key(|difference| ranks[root_id(difference)]);
}

/// Marks what the waivers cover, and accepts the result if that is all.
pub fn waive(tasks: &TaskCache, against: &Against, report: &mut AgainstReport) {
    let today = tasks.state.created_at.date_naive();
    for waiver in tasks.recipe.allow.iter().filter(|waiver| waiver.holds_on(today)) {
        let (covers, covers_location) = (waiver.matcher(), waiver.location_matcher());
        let known: HashSet<_> = report.waived.iter().map(|waived| waived.difference.clone()).collect();
        for root in report.differences.iter().filter(|root| root.is_root() && !known.contains(&root.id) && covers(root))
        {
            report.waived.push(Waived {
                difference: root.id.clone(),
                reason: waiver.reason.clone(),
                until: waiver.until,
            });
        }
        for mismatch in &mut report.contents.mismatches {
            if waiver.cause.is_none() && covers_location(&mismatch.location) {
                mismatch.waived.get_or_insert_with(|| waiver.reason.clone());
            }
        }
    }
    if report.waived.is_empty() && report.contents.mismatches.iter().all(|mismatch| mismatch.waived.is_none()) {
        return;
    }

    // A narrower waiver covers a mismatch by covering all that explains it. Nothing is sure to explain hidden bytes.
    let reasons: HashMap<_, _> = report.waived.iter().map(|waived| (&*waived.difference, &waived.reason)).collect();
    let is_open = |mismatch: &&mut Mismatch| mismatch.waived.is_none() && mismatch.kind != MismatchKind::Structure;
    for mismatch in report.contents.mismatches.iter_mut().filter(is_open) {
        let bears_on_it = |difference: &&Difference| {
            let is_hoisted = difference.is_root() && mismatch.location.starts_with(without_field(&difference.location));
            is_hoisted || difference.location.starts_with(&mismatch.location)
        };
        let explaining = report.differences.iter().filter(bears_on_it);
        let all: Option<Vec<_>> = explaining.map(|difference| reasons.get(root_id(difference))).collect();
        mismatch.waived = all.and_then(|all| all.first().map(ToString::to_string));
    }

    let contents = &report.contents;
    report.accepted |= match report.result {
        Some(MatchResult::Different) => {
            let tolerates_rest = contents.set_aside.is_empty() || against.accept == Some(MatchResult::SameContents);
            let is_waived = contents.mismatches.iter().all(|mismatch| mismatch.waived.is_some());
            is_waived && contents.unlisted_mismatches == 0 && tolerates_rest
        }
        _ => report.differences.iter().all(|difference| reasons.contains_key(root_id(difference))),
    };
}

fn root_id(difference: &Difference) -> &str {
    difference.follows.as_ref().unwrap_or(&difference.id)
}

fn without_field(location: &[Place]) -> &[Place] {
    match location {
        [outer @ .., Place { kind: PlaceKind::Field, .. }] => outer,
        _ => location,
    }
}
