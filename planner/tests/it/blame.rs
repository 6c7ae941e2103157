use samebits_model::factor::Factor;
use samebits_model::plan::Plan;
use samebits_model::report::{Effect, Report, Verdict};
use samebits_planner::CheckState;

use crate::simulation::{Output, machine, run_to_end, state};

fn on_one_host(extra: &str, mut build: impl FnMut(&Plan) -> Output) -> Report {
    run_to_end(state(extra, vec![machine("one")]), |plan, _| build(plan))
}

fn blamed(report: &Report) -> Vec<Factor> {
    report.factors_with(Effect::Matters).collect()
}

#[test]
fn two_factors_are_found_and_the_rest_cleared() {
    // A race clears no other factor.
    let factors = || Factor::planned().filter(|factor| *factor != Factor::Scheduling);
    for (index, first) in factors().enumerate() {
        for second in factors().skip(index + 1).step_by(3) {
            let report = on_one_host("", |plan| Some(vec![plan.varies(first).into(), plan.varies(second).into()]));
            assert_eq!(blamed(&report), [first, second]);
            assert_eq!(report.roots().map(|root| root.factors.clone()).collect::<Vec<_>>(), [[first], [second]]);
            assert_eq!(report.factors_with(Effect::NotTested).collect::<Vec<_>>(), [Factor::Toolchain, Factor::Host]);
        }
    }
}

#[test]
fn factors_that_matter_only_together_are_found() {
    for pair in [[Factor::Time, Factor::Heap], [Factor::Home, Factor::User]] {
        let report = on_one_host("", |plan| Some(vec![pair.iter().all(|factor| plan.varies(*factor)).into()]));
        assert_eq!(blamed(&report), pair);
    }
}

#[test]
fn a_factor_is_found_behind_noise_and_behind_a_failure() {
    let mut counter = 0;
    let noisy = on_one_host("", |plan| {
        counter += 1;
        Some(vec![counter, plan.varies(Factor::Umask).into()])
    });
    assert_eq!(blamed(&noisy), [Factor::Umask, Factor::Scheduling]);

    let broken = on_one_host("", |plan| (!plan.varies(Factor::Locale)).then(|| vec![plan.varies(Factor::Home).into()]));
    assert_eq!(
        (broken.verdict, blamed(&broken)),
        (Some(Verdict::Nondeterministic), vec![Factor::Locale, Factor::Home])
    );
}

#[test]
fn noise_is_not_put_down_to_scheduling_while_a_factor_goes_unheld() {
    let mut unable = machine("one");
    unable.untestable.insert(Factor::Time, "no clock".into());
    let mut clock = 0;
    let report = run_to_end(state("", vec![unable]), |_, _| {
        clock += 1;
        Some(vec![clock])
    });
    assert_eq!(report.verdict, Some(Verdict::Nondeterministic));
    assert_eq!(report.factors_with(Effect::NotTested).count(), Factor::all().count());
}

#[test]
fn a_coin_toss_is_seldom_blamed_on_a_factor() {
    let (mut noticed, mut wrong) = (0, 0);
    for seed in 0..300 {
        let mut coin = fastrand::Rng::with_seed(seed);
        let report = on_one_host("", |_| Some(vec![coin.bool().into()]));
        noticed += usize::from(report.verdict == Some(Verdict::Nondeterministic));
        wrong += usize::from(blamed(&report).iter().any(|factor| *factor != Factor::Scheduling));
    }
    assert!(noticed > 120 && wrong * 100 < noticed, "{wrong} wrong of {noticed}");
}

#[test]
fn fifty_runs_with_two_outcomes_cost_one_comparison() {
    let mut state = state("runs = 50", vec![machine("one")]);
    while crate::simulation::step(&mut state, &mut |plan, _| Some(vec![plan.varies(Factor::Pid).into()])).is_none() {}
    assert_eq!(state.done.iter().filter(|task| task.key.contains("/compare/")).count(), 1);
}

#[test]
fn a_waiver_covers_its_own_place_until_its_day() {
    let build = |plan: &Plan| Some(vec![plan.varies(Factor::Home).into(), plan.varies(Factor::User).into()]);
    let waived = |waiver: &str| {
        let report = on_one_host(&format!("allow = [{{ reason = 'known', {waiver} }}]"), build);
        assert_eq!(report.verdict, Some(Verdict::Nondeterministic));
        (report.waived.len(), report.is_waived())
    };
    assert_eq!(waived("location = ['file*'], until = 2027-01-15"), (2, true));
    assert_eq!(waived("location = ['file*'], until = 2027-01-14"), (0, false));
    assert_eq!(waived("location = ['file*'], cause = 'timestamp'"), (0, false));
    assert_eq!(waived("location = ['file1']"), (1, false));
}

#[test]
fn a_factor_that_mattered_last_time_is_tried_first() {
    let runs = |known_factors| {
        let state = CheckState { known_factors, ..state("", vec![machine("one")]) };
        let report = run_to_end(state, |plan, _| Some(vec![plan.varies(Factor::Umask).into()]));
        assert_eq!(blamed(&report), [Factor::Umask]);
        report.runs
    };
    let (informed, misled) = (runs(vec![Factor::Umask]), runs(vec![Factor::Time]));
    assert!(informed[2..5].iter().any(|run| run.varied == [Factor::Umask]) && informed.len() < misled.len());
}

#[test]
fn a_baseline_that_fails_by_chance_leaves_no_factor_untested() {
    let mut builds = 0;
    let report = on_one_host("", |plan| {
        builds += 1;
        (builds > 1).then(|| vec![plan.varies(Factor::Time).into()])
    });
    assert_eq!(blamed(&report), [Factor::Time]);
    assert_eq!(report.warnings[0], "The baseline failed once, and built when it was repeated.");
}

#[test]
fn a_factor_is_cleared_only_for_values_that_were_seen_to_change_nothing() {
    let report = on_one_host("runs = 5", |plan| Some(vec![plan.varies(Factor::Umask).into()]));
    assert_eq!(report.factors[&Factor::Hostname].tried, ["alder", "birch-22"]);
}
