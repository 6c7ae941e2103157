//! Turns what the inquiry has found into a report.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::{Component, Path, PathBuf};

use samebits_model::artifact::{Artifact, ArtifactGlobs};
use samebits_model::factor::Factor;
use samebits_model::plan::Supervision;
use samebits_model::report::{Effect, Report, Run, RunOutcome, State, Verdict};
use samebits_model::task::{Purpose, Work};
use samebits_model::text::counted;

use crate::builder::Builder;
use crate::evidence::Done;
use crate::lab::Lab;
use crate::survey::{Series, Survey};
use crate::{differences, factors, rates};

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
        warnings: warnings(lab, survey).into_iter().chain(merged.notes).collect(),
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
    // A glob may yet turn out to match in no run, so the verdict waits for the first comparison.
    let is_settled = has_ended || !report.differences.is_empty();
    if is_settled && survey.series.iter().any(|series| differs_within(series) || differs_across(series)) {
        return (
            Some(Verdict::Nondeterministic),
            format!(
                "Nondeterministic: {}.{}{untested}",
                explanation(report, has_ended),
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

fn explanation(report: &Report, has_ended: bool) -> String {
    let moving: BTreeSet<_> = report.roots().flat_map(|root| root.factors.iter()).collect();
    let is_explained = report.roots().all(|root| !root.factors.is_empty());
    let waived = match &report.shortfall {
        _ if !report.is_waived() => String::new(),
        None => "; every difference is waived".into(),
        Some(shortfall) => format!("; every difference is waived, but {shortfall}"),
    };
    let found = match (moving.is_empty(), is_explained) {
        (true, _) if !has_ended => "the bytes differ, and the search for the factor goes on".into(),
        (true, _) => "the bytes differ, and no factor that was varied explains it".into(),
        (false, true) => format!("the bytes depend on {}", list(moving)),
        (false, false) => format!("the bytes depend on {}, and some differences are unexplained", list(moving)),
    };
    format!("{found}{waived}")
}

/// What the recipe asked for and did not get.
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
    (!missing.is_empty()).then(|| format!("the recipe requires {missing}, which went untested"))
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

fn warnings(lab: &Lab, survey: &Survey) -> BTreeSet<String> {
    let mut warnings = BTreeSet::new();
    if lab.evidence.recipe.network {
        warnings.insert("The build could reach the network, so what it fetched may change between checks.".into());
    }
    for waiver in
        lab.evidence.recipe.allow.iter().filter(|waiver| !waiver.holds_on(lab.evidence.created_at.date_naive()))
    {
        warnings.insert(format!("A waiver has expired: {}", waiver.reason));
    }
    for series in &survey.series {
        if series
            .baseline
            .artifacts()
            .is_some_and(|all| !all.is_empty() && all.iter().all(|artifact| artifact.size == 0))
        {
            warnings.insert(
                "Every artifact is empty. A command that fails inside a pipeline does not fail the build.".into(),
            );
        }
        if series.baseline.plan().is_some_and(|plan| plan.supervision == Supervision::RunningClock) {
            warnings.insert(
                "The build hung on a frozen clock, so the held clock ran too, from the same start in every run.".into(),
            );
        }
        if series.diagnosis.was_cut_short {
            warnings.insert("The diagnosis ended at its [budget], so it may have missed a factor.".into());
        }
        warnings.extend(compiled_inputs(series));
        if let Some(link) = link_to_nothing(series.baseline.artifacts().unwrap_or_default()) {
            warnings.insert(format!(
                "{} is a link to something that is not an artifact, so only its text was compared.",
                link.path
            ));
        }
    }
    warnings
}

fn compiled_inputs(series: &Series) -> Option<String> {
    let Builder { recipe, snapshot, .. } = series.builder;
    let globs = ArtifactGlobs::new(&recipe.artifacts).ok()?;
    let script = series.baseline.script()?;
    let is_removed = |path: &&str| script.relative(Path::new(path)).is_some_and(|path| globs.is_match(path));
    let (removed, kept): (Vec<_>, Vec<_>) = snapshot.compiled_examples.iter().map(String::as_str).partition(is_removed);
    let count = (snapshot.compiled_count as usize).checked_sub(removed.len()).filter(|count| *count > 0)?;
    let such_as = kept.first().map(|_| format!(", such as {}", list(kept.iter().take(3)))).unwrap_or_default();
    Some(format!(
        "Every run starts with {}{such_as}. What the build takes from them was never rebuilt.",
        counted(count, "compiled file")
    ))
}

fn link_to_nothing(artifacts: &[Artifact]) -> Option<&Artifact> {
    let known: BTreeSet<_> = artifacts.iter().flat_map(|artifact| Path::new(&artifact.path).ancestors()).collect();
    artifacts.iter().find(|artifact| {
        artifact.link.as_ref().is_some_and(|target| {
            let mut resolved = PathBuf::new();
            for part in Path::new(&artifact.path).with_file_name(target).components() {
                if part != Component::ParentDir || !resolved.pop() {
                    resolved.push(part);
                }
            }
            !known.contains(resolved.as_path())
        })
    })
}

/// `a`, `a and b`, `a, b and c`.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let names: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match names.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => names.concat(),
    }
}
