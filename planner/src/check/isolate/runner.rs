//! Makes the experiments of a diagnosis: all on one host, each measured against a held run there, and within a budget.

use std::collections::BTreeSet;

use samebits_model::difference::Difference;
use samebits_model::factor::Factor;
use samebits_model::limits;
use samebits_model::slice::Repeats;
use samebits_model::task::Purpose;

use crate::build_spec::BuildSpec;
use crate::check_state::CompletedTask;
use crate::diff_key::{DiffKey, DiffKeys};
use crate::placement::Hosts;
use crate::task_cache::{Compared, Pending, TaskCache, request_all};
use crate::task_key;

const TIMEOUT_BUDGET: usize = 3;
/// How many repeats of a slice are allowed for each run of the budget.
const REPEATS_PER_RUN: usize = 5;
/// Or a check on hosts that come and go would never end.
const FREE_MOVES: usize = 2;

/// Contains [`Factor::Host`] for a run on another host than the runner's.
pub type FactorSet = BTreeSet<Factor>;

pub struct IsolationRunner<'l, 'e> {
    tasks: &'l TaskCache<'e>,
    spec: &'l BuildSpec<'e>,
    hosts: Hosts<'e>,
    pub host: String,
    pub reference: &'e CompletedTask,
    initial_runs: &'l [&'e CompletedTask],
    /// How many more runs it may ask for.
    remaining_budget: usize,
    asked: BTreeSet<String>,
    pub is_over_budget: bool,
    /// It needs a further run on its host, which has left while another is there.
    pub is_stranded: bool,
    pub held_run_failed: bool,
}

#[derive(Clone)]
pub struct IsolationPlan {
    pub set: FactorSet,
    pub round: u32,
    pub host: String,
}

#[derive(Clone)]
pub struct Observation<'e> {
    pub run: &'e CompletedTask,
    pub set: FactorSet,
    pub differing: DiffKeys,
    pub compared: Option<Compared<'e>>,
}

impl<'l, 'e> IsolationRunner<'l, 'e> {
    /// Until [`Self::measure_against_own_host`] is called, its reference is the baseline.
    pub fn new(
        tasks: &'l TaskCache<'e>,
        spec: &'l BuildSpec<'e>,
        baseline: &'e CompletedTask,
        initial_runs: &'l [&'e CompletedTask],
        host: String,
    ) -> Self {
        Self {
            tasks,
            spec,
            hosts: Hosts::new(tasks.state, &spec.needs(), &baseline.machine),
            remaining_budget: remaining_budget(tasks, spec, baseline, initial_runs.len()),
            host,
            reference: baseline,
            initial_runs,
            asked: BTreeSet::new(),
            is_over_budget: false,
            is_stranded: false,
            held_run_failed: false,
        }
    }

    /// Away from the baseline's host, experiments are measured against a held run of their own.
    pub fn measure_against_own_host(&mut self) -> Result<(), Pending> {
        if self.host != self.reference.host() {
            let held = self.run(&self.experiment(FactorSet::new(), 0), 0, 1)?;
            self.held_run_failed = held.artifacts().is_none();
            if self.held_run_failed {
                return Err(Pending);
            }
            self.reference = held;
        }
        Ok(())
    }

    pub fn runs_steps(&self) -> bool {
        self.spec.steps.is_some()
    }

    pub fn can_vary(&self, factor: Factor) -> bool {
        self.spec.free_factors().contains(&factor) && self.reference.controls(factor)
    }

    pub fn is_online(&self, host: &str) -> bool {
        self.hosts.has(host)
    }

    pub fn experiment(&self, set: FactorSet, round: u32) -> IsolationPlan {
        IsolationPlan { set, round, host: self.host.clone() }
    }

    /// Each `attempt` is another run of the same plan.
    pub fn observe(&mut self, experiment: &IsolationPlan, attempt: u32) -> Result<Observation<'e>, Pending> {
        Observation::of(self.tasks, self.reference, self.run(experiment, attempt, 1)?)
    }

    /// The attempts from `first` on. For a slice they are one task, and so one observation.
    pub fn observe_many(
        &mut self,
        experiment: &IsolationPlan,
        first: u32,
        count: u32,
    ) -> Result<Vec<Observation<'e>>, Pending> {
        if self.spec.steps.is_some() {
            return Ok(vec![Observation::of(self.tasks, self.reference, self.run(experiment, first, count)?)?]);
        }
        request_all((first..first + count).map(|attempt| self.observe(experiment, attempt)))
    }

    fn run(&mut self, experiment: &IsolationPlan, attempt: u32, repeats: u32) -> Result<&'e CompletedTask, Pending> {
        let IsolationPlan { set, round, host } = experiment;
        let varied = set - &FactorSet::from([Factor::Host]);
        let is_same = |run: &&&CompletedTask| run.host() == host && run.round() == *round && run.varied() == varied;
        if let Some(initial) = self.initial_runs.iter().find(is_same).filter(|_| attempt == 0) {
            return Ok(initial);
        }
        let factors = varied.iter().map(Factor::to_string).collect::<Vec<_>>().join("+");
        let name = format!("{}{}/{factors}/{round}/{attempt}", key_prefix(&self.host), task_key::quoted(host));
        if let Some(done) = self.tasks.find(&self.spec.key(&name)) {
            return Ok(done);
        }
        self.is_over_budget |= self.remaining_budget == 0;
        if self.asked.len() >= self.remaining_budget {
            return Err(Pending);
        }
        // With no host at all left, the run waits for its own.
        if !self.hosts.has(host) && (*host != self.host || !self.hosts.is_empty()) {
            self.is_stranded |= *host == self.host;
            return Err(Pending);
        }
        self.asked.insert(name.clone());
        let purpose = if attempt == 0 { Purpose::Isolate } else { Purpose::Repeat };
        self.spec.repeated(Repeats::Exactly(repeats)).run(
            self.tasks,
            &name,
            purpose,
            varied,
            *round,
            vec![host.clone()],
        )
    }
}

/// The hosts on which isolation has run, the latest first. That choice is stored in the keys of its runs, so it does not
/// change with the fleet.
pub fn chosen_hosts<'e>(tasks: &TaskCache<'e>, spec: &BuildSpec) -> Vec<&'e str> {
    let mut hosts = Vec::new();
    for run in tasks.runs_of(&spec.toolchain.name).filter(|run| is_isolation_on(run, run.host())) {
        if !hosts.contains(&run.host()) {
            hosts.insert(0, run.host());
        }
    }
    hosts
}

fn key_prefix(host: &str) -> String {
    format!("isolate/{}/", task_key::quoted(host))
}

fn is_isolation_on(run: &CompletedTask, host: &str) -> bool {
    run.name().and_then(|name| name.strip_prefix("run/")).is_some_and(|name| name.starts_with(&key_prefix(host)))
}

/// How many more runs the toolchain's budget has room for, to diagnose or to prove a fix. The runs of an isolation that
/// had to move to another host do not count. Step runs have a budget of their own, which counts their repeats.
pub fn remaining_budget(tasks: &TaskCache, spec: &BuildSpec, baseline: &CompletedTask, initial: usize) -> usize {
    let is_ours = |run: &&CompletedTask| run.script().is_some_and(|script| script.toolchain == spec.toolchain.name);
    let left_hosts = chosen_hosts(tasks, spec).into_iter().skip(1).take(FREE_MOVES).collect::<Vec<_>>();
    let counts = |run: &&CompletedTask| !left_hosts.iter().any(|host| is_isolation_on(run, host));
    let mut runs: Vec<_> = tasks.completed().filter(is_ours).filter(counts).collect();
    let ended_after = |run: &&CompletedTask| {
        (run.result.started_at - baseline.result.started_at).as_seconds_f64() + run.result.seconds
    };
    let is_late = spec
        .recipe
        .budget
        .time
        .is_some_and(|time| runs.iter().map(ended_after).any(|spent| spent >= time.0.as_secs_f64()));
    runs.retain(|run| run.is_step_run() == spec.steps.is_some());
    let timeouts = runs.iter().filter(|run| run.failure().is_some_and(|failure| failure.timed_out)).count();
    // A report lists every artifact of every run.
    let listable = 2 * limits::LISTED_ARTIFACTS / baseline.artifacts().map_or(1, <[_]>::len).max(1);
    let allowed = (spec.recipe.diagnosis_runs() as usize + initial + 1).min(listable);
    let allowed = if spec.steps.is_some() { REPEATS_PER_RUN * spec.recipe.diagnosis_runs() as usize } else { allowed };
    let spent: u32 = runs.iter().map(|run| run.repeats()).sum();
    if is_late || timeouts >= TIMEOUT_BUDGET { 0 } else { allowed.saturating_sub(spent as usize) }
}

impl<'e> Observation<'e> {
    pub fn of(tasks: &TaskCache<'e>, reference: &'e CompletedTask, run: &'e CompletedTask) -> Result<Self, Pending> {
        let compared = tasks.compare(reference, run)?;
        let differing = match compared {
            Some(compared) => DiffKey::all_in(compared.comparison),
            None if tasks.result(run) == tasks.result(reference) => DiffKeys::new(),
            None => DiffKeys::from([DiffKey::Failure]),
        };
        let mut set = run.varied();
        set.extend((run.host() != reference.host()).then_some(Factor::Host));
        // On a smaller host a run can have fewer processors than the reference, with all of its own.
        let cpus = |run: &CompletedTask| run.plan().map(|plan| plan.cpus(run.machine.cpus));
        set.extend((!differing.is_empty() && cpus(run) != cpus(reference)).then_some(Factor::Cpus));
        Ok(Self { run, set, differing, compared })
    }

    pub fn roots(&self) -> impl Iterator<Item = &'e Difference> {
        self.compared.into_iter().flat_map(|compared| compared.comparison.roots())
    }
}
