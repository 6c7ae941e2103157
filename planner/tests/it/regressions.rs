use samebits_model::difference::{Cause, Difference};
use samebits_model::factor::Factor;
use samebits_model::ids::CheckId;
use samebits_model::section::{Place, PlaceKind};
use samebits_planner::regressions::{BranchState, fingerprint};

use crate::simulation::{machine, run_to_end, state};

/// Takes in a check whose files depend on these factors, and returns how many regressions, and whether it recovered.
fn update(
    branch: &mut BranchState,
    position: CheckId,
    faults: [bool; 2],
    extra: &str,
    trunk: Option<&BranchState>,
) -> (usize, bool) {
    let state = state(extra, vec![machine("one")]);
    let recipe = state.job.recipe().unwrap().clone();
    let factors = [Factor::Home, Factor::Timezone];
    let report = run_to_end(state, |plan, _| {
        Some((0..2).map(|file| (faults[file] && plan.varies(factors[file])).into()).collect())
    });
    let news = branch.update(position, &recipe, &report, trunk);
    (news.regressions.len(), news.has_recovered)
}

#[test]
fn each_fault_is_news_once_and_recovery_takes_full_coverage() {
    let mut branch = BranchState::default();
    let history = [
        ([true, false], "", (1, false)),
        ([true, false], "", (0, false)),
        ([true, true], "", (1, false)),
        ([true, true], "vary.skip = ['home', 'timezone']", (0, false)),
        ([true, true], "env.HOME = '/h'\nvary.skip = ['timezone']", (0, false)),
        ([true, true], "", (0, false)),
        ([true, true], "allow = [{ location = ['*'], reason = 'known' }]", (0, false)),
        ([false, true], "env.TZ = 'UTC'", (0, true)),
        ([false, false], "", (0, false)),
        ([true, false], "", (1, false)),
        ([true, true], "vary.skip = ['home']", (1, false)),
        ([true, false], "vary.skip = ['home']", (0, true)),
    ];
    for (step, (faults, extra, expected)) in history.into_iter().enumerate() {
        assert_eq!(update(&mut branch, CheckId::generate(), faults, extra, None), expected, "step {step}");
    }
}

#[test]
fn a_pass_clears_a_fault_unless_it_missed_a_factor_that_the_recipe_asks_for() {
    let mut branch = BranchState::default();
    update(&mut branch, CheckId::generate(), [true, true], "", None);
    for (extra, untested) in
        [("", &[][..]), ("vary.skip = ['home']", &[]), ("env.TZ = 'UTC'", &[]), ("env.HOME = '/h'", &[Factor::Home])]
    {
        let state = state(extra, vec![machine("one")]);
        let recipe = state.job.recipe().unwrap().clone();
        let report = run_to_end(state, |_, _| Some(vec![0, 0]));
        assert_eq!(branch.untested_by(&recipe, &report), untested, "{extra}");
    }
}

#[test]
fn a_late_check_and_a_fault_from_the_trunk_are_no_news() {
    let (mut trunk, older, newer) = (BranchState::default(), CheckId::generate(), CheckId::generate());
    assert_eq!(update(&mut trunk, newer, [true, false], "", None), (1, false));
    assert_eq!(update(&mut trunk, older, [false, false], "", None), (0, false));
    assert_eq!(update(&mut BranchState::default(), CheckId::generate(), [true, true], "", Some(&trunk)), (1, false));
}

#[test]
fn a_fingerprint_survives_a_new_version_but_not_a_new_cause() {
    let of = |artifact, section, cause| {
        let location = vec![Place::new(PlaceKind::Artifact, artifact), Place::new(PlaceKind::Section, section)];
        fingerprint(&Difference::root(cause, location, "a", "b"))
    };
    let known = of("dist/tally-1.2.so", ".rodata", Cause::Path);
    assert_eq!(known, of("dist/tally-1.10rc1-3f9a0c1.so", ".rodata.str1.8", Cause::Path));
    for other in [
        of("dist/tally-1.2-arm64.so", ".rodata", Cause::Path),
        of("dist/tally-1.2.so", ".text", Cause::Path),
        of("dist/tally-1.2.so", ".rodata", Cause::Timestamp),
    ] {
        assert_ne!(known, other);
    }
}
