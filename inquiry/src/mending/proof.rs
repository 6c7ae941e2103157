//! Rebuilds with a draft applied. The factors are those of the unpatched recipe, so a draft cannot excuse itself from any.

use std::collections::BTreeSet;

use samebits_model::factor::Factor;
use samebits_model::ids::TaskId;
use samebits_model::limits;
use samebits_model::plan::Plan;
use samebits_model::recipe::Recipe;
use samebits_model::task::{Needs, Outcome, Purpose, Snapshot, Tracing, Work, Yield};
use samebits_remedy::Draft;

use crate::bench::allowance;
use crate::blame::EASILY_SWAYED;
use crate::builder::{Builder, Stop};
use crate::conclusion::{counted, list};
use crate::evidence::Done;
use crate::lab::{Compared, Lab, Waiting, together};
use crate::placement::Hosts;
use crate::rates;
use crate::survey::{Series, Survey};

/// Most factors have two varied values.
const FEWEST_VARIED_RUNS: u32 = 2;

pub struct Proof<'e> {
    pub finding: Finding<'e>,
    pub runs: Vec<TaskId>,
}

pub enum Finding<'e> {
    /// With the evidence in words.
    Holds(String),
    Differs(Compared<'e>),
    /// The build breaks, or loses something.
    Harms(String),
    Unproven(String),
}

enum Halt<'e> {
    Waiting,
    Found(Finding<'e>),
}

/// The patched build of one toolchain.
struct Trial<'a, 'e> {
    lab: &'a Lab<'e>,
    series: &'a Series<'e>,
    builder: Builder<'e>,
}

pub fn prove<'e>(
    lab: &Lab<'e>,
    survey: &Survey<'e>,
    source: &'e Snapshot,
    draft: &Draft,
    attempt: usize,
) -> Result<Proof<'e>, Waiting> {
    let scope = format!("fix-{attempt}");
    let finding = match put_to_the_test(lab, survey, source, draft, &scope) {
        Ok(evidence) => Finding::Holds(evidence),
        Err(Halt::Found(finding)) => finding,
        Err(Halt::Waiting) => return Err(Waiting),
    };
    let is_ours = |run: &&Done| run.purpose() == Some(Purpose::Fix) && run.key.ends_with(&scope);
    Ok(Proof { finding, runs: lab.evidence.done.iter().filter(is_ours).map(|run| run.id).collect() })
}

fn put_to_the_test<'e>(
    lab: &Lab<'e>,
    survey: &Survey<'e>,
    source: &'e Snapshot,
    draft: &Draft,
    scope: &str,
) -> Result<String, Halt<'e>> {
    let original = &lab.evidence.recipe;
    let mut recipe =
        Recipe { build: draft.change.build.clone().unwrap_or_else(|| original.build.clone()), ..original.clone() };
    recipe.env.extend(draft.change.env.clone());
    let trials = together(survey.series.iter().zip(recipe.effective_toolchains()).map(|(series, toolchain)| {
        let builder = Builder::new(lab, toolchain, source);
        let held = Plan { supervision: series.builder.held.supervision, ..builder.held.clone() };
        let builder =
            Builder { scope: scope.into(), command: recipe.build.clone(), tracing: Tracing::Hashes, held, ..builder };
        Ok::<_, Stop>(Trial { lab, series, builder: builder.patched(lab, draft.patch.as_deref())?.prepared(lab)? })
    }))?;

    // Most drafts that fail do so at once, which spares the other runs.
    let held = together(trials.iter().map(|trial| trial.equal_runs(1).map(|runs| runs[0])))?;
    if original.expect.is_some() {
        held[1..].iter().try_for_each(|other| ensure_equal(lab, held[0], other))?;
    }
    together(trials.iter().zip(&held).map(|(trial, held)| trial.audit(held)))?;
    let runs = together(trials.iter().map(|trial| trial.equal_runs(trial.varied_runs_needed())))?;
    trials.iter().zip(&runs).try_for_each(|(trial, runs)| trial.ensure_covered(runs))?;

    let varied = runs.iter().map(|runs| runs.len() - 1).min().unwrap_or_default();
    let factors: BTreeSet<_> = runs.iter().flatten().flat_map(|run| run.varied()).collect();
    Ok(format!(
        "With it, a held run and {varied} with {} varied gave the same bytes, and the same members and symbols as before.",
        counted(factors.len(), "factor")
    ))
}

impl<'e> Trial<'_, 'e> {
    /// The held run, and then this many varied ones.
    fn equal_runs(&self, count: u32) -> Result<Vec<&'e Done>, Halt<'e>> {
        let (lab, Series { builder: unpatched, baseline, varied: surveyed, .. }) = (self.lab, self.series);
        let hosts = Hosts::new(lab.evidence, &unpatched.needs(), &baseline.machine);
        let held = ("held".to_owned(), BTreeSet::new(), 0, hosts.preferring(baseline.host()));
        let varied = (0..).zip(hosts.for_varied_runs(unpatched.recipe, &baseline.machine, count as usize));
        let varied = varied.map(|(round, hosts)| (format!("vary/{round:03}"), unpatched.free_factors(), round, hosts));
        let plans: Vec<_> = [held].into_iter().chain(varied).collect();

        let missing = plans.iter().filter(|(name, ..)| lab.find(&self.builder.key(name)).is_none()).count();
        if missing > allowance(lab, unpatched, baseline, surveyed.len()) {
            return Err(Halt::Found(Finding::Unproven("the [budget] has too few runs left".into())));
        }
        let run = |(name, varied, round, hosts): (String, _, _, _)| {
            self.builder.run(lab, &name, Purpose::Fix, varied, round, hosts)
        };
        let runs = together(plans.into_iter().map(run))?;
        if let Some(failure) = runs.iter().find_map(|run| run.failure()) {
            return Err(Stop::Failed(failure).into());
        }
        runs[1..].iter().try_for_each(|run| ensure_equal(lab, runs[0], run))?;
        Ok(runs)
    }

    /// Enough to catch, 95 times in 100, a fault that chance has a hand in, at half the rate that the survey saw.
    fn varied_runs_needed(&self) -> u32 {
        let (diagnosis, recipe) = (&self.series.diagnosis, self.builder.recipe);
        let rate = rates::of(self.lab, self.series).filter(|rate| rate.differing > 0);
        let share = rate.map_or(1.0, |rate| f64::from(rate.differing) / f64::from(rate.runs));
        let is_swayed = diagnosis.blamed.values().flatten().any(|factor| EASILY_SWAYED.contains(factor));
        let is_steady = share == 1.0 && !is_swayed && diagnosis.unexplained.is_empty();
        let needed = if is_steady { FEWEST_VARIED_RUNS } else { rates::runs_to_catch(share / 2.0, 0.95) - 1 };
        needed.max(recipe.runs.max(recipe.hosts) - 1).min(limits::RUNS)
    }

    fn audit(&self, held: &Done) -> Result<(), Halt<'e>> {
        let Series { baseline, varied, .. } = self.series;
        let done = self.lab.ask(format!("audit/{}", held.id), || {
            let left_by = |run: &Done| Yield {
                artifacts: run.artifacts().unwrap_or_default().to_vec(),
                trace: run.result.trace.or(baseline.result.trace),
            };
            let witness = varied.iter().find(|run| self.lab.differ(baseline, run)).unwrap_or(baseline);
            let patched = Yield { trace: held.result.trace, ..left_by(held) };
            (Needs::default(), Work::Audit { originals: [left_by(baseline), left_by(witness)], patched })
        })?;
        match &done.result.outcome {
            Outcome::Audited { losses } if losses.is_empty() => Ok(()),
            Outcome::Audited { losses } => Err(Halt::Found(Finding::Harms(list(losses)))),
            _ => Err(Halt::Found(Finding::Unproven("its artifacts could not be opened".into()))),
        }
    }

    /// A worker that cannot vary a factor, or a fleet that has lost a host, proves nothing about it.
    fn ensure_covered(&self, runs: &[&Done]) -> Result<(), Halt<'e>> {
        let covered = |runs: &mut dyn Iterator<Item = &Done>| {
            let (factors, hosts): (Vec<_>, BTreeSet<_>) = runs.map(|run| (run.varied(), run.host())).unzip();
            factors.into_iter().flatten().chain((hosts.len() > 1).then_some(Factor::Host)).collect::<BTreeSet<_>>()
        };
        match list(&covered(&mut self.series.surveyed()) - &covered(&mut runs.iter().copied())) {
            missed if missed.is_empty() => Ok(()),
            missed => Err(Halt::Found(Finding::Unproven(format!("its runs could not vary {missed}")))),
        }
    }
}

fn ensure_equal<'e>(lab: &Lab<'e>, held: &'e Done, run: &'e Done) -> Result<(), Halt<'e>> {
    match lab.compare(held, run)? {
        Some(compared) => Err(Halt::Found(Finding::Differs(compared))),
        None if lab.differ(held, run) => Err(Halt::Found(Finding::Harms("its runs differ".into()))),
        None => Ok(()),
    }
}

impl From<Waiting> for Halt<'_> {
    fn from(_: Waiting) -> Self {
        Self::Waiting
    }
}

impl From<Stop> for Halt<'_> {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Waiting => Self::Waiting,
            Stop::Failed(failure) => Self::Found(Finding::Harms(failure.message)),
        }
    }
}
