use samebits_model::factor::Factor;
use samebits_model::machine::Machine;
use samebits_model::plan::Plan;
use samebits_model::report::{Effect, Report};

use crate::simulation::{machine, run_to_end, state, step};

fn hosts(report: &Report) -> Vec<&str> {
    let mut hosts: Vec<_> = report.runs.iter().map(|run| run.host.as_str()).collect();
    hosts.sort();
    hosts
}

#[test]
fn the_second_run_goes_to_another_host_that_is_alike() {
    let fleet = || {
        let newer = Machine { tools: [("cc".into(), "14".into())].into(), ..machine("newer") };
        vec![machine("first"), Machine { architecture: "aarch64".into(), ..machine("arm") }, newer, machine("twin")]
    };
    let steady = |extra| run_to_end(state(extra, fleet()), |_, _| Some(vec![0]));
    assert_eq!(hosts(&steady("")), ["first", "twin"]);
    assert_eq!(hosts(&steady("hosts = 3")), ["first", "newer", "twin"]);
    assert_eq!(hosts(&steady("vary.skip = ['host']")), ["first", "first"]);
}

#[test]
fn the_host_is_told_apart_from_the_plan() {
    let fleet = vec![machine("one"), machine("two")];
    let report = run_to_end(state("", fleet), |plan, machine| {
        Some(vec![(machine.host == "two").into(), plan.varies(Factor::Umask).into()])
    });
    assert_eq!(report.roots().map(|root| root.factors.clone()).collect::<Vec<_>>(), [[Factor::Host], [Factor::Umask]]);
}

#[test]
fn the_diagnosis_moves_when_its_host_leaves() {
    let mut build = |plan: &Plan, _: &Machine| Some(vec![plan.varies(Factor::Umask).into()]);
    for steps in 2..10 {
        let mut state = state("", vec![machine("one"), machine("two")]);
        (0..steps).for_each(|_| drop(step(&mut state, &mut build)));
        state.fleet.remove(0);
        assert_eq!(
            run_to_end(state, build).factors_with(Effect::Matters).collect::<Vec<_>>(),
            [Factor::Umask],
            "after {steps} steps"
        );
    }
}

#[test]
fn a_smaller_host_does_not_hide_that_the_count_of_processors_matters() {
    // Where the small host gave the first difference, a held run is made there too, and it does differ.
    for (small, blamed) in [("two", &[Factor::Cpus][..]), ("three", &[Factor::Cpus, Factor::Host])] {
        let sized = |host| Machine { cpus: if host == small { 2 } else { 4 }, ..machine(host) };
        let fleet = ["one", "two", "three"].map(sized).into();
        let report = run_to_end(state("runs = 3", fleet), |plan, machine| Some(vec![plan.cpus(machine.cpus).into()]));
        assert_eq!(report.factors_with(Effect::Matters).collect::<Vec<_>>(), blamed, "{small} is small");
    }
}

#[test]
fn tools_that_change_under_one_host_name_are_not_taken_for_a_race() {
    let with_compiler = |version: &str| Machine { tools: [("cc".into(), version.into())].into(), ..machine("one") };
    let mut state = state("", vec![with_compiler("old")]);
    let report = loop {
        if let Some(report) = step(&mut state, &mut |_, machine| Some(vec![(machine.tools["cc"] == "new").into()])) {
            break report;
        }
        if state.done.len() == 2 {
            state.fleet = vec![with_compiler("new")];
        }
    };
    let scheduling = &report.factors[&Factor::Scheduling];
    assert_eq!(
        scheduling.reason.as_deref(),
        Some("the bytes differ with nothing varied, but toolchain could not be held")
    );
}

#[test]
fn a_finished_diagnosis_stands_when_its_host_leaves() {
    let mut build = |plan: &Plan, _: &Machine| Some(vec![plan.varies(Factor::Umask).into()]);
    let mut state = state("", vec![machine("one"), machine("two")]);
    while step(&mut state, &mut build).is_none() {}
    let runs = state.done.len();
    state.fleet.remove(0);
    let report = step(&mut state, &mut build).expect("it asks for further runs");
    assert_eq!(
        (report.factors_with(Effect::Matters).collect::<Vec<_>>(), state.done.len()),
        (vec![Factor::Umask], runs)
    );
}

#[test]
fn the_runs_on_a_host_that_left_do_not_use_up_the_budget() {
    let mut build = |plan: &Plan, _: &Machine| Some(vec![plan.varies(Factor::Umask).into()]);
    let fleet = || vec![machine("one"), machine("two")];
    let needed = run_to_end(state("", fleet()), build).runs.len() - 2;
    let mut state = state(&format!("budget.runs = {}", needed + 2), fleet());
    while state.done.iter().filter(|task| task.key.contains("/run/")).count() < needed - 2 {
        step(&mut state, &mut build);
    }
    state.fleet.remove(0);
    assert_eq!(run_to_end(state, build).factors_with(Effect::Matters).collect::<Vec<_>>(), [Factor::Umask]);
}

#[test]
fn held_runs_that_differ_between_hosts_are_reported_though_one_host_has_left() {
    let mut build = |_: &Plan, machine: &Machine| Some(vec![(machine.host == "two").into()]);
    let mut state = state("", vec![machine("one"), machine("two")]);
    (0..3).for_each(|_| drop(step(&mut state, &mut build)));
    state.fleet.remove(0);
    let report = run_to_end(state, build);
    assert!(
        report.factors[&Factor::Host]
            .reason
            .as_ref()
            .unwrap()
            .starts_with("held runs on two hosts gave different bytes")
    );
    assert_eq!(report.factors_with(Effect::NoEffect).count(), 0);
}

#[test]
fn a_move_to_a_host_that_cannot_hold_the_clock_blames_no_race() {
    let unsupervised = Machine {
        untestable: Factor::supervised().into_iter().map(|factor| (factor, "no".into())).collect(),
        ..machine("two")
    };
    let mut real_time = 0;
    let mut build = |plan: &Plan, machine: &Machine| {
        real_time += 1;
        Some(vec![if machine.controls(Factor::Time) { plan.time() as u64 } else { real_time }])
    };
    let mut state = state("", vec![machine("one")]);
    (0..3).for_each(|_| drop(step(&mut state, &mut build)));
    state.fleet = vec![unsupervised];
    assert_eq!(run_to_end(state, build).factors_with(Effect::Matters).count(), 0);
}
