//! Bisections of simulated histories, whose first bad commit is known.

use samebits_model::digest::Digest;
use samebits_model::study::{Bisection, BisectionAnswer, BisectionReport, Commit, Study, UploadedRepository};
use samebits_model::task::{Failure, Outcome, Snapshot, Work};
use samebits_planner::advance;

use crate::simulation::{artifact, finish, machine, snapshot, state};

const COMMITS: usize = 64;

/// Also gives how many times it had to wait for a batch of tasks.
fn bisect(seed: u64, rate: f64, first_bad: usize, broken: &[usize], slots: usize) -> (BisectionReport, usize) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut state = state("", vec![machine("one")]);
    let repository = Some(UploadedRepository { upload: Digest::of("repository"), subdir: None });
    let bisection = Some(Bisection { confidence: 0.95, ..Bisection::between("good".into(), "bad".into()) });
    let study = Study { experiment: None, bisection, repository };
    (state.job, state.slots) = (samebits_planner::Job::of(state.job.recipe().unwrap().clone(), Some(study)), slots);
    let snapshots: Vec<_> = (0..COMMITS).map(|index| Digest::of(index.to_string())).collect();
    for batches in 0.. {
        let next = advance(&state);
        if next.tasks.is_empty() {
            return (next.report.bisection.unwrap(), batches);
        }
        for task in &next.tasks {
            let outcome = match &task.work {
                Work::History { .. } => {
                    let commit = |index: usize| Commit { id: index.to_string(), subject: String::new() };
                    Outcome::Listed { commits: (0..COMMITS).map(commit).collect() }
                }
                Work::Checkout { rev, .. } => Outcome::Snapshot(Snapshot { sha256: Digest::of(rev), ..snapshot() }),
                Work::Build { script, .. } => {
                    match snapshots.iter().position(|known| *known == script.snapshot).unwrap() {
                        index if broken.contains(&index) => Outcome::Failed(Failure::new("it does not build")),
                        index => {
                            let shows = index >= first_bad && random.f64() < rate;
                            Outcome::Built { artifacts: vec![artifact((0, &if shows { random.u64(1..) } else { 0 }))] }
                        }
                    }
                }
                other => unreachable!("no bisection would {other}"),
            };
            finish(&mut state, task, machine("one"), outcome);
        }
    }
    unreachable!()
}

#[test]
fn an_answer_is_right_about_as_often_as_its_confidence_says() {
    let histories: u64 = std::env::var("SIMULATED_HISTORIES").map_or(40, |count| count.parse().unwrap());
    let (mut wrong, mut runs) = (0, 0);
    for seed in 0..histories {
        let mut random = fastrand::Rng::with_seed(seed);
        let (first_bad, broken) = (random.usize(1..COMMITS), [(); 2].map(|()| random.usize(1..COMMITS - 1)));
        let (report, _) = bisect(seed, [0.2, 0.3, 0.5, 1.0][seed as usize % 4], first_bad, &broken, 4);
        assert!(
            report.answer == Some(BisectionAnswer::Found) && report.confidence.unwrap() >= 0.95,
            "{seed}: {:?}",
            report.answer
        );
        wrong += u64::from(!report.first_bad.contains(&first_bad.to_string()));
        runs += report.commits.iter().map(|commit| commit.runs.len() as u64).sum::<u64>();
    }
    println!("{wrong} of {histories} wrong, with {} runs in the mean", runs / histories);
    assert!(wrong * 10 <= histories, "{wrong} of {histories}");
}

#[test]
fn more_workers_shorten_the_search() {
    let [alone, request_all] =
        [1, 8].map(|slots| (0..4).map(|seed| bisect(seed, 0.3, 20, &[], slots).1).sum::<usize>());
    assert!(request_all * 2 < alone, "{request_all} batches against {alone}");
}

#[test]
fn a_good_end_that_is_bad_now_and_then_is_found_out() {
    assert_eq!(bisect(1, 0.3, 0, &[], 2).0.answer, Some(BisectionAnswer::GoodEndIsBad));
}
