//! What workers and the server say to each other.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::digest::Digest;
use crate::ids::{LeaseId, TaskId, WorkerId};
use crate::machine::Machine;
use crate::recipe::Variables;
use crate::section::Section;
use crate::task::{TaskResult, Work};

/// Raised when a worker and a server would disagree on what a task or a plan means.
pub const VERSION: u32 = 3;

/// The longest that the server holds a request for a lease.
pub const LONGEST_WAIT: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Registration {
    pub protocol: u32,
    /// The version of samebits.
    pub version: String,
    /// The version of the analysis that makes its section hashes.
    pub analysis: i32,
    pub name: String,
    pub slots: u32,
    pub machine: Machine,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Registered {
    pub id: WorkerId,
}

/// The right to do one task, which lapses unless it is renewed.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Lease {
    pub id: LeaseId,
    pub task: TaskId,
    pub seconds: u32,
    pub work: Work,
    /// The project's secrets, for a fetch or a `prepare`. They are never part of the stored task.
    pub secrets: Variables,
    /// The server keeps blobs in a bucket, for which it may sign URLs.
    pub has_bucket: bool,
}

/// Which of some blobs the team still lacks.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Lacking {
    pub blobs: Vec<Digest>,
    /// Those for which it has no section hashes.
    pub outlines: Vec<Digest>,
}

/// Lets a worker move one blob to or from the bucket itself.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct SignedTransfer {
    pub url: String,
    /// The request must have these.
    pub headers: BTreeMap<String, String>,
    /// For an upload, what to tell the server once it is done.
    pub receipt: Option<UploadReceipt>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct UploadReceipt {
    pub object: String,
}

/// The sections of one artifact.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Outline {
    pub artifact: Digest,
    pub sections: Vec<Section>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Completion {
    pub result: TaskResult,
    pub outlines: Vec<Outline>,
}

/// Hands a task back, for another worker to try.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Release {
    /// What went wrong on the worker. Absent when it is merely stopping.
    pub trouble: Option<String>,
}
