//! Random hidden faults of seven kinds, isolated with full builds and with step runs. `SIMULATED_FAULTS` sets how many; the default is small enough for every test run.

use std::collections::BTreeSet;

use fastrand::Rng;
use samebits_model::factor::Factor;
use samebits_model::plan::Plan;
use samebits_model::report::{Effect, Report, Verdict};
use samebits_model::seeds::Schedule;

use crate::simulation::{machine, run_to_end, state};
use crate::traced::{Fidelity, TracedBuild};

const KINDS: [&str; 7] = ["single", "several", "joint", "leaking", "timing", "pointers", "rare"];

#[derive(Debug, Default)]
struct Tally {
    faults: usize,
    noticed: usize,
    exact: usize,
    innocent_blamed: usize,
    guilty_cleared: usize,
}

/// Returns the guilty factors, and the report.
fn simulate(kind: &str, has_steps: bool, rng: &mut Rng) -> (BTreeSet<Factor>, Report) {
    let mut factors: Vec<_> = Factor::planned().filter(|factor| *factor != Factor::Scheduling).collect();
    rng.shuffle(&mut factors);
    let swayable = [Factor::Random, Factor::Aslr, Factor::Heap];
    let fidelities = [
        Fidelity::Faithful,
        Fidelity::Faithful,
        Fidelity::Broken,
        Fidelity::BlindTo(factors[rng.usize(..3)]),
        Fidelity::NoisyWith(factors[5]),
    ];
    let fidelity = fidelities[rng.usize(..fidelities.len())];
    let check = |extra, build: &mut dyn FnMut(&Plan) -> Vec<u64>| {
        let state = state(extra, vec![machine("one")]);
        if !has_steps {
            return run_to_end(state, |plan, _| Some(build(plan)));
        }
        TracedBuild { build: &mut |script| build(&script.plan), fidelity, losses: Vec::new() }.check(state)
    };
    let differing = |plan: &Plan, set: &[Factor]| {
        (0..).zip(set).map(|(bit, factor)| u64::from(plan.varies(*factor)) << bit).sum::<u64>()
    };
    match kind {
        "single" => ([factors[0]].into(), check("", &mut |plan| vec![differing(plan, &factors[..1])])),
        // Two factors in one file, and a third in another.
        "several" => {
            factors.retain(|factor| !swayable.contains(factor) && *factor != Factor::Pid);
            (
                factors[..3].iter().copied().collect(),
                check("", &mut |plan| vec![differing(plan, &factors[..2]), differing(plan, &factors[2..3])]),
            )
        }
        "joint" => {
            factors.retain(|factor| *factor != Factor::Aslr);
            (
                factors[..2].iter().copied().collect(),
                check("", &mut |plan| vec![(differing(plan, &factors[..2]) == 3).into()]),
            )
        }
        // Another factor happens to change the guilty one's seed or addresses.
        "leaking" => {
            factors.retain(|factor| !swayable.contains(factor));
            let guilty = swayable[rng.usize(..3)];
            ([guilty].into(), check("", &mut |plan| vec![differing(plan, &[guilty, factors[0]])]))
        }
        // A race that another factor tips over, by changing only the timing. Either forced order may be the baseline's.
        "timing" => {
            let (tipping, other_order) =
                (factors[0], [Schedule::NewestFirst, Schedule::OldestFirst][rng.usize(..2)].clone());
            let mut build = |plan: &Plan| {
                let shows = plan.varies(tipping) || plan.seeds().schedule.is_some_and(|order| order == other_order);
                vec![shows.into()]
            };
            ([Factor::Scheduling].into(), check("", &mut build))
        }
        // The order of a few pointers, which the path's length changes too. Each seed of the heap gives one of 24 orders.
        "pointers" => {
            let salt = rng.u64(..);
            let mut build = |plan: &Plan| {
                let order = plan
                    .seeds()
                    .heap
                    .filter(|_| plan.round > 0)
                    .map_or(0, |seed| Rng::with_seed(seed ^ salt).u64(..24));
                vec![order + 100 * u64::from(plan.varies(Factor::BuildPath))]
            };
            ([Factor::Heap].into(), check("", &mut build))
        }
        _ => {
            let (guilty, rate, salt) = (
                [Factor::Aslr, Factor::Random, Factor::Scheduling][rng.usize(..3)],
                1.0 / f64::from(rng.u8(3..=10)),
                rng.u64(..),
            );
            let held_outcome = rng.f64() < rate;
            let mut build = |plan: &Plan| {
                let shows = match guilty {
                    Factor::Random => Rng::with_seed(plan.seeds().random ^ salt).f64() < rate,
                    Factor::Aslr if !plan.varies(guilty) => held_outcome,
                    Factor::Aslr if let Some(seed) = plan.seeds().addresses => Rng::with_seed(seed ^ salt).f64() < rate,
                    _ => rng.f64() < rate,
                };
                vec![shows.into()]
            };
            ([guilty].into(), check("runs = 30", &mut build))
        }
    }
}

#[test]
fn full_builds_blame_no_innocent_factor_for_a_steady_fault_and_seldom_one_for_a_rare_fault() {
    assert_right_blames(false);
}

#[test]
fn step_runs_blame_as_rightly_even_where_the_steps_do_not_behave_like_the_build() {
    assert_right_blames(true);
}

#[test]
fn the_path_is_not_blamed_for_pointers_whose_step_is_blind_to_the_heap() {
    // These seeds draw such a step.
    for seed in [831, 1202, 1391] {
        let (guilty, report) = simulate("pointers", true, &mut Rng::with_seed(seed));
        assert_eq!(BTreeSet::from_iter(report.factors_with(Effect::Matters)), guilty);
    }
}

fn assert_right_blames(has_steps: bool) {
    let count: u64 = std::env::var("SIMULATED_FAULTS").map_or(70, |count| count.parse().unwrap());
    let mut tallies: [Tally; 7] = Default::default();
    for seed in 0..count {
        let kind = seed as usize % KINDS.len();
        let (guilty, report) = simulate(KINDS[kind], has_steps, &mut Rng::with_seed(seed));
        let (blamed, tally): (BTreeSet<_>, _) = (report.factors_with(Effect::Matters).collect(), &mut tallies[kind]);
        let is_noticed = report.verdict == Some(Verdict::Nondeterministic);
        tally.faults += 1;
        tally.noticed += usize::from(is_noticed);
        tally.exact += usize::from(blamed == guilty);
        tally.innocent_blamed += usize::from(!blamed.is_subset(&guilty));
        tally.guilty_cleared +=
            usize::from(is_noticed && report.factors_with(Effect::NoEffect).any(|factor| guilty.contains(&factor)));
    }
    KINDS.iter().zip(&tallies).for_each(|(kind, tally)| println!("{kind}, steps {has_steps}: {tally:?}"));
    let [steady @ .., rare] = &tallies;
    assert!(steady.iter().all(|tally| tally.innocent_blamed == 0
        && tally.guilty_cleared == 0
        && tally.exact * 100 >= tally.faults * 95));
    assert!(
        rare.innocent_blamed * 100 < rare.faults
            && rare.guilty_cleared * 100 < rare.faults
            && rare.exact * 100 >= rare.noticed * 75
    );
}
