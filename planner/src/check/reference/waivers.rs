//! Which mismatches a recipe's waivers cover.
//!
//! A waiver with no cause covers every mismatch at or below its location. A narrower one can only be matched with the differences,
//! whose causes are guesses. So it covers a mismatch only if it covers all that explains it, and never where a guess is too weak.

use std::collections::{HashMap, HashSet};

use samebits_model::against::{AgainstReport, MatchResult, Mismatch, MismatchKind};
use samebits_model::difference::{Cause, Difference};
use samebits_model::recipe::{Against, Waiver};
use samebits_model::report::Waived;

use super::explanation::{root_id, without_field};

/// Marks what these cover, and accepts the result if that is all.
pub fn apply<'w>(waivers: impl Iterator<Item = &'w Waiver>, against: &Against, report: &mut AgainstReport) {
    waivers.for_each(|waiver| mark(waiver, report));
    let reasons: HashMap<_, _> = report.waived.iter().map(|waived| (&*waived.difference, &*waived.reason)).collect();
    for mismatch in report.contents.mismatches.iter_mut().filter(|it| it.waived.is_none() && !reasons.is_empty()) {
        mismatch.waived = reason_for(mismatch, &report.differences, &reasons).map(String::from);
    }

    let contents = &report.contents;
    report.accepted |= match report.result {
        Some(MatchResult::Different) => {
            let tolerates_rest = contents.set_aside.is_empty() || against.accept == Some(MatchResult::SameContents);
            let is_waived = contents.mismatches.iter().all(|mismatch| mismatch.waived.is_some());
            is_waived && contents.unlisted_mismatches == 0 && tolerates_rest
        }
        _ => {
            !reasons.is_empty() && report.differences.iter().all(|difference| reasons.contains_key(root_id(difference)))
        }
    };
}

fn mark(waiver: &Waiver, report: &mut AgainstReport) {
    let (covers, covers_location) = (waiver.matcher(), waiver.location_matcher());
    let known: HashSet<_> = report.waived.iter().map(|waived| &waived.difference).collect();
    let covered = report.roots().filter(|root| !known.contains(&root.id) && covers(root));
    let waived =
        |root: &Difference| Waived { difference: root.id.clone(), reason: waiver.reason.clone(), until: waiver.until };
    let covered: Vec<_> = covered.map(waived).collect();
    report.waived.extend(covered);
    for mismatch in &mut report.contents.mismatches {
        if waiver.cause.is_none() && covers_location(&mismatch.location) {
            mismatch.waived.get_or_insert_with(|| waiver.reason.clone());
        }
    }
}

/// `reasons` has those of the waived roots, by their ids.
fn reason_for<'r>(
    mismatch: &Mismatch,
    differences: &[Difference],
    reasons: &HashMap<&str, &'r str>,
) -> Option<&'r str> {
    let bears_on_it = |difference: &&Difference| {
        let is_hoisted = difference.is_root() && mismatch.location.starts_with(without_field(&difference.location));
        is_hoisted || difference.location.starts_with(&mismatch.location)
    };
    let mut explaining: Vec<_> = differences.iter().filter(bears_on_it).collect();
    let is_of_mode = |difference: &&Difference| difference.cause == Cause::Permissions;
    match mismatch.kind {
        // Nothing is sure to explain these.
        MismatchKind::Structure | MismatchKind::Header => return None,
        // The same words in another order can mean anything.
        MismatchKind::Changed if explaining.iter().any(|difference| difference.cause == Cause::Ordering) => {
            return None;
        }
        MismatchKind::Mode => explaining.retain(is_of_mode),
        _ if explaining.iter().all(is_of_mode) => return None,
        _ => {}
    }
    let all: Option<Vec<_>> = explaining.iter().map(|difference| reasons.get(root_id(difference))).collect();
    all?.first().map(|reason| **reason)
}
