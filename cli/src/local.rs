//! Drives an inquiry in this process, one task at a time and with no database.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Result, bail};
use chrono::Utc;
use samebits_inquiry::{Done, Evidence, Next, REPORTED_ROWS, advance, matrix};
use samebits_model::ids::{CheckId, TaskId};
use samebits_model::recipe::Recipe;
use samebits_model::report::Report;
use samebits_model::task::Work;
use samebits_worker::{Depot, Executor, Monitor};

use crate::terminal::progress;

pub fn inquire(recipe: Recipe, executor: &Executor, depot: &dyn Depot, stop: &Arc<AtomicBool>) -> Result<Report> {
    match drive(recipe, executor, depot, stop, |_| false)? {
        ControlFlow::Continue(report) => Ok(report),
        ControlFlow::Break(work) => bail!("the inquiry stopped before it could {work}"),
    }
}

/// Breaks off at the first task that `is_wanted`, and returns it undone.
pub fn drive(
    recipe: Recipe,
    executor: &Executor,
    depot: &dyn Depot,
    stop: &Arc<AtomicBool>,
    is_wanted: impl Fn(&Work) -> bool,
) -> Result<ControlFlow<Work, Report>> {
    let machine = executor.machine();
    let mut required = recipe.toolchains.iter().flat_map(|toolchain| &toolchain.requires);
    if let Some(label) = required.find(|label| !machine.labels.contains(*label)) {
        bail!("the recipe requires a worker with the label `{label}`; if this machine will do, pass `--label {label}`");
    }

    let mut evidence = Evidence {
        check: CheckId::generate(),
        created_at: Utc::now(),
        recipe,
        study: None,
        done: Vec::new(),
        fleet: vec![machine.clone()],
        known_factors: Vec::new(),
    };
    let mut outlines = HashMap::new();
    loop {
        let Next { tasks, report } = advance(&evidence);
        let Some(task) = tasks.into_iter().next() else {
            return Ok(ControlFlow::Continue(Report {
                sections: matrix(&report.runs, &outlines, REPORTED_ROWS),
                ..report
            }));
        };
        if is_wanted(&task.work) {
            return Ok(ControlFlow::Break(task.work));
        }
        if let Some(missing) = task.needs.unmet_by(slice::from_ref(machine)) {
            bail!("this machine cannot {}; that takes {missing}", task.work);
        }
        progress(&task.work);
        let completion = executor.perform(&task.work, depot, &Monitor::stopped_by(stop.clone()))?;
        outlines.extend(completion.outlines.into_iter().map(|outline| (outline.artifact, outline.sections)));
        evidence.done.push(Done {
            id: TaskId::generate(),
            key: task.key,
            work: task.work,
            machine: machine.clone(),
            result: completion.result,
        });
    }
}
