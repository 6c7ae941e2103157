//! Closer looks at what a check's runs made.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::artifact::Artifact;
use crate::difference::{Difference, Role};
use crate::ids::{CheckId, ProjectId, TaskId};
use crate::report::{Matrix, Run};

/// Where in one artifact the differing bytes lie.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ArtifactMap {
    /// Side A's.
    pub artifact: Artifact,
    /// Its sections in order, unpacked. Small neighbours are joined.
    pub regions: Vec<Region>,
    /// The differences that have an offset in the file.
    pub marks: Vec<Mark>,
    /// How many have none, as inside compressed data.
    pub unplaced: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Region {
    /// Of its first section that differs, or else of its first.
    pub name: String,
    pub sections: usize,
    pub size: u64,
    pub differs: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Mark {
    pub difference: String,
    pub role: Role,
    pub offset: u64,
    pub length: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DifferenceDetail {
    pub difference: Difference,
    /// Those that follow from it.
    pub derived: Vec<Difference>,
    /// The bytes of side A and of side B, where they are known.
    pub excerpts: Vec<Option<Excerpt>>,
}

/// The bytes of one side of a difference, with some around them if they can be read from the artifact.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Excerpt {
    /// Whether offsets count from the start of the artifact, or else from that of the innermost place.
    pub in_file: bool,
    pub offset: u64,
    pub hex: String,
}

/// Any two runs of a team.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunPair {
    pub a: PairedRun,
    pub b: PairedRun,
    /// The artifacts that are not equal, by path.
    pub artifacts: Vec<ArtifactPair>,
    pub equal_artifacts: usize,
    pub sections: Matrix,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PairedRun {
    pub check: CheckId,
    /// In its report, from 1.
    pub number: usize,
    pub run: Run,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ArtifactPair {
    pub path: String,
    pub a: Option<Artifact>,
    pub b: Option<Artifact>,
}

/// A run that made an artifact whose hash was searched for.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FoundArtifact {
    #[serde(flatten)]
    pub artifact: Artifact,
    pub project_id: ProjectId,
    pub project: String,
    pub check: CheckId,
    pub commit: Option<String>,
    /// The run was of a fix, an experiment or a bisection, and so not of the check's own commit, which is left out.
    pub is_altered: bool,
    pub run: TaskId,
    pub host: String,
}
