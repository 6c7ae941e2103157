//! What the workers have to do, and how far their hosts agree.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::ids::CheckId;

/// A check that has not ended.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct QueuedCheck {
    pub id: CheckId,
    /// Null for a comparison of two files.
    pub project: Option<String>,
    pub created_at: DateTime<Utc>,
    /// How many of its tasks a worker has now.
    pub running: u32,
    pub waiting: Vec<Wait>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Wait {
    pub tasks: u32,
    pub waiting_for: String,
}

/// One host's part in the latest checks that tested the factor `host`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HostRecord {
    pub host: String,
    pub checks: u32,
    /// In how many of them the host alone set its bytes apart from another's.
    pub disagreements: u32,
    /// It has disagreed with several others, far more often than those do among themselves.
    pub is_outlier: bool,
}
