//! Lets a study count step runs in place of full builds.
//!
//! An arm or a commit may change anything, so each is built in full twice: held, and varied. That gives it its own commands and
//! inputs. Its further turns re-run the steps that were guilty in the control, or at the bad end. Where it has no such step, or
//! its steps cannot run alone, they are full builds. A turn has the same task key either way, so a finished turn is never redone.

use std::collections::BTreeSet;

use samebits_model::factor::Factor;
use samebits_model::limits;
use samebits_model::slice::StepName;
use samebits_model::task::Tracing;

use super::rotation::{HostRotation, turn_name};
use crate::build_spec::BuildSpec;
use crate::check::isolate::runner::Observation;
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
        match self.faithful_slice(spec, pair, &self.guilty) {
            Ok((sliced, _)) => self.rotation.run(self.tasks, &sliced, factors, turn),
            Err(SliceStop::Pending) => Err(Pending),
            Err(SliceStop::Unusable(_)) => full(turn),
        }
    }

    /// Learns the guilty steps from the first turn of this build that differed, if one has.
    pub fn learn_from(&mut self, spec: &BuildSpec<'e>, held: &'e CompletedTask) -> Result<(), Pending> {
        let Some(varied) = self.first_differing(spec, held).filter(|_| is_worth_slicing(held)) else { return Ok(()) };
        match self.faithful_slice(spec, Pair { held, varied, source: spec.snapshot }, &[]) {
            Ok((BuildSpec { steps: Some(steps), .. }, Some(step_run))) if steps.slice.can_be_named => {
                self.guilty = slice::shown_by(&steps, step_run).iter().map(slice::name_of).collect();
            }
            Err(SliceStop::Pending) => return Err(Pending),
            Ok(_) | Err(SliceStop::Unusable(_)) => {}
        }
        Ok(())
    }

    /// If the pair differs, the slice must show all its differences. The step run that did so is returned too.
    fn faithful_slice(
        &self,
        spec: &BuildSpec<'e>,
        pair: Pair<'e>,
        names: &[StepName],
    ) -> Result<(BuildSpec<'e>, Option<&'e CompletedTask>), SliceStop> {
        let sliced = slice::spec(self.tasks, spec, pair, names)?;
        let of_build = Observation::of(self.tasks, pair.held, pair.varied)?.differing;
        if of_build.is_empty() {
            return Ok((sliced, None));
        }
        let step_run = slice::repeat_until_different(self.tasks, &sliced, pair.varied)?;
        if !of_build.is_subset(&Observation::of(self.tasks, pair.held, step_run)?.differing) {
            return Err(SliceStop::Unusable("the build differs in more than these steps".into()));
        }
        Ok((sliced, Some(step_run)))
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
