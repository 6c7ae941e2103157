//! The factors and the work that no run varied. Equal bytes prove nothing about those.

use std::collections::{BTreeMap, BTreeSet};

use samebits_model::coverage::Gap;
use samebits_model::factor::{Factor, IfNotVaried};
use samebits_model::text::list;

use crate::check::initial_runs::{InitialRuns, ToolchainRuns};

const FAILS_UNDER_SUPERVISOR: &str =
    "the build fails under the supervisor and builds without it (`samebits replay` of the first run shows why)";

/// What the recipe does not accept, with how to get it tested, if there is any such thing.
pub fn not_accepted(initial_runs: &InitialRuns) -> Option<String> {
    if let Some(gap) = initial_runs.toolchains.iter().find_map(untested_work) {
        return Some(gap.to_string());
    }
    let mut by_reason: BTreeMap<String, BTreeSet<Factor>> = BTreeMap::new();
    for toolchain_runs in &initial_runs.toolchains {
        for factor in
            toolchain_runs.spec.free_factors().into_iter().filter(|factor| may_matter(toolchain_runs, *factor))
        {
            if let Some(reason) = why_not_varied(toolchain_runs, factor) {
                by_reason.entry(reason).or_default().insert(factor);
            }
        }
    }
    let skipped = &initial_runs.toolchains.first()?.spec.recipe.vary.skip;
    let to_skip: BTreeSet<_> = by_reason.values().flatten().chain(skipped).collect();
    let to_skip: Vec<_> = to_skip.iter().map(|factor| format!("\"{factor}\"")).collect();
    let causes: Vec<_> = by_reason
        .iter()
        .map(|(reason, factors)| format!("{} could not be varied, because {reason}", list(factors)))
        .collect();
    if causes.is_empty() {
        return None;
    }
    Some(format!("{}. To accept that, set `vary.skip = [{}]` in the recipe", causes.join("; "), to_skip.join(", ")))
}

/// Work that went into the artifacts with no factor varied at all.
pub fn untested_work<'e>(toolchain_runs: &ToolchainRuns<'e>) -> Option<&'e Gap> {
    toolchain_runs.initial().flat_map(|run| &run.result.coverage.gaps).find(|gap| gap.factor().is_none())
}

/// `None` if some run varied the factor for the whole build.
pub fn why_not_varied(toolchain_runs: &ToolchainRuns, factor: Factor) -> Option<String> {
    let varying: Vec<_> = toolchain_runs.varied.iter().filter(|run| run.varied().contains(&factor)).collect();
    if toolchain_runs.baseline.controls(factor)
        && varying.iter().any(|run| run.result.coverage.gap_in(factor).is_none())
    {
        return None;
    }
    let gap = varying.iter().find_map(|run| run.result.coverage.gap_in(factor)).map(Gap::to_string);
    let obstacle = toolchain_runs.initial().find_map(|run| run.machine.untestable.get(&factor)).cloned();
    let fallback = if toolchain_runs.baseline.controls(factor) {
        "no worker could give it another value"
    } else {
        FAILS_UNDER_SUPERVISOR
    };
    Some(gap.or(obstacle).unwrap_or_else(|| fallback.into()))
}

/// Whether leaving the factor as the machine has it could hide a fault.
fn may_matter(toolchain_runs: &ToolchainRuns, factor: Factor) -> bool {
    let baseline = toolchain_runs.baseline;
    let traits = factor.traits();
    // Where the supervisor failed, a program got the kernel's random bytes, which differ in every run.
    let has_real_randomness = factor == Factor::Random && toolchain_runs.initial().all(|run| run.controls(factor));
    if has_real_randomness || baseline.machine.varies_anyway.contains(&factor) {
        return false;
    }
    match (traits.if_not_varied, &baseline.result.coverage.asked) {
        (IfNotVaried::Inconclusive, _) | (IfNotVaried::PassesUnlessAsked, None) => true,
        (IfNotVaried::PassesUnlessAsked, Some(asked)) => asked.iter().any(|question| question.depends_on(factor)),
        (IfNotVaried::Passes, _) => false,
    }
}
