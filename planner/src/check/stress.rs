//! Looks harder at a build whose full runs agreed, for a small part of what another build would cost.
//!
//! 1. Where the traces show a race that both runs had in one order, a full build forces the other order.
//! 2. Steps run again alone: many times under fresh seeds, and once under the values that no full run had.
//! 3. A step that runs alone never decides the verdict. So each plan under which one changed gets a full build, to confirm it.

use std::collections::BTreeSet;
use std::time::Duration;

use samebits_model::factor::Factor;
use samebits_model::plan::{FIRST_STRESS_ROUND, FORCED_ORDER_ROUND, FURTHER_VALUES_ROUND, Plan};
use samebits_model::recipe::Timeout;
use samebits_model::seeds::SEEDED_FACTORS;
use samebits_model::stress::{Finding, LEAST_SECONDS, StepKind, StepTally, StressSet, StressedStep};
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
/// Stress runs take one processor. For a parallel build, this share of its time on the clock limits them too.
const SHARE_OF_WALL_TIME: f64 = 0.5;
/// A step that waits for something which its recording lacks must not take the recipe's whole timeout.
const PATIENCE: Duration = Duration::from_secs(30);
/// One for each seeded factor, and one for the further values.
const MOST_CONFIRMING_RUNS: usize = SEEDED_FACTORS.len() + 1;
/// Jobs that are held back together go on in any order, so some races take a build of their own.
const MOST_FORCED_RUNS: usize = 3;
/// A race between threads follows no seed, so one build that agrees says little.
const CONFIRMING_ATTEMPTS: u32 = 3;
const CONFIRMING: &str = "confirm";

#[derive(Default)]
pub struct Stressed<'e> {
    pub steps: Vec<StressedStep>,
    /// As in a [`StressSet`].
    pub all_steps: usize,
    /// The full builds that were made to confirm a suspicion.
    pub confirming: Vec<&'e CompletedTask>,
    /// Those of the last run that forced an order.
    pub delayed_jobs: Vec<u32>,
    /// An artifact that a step run changed under some seed, and no full build did.
    pub unconfirmed: Option<String>,
    /// Why the search is not complete.
    pub trouble: Option<String>,
}

pub fn is_confirming(run: &CompletedTask) -> bool {
    run.name().and_then(|name| name.split('/').nth(1)) == Some(CONFIRMING)
}

pub fn stress<'e>(tasks: &TaskCache<'e>, spec: &BuildSpec<'e>, pair: Pair<'e>) -> Result<Stressed<'e>, Pending> {
    let runner = Runner { tasks, spec, pair };
    let mut stressed = Stressed::default();
    runner.force_other_orders(&mut stressed)?;
    if runner.is_confirmed(&stressed) {
        return Ok(stressed);
    }
    let Some(chosen) = runner.choose_steps()? else { return Ok(stressed) };
    let Outcome::ChoseSteps(set) = &chosen.result.outcome else {
        return Ok(Stressed { trouble: chosen.failure().map(|failure| failure.message), ..stressed });
    };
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
    stressed.trouble = runs.iter().find_map(|run| run.failure()).map(|failure| failure.message).or(stressed.trouble);

    let (mut findings, mut in_artifact) = (BTreeSet::new(), None);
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
        let is_artifact = pair.held.artifacts().unwrap_or_default().iter().any(|artifact| artifact.path == step.wrote);
        if let Some(finding) = under_seeds.findings.first().filter(|_| is_artifact || step.kind == StepKind::WholeBuild)
        {
            in_artifact = Some((finding, &step.wrote));
        }
    }
    let confirming = findings.into_iter().take(MOST_CONFIRMING_RUNS).map(|finding| runner.confirm(spec, finding, 0));
    stressed.confirming.extend(request_all(confirming)?);
    if let Some((finding, artifact)) = in_artifact {
        for attempt in 1..CONFIRMING_ATTEMPTS {
            if !runner.is_confirmed(&stressed) {
                stressed.confirming.push(runner.confirm(spec, finding, attempt)?);
            }
        }
        stressed.unconfirmed = (!runner.is_confirmed(&stressed)).then(|| artifact.clone());
    }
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
    fn is_confirmed(&self, stressed: &Stressed) -> bool {
        stressed.confirming.iter().any(|run| self.tasks.result(run) != self.tasks.result(self.pair.held))
    }

    fn force_other_orders(&self, stressed: &mut Stressed<'e>) -> Result<(), Pending> {
        let (mut pair, mut untried) = (self.pair, None::<BTreeSet<u32>>);
        while pair.varied.varied().contains(&Factor::Scheduling) && !self.is_confirmed(stressed) {
            let races = races::between(self.tasks, pair)?.unwrap_or_else(|trouble| {
                stressed.trouble = Some(trouble);
                &[]
            });
            let is_untried = |job: &u32| untried.as_ref().is_none_or(|untried| untried.contains(job));
            let first: BTreeSet<_> = races.iter().filter_map(|race| race.always_first).filter(is_untried).collect();
            // Jobs that cannot be put in the other order are ordered by something that the trace does not show.
            if first.is_empty() || untried.as_ref() == Some(&first) {
                break;
            } else if stressed.confirming.len() == MOST_FORCED_RUNS {
                stressed.trouble = Some("some parallel jobs that share a file ran in only one order".into());
                break;
            }
            stressed.delayed_jobs = first.iter().copied().collect();
            let spec = BuildSpec { delayed_jobs: stressed.delayed_jobs.clone(), ..self.spec.clone() };
            let finding = Finding { varied: [Factor::Scheduling].into(), round: FORCED_ORDER_ROUND };
            (pair.varied, untried) = (self.confirm(&spec, &finding, 0)?, Some(first));
            stressed.confirming.push(pair.varied);
        }
        Ok(())
    }

    /// `None` if the runs were not traced.
    fn choose_steps(&self) -> Result<Option<&'e CompletedTask>, Pending> {
        let Pair { held, varied, .. } = self.pair;
        let (Some(pair), Some(inputs)) = (self.pair.traced(self.tasks), held.result.inputs) else { return Ok(None) };
        let artifacts = held.artifacts().unwrap_or_default();
        let work = || (Needs::default(), Work::ChooseSteps { pair, inputs, artifacts: artifacts.to_vec() });
        self.tasks.request(format!("choose-steps/{}/{}", held.id, varied.id), work).map(Some)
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
            let seconds =
                share * set.seconds.min(LEAST_SECONDS.max(SHARE_OF_WALL_TIME * self.pair.held.result.seconds));
            // A step that differs gets as much time again, for up to two steps.
            let longest = Duration::try_from_secs_f64(4.0 * seconds).unwrap_or(Duration::MAX).saturating_add(PATIENCE);
            let script = spec.traced(Tracing::Off).script(&spec.command, Plan { varied, round, ..spec.held.clone() });
            let script = Script { timeout: Timeout(longest.min(samebits_model::limits::TIMEOUT)), ..script };
            (spec.needs_on(self.hosts()), Work::Stress { script, archive: set.archive, seconds })
        })
    }

    fn confirm(
        &self,
        spec: &BuildSpec<'e>,
        Finding { varied, round }: &Finding,
        attempt: u32,
    ) -> Result<&'e CompletedTask, Pending> {
        let name = format!("{CONFIRMING}/{round}/{attempt}/{}", task_key::digest(&(varied, &spec.delayed_jobs)));
        spec.run(self.tasks, &name, Purpose::Repeat, varied & &spec.free_factors(), *round, self.hosts())
    }

    fn hosts(&self) -> Vec<String> {
        Hosts::new(self.tasks.state, &self.spec.needs(), &self.pair.held.machine).preferring(self.pair.held.host())
    }
}
