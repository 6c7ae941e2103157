//! Chooses hosts for runs. The choice is made anew from the present fleet, so a run never waits for a host that left.

use std::collections::BTreeMap;

use samebits_model::digest::Digest;
use samebits_model::factor::Factor;
use samebits_model::machine::Machine;
use samebits_model::recipe::Recipe;
use samebits_model::task::Needs;

use crate::check_state::CheckState;

/// Enough to find an idle host, without a row that grows with the fleet.
const CHOICES: usize = 32;

pub struct Hosts<'e> {
    /// One machine for each host, in an order that differs between checks and so spreads the load.
    machines: Vec<&'e Machine>,
}

impl<'e> Hosts<'e> {
    /// The hosts that meet `needs` and have the architecture of `like`.
    pub fn new(state: &'e CheckState, needs: &Needs, like: &Machine) -> Self {
        let fit =
            state.fleet.iter().filter(|machine| needs.met_by(machine) && machine.architecture == like.architecture);
        let shuffled: BTreeMap<_, _> =
            fit.map(|machine| (Digest::of(format!("{}{}", state.check, machine.host)), machine)).collect();
        Self { machines: shuffled.into_values().collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.machines.is_empty()
    }

    pub fn has(&self, host: &str) -> bool {
        self.machines.iter().any(|machine| machine.host == host)
    }

    /// `preferred` if it is here, and otherwise any of these.
    pub fn preferring(&self, preferred: &str) -> Vec<String> {
        if self.has(preferred) {
            return vec![preferred.into()];
        }
        self.machines.iter().take(CHOICES).map(|machine| machine.host.clone()).collect()
    }

    pub fn for_varied_runs(&self, recipe: &Recipe, baseline: &Machine, runs: usize) -> Vec<Vec<String>> {
        if recipe.vary.skip.contains(&Factor::Host) {
            return vec![self.preferring(&baseline.host); runs];
        }
        self.spread(baseline, runs, recipe.hosts as usize)
    }

    /// The hosts for each of `runs` varied runs: as many different ones as there are, the baseline's own last.
    /// Hosts with other tool versions than the baseline's are used only if `wanted` hosts cannot be had without them.
    fn spread(&self, baseline: &Machine, runs: usize, wanted: usize) -> Vec<Vec<String>> {
        let others = self.machines.iter().filter(|machine| machine.host != baseline.host);
        let (alike, unlike): (Vec<&Machine>, Vec<&Machine>) =
            others.partition(|machine| machine.tools == baseline.tools && machine.controls_as_much_as(baseline));
        let unlike = if alike.len() + 1 >= wanted.max(2) { Vec::new() } else { unlike };
        let mut ring: Vec<_> = alike.into_iter().chain(unlike).map(|machine| machine.host.clone()).collect();
        if ring.len() >= runs {
            return (0..runs).map(|run| ring.iter().skip(run).step_by(runs).take(CHOICES).cloned().collect()).collect();
        }
        if self.has(&baseline.host) || ring.is_empty() {
            ring.push(baseline.host.clone());
        }
        ring.iter().cycle().take(runs).map(|host| vec![host.clone()]).collect()
    }
}
