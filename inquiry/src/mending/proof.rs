//! Rebuilds with a draft applied. The factors are those of the unpatched recipe, so a draft cannot excuse itself from any.

use std::collections::BTreeSet;

use samebits_model::coverage::Gap;
use samebits_model::digest::Digest;
use samebits_model::factor::Factor;
use samebits_model::ids::TaskId;
use samebits_model::plan::Plan;
use samebits_model::recipe::Recipe;
use samebits_model::task::{Needs, Outcome, Purpose, Snapshot, Tracing, Work, Yield};
use samebits_model::text::{counted, list};
use samebits_remedy::Draft;

use crate::bench::allowance;
use crate::blame::EASILY_SWAYED;
use crate::builder::{Builder, Stop};
use crate::evidence::Done;
use crate::lab::{Compared, Lab, Waiting, together};
use crate::placement::Hosts;
use crate::rates;
use crate::site::Site;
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
) -> Result<Proof<'e>, Waiting> {
    // No other draft may take over its runs.
    let scope = format!("fix-{}", Digest::of(format!("{:?}{:?}", draft.patch, draft.change)));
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
        let (command, leftovers) = (recipe.build.clone(), series.builder.leftovers.clone());
        let builder = Builder { scope: scope.into(), command, tracing: Tracing::Hashes, held, leftovers, ..builder };
        Ok::<_, Stop>(Trial { lab, series, builder: builder.patched(lab, draft.patch.as_deref())?.prepared(lab)? })
    }))?;

    // Most drafts that fail do so at once, which spares the other runs.
    let first = together(trials.iter().map(|trial| trial.runs(1)))?;
    let held: Vec<_> = first.iter().map(|runs| runs[0]).collect();
    together(trials.iter().zip(&held).map(|(trial, held)| trial.audit(held)))?;
    first.iter().try_for_each(|runs| ensure_equal(lab, runs))?;
    if original.expect.is_some() {
        ensure_equal(lab, &held)?;
    }
    let runs = together(trials.iter().map(|trial| trial.runs(trial.varied_runs_needed())))?;
    runs.iter().try_for_each(|runs| ensure_equal(lab, runs))?;
    trials.iter().zip(&runs).try_for_each(|(trial, runs)| trial.ensure_covered(runs))?;

    let varied = runs.iter().map(|runs| runs.len() - 1).min().unwrap_or_default();
    let factors: BTreeSet<_> = runs.iter().flatten().flat_map(|run| run.varied()).collect();
    Ok(format!(
        "With it, {} runs gave the same bytes while {} were varied. Members, symbols and flags are as before.",
        varied + 1,
        counted(factors.len(), "factor")
    ))
}

impl<'e> Trial<'_, 'e> {
    /// The held run, and then this many varied ones.
    fn runs(&self, count: u32) -> Result<Vec<&'e Done>, Halt<'e>> {
        let (lab, Series { builder: unpatched, baseline, varied: surveyed, .. }) = (self.lab, self.series);
        let hosts = Hosts::new(lab.evidence, &unpatched.needs(), &baseline.machine);
        let held = ("held".to_owned(), BTreeSet::new(), 0, hosts.preferring(baseline.host()));
        let varied = (0..).zip(hosts.for_varied_runs(unpatched.recipe, &baseline.machine, count as usize));
        let varied = varied.map(|(round, spread): (u32, _)| {
            let as_surveyed = surveyed.get(round as usize).map(|run| run.host()).filter(|host| hosts.has(host));
            let hosts = as_surveyed.map_or(spread, |host| vec![host.into()]);
            (format!("vary/{round:03}"), unpatched.free_factors(), round, hosts)
        });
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
        Ok(runs)
    }

    /// Where chance has a hand, enough to catch the rarest difference 95 times in 100, at half the rate that was seen.
    fn varied_runs_needed(&self) -> u32 {
        let (diagnosis, recipe) = (&self.series.diagnosis, self.builder.recipe);
        let surveyed = rates::of(self.lab, self.series).filter(|rate| (1..rate.runs).contains(&rate.differing));
        let of_survey = surveyed.map(|rate| f64::from(rate.differing) / f64::from(rate.runs) / 2.0);
        // A seed can be replayed, and the proof does replay those that showed the fault.
        let of_seeds = diagnosis.blamed.values().flatten().any(|factor| EASILY_SWAYED.contains(factor)).then_some(0.5);
        let by_address = diagnosis.blamed.iter().filter(|(_, set)| set.contains(&Factor::Aslr)).map(|(site, _)| site);
        let seen: Vec<_> = diagnosis.comparisons.iter().map(|compared| Site::all_in(compared.comparison)).collect();
        let runs = self.lab.runs_of(&self.builder.toolchain.name).count() as f64;
        let share = |site| seen.iter().filter(|sites| sites.contains(site)).count().max(1) as f64 / runs / 2.0;
        let rarest =
            by_address.chain(&diagnosis.unexplained).map(share).chain(of_survey).chain(of_seeds).reduce(f64::min);
        let needed = rarest.map_or(FEWEST_VARIED_RUNS, |rate| rates::runs_to_catch(rate, 0.95) - 1);
        needed.max(recipe.runs.max(recipe.hosts) - 1)
    }

    fn audit(&self, held: &Done) -> Result<(), Halt<'e>> {
        let Series { baseline, varied, .. } = self.series;
        if baseline.result.trace.is_some() && held.result.trace.is_none() {
            return Err(Halt::Found(Finding::Unproven("its run could not be traced, so its flags are unknown".into())));
        }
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
        let Series { builder: Builder { recipe, .. }, diagnosis, .. } = self.series;
        let unproven = |why: String| Err(Halt::Found(Finding::Unproven(why)));
        let factors: BTreeSet<_> = runs.iter().flat_map(|run| run.varied()).collect();
        let required =
            recipe.vary.require.iter().copied().filter(|factor| Factor::planned().any(|planned| planned == *factor));
        let missed = &self.series.surveyed().flat_map(|run| run.varied()).chain(required).collect() - &factors;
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
        let surveyed: BTreeSet<_> = self.series.surveyed().map(|run| run.host()).collect();
        let wanted = surveyed.len().max(recipe.hosts as usize);
        if hosts.len() < wanted {
            return unproven(format!("its runs had {} of {wanted} hosts", hosts.len()));
        }
        let host_may_matter = diagnosis.blamed.values().any(|set| set.contains(&Factor::Host))
            || !diagnosis.unexplained.is_subset(&diagnosis.unsteady);
        if host_may_matter && !surveyed.is_subset(&hosts) {
            return unproven(format!("the host may matter, and it did not run on {}", list(&surveyed - &hosts)));
        }
        Ok(())
    }
}

fn ensure_equal<'e>(lab: &Lab<'e>, runs: &[&'e Done]) -> Result<(), Halt<'e>> {
    let Some(other) = runs.iter().find(|run| lab.differ(runs[0], run)) else { return Ok(()) };
    Err(Halt::Found(lab.compare(runs[0], other)?.map_or(Finding::Harms("its runs differ".into()), Finding::Differs)))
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
