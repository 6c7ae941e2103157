//! Turns what a check has found into a report.

pub mod differences;
pub mod factors;
pub mod matrix;
mod warnings;

use std::collections::BTreeSet;

use samebits_model::factor::Factor;
use samebits_model::report::{Effect, Report, Run, RunOutcome, State, Verdict};
use samebits_model::task::{Purpose, Work};
use samebits_model::text::{counted, list};

use crate::check::initial_runs::{InitialRuns, ToolchainRuns};
use crate::check_state::CompletedTask;
use crate::task_cache::TaskCache;
use crate::{coverage, rates};

pub fn report(tasks: &TaskCache, initial_runs: &InitialRuns, has_ended: bool) -> Report {
    let state = tasks.state;
    let merged = differences::merge(tasks, initial_runs);
    let mut report = Report {
        commit: initial_runs.source.and_then(|source| source.commit.clone()),
        state: match (has_ended, tasks.completed().all(|done| matches!(done.work, Work::Fetch { .. }))) {
            (true, _) => State::Finished,
            (false, true) => State::Queued,
            (false, false) => State::Running,
        },
        failure: initial_runs.failure.clone().or_else(|| {
            initial_runs
                .toolchains
                .iter()
                .flat_map(|toolchain_runs| &toolchain_runs.varied)
                .find_map(|run| run.failure())
        }),
        runs: runs(tasks),
        rates: initial_runs.toolchains.iter().filter_map(|toolchain_runs| rates::of(tasks, toolchain_runs)).collect(),
        factors: factors::findings(tasks, initial_runs, has_ended),
        differences: merged.differences,
        waived: merged.waived,
        warnings: warnings::of(tasks, initial_runs).into_iter().chain(merged.notes).collect(),
        against: initial_runs.rebuild.clone(),
        ..Report::queued(state.check, state.recipe.name.clone(), state.created_at)
    };
    if has_ended && initial_runs.failure.is_none() {
        report.shortfall = shortfall(tasks, initial_runs, &report);
    }
    (report.verdict, report.summary) = verdict(tasks, initial_runs, &report, has_ended);
    if let Some(rebuild) = &report.against {
        report.summary = format!("{} {}", rebuild.summary, report.summary);
    }
    report
}

fn verdict(
    tasks: &TaskCache,
    initial_runs: &InitialRuns,
    report: &Report,
    has_ended: bool,
) -> (Option<Verdict>, String) {
    if let Some(failure) = initial_runs.failure.as_ref().filter(|_| has_ended) {
        return (Some(Verdict::Failed), format!("Failed: {failure}."));
    }
    let untested = match list(report.factors_with(Effect::NotTested)) {
        names if names.is_empty() || !has_ended => String::new(),
        names => format!(" Not tested: {names}."),
    };
    // The verdict rests on the hashes alone, whatever the analysis made of them.
    let differs_within = |toolchain_runs: &ToolchainRuns| {
        tasks.runs_of(&toolchain_runs.spec.toolchain.name).any(|run| tasks.differ(toolchain_runs.baseline, run))
    };
    let differs_across = |toolchain_runs: &ToolchainRuns| {
        tasks.state.recipe.expect.is_some()
            && tasks.differ(initial_runs.toolchains[0].baseline, toolchain_runs.baseline)
    };
    let is_settled = has_ended || initial_runs.has_every_artifact;
    if is_settled
        && initial_runs
            .toolchains
            .iter()
            .any(|toolchain_runs| differs_within(toolchain_runs) || differs_across(toolchain_runs))
    {
        return (
            Some(Verdict::Nondeterministic),
            format!(
                "Nondeterministic: {}.{}{untested}",
                explanation(initial_runs, report, has_ended),
                rates::how_often(&report.rates)
            ),
        );
    }
    if !has_ended {
        return (None, "No verdict yet.".into());
    }
    if let Some(shortfall) = &report.shortfall {
        return (Some(Verdict::Inconclusive), format!("Inconclusive: nothing differed, but {shortfall}.{untested}"));
    }
    let hosts: BTreeSet<_> = report.runs.iter().map(|run| &run.host).collect();
    let scope = if initial_runs.toolchains.len() > 1 && tasks.state.recipe.expect.is_none() {
        " for each toolchain"
    } else {
        ""
    };
    let runs = format!(
        "{} on {}",
        counted(report.runs.iter().filter(|run| run.result.is_some()).count(), "run"),
        counted(hosts.len(), "host")
    );
    (
        Some(Verdict::Reproducible),
        format!("Reproducible: {runs} gave the same bytes{scope}. {}{untested}", rates::ruled_out(&report.rates)),
    )
}

fn explanation(initial_runs: &InitialRuns, report: &Report, has_ended: bool) -> String {
    let moving: BTreeSet<_> = report.roots().flat_map(|root| root.factors.iter()).collect();
    let is_explained = report.roots().all(|root| !root.factors.is_empty());
    let waived = match &report.shortfall {
        _ if !report.is_waived() => String::new(),
        None => "; every difference is waived".into(),
        Some(shortfall) => format!("; every difference is waived, but {shortfall}"),
    };
    let found = match (moving.is_empty(), is_explained) {
        (true, _) if !has_ended => "the bytes differ, and the search for the factor goes on".into(),
        (true, _)
            if let Some(daemon) = initial_runs
                .toolchains
                .iter()
                .find_map(|toolchain_runs| toolchain_runs.baseline.result.coverage.daemon()) =>
        {
            format!("the bytes differ, and no factor can be blamed, because {daemon}")
        }
        (true, _) => "the bytes differ, and no factor that was varied explains it".into(),
        (false, true) => format!("the bytes depend on {}", list(moving)),
        (false, false) => format!("the bytes depend on {}, and some differences are unexplained", list(moving)),
    };
    format!("{found}{waived}")
}

/// What went untested, though the recipe did not accept that.
fn shortfall(tasks: &TaskCache, initial_runs: &InitialRuns, report: &Report) -> Option<String> {
    let recipe = &tasks.state.recipe;
    if let Some(failure) =
        report.unpatched_runs().filter(|run| run.purpose != Purpose::Baseline).find_map(|run| run.failure.as_ref())
    {
        return Some(match list(report.factors_with(Effect::Matters)) {
            names if names.is_empty() => format!("in one run {failure}"),
            names => format!("with {names} varied, {failure}"),
        });
    }
    let hosts =
        |toolchain_runs: &ToolchainRuns| toolchain_runs.initial().map(|run| run.host()).collect::<BTreeSet<_>>().len();
    if let Some(fewest) =
        initial_runs.toolchains.iter().map(hosts).min().filter(|fewest| *fewest < recipe.hosts as usize)
    {
        return Some(format!("the recipe asks for {} hosts and {fewest} took part", recipe.hosts));
    }
    let is_untested = |factor: &&Factor| !matches!(report.factors[*factor].effect, Effect::NoEffect | Effect::Matters);
    let missing = list(recipe.vary.require.iter().filter(is_untested));
    if !missing.is_empty() {
        return Some(format!("the recipe requires {missing}, which went untested"));
    }
    coverage::shortfall(initial_runs)
}

pub fn runs(tasks: &TaskCache) -> Vec<Run> {
    tasks.completed().filter_map(|done| run(tasks, done)).collect()
}

fn run(tasks: &TaskCache, done: &CompletedTask) -> Option<Run> {
    let Work::Build { script, purpose, .. } = &done.work else { return None };
    let failure = done.failure();
    Some(Run {
        id: done.id,
        purpose: *purpose,
        outcome: match &failure {
            None => RunOutcome::Built,
            Some(failure) if failure.timed_out => RunOutcome::TimedOut,
            Some(_) => RunOutcome::Failed,
        },
        host: done.host().into(),
        toolchain: script.toolchain.clone(),
        image: script.image.clone(),
        varied: done.varied().into_iter().collect(),
        plan: done.plan()?,
        traced: done.result.trace.is_some(),
        started_at: done.result.started_at,
        seconds: done.result.seconds,
        result: tasks.result(done),
        artifacts: done.artifacts().unwrap_or_default().to_vec(),
        failure,
    })
}
