//! Lets a study count step runs in place of full builds.
//!
//! An arm or a commit may change anything, so each is built in full twice: held, and varied. That gives it its own commands and
//! inputs. Its further turns re-run the steps that were guilty in the control, or at the bad end. Where it has no such step, or
//! its steps cannot run alone, they are full builds. A turn has one key either way, so what has run stays as it is.

use std::collections::BTreeSet;

use samebits_model::factor::Factor;
use samebits_model::limits;
use samebits_model::slice::StepName;
use samebits_model::task::Tracing;

use super::rotation::{HostRotation, turn_name};
use crate::build_spec::BuildSpec;
use crate::check_state::CompletedTask;
use crate::slice::{self, LONG_BUILD_SECONDS, Pair, SliceStop};
use crate::task_cache::{Pending, TaskCache};

/// Makes the turns of a study.
pub struct Turns<'l, 'e> {
    pub tasks: &'l TaskCache<'e>,
    pub rotation: HostRotation,
    /// Empty while they are unknown, and where they cannot run alone.
    pub guilty: Vec<StepName>,
}

impl<'e> Turns<'_, 'e> {
    /// Turn 0 is held, and each later one varies `factors` with fresh values.
    pub fn run(
        &self,
        spec: &BuildSpec<'e>,
        factors: &BTreeSet<Factor>,
        turn: u32,
    ) -> Result<&'e CompletedTask, Pending> {
        let full = |turn| {
            self.rotation.run(
                self.tasks,
                &spec.traced(if turn == 0 { spec.tracing } else { Tracing::Hashes }),
                factors,
                turn,
            )
        };
        if turn < 2 || self.guilty.is_empty() || self.tasks.find(&spec.key(&turn_name(turn))).is_some() {
            return full(turn);
        }
        let (held, varied) = (full(0), full(1));
        let pair = Pair { held: held?, varied: varied?, source: spec.snapshot };
        match slice::spec(self.tasks, spec, pair, &self.guilty) {
            Ok(sliced) => self.rotation.run(self.tasks, &sliced, factors, turn),
            Err(SliceStop::Pending) => Err(Pending),
            Err(SliceStop::Unusable(_)) => full(turn),
        }
    }

    /// Learns the guilty steps from the first turn of this build that differed, if one has.
    pub fn learn_from(&mut self, spec: &BuildSpec<'e>, held: &'e CompletedTask) -> Result<(), Pending> {
        let Some(varied) = self.first_differing(spec, held).filter(|_| is_worth_slicing(held)) else { return Ok(()) };
        let sliced = match slice::spec(self.tasks, spec, Pair { held, varied, source: spec.snapshot }, &[]) {
            Ok(sliced) => sliced,
            Err(SliceStop::Pending) => return Err(Pending),
            Err(SliceStop::Unusable(_)) => return Ok(()),
        };
        let step_run = slice::repeat_until_different(self.tasks, &sliced, varied)?;
        // A sample of the origins would not show that an arm cures the others.
        if let Some(steps) = sliced.steps.filter(|steps| steps.slice.omitted == 0) {
            self.guilty = slice::shown_by(&steps, step_run).iter().map(slice::name_of).collect();
        }
        Ok(())
    }

    /// In the order in which they ended, so that the choice stands.
    pub fn first_differing(&self, spec: &BuildSpec, held: &CompletedTask) -> Option<&'e CompletedTask> {
        let turns = (1..=limits::RUNS).filter_map(|turn| self.tasks.find(&spec.key(&turn_name(turn))));
        let differing: BTreeSet<_> = turns.filter(|run| self.tasks.differ(held, run)).map(|run| run.id).collect();
        self.tasks.completed().find(|run| differing.contains(&run.id))
    }
}

pub fn is_worth_slicing(held: &CompletedTask) -> bool {
    held.result.inputs.is_some() && held.result.seconds > LONG_BUILD_SECONDS
}
