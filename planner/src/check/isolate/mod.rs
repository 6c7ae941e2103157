//! Finds the factors behind one toolchain's differences, by experiment: on the guilty steps if they can run alone, and
//! otherwise on full builds.

pub mod blame;
mod by_steps;
pub mod runner;
mod search;

pub use self::blame::Diagnosis;
use self::blame::conclude;
use self::runner::{IsolationRunner, Observation};
pub use self::search::Clearing;
use self::search::Search;
use crate::build_spec::BuildSpec;
use crate::check_state::CompletedTask;
use crate::diff_key::DiffKeys;
use crate::placement::Hosts;
use crate::slice::{Pair, SliceStop};
use crate::task_cache::{TaskCache, request_all};
use samebits_model::task::Snapshot;

pub fn diagnose<'e>(
    tasks: &TaskCache<'e>,
    spec: &BuildSpec<'e>,
    source: &'e Snapshot,
    baseline: &'e CompletedTask,
    varied: &[&'e CompletedTask],
    clearing: Clearing,
) -> Diagnosis<'e> {
    let Ok(initial) = request_all(varied.iter().map(|run| Observation::of(tasks, baseline, run))) else {
        return Diagnosis::default();
    };
    let Some(differing_run) = initial.iter().find(|seen| !seen.differing.is_empty()) else {
        return conclude(&initial, DiffKeys::new(), &[]);
    };
    if runner::remaining_budget(tasks, spec, baseline, varied.len()) == 0
        && runner::chosen_hosts(tasks, spec).is_empty()
    {
        return Diagnosis { was_cut_short: true, ..conclude(&initial, DiffKeys::new(), &[]) };
    }
    // A host that was chosen stands unless it has left and is still needed. Then the search starts again on another.
    let hosts = Hosts::new(tasks.state, &spec.needs(), &baseline.machine);
    let preferred = if hosts.has(baseline.host()) { baseline.host() } else { differing_run.run.host() };
    let online = hosts.preferring(preferred).into_iter().next().unwrap_or_else(|| baseline.host().into());
    let pair = Pair { held: baseline, varied: differing_run.run, source };
    let search_on = |host: &str| match by_steps::diagnose(tasks, spec, pair, &initial, host) {
        Ok(diagnosis) => diagnosis,
        Err(SliceStop::Pending) => Some(conclude(&initial, DiffKeys::new(), &[])),
        Err(SliceStop::Unusable(why)) => {
            let diagnosis = Search::run(
                tasks,
                IsolationRunner::new(tasks, spec, baseline, varied, host.into()),
                &initial,
                clearing,
            )?;
            let can_race = diagnosis.can_race && !has_flaky_serial_step(tasks, spec);
            Some(Diagnosis { why_full_builds: Some(why), can_race, ..diagnosis })
        }
    };
    let diagnosis = runner::chosen_hosts(tasks, spec).into_iter().chain([online.as_str()]).find_map(search_on);
    diagnosis.unwrap_or_else(|| conclude(&initial, DiffKeys::new(), &[]))
}

/// Whether two held step runs disagreed, with nothing in parallel. Then the rest of the build's parallel jobs are not to blame.
fn has_flaky_serial_step(tasks: &TaskCache, spec: &BuildSpec) -> bool {
    let is_serial_control =
        |run: &&CompletedTask| run.is_step_run() && run.varied().is_empty() && !run.result.coverage.ran_in_parallel;
    let controls: Vec<_> = tasks.runs_of(&spec.toolchain.name).filter(is_serial_control).collect();
    controls.iter().any(|run| tasks.differ(controls[0], run))
}

/// What differs in these runs, with no factor blamed.
pub fn without_experiments<'e>(
    tasks: &TaskCache<'e>,
    baseline: &'e CompletedTask,
    varied: &[&'e CompletedTask],
) -> Diagnosis<'e> {
    let initial: Vec<_> = varied.iter().filter_map(|run| Observation::of(tasks, baseline, run).ok()).collect();
    conclude(&initial, DiffKeys::new(), &[])
}
