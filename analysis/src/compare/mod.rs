//! Compares bytes, records, header fields and the parts of a container. It knows no kind of program, and no IR.

pub mod binary;
pub mod container;
mod context;
mod crowd;
pub mod digests;
pub mod fields;
pub mod records;
pub mod tree;
pub mod undecoded;

use samebits_model::difference::Cause;

pub use self::context::{Context, Plain};
use crate::align::differing_core;
use crate::finding::{Location, RawDifference, Sides};

/// For bytes with no layout. They must differ.
pub fn leaf(context: &Context, site: &Location, sides: Sides) -> Vec<RawDifference> {
    let findings = match sides.bytes().all(records::is_text) {
        true => records::lines(context, site, sides),
        false => binary::compare(context, site, sides),
    };
    if findings.iter().any(RawDifference::is_root) { findings } else { vec![unexplained(site, sides)] }
}

pub fn unopened(context: &Context, site: &Location, sides: Sides, reason: &str) -> RawDifference {
    context.note(site, &format!("left unopened: {reason}"));
    unexplained(site, sides)
}

pub fn unexplained(site: &Location, sides: Sides) -> RawDifference {
    RawDifference::new(Cause::Content, site, "The bytes differ.", sides.hex(&differing_core(sides.bytes())))
}
