//! A finished check as an in-toto statement, and the keys that sign one.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::against::AgainstReport;
use crate::digest::Digest;
use crate::factor::Factor;
use crate::ids::{CheckId, TaskId};
use crate::image::Image;
use crate::recipe::{Recipe, Source};
use crate::report::{FactorFinding, RunOutcome, Verdict};
use crate::task::Purpose;

pub const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
pub const PREDICATE_TYPE: &str = "urn:samebits:check:v1";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Statement {
    #[serde(rename = "_type")]
    pub kind: &'static str,
    /// The files that were given, and those that the runs made.
    pub subject: Vec<Subject>,
    pub predicate_type: &'static str,
    pub predicate: Predicate,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Subject {
    pub name: String,
    pub digest: DigestSet,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct DigestSet {
    pub sha256: Digest,
}

#[derive(Serialize)]
pub struct Predicate {
    pub check: CheckId,
    pub url: Option<String>,
    pub project: String,
    pub created_at: DateTime<Utc>,
    /// Whether a CI job would pass. A good signature says nothing of this.
    pub passes: bool,
    pub verdict: Verdict,
    pub summary: String,
    pub source: AttestedSource,
    pub recipe: Recipe,
    /// The files that were built elsewhere.
    pub given: Vec<Subject>,
    pub against: Option<AgainstReport>,
    pub runs: Vec<AttestedRun>,
    pub factors: BTreeMap<Factor, FactorFinding>,
    /// The root differences between the runs.
    pub differences: Vec<AttestedDifference>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct AttestedSource {
    #[serde(flatten)]
    pub location: Source,
    pub commit: Option<String>,
}

#[derive(Serialize)]
pub struct AttestedRun {
    pub id: TaskId,
    pub purpose: Purpose,
    pub outcome: RunOutcome,
    pub host: String,
    pub architecture: String,
    pub kernel: String,
    pub toolchain: String,
    pub image: Option<Image>,
    /// The first line that each tool prints of its version.
    pub tools: BTreeMap<String, String>,
    pub varied: Vec<Factor>,
    pub artifacts: Vec<Subject>,
}

#[derive(Serialize)]
pub struct AttestedDifference {
    pub location: String,
    pub summary: String,
    pub factors: Vec<Factor>,
    /// The reason of the waiver that covers it.
    pub waived: Option<String>,
}

/// The public half of a key that signs attestations.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SigningKey {
    /// The SHA-256 of the key in DER, which an attestation gives as its `hint`.
    pub id: String,
    /// An ECDSA P-256 key in PEM.
    pub public_key: String,
    pub created_at: DateTime<Utc>,
    /// Null for the key that signs now.
    pub retired_at: Option<DateTime<Utc>>,
}
