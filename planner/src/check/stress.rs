//! Looks harder at a build whose full runs agreed, for a small part of what another build would cost.
//!
//! 1. Where the traces show a race that both runs had in one order, a full build forces the other order.
//! 2. Steps run again alone: many times under fresh seeds, and once under the values that no full run had.
//! 3. A step's word counts for no verdict. So each plan under which one changed gets a full build, to confirm it.

use std::collections::BTreeSet;
use std::time::Duration;

use samebits_model::factor::Factor;
use samebits_model::plan::{FIRST_STRESS_ROUND, FURTHER_VALUES_ROUND, Plan};
use samebits_model::recipe::Timeout;
use samebits_model::seeds::SEEDED_FACTORS;
use samebits_model::stress::{Finding, StepTally, StressSet, StressedStep};
use samebits_model::task::{Needs, Outcome, Purpose, Script, Tracing, Work};

use crate::build_spec::BuildSpec;
use crate::check::races;
use crate::check_state::CompletedTask;
use crate::placement::Hosts;
use crate::slice::Pair;
use crate::task_cache::{Pending, TaskCache, request_all};
use crate::task_key;

/// Of the time for stress runs. The further values take the rest.
const SEEDS_SHARE: f64 = 0.75;
/// A step that waits for something which its recording lacks must not take the recipe's whole timeout.
const PATIENCE: Duration = Duration::from_secs(30);
/// One for each seeded factor, and one for the further values.
const MOST_CONFIRMING_RUNS: usize = SEEDED_FACTORS.len() + 1;
const CONFIRMING: &str = "confirm";

#[derive(Default)]
pub struct Stressed<'e> {
    pub steps: Vec<StressedStep>,
    /// As in a [`StressSet`].
    pub all_steps: usize,
    /// The full builds that were made to confirm a suspicion.
    pub confirming: Vec<&'e CompletedTask>,
    /// Why the steps could not be repeated.
    pub trouble: Option<String>,
}

pub fn is_confirming(run: &CompletedTask) -> bool {
    run.name().and_then(|name| name.split('/').nth(1)) == Some(CONFIRMING)
}

pub fn stress<'e>(tasks: &TaskCache<'e>, spec: &BuildSpec<'e>, pair: Pair<'e>) -> Result<Stressed<'e>, Pending> {
    let runner = Runner { tasks, spec, pair };
    let mut stressed = Stressed { confirming: Vec::from_iter(runner.force_other_order()?), ..Stressed::default() };
    if stressed.confirming.iter().any(|run| tasks.result(run) != tasks.result(pair.held)) {
        return Ok(stressed);
    }
    let Some(set) = runner.choose_steps()? else { return Ok(stressed) };
    stressed.all_steps = set.all_steps;
    if set.steps.is_empty() {
        return Ok(stressed);
    }
    let (seeded, others) = spec.free_factors().into_iter().partition(|factor| SEEDED_FACTORS.contains(factor));
    let mut plans = vec![(seeded, FIRST_STRESS_ROUND, SEEDS_SHARE)];
    if set.steps.iter().any(|step| step.takes_further_values) {
        plans.push((others, FURTHER_VALUES_ROUND, 1.0 - SEEDS_SHARE));
    }
    let runs = request_all(plans.into_iter().map(|(varied, round, share)| runner.repeat(set, varied, round, share)))?;
    stressed.trouble = runs.iter().find_map(|run| run.failure()).map(|failure| failure.message);

    let mut findings = BTreeSet::new();
    for (index, (step, under_seeds)) in set.steps.iter().zip(tallies(runs[0])).enumerate() {
        // A step that never gave the recorded bytes does not behave as it did in the build.
        if under_seeds.matched == 0 {
            continue;
        }
        let found: Vec<_> =
            runs.iter().filter_map(|run| tallies(run).get(index)).flat_map(|tally| &tally.findings).collect();
        stressed.steps.push(StressedStep {
            toolchain: spec.toolchain.name.clone(),
            program: step.program.clone(),
            wrote: step.wrote.clone(),
            kind: step.kind,
            repeats: under_seeds.matched,
            differed: !found.is_empty(),
        });
        findings.extend(found);
    }
    let confirming = findings.into_iter().take(MOST_CONFIRMING_RUNS).map(|finding| runner.confirm(spec, finding));
    stressed.confirming.extend(request_all(confirming)?);
    Ok(stressed)
}

fn tallies(run: &CompletedTask) -> &[StepTally] {
    match &run.result.outcome {
        Outcome::Stressed { tallies } => tallies,
        _ => &[],
    }
}

struct Runner<'a, 'e> {
    tasks: &'a TaskCache<'e>,
    spec: &'a BuildSpec<'e>,
    pair: Pair<'e>,
}

impl<'e> Runner<'_, 'e> {
    fn force_other_order(&self) -> Result<Option<&'e CompletedTask>, Pending> {
        if !self.pair.varied.varied().contains(&Factor::Scheduling) {
            return Ok(None);
        }
        let races = races::between(self.tasks, self.pair)?;
        let first: BTreeSet<_> = races.iter().filter_map(|race| race.always_first).collect();
        if first.is_empty() {
            return Ok(None);
        }
        let held = Plan { delayed_jobs: Vec::from_iter(first), ..self.spec.held.clone() };
        let finding = Finding { varied: [Factor::Scheduling].into(), round: 0 };
        self.confirm(&BuildSpec { held, ..self.spec.clone() }, &finding).map(Some)
    }

    fn choose_steps(&self) -> Result<Option<&'e StressSet>, Pending> {
        let Pair { held, varied, .. } = self.pair;
        let (Some(pair), Some(inputs)) = (self.pair.traced(self.tasks), held.result.inputs) else { return Ok(None) };
        let done = self.tasks.request(format!("choose-steps/{}/{}", held.id, varied.id), || {
            (
                Needs::default(),
                Work::ChooseSteps { pair, inputs, artifacts: held.artifacts().unwrap_or_default().to_vec() },
            )
        })?;
        Ok(match &done.result.outcome {
            Outcome::ChoseSteps(set) => Some(set),
            _ => None,
        })
    }

    fn repeat(
        &self,
        set: &StressSet,
        varied: BTreeSet<Factor>,
        round: u32,
        share: f64,
    ) -> Result<&'e CompletedTask, Pending> {
        let spec = self.spec;
        self.tasks.request(spec.key(&format!("stress/{round}")), || {
            let seconds = share * set.seconds;
            // A step that differs gets as much time again.
            let longest = Duration::try_from_secs_f64(3.0 * seconds).unwrap_or(Duration::MAX).saturating_add(PATIENCE);
            let script = spec.traced(Tracing::Off).script(&spec.command, Plan { varied, round, ..spec.held.clone() });
            let script = Script { timeout: Timeout(longest.min(samebits_model::limits::TIMEOUT)), ..script };
            (spec.needs_on(self.hosts()), Work::Stress { script, archive: set.archive, seconds })
        })
    }

    fn confirm(&self, spec: &BuildSpec<'e>, Finding { varied, round }: &Finding) -> Result<&'e CompletedTask, Pending> {
        let name = format!("{CONFIRMING}/{round}/{}", task_key::digest(varied));
        spec.run(self.tasks, &name, Purpose::Repeat, varied & &spec.free_factors(), *round, self.hosts())
    }

    fn hosts(&self) -> Vec<String> {
        Hosts::new(self.tasks.state, &self.spec.needs(), &self.pair.held.machine).preferring(self.pair.held.host())
    }
}
