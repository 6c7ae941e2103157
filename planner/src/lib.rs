//! Finished tasks in; the next tasks and the report out.
//!
//! [`advance`] keeps no state. It replays a [`Job`] from its start over the tasks that are done, and stops at those that are
//! not. So the same code serves one process and a fleet, and a restart loses nothing. Code that needs a task's result
//! calls `TaskCache::request`, which gives the result or notes the task and returns `Pending`.

pub mod attestation;
mod build_spec;
mod check;
mod check_state;
mod clues;
mod compare;
mod coverage;
mod diff_key;
mod image_build;
mod job;
mod package;
mod placement;
pub mod rates;
pub mod regressions;
mod report;
mod slice;
mod study;
mod task_cache;
mod task_key;

use samebits_model::report::Report;
use samebits_model::task::Task;

pub use self::check_state::{CheckState, CompletedTask};
pub use self::job::Job;
pub use self::package::unverified_report;
pub use self::report::matrix::matrix;
use self::task_cache::TaskCache;
pub use self::task_key::FETCH as FETCH_KEY;

/// The rows of the matrix that a report holds.
pub const REPORTED_ROWS: std::ops::Range<usize> = 0..200;

pub struct Next {
    /// All that is wanted now, in any order, whether or not it was asked for before. Empty at the end.
    pub tasks: Vec<Task>,
    /// What is known so far. Its `sections` are left for [`matrix`].
    pub report: Report,
}

pub fn advance(state: &CheckState) -> Next {
    let replay = |recipe, report: &dyn Fn(&TaskCache) -> Report| {
        let tasks = TaskCache::new(state, recipe);
        let report = report(&tasks);
        Next { tasks: tasks.wanted(), report }
    };
    match &state.job {
        Job::Check { recipe } if let Some(purl) = &recipe.package => package::advance(state, recipe, purl),
        Job::Check { recipe } => replay(recipe, &check::report),
        Job::Compare { files } => compare::advance(state, files),
        Job::Experiment { recipe, experiment, .. } => {
            replay(recipe, &|tasks| study::experiment_report(tasks, experiment))
        }
        Job::Bisect { recipe, bisection, .. } => replay(recipe, &|tasks| study::bisection_report(tasks, bisection)),
    }
}
