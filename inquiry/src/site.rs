//! What makes a difference "the same one" in two comparisons.

use std::collections::BTreeSet;

use samebits_model::difference::{Cause, Comparison, Difference};
use samebits_model::factor::Factor;
use samebits_model::section::{Place, PlaceKind};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Site {
    /// The run did not build at all.
    Failure,
    /// The location stops at the section, because the symbol that is hit first depends on the values tried.
    Bytes { location: Vec<Place>, cause: Cause },
}

pub type Sites = BTreeSet<Site>;

impl Site {
    pub fn of(difference: &Difference) -> Self {
        let is_outer =
            |place: &&Place| matches!(place.kind, PlaceKind::Artifact | PlaceKind::Member | PlaceKind::Section);
        Self::Bytes {
            location: difference.location.iter().take_while(is_outer).cloned().collect(),
            cause: difference.cause,
        }
    }

    /// Never empty, so that unequal results cannot pass for equal even if the analysis found nothing.
    pub fn all_in(comparison: &Comparison) -> Sites {
        let mut sites: Sites = roots(comparison).map(Self::of).collect();
        if sites.is_empty() {
            sites.insert(Self::Bytes { location: Vec::new(), cause: Cause::Content });
        }
        sites
    }
}

pub fn roots(comparison: &Comparison) -> impl Iterator<Item = &Difference> {
    comparison.differences.iter().filter(|difference| difference.is_root())
}

/// The factors worth trying first. This is a guess: it orders the experiments and is never reported.
pub fn suspects(difference: &Difference) -> &[Factor] {
    match difference.cause {
        _ if !difference.shows.is_empty() => &difference.shows,
        Cause::Timestamp => &[Factor::Timezone, Factor::FileMtime],
        Cause::Path => &[Factor::BuildPath],
        Cause::TempName => &[Factor::Pid],
        Cause::Address => &[Factor::Aslr],
        Cause::Ordering => &[Factor::Locale, Factor::Aslr],
        Cause::Hostname => &[Factor::Hostname],
        Cause::Username | Cause::Ownership => &[Factor::User],
        Cause::Environment => &[Factor::Environment],
        Cause::LocaleText => &[Factor::Locale],
        Cause::Permissions => &[Factor::Umask],
        Cause::Compression | Cause::Code | Cause::SystemInfo => &[Factor::Cpus],
        Cause::Content => &[Factor::Heap],
        _ => &[],
    }
}
