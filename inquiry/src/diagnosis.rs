//! Finds the factors behind one toolchain's differences, by experiment.
//!
//! A set of factors that moves something is split, suspects first, until one factor is left, or a few that matter only
//! together. Chance can mimic that. So unless the bytes themselves speak for a factor, its result must recur while held
//! runs stay still. What moves only now and then is left to a sequential test.

use std::collections::BTreeMap;

use samebits_model::difference::Difference;
use samebits_model::factor::Factor;
use samebits_model::ids::TaskId;
use samebits_model::plan::Supervision;

use crate::bench::{Bench, Observation, Probe, Set, Unanswered};
pub use crate::blame::Diagnosis;
use crate::blame::{Blame, conclude};
use crate::builder::Builder;
use crate::evidence::Done;
use crate::lab::{Lab, together};
use crate::site::{Site, Sites, speaks_for, suspects};

/// A fault that tosses a coin passes these repeats, with the runs before them, less than once in 100 tries.
const REPEATS: u32 = 3;
const LATE_CONTROLS: u32 = 2;
const LARGEST_JOINT_SET: usize = 3;
/// Pairs of runs between two looks of the sequential test, and a threshold low enough for looking often.
const BATCH: u32 = 4;
const SIGNIFICANCE: f64 = 0.004;
/// Keeps the sequential test's runs apart from the other attempts.
const FIRST_SEQUENTIAL_ATTEMPT: u32 = 1000;

struct Search<'l, 'e> {
    bench: Bench<'l, 'e>,
    known_factors: &'l [Factor],
    observations: BTreeMap<TaskId, Observation<'e>>,
    unsteady: Sites,
    confirmed: Vec<Blame>,
}

pub fn diagnose<'e>(lab: &Lab<'e>, builder: &Builder<'e>, baseline: &'e Done, varied: &[&'e Done]) -> Diagnosis<'e> {
    let Ok(surveyed) = together(varied.iter().map(|run| Observation::of(lab, baseline, run))) else {
        return Diagnosis::default();
    };
    let witnesses = || surveyed.iter().filter(|seen| !seen.moved.is_empty());
    let Some(bench) = witnesses().next().and_then(|witness| Bench::set_up(lab, builder, baseline, witness.run, varied))
    else {
        return conclude(&surveyed, Sites::new(), &[]);
    };
    let (observations, unsteady, confirmed) = Default::default();
    let mut search = Search { bench, known_factors: &lab.evidence.known_factors, observations, unsteady, confirmed };
    let _ = witnesses().try_for_each(|witness| search.explain(witness, &surveyed));
    let all: Vec<_> = surveyed.iter().cloned().chain(search.observations.into_values()).collect();
    Diagnosis { was_cut_short: search.bench.has_run_out, ..conclude(&all, search.unsteady, &search.confirmed) }
}

/// What differs in these runs, with no factor blamed.
pub fn without_experiments<'e>(lab: &Lab<'e>, baseline: &'e Done, varied: &[&'e Done]) -> Diagnosis<'e> {
    let surveyed: Vec<_> = varied.iter().filter_map(|run| Observation::of(lab, baseline, run).ok()).collect();
    conclude(&surveyed, Sites::new(), &[])
}

impl<'e> Search<'_, 'e> {
    fn explain(&mut self, witness: &Observation, surveyed: &[Observation]) -> Result<(), Unanswered> {
        if self.open(&witness.moved).is_empty() {
            return Ok(());
        }
        let mut probes = vec![self.bench.probe(witness.run.varied(), witness.run.round())];
        if witness.run.host() != self.bench.host
            && witness.run.machine.controls_as_much_as(&self.bench.reference.machine)
        {
            probes.push(Probe { set: Set::from([Factor::Host]), round: 0, host: witness.run.host().into() });
        }
        together(probes.iter().map(|probe| self.search(probe, &Sites::new())))?;
        while let Some(site) =
            self.open(&witness.moved).into_iter().next().filter(|_| witness.set.contains(&Factor::Aslr))
        {
            self.test_rare(&site, surveyed)?;
        }
        Ok(())
    }

    /// The sites that are neither noise nor blamed on anything yet.
    fn open(&self, sites: &Sites) -> Sites {
        let is_open =
            |site: &&Site| !self.unsteady.contains(site) && self.confirmed.iter().all(|blame| blame.site != **site);
        sites.iter().filter(is_open).cloned().collect()
    }

    /// Blames what it can within the probe's set, and returns all that the set moves.
    /// `steady` are the sites that a run of other factors has just left alone.
    fn search(&mut self, probe: &Probe, steady: &Sites) -> Result<Sites, Unanswered> {
        let seen = self.observe(probe, 0)?;
        if probe.set.len() <= 1 {
            return self.confirm(probe, &seen, steady).map(|()| seen.moved);
        }
        let hinted = seen
            .roots()
            .flat_map(suspects)
            .chain(self.known_factors)
            .copied()
            .filter(|factor| probe.set.contains(factor));
        let hinted: Set = hinted.collect();
        if hinted.is_empty() && !seen.moved.is_empty() {
            self.control(1)?;
        }
        if seen.moved.is_subset(&self.unsteady) {
            return Ok(seen.moved);
        }

        let parts: Vec<_> = split(&probe.set, hinted).into_iter().map(|set| Probe { set, ..probe.clone() }).collect();
        let by_part = together(parts.iter().map(|part| self.observe(part, 0)))?;
        let is_left_alone = |site: &&Site| {
            by_part.iter().any(|part| !part.moved.contains(site) && !part.moved.contains(&Site::Failure))
        };
        let steady: Sites = seen.moved.iter().filter(is_left_alone).chain(steady).cloned().collect();
        if !seen.moved.is_subset(&steady) {
            self.control(1)?;
        }
        let by_parts: Sites =
            together(parts.iter().map(|part| self.search(part, &steady)))?.into_iter().flatten().collect();
        if !by_parts.contains(&Site::Failure) || seen.moved.contains(&Site::Failure) {
            for site in &seen.moved - &by_parts {
                self.search_joint(probe, &site)?;
            }
        }
        Ok(seen.moved)
    }

    /// No part of the set moves the site alone, so drop one factor at a time while it still moves.
    fn search_joint(&mut self, probe: &Probe, site: &Site) -> Result<(), Unanswered> {
        let target = Sites::from([site.clone()]);
        // With addresses left to chance, a factor could seem needed by luck.
        let mut needed = Probe { set: &probe.set - &Set::from([Factor::Aslr]), ..probe.clone() };
        if self.open(&target).is_empty()
            || !self.observe(&needed, 0)?.moved.contains(site)
            || self.recurring(&needed, &target)?.is_empty()
        {
            return Ok(());
        }
        for factor in needed.set.clone() {
            let fewer = Probe { set: &needed.set - &Set::from([factor]), ..probe.clone() };
            if self.observe(&fewer, 0)?.moved.contains(site) {
                needed = fewer;
            }
        }
        let seen = self.observe(&needed, 0)?;
        if needed.set.len() <= LARGEST_JOINT_SET { self.confirm(&needed, &seen, &Sites::new()) } else { Ok(()) }
    }

    fn confirm(&mut self, probe: &Probe, seen: &Observation, steady: &Sites) -> Result<(), Unanswered> {
        let Some(first) = probe.set.first() else { return Ok(()) };
        let sites_where = |holds: &dyn Fn(&Difference, Factor) -> bool| -> Sites {
            seen.roots().filter(|root| probe.set.iter().all(|factor| holds(root, *factor))).map(Site::of).collect()
        };
        let shown = sites_where(&|root, factor| root.shows.contains(&factor));
        // With the real clock, a stamp of the minute could move in this run and not in its neighbour.
        let clock_is_frozen = seen.run.controls(Factor::Time)
            && seen.run.plan().is_some_and(|plan| plan.supervision == Supervision::Full)
            && !(self.bench.reference.result.coverage.clock_ran && seen.moved.iter().any(Site::is_timestamp));
        let spoken_for = if clock_is_frozen { &sites_where(&speaks_for) & steady } else { &shown & steady };

        let mut confirmed = &seen.moved - &self.unsteady;
        if !confirmed.is_subset(&spoken_for) {
            self.control(1)?;
            confirmed = &confirmed - &self.unsteady;
        }
        if !confirmed.is_subset(&spoken_for) {
            confirmed = &self.recurring(probe, &confirmed)? | &(&confirmed & &spoken_for);
            // On a running clock each blame needs controls that come after its own repeats.
            let first_attempt = 2 + if clock_is_frozen { 0 } else { *first as u32 * LATE_CONTROLS };
            together((0..LATE_CONTROLS).map(|attempt| self.control(first_attempt + attempt)))?;
        }
        let blame = |site| Blame { is_shown: shown.contains(&site), site, set: probe.set.clone(), round: probe.round };
        self.confirmed.extend(confirmed.into_iter().map(blame));
        Ok(())
    }

    /// Address randomisation is the one factor whose values cannot be replayed. Runs with it alone and held runs go in
    /// turn, until a held run moves the site, or Fisher's exact test says that their staying still is no luck.
    fn test_rare(&mut self, site: &Site, surveyed: &[Observation]) -> Result<(), Unanswered> {
        let (alone, held) = (self.bench.probe(Set::from([Factor::Aslr]), 0), self.bench.probe(Set::new(), 0));
        let count = |seen: &[Observation]| seen.iter().filter(|seen| seen.moved.contains(site)).count();
        let (mut hits_alone, mut pairs) = (0, 0);
        loop {
            let attempts = (pairs..pairs + BATCH).map(|pair| FIRST_SEQUENTIAL_ATTEMPT + pair);
            let seen =
                together(attempts.flat_map(|attempt| [&alone, &held].map(|probe| self.observe(probe, attempt))))?;
            if self.unsteady.contains(site) {
                return Ok(());
            }
            (hits_alone, pairs) = (hits_alone + count(&seen), pairs + BATCH);
            // One hit of the survey's is why we are here at all, so it proves nothing.
            let (hits, varied) = (hits_alone + count(surveyed) - 1, f64::from(pairs) + surveyed.len() as f64 - 1.0);
            let by_luck: f64 =
                (0..hits).map(|hit| (varied - hit as f64) / (varied + f64::from(pairs) - hit as f64)).product();
            if hits_alone > 0 && by_luck < SIGNIFICANCE {
                self.confirmed.push(Blame { site: site.clone(), set: alone.set, round: 0, is_shown: false });
                return Ok(());
            }
        }
    }

    fn recurring(&mut self, probe: &Probe, sites: &Sites) -> Result<Sites, Unanswered> {
        // A build that breaks each time needs less proof than bytes that differ, and may cost a whole timeout.
        let repeats = if sites.contains(&Site::Failure) { 1 } else { REPEATS };
        let seen = together((1..=repeats).map(|attempt| self.observe(probe, attempt)))?;
        Ok(seen.iter().fold(sites.clone(), |sites, seen| &sites & &seen.moved))
    }

    fn control(&mut self, attempt: u32) -> Result<(), Unanswered> {
        self.observe(&self.bench.probe(Set::new(), 0), attempt).map(drop)
    }

    fn observe(&mut self, probe: &Probe, attempt: u32) -> Result<Observation<'e>, Unanswered> {
        let seen = self.bench.observe(probe, attempt)?;
        if probe.set.is_empty() {
            self.unsteady.extend(seen.moved.clone());
        }
        self.observations.insert(seen.run.id, seen.clone());
        Ok(seen)
    }
}

/// Each suspect alone and the rest together; with no suspect, two halves.
fn split(set: &Set, suspects: Set) -> Vec<Set> {
    let singly = suspects.iter().map(|factor| Set::from([*factor]));
    let first =
        if suspects.is_empty() { vec![set.iter().copied().take(set.len() / 2).collect()] } else { singly.collect() };
    let rest = first.iter().fold(set.clone(), |rest, part| &rest - part);
    first.into_iter().chain([rest]).filter(|part| !part.is_empty()).collect()
}
