//! Compares two uploaded files, which takes one task.

use samebits_model::artifact::Artifact;
use samebits_model::difference::{Comparison, impact_summary};
use samebits_model::report::{Report, State};
use samebits_model::task::{Needs, Outcome, Task, Work};

use crate::{CheckState, Next};

pub fn advance(state: &CheckState, [a, b]: &[Artifact; 2]) -> Next {
    let Comparison { differences, notes } = match state.done.last().map(|task| &task.result.outcome) {
        _ if a == b => Comparison::default(),
        Some(Outcome::Compared(comparison)) => comparison.clone(),
        _ => {
            let work = Work::Compare { a: vec![a.clone()], b: vec![b.clone()], clues: Vec::new() };
            let task = Task { key: "compare".into(), needs: Needs::default(), work };
            return Next { tasks: vec![task], report: state.blank_report() };
        }
    };
    let summary = impact_summary(&differences).into();
    let report = Report { state: State::Finished, summary, differences, warnings: notes, ..state.blank_report() };
    Next { tasks: Vec::new(), report }
}
