//! What we tell subscribers.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use utoipa::ToSchema;

use crate::difference::{Cause, Difference, Impact};
use crate::factor::Factor;
use crate::fix::Fix;
use crate::ids::{CheckId, DeliveryId, ProjectId, WebhookId};
use crate::report::{State, Verdict};
use crate::section::{PlaceKind, breadcrumb};
use crate::text::clip;

/// These keep an event under the 20 kB that receivers expect, whatever a build holds.
pub const FINDINGS_IN_EVENT: usize = 5;
const VALUE_BYTES: usize = 200;
const PATCH_BYTES: usize = 4000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString)]
pub enum EventType {
    /// Every check that reaches a verdict.
    #[serde(rename = "check.finished")]
    #[strum(to_string = "check.finished")]
    CheckFinished,
    /// The build failed, or our own trouble ended the check.
    #[serde(rename = "check.failed")]
    #[strum(to_string = "check.failed")]
    CheckFailed,
    /// A difference with a new cause, which no waiver covers.
    #[serde(rename = "project.regressed")]
    #[strum(to_string = "project.regressed")]
    ProjectRegressed,
    /// All that was alerted is gone, in a check that covers no less.
    #[serde(rename = "project.recovered")]
    #[strum(to_string = "project.recovered")]
    ProjectRecovered,
    /// An experiment or a bisection has its answer, which is the `summary`.
    #[serde(rename = "study.finished")]
    #[strum(to_string = "study.finished")]
    StudyFinished,
    #[serde(rename = "worker.lost")]
    #[strum(to_string = "worker.lost")]
    WorkerLost,
    /// Sent only on request.
    #[serde(rename = "webhook.test")]
    #[strum(to_string = "webhook.test")]
    Test,
}

/// The body of a webhook.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Event {
    pub r#type: EventType,
    pub timestamp: DateTime<Utc>,
    pub data: EventData,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum EventData {
    Check(Box<CheckNews>),
    Worker { worker: String, host: String, last_seen_at: DateTime<Utc>, url: String },
    Test { message: String },
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CheckNews {
    pub project: String,
    pub check: CheckId,
    pub url: String,
    pub r#ref: Option<String>,
    pub commit: Option<String>,
    pub last_good_commit: Option<String>,
    pub state: State,
    pub verdict: Option<Verdict>,
    pub summary: String,
    /// The first few: for `project.regressed`, of the new ones.
    pub findings: Vec<Finding>,
    pub more_findings: usize,
    /// The best line to edit, in a sentence.
    #[serde(default)]
    pub line: Option<String>,
    /// The first origin, in a sentence.
    pub step: Option<String>,
    /// The best fix. A patch or a change of recipe that is too long for an event is only in the report.
    pub fix: Option<Fix>,
    /// The page of the bisection that this regression started.
    pub bisection_url: Option<String>,
}

/// A root difference, cut down to what someone needs in order to act.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    /// The same for as long as the fault is.
    pub fingerprint: String,
    pub artifact: String,
    pub section: Option<String>,
    pub location: String,
    pub impact: Impact,
    pub cause: Cause,
    pub factors: Vec<Factor>,
    pub a: String,
    pub b: String,
    pub remedy: Option<String>,
    /// The command that repeats the run which gave `b`.
    pub replay: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum WebhookFormat {
    /// Standard Webhooks.
    #[default]
    Standard,
    Slack,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewWebhook {
    pub url: String,
    /// Left out, `project.regressed` and `project.recovered`.
    #[serde(default = "project_events")]
    pub events: Vec<EventType>,
    #[serde(default)]
    pub format: WebhookFormat,
    /// The one project to hear of. Left out, all of the team's.
    #[serde(default)]
    pub project_id: Option<ProjectId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Webhook {
    pub id: WebhookId,
    pub url: String,
    pub events: Vec<EventType>,
    pub format: WebhookFormat,
    pub project_id: Option<ProjectId>,
    /// False once the receiver has answered 410, until a test reaches it.
    pub enabled: bool,
    pub created_at: DateTime<Utc>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CreatedWebhook {
    #[serde(flatten)]
    pub webhook: Webhook,
    /// Verifies the signatures. Shown this once.
    pub secret: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Delivery {
    /// The `webhook-id` header.
    pub id: DeliveryId,
    /// An event's type, or `commit.status`.
    pub event: String,
    /// `pending`, `delivered`, `failed`, or `superseded` by a later status.
    pub state: String,
    pub next_attempt_at: Option<DateTime<Utc>>,
    pub attempts: Vec<Attempt>,
    pub payload: serde_json::Value,
    pub created_at: DateTime<Utc>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Attempt {
    pub at: DateTime<Utc>,
    pub status: Option<u16>,
    /// Why there was no answer.
    pub error: Option<String>,
}

impl Finding {
    pub fn new(difference: &Difference, fingerprint: String, check: CheckId) -> Self {
        let named = |kind| {
            difference.location.iter().rfind(|place| place.kind == kind).map(|place| clip(&place.name, VALUE_BYTES))
        };
        Self {
            fingerprint,
            artifact: named(PlaceKind::Artifact).unwrap_or_default(),
            section: named(PlaceKind::Section),
            location: clip(&breadcrumb(&difference.location), 2 * VALUE_BYTES),
            impact: difference.impact,
            cause: difference.cause,
            factors: difference.factors.clone(),
            a: clip(difference.a.shown(), VALUE_BYTES),
            b: clip(difference.b.shown(), VALUE_BYTES),
            remedy: difference.remedy.clone(),
            replay: difference.runs.last().map(|run| format!("samebits replay {check} {run}")),
        }
    }
}

impl Fix {
    pub fn for_event(&self) -> Self {
        Self {
            summary: clip(&self.summary, 4 * VALUE_BYTES),
            evidence: clip(&self.evidence, 2 * VALUE_BYTES),
            patch: self.patch.clone().filter(|patch| patch.len() <= PATCH_BYTES),
            recipe: self.recipe.clone().filter(|change| change.to_toml().len() <= PATCH_BYTES / 8),
            runs: Vec::new(),
            ..*self
        }
    }
}

fn project_events() -> Vec<EventType> {
    vec![EventType::ProjectRegressed, EventType::ProjectRecovered]
}
