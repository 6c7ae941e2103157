//! Chooses the host for each run of a study.

use std::collections::BTreeSet;

use samebits_model::factor::Factor;
use samebits_model::machine::Machine;
use samebits_model::recipe::Toolchain;
use samebits_model::task::{Needs, Purpose};

use crate::build_spec::BuildSpec;
use crate::check_state::CompletedTask;
use crate::task_cache::{Pending, TaskCache};

/// The hosts on which the runs of a study take turns. They are alike, so that the choice of host decides nothing.
pub struct HostRotation {
    hosts: Vec<String>,
}

impl HostRotation {
    pub fn new<'t>(tasks: &TaskCache, toolchains: impl IntoIterator<Item = &'t Toolchain>) -> Self {
        let (recipe, fleet) = (tasks.recipe, &tasks.state.fleet);
        let labels = toolchains.into_iter().flat_map(Toolchain::labels);
        let labels =
            labels.chain(recipe.dockerfile.as_ref().map(|_| samebits_model::image_build::LABEL.into())).collect();
        let needs = Needs { labels, hosts: Vec::new(), network: recipe.network };
        let fit = || fleet.iter().filter(|machine| needs.met_by(machine));
        // Once a run has been made, its host is the measure, whoever comes and goes.
        let first_run = tasks.completed().find(|done| done.script().is_some()).map(|done| &done.machine);
        // A run in an image tells of the image's tools, and not of its host's.
        let first_run = first_run.map(|seen| fit().find(|machine| machine.host == seen.host).unwrap_or(seen));
        let Some(model) = first_run.or(fit().min_by_key(|machine| &machine.host)) else {
            return Self { hosts: Vec::new() };
        };
        let is_alike = |machine: &&Machine| {
            (&machine.architecture, &machine.tools) == (&model.architecture, &model.tools)
                && machine.controls_as_much_as(model)
                && (machine.host == model.host || !recipe.vary.skip.contains(&Factor::Host))
        };
        let others = fit().filter(is_alike).map(|machine| machine.host.clone()).filter(|host| *host != model.host);
        let others: BTreeSet<_> = others.collect();
        let is_online = fit().any(|machine| machine.host == model.host);
        // With no host like it left, the runs wait for it rather than go to other tools.
        let anchor = (needs.met_by(model) && (is_online || others.is_empty())).then(|| model.host.clone());
        Self { hosts: anchor.into_iter().chain(others).collect() }
    }

    /// Empty, which means any host, if no host suits every toolchain.
    pub fn host(&self, turn: u32) -> Vec<String> {
        self.hosts.get(turn as usize % self.hosts.len().max(1)).cloned().into_iter().collect()
    }

    /// Run 0 holds everything, and each later one varies `factors` with fresh values.
    pub fn run<'e>(
        &self,
        tasks: &TaskCache<'e>,
        spec: &BuildSpec<'e>,
        factors: &BTreeSet<Factor>,
        turn: u32,
    ) -> Result<&'e CompletedTask, Pending> {
        match turn.checked_sub(1) {
            None => spec.run(tasks, "baseline", Purpose::Baseline, BTreeSet::new(), 0, self.host(0)),
            Some(round) => spec.run(tasks, &turn_name(turn), Purpose::Vary, factors.clone(), round, self.host(turn)),
        }
    }
}

pub fn turn_name(turn: u32) -> String {
    format!("turn/{turn:03}")
}
