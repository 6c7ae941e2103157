//! Evidence in; the next tasks or the conclusion out.
//!
//! [`advance`] keeps no state. It replays the whole inquiry over the tasks that are done and stops at those that are
//! not, so the same code serves one process and a fleet, and a restart loses nothing.

mod bench;
mod blame;
mod builder;
mod clues;
mod conclusion;
mod coverage;
mod diagnosis;
mod differences;
mod evidence;
mod factors;
mod lab;
mod matrix;
mod mending;
mod placement;
pub mod rates;
mod rebuild;
mod site;
pub mod standing;
mod steps;
mod study;
mod survey;
mod warnings;

use samebits_model::report::{Report, State, Verdict};
use samebits_model::task::Task;

pub use self::evidence::{Done, Evidence};
use self::lab::Lab;
pub use self::matrix::matrix;
use self::mending::Mending;
use self::survey::Series;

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
    let report = match &evidence.study {
        Some(study) => study::report(&lab, study),
        None => check(&lab),
    };
    Next { tasks: lab.wanted(), report }
}

/// The verdict, then the factors, then the steps, then a fix. Each stage waits until the one before wants nothing more.
fn check(lab: &Lab) -> Report {
    let survey = survey::survey(lab);
    let source = survey.source.filter(|_| lab.is_idle() && survey.failure.is_none());
    let mut report = conclusion::report(lab, &survey, lab.is_idle());
    let Some(source) = source.filter(|_| report.verdict == Some(Verdict::Nondeterministic)) else { return report };

    if survey.series.iter().any(Series::uses_daemon) {
        return report;
    }
    if let Ok(retraced) = steps::retrace(lab, &survey, source) {
        let mending = if report.is_waived() { None } else { mending::mend(lab, &survey, source, &retraced).ok() };
        let Mending { fix, setback } = mending.unwrap_or_default();
        report.steps = retraced.steps.into_iter().map(|(step, _)| step).collect();
        report.fixes = fix.into_iter().collect();
        report.warnings.extend(retraced.notes.into_iter().chain(setback));
    }
    Report { state: if lab.is_idle() { State::Finished } else { State::Running }, ..report }
}
