//! Keeps only the blames that fit every run that was made.

use std::collections::{BTreeMap, BTreeSet};

use samebits_model::difference::Cause;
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
    /// Whether its factors may only be moving those of the other blame. Almost anything moves a seed or an address. Process
    /// ids move with the number of processes that start.
    fn may_act_through(&self, other: &Self) -> bool {
        let moves_ids = self.set.iter().all(|factor| matches!(factor, Factor::Shell | Factor::Cpus));
        let moves_other = other.is_of_entropy() || (moves_ids && other.set == [Factor::Pid].into());
        moves_other && !self.is_shown && !self.is_of_entropy()
    }

    pub fn is_of_entropy(&self) -> bool {
        self.set.iter().all(|factor| factor.traits().is_entropy)
    }
}

pub fn conclude<'e>(observations: &[Observation<'e>], mut flaky: DiffKeys, confirmed: &[Blame]) -> Diagnosis<'e> {
    let side_effects = side_effects(observations, confirmed);
    let is_side_effect = |seen: &&Observation| !seen.differing.is_empty() && seen.differing.is_subset(&side_effects);
    let equal_runs = || observations.iter().filter(|seen| seen.differing.is_empty());
    let mut diagnosis = Diagnosis {
        comparisons: observations
            .iter()
            .filter(|seen| !is_side_effect(seen))
            .filter_map(|seen| seen.compared)
            .collect(),
        cleared: equal_runs().flat_map(|seen| seen.set.clone()).collect(),
        equal_runs: equal_runs().map(|seen| seen.run).collect(),
        ..Diagnosis::default()
    };
    for diff in observations
        .iter()
        .filter(|seen| !is_side_effect(seen))
        .flat_map(|seen| &seen.differing)
        .collect::<BTreeSet<_>>()
    {
        // For a program that waits for it, the clock runs even in a held run.
        if diff.is_timestamp()
            && observations.iter().any(|seen| seen.run.result.coverage.clock_ran)
            && flaky.remove(diff)
        {
            diagnosis.blamed.insert(diff.clone(), FactorSet::from([Factor::Time]));
            continue;
        }
        let blames: Vec<_> = confirmed.iter().filter(|blame| blame.diff == *diff).collect();
        let is_direct = |blame: &&Blame| !blames.iter().any(|other| blame.may_act_through(other));
        let direct: Vec<_> = blames.iter().copied().filter(is_direct).collect();
        if flaky.contains(diff) || !observations.iter().all(|seen| fits(seen, diff, &blames, &direct)) {
            diagnosis.unexplained.insert(diff.clone());
            continue;
        }
        diagnosis.blamed.insert(diff.clone(), direct.iter().flat_map(|blame| blame.set.clone()).collect());
    }
    Diagnosis { flaky, ..diagnosis }
}

/// Differences that only the search brought out, through a factor that is blamed in the same artifact. Another shell changes a
/// process id by one, say, which the analysis does not recognise as one.
fn side_effects(observations: &[Observation], confirmed: &[Blame]) -> DiffKeys {
    let Some(first) = observations.iter().find(|seen| !seen.differing.is_empty()) else { return DiffKeys::new() };
    let is_side_effect = |diff: &DiffKey| {
        let in_place = || confirmed.iter().filter(|blame| blame.diff.location().first() == diff.location().first());
        let is_indirect = |blame: &Blame| in_place().any(|other| other.diff != *diff && blame.may_act_through(other));
        matches!(diff, DiffKey::Bytes { cause: Cause::Content | Cause::Offset, .. })
            && !first.differing.contains(diff)
            && in_place().filter(|blame| blame.diff == *diff).all(is_indirect)
    };
    confirmed.iter().map(|blame| &blame.diff).filter(|diff| is_side_effect(diff)).cloned().collect()
}

/// A difference moves only where a blamed set is varied, and always where a `direct` one has the values that were blamed.
fn fits(seen: &Observation, diff: &DiffKey, blames: &[&Blame], direct: &[&Blame]) -> bool {
    let is_present = |blame: &&&Blame| blame.set.is_subset(&seen.set);
    if seen.differing.contains(diff) {
        return blames.iter().any(|blame| is_present(&blame));
    }
    // Another fault can stop the build, or reshape this difference beyond recognition. Hosts are not all alike, and the
    // entropy factors do not repeat their values.
    let always_moves =
        |blame: &&Blame| !blame.set.iter().any(|factor| *factor == Factor::Host || factor.traits().is_entropy);
    !seen.differing.is_empty()
        || !direct.iter().filter(is_present).any(|blame| blame.round == seen.run.round() && always_moves(blame))
}
