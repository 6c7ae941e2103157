//! Experiments and bisections, and what they share: building at other commits, and counting runs that deviate.

mod bisection;
mod experiment;
mod flags;
mod posterior;

use std::collections::{BTreeSet, HashMap};

use samebits_model::factor::Factor;
use samebits_model::machine::Machine;
use samebits_model::recipe::Toolchain;
use samebits_model::report::{Report, State};
use samebits_model::study::{Bisection, Experiment};
use samebits_model::task::{Failure, Needs, Purpose, Repository, Work};

use crate::build_spec::{BuildSpec, BuildStop, snapshot_of};
use crate::check_state::CompletedTask;
use crate::task_cache::{Pending, TaskCache};

pub fn experiment_report(tasks: &TaskCache, experiment: &Experiment) -> Report {
    report(tasks, |report| experiment::plan(tasks, experiment, report))
}

pub fn bisection_report(tasks: &TaskCache, bisection: &Bisection) -> Report {
    report(tasks, |report| bisection::plan(tasks, bisection, report))
}

fn report(tasks: &TaskCache, plan: impl FnOnce(&mut Report)) -> Report {
    let mut report = Report { runs: crate::report::runs(tasks), ..tasks.state.blank_report() };
    plan(&mut report);
    report.state = match (tasks.is_idle(), tasks.completed().next().is_none()) {
        (true, _) => State::Finished,
        (false, true) => State::Queued,
        (false, false) => State::Running,
    };
    report
}

/// Where commits come from, and the folder of a checkout in which to build.
fn repository(tasks: &TaskCache) -> Result<(Repository, Option<String>), BuildStop> {
    let source = tasks.recipe.source.as_ref();
    let uploaded = tasks.state.job.repository();
    let uploaded = uploaded.map(|uploaded| (Repository::Upload(uploaded.upload), uploaded.subdir.clone()));
    let remote = source.and_then(|source| Some((Repository::Url(source.git.clone()?), source.subdir.clone())));
    uploaded.or(remote).ok_or_else(|| BuildStop::Failed(Failure::new("the recipe's source is not a git repository")))
}

fn needs_for(repository: &Repository) -> Needs {
    Needs { network: matches!(repository, Repository::Url(_)), ..Needs::default() }
}

fn checkout_key(rev: &str) -> String {
    format!("checkout/{rev}")
}

fn spec_at<'e>(tasks: &TaskCache<'e>, rev: &str, toolchain: Toolchain) -> Result<BuildSpec<'e>, BuildStop> {
    let ((repository, subdir), timeout) = (repository(tasks)?, tasks.recipe.timeout);
    let done = tasks.request(checkout_key(rev), || {
        (needs_for(&repository), Work::Checkout { repository, rev: rev.into(), timeout })
    })?;
    Ok(BuildSpec { subdir, ..BuildSpec::new(tasks, toolchain, snapshot_of(done)?) })
}

/// The named one, or else the first.
fn toolchain(tasks: &TaskCache, name: Option<&str>) -> Toolchain {
    let mut toolchains = tasks.recipe.effective_toolchains();
    toolchains.swap_remove(toolchains.iter().position(|toolchain| Some(toolchain.name.as_str()) == name).unwrap_or(0))
}

/// The hosts on which the runs of a study take turns. They are alike, so that the choice of host decides nothing.
struct HostRotation {
    hosts: Vec<String>,
}

impl HostRotation {
    fn new<'t>(tasks: &TaskCache, toolchains: impl IntoIterator<Item = &'t Toolchain>) -> Self {
        let (recipe, fleet) = (tasks.recipe, &tasks.state.fleet);
        let labels = toolchains.into_iter().flat_map(Toolchain::labels).collect();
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
    fn host(&self, turn: u32) -> Vec<String> {
        self.hosts.get(turn as usize % self.hosts.len().max(1)).cloned().into_iter().collect()
    }

    /// Run 0 holds everything, and each later one varies `factors` with fresh values.
    fn run<'e>(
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

fn turn_name(turn: u32) -> String {
    format!("turn/{turn:03}")
}

/// The runs that gave other bytes than the commonest. The held run is no measure, since it may be the odd one out.
fn deviating(tasks: &TaskCache, runs: &[&CompletedTask]) -> u32 {
    let mut counts = HashMap::new();
    runs.iter().filter_map(|run| tasks.result(run)).for_each(|result| *counts.entry(result).or_insert(0) += 1);
    counts.values().sum::<u32>() - counts.values().max().unwrap_or(&0)
}

fn percent(share: f64) -> String {
    if share > 0.999 { "over 99.9%".into() } else { format!("{:.1}%", (share * 1000.0).floor() / 10.0) }
}
