//! Decides whether two archives have the same contents.
//!
//! [`compare`](crate::compare) explains, and may guess. This must never pass a changed archive, so it works the other way
//! round: each format lists the header fields that may be set aside, and every other byte must be equal. Members are
//! compared byte for byte and never opened, since a payload can hide in how a data file is compressed.

mod fields;
mod member_change;
mod member_order;
mod stream;
mod tar;
mod zip;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use samebits_model::against::{ContentsComparison, Mismatch, MismatchKind, SetAside, SetAsideKind};
use samebits_model::limits::MISMATCHES;
use samebits_model::section::{Place, PlaceKind};
use samebits_model::text::{clip, counted, list};

use self::fields::Fields;
use crate::both::Both;
use crate::format::{self, Layout, Part};
use crate::{Content, File, Limits};

/// A tar in a stream in a Debian package.
const DEEPEST: usize = 3;
/// The longest path that Linux takes.
const TEXT_BYTES: usize = 4096;
const SET_ID_BITS: u64 = 0o6000;

/// One side's file, split.
struct Archive<'a> {
    bytes: &'a [u8],
    layout: Layout,
}

struct Comparer {
    /// What the streams that are still to come may expand to.
    allowance: usize,
    set_aside: BTreeMap<SetAsideKind, usize>,
    mismatches: Vec<Mismatch>,
}

/// Holds each given file against the rebuilt one of its path.
pub fn compare_contents(rebuilt: &[File], given: &[File]) -> ContentsComparison {
    let mut comparer =
        Comparer { allowance: Limits::default().total_bytes, set_aside: BTreeMap::new(), mismatches: Vec::new() };
    let rebuilt: BTreeMap<_, _> = rebuilt.iter().map(|file| (file.path, &file.content)).collect();
    let mut set_aside = Vec::new();
    for File { path, content } in given {
        let location = [Place::new(PlaceKind::Artifact, *path)];
        match (rebuilt.get(path), content) {
            (Some(Content::Regular { bytes: ours, .. }), Content::Regular { bytes: theirs, .. }) => {
                comparer.files(&location, Both::new(ours, theirs), 0)
            }
            (Some(_), _) => comparer.mismatch(MismatchKind::Header, &location, "is another link, or no link"),
            (None, _) => comparer.mismatch(MismatchKind::Added, &location, "is not in our rebuild"),
        }
        let found = std::mem::take(&mut comparer.set_aside);
        set_aside.extend(found.into_iter().map(|(kind, count)| SetAside { kind, file: (*path).into(), count }));
    }
    let mut mismatches = comparer.mismatches;
    mismatches.sort_by_key(|mismatch| (mismatch.is_in_generated_file(), mismatch.kind, mismatch.name().contains("/.")));
    let unlisted_mismatches = mismatches.len().saturating_sub(MISMATCHES);
    mismatches.truncate(MISMATCHES);
    ContentsComparison { set_aside, mismatches, unlisted_mismatches }
}

impl Comparer {
    fn files(&mut self, location: &[Place], bytes: Both<&[u8]>, depth: usize) {
        if bytes.same() {
            return;
        }
        let found = self.mismatches.len() + self.set_aside.values().sum::<usize>();
        match bytes.map(|bytes| format::split(bytes).map(|layout| layout.map(|layout| Archive { bytes, layout }))) {
            Both { a: Some(Ok(a)), b: Some(Ok(b)) } if a.layout.format == b.layout.format && depth < DEEPEST => {
                match a.layout.format {
                    "gzip" | "xz" | "zstd" | "bzip2" => self.streams(location, Both::new(&a, &b), depth),
                    "zip" | "tar" | "ar" => self.archives(location, Both::new(&a, &b), depth),
                    _ => {}
                }
            }
            Both { a: Some(Ok(_)), b: Some(Err(reason)) } => {
                self.mismatch(MismatchKind::Structure, location, format!("is {reason}"))
            }
            _ => {}
        }
        // Unequal bytes are never passed without a stated reason.
        if found == self.mismatches.len() + self.set_aside.values().sum::<usize>() {
            self.mismatch(MismatchKind::Changed, location, "has other bytes than ours");
        }
    }

    fn streams(&mut self, location: &[Place], streams: Both<&Archive>, depth: usize) {
        let name = location.last().map_or("", |place| &place.name);
        let mut aside = self.fields(location, streams.map(|stream| stream::header(stream, name)));
        let parts = streams.map(|stream| &stream.layout.parts[0]);
        if let Some(plain) = self.plain(location, streams, parts) {
            let stored = streams.with(parts, |stream, part| &stream.bytes[part.data.clone()]);
            let plain = plain.as_ref().map(|plain| &plain[..]);
            if plain.same() && !stored.same() {
                aside.insert(SetAsideKind::Compression);
            }
            self.files(location, plain, depth + 1);
        }
        self.count(aside);
    }

    fn archives(&mut self, location: &[Place], archives: Both<&Archive>, depth: usize) {
        let places = archives.map(|archive| archive.layout.places().into_iter().flatten().collect::<Vec<_>>());
        let members = archives.with(places.slices(), |archive, places| {
            places.iter().zip(&archive.layout.parts).collect::<BTreeMap<_, _>>()
        });
        let inside = |place: &Place| [location, std::slice::from_ref(place)].concat();
        let is_debian =
            archives.a.layout.format == "ar" && places.a.first().is_some_and(|it| it.name == "debian-binary");
        for (place, theirs) in &members.b {
            match members.a.get(place) {
                Some(ours) => {
                    self.members(&inside(place), archives, Both::new(ours, theirs), is_debian.then_some(depth))
                }
                None if place.occurrence.is_some() => {
                    self.mismatch(MismatchKind::Added, &inside(place), "is there more often than in our rebuild")
                }
                None => self.mismatch(MismatchKind::Added, &inside(place), "is not in our rebuild"),
            }
        }
        for place in places.a.iter().filter(|place| !members.b.contains_key(place)) {
            self.mismatch(MismatchKind::Missing, &inside(place), "is only in our rebuild");
        }

        let is_shared = |place: &Place| members.a.contains_key(place) && members.b.contains_key(place);
        if !archives.with(places.slices(), |archive, places| member_order::of(archive, places, is_shared)).same() {
            match member_order::first_order_dependent(archives.b) {
                Some(name) => {
                    let summary = format!("has its members in another order, which decides what {name} becomes");
                    self.mismatch(MismatchKind::Structure, location, summary)
                }
                None => self.count([SetAsideKind::Order].into()),
            }
        }

        let outside = archives.map(Archive::outside_members);
        if !outside.as_ref().same() {
            let length = outside.map(|bytes| counted(bytes.concat().len(), "byte"));
            let summary = format!("has {} outside any member, unlike our {}", length.b, length.a);
            self.mismatch(MismatchKind::Structure, location, summary);
        }
        let aside = self.fields(location, archives.map(Archive::own_fields));
        self.count(aside);
    }

    /// With a depth, the members are opened too.
    fn members(&mut self, location: &[Place], archives: Both<&Archive>, parts: Both<&Part>, depth: Option<usize>) {
        let Some(plain) = self.plain(location, archives, parts) else { return };
        let plain = plain.as_ref().map(|plain| &plain[..]);
        let mut fields = archives.with(parts.with(plain, |part, plain| (part, plain)), |archive, (part, plain)| {
            archive.member_fields(part, plain)
        });
        if !plain.same() {
            // These follow from the contents.
            fields = fields.map(|fields| fields.without("size"));
        }
        if fields.b.mode & SET_ID_BITS != 0 {
            fields = fields.map(|fields| fields.keeping(SetAsideKind::Owners, "owner of a setuid or setgid file"));
        }
        match depth {
            Some(depth) => self.files(location, plain, depth + 1),
            None if !plain.same() => {
                let (kind, summary) = member_change::describe(&parts.b.name, plain);
                self.mismatch(kind, location, summary)
            }
            None => {}
        }
        let mut aside = self.fields(location, fields);
        if plain.same() && !archives.with(parts, |archive, part| &archive.bytes[part.data.clone()]).same() {
            aside.insert(SetAsideKind::Compression);
        }
        self.count(aside);
    }

    fn plain<'a>(
        &mut self,
        location: &[Place],
        files: Both<&Archive<'a>>,
        parts: Both<&Part>,
    ) -> Option<Both<Cow<'a, [u8]>>> {
        let ours = stream::plain(files.a.bytes, parts.a, &mut self.allowance);
        let theirs = stream::plain(files.b.bytes, parts.b, &mut self.allowance);
        match (ours, theirs) {
            (Ok(ours), Ok(theirs)) => return Some(Both::new(ours, theirs)),
            (_, Err(why)) => self.mismatch(MismatchKind::Structure, location, why),
            (Err(why), _) => self.mismatch(MismatchKind::Structure, location, format!("{why}, in our rebuild")),
        }
        None
    }

    /// Returns what was set aside.
    fn fields(&mut self, location: &[Place], fields: Both<Fields>) -> BTreeSet<SetAsideKind> {
        let unequal = fields.a.unequal(&fields.b);
        if !unequal.is_empty() {
            let is_mode = unequal.len() == 1 && fields.a.differ_in_permissions(&fields.b);
            let kind = if is_mode { MismatchKind::Mode } else { MismatchKind::Header };
            self.mismatch(kind, location, format!("differs in its {}", list(unequal)));
        }
        if let Some(fault) = fields.b.fault.or(fields.a.fault) {
            self.mismatch(MismatchKind::Structure, location, fault);
        }
        fields.a.differing_kinds(&fields.b)
    }

    fn count(&mut self, kinds: BTreeSet<SetAsideKind>) {
        kinds.into_iter().for_each(|kind| *self.set_aside.entry(kind).or_default() += 1);
    }

    fn mismatch(&mut self, kind: MismatchKind, location: &[Place], summary: impl Into<String>) {
        let location =
            location.iter().map(|place| Place { name: clip(&place.name, TEXT_BYTES), ..place.clone() }).collect();
        self.mismatches.push(Mismatch { kind, location, summary: clip(&summary.into(), TEXT_BYTES), waived: None });
    }
}

impl Archive<'_> {
    fn own_fields(&self) -> Fields {
        match self.layout.format {
            "zip" => zip::own_fields(self),
            "tar" => tar::own_fields(self),
            _ => Fields::by_kind(self.bytes, &self.layout.fields),
        }
    }

    fn member_fields(&self, part: &Part, plain: &[u8]) -> Fields {
        match self.layout.format {
            "zip" => zip::member_fields(self, part, plain),
            "tar" => tar::member_fields(self, part),
            _ => Fields::by_kind(self.bytes, &part.fields),
        }
    }

    /// The stretches that no header and no member's data claims.
    fn outside_members(&self) -> Vec<&[u8]> {
        // ar pads a member of odd length, so that line break comes and goes with compression.
        let is_padding = |range: &Range<usize>| {
            self.layout.format == "ar" && range.start % 2 == 1 && self.bytes[range.clone()] == *b"\n"
        };
        let unclaimed = self.layout.unclaimed(self.bytes).into_iter();
        unclaimed.filter(|range| !is_padding(range)).map(|range| &self.bytes[range]).collect()
    }
}
