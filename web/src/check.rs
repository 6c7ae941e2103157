//! The pages of one check.

use std::collections::HashMap;

use askama::Template;
use samebits_model::api::{CheckSummary, ComparisonReport, TaskState, TaskSummary};
use samebits_model::factor::Factor;
use samebits_model::ids::{CheckId, TaskId};
use samebits_model::limits::size;
use samebits_model::report::{FactorFinding, Report};

use crate::differences::Differences;
use crate::matrix::MatrixTable;
use crate::{Badge, Viewer, short_commit, when};

/// The API lists them all.
const ARTIFACTS_SHOWN: usize = 5;

#[derive(Template)]
#[template(path = "check.html")]
pub struct CheckPage {
    pub viewer: Option<Viewer>,
    pub check: CheckSummary,
    pub report: Report,
    /// The row of the whole matrix at which `report.sections` begins.
    pub first_row: usize,
    pub tasks: Vec<TaskSummary>,
    pub log_tails: HashMap<TaskId, String>,
}

#[derive(Template)]
#[template(path = "log.html")]
pub struct LogPage {
    pub viewer: Option<Viewer>,
    pub check: CheckId,
    pub task: TaskSummary,
    pub log: String,
}

#[derive(Template)]
#[template(path = "comparison.html")]
pub struct ComparisonPage {
    pub viewer: Option<Viewer>,
    pub report: ComparisonReport,
}

impl CheckPage {
    /// Those that matter first, then those that were not tested.
    fn factors(&self) -> Vec<(&Factor, &FactorFinding)> {
        let mut factors: Vec<_> = self.report.factors.iter().collect();
        factors.sort_by_key(|(_, finding)| std::cmp::Reverse(finding.effect));
        factors
    }

    fn checked_ref(&self) -> Option<&str> {
        self.check.trigger.r#ref.as_deref()
    }

    fn next_row(&self) -> Option<usize> {
        Some(self.first_row + self.report.sections.rows.len()).filter(|row| *row < self.report.sections.total)
    }

    fn log_tail(&self, task: &TaskSummary) -> &str {
        self.log_tails.get(&task.id).map_or("", String::as_str)
    }

    fn run_number(&self, task: &TaskSummary) -> Option<usize> {
        self.report.runs.iter().position(|run| run.id == task.id).map(|index| index + 1)
    }
}
