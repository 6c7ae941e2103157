//! A fleet that does tasks at once, for a build that is just a function.

use chrono::DateTime;
use samebits_model::artifact::Artifact;
use samebits_model::coverage::Coverage;
use samebits_model::difference::{Cause, Comparison, Difference};
use samebits_model::digest::Digest;
use samebits_model::ids::{CheckId, TaskId};
use samebits_model::machine::Machine;
use samebits_model::plan::Plan;
use samebits_model::recipe::{Recipe, Syntax};
use samebits_model::report::Report;
use samebits_model::section::{Place, PlaceKind};
use samebits_model::task::{Failure, Outcome, Snapshot, Task, TaskResult, Work};
use samebits_planner::{CheckState, CompletedTask, Job, advance};

/// A number for each of the build's files, or `None` if it fails.
pub type Output = Option<Vec<u64>>;

pub fn machine(host: &str) -> Machine {
    Machine { host: host.into(), cpus: 4, network: true, ..Machine::default() }
}

pub fn state(extra: &str, fleet: Vec<Machine>) -> CheckState {
    let recipe = format!("name = 'a'\nbuild = 'b'\nartifacts = ['*']\nsource.files = {{}}\n{extra}");
    CheckState {
        check: "00000000-0000-0000-0000-000000000001".parse::<CheckId>().unwrap(),
        created_at: DateTime::from_timestamp(1_800_000_000, 0).unwrap(),
        job: Job::Check { recipe: Recipe::parse(recipe.as_bytes(), Syntax::Toml).unwrap() },
        done: Vec::new(),
        slots: fleet.len(),
        fleet,
        known_factors: Vec::new(),
    }
}

pub fn run_to_end(mut state: CheckState, mut build: impl FnMut(&Plan, &Machine) -> Output) -> Report {
    loop {
        if let Some(report) = step(&mut state, &mut build) {
            return report;
        }
        assert!(state.done.len() < 1000, "the check does not end");
    }
}

/// Does all the tasks that are wanted now, or gives the report if there are none.
pub fn step(state: &mut CheckState, build: &mut impl FnMut(&Plan, &Machine) -> Output) -> Option<Report> {
    let next = advance(state);
    for task in &next.tasks {
        let machine =
            state.fleet.iter().find(|machine| task.needs.met_by(machine)).expect("no worker can take the task").clone();
        let outcome = match &task.work {
            Work::Fetch { .. } | Work::Prepare { .. } => Outcome::Snapshot(snapshot()),
            Work::Compare { a, .. } => Outcome::Compared(comparison(a)),
            Work::Build { script, .. } => match build(&script.plan.on(&machine), &machine) {
                Some(values) => Outcome::Built { artifacts: values.iter().enumerate().map(artifact).collect() },
                None => Outcome::Failed(Failure::new("the build exited with status 1")),
            },
            other => unreachable!("no simulated check would {other}"),
        };
        finish(state, task, machine, outcome);
    }
    next.tasks.is_empty().then_some(next.report)
}

pub fn finish(state: &mut CheckState, task: &Task, machine: Machine, outcome: Outcome) {
    let started_at = state.created_at;
    let result = TaskResult {
        cpu_seconds: 0.0,
        outcome,
        started_at,
        seconds: 1.0,
        log: None,
        log_tail: String::new(),
        trace: None,
        inputs: None,
        missed_git: false,
        coverage: Coverage { ran_in_parallel: true, ..Coverage::default() },
        generated: None,
        system: None,
    };
    state.done.push(CompletedTask {
        id: TaskId::generate(),
        key: task.key.clone(),
        work: task.work.clone(),
        machine,
        result,
    });
}

pub fn snapshot() -> Snapshot {
    Snapshot {
        sha256: Digest::of("source"),
        commit: None,
        committed_at: None,
        compiled_count: 0,
        compiled_examples: Vec::new(),
        is_unreachable: false,
        compiled_by_prepare: Vec::new(),
        recipes: Default::default(),
    }
}

pub fn artifact((index, value): (usize, &u64)) -> Artifact {
    Artifact {
        path: format!("file{index}"),
        sha256: Digest::of(value.to_le_bytes()),
        size: 8,
        executable: false,
        link: None,
    }
}

pub fn comparison(differing: &[Artifact]) -> Comparison {
    Comparison { differences: differing.iter().map(difference).collect(), notes: Vec::new() }
}

/// The simulated analysis gives no hint of the factor, which is the hardest case.
fn difference(artifact: &Artifact) -> Difference {
    let location = vec![Place::new(PlaceKind::Artifact, &artifact.path)];
    Difference { id: artifact.path.clone(), ..Difference::root(Cause::Naming, location, "a", "b") }
}
