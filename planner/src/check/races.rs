//! Asks for the races in two runs' traces.

use samebits_model::factor::Factor;
use samebits_model::race::{Race, TracedRace};
use samebits_model::report::{Effect, Report};
use samebits_model::task::{Needs, Outcome, Snapshot, Work};

use crate::check::initial_runs::InitialRuns;
use crate::slice::Pair;
use crate::task_cache::{Pending, TaskCache};

const MOST_REPORTED: usize = 5;

/// The inner error is why the traces could not be searched.
pub fn between<'e>(tasks: &TaskCache<'e>, pair: Pair) -> Result<Result<&'e [TracedRace], String>, Pending> {
    let is_parallel = [pair.held, pair.varied].iter().any(|run| run.result.coverage.ran_in_parallel);
    let Some(traced) = pair.traced(tasks).filter(|_| is_parallel) else { return Ok(Ok(&[])) };
    let done = tasks.request(format!("races/{}/{}", pair.held.id, pair.varied.id), || {
        let artifacts = pair.held.artifacts().unwrap_or_default().iter().map(|artifact| artifact.path.clone());
        (Needs::default(), Work::FindRaces { pair: traced, artifacts: artifacts.collect() })
    })?;
    Ok(match &done.result.outcome {
        Outcome::FoundRaces { races } => Ok(races),
        _ => Err(done.failure().map(|failure| failure.message).unwrap_or_default()),
    })
}

/// Those that went one way in a baseline, and the other way in the plainest run that differed or failed.
pub fn to_report(
    tasks: &TaskCache,
    initial_runs: &InitialRuns,
    source: &Snapshot,
    report: &Report,
) -> Result<Vec<Race>, Pending> {
    let mut reported = Vec::new();
    if report.factors[&Factor::Scheduling].effect != Effect::Matters {
        return Ok(reported);
    }
    for toolchain_runs in &initial_runs.toolchains {
        let held = toolchain_runs.baseline;
        let runs = tasks.runs_of(&toolchain_runs.spec.toolchain.name).filter(|run| run.result.trace.is_some());
        let differing = runs.filter(|run| tasks.result(run) != tasks.result(held));
        let Some(varied) = differing.min_by_key(|run| run.varied().len()) else { continue };
        for traced in between(tasks, Pair { held, varied, source })?.unwrap_or_default() {
            if traced.always_first.is_none() && !reported.contains(&traced.race) && reported.len() < MOST_REPORTED {
                reported.push(traced.race.clone());
            }
        }
    }
    Ok(reported)
}
