//! Rebuilds with a candidate applied. The factors are those of the unpatched recipe, so a candidate cannot excuse itself from any.

use std::collections::BTreeSet;
use std::ops::Range;

use samebits_fix_rules::CandidatePatch;
use samebits_model::coverage::Gap;
use samebits_model::factor::Factor;
use samebits_model::ids::TaskId;
use samebits_model::plan::Plan;
use samebits_model::recipe::Recipe;
use samebits_model::slice::StepName;
use samebits_model::task::{Needs, Outcome, Purpose, Snapshot, Tracing, Work, Yield};
use samebits_model::text::{counted, list};

use crate::build_spec::{BuildSpec, BuildStop};
use crate::check::initial_runs::{InitialRuns, ToolchainRuns};
use crate::check::isolate::runner::remaining_budget;
use crate::check_state::CompletedTask;
use crate::diff_key::DiffKey;
use crate::placement::Hosts;
use crate::rates;
use crate::slice::{self, Pair, SliceStop};
use crate::task_cache::{Compared, Pending, TaskCache, request_all};
use crate::task_key;

/// Most factors have two varied values.
const FEWEST_VARIED_RUNS: u32 = 2;

pub struct Proof<'e> {
    pub result: ProofResult<'e>,
    pub runs: Vec<TaskId>,
}

pub enum ProofResult<'e> {
    /// With the evidence in words.
    Holds(String),
    Differs(Compared<'e>),
    /// The build breaks, or loses something.
    Harms(String),
    Unproven(String),
}

enum ProofStop<'e> {
    Pending,
    Found(ProofResult<'e>),
}

/// The patched build of one toolchain.
struct Trial<'a, 'e> {
    tasks: &'a TaskCache<'e>,
    toolchain_runs: &'a ToolchainRuns<'e>,
    spec: BuildSpec<'e>,
}

pub fn prove<'e>(
    tasks: &TaskCache<'e>,
    initial_runs: &InitialRuns<'e>,
    source: &'e Snapshot,
    candidate: &CandidatePatch,
    steps: &[StepName],
) -> Result<Proof<'e>, Pending> {
    // No other candidate may take over its runs.
    let scope = format!("fix-{}", task_key::digest(&(&candidate.patch, &candidate.change)));
    let result = match run_proof(tasks, initial_runs, source, candidate, steps, &scope) {
        Ok(evidence) => ProofResult::Holds(evidence),
        Err(ProofStop::Found(result)) => result,
        Err(ProofStop::Pending) => return Err(Pending),
    };
    let is_ours =
        |run: &&CompletedTask| run.purpose() == Some(Purpose::Fix) && !run.is_step_run() && run.key.ends_with(&scope);
    Ok(Proof { result, runs: tasks.completed().filter(is_ours).map(|run| run.id).collect() })
}

fn run_proof<'e>(
    tasks: &TaskCache<'e>,
    initial_runs: &InitialRuns<'e>,
    source: &'e Snapshot,
    candidate: &CandidatePatch,
    steps: &[StepName],
    scope: &str,
) -> Result<String, ProofStop<'e>> {
    let original = tasks.recipe;
    let mut recipe =
        Recipe { build: candidate.change.build.clone().unwrap_or_else(|| original.build.clone()), ..original.clone() };
    recipe.env.extend(candidate.change.env.clone());
    let trials = request_all(initial_runs.toolchains.iter().zip(recipe.effective_toolchains()).map(
        |(toolchain_runs, toolchain)| {
            let spec = BuildSpec::new(tasks, toolchain, source);
            let held = spec.held.supervised_like(&toolchain_runs.spec.held);
            let (command, leftovers) = (recipe.build.clone(), toolchain_runs.spec.leftovers.clone());
            let spec = BuildSpec { scope: scope.into(), command, tracing: Tracing::Hashes, held, leftovers, ..spec };
            Ok::<_, BuildStop>(Trial {
                tasks,
                toolchain_runs,
                spec: spec.patched(tasks, candidate.patch.as_deref())?.prepared(tasks)?,
            })
        },
    ))?;

    // Most candidates that fail do so at once, which spares the other runs.
    let first = request_all(trials.iter().map(|trial| trial.runs(1)))?;
    let held: Vec<_> = first.iter().map(|runs| runs[0]).collect();
    request_all(trials.iter().zip(&held).map(|(trial, held)| trial.audit(held)))?;
    first.iter().try_for_each(|runs| ensure_equal(tasks, runs))?;
    if original.expect.is_some() {
        ensure_equal(tasks, &held)?;
    }
    let proved = request_all(trials.iter().map(|trial| trial.all_runs(source, steps)))?;
    let (runs, step_runs): (Vec<_>, Vec<u32>) = proved.into_iter().unzip();
    trials.iter().zip(&runs).try_for_each(|(trial, runs)| trial.ensure_covered(runs))?;

    let varied = runs.iter().map(|runs| runs.len() - 1).min().unwrap_or_default();
    let factors: BTreeSet<_> = runs.iter().flatten().flat_map(|run| run.varied()).collect();
    let also = match step_runs.iter().sum::<u32>() {
        0 => String::new(),
        count => format!(" So did {} of the steps.", counted(count as usize, "re-run")),
    };
    Ok(format!(
        "With it, {} runs gave the same bytes while {} were varied.{also} Members, symbols and flags are as before.",
        varied + 1,
        counted(factors.len(), "factor")
    ))
}

impl<'e> Trial<'_, 'e> {
    /// The full runs, all equal, and how many step runs agreed with them.
    fn all_runs(
        &self,
        source: &'e Snapshot,
        steps: &[StepName],
    ) -> Result<(Vec<&'e CompletedTask>, u32), ProofStop<'e>> {
        let (fewest, needed) = (self.fewest_varied_runs(), self.varied_runs_needed());
        let runs = self.runs(fewest)?;
        ensure_equal(self.tasks, &runs)?;
        if needed <= fewest {
            return Ok((runs, 0));
        }
        let agrees = |run: &&CompletedTask| {
            self.tasks.result(run) == self.tasks.result(runs[0]) && run.result.coverage.gaps.is_empty()
        };
        match self.step_runs(Pair { held: runs[0], varied: runs[1], source }, steps, fewest..needed) {
            Ok(step_runs) if step_runs.iter().all(agrees) => {
                return Ok((runs, needed - fewest));
            }
            Err(SliceStop::Pending) => return Err(ProofStop::Pending),
            // Only full builds can show that a patch fails.
            Ok(_) | Err(SliceStop::Unusable(_)) => {}
        }
        let runs = self.runs(needed)?;
        ensure_equal(self.tasks, &runs).map(|()| (runs, 0))
    }

    /// They count only where step runs have shown the fault in the unpatched build.
    fn step_runs(
        &self,
        pair: Pair<'e>,
        steps: &[StepName],
        rounds: Range<u32>,
    ) -> Result<Vec<&'e CompletedTask>, SliceStop> {
        let ToolchainRuns { diagnosis, baseline, .. } = self.toolchain_runs;
        if !diagnosis.steps.is_some_and(|steps| steps.slice.can_be_named) {
            return Err(SliceStop::Unusable("the guilty steps cannot be found in the patched build".into()));
        }
        let sliced = slice::spec(self.tasks, &self.spec, pair, steps)?;
        let hosts = Hosts::new(self.tasks.state, &sliced.needs(), &pair.held.machine).preferring(pair.held.host());
        let factors = self.toolchain_runs.spec.free_factors();
        let name = |round| format!("steps/{round:03}");
        let missing = rounds.clone().filter(|round| self.tasks.find(&sliced.key(&name(*round))).is_none()).count();
        if missing > remaining_budget(self.tasks, &sliced, baseline, 0) {
            return Err(SliceStop::Unusable("the [budget] has too few runs left".into()));
        }
        let run = |round| sliced.run(self.tasks, &name(round), Purpose::Fix, factors.clone(), round, hosts.clone());
        Ok(request_all(rounds.map(run))?)
    }

    fn fewest_varied_runs(&self) -> u32 {
        FEWEST_VARIED_RUNS.max(self.spec.recipe.runs.max(self.spec.recipe.hosts) - 1)
    }

    /// The held run, and then this many varied ones.
    fn runs(&self, count: u32) -> Result<Vec<&'e CompletedTask>, ProofStop<'e>> {
        let (tasks, ToolchainRuns { spec: unpatched, baseline, varied: initial, .. }) =
            (self.tasks, self.toolchain_runs);
        let hosts = Hosts::new(tasks.state, &unpatched.needs(), &baseline.machine);
        let held = ("held".to_owned(), unpatched.held.clone(), hosts.preferring(baseline.host()));
        let varied = (0..).zip(hosts.for_varied_runs(unpatched.recipe, &baseline.machine, count as usize));
        let varied = varied.map(|(round, spread): (u32, _)| {
            let as_before = initial.get(round as usize).map(|run| run.host()).filter(|host| hosts.has(host));
            let hosts = as_before.map_or(spread, |host| vec![host.into()]);
            (
                format!("vary/{round:03}"),
                Plan { varied: unpatched.free_factors(), round, ..unpatched.held.clone() },
                hosts,
            )
        });
        // Only these plans are known to show what the first runs missed.
        let confirming = self.toolchain_runs.stressed.confirming.iter().filter(|run| tasks.differ(baseline, run));
        let confirming = confirming
            .filter_map(|run| Some((format!("replay/{}", run.id), run.plan()?, hosts.preferring(run.host()))));
        let plans: Vec<_> = [held].into_iter().chain(varied).chain(confirming).collect();

        let missing = plans.iter().filter(|(name, ..)| tasks.find(&self.spec.key(name)).is_none()).count();
        if missing > remaining_budget(tasks, unpatched, baseline, initial.len()) {
            return Err(ProofStop::Found(ProofResult::Unproven("the [budget] has too few runs left".into())));
        }
        let has_chance = self.varied_runs_needed() > self.fewest_varied_runs();
        let run = |(name, Plan { varied, round, delayed_jobs, .. }, hosts): (String, Plan, _)| {
            let tracing = if has_chance && varied.is_empty() { Tracing::Inputs } else { Tracing::Hashes };
            BuildSpec { delayed_jobs, ..self.spec.traced(tracing) }.run(
                tasks,
                &name,
                Purpose::Fix,
                varied,
                round,
                hosts,
            )
        };
        let runs = request_all(plans.into_iter().map(run))?;
        if let Some(failure) = runs.iter().find_map(|run| run.failure()) {
            return Err(BuildStop::Failed(failure).into());
        }
        Ok(runs)
    }

    /// Where chance has a hand, enough to catch the rarest difference 95 times in 100, at half the rate that was seen.
    fn varied_runs_needed(&self) -> u32 {
        let diagnosis = &self.toolchain_runs.diagnosis;
        let initial =
            rates::of(self.tasks, self.toolchain_runs).filter(|rate| (1..rate.runs).contains(&rate.differing));
        let of_initial_runs = initial.map(|rate| f64::from(rate.differing) / f64::from(rate.runs) / 2.0);
        // A seed can be replayed, and the proof does replay those that showed the fault.
        let of_seeds = diagnosis.blamed.values().flatten().any(|factor| factor.traits().is_entropy).then_some(0.5);
        let by_address = diagnosis.blamed.iter().filter(|(_, set)| set.contains(&Factor::Aslr)).map(|(diff, _)| diff);
        let share = |diff| {
            // Runs that hold addresses cannot show a fault of theirs.
            let could_show =
                |run: &&CompletedTask| diagnosis.unexplained.contains(diff) || run.varied().contains(&Factor::Aslr);
            let tries: u32 =
                self.tasks.runs_of(&self.spec.toolchain.name).filter(could_show).map(CompletedTask::repeats).sum();
            let showing =
                diagnosis.comparisons.iter().filter(|compared| DiffKey::all_in(compared.comparison).contains(diff));
            let hits: u32 = showing.map(|compared| compared.runs[1].differing_repeats()).sum();
            f64::from(hits.max(1)) / f64::from(tries.max(hits).max(1)) / 2.0
        };
        let stressed = self.toolchain_runs.stressed.steps.iter().filter(|step| step.differed && of_seeds.is_some());
        let of_stress_runs = stressed.map(|step| 0.5 / f64::from(step.repeats));
        let known = of_initial_runs.into_iter().chain(of_seeds).chain(of_stress_runs);
        let rarest = by_address.chain(&diagnosis.unexplained).map(share).chain(known).reduce(f64::min);
        rarest.map_or(0, |rate| rates::runs_to_catch(rate, 0.95) - 1)
    }

    fn audit(&self, held: &CompletedTask) -> Result<(), ProofStop<'e>> {
        let ToolchainRuns { baseline, varied, .. } = self.toolchain_runs;
        if baseline.result.trace.is_some() && held.result.trace.is_none() {
            return Err(ProofStop::Found(ProofResult::Unproven(
                "its run could not be traced, so its flags are unknown".into(),
            )));
        }
        let done = self.tasks.request(format!("audit/{}", held.id), || {
            let left_by = |run: &CompletedTask| Yield {
                artifacts: run.artifacts().unwrap_or_default().to_vec(),
                trace: run.result.trace.or(baseline.result.trace),
            };
            let differing_run = varied.iter().find(|run| self.tasks.differ(baseline, run)).unwrap_or(baseline);
            let patched = Yield { trace: held.result.trace, ..left_by(held) };
            (Needs::default(), Work::Audit { originals: [left_by(baseline), left_by(differing_run)], patched })
        })?;
        match &done.result.outcome {
            Outcome::Audited { losses } if losses.is_empty() => Ok(()),
            Outcome::Audited { losses } => Err(ProofStop::Found(ProofResult::Harms(list(losses)))),
            _ => Err(ProofStop::Found(ProofResult::Unproven("its artifacts could not be opened".into()))),
        }
    }

    /// A worker that cannot vary a factor, or a fleet that has lost a host, proves nothing about it.
    fn ensure_covered(&self, runs: &[&CompletedTask]) -> Result<(), ProofStop<'e>> {
        let ToolchainRuns { spec: BuildSpec { recipe, .. }, diagnosis, .. } = self.toolchain_runs;
        let unproven = |why: String| Err(ProofStop::Found(ProofResult::Unproven(why)));
        let factors: BTreeSet<_> = runs.iter().flat_map(|run| run.varied()).collect();
        let required =
            recipe.vary.require.iter().copied().filter(|factor| Factor::planned().any(|planned| planned == *factor));
        let missed = &self.toolchain_runs.initial().flat_map(|run| run.varied()).chain(required).collect() - &factors;
        if !missed.is_empty() {
            return unproven(format!("its runs could not vary {}", list(missed)));
        }
        let counts = |gap: &&Gap| {
            gap.factor().is_none_or(|factor| factor != Factor::Random && !recipe.vary.skip.contains(&factor))
        };
        if let Some(gap) = runs.iter().flat_map(|run| &run.result.coverage.gaps).find(counts) {
            return unproven(gap.to_string());
        }
        let hosts: BTreeSet<_> = runs.iter().map(|run| run.host()).collect();
        let initial: BTreeSet<_> = self.toolchain_runs.initial().map(|run| run.host()).collect();
        let wanted = initial.len().max(recipe.hosts as usize);
        if hosts.len() < wanted {
            return unproven(format!("its runs had {} of {wanted} hosts", hosts.len()));
        }
        let host_may_matter = diagnosis.blamed.values().any(|set| set.contains(&Factor::Host))
            || !diagnosis.unexplained.is_subset(&diagnosis.flaky);
        if host_may_matter && !initial.is_subset(&hosts) {
            return unproven(format!("the host may matter, and it did not run on {}", list(&initial - &hosts)));
        }
        Ok(())
    }
}

fn ensure_equal<'e>(tasks: &TaskCache<'e>, runs: &[&'e CompletedTask]) -> Result<(), ProofStop<'e>> {
    let Some(other) = runs.iter().find(|run| tasks.differ(runs[0], run)) else { return Ok(()) };
    Err(ProofStop::Found(
        tasks.compare(runs[0], other)?.map_or(ProofResult::Harms("its runs differ".into()), ProofResult::Differs),
    ))
}

impl From<Pending> for ProofStop<'_> {
    fn from(_: Pending) -> Self {
        Self::Pending
    }
}

impl From<BuildStop> for ProofStop<'_> {
    fn from(stop: BuildStop) -> Self {
        match stop {
            BuildStop::Pending => Self::Pending,
            BuildStop::Failed(failure) => Self::Found(ProofResult::Harms(failure.message)),
        }
    }
}
