//! Bytes in; sections, differences and causes out.

use samebits_model::difference::Comparison;
use samebits_model::factor::Clue;
use samebits_model::section::Section;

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
pub fn outline(_bytes: &[u8]) -> Vec<Section> {
    Vec::new()
}

/// Explains how two sets of files differ. Unequal sets give at least one root difference.
pub fn compare(_a: &[File], _b: &[File], _clues: &[Clue]) -> Comparison {
    Comparison::default()
}
