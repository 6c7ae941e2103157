//! Isolates factors by running a slice of the build, and carries the answer over to the differences of the full builds.
//!
//! A slice stands in for the build only if it behaves like it. Held, it must give the baseline's bytes. Varied, it must show
//! every difference that the full builds showed, and none in another place. Where hundreds of steps differ alike, the slice
//! has a few of them. A difference then counts as shown if one with the same cause, in a section of the same name, is.

use std::collections::BTreeSet;

use samebits_model::difference::Cause;
use samebits_model::factor::Factor;
use samebits_model::plan::FIRST_STRESS_ROUND;
use samebits_model::section::{PlaceKind, breadcrumb};
use samebits_model::task::Purpose;

use super::blame::{Diagnosis, conclude};
use super::runner::{FactorSet, IsolationRunner, Observation};
use super::search::{Clearing, ROUNDS_BEFORE_BLAME, Search};
use crate::build_spec::BuildSpec;
use crate::check_state::CompletedTask;
use crate::diff_key::{DiffKey, DiffKeys, is_evidence_for};
use crate::placement::Hosts;
use crate::slice::{self, Pair, SliceStop};
use crate::task_cache::TaskCache;

/// These have other values in a step run than in a full build under the same plan.
const NOT_REPEATABLE: [Factor; 4] = [Factor::Time, Factor::Aslr, Factor::Heap, Factor::Pid];

/// `None` if the host has left before the search could end.
pub fn diagnose<'e>(
    tasks: &TaskCache<'e>,
    spec: &BuildSpec<'e>,
    pair: Pair<'e>,
    initial: &[Observation<'e>],
    host: &str,
) -> Result<Option<Diagnosis<'e>>, SliceStop> {
    let of_builds: DiffKeys = initial.iter().flat_map(|seen| seen.differing.clone()).collect();
    if of_builds.contains(&DiffKey::Failure) {
        return unusable("one of the builds failed");
    }
    if pair.varied.plan().is_some_and(|plan| !plan.delayed_jobs.is_empty()) {
        return unusable("a race between jobs is no property of one step");
    }
    let sliced = slice::spec(tasks, &BuildSpec { scope: "steps".into(), ..spec.clone() }, pair, &[])?;
    let is_sample = sliced.steps.is_some_and(|steps| steps.slice.omitted > 0);
    let mut varied = show_differences(tasks, &sliced, pair, initial, is_sample)?;
    // What has moved with nothing varied must be blamed on no factor.
    if let Some(control) = slice::first_control(tasks, &sliced).filter(|run| tasks.differ(pair.held, run)) {
        varied.insert(0, Observation::of(tasks, pair.held, control)?);
    }

    let runs: Vec<_> = varied.iter().map(|seen| seen.run).collect();
    let runner = IsolationRunner::new(tasks, &sliced, pair.held, &runs, host.into());
    let (found, is_finished) = tasks.with_progress(|| Search::run(tasks, runner, &varied, Clearing::Tested));
    let Some(mut found) = found else { return Ok(None) };
    if !is_finished {
        return Err(SliceStop::Pending);
    }
    let of_steps: DiffKeys = found.blamed.keys().chain(&found.unexplained).cloned().collect();
    let places: BTreeSet<_> = of_builds.iter().map(DiffKey::location).collect();
    if of_steps.contains(&DiffKey::Failure) {
        return unusable("the steps failed outside the build with some factors varied");
    } else if found.unexplained != found.flaky {
        return unusable("re-runs of the steps left a difference unexplained");
    }
    carry_over(&mut found, &of_builds, &of_steps);

    let blamed: FactorSet = of_builds.iter().filter_map(|diff| found.blamed.get(diff)).flatten().copied().collect();
    // A sample links varied files with held ones, which can move further sections.
    let is_side_effect_of_sampling =
        |diff| is_sample && found.blamed.get(diff).is_some_and(|set| set.is_subset(&blamed));
    if let Some(diff) =
        of_steps.iter().find(|diff| !places.contains(diff.location()) && !is_side_effect_of_sampling(diff))
    {
        return unusable(format!("outside the build, the steps also changed {}", breadcrumb(diff.location())));
    }
    let blamed: FactorSet = found.blamed.values().flatten().copied().collect();
    if blamed.contains(&Factor::Host) {
        return unusable("the host matters, and it may change any step");
    } else if blamed.len() > 1 && sliced.steps.is_some_and(|steps| steps.slice.has_joined_steps) {
        return unusable(
            "several guilty steps write one file, and re-running them cannot tell which depends on which factor",
        );
    }
    // The bytes may hold a value that only a step outside the sample put there.
    let mut in_bytes = initial
        .iter()
        .flat_map(|seen| seen.roots().flat_map(|root| &root.shows).filter(|factor| seen.set.contains(factor)));
    if let Some(factor) = in_bytes.find(|factor| is_sample && !blamed.contains(factor)) {
        return unusable(format!(
            "the artifacts hold the value of {factor}, which none of the sampled steps depends on"
        ));
    }
    if let Some(first) = varied.first().filter(|_| !is_sample && found.flaky.is_empty()) {
        ensure_no_factor_is_missed(tasks, spec, pair, first.run, &found)?;
    }
    if blamed == [Factor::BuildPath].into() {
        ensure_path_moved_no_pointers(tasks, spec, pair, initial)?;
    }
    let of_initial = conclude(initial, DiffKeys::new(), &[]);
    found.comparisons.splice(..0, of_initial.comparisons);
    found.cleared.extend(of_initial.cleared);
    found.equal_runs.extend(of_initial.equal_runs);
    Ok(Some(Diagnosis { steps: sliced.steps, ..found }))
}

/// A factor may reach a step through its parent, which does not run again. Then the step run lacks that factor's bytes.
fn ensure_no_factor_is_missed<'e>(
    tasks: &TaskCache<'e>,
    spec: &BuildSpec<'e>,
    pair: Pair<'e>,
    step_run: &'e CompletedTask,
    found: &Diagnosis,
) -> Result<(), SliceStop> {
    let blamed: &FactorSet = &found.blamed.values().flatten().copied().collect();
    if !tasks.differ(pair.varied, step_run) {
        return Ok(());
    }
    if !blamed.is_disjoint(&NOT_REPEATABLE.into()) {
        let others = &pair.varied.varied() - blamed;
        let moved = moved_in_full_build(tasks, spec, pair, "unblamed", others, pair.varied.round())?;
        // Almost any factor moves addresses, and with them whatever follows addresses.
        let follows_addresses = |diff| found.blamed.get(diff).is_some_and(|set| set.contains(&Factor::Aslr));
        if moved.iter().all(follows_addresses) {
            return Ok(());
        }
    }
    unusable("with the factors varied, the steps gave other bytes than the whole build")
}

/// A longer path also moves pointers. So where the bytes hold no path, full builds show whether their order is the real fault.
fn ensure_path_moved_no_pointers<'e>(
    tasks: &TaskCache<'e>,
    spec: &BuildSpec<'e>,
    pair: Pair<'e>,
    initial: &[Observation<'e>],
) -> Result<(), SliceStop> {
    let holds_path = initial.iter().flat_map(Observation::roots).any(|root| is_evidence_for(root, Factor::BuildPath));
    if holds_path || !spec.free_factors().contains(&Factor::Heap) {
        return Ok(());
    }
    for round in (FIRST_STRESS_ROUND..).take(ROUNDS_BEFORE_BLAME.of_builds as usize) {
        if !moved_in_full_build(tasks, spec, pair, &format!("heap/{round}"), [Factor::Heap].into(), round)?.is_empty() {
            return unusable("the heap's order changes the whole build, but not the steps alone");
        }
    }
    Ok(())
}

fn moved_in_full_build<'e>(
    tasks: &TaskCache<'e>,
    spec: &BuildSpec<'e>,
    pair: Pair<'e>,
    name: &str,
    varied: FactorSet,
    round: u32,
) -> Result<DiffKeys, SliceStop> {
    let hosts = Hosts::new(tasks.state, &spec.needs(), &pair.held.machine).preferring(pair.held.host());
    let run = spec.run(tasks, name, Purpose::Isolate, varied, round, hosts)?;
    Ok(Observation::of(tasks, pair.held, run)?.differing)
}

/// Runs the slice under the plans of the full runs, until it has shown all their differences.
fn show_differences<'e>(
    tasks: &TaskCache<'e>,
    sliced: &BuildSpec<'e>,
    pair: Pair<'e>,
    initial: &[Observation<'e>],
    is_sample: bool,
) -> Result<Vec<Observation<'e>>, SliceStop> {
    let mut shown: Vec<Observation> = Vec::new();
    let missing = |build: &Observation<'e>, shown: &[Observation]| {
        let is_shown = |diff: &DiffKey| {
            shown
                .iter()
                .flat_map(|seen| &seen.differing)
                .any(|other| other == diff || (is_sample && kind(other) == kind(diff)))
        };
        build.differing.iter().find(|diff| !is_shown(diff)).cloned()
    };
    for build in initial {
        // Factors that no earlier run varied may move the same bytes.
        let has_other_factors = !build.differing.is_empty()
            && !build.set.is_empty()
            && shown.iter().all(|seen| seen.set.is_disjoint(&build.set));
        if has_other_factors || missing(build, &shown).is_some() {
            shown.push(Observation::of(tasks, pair.held, slice::repeat_until_different(tasks, sliced, build.run)?)?);
        }
        if let Some(diff) = missing(build, &shown) {
            return unusable(format!("the steps alone did not show the difference in {}", breadcrumb(diff.location())));
        }
    }
    Ok(shown)
}

/// Gives each difference of the full builds the findings of those that stand for it.
fn carry_over(found: &mut Diagnosis, of_builds: &DiffKeys, of_steps: &DiffKeys) {
    let (blamed, flaky) = (found.blamed.clone(), found.flaky.clone());
    for diff in of_builds {
        let stands_for = |other: &&DiffKey| {
            if !of_steps.contains(diff) {
                return kind(other) == kind(diff);
            }
            // With fewer factors varied, the same bytes can be given another cause.
            *other == diff || (other.location() == diff.location() && !of_builds.contains(other))
        };
        let standing_for: Vec<_> = of_steps.iter().filter(stands_for).collect();
        if standing_for.iter().any(|other| flaky.contains(other)) {
            found.flaky.insert(diff.clone());
            found.unexplained.insert(diff.clone());
        } else {
            found.blamed.insert(
                diff.clone(),
                standing_for.iter().filter_map(|other| blamed.get(other)).flatten().copied().collect(),
            );
        }
    }
}

/// The cause and the kind of section: `.text.main` is a kind of `.text`.
fn kind(diff: &DiffKey) -> Option<(Cause, Option<&str>)> {
    let DiffKey::Bytes { location, cause } = diff else { return None };
    let section = location.last().filter(|place| place.kind == PlaceKind::Section);
    Some((*cause, section.and_then(|section| section.name.split('.').find(|part| !part.is_empty()))))
}

fn unusable<T>(why: impl Into<String>) -> Result<T, SliceStop> {
    Err(SliceStop::Unusable(why.into()))
}
