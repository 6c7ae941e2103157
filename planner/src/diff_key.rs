//! What makes a difference "the same one" in two comparisons.

use std::collections::BTreeSet;

use samebits_model::difference::{Cause, Comparison, Difference};
use samebits_model::factor::Factor;
use samebits_model::section::{Place, PlaceKind};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DiffKey {
    /// The run did not build at all.
    Failure,
    /// The location stops at the section, because the symbol that is hit first depends on the values tried.
    Bytes { location: Vec<Place>, cause: Cause },
}

pub type DiffKeys = BTreeSet<DiffKey>;

impl DiffKey {
    pub fn of(difference: &Difference) -> Self {
        let is_outer =
            |place: &&Place| matches!(place.kind, PlaceKind::Artifact | PlaceKind::Member | PlaceKind::Section);
        Self::Bytes {
            location: difference.location.iter().take_while(is_outer).cloned().collect(),
            cause: difference.cause,
        }
    }

    pub fn location(&self) -> &[Place] {
        match self {
            Self::Bytes { location, .. } => location,
            Self::Failure => &[],
        }
    }

    pub fn is_timestamp(&self) -> bool {
        matches!(self, Self::Bytes { cause: Cause::Timestamp, .. })
    }

    /// A duration is a number like any other, so it has the cause `content`.
    pub fn may_hold_a_time(&self) -> bool {
        matches!(self, Self::Bytes { cause: Cause::Timestamp | Cause::Content, .. })
    }

    /// Never empty, so that unequal results cannot pass for equal even if the analysis found nothing.
    pub fn all_in(comparison: &Comparison) -> DiffKeys {
        let mut diffs: DiffKeys = comparison.roots().map(Self::of).collect();
        if diffs.is_empty() {
            diffs.insert(Self::Bytes { location: Vec::new(), cause: Cause::Content });
        }
        diffs
    }
}

/// Whether the bytes themselves speak for the factor: they hold its two values, or are of a kind that it makes and that
/// chance does not. A race can reorder things, change code or move a hash, but it does not write a date or an owner.
pub fn is_evidence_for(difference: &Difference, factor: Factor) -> bool {
    let chance_can_make = matches!(
        difference.cause,
        Cause::Ordering | Cause::Content | Cause::Code | Cause::Compression | Cause::RandomBytes
    );
    difference.shows.contains(&factor) || (!chance_can_make && usual_factors(difference).contains(&factor))
}

/// The factors worth trying first. This is a guess: it orders the experiments and is never reported.
pub fn suspects(difference: &Difference) -> &[Factor] {
    if difference.shows.is_empty() { usual_factors(difference) } else { &difference.shows }
}

/// The suspects of several roots. Vague ones count only if nothing else differs.
pub fn hints<'d>(roots: impl Iterator<Item = &'d Difference>) -> BTreeSet<Factor> {
    let (vague, telling): (Vec<_>, Vec<_>) = roots.partition(|root| is_vague(root));
    let roots = if telling.is_empty() { vague } else { telling };
    roots.into_iter().flat_map(suspects).copied().collect()
}

/// Any shift can change code or content, so those causes say little.
pub fn is_vague(root: &Difference) -> bool {
    root.shows.is_empty() && matches!(root.cause, Cause::Code | Cause::Content)
}

/// The artifact or member in which it lies.
pub fn file_of(root: &Difference) -> &[Place] {
    let is_file = |place: &&Place| matches!(place.kind, PlaceKind::Artifact | PlaceKind::Member);
    &root.location[..root.location.iter().take_while(is_file).count()]
}

fn usual_factors(difference: &Difference) -> &'static [Factor] {
    let is_inode = difference.location.last().is_some_and(|place| matches!(&*place.name, "inode" | "device"));
    match difference.cause {
        Cause::SystemInfo if is_inode => &[Factor::Inode],
        Cause::Timestamp => &[Factor::Time, Factor::Timezone, Factor::FileMtime],
        Cause::Path => &[Factor::BuildPath],
        Cause::TempName => &[Factor::Random, Factor::Pid],
        Cause::RandomBytes => &[Factor::Random],
        Cause::SystemInfo => &[Factor::Kernel, Factor::Cpus],
        Cause::Address => &[Factor::Aslr],
        Cause::Ordering => &[Factor::FileOrder, Factor::Locale, Factor::Random, Factor::Aslr],
        Cause::Hostname => &[Factor::Hostname],
        Cause::Username | Cause::Ownership => &[Factor::User],
        Cause::Environment => &[Factor::Environment],
        Cause::LocaleText => &[Factor::Locale],
        Cause::Permissions => &[Factor::Umask],
        Cause::Compression => &[Factor::Cpus],
        Cause::Code => &[Factor::Cpus, Factor::CpuModel],
        Cause::Content => &[Factor::Heap],
        _ => &[],
    }
}
