//! Places inside an artifact. Every name here has passed through [`crate::text::escape`].

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use utoipa::ToSchema;

use crate::digest::Digest;

/// One level of a location, under the name that the format's own tools print.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct Place {
    pub kind: PlaceKind,
    pub name: String,
    /// Which of several places with this name is meant, counted from 1. Absent for the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub occurrence: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum PlaceKind {
    Artifact,
    Member,
    Section,
    Symbol,
    /// A basic block of LLVM IR.
    Block,
    Field,
}

/// A part of an artifact with a hash of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Section {
    /// From just inside the artifact inwards: empty for a file that is one section.
    pub location: Vec<Place>,
    pub size: u64,
    pub sha256: Digest,
}

/// How LLVM IR is hashed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hashing {
    pub level: Level,
    pub ignores_constants: bool,
    pub ignores_callees: bool,
    /// Of values and blocks, which only the exact level sees.
    pub ignores_names: bool,
}

/// Each level sees all that the one before it sees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Display, EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Level {
    /// Opcodes and control flow.
    Shape,
    /// All that can change behaviour.
    #[default]
    Meaning,
    /// Also names, orders and debug locations.
    Exact,
}

impl Place {
    pub fn new(kind: PlaceKind, name: impl Into<String>) -> Self {
        Self { kind, name: name.into(), occurrence: None }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.occurrence {
            Some(occurrence) => write!(f, "{} #{occurrence}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// A location on one line, such as `libring.a › about.o › .rodata`.
pub fn breadcrumb(location: &[Place]) -> String {
    location.iter().map(Place::to_string).collect::<Vec<_>>().join(" › ")
}
