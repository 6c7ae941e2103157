//! Evidence in; the next tasks or the conclusion out.
//!
//! [`advance`] keeps no state. It replays the whole inquiry over the tasks that are done and stops at those that are
//! not, so the same code serves one process and a fleet, and a restart loses nothing.

mod bench;
mod blame;
mod clues;
mod conclusion;
mod diagnosis;
mod differences;
mod evidence;
mod factors;
mod lab;
mod matrix;
mod placement;
pub mod rates;
mod rebuild;
mod site;
pub mod standing;
mod survey;

use samebits_model::report::Report;
use samebits_model::task::Task;

pub use self::evidence::{Done, Evidence};
use self::lab::Lab;
pub use self::matrix::matrix;

/// The rows of the matrix that a report holds.
pub const REPORTED_ROWS: std::ops::Range<usize> = 0..200;

pub struct Next {
    /// All that is wanted now, in any order, whether or not it was asked for before. Empty at the end.
    pub tasks: Vec<Task>,
    /// What is known so far. Its `sections` are left for [`matrix`].
    pub report: Report,
}

pub fn advance(evidence: &Evidence) -> Next {
    let lab = Lab::new(evidence);
    let study = survey::study(&lab);
    let tasks = lab.wanted();
    let report = conclusion::report(&lab, &study, tasks.is_empty());
    Next { tasks, report }
}
