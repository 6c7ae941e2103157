//! A simulated fleet that also traces: each of a build's files has one step, which can run again alone and be patched.

use std::collections::BTreeSet;

use samebits_model::artifact::Artifact;
use samebits_model::digest::Digest;
use samebits_model::factor::Factor;
use samebits_model::report::Report;
use samebits_model::slice::{Repeats, Rerun, RerunTally, Slice};
use samebits_model::step::{Invocation, Origins, Step};
use samebits_model::stress::StressSet;
use samebits_model::task::{Outcome, Script, Tracing, Work};
use samebits_planner::{CheckState, advance};

use crate::simulation::{artifact, comparison, finish, snapshot};

/// How a step behaves outside its build.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fidelity {
    Faithful,
    /// It lacks an input, and so never gives the recorded bytes.
    Broken,
    /// The factor reached it through its parent, which does not run again.
    BlindTo(Factor),
    /// The factor changes a further file, which it does not in a full build.
    NoisyWith(Factor),
}

pub struct TracedBuild<'a> {
    /// A number for each file.
    pub build: &'a mut dyn FnMut(&Script) -> Vec<u64>,
    pub fidelity: Fidelity,
    /// What the audit of any patch finds.
    pub losses: Vec<String>,
}

impl TracedBuild<'_> {
    pub fn check(&mut self, mut state: CheckState) -> Report {
        loop {
            let next = advance(&state);
            if next.tasks.is_empty() {
                return next.report;
            }
            for task in &next.tasks {
                let (machine, outcome) = (state.fleet[0].clone(), self.perform(&task.work));
                finish(&mut state, task, machine, outcome);
                if let (Work::Build { script, .. }, Some(done)) = (&task.work, state.done.last_mut()) {
                    done.result.trace = Some(Digest::of(&task.key));
                    done.result.inputs = (script.tracing == Tracing::Inputs).then(|| Digest::of("inputs"));
                }
            }
            assert!(state.done.len() < 2000, "the check does not end");
        }
    }

    fn perform(&mut self, work: &Work) -> Outcome {
        match work {
            Work::Fetch { .. } | Work::Patch { .. } => Outcome::Snapshot(snapshot()),
            Work::Build { script, .. } => Outcome::Built { artifacts: self.files(script, 0) },
            Work::Compare { a, .. } => Outcome::Compared(comparison(a)),
            Work::Retrace { artifacts, .. } => Outcome::Retraced(origins(artifacts.iter().cloned())),
            Work::Slice { pair, .. } => Outcome::Sliced(Slice {
                archive: pair.traces[0],
                programs: vec!["python3".into()],
                origins: origins((0..MOST_FILES).map(|index| format!("file{index}"))),
                omitted: 0,
                can_be_named: true,
                has_joined_steps: false,
                cpu_seconds: 1.0,
                build_cpu_seconds: 30.0,
            }),
            Work::Rerun { script, rerun, .. } => self.rerun(script, rerun),
            Work::FindRaces { .. } => Outcome::FoundRaces { races: Vec::new() },
            Work::ChooseSteps { pair, .. } => Outcome::ChoseSteps(StressSet {
                archive: pair.traces[0],
                steps: Vec::new(),
                all_steps: 0,
                seconds: 1.0,
            }),
            Work::Audit { .. } => Outcome::Audited { losses: self.losses.clone() },
            other => unreachable!("no simulated check would {other}"),
        }
    }

    fn rerun(&mut self, script: &Script, rerun: &Rerun) -> Outcome {
        let (mut script, mut last_file) = (script.clone(), 0);
        script.env.extend(rerun.variable.clone());
        match self.fidelity {
            Fidelity::Faithful => {}
            Fidelity::Broken => last_file = 1,
            Fidelity::BlindTo(factor) => _ = script.plan.varied.remove(&factor),
            Fidelity::NoisyWith(factor) => last_file = script.plan.varies(factor).into(),
        }
        let (Repeats::Exactly(most) | Repeats::UntilDifferent { at_most: most }) = rerun.repeats;
        let (mut artifacts, mut tally) = (rerun.artifacts.clone(), RerunTally::default());
        while tally.repeats < most && (tally.differing == 0 || rerun.repeats == Repeats::Exactly(most)) {
            let made = self.files(&script, last_file);
            let changed: BTreeSet<_> =
                (0..made.len()).filter(|index| made[*index] != rerun.artifacts[*index]).collect();
            tally.repeats += 1;
            tally.differing += u32::from(!changed.is_empty());
            if tally.origins.is_empty() {
                (artifacts, tally.origins) = (made, changed);
            }
        }
        Outcome::Reran { artifacts, tally }
    }

    fn files(&mut self, script: &Script, last_file: u64) -> Vec<Artifact> {
        (self.build)(script).iter().chain([&last_file]).enumerate().map(artifact).collect()
    }
}

const MOST_FILES: usize = 4;

fn origins(files: impl Iterator<Item = String>) -> Origins {
    let step = |file: String| Step {
        invocation: Invocation { program: "python3".into(), ..Invocation::default() },
        artifacts: vec![file.clone()],
        wrote: file,
        ..Step::default()
    };
    Origins { steps: files.map(step).collect(), ..Origins::default() }
}
