//! From a fault to its step and its fix.

use samebits_model::factor::Factor;
use samebits_model::report::{Effect, Report};
use samebits_model::task::Script;

use crate::simulation::{machine, state};
use crate::traced::{Fidelity, TracedBuild};

fn check(extra: &str, fidelity: Fidelity, losses: &[&str], mut build: impl FnMut(&Script) -> Vec<u64>) -> Report {
    let losses = losses.iter().map(ToString::to_string).collect();
    TracedBuild { build: &mut build, fidelity, losses }.check(state(extra, vec![machine("one")]))
}

/// The second file depends on the factor, unless the variable is set.
fn cured_by(factor: Factor, variable: &'static str) -> impl FnMut(&Script) -> Vec<u64> {
    move |script| vec![0, (script.plan.varies(factor) && !script.env.contains_key(variable)).into()]
}

#[test]
fn a_steady_fault_takes_five_full_builds_with_its_verified_fix() {
    let report = check("", Fidelity::Faithful, &[], cured_by(Factor::Timezone, "TZ"));
    assert_eq!((&*report.steps[0].wrote, &report.steps[0].factors[..]), ("file1", &[Factor::Timezone][..]));
    assert_eq!((report.runs.len(), report.fixes[0].verified, &report.warnings[..]), (5, true, &[][..]));
    assert!(report.step_runs.iter().any(|run| run.varied == [Factor::Timezone] && run.differing == 1));
}

#[test]
fn steps_that_do_not_behave_like_the_build_give_way_to_full_builds() {
    for (fidelity, why) in [
        (Fidelity::Broken, "gave other bytes outside the build"),
        (Fidelity::BlindTo(Factor::Timezone), "did not show the difference in file1"),
        (Fidelity::NoisyWith(Factor::Umask), "also changed file2"),
    ] {
        let report = check("", fidelity, &[], cured_by(Factor::Timezone, "TZ"));
        assert_eq!(Vec::from_iter(report.factors_with(Effect::Matters)), [Factor::Timezone], "{fidelity:?}");
        assert!(report.fixes[0].verified && report.runs.len() > 5, "{fidelity:?}");
        assert!(report.warnings.iter().any(|warning| warning.contains(why)), "{:?}", report.warnings);
    }
}

#[test]
fn a_patch_that_does_not_cure_or_that_loses_something_is_not_offered() {
    let useless = check("", Fidelity::Faithful, &[], cured_by(Factor::Timezone, "OTHER"));
    let harmful = check("", Fidelity::Faithful, &["it loses main"], cured_by(Factor::Timezone, "TZ"));
    let by_builds = check("", Fidelity::Broken, &[], cured_by(Factor::Timezone, "OTHER"));
    assert_eq!(useless.runs.len(), 2);
    for (report, why) in [
        (useless, "TZ for python3 was tried in step runs"),
        (by_builds, "still differs in file1"),
        (harmful, "it loses main"),
    ] {
        assert!(report.fixes.is_empty() && report.warnings.concat().contains(why), "{:?}", report.warnings);
    }
}

#[test]
fn step_runs_rule_out_chance_in_a_proof_and_catch_a_patch_that_was_lucky() {
    let cured = check("", Fidelity::Faithful, &[], cured_by(Factor::Random, "PYTHONHASHSEED"));
    assert!(cured.runs.len() == 5 && cured.fixes[0].verified && cured.fixes[0].evidence.contains("3 re-runs"));

    let lucky = check("", Fidelity::Faithful, &[], |script| {
        let shows_in = if script.env.is_empty() { 0 } else { 3 };
        vec![(script.plan.varies(Factor::Random) && script.plan.round == shows_in).into()]
    });
    assert!(lucky.verified_fix().is_none());
}

#[test]
fn the_verdict_alone_takes_two_builds_and_nothing_else() {
    let report = check("verdict_only = true", Fidelity::Faithful, &[], cured_by(Factor::Timezone, "TZ"));
    assert_eq!((report.runs.len(), report.step_runs.len(), report.roots().count()), (2, 0, 1));
    assert_eq!(report.summary, "Nondeterministic: the bytes differ. No factor was searched for.");
}
