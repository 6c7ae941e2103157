//! Keeps only the blames that fit every run that was made.

use std::collections::{BTreeMap, BTreeSet};

use samebits_model::factor::Factor;

use crate::bench::{Observation, Set};
use crate::evidence::Done;
use crate::lab::Compared;
use crate::site::{Site, Sites};

/// Almost any change sways these: a hostname on a command line changes a seed, and a longer path moves the heap.
pub const EASILY_SWAYED: [Factor; 3] = [Factor::Random, Factor::Aslr, Factor::Heap];

#[derive(Default)]
pub struct Diagnosis<'e> {
    /// The survey's first, then the experiments'.
    pub comparisons: Vec<Compared<'e>>,
    pub blamed: BTreeMap<Site, Set>,
    /// Varied in a run that changed nothing.
    pub cleared: Set,
    /// The runs that changed nothing.
    pub quiet: Vec<&'e Done>,
    /// Moved when nothing was varied.
    pub unsteady: Sites,
    /// Moved, with no factor to blame. This takes in `unsteady`.
    pub unexplained: Sites,
    /// The budget ended it.
    pub was_cut_short: bool,
}

/// Varying this set, with this round's values, was seen to move the site.
pub struct Blame {
    pub site: Site,
    pub set: Set,
    pub round: u32,
    /// The site held the factor's own values.
    pub is_shown: bool,
}

pub fn conclude<'e>(observations: &[Observation<'e>], mut unsteady: Sites, confirmed: &[Blame]) -> Diagnosis<'e> {
    let quiet = || observations.iter().filter(|seen| seen.moved.is_empty());
    let mut diagnosis = Diagnosis {
        comparisons: observations.iter().filter_map(|seen| seen.compared).collect(),
        cleared: quiet().flat_map(|seen| seen.set.clone()).collect(),
        quiet: quiet().map(|seen| seen.run).collect(),
        ..Diagnosis::default()
    };
    for site in observations.iter().flat_map(|seen| &seen.moved).collect::<BTreeSet<_>>() {
        // For a program that waits for it, the clock runs even in a held run.
        if site.is_timestamp()
            && observations.iter().any(|seen| seen.run.result.coverage.clock_ran)
            && unsteady.remove(site)
        {
            diagnosis.blamed.insert(site.clone(), Set::from([Factor::Time]));
            continue;
        }
        let blames: Vec<_> = confirmed.iter().filter(|blame| blame.site == *site).collect();
        if unsteady.contains(site) || !observations.iter().all(|seen| fits(seen, site, &blames)) {
            diagnosis.unexplained.insert(site.clone());
            continue;
        }
        let is_swayable = |blame: &&Blame| blame.set.iter().all(|factor| EASILY_SWAYED.contains(factor));
        let may_be_a_leak = |blame: &&Blame| blames.iter().any(is_swayable) && !is_swayable(blame) && !blame.is_shown;
        diagnosis.blamed.insert(
            site.clone(),
            blames.iter().filter(|blame| !may_be_a_leak(blame)).flat_map(|blame| blame.set.clone()).collect(),
        );
    }
    Diagnosis { unsteady, ..diagnosis }
}

/// A site moves only where a blamed set is varied, and always where that has the values that were blamed.
fn fits(seen: &Observation, site: &Site, blames: &[&Blame]) -> bool {
    let mut present = blames.iter().filter(|blame| blame.set.is_subset(&seen.set));
    if seen.moved.contains(site) {
        return present.next().is_some();
    }
    // Another fault can stop the build, or reshape this site beyond recognition. Hosts are not all alike, and the
    // swayed factors do not repeat their values.
    let always_moves =
        |blame: &&Blame| !blame.set.iter().any(|factor| *factor == Factor::Host || EASILY_SWAYED.contains(factor));
    !seen.moved.is_empty() || !present.any(|blame| blame.round == seen.run.round() && always_moves(blame))
}
