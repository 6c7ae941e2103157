//! Bytes in; sections, differences and causes out.
//!
//! `format` cuts bytes into named parts and fields, and `decoded` does so for formats whose parts do not lie in one piece. `walk` goes through two such layouts and opens only what differs. It hands
//! object files to `program`, which can tell a shifted address from a change, LLVM IR to `llvm`, and all else to `compare`.
//! `passes` compares the dumps that a compiler prints after each pass. `align` lines up two sequences, `cause` recognises what differing bytes are, and `report` folds the findings into a few
//! differences. `contents` decides, strictly, whether two archives hold the same.

mod align;
mod both;
mod cause;
mod compare;
mod contents;
mod decoded;
mod disassembler;
mod finding;
mod format;
mod inventory;
mod limits;
mod llvm;
mod outline;
pub mod passes;
mod program;
mod report;
mod walk;

use samebits_model::difference::Comparison;
use samebits_model::factor::Clue;
use samebits_model::section::{Hashing, Section};

use crate::both::Both;
pub use crate::contents::compare_contents;
pub use crate::disassembler::{Disassembler, Listing, no_disassembler};
pub use crate::format::thin_members;
pub use crate::inventory::inventory;
pub use crate::limits::Limits;
use crate::llvm::Detail;

/// Stored beside section hashes. Raise it when [`outline`] gives another answer for the same bytes.
pub const VERSION: i32 = 2;

/// One artifact of a run, or one file of a folder.
pub struct File<'a> {
    /// Already escaped.
    pub path: &'a str,
    pub content: Content<'a>,
}

pub enum Content<'a> {
    Regular {
        bytes: &'a [u8],
        executable: bool,
    },
    Link {
        target: &'a [u8],
    },
    /// A FIFO, a socket or a device, which is never opened. Two of one `kind` are equal.
    Special {
        kind: &'a str,
    },
}

pub struct Hashes {
    pub sections: Vec<Section>,
    /// Why some IR was hashed only as records or bytes.
    pub troubles: Vec<String>,
}

/// Splits an artifact into sections with unique locations. Unequal artifacts never have equal outlines.
/// The functions of LLVM IR follow the section that holds them.
pub fn outline(bytes: &[u8], disassembler: Disassembler) -> Vec<Section> {
    outline::outline(bytes, Detail::Functions, disassembler).sections
}

/// As [`outline`], with LLVM IR hashed down to its blocks.
pub fn hashes(bytes: &[u8], hashing: Hashing, disassembler: Disassembler) -> Hashes {
    outline::outline(bytes, Detail::Everything(hashing), disassembler)
}

/// Explains how two sets of files differ. Unequal sets give at least one root difference.
pub fn compare(a: &[File], b: &[File], clues: &[Clue], disassembler: Disassembler) -> Comparison {
    compare_within(a, b, clues, Limits::default(), disassembler)
}

/// As [`compare`]. What lies past a limit is still reported as different, with a note that it was left unopened.
pub fn compare_within(
    a: &[File],
    b: &[File],
    clues: &[Clue],
    limits: Limits,
    disassembler: Disassembler,
) -> Comparison {
    let (findings, notes) = walk::file_sets(Both::new(a, b), clues, limits, disassembler);
    Comparison { differences: report::differences(findings), notes }
}
