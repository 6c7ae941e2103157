//! Finds the pass at which a compiler begins to differ, where chance moves its output.

use std::time::Duration;

use samebits_model::limits;
use samebits_model::pass::{Compiler, Pass};
use samebits_model::plan::{FIRST_STRESS_ROUND, Plan};
use samebits_model::recipe::Timeout;
use samebits_model::seeds::SEEDED_FACTORS;
use samebits_model::step::Step;
use samebits_model::task::{Outcome, Script, Snapshot, Tracing, Work};

use crate::check::initial_runs::{InitialRuns, ToolchainRuns};
use crate::placement::Hosts;
use crate::slice::{self, Pair, SliceStop};
use crate::task_cache::{Pending, TaskCache};

const MOST_SEARCHES: usize = 2;
const LEAST_SECONDS: f64 = 120.0;
/// A compiler that prints its dumps is many times slower.
const STEP_TIMES: f64 = 100.0;

/// Returns a sentence for each search that named no pass.
pub fn add_passes<'e, 's>(
    tasks: &TaskCache<'e>,
    initial_runs: &InitialRuns<'e>,
    source: &'e Snapshot,
    steps: impl Iterator<Item = &'s mut Step>,
) -> Result<Vec<String>, Pending> {
    let is_left_to_chance =
        |step: &Step| step.factors.is_empty() || step.factors.iter().any(|factor| SEEDED_FACTORS.contains(factor));
    let is_suspect = |step: &&mut Step| {
        Compiler::of(&step.invocation.argv).is_some() && step.fed_by.is_empty() && is_left_to_chance(step)
    };
    let mut failures = Vec::new();
    for step in steps.filter(is_suspect).take(MOST_SEARCHES) {
        let Some(runs) = initial_runs.toolchains.iter().find(|runs| step.runs.first() == Some(&runs.baseline.id))
        else {
            continue;
        };
        match search(tasks, runs, source, step) {
            Ok(pass) => step.pass = Some(pass),
            Err(SliceStop::Pending) => return Err(Pending),
            Err(SliceStop::Unusable(why)) => {
                failures.push(format!("No pass of {} is named: {why}.", step.invocation.program))
            }
        }
    }
    Ok(failures)
}

fn search<'e>(
    tasks: &TaskCache<'e>,
    runs: &ToolchainRuns<'e>,
    source: &'e Snapshot,
    step: &Step,
) -> Result<Pass, SliceStop> {
    let ToolchainRuns { spec, baseline, varied, .. } = runs;
    let varied = varied.iter().find(|run| run.result.trace.is_some()).unwrap_or(baseline);
    let slice = slice::cut(tasks, Pair { held: baseline, varied, source }, &[slice::name_of(step)])?.slice;
    let done = tasks.request(spec.key(&format!("pass/{}", slice.archive)), || {
        let seconds = LEAST_SECONDS.max(STEP_TIMES * slice.cpu_seconds).min(spec.recipe.timeout.0.as_secs_f64());
        let varied = &spec.free_factors() & &SEEDED_FACTORS.into();
        let script = spec
            .traced(Tracing::Off)
            .script(&spec.command, Plan { varied, round: FIRST_STRESS_ROUND, ..spec.held.clone() });
        let script = Script { timeout: Timeout(Duration::from_secs_f64(2.0 * seconds).min(limits::TIMEOUT)), ..script };
        let hosts = Hosts::new(tasks.state, &spec.needs(), &baseline.machine).preferring(baseline.host());
        (spec.needs_on(hosts), Work::FindPass { script, archive: slice.archive, seconds })
    })?;
    match &done.result.outcome {
        Outcome::FoundPass(pass) => Ok(pass.clone()),
        _ => Err(SliceStop::Unusable(done.failure().map(|failure| failure.message).unwrap_or_default())),
    }
}
