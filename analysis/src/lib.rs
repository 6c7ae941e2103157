//! Bytes in; sections, differences and causes out.
//!
//! `format` cuts bytes into named parts and fields. `compare` walks two such layouts and opens only what differs,
//! handing object files to `program`, which can tell a shifted address from a change. `align` lines up two
//! sequences, `cause` recognises what differing bytes are, and `report` folds the findings into a few differences.

mod align;
mod both;
mod cause;
mod compare;
mod finding;
mod format;
mod limits;
mod outline;
mod program;
mod report;

use samebits_model::difference::Comparison;
use samebits_model::factor::Clue;
use samebits_model::section::Section;

use crate::both::Both;
pub use crate::limits::Limits;

/// Stored beside section hashes. Raise it when [`outline`] gives another answer for the same bytes.
pub const VERSION: i32 = 1;

/// One artifact of a run, or one file of a folder.
pub struct File<'a> {
    /// Already escaped.
    pub path: &'a str,
    pub content: Content<'a>,
}

pub enum Content<'a> {
    Regular { bytes: &'a [u8], executable: bool },
    Link { target: &'a [u8] },
}

/// Splits an artifact into sections with unique locations. Unequal artifacts never have equal outlines.
pub fn outline(bytes: &[u8]) -> Vec<Section> {
    outline::outline(bytes)
}

/// Explains how two sets of files differ. Unequal sets give at least one root difference.
pub fn compare(a: &[File], b: &[File], clues: &[Clue]) -> Comparison {
    compare_within(a, b, clues, Limits::default())
}

/// As [`compare`]. What lies past a limit is still reported as different, with a note that it was left unopened.
pub fn compare_within(a: &[File], b: &[File], clues: &[Clue], limits: Limits) -> Comparison {
    let (findings, notes) = compare::file_sets(Both::new(a, b), clues, limits);
    Comparison { differences: report::differences(findings), notes }
}
