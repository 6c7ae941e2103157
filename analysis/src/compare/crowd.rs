//! Merges the header fields of a great many members as they are compared, since a finding for each would fill the memory.

use foldhash::HashMap;
use samebits_model::difference::Cause;
use samebits_model::section::{Place, PlaceKind};

use crate::finding::{Key, Location, RawDifference};
use crate::report::hoist;

/// With fewer members, the report merges them at the end.
const FEWEST_MEMBERS: usize = 10_000;

pub struct Crowd<'a> {
    /// `None` if the members are few.
    site: Option<&'a Location>,
    /// Each with whether it still waits for a root.
    merged: Vec<(RawDifference, bool)>,
    places: HashMap<(Cause, Place, Option<Key>), usize>,
}

impl<'a> Crowd<'a> {
    pub fn new(site: &'a Location, members: usize) -> Self {
        Self { site: (members >= FEWEST_MEMBERS).then_some(site), merged: Vec::new(), places: HashMap::default() }
    }

    /// Takes one member's findings, unless some are about its content.
    pub fn take_like(&mut self, findings: &mut Vec<RawDifference>, waiting: &mut Vec<RawDifference>) {
        let Some(site) = self.site else { return };
        let is_field = |found: &RawDifference| matches!(&found.difference.location[site.location.len()..], [_, field] if field.kind == PlaceKind::Field);
        let own = if findings.iter().all(is_field) { std::mem::take(findings) } else { Vec::new() };
        let mut new_keys = Vec::new();
        for (mut found, waits) in own
            .into_iter()
            .map(|found| (found, false))
            .chain(waiting.extract_if(.., |found| is_field(found)).map(|found| (found, true)))
        {
            found.follows =
                found.follows.map(|root| new_keys.iter().find(|(old, _)| *old == root).map_or(root, |(_, new)| *new));
            let Some(field) = found.difference.location.last().cloned() else { continue };
            let index = *self.places.entry((found.cause(), field.clone(), found.follows)).or_insert(self.merged.len());
            if let Some((like, _)) = self.merged.get_mut(index) {
                new_keys.push((found.key, like.key));
                if like.difference.count == 1 {
                    hoist(&mut like.difference, [&site.location[..], &[field]].concat());
                }
                like.absorb(found);
            } else {
                self.merged.push((found, waits));
            }
        }
    }

    pub fn finish(self, findings: &mut Vec<RawDifference>, waiting: &mut Vec<RawDifference>) {
        for (found, waits) in self.merged {
            if waits { waiting.push(found) } else { findings.push(found) }
        }
    }
}
