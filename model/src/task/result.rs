//! What comes of a task.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::contents;
use crate::against::ContentsComparison;
use crate::artifact::Artifact;
use crate::coverage::Coverage;
use crate::difference::Comparison;
use crate::digest::Digest;
use crate::image::{Image, System};
use crate::package::Release;
use crate::pass::Pass;
use crate::race::TracedRace;
use crate::slice::{RerunTally, Slice};
use crate::step::Origins;
use crate::stress::{StepTally, StressSet};
use crate::study::Commit;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TaskResult {
    pub outcome: Outcome,
    pub started_at: DateTime<Utc>,
    pub seconds: f64,
    /// Of all that it ran in the sandbox.
    #[serde(default)]
    pub cpu_seconds: f64,
    /// The blob that holds the log, if anything was printed.
    pub log: Option<Digest>,
    /// The end of the log.
    pub log_tail: String,
    /// The blob that holds a run's trace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<Digest>,
    /// The blob that holds the inputs which it kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Digest>,
    /// A traced run asked git about a repository that the source lacks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub missed_git: bool,
    #[serde(default)]
    pub coverage: Coverage,
    /// The files of the source that a run started without, because the build makes them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generated: Option<Vec<String>>,
    /// For a task that ran in an image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub system: Option<System>,
}

/// How a task ended. Trouble of our own is an error, never an outcome.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Outcome {
    Snapshot(Snapshot),
    Resolved(Image),
    FoundPackage(Box<Release>),
    Read {
        text: String,
    },
    Built {
        artifacts: Vec<Artifact>,
    },
    Compared(Comparison),
    ComparedContents(ContentsComparison),
    Retraced(Origins),
    Sliced(Slice),
    /// The artifacts are those of the first repeat that differed, if one did.
    Reran {
        artifacts: Vec<Artifact>,
        tally: RerunTally,
    },
    FoundRaces {
        races: Vec<TracedRace>,
    },
    ChoseSteps(StressSet),
    /// One tally for each step of the set.
    Stressed {
        tallies: Vec<StepTally>,
    },
    FoundPass(Pass),
    TriedRounds {
        differing: Option<u32>,
    },
    Audited {
        losses: Vec<String>,
    },
    Listed {
        commits: Vec<Commit>,
    },
    Failed(Failure),
}

/// A source folder and a HOME, packed as one blob.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Snapshot {
    pub sha256: Digest,
    pub commit: Option<String>,
    pub committed_at: Option<DateTime<Utc>>,
    /// No branch or tag of its repository leads to the commit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unreachable: bool,
    /// How many objects, libraries and programs it already holds.
    pub compiled_count: u64,
    /// The first few of them. Those in HOME begin with `~/`.
    pub compiled_examples: Vec<String>,
    /// Those that `prepare` made from the project's own code, named in the same way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub compiled_by_prepare: Vec<String>,
    #[serde(default)]
    pub recipes: FoundRecipes,
}

/// A fault of the recipe or its source.
// It is no `std::error::Error`, so that `?` cannot turn it into trouble of our own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Failure {
    pub message: String,
    #[serde(default)]
    pub timed_out: bool,
    /// What it used more of than the worker allows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exceeded: Option<Resource>,
    /// The end of the log, in a report.
    #[serde(default)]
    pub log_tail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Resource {
    Memory,
    Processes,
    Disk,
}

/// The text of the recipes that a `RecipeLookup` found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FoundRecipes {
    pub own: Option<String>,
    pub base: Option<String>,
}

impl TaskResult {
    /// The blobs that must be stored before this counts.
    pub fn outputs(&self) -> Vec<Digest> {
        let made = match &self.outcome {
            Outcome::Snapshot(snapshot) => vec![snapshot.sha256],
            Outcome::Sliced(slice) => vec![slice.archive],
            Outcome::ChoseSteps(set) => vec![set.archive],
            Outcome::Built { artifacts } | Outcome::Reran { artifacts, .. } => contents(artifacts.iter()),
            _ => Vec::new(),
        };
        made.into_iter().chain(self.log).chain(self.trace).chain(self.inputs).collect()
    }
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), timed_out: false, exceeded: None, log_tail: String::new() }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
