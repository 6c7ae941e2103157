//! Turns what the inquiry has found into a report.

use std::collections::BTreeSet;

use samebits_model::factor::Factor;
use samebits_model::report::{Effect, Report, Run, RunOutcome, State, Verdict};
use samebits_model::task::{Purpose, Work};
use samebits_model::text::{counted, list};

use crate::evidence::Done;
use crate::lab::Lab;
use crate::survey::{Series, Survey};
use crate::{coverage, differences, factors, rates, warnings};

pub fn report(lab: &Lab, survey: &Survey, has_ended: bool) -> Report {
    let evidence = lab.evidence;
    let merged = differences::merge(lab, survey);
    let mut report = Report {
        commit: survey.source.and_then(|source| source.commit.clone()),
        state: match (has_ended, evidence.done.iter().all(|done| matches!(done.work, Work::Fetch { .. }))) {
            (true, _) => State::Finished,
            (false, true) => State::Queued,
            (false, false) => State::Running,
        },
        failure: survey
            .failure
            .clone()
            .or_else(|| survey.series.iter().flat_map(|series| &series.varied).find_map(|run| run.failure())),
        runs: runs(lab),
        rates: survey.series.iter().filter_map(|series| rates::of(lab, series)).collect(),
        factors: factors::findings(lab, survey, has_ended),
        differences: merged.differences,
        waived: merged.waived,
        warnings: warnings::of(lab, survey).into_iter().chain(merged.notes).collect(),
        against: survey.rebuild.clone(),
        ..Report::queued(evidence.check, evidence.recipe.name.clone(), evidence.created_at)
    };
    if has_ended && survey.failure.is_none() {
        report.shortfall = shortfall(lab, survey, &report);
    }
    (report.verdict, report.summary) = verdict(lab, survey, &report, has_ended);
    if let Some(rebuild) = &report.against {
        report.summary = format!("{} {}", rebuild.summary, report.summary);
    }
    report
}

fn verdict(lab: &Lab, survey: &Survey, report: &Report, has_ended: bool) -> (Option<Verdict>, String) {
    if let Some(failure) = survey.failure.as_ref().filter(|_| has_ended) {
        return (Some(Verdict::Failed), format!("Failed: {failure}."));
    }
    let untested = match list(report.factors_with(Effect::NotTested)) {
        names if names.is_empty() || !has_ended => String::new(),
        names => format!(" Not tested: {names}."),
    };
    // The verdict rests on the hashes alone, whatever the analysis made of them.
    let differs_within =
        |series: &Series| lab.runs_of(&series.builder.toolchain.name).any(|run| lab.differ(series.baseline, run));
    let differs_across = |series: &Series| {
        lab.evidence.recipe.expect.is_some() && lab.differ(survey.series[0].baseline, series.baseline)
    };
    let is_settled = has_ended || survey.has_every_artifact;
    if is_settled && survey.series.iter().any(|series| differs_within(series) || differs_across(series)) {
        return (
            Some(Verdict::Nondeterministic),
            format!(
                "Nondeterministic: {}.{}{untested}",
                explanation(survey, report, has_ended),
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
    let scope =
        if survey.series.len() > 1 && lab.evidence.recipe.expect.is_none() { " for each toolchain" } else { "" };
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

fn explanation(survey: &Survey, report: &Report, has_ended: bool) -> String {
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
            if let Some(daemon) = survey.series.iter().find_map(|series| series.baseline.result.coverage.daemon()) =>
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
fn shortfall(lab: &Lab, survey: &Survey, report: &Report) -> Option<String> {
    let recipe = &lab.evidence.recipe;
    if let Some(failure) =
        report.unpatched_runs().filter(|run| run.purpose != Purpose::Baseline).find_map(|run| run.failure.as_ref())
    {
        return Some(match list(report.factors_with(Effect::Matters)) {
            names if names.is_empty() => format!("in one run {failure}"),
            names => format!("with {names} varied, {failure}"),
        });
    }
    let hosts = |series: &Series| series.surveyed().map(|run| run.host()).collect::<BTreeSet<_>>().len();
    if let Some(fewest) = survey.series.iter().map(hosts).min().filter(|fewest| *fewest < recipe.hosts as usize) {
        return Some(format!("the recipe asks for {} hosts and {fewest} took part", recipe.hosts));
    }
    let is_untested = |factor: &&Factor| !matches!(report.factors[*factor].effect, Effect::NoEffect | Effect::Matters);
    let missing = list(recipe.vary.require.iter().filter(is_untested));
    if !missing.is_empty() {
        return Some(format!("the recipe requires {missing}, which went untested"));
    }
    coverage::shortfall(survey)
}

pub fn runs(lab: &Lab) -> Vec<Run> {
    lab.evidence.done.iter().filter_map(|done| run(lab, done)).collect()
}

fn run(lab: &Lab, done: &Done) -> Option<Run> {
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
        result: lab.result(done),
        artifacts: done.artifacts().unwrap_or_default().to_vec(),
        failure,
    })
}
