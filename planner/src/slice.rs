//! Gets a slice of a build, and makes sure that it can stand in for full builds.

use std::collections::BTreeSet;

use samebits_model::slice::{Repeats, StepName};
use samebits_model::step::Step;
use samebits_model::task::{Needs, Outcome, Purpose, Snapshot, TracedPair, Work};
use samebits_model::text::{clip, list};

use crate::build_spec::{BuildSpec, SliceRun};
use crate::check_state::CompletedTask;
use crate::placement::Hosts;
use crate::task_cache::{Pending, TaskCache};
use crate::task_key;

/// A slice needs two runs more than a search by full builds, so a larger one saves nothing.
const LARGEST_SHARE: f64 = 0.5;
/// In a shorter build the shares are mostly noise, and either way is cheap.
pub const LONG_BUILD_SECONDS: f64 = 1.0;
const LAST_WORDS_BYTES: usize = 300;
const FIRST_CONTROL: &str = "recorded";
const MOST_TRIES: u32 = 30;

pub enum SliceStop {
    Pending,
    /// Why full builds must do the work.
    Unusable(String),
}

/// A held run and a varied one of the same source.
#[derive(Clone, Copy)]
pub struct Pair<'e> {
    pub held: &'e CompletedTask,
    pub varied: &'e CompletedTask,
    /// Where the lines that ran each step are looked for.
    pub source: &'e Snapshot,
}

impl Pair<'_> {
    pub fn traced(&self, tasks: &TaskCache) -> Option<TracedPair> {
        Some(TracedPair {
            traces: [self.held.result.trace?, self.varied.result.trace?],
            source: self.source.sha256,
            build: tasks.recipe.build.clone(),
            subdir: self.held.script()?.subdir.clone(),
        })
    }
}

/// Returns a spec whose runs are step runs, once the steps have given the held run's bytes again. With no `names`, they are a
/// few of the origins of the pair's differences.
pub fn spec<'e>(
    tasks: &TaskCache<'e>,
    spec: &BuildSpec<'e>,
    pair: Pair<'e>,
    names: &[StepName],
) -> Result<BuildSpec<'e>, SliceStop> {
    let steps = cut(tasks, pair, names)?;
    let programs = list(&steps.slice.programs);
    if steps.share() > LARGEST_SHARE && steps.slice.build_cpu_seconds > LONG_BUILD_SECONDS {
        return Err(SliceStop::Unusable(format!(
            "{programs} would take {:.0}% as long as a build",
            steps.share() * 100.0
        )));
    }
    let sliced = BuildSpec { steps: Some(steps), ..spec.clone() };
    let hosts = Hosts::new(tasks.state, &spec.needs(), &pair.held.machine).preferring(pair.held.host());
    let held_run = |name: &str, repeats| {
        let name = control_name(name, &steps);
        sliced.repeated(Repeats::Exactly(repeats)).run(tasks, &name, Purpose::Repeat, BTreeSet::new(), 0, hosts.clone())
    };
    let has_matched = |run: &CompletedTask| run.tally().is_some_and(|tally| tally.differing < tally.repeats);
    let first = held_run(FIRST_CONTROL, 1)?;
    if first.tally().is_none() {
        let last_words = clip(first.result.log_tail.trim().lines().last().unwrap_or_default(), LAST_WORDS_BYTES);
        return Err(SliceStop::Unusable(format!("{programs} failed outside the build ({last_words})")));
    }
    // A flaky step may give the recorded bytes only some of the time.
    let tries = affordable_tries(&steps) / 4;
    if !has_matched(first) && (tries == 0 || !has_matched(held_run("recorded-again", tries)?)) {
        return Err(SliceStop::Unusable(format!("{programs} gave other bytes outside the build")));
    }
    Ok(sliced)
}

/// The first held run of a spec that [`spec`] has returned.
pub fn first_control<'e>(tasks: &TaskCache<'e>, sliced: &BuildSpec) -> Option<&'e CompletedTask> {
    tasks.find(&sliced.key(&control_name(FIRST_CONTROL, sliced.steps.as_ref()?)))
}

fn control_name(name: &str, steps: &SliceRun) -> String {
    format!("{name}/{}", steps.slice.archive)
}

/// Runs the steps under the plan of a full run that differed, until they differ too or have cost about one build.
pub fn repeat_until_different<'e>(
    tasks: &TaskCache<'e>,
    sliced: &BuildSpec<'e>,
    run: &CompletedTask,
) -> Result<&'e CompletedTask, Pending> {
    let at_most = sliced.steps.as_ref().map_or(1, affordable_tries);
    let hosts = Hosts::new(tasks.state, &sliced.needs(), &run.machine).preferring(run.host());
    let spec = sliced.repeated(Repeats::UntilDifferent { at_most });
    spec.run(tasks, &format!("as-varied/{}", run.id), Purpose::Vary, run.varied(), run.round(), hosts)
}

/// A temporary file has another name in each build, so a step is known by the first lasting file that follows from it.
pub fn name_of(step: &Step) -> StepName {
    let mut files = [&step.wrote].into_iter().chain(step.chain.iter().filter_map(|carrier| carrier.wrote.as_ref()));
    let wrote = files.find(|path| !path.starts_with('/')).unwrap_or(&step.wrote);
    StepName { program: step.invocation.program.clone(), wrote: wrote.clone() }
}

/// The origins that a step run showed.
pub fn shown_by(steps: &SliceRun, run: &CompletedTask) -> Vec<Step> {
    let Some(tally) = run.tally() else { return Vec::new() };
    let step = |index: &usize| {
        let mut step = steps.slice.origins.steps.get(*index)?.clone();
        if tally.with_unchanged_feeders.contains(index) {
            step.fed_by.clear();
        }
        Some(step)
    };
    tally.origins.iter().filter_map(step).collect()
}

pub fn cut<'e>(tasks: &TaskCache<'e>, pair: Pair<'e>, names: &[StepName]) -> Result<SliceRun<'e>, SliceStop> {
    if tasks.recipe.dockerfile.is_some() {
        return Err(SliceStop::Unusable("a Dockerfile's steps cannot run alone".into()));
    }
    let (Some(traced), Some(inputs)) = (pair.traced(tasks), pair.held.result.inputs) else {
        return Err(SliceStop::Unusable("the build could not be traced".into()));
    };
    let key = format!("slice/{}/{}/{}", pair.held.id, pair.varied.id, task_key::digest(&names));
    let done = tasks.request(key, || {
        let of_varied: BTreeSet<_> = pair
            .varied
            .artifacts()
            .unwrap_or_default()
            .iter()
            .map(|artifact| (&artifact.path, artifact.sha256))
            .collect();
        let mut artifacts = pair.held.artifacts().unwrap_or_default().to_vec();
        if names.is_empty() {
            artifacts.retain(|artifact| !of_varied.contains(&(&artifact.path, artifact.sha256)));
        }
        (Needs::default(), Work::Slice { pair: traced, inputs, artifacts, steps: names.to_vec() })
    })?;
    match &done.result.outcome {
        Outcome::Sliced(slice) => Ok(SliceRun { slice, held: pair.held, repeats: Repeats::Exactly(1) }),
        _ => Err(SliceStop::Unusable(done.failure().map(|failure| failure.message).unwrap_or_default())),
    }
}

/// How many repeats cost as much as one build.
fn affordable_tries(steps: &SliceRun) -> u32 {
    if steps.slice.build_cpu_seconds <= LONG_BUILD_SECONDS {
        MOST_TRIES
    } else {
        ((1.0 / steps.share()) as u32).clamp(1, MOST_TRIES)
    }
}

impl From<Pending> for SliceStop {
    fn from(_: Pending) -> Self {
        Self::Pending
    }
}
