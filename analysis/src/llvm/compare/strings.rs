//! The causes of differing strings and names, where IR says what kind of thing they are.

use samebits_model::difference::Cause;

use crate::both::Both;
use crate::cause;
use crate::compare::{Context, records};
use crate::finding::{Location, RawDifference, Side};

/// Gives `otherwise` to whatever does not look like a trace of the build's environment.
pub fn explain(context: &Context, site: &Location, strings: Both<&[u8]>, otherwise: Cause) -> Vec<RawDifference> {
    let mut findings = records::string(context, site, strings.map(Side::unplaced));
    for found in &mut findings {
        let cause = match (found.cause(), otherwise) {
            (Cause::RandomBytes, Cause::Path) => Cause::TempName,
            (Cause::Content | Cause::Ordering, _) => otherwise,
            // A program can read its own strings, and a hash always looks random.
            (Cause::Naming, Cause::Code) | (_, Cause::Checksum | Cause::ToolchainVersion) => otherwise,
            (Cause::RandomBytes, Cause::Naming) => otherwise,
            (found, _) => found,
        };
        (found.difference.cause, found.difference.summary) = (cause, cause::summary(cause).to_owned());
        found.words = None;
    }
    findings.dedup_by_key(|found| found.cause());
    findings
}

/// The name of a value, a block or a type. People choose these, so only an address or a planned value is more than
/// a name.
pub fn label(context: &Context, site: &Location, names: Both<&[u8]>) -> Option<RawDifference> {
    let mut findings = explain(context, site, names, Cause::Naming);
    let telling = |found: &RawDifference| found.cause() == Cause::Address || !found.difference.shows.is_empty();
    let mut found = findings.iter().position(telling).map(|index| findings.swap_remove(index)).or(findings.pop())?;
    if !telling(&found) {
        (found.difference.cause, found.difference.summary) = (Cause::Naming, "Only names differ.".to_owned());
    }
    Some(found)
}
