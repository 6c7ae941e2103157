//! The page of a check, and that of each of its tasks.

use std::collections::HashMap;

use askama::Template;
use samebits_model::api::{CheckSummary, TaskState, TaskSummary};
use samebits_model::difference::{Difference, impact_summary};
use samebits_model::digest::Digest;
use samebits_model::factor::Factor;
use samebits_model::history::Entry;
use samebits_model::ids::{CheckId, TaskId};
use samebits_model::inspection::ArtifactMap;
use samebits_model::limits::size;
use samebits_model::report::{Report, Run, SectionRow, Stability, State};
use samebits_model::section::breadcrumb;
use samebits_model::study::StudySummary;
use samebits_model::task::Purpose;

use crate::differences::{Differences, Sides};
use crate::fix::FixView;
use crate::map::MapFigure;
use crate::matrix::{self, MatrixTable};
use crate::study::{Arms, Commits};
use crate::words::{counted, short_commit, short_ref};
use crate::{Badge, Viewer, evidence};

const DIFFERENCES_SHOWN: usize = 8;
const MISMATCHES_SHOWN: usize = 50;
const STEPS_SHOWN: usize = 5;
/// Of a step's feeders, carriers and artifacts.
const LINKS_SHOWN: usize = 8;
/// Of runs, and of other tasks, unless the URL asks for all.
const TASKS_SHOWN: usize = 100;
const PENDING_SHOWN: usize = 8;
const ARTIFACTS_IN_TABLE: usize = 2;
const ARTIFACTS_ON_RUN: usize = 1000;

#[derive(Template)]
#[template(path = "check/page.html")]
pub struct CheckPage {
    pub viewer: Viewer,
    pub check: CheckSummary,
    pub report: Report,
    pub maps: Vec<ArtifactMap>,
    pub tasks: Vec<TaskSummary>,
    /// Of the tasks that are running.
    pub log_tails: HashMap<TaskId, String>,
    /// The last one before this check.
    pub last_pass: Option<Entry>,
    /// The newest of those that were started from it.
    pub studies: Vec<StudySummary>,
    /// If it is itself a study, and was started from a check.
    pub studied: Option<CheckId>,
}

#[derive(Template)]
#[template(path = "check/task.html")]
pub struct TaskPage {
    pub viewer: Viewer,
    pub check: CheckSummary,
    pub task: TaskSummary,
    /// If the task is a run that has ended, with its number in the report.
    pub run: Option<(usize, Run)>,
    pub log: String,
    /// How many bytes of the log's start are left out.
    pub skipped: u64,
}

impl CheckPage {
    /// The words before the project's name, if this is a study.
    fn study(&self) -> Option<&'static str> {
        let experiment = self.report.experiment.as_ref().map(|_| "Experiment on");
        experiment.or(self.report.bisection.as_ref().map(|_| "Bisection of"))
    }

    fn is_live(&self) -> bool {
        !self.report.state.has_ended() || self.studies.iter().any(|study| !study.state.has_ended())
    }

    fn tasks_shown(&self) -> usize {
        if self.viewer.parameter("runs") == "all" { usize::MAX } else { TASKS_SHOWN }
    }

    /// The difference that the diagnosis tells of: the first that no waiver covers, if there is one.
    fn leading(&self) -> Option<&Difference> {
        // A package's page is about the published file.
        self.report
            .roots()
            .filter(|_| self.report.package.is_none())
            .min_by_key(|root| self.report.waiver_of(root).is_some())
    }

    fn values_tried(&self, factor: &Factor) -> &[String] {
        self.report.factors.get(factor).map_or(&[], |finding| &finding.tried)
    }

    fn replay(&self, difference: &Difference) -> Option<String> {
        difference.runs.last().map(|run| replay(&self.check, run))
    }

    fn differences(&self) -> Differences<'_> {
        let differences = Differences::new(&self.report.differences, &self.report.waived);
        differences.under(format!("/checks/{}", self.check.id)).only(0..DIFFERENCES_SHOWN)
    }

    fn differences_from_given(&self) -> Option<Differences<'_>> {
        let against = self.report.against.as_ref().filter(|against| !against.differences.is_empty())?;
        Some(Differences::new(&against.differences, &against.waived).only(0..DIFFERENCES_SHOWN))
    }

    fn has_attestation(&self) -> bool {
        self.report.state == State::Finished && self.report.verdict.is_some() && !self.built_runs().is_empty()
    }

    /// The rows that differ, and the others.
    fn section_rows(&self) -> (&[SectionRow], &[SectionRow]) {
        let rows = &self.report.sections.rows;
        rows.split_at(rows.partition_point(|row| row.stability.differs()))
    }

    fn has_lone_builds(&self) -> bool {
        self.report.sections.rows.iter().any(|row| row.stability == Stability::BuiltOnce)
    }

    fn built_runs(&self) -> Vec<(usize, &Run)> {
        (1..).zip(&self.report.runs).filter(|(_, run)| run.result.is_some()).collect()
    }

    /// The run to offer for comparison with the first.
    fn odd_run(&self) -> Option<TaskId> {
        let built = self.built_runs();
        built.iter().find(|(_, run)| run.result != built[0].1.result).or(built.last()).map(|(_, run)| run.id)
    }

    /// Each distinct result's letter and shade.
    fn results(&self) -> HashMap<Digest, (String, String)> {
        let mut results = HashMap::new();
        for (run, result) in self.report.runs.iter().filter_map(|run| Some((run, run.result?))) {
            let index = results.len();
            // A patched source, another arm or another commit is meant to give other bytes.
            let shade = matrix::shade(if run.purpose == Purpose::Fix || self.study().is_some() { 0 } else { index });
            results.entry(result).or_insert_with(|| (matrix::letter(index), shade));
        }
        results
    }

    /// In a study, the arm or the commit that a run belongs to.
    fn subject_of(&self, run: &Run) -> Option<&str> {
        let mut arms = self.report.experiment.iter().flat_map(|experiment| &experiment.arms);
        let mut commits = self.report.bisection.iter().flat_map(|bisection| &bisection.commits);
        let arm = arms.find(|arm| arm.runs.contains(&run.id)).map(|arm| arm.name.as_str());
        arm.or_else(|| commits.find(|one| one.runs.contains(&run.id)).map(|one| short_commit(&one.commit.id)))
    }

    fn other_tasks(&self) -> Vec<&TaskSummary> {
        let is_run = |task: &TaskSummary| {
            self.report.runs.iter().any(|run| run.id == task.id)
                || self.report.step_runs.iter().any(|run| run.id == task.id)
        };
        self.tasks.iter().filter(|task| task.state != TaskState::Queued && !is_run(task)).collect()
    }
}

fn replay(check: &CheckSummary, run: &TaskId) -> String {
    format!("samebits replay {} {run}", check.id)
}
