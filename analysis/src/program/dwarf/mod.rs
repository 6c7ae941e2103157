//! Debug information, compared unit by unit and entry by entry.
//!
//! Its bytes are offsets for the most part, so they all follow from whatever decoding finds. The string tables are compared
//! as any others are, and decoding tells which attribute holds each string. The rest describes the code, so it follows
//! from a root in that if there is one.

mod entries;
pub mod sections;

use std::borrow::Cow;

use foldhash::HashSet;
use gimli::{DwarfFileType, DwarfSections, EndianSlice, SectionId};
use samebits_model::difference::{Cause, Impact, Value};
use samebits_model::section::{Place, PlaceKind};
use samebits_model::text::escape;

use self::entries::{Change, ChangeKind};
use self::sections::{endian, relocated, section};
use super::Outcome;
use super::image::Image;
use crate::align::differing_core;
use crate::both::Both;
use crate::compare::container::Containers;
use crate::compare::records;
use crate::finding::{RawDifference, Side, first_root, tally};

const DECODED: [SectionId; 4] =
    [SectionId::DebugInfo, SectionId::DebugAbbrev, SectionId::DebugLine, SectionId::DebugStrOffsets];
/// They hold offsets into the others, and hashes of names.
const INDEXES: [&str; 9] = [
    "debug_aranges",
    "debug_names",
    "_pubnames",
    "_pubtypes",
    "gdb_index",
    "debug_macro",
    "debug_cu_index",
    "debug_tu_index",
    "apple_names",
];
/// They hold addresses, and what goes with them.
const OF_CODE: [&str; 6] =
    ["debug_addr", "debug_frame", "debug_loc", "debug_loclists", "debug_ranges", "debug_rnglists"];

pub struct DebugInformation<'a> {
    images: Both<&'a Image<'a>>,
    changes: Vec<Change>,
    is_split: bool,
    /// The parts of A that this accounts for.
    covered: HashSet<usize>,
}

impl<'a> DebugInformation<'a> {
    /// `None` if it is the same, or if either side has none that can be read.
    pub fn load(containers: &Containers, images: Both<&'a Image<'a>>) -> Option<Self> {
        let is_split = section(images.a, ".debug_info").is_none();
        let part_of = |image: &Image, id: SectionId| section(image, if is_split { id.dwo_name()? } else { id.name() });
        images.map(|image| part_of(image, SectionId::DebugInfo)).complete()?;
        let parts = &images.a.layout.parts;
        let is_debug = |pair: &Both<usize>| memchr::memmem::find(&parts[pair.a].name, b"debug_").is_some();
        containers.pairing.pairs().filter(is_debug).find(|&pair| !containers.is_unchanged(pair))?;

        let sections = images.map_in_parallel(|image| {
            let is_read = |id: SectionId| {
                !is_one_of(id.name().as_bytes(), &INDEXES)
                    && (id == SectionId::DebugAddr || !is_one_of(id.name().as_bytes(), &OF_CODE))
            };
            DwarfSections::<Cow<[u8]>>::load(|id| {
                Ok::<_, ()>(
                    part_of(image, id).filter(|_| is_read(id)).map(|part| relocated(image, part)).unwrap_or_default(),
                )
            })
        });
        let sections = sections.map(Result::ok).complete()?;
        let dwarfs = sections.as_ref().with(images, |sections, image| {
            let mut dwarf = sections.borrow(|bytes| EndianSlice::new(bytes, endian(image)));
            dwarf.file_type = if is_split { DwarfFileType::Dwo } else { DwarfFileType::Main };
            dwarf
        });
        let changes = entries::compare(containers.context, dwarfs.as_ref()).ok()?;

        let mut covered: HashSet<_> = DECODED.iter().filter_map(|&id| part_of(images.a, id)).collect();
        covered.extend(
            (0..parts.len())
                .filter(|&part| is_one_of(&parts[part].name, &INDEXES) || is_one_of(&parts[part].name, &OF_CODE)),
        );
        let relocates_covered = |table: &usize| {
            images.a.program.is_object
                && images
                    .a
                    .relocations(*table)
                    .first()
                    .and_then(|first| first.part)
                    .is_some_and(|part| covered.contains(&part))
        };
        let tables: Vec<_> = (0..parts.len()).filter(relocates_covered).collect();
        covered.extend(tables);
        Some(Self { images, changes, is_split, covered })
    }

    pub fn covers(&self, part: usize) -> bool {
        self.covered.contains(&part)
    }

    /// Fills in the outcomes of the parts that it covers, once the others have theirs.
    pub fn compare(&self, containers: &Containers, pairs: &[Both<usize>], outcomes: &mut [Outcome]) {
        let root_where = |holds: &dyn Fn(&RawDifference) -> bool| {
            let is_loaded = |found: &RawDifference| found.difference.impact != Impact::Metadata && holds(found);
            outcomes.iter().find_map(|outcome| first_root(&outcome.findings, is_loaded))
        };
        let in_code = root_where(&|found| matches!(found.cause(), Cause::Code | Cause::Ordering));
        let in_program = in_code.or(root_where(&|_| true));
        outcomes.iter_mut().flat_map(|outcome| &mut outcome.findings).for_each(|found| self.name_attribute(found));

        let context = containers.context;
        let have_parts_moved = pairs.iter().any(|&pair| !containers.parts(pair).map(|part| &part.memory).same());
        for change in &self.changes {
            let name =
                if self.is_split { change.section.dwo_name().unwrap_or_default() } else { change.section.name() };
            let Some(index) = pairs.iter().position(|pair| Some(pair.a) == section(self.images.a, name)) else {
                continue;
            };
            let site = containers.location_of(pairs[index].map(Some)).field(&change.place);
            let finding = |cause, summary: &str| {
                let values = change.values.as_ref().map(|value| Value::from(&*escape(value)));
                RawDifference { is_decoded: true, ..RawDifference::new(cause, &site, summary, values).shifting(true) }
            };
            let outcome = &mut outcomes[index];
            let found = match change.kind {
                ChangeKind::TableString => continue,
                ChangeKind::Id => {
                    outcome.follow(finding(Cause::Checksum, "The DWO id is a hash of the unit, paths included."), None);
                    continue;
                }
                ChangeKind::Address if in_program.is_some() || have_parts_moved => continue,
                ChangeKind::InlineString => {
                    let found = records::string(context, &site, change.values.slices().map(Side::unplaced));
                    found.into_iter().map(|found| RawDifference { is_decoded: true, shifts: true, ..found }).collect()
                }
                ChangeKind::Value | ChangeKind::Address => {
                    vec![finding(Cause::Content, "The debug information differs.").following(in_program)]
                }
                ChangeKind::Order => {
                    vec![finding(Cause::Ordering, "The same entries are in another order.").following(in_code)]
                }
                ChangeKind::Entries => {
                    vec![finding(Cause::Content, "The debug information has other entries.").following(in_code)]
                }
            };
            for found in found {
                // Each unit repeats a path, and one example of each cause is enough.
                match outcome
                    .findings
                    .iter_mut()
                    .find(|old| (old.cause(), old.follows) == (found.cause(), found.follows))
                {
                    Some(old) => old.absorb(found),
                    None => tally(&mut outcome.findings, found),
                }
            }
        }
        for (&pair, outcome) in
            pairs.iter().zip(outcomes).filter(|(pair, _)| self.covers(pair.a) && !containers.is_unchanged(**pair))
        {
            let sides = self.images.with(pair, Image::side);
            let is_unexplained =
                in_program.is_none() && self.changes.is_empty() && is_one_of(&containers.parts(pair).a.name, &OF_CODE);
            if sides.bytes().same() || is_unexplained {
                outcome.findings.extend(containers.inside(pair));
            } else if outcome.findings.is_empty() {
                let (site, values) =
                    (containers.location_of(pair.map(Some)), sides.hex(&differing_core(sides.bytes())));
                let shifted =
                    RawDifference::new(Cause::Offset, &site, "Its offsets and addresses have shifted.", values);
                match in_program {
                    Some(_) => outcome.findings.push(shifted.following(in_program)),
                    None => outcome.follow(shifted, None),
                }
            }
        }
    }

    /// Tells, of a string in a table, which attribute holds it.
    fn name_attribute(&self, found: &mut RawDifference) {
        let difference = &mut found.difference;
        let is_in_table = difference
            .location
            .last()
            .is_some_and(|place| place.kind == PlaceKind::Section && place.name.contains("debug_"));
        let mut strings = self.changes.iter().filter(|change| is_in_table && change.kind == ChangeKind::TableString);
        if let Some(change) = strings.find(|change| difference.a.text == Some(escape(&change.values.a))) {
            difference.location.push(Place::new(PlaceKind::Field, &change.place));
        }
    }
}

fn is_one_of(name: &[u8], endings: &[&str]) -> bool {
    let name = name.strip_suffix(b".dwo").unwrap_or(name);
    endings.iter().any(|ending| name.ends_with(ending.as_bytes()))
}
