//! Searches a set of factors for those that move each difference. Its runs are full builds or step runs, as its runner makes them.
//!
//! The search starts from a run that varied everything and differed, and splits its set of factors:
//!
//! 1. Each factor that the differing bytes hint at is tried alone, and the rest together. With no hint, the set is halved.
//! 2. Each part that differs is split again, until one factor is left.
//! 3. If a set differs and none of its parts does, factors are dropped one at a time, to find up to three that matter
//!    only together.
//!
//! A flaky build can mimic any of this, by differing in just the run that varied an innocent factor. So a factor is
//! blamed only in one of these ways:
//!
//! - The bytes are evidence for it, such as its two host names, and a run of other factors left those bytes alone.
//! - The artifacts hold its two values, and a run of it alone gives the very bytes of the run that varied more. With
//!   [`Clearing::Inferred`], that also clears the other factors.
//! - The difference recurs in three more runs of that factor alone, while three held runs do not show it.
//! - For `aslr`, whose values cannot be replayed, a sequential test says that it differs more often than held runs do.
//!
//! What differs in a run that varies nothing, or only `scheduling`, is flaky, and no other factor is blamed for it. So where
//! the build runs things in parallel, the held runs of the third rule vary `scheduling`.
//!
//! Almost any factor moves addresses and seeds, and one seed can happen to leave an order alone. So before a blame without
//! evidence stands, and where no factor is found, the entropy factors are tried in further rounds. At the end, [`conclude`] drops any blame that
//! some other run contradicts.

use std::collections::BTreeMap;

use samebits_model::difference::{Cause, Difference};
use samebits_model::factor::Factor;
use samebits_model::ids::TaskId;
use samebits_model::plan::{FIRST_STRESS_ROUND, Supervision};
use statrs::stats_tests::{Alternative, fishers_exact};

use super::blame::{Blame, Diagnosis, conclude};
use super::runner::{FactorSet, IsolationPlan, IsolationRunner, Observation};
use crate::diff_key::{DiffKey, DiffKeys, file_of, hints, is_evidence_for, is_vague};
use crate::task_cache::{Pending, TaskCache, request_all};

/// A fault that tosses a coin passes these repeats, with the runs before them, less than once in 100 tries.
const REPEATS: u32 = 3;
const LATE_CONTROLS: u32 = 2;
const LARGEST_JOINT_SET: usize = 3;
/// Pairs of runs between two looks of the sequential test, and a threshold low enough for looking often.
const BATCH: u32 = 4;
const SIGNIFICANCE: f64 = 0.004;
/// Keeps the sequential test's runs apart from the other attempts.
const FIRST_SEQUENTIAL_ATTEMPT: u32 = 1000;

/// The further rounds of the entropy factors: before another factor is blamed, and to find a rare fault.
pub const ROUNDS_BEFORE_BLAME: Rounds = Rounds { of_builds: 3, of_steps: 10 };
const ROUNDS_FOR_RARE_FAULT: Rounds = Rounds { of_builds: 6, of_steps: 32 };

pub struct Rounds {
    pub of_builds: u32,
    of_steps: u32,
}

/// How the other factors are cleared, where one factor alone gives all the bytes of a varied run.
#[derive(Clone, Copy, PartialEq)]
pub enum Clearing {
    /// With no further build. That misses a factor which matters only while the first is held, but the proof of a fix shows it.
    Inferred,
    /// By a run that varies them.
    Tested,
}

pub struct Search<'l, 'e> {
    clearing: Clearing,
    runner: IsolationRunner<'l, 'e>,
    known_factors: &'l [Factor],
    observations: BTreeMap<TaskId, Observation<'e>>,
    flaky: DiffKeys,
    confirmed: Vec<Blame>,
    /// The differences whose bytes are evidence for a factor that is blamed.
    evident: DiffKeys,
    /// Some run has had threads or parallel jobs.
    can_race: bool,
    /// Runs in which only one factor had an effect.
    with_one_cause: Vec<(Observation<'e>, Factor)>,
}

impl<'l, 'e> Search<'l, 'e> {
    /// `None` if the runner's host has left before the search could end.
    pub fn run(
        tasks: &'l TaskCache<'e>,
        runner: IsolationRunner<'l, 'e>,
        initial: &[Observation<'e>],
        clearing: Clearing,
    ) -> Option<Diagnosis<'e>> {
        let baseline = runner.reference;
        let mut search = Self {
            clearing,
            runner,
            known_factors: &tasks.state.known_factors,
            observations: BTreeMap::new(),
            flaky: DiffKeys::new(),
            confirmed: Vec::new(),
            evident: DiffKeys::new(),
            can_race: initial.iter().any(|seen| seen.run.result.coverage.ran_in_parallel),
            with_one_cause: Vec::new(),
        };
        // While runs are pending, the diagnosis is what is known so far.
        let _ = search.explain_all(tasks, initial);
        if search.runner.is_stranded {
            return None;
        }
        let all: Vec<_> = initial.iter().cloned().chain(search.observations.into_values()).collect();
        let mut diagnosis = conclude(&all, search.flaky, &search.confirmed);
        for (seen, cause) in search.with_one_cause {
            diagnosis.cleared.extend(seen.set.into_iter().filter(|factor| *factor != cause));
            diagnosis.equal_runs.push(seen.run);
        }
        diagnosis.can_race = search.can_race;
        diagnosis.was_cut_short = search.runner.is_over_budget;
        diagnosis.failing_host = search.runner.held_run_failed.then(|| search.runner.host.clone());
        // On a host that holds less than the baseline's, held runs that differ are no sign of a race.
        if !search.runner.reference.machine.controls_as_much_as(&baseline.machine) {
            diagnosis.flaky.clear();
        }
        Some(diagnosis)
    }

    fn explain_all(&mut self, tasks: &TaskCache<'e>, initial: &[Observation<'e>]) -> Result<(), Pending> {
        let baseline = self.runner.reference;
        self.runner.measure_against_own_host()?;
        if self.runner.reference.id != baseline.id {
            // If the two hosts' held runs differ, no factor may be cleared and no fix proved without both.
            self.observations
                .insert(self.runner.reference.id, Observation::of(tasks, baseline, self.runner.reference)?);
        }
        initial.iter().filter(|seen| !seen.differing.is_empty()).try_for_each(|seen| self.explain(seen, initial))
    }

    fn explain(&mut self, differing_run: &Observation, initial: &[Observation]) -> Result<(), Pending> {
        let is_explained = |diff: &DiffKey| {
            let mut blames = self.confirmed.iter().filter(|blame| blame.diff == *diff);
            self.flaky.contains(diff) || blames.any(|blame| blame.set.is_subset(&differing_run.set))
        };
        if differing_run.differing.iter().all(is_explained) {
            return Ok(());
        }
        let mut experiments = vec![self.runner.experiment(differing_run.run.varied(), differing_run.run.round())];
        if differing_run.run.host() != self.runner.host
            && differing_run.run.machine.controls_as_much_as(&self.runner.reference.machine)
        {
            experiments.push(IsolationPlan {
                set: FactorSet::from([Factor::Host]),
                round: 0,
                host: differing_run.run.host().into(),
            });
        }
        request_all(experiments.iter().map(|experiment| match self.search(experiment, &DiffKeys::new()) {
            // The other host has left, which must not hold up the rest of the search.
            Err(Pending) if experiment.host != self.runner.host && !self.runner.is_online(&experiment.host) => Ok(()),
            searched => searched.map(drop),
        }))?;
        self.try_further_seeds(differing_run)?;
        while let Some(diff) =
            self.open(&differing_run.differing).into_iter().next().filter(|_| differing_run.set.contains(&Factor::Aslr))
        {
            self.test_rare(&diff, initial)?;
        }
        Ok(())
    }

    fn try_further_seeds(&mut self, differing_run: &Observation) -> Result<(), Pending> {
        // Also those that the run held, since the factors that it did vary may only have moved them.
        let entropy: FactorSet =
            Factor::planned().filter(|factor| factor.traits().is_entropy && self.runner.can_vary(*factor)).collect();
        // A stress run has tried each of them alone already.
        let is_of_stress_seeds =
            differing_run.run.round() >= FIRST_STRESS_ROUND && differing_run.set.is_subset(&entropy);
        if entropy.is_empty() || is_of_stress_seeds {
            return Ok(());
        }
        for diff in &(&differing_run.differing - &self.evident) {
            let DiffKey::Bytes { cause, .. } = diff else { continue };
            if self.blamed_alone(diff).is_disjoint(&entropy) {
                let is_open = !self.open(&[diff.clone()].into()).is_empty();
                self.try_rounds(diff, &entropy, if is_open { ROUNDS_FOR_RARE_FAULT } else { ROUNDS_BEFORE_BLAME })?;
            }
            // An order that the heap moves usually follows addresses too, which is how a plain build shows it. Fresh memory,
            // whose differences have the cause `content`, does not.
            let blamed = self.blamed_alone(diff);
            if blamed.contains(&Factor::Heap) && !blamed.contains(&Factor::Aslr) && *cause != Cause::Content {
                let rounds = Rounds { of_builds: 0, ..ROUNDS_FOR_RARE_FAULT };
                self.try_rounds(diff, &(&entropy & &[Factor::Aslr].into()), rounds)?;
            }
        }
        Ok(())
    }

    /// The factors of the blames that name no factor but entropy ones.
    fn blamed_alone(&self, diff: &DiffKey) -> FactorSet {
        let blames = self.confirmed.iter().filter(|blame| blame.diff == *diff && blame.is_of_entropy());
        blames.flat_map(|blame| blame.set.clone()).collect()
    }

    /// Searches the set in the first further round that moves the difference.
    fn try_rounds(&mut self, diff: &DiffKey, set: &FactorSet, rounds: Rounds) -> Result<(), Pending> {
        let count = if self.runner.runs_steps() { rounds.of_steps } else { rounds.of_builds };
        for round in (FIRST_STRESS_ROUND..).take(if set.is_empty() { 0 } else { count as usize }) {
            let experiment = self.runner.experiment(set.clone(), round);
            if self.flaky.contains(diff) {
                break;
            } else if self.observe(&experiment, 0)?.differing.contains(diff) {
                return self.search(&experiment, &DiffKeys::new()).map(drop);
            }
        }
        Ok(())
    }

    /// The differences that are neither noise nor blamed on anything yet.
    fn open(&self, diffs: &DiffKeys) -> DiffKeys {
        let is_open =
            |diff: &&DiffKey| !self.flaky.contains(diff) && self.confirmed.iter().all(|blame| blame.diff != **diff);
        diffs.iter().filter(is_open).cloned().collect()
    }

    /// Blames what it can within the experiment's set, and returns all that the set moves.
    /// `steady` are the differences that a run of other factors has just left alone.
    fn search(&mut self, experiment: &IsolationPlan, steady: &DiffKeys) -> Result<DiffKeys, Pending> {
        let seen = self.observe(experiment, 0)?;
        if experiment.set.len() <= 1 {
            return self.confirm(experiment, &seen, steady).map(|()| seen.differing);
        }
        if self.blame_only_cause(experiment, &seen)? {
            return Ok(seen.differing);
        }
        let chance_can_make = |root: &Difference| !experiment.set.iter().any(|factor| is_evidence_for(root, *factor));
        let may_be_race = seen.differing.contains(&DiffKey::Failure) || seen.roots().any(chance_can_make);
        let tries_race_first = self.can_race && experiment.set.contains(&Factor::Scheduling) && may_be_race;
        if tries_race_first {
            self.observe(&IsolationPlan { set: [Factor::Scheduling].into(), ..experiment.clone() }, 0)?;
            if !seen.differing.is_empty() && seen.differing.is_subset(&self.flaky) {
                return Ok(seen.differing);
            }
        }
        let hinted = hints(seen.roots()).into_iter().chain(self.known_factors.iter().copied());
        let hinted = hinted
            .chain((tries_race_first && seen.differing.contains(&DiffKey::Failure)).then_some(Factor::Scheduling));
        let hinted: FactorSet = hinted.filter(|factor| experiment.set.contains(factor)).collect();
        if hinted.is_empty() && !seen.differing.is_empty() {
            self.control(1)?;
        }
        if seen.differing.is_subset(&self.flaky) {
            return Ok(seen.differing);
        }

        let parts: Vec<_> =
            split(&experiment.set, hinted).into_iter().map(|set| IsolationPlan { set, ..experiment.clone() }).collect();
        let by_part = request_all(parts.iter().map(|part| self.observe(part, 0)))?;
        let is_left_alone = |diff: &&DiffKey| {
            by_part.iter().any(|part| !part.differing.contains(diff) && !part.differing.contains(&DiffKey::Failure))
        };
        let steady: DiffKeys = seen.differing.iter().filter(is_left_alone).chain(steady).cloned().collect();
        if !seen.differing.is_subset(&steady) {
            self.control(1)?;
        }
        let by_parts: DiffKeys =
            request_all(parts.iter().map(|part| self.search(part, &steady)))?.into_iter().flatten().collect();
        if !by_parts.contains(&DiffKey::Failure) || seen.differing.contains(&DiffKey::Failure) {
            for diff in &seen.differing - &by_parts {
                self.search_joint(experiment, &diff)?;
            }
        }
        Ok(seen.differing)
    }

    /// Whether the bytes show one factor, and that factor alone gives all of them.
    fn blame_only_cause(&mut self, experiment: &IsolationPlan, seen: &Observation<'e>) -> Result<bool, Pending> {
        let shown: FactorSet = seen.roots().flat_map(|root| root.shows.iter().copied()).collect();
        let [cause] = Vec::from_iter(&shown & &experiment.set)[..] else { return Ok(false) };
        // A longer value moves code and data in its own file. Anything else may be a race that fell alike twice.
        let files: Vec<_> = seen.roots().filter(|root| root.shows.contains(&cause)).map(file_of).collect();
        let may_follow = |root: &Difference| is_vague(root) && files.contains(&file_of(root));
        if !seen.roots().all(|root| is_evidence_for(root, cause) || may_follow(root)) {
            return Ok(false);
        }
        let alone = self.observe(&IsolationPlan { set: [cause].into(), ..experiment.clone() }, 0)?;
        if alone.run.artifacts() != seen.run.artifacts() || !seen.differing.is_disjoint(&self.flaky) {
            return Ok(false);
        }
        if self.clearing == Clearing::Inferred {
            self.with_one_cause.push((seen.clone(), cause));
        } else {
            let others = IsolationPlan { set: &experiment.set - &[cause].into(), ..experiment.clone() };
            if !self.observe(&others, 0)?.differing.is_empty() {
                return Ok(false);
            }
        }
        let blame = |root: &Difference| Blame {
            diff: DiffKey::of(root),
            set: [cause].into(),
            round: experiment.round,
            is_shown: root.shows.contains(&cause),
        };
        self.confirmed.extend(seen.roots().map(blame));
        self.evident.extend(seen.differing.clone());
        Ok(true)
    }

    /// No part of the set moves the difference alone, so drop one factor at a time while it still moves.
    fn search_joint(&mut self, experiment: &IsolationPlan, diff: &DiffKey) -> Result<(), Pending> {
        let target = DiffKeys::from([diff.clone()]);
        // With addresses left to chance, a factor could seem needed by luck.
        let mut needed = experiment.clone();
        needed.set.retain(|factor| *factor != Factor::Aslr || experiment.round >= FIRST_STRESS_ROUND);
        if self.open(&target).is_empty()
            || !self.observe(&needed, 0)?.differing.contains(diff)
            || self.recurring(&needed, &target)?.is_empty()
        {
            return Ok(());
        }
        for factor in needed.set.clone() {
            let fewer = IsolationPlan { set: &needed.set - &FactorSet::from([factor]), ..experiment.clone() };
            if self.observe(&fewer, 0)?.differing.contains(diff) {
                needed = fewer;
            }
        }
        // One of these factors may move further differences alone.
        let seen = self.observe(&needed, 0)?;
        let seen = Observation { differing: self.open(&seen.differing), ..seen };
        if needed.set.len() <= LARGEST_JOINT_SET { self.confirm(&needed, &seen, &DiffKeys::new()) } else { Ok(()) }
    }

    fn confirm(&mut self, experiment: &IsolationPlan, seen: &Observation, steady: &DiffKeys) -> Result<(), Pending> {
        let Some(first) = experiment.set.first() else { return Ok(()) };
        let diffs_where = |holds: &dyn Fn(&Difference, Factor) -> bool| -> DiffKeys {
            seen.roots()
                .filter(|root| experiment.set.iter().all(|factor| holds(root, *factor)))
                .map(DiffKey::of)
                .collect()
        };
        let shown = diffs_where(&|root, factor| root.shows.contains(&factor));
        // With the real clock, a stamp of the minute could move in this run and not in its neighbour.
        let clock_is_frozen = seen.run.controls(Factor::Time)
            && seen.run.plan().is_some_and(|plan| plan.supervision == Supervision::Full)
            && !(self.runner.reference.result.coverage.clock_ran && seen.differing.iter().any(DiffKey::is_timestamp));
        let has_evidence = if clock_is_frozen { &diffs_where(&is_evidence_for) & steady } else { &shown & steady };

        let mut confirmed = &seen.differing - &self.flaky;
        if !confirmed.is_subset(&has_evidence) {
            self.control(1)?;
            confirmed = &confirmed - &self.flaky;
        }
        if !confirmed.is_subset(&has_evidence) {
            confirmed = &self.recurring(experiment, &confirmed)? | &(&confirmed & &has_evidence);
            // On a running clock each blame needs controls that come after its own repeats.
            let first_attempt = 2 + if clock_is_frozen { 0 } else { *first as u32 * LATE_CONTROLS };
            let is_race_possible =
                self.can_race && self.runner.can_vary(Factor::Scheduling) && !confirmed.contains(&DiffKey::Failure);
            request_all((0..LATE_CONTROLS).map(|index| match is_race_possible {
                true => {
                    self.observe(&self.runner.experiment([Factor::Scheduling].into(), index), first_attempt).map(drop)
                }
                false => self.control(first_attempt + index),
            }))?;
        }
        self.evident.extend(&confirmed & &(&has_evidence | &shown));
        let blame = |diff| Blame {
            is_shown: shown.contains(&diff),
            diff,
            set: experiment.set.clone(),
            round: experiment.round,
        };
        self.confirmed.extend(confirmed.into_iter().map(blame));
        Ok(())
    }

    /// Address randomisation is the one factor whose values cannot be replayed. Runs with it alone and held runs go in
    /// turn, until a held run moves the difference, or Fisher's exact test says that their staying still is no luck.
    fn test_rare(&mut self, diff: &DiffKey, initial: &[Observation]) -> Result<(), Pending> {
        let (alone, held) =
            (self.runner.experiment(FactorSet::from([Factor::Aslr]), 0), self.runner.experiment(FactorSet::new(), 0));
        let count = |seen: &[Observation]| -> u32 {
            seen.iter().filter(|seen| seen.differing.contains(diff)).map(|seen| seen.run.differing_repeats()).sum()
        };
        let initial_repeats: u32 = initial.iter().map(|seen| seen.run.repeats()).sum();
        let (mut hits_alone, mut pairs) = (0, 0);
        loop {
            let batches = request_all(
                [&alone, &held]
                    .map(|experiment| self.runner.observe_many(experiment, FIRST_SEQUENTIAL_ATTEMPT + pairs, BATCH)),
            )?;
            let seen = batches.concat();
            self.flaky.extend(batches[1].iter().flat_map(|seen| seen.differing.clone()));
            self.observations.extend(seen.iter().map(|seen| (seen.run.id, seen.clone())));
            if self.flaky.contains(diff) {
                return Ok(());
            }
            (hits_alone, pairs) = (hits_alone + count(&seen), pairs + BATCH);
            // One hit of the initial runs' is why we are here at all, so it proves nothing.
            let (hits, varied) = (u64::from(hits_alone + count(initial) - 1), u64::from(pairs + initial_repeats - 1));
            let by_luck = fishers_exact(&[hits, varied - hits, 0, pairs.into()], Alternative::Greater).unwrap_or(1.0);
            if hits_alone > 0 && by_luck < SIGNIFICANCE {
                self.confirmed.push(Blame { diff: diff.clone(), set: alone.set, round: 0, is_shown: false });
                return Ok(());
            }
        }
    }

    fn recurring(&mut self, experiment: &IsolationPlan, diffs: &DiffKeys) -> Result<DiffKeys, Pending> {
        // A build that breaks each time needs less proof than bytes that differ, and may cost a whole timeout.
        let repeats = if diffs.contains(&DiffKey::Failure) { 1 } else { REPEATS };
        let seen = request_all((1..=repeats).map(|attempt| self.observe(experiment, attempt)))?;
        Ok(seen.iter().fold(diffs.clone(), |diffs, seen| &diffs & &seen.differing))
    }

    fn control(&mut self, attempt: u32) -> Result<(), Pending> {
        self.observe(&self.runner.experiment(FactorSet::new(), 0), attempt).map(drop)
    }

    fn observe(&mut self, experiment: &IsolationPlan, attempt: u32) -> Result<Observation<'e>, Pending> {
        let seen = self.runner.observe(experiment, attempt)?;
        if experiment.set.is_empty() {
            self.flaky.extend(seen.differing.clone());
        } else if experiment.set == [Factor::Scheduling].into() {
            self.flaky.extend(seen.differing.iter().filter(|diff| **diff != DiffKey::Failure).cloned());
        }
        self.observations.insert(seen.run.id, seen.clone());
        Ok(seen)
    }
}

/// Each suspect alone and the rest together; with no suspect, two halves.
fn split(set: &FactorSet, suspects: FactorSet) -> Vec<FactorSet> {
    let singly = suspects.iter().map(|factor| FactorSet::from([*factor]));
    let first =
        if suspects.is_empty() { vec![set.iter().copied().take(set.len() / 2).collect()] } else { singly.collect() };
    let rest = first.iter().fold(set.clone(), |rest, part| &rest - part);
    first.into_iter().chain([rest]).filter(|part| !part.is_empty()).collect()
}
