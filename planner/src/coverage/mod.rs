//! Decides what was tested. No other module calls a factor harmless, or a check reproducible or inconclusive.

pub mod factors;
mod gaps;

use std::collections::BTreeSet;

use samebits_model::factor::Factor;
use samebits_model::report::{Effect, Report, Verdict};
use samebits_model::task::Purpose;
use samebits_model::text::list;

use crate::check::initial_runs::{InitialRuns, ToolchainRuns};
use crate::image_build::upstream_change;
use crate::task_cache::TaskCache;

/// It rests on the hashes alone, whatever the analysis made of them. `None` while it is not known.
pub fn verdict(tasks: &TaskCache, initial_runs: &InitialRuns, report: &Report, has_ended: bool) -> Option<Verdict> {
    if has_ended && initial_runs.failure.is_some() {
        return Some(Verdict::Failed);
    }
    let differs = |ToolchainRuns { spec, baseline, .. }: &ToolchainRuns| {
        let across_toolchains =
            tasks.recipe.expect.is_some() && tasks.differ(initial_runs.toolchains[0].baseline, baseline);
        across_toolchains
            || tasks.runs_of(&spec.toolchain.name).any(|run| {
                !run.is_step_run() && tasks.differ(baseline, run) && upstream_change(baseline, run).is_none()
            })
    };
    if (has_ended || initial_runs.has_every_artifact) && initial_runs.toolchains.iter().any(differs) {
        Some(Verdict::Nondeterministic)
    } else if !has_ended {
        None
    } else if report.shortfall.is_some() {
        Some(Verdict::Inconclusive)
    } else {
        Some(Verdict::Reproducible)
    }
}

/// What went untested, though the recipe did not accept that.
pub fn shortfall(tasks: &TaskCache, initial_runs: &InitialRuns, report: &Report) -> Option<String> {
    let recipe = tasks.recipe;
    let mut runs = tasks.completed().filter(|run| !run.is_step_run());
    if let Some((run, failure)) = runs.find_map(|run| match run.purpose()? {
        Purpose::Baseline | Purpose::Fix => None,
        _ => Some((run, run.failure()?)),
    }) {
        let step = run.result.coverage.failed_step.as_ref().map(|step| format!(", at `{step}`")).unwrap_or_default();
        return Some(match list(report.factors_with(Effect::Matters)) {
            names if names.is_empty() => format!("in one run {failure}{step}"),
            names => format!("with {names} varied, {failure}{step}"),
        });
    }
    if let Some(change) = initial_runs.toolchains.iter().find_map(|runs| runs.upstream_change(tasks)) {
        return Some(format!("{change}. That is no fault of the build: pin the package, or check again"));
    }
    if let Some(artifact) = initial_runs.toolchains.iter().find_map(|runs| runs.stressed.unconfirmed.as_ref()) {
        return Some(format!(
            "a re-run of its steps gave another {artifact}, and three full builds did not; `--rate 0.05` looks harder"
        ));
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
    gaps::not_accepted(initial_runs)
}
