//! Experiments and bisections, and what they share: building at other commits, and counting runs that deviate.

mod bisection;
mod experiment;
mod flags;
mod posterior;
mod rotation;
mod steps;

use std::collections::HashMap;

use samebits_model::recipe::Toolchain;
use samebits_model::report::{Report, State};
use samebits_model::study::{Bisection, Experiment};
use samebits_model::task::{Failure, Needs, Repository, Work};

use self::rotation::{HostRotation, turn_name};
use crate::build_spec::{BuildSpec, BuildStop, snapshot_of};
use crate::check_state::CompletedTask;
use crate::task_cache::TaskCache;

pub fn experiment_report(tasks: &TaskCache, experiment: &Experiment) -> Report {
    report(tasks, |report| experiment::plan(tasks, experiment, report))
}

pub fn bisection_report(tasks: &TaskCache, bisection: &Bisection) -> Report {
    report(tasks, |report| bisection::plan(tasks, bisection, report))
}

fn report(tasks: &TaskCache, plan: impl FnOnce(&mut Report)) -> Report {
    let mut report = Report {
        runs: crate::report::runs(tasks),
        step_runs: crate::report::step_runs(tasks),
        ..tasks.state.blank_report()
    };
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

/// The runs that gave other bytes than the commonest. The held run is no measure, since it may be the odd one out.
fn deviating(tasks: &TaskCache, runs: &[&CompletedTask]) -> u32 {
    let mut counts = HashMap::new();
    runs.iter().filter_map(|run| tasks.result(run)).for_each(|result| *counts.entry(result).or_insert(0) += 1);
    counts.values().sum::<u32>() - counts.values().max().unwrap_or(&0)
}

fn percent(share: f64) -> String {
    if share > 0.999 { "over 99.9%".into() } else { format!("{:.1}%", (share * 1000.0).floor() / 10.0) }
}
