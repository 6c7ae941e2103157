use samebits_model::factor::Factor;
use samebits_model::machine::Machine;
use samebits_model::plan::Plan;
use samebits_model::report::{Effect, Report};

use crate::simulation::{evidence, inquire, machine, step};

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
    let steady = |extra| inquire(evidence(extra, fleet()), |_, _| Some(vec![0]));
    assert_eq!(hosts(&steady("")), ["first", "twin"]);
    assert_eq!(hosts(&steady("hosts = 3")), ["first", "newer", "twin"]);
    assert_eq!(hosts(&steady("vary.skip = ['host']")), ["first", "first"]);
}

#[test]
fn the_host_is_told_apart_from_the_plan() {
    let fleet = vec![machine("one"), machine("two")];
    let report = inquire(evidence("", fleet), |plan, machine| {
        Some(vec![(machine.host == "two").into(), plan.varies(Factor::Umask).into()])
    });
    assert_eq!(report.roots().map(|root| root.factors.clone()).collect::<Vec<_>>(), [[Factor::Host], [Factor::Umask]]);
}

#[test]
fn the_diagnosis_moves_when_its_host_leaves() {
    let mut build = |plan: &Plan, _: &Machine| Some(vec![plan.varies(Factor::Umask).into()]);
    for steps in 2..10 {
        let mut evidence = evidence("", vec![machine("one"), machine("two")]);
        (0..steps).for_each(|_| drop(step(&mut evidence, &mut build)));
        evidence.fleet.remove(0);
        assert_eq!(
            inquire(evidence, build).factors_with(Effect::Matters).collect::<Vec<_>>(),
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
        let report = inquire(evidence("runs = 3", fleet), |plan, machine| Some(vec![plan.cpus(machine.cpus).into()]));
        assert_eq!(report.factors_with(Effect::Matters).collect::<Vec<_>>(), blamed, "{small} is small");
    }
}

#[test]
fn tools_that_change_under_one_host_name_are_not_taken_for_a_race() {
    let with_compiler = |version: &str| Machine { tools: [("cc".into(), version.into())].into(), ..machine("one") };
    let mut evidence = evidence("", vec![with_compiler("old")]);
    let report = loop {
        if let Some(report) = step(&mut evidence, &mut |_, machine| Some(vec![(machine.tools["cc"] == "new").into()])) {
            break report;
        }
        if evidence.done.len() == 2 {
            evidence.fleet = vec![with_compiler("new")];
        }
    };
    let scheduling = &report.factors[&Factor::Scheduling];
    assert_eq!(
        scheduling.reason.as_deref(),
        Some("the bytes differ with nothing varied, but toolchain could not be held")
    );
}
