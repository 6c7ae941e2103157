//! How two artifacts differ. All text here has passed through [`crate::text::escape`].

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use crate::factor::Factor;
use crate::ids::TaskId;
use crate::section::Place;

/// Everything that sets two sets of files apart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Comparison {
    pub differences: Vec<Difference>,
    /// What could not be opened or explained, and why.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    /// Unique within its report.
    pub id: String,
    pub role: Role,
    pub cause: Cause,
    /// For a derived difference, the id of its root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows: Option<String>,
    /// From the artifact inwards.
    pub location: Vec<Place>,
    pub impact: Impact,
    /// One sentence on what differs.
    pub summary: String,
    /// One sentence on what usually mends it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
    /// How many places differ in this same way.
    pub count: u64,
    pub a: Value,
    pub b: Value,
    /// The factors whose two planned values can be read in the two sides.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shows: Vec<Factor>,
    /// The factors that were shown by experiment to move it.
    #[serde(default)]
    pub factors: Vec<Factor>,
    /// The runs that gave `a` and `b`.
    #[serde(default)]
    pub runs: Vec<TaskId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    Root,
    Derived,
}

/// What a difference touches, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Impact {
    Metadata,
    Data,
    Code,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Cause {
    Timestamp,
    Path,
    TempName,
    Address,
    Ordering,
    Naming,
    Hostname,
    Username,
    SystemInfo,
    Environment,
    LocaleText,
    Permissions,
    Ownership,
    RandomBytes,
    ToolchainVersion,
    Compression,
    Code,
    Content,
    BuildId,
    Checksum,
    Offset,
    Size,
}

/// One side of a difference. It has neither `text` nor `hex` where that side lacks the place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Value {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hex: Option<String>,
    /// Where the bytes begin, within the innermost place of the location.
    pub offset: u64,
    pub length: u64,
}

impl Difference {
    pub fn is_root(&self) -> bool {
        self.role == Role::Root
    }
}

impl Value {
    /// The value as people read it.
    pub fn shown(&self) -> &str {
        self.text.as_deref().or(self.hex.as_deref()).unwrap_or("(absent)")
    }
}
