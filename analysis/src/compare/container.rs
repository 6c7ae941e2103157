//! Two layouts: which parts each has, in what order, under what headers, and with what inside.

use foldhash::HashSet;
use samebits_model::difference::{Cause, Impact, Value};
use samebits_model::section::Place;
use samebits_model::text::escape;

use super::crowd::Crowd;
use super::fields::{self, Evidence};
use super::{Context, leaf, records, undecoded, unopened};
use crate::align::names::Pairing;
use crate::align::order::{reordering, same_items};
use crate::both::Both;
use crate::cause;
use crate::finding::{Location, RawDifference, Side, Sides, first_root};
use crate::format::{Layout, Part, PartKind};

/// Compares two members that may be files of any format, at this depth of nesting.
type CompareFiles = fn(&Context, &Location, Sides, usize) -> Vec<RawDifference>;

/// Two layouts with their parts paired.
pub struct Containers<'a> {
    pub context: &'a Context<'a>,
    pub site: &'a Location,
    pub files: Sides<'a>,
    pub layouts: Both<&'a Layout>,
    pub pairing: Pairing,
    pub depth: usize,
    places: Both<Vec<Option<Place>>>,
    compare_files: CompareFiles,
}

pub fn one_sided(site: &Location, sides: Both<Option<Side>>) -> RawDifference {
    let summary = format!("Only side {} has it.", if sides.a.is_some() { 'A' } else { 'B' });
    let value = |side: Side| side.described(0..side.bytes.len(), format!("{} bytes", side.bytes.len()));
    RawDifference::new(Cause::Content, site, summary, sides.map(|side| side.map_or_else(Value::default, value)))
        .shifting(true)
}

impl<'a> Containers<'a> {
    pub fn new(
        context: &'a Context,
        site: &'a Location,
        files: Sides<'a>,
        layouts: Both<&'a Layout>,
        depth: usize,
        compare_files: CompareFiles,
    ) -> Self {
        let names = layouts.map(|layout| layout.parts.iter().map(|part| &part.name[..]).collect::<Vec<_>>());
        let data = layouts
            .with(files, |layout, file| layout.parts.iter().map(|part| &file.bytes[part.data.clone()]).collect());
        let pairing = Pairing::of_files(names.slices(), data.slices());
        Self { context, site, files, layouts, pairing, depth, places: layouts.map(Layout::places), compare_files }
    }

    pub fn parts(&self, pair: Both<usize>) -> Both<&'a Part> {
        self.layouts.with(pair, |layout, index| &layout.parts[index])
    }

    /// As stored, so perhaps compressed.
    pub fn data(&self, pair: Both<usize>) -> Sides<'a> {
        self.files.slice(&self.parts(pair).map(|part| part.data.clone()))
    }

    pub fn location_of(&self, part: Both<Option<usize>>) -> Location {
        let parts = self.layouts.with(part, |layout, index| Some(&layout.parts[index?]));
        let place = self.places.slices().with(part, |places, index| places[index?].clone()).first();
        let impact = match parts.first().map(|part| &part.kind) {
            Some(PartKind::Code) => Impact::Code,
            Some(PartKind::Data | PartKind::Records(_)) => Impact::Data,
            Some(PartKind::Undecoded) => Impact::Undecoded,
            Some(PartKind::File) | None => self.site.impact,
            Some(_) => Impact::Metadata,
        };
        place.map_or_else(|| self.site.clone(), |place| self.site.inside(place)).touching(impact)
    }

    /// The parts that one side lacks, and the order of the rest.
    pub fn membership(&self) -> Vec<RawDifference> {
        let lone = self.pairing.entries().into_iter().filter(|entry| entry.complete().is_none()).map(|entry| {
            let parts = self.layouts.with(entry, |layout, index| Some(layout.parts[index?].data.clone()));
            one_sided(&self.location_of(entry), self.files.with(parts, |file, data| Some(file.slice(data?))))
        });
        // Parts that are named by their hashes are sorted by them too, so a renamed part's move is no news.
        let namesakes = self.pairing.pairs().filter(|&pair| self.parts(pair).map(|part| &part.name).same());
        let order = reordering(namesakes).map(|order| {
            let names = self.layouts.with(order.first, |layout, first| {
                first.into_iter().map(|index| escape(&layout.parts[index].name)).collect::<Vec<_>>().join(", ")
            });
            let what = if self.layouts.a.program.is_some() { "sections" } else { "members" };
            let summary = format!("The same {what} are in another order.");
            let values = names.map(|names| Value { length: 0, ..Value::from(&*names) });
            RawDifference::new(Cause::Ordering, &self.site.field("order"), summary, values).counting(order.moved)
        });
        order.into_iter().chain(lone).collect()
    }

    /// The findings in a part's content, or in how it is compressed.
    pub fn inside(&self, pair: Both<usize>) -> Vec<RawDifference> {
        let (parts, data) = (self.parts(pair), self.data(pair));
        if self.is_unchanged(pair)
            || matches!((&parts.a.kind, &parts.b.kind), (PartKind::MemberIndex(_), PartKind::MemberIndex(_)))
        {
            return Vec::new();
        }
        let site = self.location_of(pair.map(Some));
        let plain = self.context.plain_pair(self.files, parts);
        let plain = match plain {
            Both { a: Ok(a), b: Ok(b) } => Both::new(a, b),
            Both { a: Err(reason), .. } | Both { b: Err(reason), .. } => {
                let finding = unopened(self.context, &site, data, &reason.to_string());
                return if data.bytes().same() { Vec::new() } else { vec![finding] };
            }
        };
        let sides = plain.as_ref().map(|plain| plain.side());
        match (&parts.a.kind, &parts.b.kind) {
            _ if sides.bytes().same() => self.compression(pair).into_iter().collect(),
            (PartKind::Records(a), PartKind::Records(b)) => {
                records::compare(self.context, &site, sides, Both::new(a, b))
            }
            (PartKind::Undecoded, _) => undecoded::compare(self.context, &site, sides),
            (PartKind::File, _) => self.nested_files(&site, sides),
            _ => leaf(self.context, &site, sides),
        }
    }

    pub fn nested_files(&self, site: &Location, sides: Sides) -> Vec<RawDifference> {
        (self.compare_files)(self.context, site, sides, self.depth + 1)
    }

    pub fn is_unchanged(&self, pair: Both<usize>) -> bool {
        self.parts(pair).map(|part| part.codec.is_some()).same() && self.data(pair).bytes().same()
    }

    /// For a part whose plain content is equal.
    pub fn compression(&self, pair: Both<usize>) -> Option<RawDifference> {
        let data = self.data(pair);
        let settings = self.parts(pair).with(data.bytes(), |part, bytes| match part.codec {
            Some(codec) => codec.describe(bytes),
            None => format!("not compressed, {} bytes", bytes.len()),
        });
        let site = self.location_of(pair.map(Some)).field("compression");
        let values = data.described(&data.bytes().whole(), settings);
        (!data.bytes().same())
            .then(|| RawDifference::new(Cause::Compression, &site, cause::summary(Cause::Compression), values))
    }

    /// Adds each part's findings with those of its header, and then those of the file's own header.
    pub fn headers(
        &self,
        pairs: &[Both<usize>],
        insides: Vec<Vec<RawDifference>>,
        mut waiting: Vec<RawDifference>,
        findings: &mut Vec<RawDifference>,
    ) {
        let (mut changed, mut crowd) = (HashSet::default(), Crowd::new(self.site, pairs.len()));
        for (&pair, mut found) in pairs.iter().zip(insides) {
            let (parts, site) = (self.parts(pair), self.location_of(pair.map(Some)));
            let content = first_root(&found, |found| found.cause() != Cause::Compression);
            let resized = !parts.map(|part| part.data.len()).same();
            // Whatever the finding was, it is why the part's compressed bytes have another length.
            found.iter_mut().filter(|found| resized && found.is_root()).take(1).for_each(|found| found.shifts = true);
            let evidence = Evidence { containers: self, pair: Some(pair), content };
            let fields = parts.with(self.files, |part, file| part.all_fields(file.bytes));
            let mut unsettled =
                fields::compare(&evidence, &site, fields.as_ref().map(|fields| &fields[..]), &mut found);
            crowd.take_like(&mut found, &mut unsettled);
            waiting.append(&mut unsettled);
            if content.is_some() || parts.a.name != parts.b.name {
                changed.insert(pair.a);
            }
            findings.append(&mut found);
        }
        crowd.finish(findings, &mut waiting);
        let evidence = Evidence { containers: self, pair: None, content: None };
        let mut own = Vec::new();
        waiting.extend(fields::compare(&evidence, self.site, self.layouts.map(|layout| &layout.fields[..]), &mut own));
        findings.append(&mut own);
        for &pair in pairs.iter().take(2) {
            self.member_index(pair, &changed, findings, &mut waiting);
        }
        fields::settle(waiting, findings);
    }

    /// An archive's index follows from its members if it says the same about every member that did not change.
    fn member_index(
        &self,
        pair: Both<usize>,
        changed: &HashSet<usize>,
        findings: &mut Vec<RawDifference>,
        waiting: &mut Vec<RawDifference>,
    ) {
        let (parts, data) = (self.parts(pair), self.data(pair));
        let (PartKind::MemberIndex(a), PartKind::MemberIndex(b)) = (&parts.a.kind, &parts.b.kind) else { return };
        if data.bytes().same() {
            return;
        }
        let as_in_a = Both::new(
            a.iter()
                .map(|(name, part)| {
                    (&self.files.a.bytes[name.clone()], self.pairing.partners.a[*part].and(Some(*part)))
                })
                .collect(),
            b.iter().map(|(name, part)| (&self.files.b.bytes[name.clone()], self.pairing.partners.b[*part])).collect(),
        );
        let unchanged = |entries: Vec<(&'a [u8], Option<usize>)>| {
            entries.into_iter().filter(|(_, part)| part.is_some_and(|part| !changed.contains(&part)))
        };
        let site = self.location_of(pair.map(Some));
        if same_items(as_in_a.map(unchanged)) {
            let values = data.hex(&crate::align::differing_core(data.bytes()));
            waiting.push(RawDifference::new(Cause::Offset, &site, "The index follows the members.", values));
        } else {
            findings.extend(leaf(self.context, &site, data));
        }
    }
}
