//! Finds the factors behind one toolchain's differences, by experiment.
//!
//! All experiments run on one host, the bench, and are measured against a held run there. A set of factors that moves
//! something is split, suspects first, until one factor is left, or a few that matter only together. Chance can mimic
//! any of this, so a blame must recur, must be followed by held runs that stay still, and must fit every run made.

use std::collections::{BTreeMap, BTreeSet};

use samebits_model::factor::Factor;
use samebits_model::task::Purpose;

use crate::evidence::Done;
use crate::lab::{Compared, Lab, Waiting, together};
use crate::placement::Hosts;
use crate::site::{Site, Sites, roots, suspects};
use crate::survey::Builder;

/// A diagnosis ends with what it knows after this many runs of its own, or this many that ran out of time.
const RUN_BUDGET: usize = 48;
const TIMEOUT_BUDGET: usize = 3;
/// A fault that tosses a coin passes these repeats, with the runs before them, about once in 250 tries.
const REPEATS: u32 = 3;
const LATE_CONTROLS: u32 = 2;
const LARGEST_JOINT_SET: usize = 3;

/// Holds [`Factor::Host`] for a run away from the bench.
type Set = BTreeSet<Factor>;

#[derive(Default)]
pub struct Diagnosis<'e> {
    /// The survey's first, then the experiments'.
    pub comparisons: Vec<Compared<'e>>,
    pub blamed: BTreeMap<Site, Set>,
    /// Varied in a run that changed nothing.
    pub cleared: Set,
    /// Moved when nothing was varied.
    pub unsteady: Sites,
    /// Moved, with no factor to blame. This takes in `unsteady`.
    pub unexplained: Sites,
}

struct Bench<'l, 'e> {
    lab: &'l Lab<'e>,
    builder: &'l Builder<'e>,
    hosts: Hosts<'e>,
    host: String,
    reference: &'e Done,
    survey: &'l [&'e Done],
    is_spent: bool,
    observations: Vec<Observation<'e>>,
    unsteady: Sites,
    confirmed: Vec<Blame>,
}

#[derive(Clone)]
struct Probe {
    set: Set,
    round: u32,
    host: String,
}

#[derive(Clone)]
struct Observation<'e> {
    set: Set,
    round: u32,
    moved: Sites,
    compared: Option<Compared<'e>>,
}

struct Blame {
    site: Site,
    set: Set,
    round: u32,
}

/// The experiment has not ended, or cannot be made.
struct Unanswered;

pub fn diagnose<'e>(lab: &Lab<'e>, builder: &Builder<'e>, baseline: &'e Done, varied: &[&'e Done]) -> Diagnosis<'e> {
    let Ok(surveyed) = together(varied.iter().map(|run| observation(lab, baseline, run))) else {
        return Diagnosis::default();
    };
    let witnesses: Vec<_> = varied.iter().zip(&surveyed).filter(|(_, seen)| !seen.moved.is_empty()).collect();
    let bench = witnesses.first().and_then(|(witness, _)| Bench::set_up(lab, builder, baseline, witness, varied));
    let Some(mut bench) = bench else { return conclude(surveyed, Vec::new(), Sites::new(), &[]) };
    for (witness, seen) in witnesses {
        if bench.investigate(witness, &seen.moved).is_err() {
            break;
        }
    }
    conclude(surveyed, bench.observations, bench.unsteady, &bench.confirmed)
}

fn observation<'e>(lab: &Lab<'e>, reference: &'e Done, run: &'e Done) -> Result<Observation<'e>, Waiting> {
    let compared = lab.compare(reference, run)?;
    let moved = match compared {
        Some(compared) => Site::all_in(compared.comparison),
        None if lab.result(run) == lab.result(reference) => Sites::new(),
        None => Sites::from([Site::Failure]),
    };
    let mut set = run.varied();
    set.extend((run.host() != reference.host()).then_some(Factor::Host));
    Ok(Observation { set, round: run.round(), moved, compared })
}

fn conclude<'e>(
    surveyed: Vec<Observation<'e>>,
    tried: Vec<Observation<'e>>,
    unsteady: Sites,
    confirmed: &[Blame],
) -> Diagnosis<'e> {
    let all: Vec<_> = surveyed.into_iter().chain(tried).collect();
    let mut diagnosis = Diagnosis {
        comparisons: all.iter().filter_map(|seen| seen.compared).collect(),
        cleared: all.iter().filter(|seen| seen.moved.is_empty()).flat_map(|seen| seen.set.clone()).collect(),
        ..Diagnosis::default()
    };
    for site in all.iter().flat_map(|seen| &seen.moved).collect::<BTreeSet<_>>() {
        let blames: Vec<_> = confirmed.iter().filter(|blame| blame.site == *site).collect();
        if !unsteady.contains(site) && all.iter().all(|seen| seen.fits(site, &blames)) {
            diagnosis.blamed.insert(site.clone(), blames.iter().flat_map(|blame| blame.set.clone()).collect());
        } else {
            diagnosis.unexplained.insert(site.clone());
        }
    }
    Diagnosis { unsteady, ..diagnosis }
}

impl Observation<'_> {
    /// A site moves only where a blamed set is varied, and always where it has the values that were blamed.
    fn fits(&self, site: &Site, blames: &[&Blame]) -> bool {
        let mut present = blames.iter().filter(|blame| blame.set.is_subset(&self.set));
        if self.moved.contains(site) {
            return present.next().is_some();
        }
        // Another fault can stop the build, or reshape this site beyond recognition; and hosts are not all alike.
        !self.moved.is_empty() || !present.any(|blame| blame.round == self.round && !blame.set.contains(&Factor::Host))
    }

    fn suspects(&self) -> Set {
        let differences = self.compared.iter().flat_map(|compared| roots(compared.comparison));
        differences.flat_map(suspects).copied().filter(|factor| self.set.contains(factor)).collect()
    }

    /// The sites that hold the very values that this run's factors had.
    fn shown(&self) -> Sites {
        let differences = self.compared.iter().flat_map(|compared| roots(compared.comparison));
        differences.filter(|found| self.set.iter().all(|factor| found.shows.contains(factor))).map(Site::of).collect()
    }
}

impl<'l, 'e> Bench<'l, 'e> {
    fn set_up(
        lab: &'l Lab<'e>,
        builder: &'l Builder<'e>,
        baseline: &'e Done,
        witness: &Done,
        survey: &'l [&'e Done],
    ) -> Option<Self> {
        let hosts = Hosts::new(lab.evidence, &builder.needs(), &baseline.machine);
        let preferred = if hosts.has(baseline.host()) { baseline.host() } else { witness.host() };
        let host = hosts.preferring(preferred).into_iter().next().unwrap_or_else(|| baseline.host().into());
        let runs = || lab.runs_of(&builder.toolchain.name);
        let timeouts = runs().filter(|run| run.failure().is_some_and(|failure| failure.timed_out)).count();
        let is_spent = runs().count() > survey.len() + RUN_BUDGET || timeouts >= TIMEOUT_BUDGET;
        let (observations, unsteady, confirmed) = Default::default();
        let mut bench = Self {
            lab,
            builder,
            hosts,
            host,
            reference: baseline,
            survey,
            is_spent,
            observations,
            unsteady,
            confirmed,
        };
        if bench.host != baseline.host() {
            bench.reference = bench.run(&bench.held(), 0).ok().filter(|run| run.artifacts().is_some())?;
        }
        Some(bench)
    }

    fn investigate(&mut self, witness: &Done, moved: &Sites) -> Result<(), Unanswered> {
        self.control(1)?;
        let is_known =
            |site: &Site| self.unsteady.contains(site) || self.confirmed.iter().any(|blame| blame.site == *site);
        if moved.iter().all(is_known) {
            return Ok(());
        }
        let mut probes = vec![Probe { set: witness.varied(), round: witness.round(), host: self.host.clone() }];
        if witness.host() != self.host {
            probes.push(Probe { set: Set::from([Factor::Host]), round: 0, host: witness.host().into() });
        }
        together(probes.iter().map(|probe| self.search(probe))).map(drop)
    }

    /// Blames what it can within the probe's set, and returns all that the set moves.
    fn search(&mut self, probe: &Probe) -> Result<Sites, Unanswered> {
        let seen = self.observe(probe, 0)?;
        let moved = &seen.moved - &self.unsteady;
        if moved.is_empty() || probe.set.is_empty() {
            return Ok(moved);
        }
        if probe.set.len() == 1 {
            self.confirm(probe, &moved, &seen.shown())?;
            return Ok(moved);
        }
        let parts = split(&probe.set, seen.suspects()).into_iter().map(|set| Probe { set, ..probe.clone() });
        let by_parts: Sites = together(parts.map(|part| self.search(&part)))?.into_iter().flatten().collect();
        if let Some(site) =
            (&(&moved - &by_parts) - &self.unsteady).first().filter(|_| !by_parts.contains(&Site::Failure))
        {
            self.search_joint(probe, site)?;
        }
        Ok(moved)
    }

    /// No part of the set moves the site alone, so drop one factor at a time while it still moves.
    fn search_joint(&mut self, probe: &Probe, site: &Site) -> Result<(), Unanswered> {
        if self.recurring(probe, &Sites::from([site.clone()]))?.is_empty() {
            return Ok(());
        }
        let mut needed = probe.clone();
        for factor in &probe.set {
            let fewer = Probe { set: &needed.set - &Set::from([*factor]), ..probe.clone() };
            if self.observe(&fewer, 0)?.moved.contains(site) {
                needed = fewer;
            }
        }
        if (2..=LARGEST_JOINT_SET).contains(&needed.set.len()) {
            self.confirm(&needed, &Sites::from([site.clone()]), &Sites::new())?;
        }
        Ok(())
    }

    fn confirm(&mut self, probe: &Probe, moved: &Sites, shown: &Sites) -> Result<(), Unanswered> {
        let mut confirmed = moved.clone();
        if !moved.is_subset(shown) {
            confirmed = &self.recurring(probe, moved)? | &(moved & shown);
            // These come last, so that a stamp of the minute or the day is not taken for the factor's work.
            together((0..LATE_CONTROLS).map(|attempt| self.control(2 + attempt)))?;
        }
        self.confirmed.extend(confirmed.into_iter().map(|site| Blame {
            site,
            set: probe.set.clone(),
            round: probe.round,
        }));
        Ok(())
    }

    fn recurring(&mut self, probe: &Probe, sites: &Sites) -> Result<Sites, Unanswered> {
        // A build that breaks each time needs less proof than bytes that differ, and may cost a whole timeout.
        let repeats = if sites.contains(&Site::Failure) { 1 } else { REPEATS };
        let seen = together((1..=repeats).map(|attempt| self.observe(probe, attempt)))?;
        Ok(seen.iter().fold(sites.clone(), |sites, seen| &sites & &seen.moved))
    }

    fn control(&mut self, attempt: u32) -> Result<(), Unanswered> {
        let moved = self.observe(&self.held(), attempt)?.moved;
        self.unsteady.extend(moved);
        Ok(())
    }

    fn held(&self) -> Probe {
        Probe { set: Set::new(), round: 0, host: self.host.clone() }
    }

    fn observe(&mut self, probe: &Probe, attempt: u32) -> Result<Observation<'e>, Unanswered> {
        let seen = observation(self.lab, self.reference, self.run(probe, attempt)?)?;
        self.observations.push(seen.clone());
        Ok(seen)
    }

    fn run(&self, probe: &Probe, attempt: u32) -> Result<&'e Done, Unanswered> {
        let Probe { set, round, host } = probe;
        let varied = set - &Set::from([Factor::Host]);
        let is_same = |run: &&&Done| run.host() == host && run.round() == *round && run.varied() == varied;
        if let Some(surveyed) = self.survey.iter().find(is_same).filter(|_| attempt == 0) {
            return Ok(surveyed);
        }
        let name = format!(
            "{host:?}/{}/{round}/{attempt}",
            varied.iter().map(Factor::to_string).collect::<Vec<_>>().join("+")
        );
        if self.is_spent || (*host != self.host && !self.hosts.has(host)) {
            return self.lab.find(&self.builder.key(&name)).ok_or(Unanswered);
        }
        let purpose = if attempt == 0 { Purpose::Isolate } else { Purpose::Repeat };
        Ok(self.builder.run(self.lab, &name, purpose, varied, *round, vec![host.clone()])?)
    }
}

/// Each suspect alone and the rest together; with no suspect, two halves.
fn split(set: &Set, suspects: Set) -> Vec<Set> {
    let first =
        if suspects.is_empty() { vec![set.iter().copied().take(set.len() / 2).collect()] } else { singly(suspects) };
    let rest = first.iter().fold(set.clone(), |rest, part| &rest - part);
    first.into_iter().chain([rest]).filter(|part| !part.is_empty()).collect()
}

fn singly(set: Set) -> Vec<Set> {
    set.into_iter().map(|factor| Set::from([factor])).collect()
}

impl From<Waiting> for Unanswered {
    fn from(_: Waiting) -> Self {
        Self
    }
}
