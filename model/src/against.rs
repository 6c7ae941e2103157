//! How a rebuild compares with files that were built elsewhere.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use utoipa::ToSchema;

use crate::difference::Difference;
use crate::ids::TaskId;
use crate::report::Waived;
use crate::section::Place;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AgainstReport {
    /// Null if nothing could be compared. No waiver changes it.
    #[serde(default)]
    pub result: Option<MatchResult>,
    /// Whether one run gave every one of the files, byte for byte.
    pub matches: bool,
    /// Whether this result passes: because it is identical, by `against.accept`, or by waivers.
    #[serde(default)]
    pub accepted: bool,
    pub summary: String,
    /// The run that matches, or else the nearest.
    pub run: Option<TaskId>,
    #[serde(flatten)]
    pub contents: ContentsComparison,
    /// Side `a` is our rebuild, and side `b` the files that were given. They are in the order of `mismatches`.
    pub differences: Vec<Difference>,
    /// The root differences that a waiver covers.
    #[serde(default)]
    pub waived: Vec<Waived>,
}

/// The best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, Display, EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum MatchResult {
    Identical,
    /// Only compression, times, owners and the order of members differ.
    SameContents,
    Different,
}

/// Every byte in which two sets of files differ falls under one of these two lists.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ContentsComparison {
    #[serde(default)]
    pub set_aside: Vec<SetAside>,
    /// What the source does not account for, the gravest first.
    #[serde(default)]
    pub mismatches: Vec<Mismatch>,
    /// How many more there are. No waiver covers these.
    #[serde(default)]
    pub unlisted_mismatches: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SetAside {
    pub kind: SetAsideKind,
    /// The given file.
    pub file: String,
    /// In how many members and headers it differs.
    pub count: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum SetAsideKind {
    Compression,
    Times,
    Owners,
    #[strum(to_string = "the order of members")]
    Order,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Mismatch {
    pub kind: MismatchKind,
    /// From the artifact inwards.
    pub location: Vec<Place>,
    /// What follows its name in a sentence, such as `is not in our rebuild`.
    pub summary: String,
    /// The reason of the waiver that covers it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waived: Option<String>,
}

/// The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MismatchKind {
    /// Only the given file has it.
    Added,
    Changed,
    /// Bytes that belong to no member, or a structure that programs read in different ways.
    Structure,
    /// A member's type, link target or other header field.
    Header,
    /// A member's permissions, and nothing else of its header.
    Mode,
    /// Only the rebuild has it.
    Missing,
    /// A TOML file with other text and equal values.
    Reworded,
}

impl AgainstReport {
    /// For when nothing could be compared.
    pub fn undecided(summary: String) -> Self {
        Self { summary, ..Self::default() }
    }

    pub fn passes(&self) -> bool {
        self.matches || self.accepted
    }

    pub fn roots(&self) -> impl Iterator<Item = &Difference> {
        self.differences.iter().filter(|difference| difference.is_root())
    }

    pub fn waiver_of(&self, difference: &Difference) -> Option<&Waived> {
        self.waived.iter().find(|waived| waived.difference == difference.id)
    }
}

impl ContentsComparison {
    pub fn mismatch_count(&self) -> usize {
        self.mismatches.len() + self.unlisted_mismatches
    }

    /// For files whose bytes differ.
    pub fn result(&self) -> MatchResult {
        if self.mismatches.is_empty() { MatchResult::SameContents } else { MatchResult::Different }
    }
}

impl Mismatch {
    /// Whether the packager writes that file. It then changes with other files, or with the packager's version.
    pub fn is_in_generated_file(&self) -> bool {
        let in_wheel = ["RECORD", "WHEEL", "METADATA"].map(|name| format!(".dist-info/{name}"));
        let in_crate = ["Cargo.toml", "Cargo.lock", ".cargo_vcs_info.json"];
        let (_, below_top) = self.name().split_once('/').unwrap_or_default();
        self.kind != MismatchKind::Added
            && (in_crate.contains(&below_top) || in_wheel.iter().any(|end| self.name().ends_with(end)))
    }

    /// The innermost file of its location.
    pub fn name(&self) -> &str {
        self.location.last().map_or("", |place| &place.name)
    }
}

impl fmt::Display for SetAside {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            SetAsideKind::Order => write!(f, "{} of {}", self.kind, self.file),
            kind => write!(f, "{kind}, in {} of {}", crate::text::counted(self.count, "place"), self.file),
        }
    }
}
