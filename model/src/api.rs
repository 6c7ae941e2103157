//! The bodies of the routes that people and their scripts call.

use chrono::{DateTime, NaiveDate, Utc};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use utoipa::ToSchema;

use crate::against::MatchResult;
use crate::difference::Difference;
use crate::digest::Digest;
use crate::ids::{CheckId, ProjectId, TaskId, TeamId, TokenId, WorkerId};
use crate::machine::Machine;
use crate::project::Trigger;
use crate::recipe::Timeout;
use crate::report::{State, Verdict};

/// Names the team that a request acts for, when its token has several.
pub const TEAM_HEADER: &str = "samebits-team";
pub const DEFAULT_TEAM: &str = "default";

/// An error, as RFC 9457 has it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub r#type: String,
    pub title: String,
    pub status: u16,
    pub detail: String,
    /// The key, parameter or header at fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
}

/// Part of a list.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass it as `after` for the next page. Null on the last.
    pub next: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Accepted {
    pub id: CheckId,
    /// The check's page.
    pub url: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Uploaded {
    pub sha256: Digest,
    pub size: u64,
}

/// Two uploads to compare.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewComparison {
    pub a: Digest,
    pub b: Digest,
    /// What locations call the file.
    #[serde(default)]
    pub name: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ComparisonReport {
    pub schema_version: u32,
    pub id: CheckId,
    /// Its page, for anyone in the team.
    pub url: String,
    pub name: String,
    pub state: State,
    pub summary: String,
    pub identical: bool,
    pub differences: Vec<Difference>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CheckSummary {
    pub id: CheckId,
    pub project_id: ProjectId,
    pub project: String,
    pub state: State,
    pub verdict: Option<Verdict>,
    /// `against.result`, for a package and for a reproducible build that does not match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub match_result: Option<MatchResult>,
    /// Whether a CI job passes. Absent for a check from a release that did not store it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passes: Option<bool>,
    pub summary: String,
    pub commit: Option<String>,
    pub submitted_by: String,
    pub trigger: Trigger,
    pub created_at: DateTime<Utc>,
    pub ended_at: Option<DateTime<Utc>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TaskSummary {
    pub id: TaskId,
    pub description: String,
    pub state: TaskState,
    pub host: Option<String>,
    /// How many leases on it were lost, or ended in a worker's trouble.
    pub setbacks: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum TaskState {
    Queued,
    Leased,
    Done,
    Cancelled,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Project {
    pub id: ProjectId,
    pub name: String,
    pub created_at: DateTime<Utc>,
    pub latest: Option<CheckSummary>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Worker {
    pub id: WorkerId,
    pub name: String,
    pub version: String,
    pub online: bool,
    /// It finishes what it holds, and is given nothing more.
    pub draining: bool,
    pub last_seen_at: DateTime<Utc>,
    pub slots: u32,
    pub busy: u32,
    #[serde(flatten)]
    pub machine: Machine,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTeam {
    /// Lower-case letters, digits, `-` and `_`.
    #[schema(pattern = "^[a-z0-9_-]{1,64}$")]
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Team {
    pub id: TeamId,
    pub name: String,
    pub created_at: DateTime<Utc>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[schema(as = TokenRole)]
pub enum Role {
    /// Also manages its teams' tokens and settings.
    Admin,
    /// Also starts and cancels checks.
    Submit,
    Read,
    /// Leases tasks, and does nothing else.
    Worker,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// Who or what holds it.
    pub name: String,
    pub role: Role,
    /// The team that it is for. Left out, the one that the request acts for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub team: Option<String>,
    /// Further teams, as for a worker that several share.
    #[serde(default)]
    pub teams: Vec<String>,
    /// Every team, present and future.
    #[serde(default)]
    pub all_teams: bool,
    /// How long it works, such as `90d`. Left out, until it is revoked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_in: Option<Timeout>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub id: TokenId,
    pub name: String,
    pub role: Role,
    pub teams: Vec<String>,
    pub all_teams: bool,
    pub created_at: DateTime<Utc>,
    pub revoked_at: Option<DateTime<Utc>>,
    pub expires_at: Option<DateTime<Utc>>,
}

/// What GitHub or GitLab gives a CI job to prove who it is.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CiIdentity {
    /// An OpenID Connect token whose audience is this server's public URL.
    pub id_token: String,
}

/// It can submit and follow the checks of one project.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct CiToken {
    pub token: String,
    pub expires_at: DateTime<Utc>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Quota {
    /// For each calendar month in UTC. Null for no limit.
    pub monthly_cpu_hours: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    /// The team's quota. Null for no limit.
    pub monthly_cpu_hours: Option<f64>,
    /// The last twelve, this one first.
    pub months: Vec<MonthlyUse>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct MonthlyUse {
    /// Its first day.
    pub month: NaiveDate,
    pub cpu_hours: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct IssuedToken {
    #[serde(flatten)]
    pub details: Token,
    /// The secret. Only its hash is stored, so it is shown this once.
    pub token: String,
}

/// Signs one browser in, once.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SignInLink {
    pub url: String,
    pub expires_at: DateTime<Utc>,
}

impl Token {
    pub fn has_expired(&self, now: DateTime<Utc>) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }
}

impl Role {
    pub fn includes(self, other: Self) -> bool {
        self == other || matches!((self, other), (Self::Admin, Self::Submit | Self::Read) | (Self::Submit, Self::Read))
    }
}
