//! A check, stage by stage. Each stage waits until the one before wants no more tasks. `initial_runs` calls stages 2 to 4.
//!
//! 1. [`initial_runs`] fetches the source and builds it held and varied, which gives the verdict.
//! 2. [`reference`] compares those runs with files that were built elsewhere, if the recipe names any.
//! 3. [`stress`] looks for a rare fault, if those runs agree.
//! 4. [`isolate`] finds the factors behind each difference, by re-running the guilty steps where it can.
//! 5. [`races`] and [`locate`] find the jobs that race, and the steps at which the differences begin.
//! 6. [`fix`] looks for a patch, and proves it. [`lines`] then lists the places to edit.
//! 7. [`passes`] finds the pass, where the step is a compiler.

mod fix;
pub mod initial_runs;
pub mod isolate;
mod lines;
mod locate;
mod passes;
mod races;
pub mod reference;
pub mod stress;

use std::collections::BTreeSet;

use samebits_model::factor::Factor;
use samebits_model::report::{Report, State, Verdict};
use samebits_model::step::Step;
use samebits_model::text::list;

use self::fix::FixSearch;
use self::isolate::Clearing;
use crate::task_cache::TaskCache;

pub fn report(tasks: &TaskCache) -> Report {
    match run_stages(tasks, Clearing::Inferred) {
        (report, FirstPatch::Unverified) if tasks.is_idle() && report.verdict == Some(Verdict::Nondeterministic) => {
            run_stages(tasks, Clearing::Tested).0
        }
        (report, _) => report,
    }
}

/// If the first patch is verified, no factor matters beyond those that it was written for.
enum FirstPatch {
    Verified,
    Unverified,
}

fn run_stages(tasks: &TaskCache, clearing: Clearing) -> (Report, FirstPatch) {
    let runs = initial_runs::initial_runs(tasks, clearing);
    let (mut report, mut first_patch) = (crate::report::report(tasks, &runs, tasks.is_idle()), FirstPatch::Unverified);
    let Some(source) = runs.source else { return (report, first_patch) };
    if !tasks.is_idle()
        || tasks.recipe.verdict_only
        || !runs.toolchains.iter().all(|runs| runs.allows_experiments(tasks))
    {
        return (report, first_patch);
    }
    let Ok(races) = races::to_report(tasks, &runs, source, &report) else {
        return (crate::report::report(tasks, &runs, false), first_patch);
    };
    crate::report::add_races(tasks, &runs, &mut report, races);

    if report.verdict == Some(Verdict::Nondeterministic)
        && let Ok(mut located) = locate::locate_steps(tasks, &runs, source)
    {
        for (step, _) in located.steps.iter_mut().filter(|(step, _)| step.factors.contains(&Factor::Scheduling)) {
            if let Some(race) = report.races.iter().find(|race| race.involves(step)) {
                step.advice = race.advice();
            }
        }
        let search =
            if report.is_waived() { None } else { fix::search_fix(tasks, &runs, source, &located, &report.races).ok() };
        let FixSearch { fix, rejection, is_first_verified, proved_lines, in_vain } = search.unwrap_or_default();
        if is_first_verified {
            first_patch = FirstPatch::Verified;
        }
        for (step, _) in &mut located.steps {
            let tried = in_vain.iter().filter(|(origin, _)| origin.is_like(&step.invocation));
            let tried: BTreeSet<_> = tried.map(|(_, change)| change).collect();
            if !tried.is_empty() {
                step.advice += &format!(" It did not help to {}.", list(tried));
            }
        }
        if tasks.is_idle() && !report.is_waived() {
            let steps = located.steps.iter_mut().map(|(step, _)| step);
            let failures = passes::add_passes(tasks, &runs, source, steps).unwrap_or_default();
            // A fault that a flag cures needs no pass.
            located.notes.extend(failures.into_iter().filter(|_| !fix.as_ref().is_some_and(|fix| fix.verified)));
        }
        report.lines = lines::list(&located, proved_lines);
        let for_report = |(step, _)| Step { code_files: Vec::new(), candidates: Vec::new(), ..step };
        report.steps = located.steps.into_iter().map(for_report).collect();
        report.fixes = fix.into_iter().collect();
        report.warnings.extend(located.notes.into_iter().chain(rejection));
    }
    (Report { state: if tasks.is_idle() { State::Finished } else { State::Running }, ..report }, first_patch)
}
