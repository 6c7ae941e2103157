//! Keeps only the blames that fit every run that was made.

use std::collections::{BTreeMap, BTreeSet};

use samebits_model::factor::Factor;

use crate::build_spec::SliceRun;
use crate::check::isolate::runner::{FactorSet, Observation};
use crate::check_state::CompletedTask;
use crate::diff_key::{DiffKey, DiffKeys};
use crate::task_cache::Compared;

#[derive(Default)]
pub struct Diagnosis<'e> {
    /// The initial runs' first, then the experiments'.
    pub comparisons: Vec<Compared<'e>>,
    pub blamed: BTreeMap<DiffKey, FactorSet>,
    /// Varied in a run that changed nothing.
    pub cleared: FactorSet,
    /// The runs that changed nothing.
    pub equal_runs: Vec<&'e CompletedTask>,
    /// Moved when nothing was varied, or only `scheduling`.
    pub flaky: DiffKeys,
    /// Moved, with no factor to blame. This takes in `flaky`.
    pub unexplained: DiffKeys,
    /// What was run had threads or parallel jobs.
    pub can_race: bool,
    /// The budget ended it.
    pub was_cut_short: bool,
    /// The host that was to make the experiments, if the held build failed there.
    pub failing_host: Option<String>,
    /// The slice that the experiments ran on.
    pub steps: Option<SliceRun<'e>>,
    /// Why there was none.
    pub why_full_builds: Option<String>,
}

/// Varying this set, with this round's values, was seen to move the difference.
pub struct Blame {
    pub diff: DiffKey,
    pub set: FactorSet,
    pub round: u32,
    /// The difference held the factor's own values.
    pub is_shown: bool,
}

impl Blame {
    pub fn is_of_entropy(&self) -> bool {
        self.set.iter().all(|factor| factor.traits().is_entropy)
    }
}

pub fn conclude<'e>(observations: &[Observation<'e>], mut flaky: DiffKeys, confirmed: &[Blame]) -> Diagnosis<'e> {
    let equal_runs = || observations.iter().filter(|seen| seen.differing.is_empty());
    let mut diagnosis = Diagnosis {
        comparisons: observations.iter().filter_map(|seen| seen.compared).collect(),
        cleared: equal_runs().flat_map(|seen| seen.set.clone()).collect(),
        equal_runs: equal_runs().map(|seen| seen.run).collect(),
        ..Diagnosis::default()
    };
    for diff in observations.iter().flat_map(|seen| &seen.differing).collect::<BTreeSet<_>>() {
        // For a program that waits for it, the clock runs even in a held run.
        if diff.is_timestamp()
            && observations.iter().any(|seen| seen.run.result.coverage.clock_ran)
            && flaky.remove(diff)
        {
            diagnosis.blamed.insert(diff.clone(), FactorSet::from([Factor::Time]));
            continue;
        }
        let blames: Vec<_> = confirmed.iter().filter(|blame| blame.diff == *diff).collect();
        if flaky.contains(diff) || !observations.iter().all(|seen| fits(seen, diff, &blames)) {
            diagnosis.unexplained.insert(diff.clone());
            continue;
        }
        let has_entropy = blames.iter().any(|blame| blame.is_of_entropy());
        let may_be_indirect = |blame: &&Blame| has_entropy && !blame.is_of_entropy() && !blame.is_shown;
        diagnosis.blamed.insert(
            diff.clone(),
            blames.iter().filter(|blame| !may_be_indirect(blame)).flat_map(|blame| blame.set.clone()).collect(),
        );
    }
    Diagnosis { flaky, ..diagnosis }
}

/// A difference moves only where a blamed set is varied, and always where that has the values that were blamed.
fn fits(seen: &Observation, diff: &DiffKey, blames: &[&Blame]) -> bool {
    let mut present = blames.iter().filter(|blame| blame.set.is_subset(&seen.set));
    if seen.differing.contains(diff) {
        return present.next().is_some();
    }
    // Another fault can stop the build, or reshape this difference beyond recognition. Hosts are not all alike, and the
    // entropy factors do not repeat their values.
    let always_moves =
        |blame: &&Blame| !blame.set.iter().any(|factor| *factor == Factor::Host || factor.traits().is_entropy);
    !seen.differing.is_empty() || !present.any(|blame| blame.round == seen.run.round() && always_moves(blame))
}
