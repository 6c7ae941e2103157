//! All that the planner is given.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use samebits_model::artifact::Artifact;
use samebits_model::factor::Factor;
use samebits_model::ids::{CheckId, TaskId};
use samebits_model::machine::Machine;
use samebits_model::plan::Plan;
use samebits_model::report::Report;
use samebits_model::slice::RerunTally;
use samebits_model::task::{Failure, Outcome, Purpose, Script, TaskResult, Work};

use crate::job::Job;

pub struct CheckState {
    pub check: CheckId,
    pub created_at: DateTime<Utc>,
    pub job: Job,
    /// In the order in which they ended.
    pub done: Vec<CompletedTask>,
    /// The workers that are online and may serve this check.
    pub fleet: Vec<Machine>,
    /// How many tasks they can do at once, which decides how widely a bisection searches.
    pub slots: usize,
    /// The factors that mattered in the project's last check, which are tried first.
    pub known_factors: Vec<Factor>,
}

/// A task that has ended.
pub struct CompletedTask {
    pub id: TaskId,
    pub key: String,
    pub work: Work,
    pub machine: Machine,
    pub result: TaskResult,
}

impl CheckState {
    /// A report on which nothing is known yet.
    pub fn blank_report(&self) -> Report {
        Report::queued(self.check, self.job.name().into(), self.created_at)
    }
}

impl CompletedTask {
    /// Its key without the version. `None` if another version of the planner asked for it.
    pub(crate) fn name(&self) -> Option<&str> {
        crate::task_key::name_in(&self.key)
    }

    /// `None` unless this is a run or a step run.
    pub(crate) fn script(&self) -> Option<&Script> {
        match &self.work {
            Work::Build { script, .. } | Work::Rerun { script, .. } => Some(script),
            _ => None,
        }
    }

    pub(crate) fn purpose(&self) -> Option<Purpose> {
        match &self.work {
            Work::Build { purpose, .. } | Work::Rerun { purpose, .. } => Some(*purpose),
            _ => None,
        }
    }

    pub(crate) fn is_step_run(&self) -> bool {
        matches!(self.work, Work::Rerun { .. })
    }

    pub(crate) fn tally(&self) -> Option<&RerunTally> {
        match &self.result.outcome {
            Outcome::Reran { tally, .. } => Some(tally),
            _ => None,
        }
    }

    /// How often it followed its plan.
    pub(crate) fn repeats(&self) -> u32 {
        self.tally().map_or(1, |tally| tally.repeats)
    }

    /// For a run that is known to differ from the held one: how many of its repeats did.
    pub(crate) fn differing_repeats(&self) -> u32 {
        self.tally().map_or(1, |tally| tally.differing)
    }

    /// The plan as far as its worker could follow it.
    pub(crate) fn plan(&self) -> Option<Plan> {
        self.script().map(|script| script.plan.on(&self.machine))
    }

    pub(crate) fn controls(&self, factor: Factor) -> bool {
        self.script().is_some_and(|script| script.plan.controls(factor, &self.machine))
    }

    pub(crate) fn varied(&self) -> BTreeSet<Factor> {
        self.plan().map(|plan| plan.varied).unwrap_or_default()
    }

    pub(crate) fn round(&self) -> u32 {
        self.script().map_or(0, |script| script.plan.round)
    }

    pub(crate) fn artifacts(&self) -> Option<&[Artifact]> {
        match &self.result.outcome {
            Outcome::Built { artifacts } | Outcome::Reran { artifacts, .. } => Some(artifacts),
            _ => None,
        }
    }

    pub(crate) fn failure(&self) -> Option<Failure> {
        match &self.result.outcome {
            Outcome::Failed(failure) => Some(Failure { log_tail: self.result.log_tail.clone(), ..failure.clone() }),
            _ => None,
        }
    }

    pub(crate) fn host(&self) -> &str {
        &self.machine.host
    }
}
