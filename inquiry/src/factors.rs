//! Says of every factor what was learnt. Nothing passes by not being tested.

use std::collections::{BTreeMap, BTreeSet};

use samebits_model::factor::Factor;
use samebits_model::recipe::pinning_variable;
use samebits_model::report::{Effect, FactorFinding};
use samebits_model::text::list;

use crate::coverage;
use crate::evidence::Done;
use crate::lab::Lab;
use crate::site::{Site, Sites};
use crate::survey::{Series, Survey};

const UNTESTED_WORK: &str = "part of the build ran where no factor is varied";
const UNEXPLAINED: &str = "a difference is still unexplained, and this factor may have a share in it";

pub fn findings(lab: &Lab, survey: &Survey, has_ended: bool) -> BTreeMap<Factor, FactorFinding> {
    let finding = |factor| {
        if survey.failure.is_some() || survey.series.is_empty() {
            return not_tested(if has_ended { "the build failed" } else { "the check has not ended" });
        }
        let found = match factor {
            Factor::Toolchain => toolchain(lab, survey),
            _ => merged(survey.series.iter().map(|series| of_series(lab, series, factor))),
        };
        match found.effect {
            Effect::NoEffect | Effect::NotTested if !has_ended => not_tested("the check has not ended"),
            _ => found,
        }
    };
    Factor::all().map(|factor| (factor, finding(factor))).collect()
}

/// The sites at which the toolchains' baselines differ, less those that may differ for no reason of the toolchain's.
pub fn toolchain_sites(survey: &Survey) -> Sites {
    let is_steady = |site: &Site| survey.series.iter().all(|series| !series.diagnosis.unexplained.contains(site));
    survey.across.iter().flat_map(|compared| Site::all_in(compared.comparison)).filter(is_steady).collect()
}

/// Whether runs that differ with nothing varied can be put down to scheduling, because all else was really held.
pub fn holds_everything(series: &Series) -> bool {
    unheld(series).next().is_none()
}

fn unheld<'a>(series: &'a Series) -> impl Iterator<Item = Factor> + 'a {
    let coverage = &series.baseline.result.coverage;
    let clock_runs = series.baseline.plan().is_some_and(|plan| plan.clock_runs())
        || (coverage.clock_ran && series.diagnosis.unsteady.iter().any(Site::may_hold_a_time));
    let is_held = move |factor| series.baseline.controls(factor) && coverage.gap_in(factor).is_none();
    // Two workers can share a host and not a PATH, and a host can be upgraded during a check.
    let has_other_tools =
        |[a, b]: [&Done; 2]| a.host() == b.host() && a.machine.differing_tools(&b.machine).next().is_some();
    let tools_changed = series.diagnosis.comparisons.iter().any(|compared| has_other_tools(compared.runs));
    Factor::planned()
        .filter(move |factor| !is_held(*factor) || (*factor == Factor::Time && clock_runs))
        .chain(tools_changed.then_some(Factor::Toolchain))
}

fn of_series(lab: &Lab, series: &Series, factor: Factor) -> FactorFinding {
    let Series { builder, baseline, diagnosis, .. } = series;
    if factor == Factor::Scheduling {
        return scheduling(series);
    }
    let runs: Vec<_> = lab.runs_of(&builder.toolchain.name).collect();
    let sites: Vec<_> =
        diagnosis.blamed.iter().filter(|(_, set)| set.contains(&factor)).map(|(site, _)| site).collect();
    let (harmless, tried) = (tried(baseline, &diagnosis.quiet, factor), tried(baseline, &runs, factor));
    if !sites.is_empty() {
        let reason = match factor {
            Factor::Host => host_contrast(baseline, &runs),
            _ => None,
        };
        let breaks = sites.contains(&&Site::Failure).then(|| "the build fails when it is varied".to_owned());
        return FactorFinding { effect: Effect::Matters, tried, reason: breaks.or(reason) };
    }
    if builder.recipe.vary.skip.contains(&factor) {
        return FactorFinding { effect: Effect::Skipped, tried: Vec::new(), reason: None };
    }
    if let Some(variable) = pinning_variable(&builder.toolchain.env, factor) {
        return FactorFinding {
            effect: Effect::Pinned,
            tried: Vec::new(),
            reason: Some(format!("the recipe sets {variable}")),
        };
    }
    let obstacle = if factor == Factor::Host { None } else { coverage::why_not_varied(series, factor) };
    match obstacle.or_else(|| coverage::untested_work(series).map(|_| UNTESTED_WORK.into())) {
        Some(reason) => not_tested(&reason),
        _ if tried.len() < 2 && factor == Factor::Host => not_tested("only one host that can build this is online"),
        _ if !diagnosis.unexplained.is_empty() => FactorFinding { tried, ..not_tested(UNEXPLAINED) },
        _ if diagnosis.cleared.contains(&factor) && harmless.len() > 1 => {
            FactorFinding { effect: Effect::NoEffect, tried: harmless, reason: None }
        }
        _ => not_tested("no run showed what it does apart from the factors that matter"),
    }
}

fn scheduling(series: &Series) -> FactorFinding {
    let with = |effect| FactorFinding { effect, tried: Vec::new(), reason: None };
    let diagnosis = &series.diagnosis;
    if series.uses_daemon() {
        return not_tested(UNTESTED_WORK);
    }
    if diagnosis.unsteady.iter().any(|site| *site != Site::Failure) {
        if holds_everything(series) {
            return with(Effect::Matters);
        }
        let unheld = list(unheld(series));
        return not_tested(&format!("the bytes differ with nothing varied, but {unheld} could not be held"));
    }
    if diagnosis.unexplained.is_empty() { with(Effect::NoEffect) } else { not_tested(UNEXPLAINED) }
}

fn toolchain(lab: &Lab, survey: &Survey) -> FactorFinding {
    if survey.series.len() < 2 {
        return not_tested("the recipe has one toolchain");
    }
    if lab.evidence.recipe.expect.is_none() {
        return not_tested("each toolchain is compared only with itself, unless `expect = \"same-across-toolchains\"`");
    }
    let tried = survey.series.iter().map(|series| series.builder.toolchain.name.clone()).collect();
    if survey.across.is_empty() {
        return FactorFinding { effect: Effect::NoEffect, tried, reason: None };
    }
    if toolchain_sites(survey).is_empty() {
        return FactorFinding { tried, ..not_tested(UNEXPLAINED) };
    }
    let apart = survey.across.iter().any(|compared| compared.runs[0].host() != compared.runs[1].host());
    let by_host = apart.then_some("no host has both toolchains, so each is counted together with its host");
    let by_prepare =
        lab.evidence.recipe.prepare.as_ref().map(|_| "each is counted together with its own run of `prepare`");
    FactorFinding { effect: Effect::Matters, tried, reason: by_host.or(by_prepare).map(String::from) }
}

/// The values that the factor really had, the baseline's first.
fn tried(baseline: &Done, runs: &[&Done], factor: Factor) -> Vec<String> {
    let value = |run: &Done| match factor {
        Factor::Host => Some(run.host().to_owned()),
        _ => run.plan().filter(|_| run.controls(factor)).map(|plan| plan.describe(factor, &run.machine)),
    };
    let varying = runs.iter().copied().filter(|run| factor == Factor::Host || run.varied().contains(&factor));
    distinct([baseline].into_iter().chain(varying).filter_map(value))
}

fn host_contrast(baseline: &Done, runs: &[&Done]) -> Option<String> {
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
