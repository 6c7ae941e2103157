//! Relocations. In an object file a call's target is only here, so an entry that now names something else is a
//! change of code, though the code's bytes are equal.

use foldhash::HashMap;
use samebits_model::difference::{Cause, Impact};
use samebits_model::section::{Place, PlaceKind};

use super::image::{Image, Patch};
use super::{Changes, Outcome, Programs};
use crate::align::names::Pairing;
use crate::align::order::{reordering, same_items};
use crate::both::{Both, Ranges};
use crate::cause;
use crate::finding::{Location, RawDifference, tally};
use crate::format::{PartKind, Relocation};

/// Past this many changed entries, the symbol that each patches is not looked up.
const MOST_NAMED: usize = 200;

pub fn compare(programs: &Programs, table: Both<usize>, changes: &Changes) -> Outcome {
    let (site, sides) = (programs.site(table), programs.sides(table));
    let all = programs.images.with(table, Image::relocations);
    let pairing = pair_by_place(programs, all);

    let mut outcome = Outcome::default();
    let mut shifted: Option<(Ranges, usize)> = None;
    let mut changed = Vec::new();
    for entry in pairing.entries() {
        let entries = all.with(entry, |all, index| Some(&all[index?]));
        let at = entries.map(|entry| entry.map_or(0..0, |entry| entry.entry.clone()));
        if entries.complete().is_some_and(|entries| means_the_same(programs, entries)) {
            if !sides.bytes().slice(&at).same() {
                shifted.get_or_insert((at, 0)).1 += 1;
            }
            continue;
        }
        let places = programs.images.with(entries, |image, entry| image.position(image.place_of(entry?)));
        let symbols = programs.images.with(entries, |image, entry| image.patch_of(entry?).symbol);
        let targets = programs.images.with(entries, |image, entry| image.position(image.patch_of(entry?).target?));
        // The unwind and debug records of a function come and go with it.
        let is_record = location_of(programs, entries, false).impact == Impact::Metadata;
        match changes.at(places).or_else(|| changes.at(targets).filter(|_| is_record || entries.complete().is_none())) {
            Some(root) => {
                let finding =
                    RawDifference::new(Cause::Offset, &site, "The relocations follow what changed.", sides.hex(&at));
                tally(&mut outcome.findings, finding.following(Some(root)));
            }
            None if sides.bytes().slice(&at).same() && !is_other_import(programs, symbols) => {}
            None => changed.push((entries, at)),
        }
    }

    let are_permuted = changed.len() > 1 && are_permuted(programs, changed.iter().map(|(entries, _)| *entries));
    for (index, (entries, at)) in changed.into_iter().enumerate() {
        let site = location_of(programs, entries, index < MOST_NAMED);
        let (cause, summary) = match site.impact {
            Impact::Code => (Cause::Code, "A relocation refers to something else."),
            _ if are_permuted => (Cause::Ordering, "The same pointers are in another order."),
            _ => (Cause::Content, "A relocation refers to something else."),
        };
        let texts = programs.images.with(entries, |image, entry| {
            entry.map_or("no relocation".to_owned(), |entry| describe(image, entry, index < MOST_NAMED))
        });
        tally(&mut outcome.findings, RawDifference::new(cause, &site, summary, sides.described(&at, texts)));
    }
    let is_sorted = programs.images.with(all, |image, all| all.is_sorted_by_key(|entry| image.place_of(entry)));
    if let Some(order) = reordering(pairing.pairs()).filter(|_| shifted.is_none() && !is_sorted.all(|is| is)) {
        let first = all.with(order.first, |all, first| all[first[0]].entry.clone());
        let finding =
            RawDifference::new(Cause::Ordering, &site, "The same relocations are in another order.", sides.hex(&first));
        outcome.findings.push(finding.counting(order.moved));
    }
    if let Some((first, count)) = shifted {
        outcome.follow(
            RawDifference::new(Cause::Offset, &site, "The relocations have shifted.", sides.hex(&first))
                .counting(count),
            None,
        );
    }
    outcome
}

fn pair_by_place(programs: &Programs, all: Both<&[Relocation]>) -> Pairing {
    let images = programs.images;
    let mut pairing = Pairing::new(all.map(<[_]>::len));
    // A slot of the GOT is known by its symbol, wherever the linker put it.
    let import =
        |image: &'_ Image<'_>, entry: &Relocation| Some(image.name(image.import_at(image.place_of(entry))?).to_vec());
    pairing.pair_by_keys(|a| import(images.a, &all.a[a]), |b| import(images.b, &all.b[b]));

    let mut by_place: HashMap<u64, Vec<usize>> = HashMap::default();
    for &b in pairing.unpaired().b.iter().rev() {
        by_place.entry(images.b.place_of(&all.b[b])).or_default().push(b);
    }
    for a in pairing.unpaired().a {
        if let Some(b) = programs
            .map
            .addresses(images.a.place_of(&all.a[a]))
            .take(2)
            .find_map(|place| by_place.get_mut(&place)?.pop())
        {
            pairing.pair(Both::new(a, b));
        }
    }
    pairing
}

fn means_the_same(programs: &Programs, entries: Both<&Relocation>) -> bool {
    let patches = programs.images.with(entries, Image::patch_of);
    let same_symbol = patches.a.symbol.and_then(|symbol| programs.symbols.partners.a[symbol]) == patches.b.symbol
        && patches.map(|patch| patch.symbol.is_some()).same();
    let same_symbol = same_symbol && !is_other_import(programs, patches.map(|patch| patch.symbol));
    let is_named = patches.a.symbol.is_some_and(|symbol| !programs.images.a.name(symbol).is_empty());
    let same_addend = entries.a.addend == entries.b.addend;
    let same_target = patches.map(|patch| patch.target).complete().and_then(|targets| {
        match patches_program(programs.images.a, entries.a) {
            false => programs.map.same_thing(targets),
            true => programs.map.same_target(targets, programs.symbols),
        }
    });
    let is_nowhere = patches.a.target.and_then(|target| programs.images.a.position(target)).is_none();
    entries.a.kind == entries.b.kind
        && (same_symbol && same_addend && (is_named || is_nowhere)
            || same_target.is_some() && (same_symbol || patches.a.symbol.is_some()))
}

/// An undefined symbol is nothing but its name, so another name is another thing, unless a build made the name up.
fn is_other_import(programs: &Programs, symbols: Both<Option<usize>>) -> bool {
    symbols.complete().is_some_and(|symbols| {
        let names = programs.images.with(symbols, Image::name);
        let is_undefined = programs.images.a.symbols().all[symbols.a].part.is_none();
        let explained = || cause::text::explain(names, programs.containers.context.clues);
        is_undefined
            && !names.same()
            && explained().iter().any(|found| matches!(found.cause, Cause::Content | Cause::Ordering))
    })
}

fn patches_program(image: &Image, entry: &Relocation) -> bool {
    image
        .position(image.place_of(entry))
        .is_some_and(|position| matches!(image.layout.parts[position.part].kind, PartKind::Code | PartKind::Data))
}

fn are_permuted<'a>(programs: &Programs, entries: impl Iterator<Item = Both<Option<&'a Relocation>>> + Clone) -> bool {
    let meaning = |patch: Patch| patch.target.ok_or(patch.symbol);
    let a = entries.clone().filter_map(|entries| entries.a).map(|entry| {
        let Patch { target, symbol } = programs.images.a.patch_of(entry);
        let target = target.and_then(|target| programs.map.addresses(target).next());
        meaning(Patch { target, symbol: symbol.and_then(|symbol| programs.symbols.partners.a[symbol]) })
    });
    let b = entries.filter_map(|entries| entries.b).map(|entry| meaning(programs.images.b.patch_of(entry)));
    same_items(Both::new(a.collect::<Vec<_>>().into_iter(), b.collect::<Vec<_>>().into_iter()))
}

/// The section, and perhaps the symbol, that an entry patches.
fn location_of(programs: &Programs, entries: Both<Option<&Relocation>>, with_symbol: bool) -> Location {
    let positions = programs.images.with(entries, |image, entry| image.position(image.place_of(entry?)));
    let site = programs.containers.location_of(positions.map(|position| Some(position?.part)));
    let named = |image: &Image, position: Option<super::image::Position>| {
        let position = position.filter(|position| {
            with_symbol && matches!(image.layout.parts[position.part].kind, PartKind::Code | PartKind::Data)
        })?;
        Some(image.readable_name(image.symbol_at(position)?))
    };
    match programs.images.with(positions, named).first() {
        Some(name) => site.inside(Place::new(PlaceKind::Symbol, name)),
        None => site,
    }
}

fn describe(image: &Image, entry: &Relocation, with_symbol: bool) -> String {
    let Patch { target, symbol } = image.patch_of(entry);
    let named = symbol.filter(|&symbol| !image.name(symbol).is_empty());
    match named.or_else(|| image.symbol_at(image.position(target?).filter(|_| with_symbol)?)) {
        Some(symbol) => format!("type {} to {}", entry.kind, image.readable_name(symbol)),
        None => format!("type {} to {:#x}", entry.kind, entry.addend),
    }
}
