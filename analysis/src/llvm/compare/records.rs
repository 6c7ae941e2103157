//! Two modules as records. Records number types, values and metadata, so other operands may be a change or only
//! another numbering; what cannot be told apart here is `content`.

use samebits_model::difference::{Cause, Impact, Value};
use samebits_model::section::{Place, PlaceKind};
use samebits_model::text::{escape, unescape};

use super::{spelling, strings};
use crate::align::names::Pairing;
use crate::align::order::{reordering, same_items};
use crate::align::records::pair_in_sequence;
use crate::both::Both;
use crate::cause::readable_name;
use crate::compare::Context;
use crate::finding::{Location, RawDifference, first_root, tally};
use crate::llvm::bitcode::{Group, Module, Record, names};

const MOST_SHOWN_OPERANDS: usize = 24;

type Groups<'g, 'a> = Both<Option<&'g Group<'a>>>;

/// For modules whose text is equal, or cannot be had.
pub fn compare(context: &Context, site: &Location, modules: Both<&Module>) -> Vec<RawDifference> {
    let groups = modules.map(|module| &module.groups[..]);
    let pairing = pair(groups);
    let symbols = pairing.pairs().filter(|pair| groups.a[pair.a].place.kind == PlaceKind::Symbol);
    let order = reordering(symbols).map(|order| {
        let values = groups.at(order.first.map(|first| first[0])).map(|group| Value::from(&*group.place.name));
        let site = site.field("order").touching(Impact::Code);
        // Bodies name symbols by number, so without the text this may as well be two calls that were swapped.
        RawDifference::new(
            Cause::Content,
            &site,
            "The symbols are in another order, which may change what the code calls.",
            values,
        )
        .counting(order.moved)
    });
    let mut findings = Vec::from_iter(order);
    let (computed, own): (Vec<_>, Vec<_>) = differing(groups, &pairing).partition(|&groups| is_computed(groups));
    for groups in own {
        findings.extend(explain(context, &location_of(site, groups), groups));
    }
    for groups in computed {
        match first_root(&findings, |_| true) {
            Some(root) => findings.push(follower(site, groups).following(Some(root))),
            None => findings.extend(explain(context, &location_of(site, groups), groups)),
        }
    }
    findings
}

/// The LLVM that wrote a module is not in its text, and another one numbers the same module in another way.
pub fn producer(context: &Context, site: &Location, modules: Both<&Module>) -> Vec<RawDifference> {
    let groups = modules.map(|module| &module.groups[..]);
    let producers =
        differing(groups, &pair(groups)).filter(|&found| is_named(found, PlaceKind::Field, names::PRODUCER));
    producers.flat_map(|groups| explain(context, &location_of(site, groups), groups)).collect()
}

/// Adds what the text does not show to `findings`, which holds a root.
pub fn add_unprinted(site: &Location, modules: Both<&Module>, findings: &mut Vec<RawDifference>) {
    let groups = modules.map(|module| &module.groups[..]);
    let root = first_root(findings, |_| true);
    let use_list_order = |groups: Groups| {
        let records = of_blocks(groups, |block| block == names::USE_LIST);
        (!records.same()).then(|| spelling::use_list_order(&location_of(site, groups), first_change(records.slices())))
    };
    let (mut unprinted, mut reencoded) = (Vec::new(), Vec::new());
    for groups in differing(groups, &pair(groups)) {
        if is_computed(groups) {
            unprinted.push(follower(site, groups).following(root));
        } else {
            unprinted.extend(use_list_order(groups).map(|found| spelling::unless_uses_changed(found, findings)));
            reencoded.extend(groups.first().filter(|group| group.place.kind != PlaceKind::Field).and(Some(groups)));
        }
    }
    if let Some(&first) = reencoded.first() {
        let summary = "Records hold the changes in the text, or are numbered anew after them.";
        let values = first_change(of_blocks(first, |_| true).slices());
        let found = RawDifference::new(Cause::Offset, &site.field("records"), summary, values);
        unprinted.push(found.counting(reencoded.len()).following(root));
    }
    findings.append(&mut unprinted);
}

fn pair(groups: Both<&[Group]>) -> Pairing {
    let mut pairing = Pairing::new(groups.map(<[_]>::len));
    pairing.pair_by(groups, |group| Some(&group.place));
    pairing
}

fn differing<'g, 'a>(
    groups: Both<&'g [Group<'a>]>,
    pairing: &Pairing,
) -> impl Iterator<Item = Groups<'g, 'a>> + use<'g, 'a> {
    let entries = pairing.entries().into_iter().map(move |entry| groups.with(entry, |all, index| Some(&all[index?])));
    entries.filter(|groups| !groups.complete().is_some_and(|both| both.a.has_the_records_of(both.b)))
}

/// What LLVM's writer computes from the rest of the module.
fn is_computed(groups: Groups) -> bool {
    const SUMMARIES: [u32; 2] = [20, 24];
    let tables = [names::VALUE_SYMTAB, names::SYMTAB, names::STRTAB].into_iter().chain(SUMMARIES);
    groups.complete().is_some()
        && (is_named(groups, PlaceKind::Field, names::MODULE_HASH)
            || tables.into_iter().any(|id| is_named(groups, PlaceKind::Section, &names::block(id))))
}

fn is_named(groups: Groups, kind: PlaceKind, name: &str) -> bool {
    groups.first().is_some_and(|group| group.place.kind == kind && group.place.name == name)
}

fn follower(site: &Location, groups: Groups) -> RawDifference {
    let cause = if is_named(groups, PlaceKind::Field, names::MODULE_HASH) { Cause::Checksum } else { Cause::Offset };
    let values = first_change(of_blocks(groups, |_| true).slices());
    RawDifference::new(cause, &location_of(site, groups), "It is computed from the module.", values)
}

fn location_of(site: &Location, groups: Groups) -> Location {
    let Some(Group { place, .. }) = groups.first() else { return site.clone() };
    match place.kind {
        PlaceKind::Symbol => {
            site.inside(Place { name: readable_name(&unescape(&place.name)), ..place.clone() }).touching(Impact::Code)
        }
        PlaceKind::Field if !place.name.starts_with("target") && place.name != "module asm" => site.field(&place.name),
        _ if is_computed(groups) => site.inside(place.clone()).touching(Impact::Metadata),
        _ => site.inside(place.clone()).touching(Impact::Code),
    }
}

fn explain(context: &Context, site: &Location, groups: Groups) -> Vec<RawDifference> {
    let all = of_blocks(groups, |_| true);
    let Some(both) = groups.complete() else {
        let summary = format!("Only side {} has it.", if groups.a.is_some() { 'A' } else { 'B' });
        let is_order = is_named(groups, PlaceKind::Section, &names::block(names::USE_LIST));
        let values = first_change(all.slices());
        return vec![if is_order {
            spelling::use_list_order(site, values)
        } else {
            RawDifference::new(Cause::Content, site, summary, values)
        }];
    };
    let texts = both.map(Group::text);
    match (both.a.place.kind, &*both.a.place.name) {
        (PlaceKind::Field, names::MODULE_HASH) => {
            vec![RawDifference::new(Cause::Checksum, site, "The module's hash differs.", first_change(all.slices()))]
        }
        (PlaceKind::Field, name) if !texts.same() => {
            let otherwise = match name {
                names::PRODUCER => Cause::ToolchainVersion,
                names::SOURCE_FILENAME => Cause::Path,
                _ => Cause::Code,
            };
            strings::explain(context, site, texts.slices(), otherwise)
        }
        _ => {
            let mut findings = body(context, site, groups);
            if findings.is_empty() {
                findings.push(RawDifference::new(
                    Cause::Content,
                    site,
                    "The records differ.",
                    first_change(all.slices()),
                ));
            }
            findings
        }
    }
}

fn body(context: &Context, site: &Location, groups: Groups) -> Vec<RawDifference> {
    let mut findings = Vec::new();
    let mut rest = of_blocks(groups, |block| !matches!(block, names::USE_LIST | names::VALUE_SYMTAB));
    let strings = Both::new(&mut rest.a, &mut rest.b).map(|records| {
        let tables = records.extract_if(.., |record| record.strings().is_some());
        tables.flat_map(|record| record.strings().unwrap_or_default()).collect::<Vec<_>>()
    });
    let rest = rest.slices();
    if !rest.same() {
        let are_phis_moved = rest.a.len() == rest.b.len()
            && rest.a.iter().zip(rest.b).all(|(a, b)| a == b || has_same_pairs(Both::new(a, b)));
        let (cause, summary) = match are_phis_moved {
            true => (Cause::Ordering, "A phi has the same pairs in another order."),
            false => (Cause::Content, "The records differ."),
        };
        findings.push(RawDifference::new(cause, site, summary, first_change(rest)));
    }
    let site = &site.clone().touching(Impact::Metadata);
    if !strings.same() {
        let strings = strings.slices();
        for pair in pair_in_sequence(strings).pairs() {
            let found = strings::explain(context, site, strings.at(pair).map(|string| *string), Cause::Content);
            found.into_iter().for_each(|found| tally(&mut findings, found));
        }
    }
    let use_lists = of_blocks(groups, |block| block == names::USE_LIST);
    if rest.same() && !use_lists.same() {
        findings.push(spelling::use_list_order(site, first_change(use_lists.slices())));
    }
    if rest.same() && groups.all(|group| group.is_some_and(Group::has_body)) {
        findings.extend(local_names(context, site, of_blocks(groups, |block| block == names::VALUE_SYMTAB)));
    }
    findings
}

/// A function's table of names is written in the order of a hash table.
fn local_names(context: &Context, site: &Location, mut tables: Both<Vec<Record>>) -> Option<RawDifference> {
    let as_written = (!tables.same()).then(|| first_change(tables.slices()))?;
    tables.a.sort();
    tables.b.sort();
    let index = tables.a.iter().zip(&tables.b).take_while(|(a, b)| a == b).count();
    let names = tables.slices().map(|table| table.get(index).map(|record| record.text(1)).unwrap_or_default());
    let moved =
        || RawDifference::new(Cause::Ordering, site, "The same names are in another order.", as_written.clone());
    let renamed = || RawDifference::new(Cause::Naming, site, "Only names differ.", as_written.clone());
    Some(if tables.same() { moved() } else { strings::label(context, site, names.slices()).unwrap_or_else(renamed) })
}

/// A phi holds its type, pairs of a value and a block, and perhaps flags.
fn has_same_pairs(records: Both<&Record>) -> bool {
    let parts = records.map(|record| {
        let (kind, rest) =
            record.operands.split_first().filter(|_| (record.block, record.code) == (names::FUNCTION, names::PHI))?;
        let (pairs, flags) = rest.as_chunks::<2>();
        Some(((kind, flags), pairs))
    });
    parts.complete().is_some_and(|parts| parts.a.0 == parts.b.0 && same_items(parts.map(|(_, pairs)| pairs.iter())))
}

fn of_blocks<'a>(groups: Groups<'_, 'a>, is_wanted: impl Fn(u32) -> bool) -> Both<Vec<Record<'a>>> {
    groups.map(|group| group.iter().flat_map(|group| group.records(&is_wanted)).collect())
}

/// Offsets count records.
fn first_change(records: Both<&[Record]>) -> Both<Value> {
    let index = records.a.iter().zip(records.b).take_while(|(a, b)| a == b).count();
    let found = records.map(|records| records.get(index));
    let skipped = found.complete().map_or(Both::new(0, 0), |found| {
        let operands = found.a.operands.iter().zip(&found.b.operands).take_while(|(a, b)| a == b).count();
        Both::new(operands, crate::align::common_prefix(found.a.blob, found.b.blob))
    });
    let [operands, bytes] = [skipped.a, skipped.b].map(|count| count.saturating_sub(MOST_SHOWN_OPERANDS / 2));
    let text = |record: &Record| {
        let shown = record.operands.iter().enumerate().skip(operands).take(MOST_SHOWN_OPERANDS);
        let shown: String = shown.map(|(number, operand)| format!(" op{number}={operand}")).collect();
        let blob: Vec<_> = record.blob.iter().skip(bytes).take(2 * MOST_SHOWN_OPERANDS).copied().collect();
        format!("<{}{shown}/>{}", names::record(record.block, record.code), escape(&blob))
    };
    found.map(|record| Value { text: record.map(text), offset: index as u64, ..Value::default() })
}
