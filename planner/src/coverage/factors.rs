//! Says of every factor what was learnt. Nothing passes by not being tested.

use std::collections::{BTreeMap, BTreeSet};

use samebits_model::difference::{Cause, Difference};
use samebits_model::factor::Factor;
use samebits_model::recipe::pinning_variable;
use samebits_model::report::{Effect, FactorFinding};
use samebits_model::text::list;

use crate::check::initial_runs::{InitialRuns, ToolchainRuns};
use crate::check::isolate::Diagnosis;
use crate::check_state::CompletedTask;
use crate::coverage::gaps;
use crate::diff_key::{DiffKey, DiffKeys};
use crate::task_cache::{Compared, TaskCache};

const UNTESTED_WORK: &str = "part of the build ran where no factor is varied";
const UNEXPLAINED: &str = "a difference is still unexplained, and this factor may have a share in it";

pub fn findings(tasks: &TaskCache, initial_runs: &InitialRuns, has_ended: bool) -> BTreeMap<Factor, FactorFinding> {
    let finding = |factor| {
        if initial_runs.failure.is_some() || initial_runs.toolchains.is_empty() {
            return not_tested(if has_ended { "the build failed" } else { "the check has not ended" });
        }
        let found = match factor {
            Factor::Toolchain => toolchain(tasks, initial_runs),
            _ => {
                merged(initial_runs.toolchains.iter().map(|toolchain_runs| of_toolchain(tasks, toolchain_runs, factor)))
            }
        };
        match found.effect {
            Effect::NoEffect | Effect::NotTested if !has_ended => not_tested("the check has not ended"),
            _ => found,
        }
    };
    Factor::all().map(|factor| (factor, finding(factor))).collect()
}

/// The differences at which the toolchains' baselines differ, less those that may differ for no reason of the toolchain's.
pub fn toolchain_diffs(initial_runs: &InitialRuns) -> DiffKeys {
    let is_steady = |diff: &DiffKey| {
        initial_runs.toolchains.iter().all(|toolchain_runs| !toolchain_runs.diagnosis.unexplained.contains(diff))
    };
    initial_runs.across.iter().flat_map(|compared| DiffKey::all_in(compared.comparison)).filter(is_steady).collect()
}

/// Whether flaky differences can be put down to scheduling: something ran in parallel, and all else was really held.
pub fn is_flakiness_a_race(toolchain_runs: &ToolchainRuns) -> bool {
    toolchain_runs.diagnosis.can_race && unheld(toolchain_runs).next().is_none()
}

fn unheld<'a>(toolchain_runs: &'a ToolchainRuns) -> impl Iterator<Item = Factor> + 'a {
    let coverage = &toolchain_runs.baseline.result.coverage;
    let clock_runs = toolchain_runs.baseline.plan().is_some_and(|plan| plan.clock_runs())
        || (coverage.clock_ran && toolchain_runs.diagnosis.flaky.iter().any(DiffKey::may_hold_a_time))
        || (coverage.monotonic_clock_ran && may_be_durations(&toolchain_runs.diagnosis));
    let is_held = move |factor| toolchain_runs.baseline.controls(factor) && coverage.gap_in(factor).is_none();
    // Two workers can share a host and not a PATH, and a host can be upgraded during a check.
    let has_other_tools =
        |[a, b]: [&CompletedTask; 2]| a.host() == b.host() && a.machine.differing_tools(&b.machine).next().is_some();
    let tools_changed = toolchain_runs.diagnosis.comparisons.iter().any(|compared| has_other_tools(compared.runs));
    Factor::planned()
        .filter(|factor| *factor != Factor::Scheduling)
        .filter(move |factor| !is_held(*factor) || (*factor == Factor::Time && clock_runs))
        .chain(tools_changed.then_some(Factor::Toolchain))
}

/// Whether each flaky difference is only in digits, as in "took 13.2 ms".
fn may_be_durations(diagnosis: &Diagnosis) -> bool {
    let is_digit = |character: char| character.is_ascii_digit() || character == '.';
    let is_duration = |root: &Difference| {
        let (Some(a), Some(b)) = (&root.a.text, &root.b.text) else { return false };
        root.cause == Cause::Content && a.replace(is_digit, "") == b.replace(is_digit, "")
    };
    let roots = diagnosis.comparisons.iter().flat_map(|compared| compared.comparison.roots());
    let flaky: Vec<_> = roots.filter(|root| diagnosis.flaky.contains(&DiffKey::of(root))).collect();
    !flaky.is_empty() && flaky.into_iter().all(is_duration)
}

fn of_toolchain(tasks: &TaskCache, toolchain_runs: &ToolchainRuns, factor: Factor) -> FactorFinding {
    let ToolchainRuns { spec, baseline, diagnosis, .. } = toolchain_runs;
    let runs: Vec<_> = tasks.runs_of(&spec.toolchain.name).collect();
    if factor == Factor::Scheduling && diagnosis.flaky.iter().any(|diff| *diff != DiffKey::Failure) {
        return scheduling_of_flaky_build(toolchain_runs, tried(baseline, &runs, factor));
    }
    let diffs: Vec<_> =
        diagnosis.blamed.iter().filter(|(_, set)| set.contains(&factor)).map(|(diff, _)| diff).collect();
    let (harmless, tried) = (tried(baseline, &diagnosis.equal_runs, factor), tried(baseline, &runs, factor));
    if !diffs.is_empty() {
        let reason = match factor {
            Factor::Host => host_contrast(baseline, &runs),
            _ => None,
        };
        let breaks = diffs.contains(&&DiffKey::Failure).then(|| "the build fails when it is varied".to_owned());
        return FactorFinding { effect: Effect::Matters, tried, reason: breaks.or(reason) };
    }
    if spec.recipe.vary.skip.contains(&factor) {
        return FactorFinding { effect: Effect::Skipped, tried: Vec::new(), reason: None };
    }
    if let Some(variable) = pinning_variable(&spec.toolchain.env, factor) {
        return FactorFinding {
            effect: Effect::Pinned,
            tried: Vec::new(),
            reason: Some(format!("the recipe sets {variable}")),
        };
    }
    let obstacle = if factor == Factor::Host { None } else { gaps::why_not_varied(toolchain_runs, factor) };
    match obstacle.or_else(|| gaps::untested_work(toolchain_runs).map(|_| UNTESTED_WORK.into())) {
        Some(reason) => not_tested(&reason),
        _ if factor == Factor::Host && diagnosis.comparisons.iter().any(is_between_held_runs) => FactorFinding {
            tried,
            ..not_tested("held runs on two hosts gave different bytes, which could not be repeated")
        },
        _ if tried.len() < 2 && factor == Factor::Host => not_tested("only one host that can build this is online"),
        _ if !diagnosis.unexplained.is_empty() => FactorFinding { tried, ..not_tested(unexplained(toolchain_runs)) },
        _ if diagnosis.cleared.contains(&factor) && harmless.len() > 1 => {
            FactorFinding { effect: Effect::NoEffect, tried: harmless, reason: None }
        }
        _ => not_tested("no run showed what it does apart from the factors that matter"),
    }
}

fn is_between_held_runs(compared: &Compared) -> bool {
    let [a, b] = compared.runs;
    a.host() != b.host() && a.varied().is_empty() && b.varied().is_empty()
}

fn scheduling_of_flaky_build(toolchain_runs: &ToolchainRuns, tried: Vec<String>) -> FactorFinding {
    if is_flakiness_a_race(toolchain_runs) {
        return FactorFinding { effect: Effect::Matters, tried, reason: None };
    }
    not_tested(&match list(unheld(toolchain_runs)) {
        unheld if unheld.is_empty() => {
            "the bytes differ with nothing varied, in a step that ran nothing in parallel".into()
        }
        unheld => format!("the bytes differ with nothing varied, but {unheld} could not be held"),
    })
}

fn unexplained(toolchain_runs: &ToolchainRuns) -> &'static str {
    if toolchain_runs.spec.recipe.verdict_only { "only the verdict was asked for" } else { UNEXPLAINED }
}

fn toolchain(tasks: &TaskCache, initial_runs: &InitialRuns) -> FactorFinding {
    if initial_runs.toolchains.len() < 2 {
        return not_tested("the recipe has one toolchain");
    }
    if tasks.recipe.expect.is_none() {
        return not_tested("each toolchain is compared only with itself, unless `expect = \"same-across-toolchains\"`");
    }
    let tried =
        initial_runs.toolchains.iter().map(|toolchain_runs| toolchain_runs.spec.toolchain.name.clone()).collect();
    if initial_runs.across.is_empty() {
        return FactorFinding { effect: Effect::NoEffect, tried, reason: None };
    }
    if toolchain_diffs(initial_runs).is_empty() {
        return FactorFinding { tried, ..not_tested(UNEXPLAINED) };
    }
    let varied_between = initial_runs.across.iter().any(|compared| compared.runs[0].host() != compared.runs[1].host());
    let by_host = varied_between.then_some("no host has both toolchains, so each is counted together with its host");
    let by_prepare = tasks.recipe.prepare.as_ref().map(|_| "each is counted together with its own run of `prepare`");
    FactorFinding { effect: Effect::Matters, tried, reason: by_host.or(by_prepare).map(String::from) }
}

/// The values that the factor really had, the baseline's first.
fn tried(baseline: &CompletedTask, runs: &[&CompletedTask], factor: Factor) -> Vec<String> {
    let value = |run: &CompletedTask| match factor {
        Factor::Host => Some(run.host().to_owned()),
        _ => run.plan().filter(|_| run.controls(factor)).map(|plan| plan.describe(factor, &run.machine)),
    };
    let varying = runs.iter().copied().filter(|run| factor == Factor::Host || run.varied().contains(&factor));
    distinct([baseline].into_iter().chain(varying).filter_map(value))
}

fn host_contrast(baseline: &CompletedTask, runs: &[&CompletedTask]) -> Option<String> {
    let ours = &baseline.machine;
    let contrasts = runs.iter().map(|run| &run.machine).filter(|theirs| theirs.host != ours.host).flat_map(|theirs| {
        let tools = ours.differing_tools(theirs).map(|(name, ours, theirs)| format!("{name} ({ours}; {theirs})"));
        let kernel = (ours.kernel != theirs.kernel).then(|| format!("kernel ({}; {})", ours.kernel, theirs.kernel));
        let cpus = (ours.cpus != theirs.cpus).then(|| format!("processors ({}; {})", ours.cpus, theirs.cpus));
        tools.chain(kernel).chain(cpus)
    });
    let contrasts = distinct(contrasts);
    (!contrasts.is_empty()).then(|| format!("the hosts differ in {}", contrasts.join(", ")))
}

fn merged(findings: impl Iterator<Item = FactorFinding>) -> FactorFinding {
    let merge = |a: FactorFinding, b: FactorFinding| match a.effect.cmp(&b.effect) {
        std::cmp::Ordering::Less => b,
        std::cmp::Ordering::Greater => a,
        std::cmp::Ordering::Equal => FactorFinding { tried: distinct(a.tried.into_iter().chain(b.tried)), ..a },
    };
    findings.reduce(merge).unwrap_or_else(|| not_tested("nothing was built"))
}

fn distinct(values: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    values.filter(|value| seen.insert(value.clone())).collect()
}

fn not_tested(reason: &str) -> FactorFinding {
    FactorFinding { effect: Effect::NotTested, tried: Vec::new(), reason: Some(reason.into()) }
}
