//! Turns what a check has found into a report.

pub mod differences;
pub mod matrix;
mod strength;
mod warnings;

use std::collections::BTreeSet;

use samebits_model::against::MatchResult;
use samebits_model::race::Race;
use samebits_model::recipe::{Origin, Recipe};
use samebits_model::report::{Effect, Report, Run, RunOutcome, State, StepRun, Verdict};
use samebits_model::task::Work;
use samebits_model::text::{counted, list};

use crate::check::initial_runs::InitialRuns;
use crate::check_state::CompletedTask;
use crate::task_cache::TaskCache;
use crate::{coverage, rates};

pub fn report(tasks: &TaskCache, initial_runs: &InitialRuns, has_ended: bool) -> Report {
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
        step_runs: step_runs(tasks),
        stressed_steps: initial_runs.toolchains.iter().flat_map(|runs| runs.stressed.steps.clone()).collect(),
        rates: initial_runs.toolchains.iter().filter_map(|toolchain_runs| rates::of(tasks, toolchain_runs)).collect(),
        factors: coverage::factors::findings(tasks, initial_runs, has_ended),
        differences: merged.differences,
        waived: merged.waived,
        warnings: warnings::of(tasks, initial_runs).into_iter().chain(merged.notes).collect(),
        against: initial_runs.against.clone(),
        ..tasks.state.blank_report()
    };
    if has_ended && initial_runs.failure.is_none() {
        report.shortfall = coverage::shortfall(tasks, initial_runs, &report);
    }
    report.verdict = coverage::verdict(tasks, initial_runs, &report, has_ended);
    report.summary = summary(tasks, initial_runs, &report, has_ended);
    report
}

/// For a report whose verdict is final.
pub fn add_races(tasks: &TaskCache, initial_runs: &InitialRuns, report: &mut Report, races: Vec<Race>) {
    report.races = races;
    report.summary = summary(tasks, initial_runs, report, true);
}

fn summary(tasks: &TaskCache, initial_runs: &InitialRuns, report: &Report, has_ended: bool) -> String {
    let Some(against) = &report.against else { return verdict_in_words(tasks, initial_runs, report, has_ended) };
    let is_package = tasks.recipe.package.is_some();
    let own_runs = match report.verdict {
        // Beside a mismatch, the word "reproducible" would read as a pass.
        Some(Verdict::Reproducible)
            if is_package || !against.passes() || against.result == Some(MatchResult::Different) =>
        {
            format!("Our own {}.", agreement(tasks, initial_runs, report))
        }
        Some(Verdict::Nondeterministic) if is_package => "Our own runs differ from each other.".into(),
        _ => verdict_in_words(tasks, initial_runs, report, has_ended),
    };
    let source = is_package.then(|| source_in_words(tasks.recipe, report)).flatten();
    [Some(against.summary.clone()), source, Some(own_runs)].into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn source_in_words(recipe: &Recipe, report: &Report) -> Option<String> {
    let source = match recipe.source.as_ref()?.origin()? {
        Origin::Git { url, .. } => format!("the repository {url} at {:.12}", report.commit.as_deref()?),
        Origin::Url { url, .. } => format!("the source archive {}", url.rsplit('/').next()?),
        Origin::Upload { .. } | Origin::Files { .. } => "the source that was given".into(),
    };
    Some(format!("It was rebuilt from {source}."))
}

fn verdict_in_words(tasks: &TaskCache, initial_runs: &InitialRuns, report: &Report, has_ended: bool) -> String {
    let race = report.races.first().map(|race| format!(" {}", race.sentence())).unwrap_or_default();
    let is_unexplained = initial_runs.toolchains.iter().any(|runs| !runs.diagnosis.unexplained.is_empty());
    let untested = match list(report.factors_with(Effect::NotTested)) {
        names if names.is_empty() || !has_ended => String::new(),
        _ if tasks.recipe.verdict_only && report.verdict == Some(Verdict::Nondeterministic) => {
            " No factor was searched for.".into()
        }
        _ if is_unexplained && report.verdict == Some(Verdict::Nondeterministic) => {
            " No other factor is ruled out.".into()
        }
        names => format!(" Not tested: {names}."),
    };
    match report.verdict {
        None => "No verdict yet.".into(),
        Some(Verdict::Failed) => format!("Failed: {}.", list(&initial_runs.failure)),
        Some(Verdict::Nondeterministic) => {
            let (explanation, how_often) =
                (explanation(initial_runs, report, has_ended), rates::how_often(&report.rates));
            format!("Nondeterministic: {explanation}.{race}{how_often}{untested}")
        }
        Some(Verdict::Inconclusive) => {
            format!("Inconclusive: nothing differed, but {}.{race}{untested}", list(&report.shortfall))
        }
        Some(Verdict::Reproducible) => {
            format!(
                "Reproducible: {}. {}{untested}",
                agreement(tasks, initial_runs, report),
                strength::of_pass(report, initial_runs.toolchains.iter().map(|runs| runs.stressed.all_steps).sum())
            )
        }
    }
}

fn agreement(tasks: &TaskCache, initial_runs: &InitialRuns, report: &Report) -> String {
    let hosts: BTreeSet<_> = report.runs.iter().map(|run| &run.host).collect();
    let scope =
        if initial_runs.toolchains.len() > 1 && tasks.recipe.expect.is_none() { " for each toolchain" } else { "" };
    let runs = format!(
        "{} on {}",
        counted(report.runs.iter().filter(|run| run.result.is_some()).count(), "run"),
        counted(hosts.len(), "host")
    );
    format!("{runs} gave the same bytes{scope}")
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
        (true, _) if initial_runs.toolchains.iter().any(|toolchain_runs| toolchain_runs.spec.recipe.verdict_only) => {
            "the bytes differ".into()
        }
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

pub fn runs(tasks: &TaskCache) -> Vec<Run> {
    tasks.completed().filter_map(|done| run(tasks, done)).collect()
}

pub fn step_runs(tasks: &TaskCache) -> Vec<StepRun> {
    let step_run = |done: &CompletedTask| {
        let Work::Rerun { script, purpose, rerun } = &done.work else { return None };
        let tally = done.tally().cloned().unwrap_or_default();
        Some(StepRun {
            id: done.id,
            purpose: *purpose,
            programs: rerun.programs.clone(),
            host: done.host().into(),
            toolchain: script.toolchain.clone(),
            varied: done.varied().into_iter().collect(),
            plan: done.plan()?,
            seconds: done.result.seconds,
            repeats: tally.repeats,
            differing: tally.differing,
        })
    };
    tasks.completed().filter_map(step_run).collect()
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
        unlisted_artifacts: None,
        failure,
    })
}
