//! Makes the experiments of a diagnosis: all on one host, each measured against a held run there, and within a budget.

use std::collections::BTreeSet;

use samebits_model::difference::Difference;
use samebits_model::factor::Factor;
use samebits_model::limits;
use samebits_model::task::Purpose;

use crate::builder::Builder;
use crate::evidence::Done;
use crate::lab::{Compared, Lab, Waiting};
use crate::placement::Hosts;
use crate::site::{Site, Sites};

const TIMEOUT_BUDGET: usize = 3;

/// Holds [`Factor::Host`] for a run away from the bench.
pub type Set = BTreeSet<Factor>;

pub struct Bench<'l, 'e> {
    lab: &'l Lab<'e>,
    builder: &'l Builder<'e>,
    hosts: Hosts<'e>,
    pub host: String,
    pub reference: &'e Done,
    survey: &'l [&'e Done],
    /// How many more runs it may ask for.
    allowance: usize,
    asked: BTreeSet<String>,
    pub has_run_out: bool,
}

#[derive(Clone)]
pub struct Probe {
    pub set: Set,
    pub round: u32,
    pub host: String,
}

#[derive(Clone)]
pub struct Observation<'e> {
    pub run: &'e Done,
    pub set: Set,
    pub moved: Sites,
    pub compared: Option<Compared<'e>>,
}

/// The experiment has not ended, or cannot be made.
pub struct Unanswered;

impl<'l, 'e> Bench<'l, 'e> {
    /// The baseline's host if it is still there. `None` until another host has a held run to measure against.
    pub fn set_up(
        lab: &'l Lab<'e>,
        builder: &'l Builder<'e>,
        baseline: &'e Done,
        witness: &Done,
        survey: &'l [&'e Done],
    ) -> Option<Self> {
        let hosts = Hosts::new(lab.evidence, &builder.needs(), &baseline.machine);
        let preferred = if hosts.has(baseline.host()) { baseline.host() } else { witness.host() };
        let host = hosts.preferring(preferred).into_iter().next().unwrap_or_else(|| baseline.host().into());
        let allowance = allowance(lab, builder, baseline, survey.len());
        let mut bench = Self {
            lab,
            builder,
            hosts,
            host,
            reference: baseline,
            survey,
            allowance,
            asked: BTreeSet::new(),
            has_run_out: false,
        };
        if bench.host != baseline.host() {
            bench.reference = bench.run(&bench.probe(Set::new(), 0), 0).ok().filter(|run| run.artifacts().is_some())?;
        }
        Some(bench)
    }

    pub fn probe(&self, set: Set, round: u32) -> Probe {
        Probe { set, round, host: self.host.clone() }
    }

    /// Each `attempt` is another run of the same plan.
    pub fn observe(&mut self, probe: &Probe, attempt: u32) -> Result<Observation<'e>, Unanswered> {
        Ok(Observation::of(self.lab, self.reference, self.run(probe, attempt)?)?)
    }

    fn run(&mut self, probe: &Probe, attempt: u32) -> Result<&'e Done, Unanswered> {
        let Probe { set, round, host } = probe;
        let varied = set - &Set::from([Factor::Host]);
        let is_same = |run: &&&Done| run.host() == host && run.round() == *round && run.varied() == varied;
        if let Some(surveyed) = self.survey.iter().find(is_same).filter(|_| attempt == 0) {
            return Ok(surveyed);
        }
        let name = format!(
            "{host:?}/{}/{round}/{attempt}",
            varied.iter().map(Factor::to_string).collect::<Vec<_>>().join("+")
        );
        if let Some(done) = self.lab.find(&self.builder.key(&name)) {
            return Ok(done);
        }
        self.has_run_out |= self.allowance == 0;
        if self.asked.len() >= self.allowance || (*host != self.host && !self.hosts.has(host)) {
            return Err(Unanswered);
        }
        self.asked.insert(name.clone());
        let purpose = if attempt == 0 { Purpose::Isolate } else { Purpose::Repeat };
        Ok(self.builder.run(self.lab, &name, purpose, varied, *round, vec![host.clone()])?)
    }
}

/// How many more runs the toolchain's budget has room for, to diagnose or to prove a fix.
pub fn allowance(lab: &Lab, builder: &Builder, baseline: &Done, surveyed: usize) -> usize {
    let is_ours = |run: &&Done| run.script().is_some_and(|script| script.toolchain == builder.toolchain.name);
    let runs: Vec<_> = lab.evidence.done.iter().filter(is_ours).collect();
    let timeouts = runs.iter().filter(|run| run.failure().is_some_and(|failure| failure.timed_out)).count();
    let ended_after =
        |run: &&Done| (run.result.started_at - baseline.result.started_at).as_seconds_f64() + run.result.seconds;
    let is_late = builder
        .recipe
        .budget
        .time
        .is_some_and(|time| runs.iter().map(ended_after).any(|spent| spent >= time.0.as_secs_f64()));
    // A report lists every artifact of every run.
    let listable = 2 * limits::LISTED_ARTIFACTS / baseline.artifacts().map_or(1, <[_]>::len).max(1);
    let allowed = (builder.recipe.diagnosis_runs() as usize + surveyed + 1).min(listable);
    if is_late || timeouts >= TIMEOUT_BUDGET { 0 } else { allowed.saturating_sub(runs.len()) }
}

impl<'e> Observation<'e> {
    pub fn of(lab: &Lab<'e>, reference: &'e Done, run: &'e Done) -> Result<Self, Waiting> {
        let compared = lab.compare(reference, run)?;
        let moved = match compared {
            Some(compared) => Site::all_in(compared.comparison),
            None if lab.result(run) == lab.result(reference) => Sites::new(),
            None => Sites::from([Site::Failure]),
        };
        let mut set = run.varied();
        set.extend((run.host() != reference.host()).then_some(Factor::Host));
        // On a smaller host a run can have fewer processors than the reference, with all of its own.
        let cpus = |run: &Done| run.plan().map(|plan| plan.cpus(run.machine.cpus));
        set.extend((!moved.is_empty() && cpus(run) != cpus(reference)).then_some(Factor::Cpus));
        Ok(Self { run, set, moved, compared })
    }

    pub fn roots(&self) -> impl Iterator<Item = &'e Difference> {
        self.compared.into_iter().flat_map(|compared| compared.comparison.roots())
    }
}

impl From<Waiting> for Unanswered {
    fn from(_: Waiting) -> Self {
        Self
    }
}
