//! The runs that every check makes: hold everything, then vary everything.

use std::collections::BTreeSet;
use std::path::Path;

use samebits_model::against::AgainstReport;
use samebits_model::artifact::ArtifactGlobs;
use samebits_model::limits;
use samebits_model::recipe::Recipe;
use samebits_model::task::{Failure, Purpose, Snapshot, Tracing};

use crate::build_spec::{BuildSpec, BuildStop, fetch};
use crate::check::isolate::{Clearing, Diagnosis, diagnose, without_experiments};
use crate::check::reference;
use crate::check::stress::{self, Stressed};
use crate::check_state::CompletedTask;
use crate::image_build::upstream_change;
use crate::placement::Hosts;
use crate::slice::Pair;
use crate::task_cache::{Compared, Pending, TaskCache, request_all};

/// What the first stages of a check have found so far.
#[derive(Default)]
pub struct InitialRuns<'e> {
    pub source: Option<&'e Snapshot>,
    /// Why there is nothing to compare.
    pub failure: Option<Failure>,
    /// One for each toolchain, once all the baselines have built.
    pub toolchains: Vec<ToolchainRuns<'e>>,
    /// Every glob has matched in some run, so the check can no longer fail for want of an artifact.
    pub has_every_artifact: bool,
    /// Each toolchain's baseline against the first's, where they should be equal and are not.
    pub across: Vec<Compared<'e>>,
    pub against: Option<AgainstReport>,
}

/// The runs of one toolchain.
pub struct ToolchainRuns<'e> {
    pub spec: BuildSpec<'e>,
    pub baseline: &'e CompletedTask,
    /// The varied runs that have ended, and then those that confirm a stress run.
    pub varied: Vec<&'e CompletedTask>,
    pub stressed: Stressed<'e>,
    pub diagnosis: Diagnosis<'e>,
}

pub fn initial_runs<'e>(tasks: &TaskCache<'e>, clearing: Clearing) -> InitialRuns<'e> {
    let mut initial_runs = InitialRuns::default();
    if let Err(BuildStop::Failed(failure)) = make_runs(tasks, &mut initial_runs, clearing) {
        initial_runs.failure = Some(failure);
    }
    initial_runs
}

fn make_runs<'e>(
    tasks: &TaskCache<'e>,
    initial_runs: &mut InitialRuns<'e>,
    clearing: Clearing,
) -> Result<(), BuildStop> {
    let recipe = tasks.recipe;
    let source = fetch(tasks)?;
    initial_runs.source = Some(source);
    let baselines = baselines(tasks, source)?;

    let listed =
        baselines.iter().filter_map(|(_, run)| run.artifacts()).map(<[_]>::len).sum::<usize>() * recipe.runs as usize;
    if listed > limits::LISTED_ARTIFACTS {
        let limit = limits::LISTED_ARTIFACTS;
        return Err(BuildStop::Failed(Failure::new(format!(
            "runs times artifacts is {listed}, over the limit of {limit}; pack them into an archive"
        ))));
    }

    let mut is_complete = true;
    for (spec, baseline) in baselines {
        let spec = spec.traced(Tracing::Hashes);
        let answers = varied_runs(tasks, &spec, baseline);
        is_complete &= answers.iter().all(Result::is_ok);
        let varied = answers.into_iter().flatten().collect();
        initial_runs.toolchains.push(ToolchainRuns {
            spec,
            baseline,
            varied,
            stressed: Stressed::default(),
            diagnosis: Diagnosis::default(),
        });
    }
    initial_runs.has_every_artifact = lacking_artifact(recipe, &initial_runs.toolchains).is_none();
    if !is_complete {
        // Whoever cancels the check now still learns what differs.
        for toolchain_runs in &mut initial_runs.toolchains {
            toolchain_runs.diagnosis = without_experiments(tasks, toolchain_runs.baseline, &toolchain_runs.varied);
        }
        return Err(BuildStop::Pending);
    }
    lacking_artifact(recipe, &initial_runs.toolchains).map_or(Ok(()), |failure| Err(BuildStop::Failed(failure)))?;

    let runs: Vec<_> = initial_runs.toolchains.iter().flat_map(ToolchainRuns::initial).collect();
    initial_runs.against = recipe.against.as_ref().and_then(|against| reference::report(tasks, against, &runs).ok());
    for toolchain_runs in &mut initial_runs.toolchains {
        toolchain_runs.stress(tasks, source);
        toolchain_runs.diagnosis = if recipe.verdict_only || !toolchain_runs.allows_experiments(tasks) {
            without_experiments(tasks, toolchain_runs.baseline, &toolchain_runs.varied)
        } else {
            diagnose(tasks, &toolchain_runs.spec, source, toolchain_runs.baseline, &toolchain_runs.varied, clearing)
        };
    }
    if let (Some(_), [first, others @ ..]) = (recipe.expect, &initial_runs.toolchains[..]) {
        let compared =
            request_all(others.iter().map(|toolchain_runs| tasks.compare(first.baseline, toolchain_runs.baseline)))?;
        initial_runs.across = compared.into_iter().flatten().collect();
    }
    Ok(())
}

pub fn baselines<'e>(
    tasks: &TaskCache<'e>,
    source: &'e Snapshot,
) -> Result<Vec<(BuildSpec<'e>, &'e CompletedTask)>, BuildStop> {
    let traced = |toolchain| BuildSpec::new(tasks, toolchain, source).traced(Tracing::Inputs).prepared(tasks);
    let specs = request_all(tasks.recipe.effective_toolchains().into_iter().map(traced))?;
    let (Some(_), [first, others @ ..]) = (tasks.recipe.expect, &specs[..]) else {
        return request_all(specs.iter().map(|spec| spec.clone().baseline(tasks, Vec::new())));
    };
    // Toolchains that are compared share a host where they can, so that the toolchain is all that differs.
    let (first, run) = first.clone().baseline(tasks, Vec::new())?;
    let beside_first = |spec: &BuildSpec| Hosts::new(tasks.state, &spec.needs(), &run.machine).preferring(run.host());
    request_all(
        [Ok((first, run))]
            .into_iter()
            .chain(others.iter().map(|spec| spec.clone().baseline(tasks, beside_first(spec)))),
    )
}

fn varied_runs<'e>(
    tasks: &TaskCache<'e>,
    spec: &BuildSpec<'e>,
    baseline: &CompletedTask,
) -> Vec<Result<&'e CompletedTask, Pending>> {
    let recipe = spec.recipe;
    let hosts = Hosts::new(tasks.state, &spec.needs(), &baseline.machine);
    let placed = hosts.for_varied_runs(recipe, &baseline.machine, recipe.runs.max(recipe.hosts) as usize - 1);
    let run = |(round, hosts)| {
        let purpose = if round == 0 { Purpose::Vary } else { Purpose::Repeat };
        spec.run(tasks, &format!("vary/{round:03}"), purpose, spec.free_factors(), round, hosts)
    };
    (0..).zip(placed).map(run).collect()
}

/// Toolchains that are compared only with themselves must each match every glob.
fn lacking_artifact(recipe: &Recipe, toolchain_runs: &[ToolchainRuns]) -> Option<Failure> {
    let group_size = if recipe.expect.is_some() { toolchain_runs.len() } else { 1 };
    toolchain_runs.chunks(group_size).find_map(|group| {
        let glob = unmatched_glob(recipe, group.iter().flat_map(ToolchainRuns::initial))?;
        let message = format!("the build ended well, but made no file that matches `{glob}`");
        Some(Failure { log_tail: group[0].baseline.result.log_tail.clone(), ..Failure::new(message) })
    })
}

/// The first that matches in none of these runs.
pub fn unmatched_glob<'r, 'e>(recipe: &'r Recipe, runs: impl Iterator<Item = &'e CompletedTask>) -> Option<&'r String> {
    let globs = ArtifactGlobs::new(&recipe.artifacts).ok()?;
    let paths: BTreeSet<_> =
        runs.flat_map(|run| run.artifacts().unwrap_or_default()).map(|artifact| &artifact.path).collect();
    let matched: BTreeSet<_> = paths.into_iter().flat_map(|path| globs.matching(Path::new(path))).collect();
    recipe.artifacts.iter().enumerate().find(|(index, _)| !matched.contains(index)).map(|(_, glob)| glob)
}

impl<'e> ToolchainRuns<'e> {
    fn stress(&mut self, tasks: &TaskCache<'e>, source: &'e Snapshot) {
        let all_agree = self.varied.iter().all(|run| tasks.result(run) == tasks.result(self.baseline));
        if let Some(varied) = self.varied.first().filter(|_| all_agree && !self.uses_daemon())
            && let Ok(stressed) = stress::stress(tasks, &self.spec, Pair { held: self.baseline, varied, source })
        {
            self.varied.extend(&stressed.confirming);
            self.spec.delayed_jobs = stressed.delayed_jobs.clone();
            self.stressed = stressed;
        }
    }

    /// A daemon keeps state between runs, such as a cache, and a new package changes the input. Then no experiment shows what a factor
    /// does, and no fix can be proved.
    pub fn allows_experiments(&self, tasks: &TaskCache) -> bool {
        !self.uses_daemon() && self.upstream_change(tasks).is_none()
    }

    pub fn upstream_change(&self, tasks: &TaskCache) -> Option<String> {
        tasks.runs_of(&self.spec.toolchain.name).find_map(|run| upstream_change(self.baseline, run))
    }

    fn uses_daemon(&self) -> bool {
        self.initial().any(|run| run.result.coverage.daemon().is_some())
    }

    /// The baseline, and the varied runs.
    pub fn initial(&self) -> impl Iterator<Item = &'e CompletedTask> {
        [self.baseline].into_iter().chain(self.varied.iter().copied())
    }
}
