//! How projects have fared over time. Only the checks of a project's default branch count.

use std::collections::BTreeMap;

use chrono::{DateTime, NaiveDate, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::against::MatchResult;
use crate::api::Project;
use crate::difference::Cause;
use crate::factor::Factor;
use crate::ids::{CheckId, ProjectId};
use crate::report::{Effect, Verdict};
use crate::section::Place;

/// What one finished check found. A rerun takes the place of the check that it repeats.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = HistoryEntry)]
pub struct Entry {
    pub check: CheckId,
    pub commit: Option<String>,
    /// A rerun that comes to the same verdict keeps the time of the first.
    pub ended_at: DateTime<Utc>,
    pub verdict: Verdict,
    /// As in a check's summary.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub match_result: Option<MatchResult>,
    /// Reproducible or with all that differs waived, and with nothing in `untested` or `lack`.
    pub passes: bool,
    /// Where it would pass otherwise: the factors of the fault before it that it could not test.
    pub untested: Vec<Factor>,
    /// What the recipe asked for and did not get: hosts, a factor, or a match with given files.
    pub lack: Option<String>,
    pub effects: BTreeMap<Factor, Effect>,
    /// The first root difference of each cause and set of factors. Waived ones come last.
    pub faults: Vec<Fault>,
    pub rates: Vec<Frequency>,
    /// How often each generator gave the same bytes under fresh seeds, by the file that it wrote.
    #[serde(default)]
    pub generator_repeats: BTreeMap<String, u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Fault {
    /// Its id in the check's report.
    pub difference: String,
    pub location: Vec<Place>,
    pub cause: Cause,
    pub factors: Vec<Factor>,
    pub waived: bool,
}

/// How many of a toolchain's varied runs differed, with the exact 95% interval of that share.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Frequency {
    pub toolchain: String,
    pub runs: u32,
    pub differing: u32,
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ListedProject {
    #[serde(flatten)]
    pub project: Project,
    /// The newest entry of its history.
    pub current: Option<Entry>,
    /// The last entry that could tell how the project stands, if the newest could not.
    pub last_telling: Option<Entry>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Overview {
    pub projects: u32,
    /// The newest few.
    pub regressions: Vec<Regression>,
    pub more_regressions: u32,
    /// Oldest first. The last is the present.
    pub trend: Vec<Tally>,
    /// Those that touch the most projects first.
    pub causes: Vec<CauseRank>,
}

/// A project whose bytes differ in a way that no waiver covers.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Regression {
    pub project_id: ProjectId,
    pub project: String,
    /// The last check that could tell.
    pub latest: Entry,
    /// The check since which it has had all of its present causes. If that is 30 checks ago, the one since which it has failed.
    pub since: Entry,
    pub last_pass: Option<Entry>,
}

/// Projects by their latest verdict, at the end of a day in UTC.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Tally {
    pub day: NaiveDate,
    pub reproducible: u32,
    /// Waived or not.
    pub nondeterministic: u32,
    /// Failed, inconclusive, or unable to test for the fault that they had.
    pub unknown: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CauseRank {
    pub cause: Cause,
    /// How many projects have it, unwaived.
    pub projects: u32,
    /// How many of those have no other.
    pub alone: u32,
}

/// A stretch of one project's history.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct History {
    /// Newest first.
    pub items: Vec<Entry>,
    /// Pass it as `after` for the stretch before this one.
    pub next: Option<String>,
    /// The sections that differed in any of these checks, those that last did so first.
    pub sections: Vec<SectionHistory>,
    pub more_sections: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SectionHistory {
    pub location: Vec<Place>,
    /// For each of the checks, whether it differed. Null where the check cannot tell.
    pub differs: Vec<Option<bool>>,
    /// The check in which it last began to differ. Null if that may lie before this stretch.
    pub began: Option<CheckId>,
}

/// What changed in the tools between a project's last pass and its newest check.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ToolChanges {
    /// The last pass before the newest check. With none, nothing is compared.
    pub last_pass: Option<Entry>,
    pub changes: Vec<ToolChange>,
}

/// The versions of one tool on the hosts of two checks.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ToolChange {
    pub tool: String,
    pub before: Vec<String>,
    pub after: Vec<String>,
}

impl Tally {
    pub fn total(&self) -> u32 {
        self.reproducible + self.nondeterministic + self.unknown
    }
}
