//! Decides what went untested. Equal bytes prove nothing about that, so it makes a check inconclusive.

use std::collections::{BTreeMap, BTreeSet};

use samebits_model::coverage::Gap;
use samebits_model::factor::Factor;
use samebits_model::step::Question;
use samebits_model::text::list;

use crate::survey::{Series, Survey};

const FAILS_UNDER_SUPERVISOR: &str =
    "the build fails under the supervisor and builds without it (`samebits replay` of the first run shows why)";

/// What the recipe does not accept, with how to get it tested, if there is any such thing.
pub fn shortfall(survey: &Survey) -> Option<String> {
    if let Some(gap) = survey.series.iter().find_map(untested_work) {
        return Some(gap.to_string());
    }
    let mut by_reason: BTreeMap<String, BTreeSet<Factor>> = BTreeMap::new();
    for series in &survey.series {
        for factor in series.builder.free_factors().into_iter().filter(|factor| may_matter(series, *factor)) {
            if let Some(reason) = why_not_varied(series, factor) {
                by_reason.entry(reason).or_default().insert(factor);
            }
        }
    }
    let skipped = &survey.series.first()?.builder.recipe.vary.skip;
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
pub fn untested_work<'e>(series: &Series<'e>) -> Option<&'e Gap> {
    series.surveyed().flat_map(|run| &run.result.coverage.gaps).find(|gap| gap.factor().is_none())
}

/// `None` if some run varied the factor for the whole build.
pub fn why_not_varied(series: &Series, factor: Factor) -> Option<String> {
    let varying: Vec<_> = series.varied.iter().filter(|run| run.varied().contains(&factor)).collect();
    if series.baseline.controls(factor) && varying.iter().any(|run| run.result.coverage.gap_in(factor).is_none()) {
        return None;
    }
    let gap = varying.iter().find_map(|run| run.result.coverage.gap_in(factor)).map(Gap::to_string);
    let obstacle = series.surveyed().find_map(|run| run.machine.untestable.get(&factor)).cloned();
    let fallback =
        if series.baseline.controls(factor) { "no worker could give it another value" } else { FAILS_UNDER_SUPERVISOR };
    Some(gap.or(obstacle).unwrap_or_else(|| fallback.into()))
}

/// Whether leaving the factor as the machine has it could hide a fault.
fn may_matter(series: &Series, factor: Factor) -> bool {
    let baseline = series.baseline;
    let was_asked = |question| baseline.result.coverage.asked.as_ref().is_none_or(|asked| asked.contains(&question));
    match factor {
        _ if baseline.machine.varies_anyway.contains(&factor) => false,
        // Where the supervisor failed, a program got the kernel's bytes, which differ in every run.
        Factor::Random => !baseline.controls(factor) || series.varied.iter().all(|run| !run.controls(factor)),
        // It is glibc's allocator that is varied, and that works wherever there is one.
        Factor::Heap => false,
        // LANG is varied in any case.
        Factor::Locale => was_asked(Question::Locale),
        Factor::Hostname | Factor::Kernel => was_asked(Question::Uname),
        Factor::FileOrder => was_asked(Question::Listing),
        Factor::Cpus => was_asked(Question::Processors),
        Factor::Pid => was_asked(Question::ProcessId),
        // A step can learn these with no system call of its own, so the trace cannot rule them out.
        Factor::Time
        | Factor::Timezone
        | Factor::BuildPath
        | Factor::Home
        | Factor::Tmpdir
        | Factor::User
        | Factor::Umask
        | Factor::Environment
        | Factor::FileMtime
        | Factor::Aslr => true,
        Factor::Toolchain | Factor::Host | Factor::Scheduling => false,
    }
}
