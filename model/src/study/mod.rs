//! Experiments and bisections. Each runs as a check does, and its result is a part of its report.

mod validate;

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use crate::digest::Digest;
use crate::ids::{CheckId, TaskId};
use crate::limits;
use crate::recipe::{Recipe, Variables};
use crate::report::State;

/// A question about a recipe, other than whether it reproduces.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Study {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub experiment: Option<Experiment>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bisection: Option<Bisection>,
    /// Where commits come from, if the recipe's source is not `git`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<UploadedRepository>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UploadedRepository {
    /// An archive of a bare git repository.
    pub upload: Digest,
    /// The folder of a checkout in which to build.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subdir: Option<String>,
}

/// Compares arms with the unchanged recipe, which is the control.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Experiment {
    #[serde(default)]
    pub arms: Vec<Arm>,
    /// Flags among which to find the smallest set that cures the build. Those that it has are removed, and others added.
    #[serde(default)]
    pub flags: Vec<String>,
    /// The variable that takes an added flag.
    #[serde(default = "Experiment::default_variable")]
    pub variable: String,
    /// The varied runs of each arm, which also has one held run.
    #[serde(default = "Experiment::default_runs")]
    pub runs: u32,
}

/// What sets an arm apart from the control.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Arm {
    pub name: String,
    #[serde(default, skip_serializing_if = "Variables::is_empty")]
    pub env: Variables,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build: Option<String>,
    /// One of the recipe's. The control has the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub toolchain: Option<String>,
    /// A branch, tag or commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rev: Option<String>,
    /// As `git apply` takes it in the source folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
}

/// Finds the first commit after `good` that is nondeterministic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Bisection {
    pub good: String,
    pub bad: String,
    /// Find the first commit that changed the artifacts which this glob matches instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed: Option<String>,
    /// The rarest fault to look for at the bad end, as a share of builds.
    #[serde(default = "Bisection::default_rate")]
    pub rate: f64,
    /// How sure the answer must be.
    #[serde(default = "Bisection::default_confidence")]
    pub confidence: f64,
    /// One of the recipe's. Left out, the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub toolchain: Option<String>,
}

/// Give `recipe` or `check`, and `experiment` or `bisection`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewStudy {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recipe: Option<Recipe>,
    /// Study this check's recipe, at its commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<CheckId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub experiment: Option<Experiment>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bisection: Option<Bisection>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<UploadedRepository>,
}

/// A study in a list. `GET /api/v1/checks/{id}` gives its report.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct StudySummary {
    pub id: CheckId,
    pub url: String,
    pub kind: StudyKind,
    /// The check that it was started from.
    pub check: Option<CheckId>,
    pub state: State,
    pub summary: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum StudyKind {
    Experiment,
    Bisection,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ExperimentReport {
    /// Null until it has ended.
    pub answer: Option<ExperimentAnswer>,
    /// The control first. A search of flags adds an arm for each set that it tried.
    pub arms: Vec<ArmReport>,
    /// The smallest set of flags that cures the build, such as `without -g`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub curing_flags: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ExperimentAnswer {
    Cured,
    NotCured,
    /// The control deviated too seldom to tell a cure from luck, or never.
    Inconclusive,
    /// The control did not build, or no other arm did.
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ArmReport {
    pub name: String,
    pub finding: ArmFinding,
    /// Those that built.
    pub runs: Vec<TaskId>,
    /// How many of them gave other bytes than the arm's commonest.
    pub deviating: u32,
    /// The exact 95% interval of that share.
    pub low: f64,
    pub high: f64,
    /// Fisher's exact test against the control, two-sided.
    pub p_value: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ArmFinding {
    Control,
    Running,
    /// It never deviated, and that is no luck.
    Cured,
    Better,
    Worse,
    /// It deviates, at a rate that cannot be told from the control's.
    NotCured,
    /// It never deviated, but that could be luck.
    Inconclusive,
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BisectionReport {
    /// Null until it has ended.
    pub answer: Option<BisectionAnswer>,
    /// The first bad commit. There are several if those before the last do not build.
    pub first_bad: Vec<String>,
    /// The probability that it is among them.
    pub confidence: Option<f64>,
    /// From the good end to the bad one, along first parents. Of more than 256, only those that were built.
    pub commits: Vec<CommitReport>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum BisectionAnswer {
    Found,
    /// The bad end reproduces, or has the same artifact as the good one.
    BadEndIsGood,
    GoodEndIsBad,
    /// The runs ran out, or the artifact differs between runs of one commit.
    Inconclusive,
    /// The range cannot be read, or one of its ends does not build.
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CommitReport {
    #[serde(flatten)]
    pub commit: Commit,
    /// The good end is 0.
    pub position: usize,
    pub standing: CommitStanding,
    /// Those that built.
    pub runs: Vec<TaskId>,
    /// The probability that it is the first bad one.
    pub probability: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Commit {
    pub id: String,
    pub subject: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CommitStanding {
    NotTested,
    /// In the runs that it has had.
    Good,
    Bad,
    /// It does not build.
    Skipped,
}

impl Study {
    pub fn kind(&self) -> StudyKind {
        if self.experiment.is_some() { StudyKind::Experiment } else { StudyKind::Bisection }
    }

    /// A fair guess, for a team's share of the queue.
    pub fn planned_runs(&self) -> u32 {
        self.experiment.as_ref().map_or(100, |experiment| {
            ((experiment.runs + 1) * (1 + experiment.arms.len() + experiment.flags.len()) as u32)
                .min(limits::STUDY_RUNS)
        })
    }
}

impl Experiment {
    pub fn default_variable() -> String {
        "CFLAGS".into()
    }

    pub fn default_runs() -> u32 {
        20
    }
}

impl Bisection {
    /// A rarer fault would take more runs of one commit than a check may make.
    pub const RAREST: f64 = 0.025;

    pub fn between(good: String, bad: String) -> Self {
        let (rate, confidence) = (Self::default_rate(), Self::default_confidence());
        Self { good, bad, changed: None, rate, confidence, toolchain: None }
    }

    pub fn default_rate() -> f64 {
        0.1
    }

    pub fn default_confidence() -> f64 {
        0.99
    }
}
