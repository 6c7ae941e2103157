//! Symbol tables. An entry's name, address and size follow from the strings and the part that they point into.

use samebits_model::difference::Cause;
use samebits_model::section::{Place, PlaceKind};

use super::image::Image;
use super::{Outcome, Programs};
use crate::align::names::Pairing;
use crate::align::order::reordering;
use crate::both::{Both, Ranges};
use crate::cause::{self, name_skeleton, timestamp};
use crate::compare::container::Containers;
use crate::compare::records;
use crate::finding::{RawDifference, tally};
use crate::format::Symbol;

/// Pairs the symbols of each table with those of its partner.
pub fn pair(containers: &Containers, images: Both<&Image>) -> Pairing {
    let symbols = images.map_in_parallel(Image::symbols);
    let mut pairing = Pairing::new(symbols.map(|symbols| symbols.all.len()));
    for (&table, range) in &symbols.a.tables {
        let partner = containers.pairing.partners.a[table].and_then(|partner| symbols.b.tables.get(&partner));
        let Some(partner) = partner else { continue };
        let starts = Both::new(range.start, partner.start);
        let entries = Both::new(&symbols.a.all[range.clone()], &symbols.b.all[partner.clone()]);
        for pair in pair_table(containers, entries).pairs() {
            pairing.pair(pair.with(starts, |index, start| start + index));
        }
    }
    pairing
}

fn pair_table(containers: &Containers, symbols: Both<&[Symbol]>) -> Pairing {
    let files = containers.files.bytes();
    // Each symbol's name, and its part as B numbers it.
    let a = |index: usize| {
        let symbol = &symbols.a[index];
        (&files.a[symbol.name.clone()], symbol.part.and_then(|part| containers.pairing.partners.a[part]), symbol)
    };
    let b = |index: usize| (&files.b[symbols.b[index].name.clone()], symbols.b[index].part, &symbols.b[index]);
    type Entry<'a> = (&'a [u8], Option<usize>, &'a Symbol);
    fn by<'a, K: std::hash::Hash + Eq>(
        pairing: &mut Pairing,
        sides: (&dyn Fn(usize) -> Entry<'a>, &dyn Fn(usize) -> Entry<'a>),
        key: impl Fn(Entry<'a>) -> Option<K>,
    ) {
        pairing.pair_by_keys(|index| key(sides.0(index)), |index| key(sides.1(index)));
    }

    // Many source files may each have a static of one name.
    let sources = symbols.with(files, source_files);
    let key_a = |index: usize| (a(index).0, a(index).1, symbols.a[index].size, sources.a[index]);
    let key_b = |index: usize| (b(index).0, b(index).1, symbols.b[index].size, sources.b[index]);
    let mut pairing = Pairing::new(symbols.map(<[_]>::len));
    for index in (0..symbols.a.len().min(symbols.b.len())).filter(|&index| key_a(index) == key_b(index)) {
        pairing.pair(Both::new(index, index));
    }
    pairing.pair_by_keys(|index| Some(key_a(index)), |index| Some(key_b(index)));
    by(&mut pairing, (&a, &b), |(name, part, symbol)| Some((name, part, symbol.size)));
    by(&mut pairing, (&a, &b), |(name, part, _)| Some((name, part)));
    by(&mut pairing, (&a, &b), |(name, ..)| Some(name).filter(|name| !name.is_empty()));
    by(&mut pairing, (&a, &b), |(name, part, symbol)| {
        Some((name_skeleton(name), part, symbol.attributes, symbol.size))
    });
    by(&mut pairing, (&a, &b), |(name, part, symbol)| Some((name_skeleton(name), part, symbol.attributes)));
    by(&mut pairing, (&a, &b), |(_, part, symbol)| Some((part, symbol.attributes, symbol.value, symbol.size)));
    // Mach-O names each object file in a symbol whose value is the file's time.
    by(&mut pairing, (&a, &b), |(_, part, symbol)| (part.is_none() && symbol.value != 0).then_some(symbol.attributes));
    pairing
}

/// For each symbol, the last one before it that lies in no part. In ELF, that names a local symbol's source file.
fn source_files<'a>(symbols: &[Symbol], file: &'a [u8]) -> Vec<&'a [u8]> {
    let note = |source: &mut &'a [u8], symbol: &Symbol| {
        if symbol.part.is_none() {
            *source = &file[symbol.name.clone()];
        }
        Some(*source)
    };
    symbols.iter().scan(&file[..0], note).collect()
}

pub fn compare(programs: &Programs, table: Both<usize>) -> Outcome {
    let (site, sides) = (programs.site(table), programs.sides(table));
    let all = programs.images.map(|image| &image.symbols().all[..]);
    let ranges =
        programs.images.with(table, |image, table| image.symbols().tables.get(&table).cloned().unwrap_or(0..0));
    let of_a = ranges.a.clone().map(|a| Both::new(Some(a), programs.symbols.partners.a[a]));
    let only_b =
        ranges.b.clone().filter(|&b| programs.symbols.partners.b[b].is_none()).map(|b| Both::new(None, Some(b)));

    let mut outcome = Outcome::default();
    let mut shifted: Option<(Ranges, Option<usize>, usize)> = None;
    for entry in of_a.chain(only_b) {
        let symbols = all.with(entry, |all, index| Some(&all[index?]));
        let at = symbols.map(|symbol| symbol.map_or(0..0, |symbol| symbol.entry.clone()));
        if sides.bytes().slice(&at).same() {
            continue;
        }
        if let Some(names) = symbols.map(|symbol| Some(symbol?.name.clone())).complete() {
            inline_names(programs, table, &names, &mut outcome);
        }
        match change(programs, symbols) {
            Some((cause, summary, texts)) => {
                let name = programs.images.with(entry, |image, index| Some(image.readable_name(index?))).first();
                let site = site.inside(Place::new(PlaceKind::Symbol, name.unwrap_or_default()));
                let entries = sides.slice(&at);
                let whole = entries.bytes().whole();
                let values = texts.map_or_else(|| entries.hex(&whole), |texts| entries.described(&whole, texts));
                outcome
                    .findings
                    .push(RawDifference::new(cause, &site, summary, values).shifting(cause != Cause::Timestamp));
            }
            None => shifted.get_or_insert((at, symbols.a.and_then(|symbol| symbol.part), 0)).2 += 1,
        }
    }
    if let Some((first, _, count)) = shifted {
        let summary = "The symbols' names, addresses or sizes follow from what they point to.";
        outcome.follow(RawDifference::new(Cause::Offset, &site, summary, sides.hex(&first)).counting(count), None);
    }

    let pairs = || ranges.a.clone().filter_map(|a| Some(Both::new(a, programs.symbols.partners.a[a]?)));
    // A table that is sorted by name or by hash is reordered by any new name.
    if let Some(order) = reordering(pairs()).filter(|_| has_same_names(programs, &ranges)) {
        let first = order.first.map(|first| first[0]);
        let names = programs.images.with(first, Image::readable_name);
        let values = sides.described(&all.at(first).map(|symbol| symbol.entry.clone()), names);
        outcome.findings.push(
            RawDifference::new(Cause::Ordering, &site, "The same symbols are in another order.", values)
                .counting(order.moved),
        );
    }
    outcome
}

/// A hash or version table follows if some symbol table has other names, or the same in another order.
pub fn index(programs: &Programs, pair: Both<usize>) -> Option<Outcome> {
    let names = programs.images.map(|image| (0..image.symbols().all.len()).map(|symbol| image.name(symbol)));
    (!names.a.eq(names.b)).then(|| programs.follower(pair, Cause::Offset, "The table is made from the symbols."))
}

fn has_same_names(programs: &Programs, ranges: &Ranges) -> bool {
    let keeps_name = |a: usize| {
        programs.symbols.partners.a[a].is_some_and(|b| programs.images.with(Both::new(a, b), Image::name).same())
    };
    ranges.lengths().same() && ranges.a.clone().all(keeps_name)
}

/// COFF keeps short names and file names in the table itself.
fn inline_names(programs: &Programs, table: Both<usize>, names: &Ranges, outcome: &mut Outcome) {
    let files = programs.containers.files;
    let is_inline = programs.containers.parts(table).with(names.starts(), |part, start| part.data.contains(&start));
    if is_inline.any(|is| is) {
        let found = records::string(programs.containers.context, &programs.site(table), files.slice(names));
        found.into_iter().for_each(|found| tally(&mut outcome.findings, found.shifting(true)));
    }
}

/// What differs in an entry that nothing else explains.
fn change(programs: &Programs, symbols: Both<Option<&Symbol>>) -> Option<(Cause, &'static str, Option<Both<String>>)> {
    let has_bytes = |image: &Image, symbol: &Symbol| {
        symbol.is_object && symbol.part.is_some_and(|part| !image.layout.parts[part].data.is_empty())
    };
    let Some(symbols) = symbols.complete() else {
        let is_reported =
            programs.images.with(symbols, |image, symbol| symbol.is_some_and(|symbol| has_bytes(image, symbol)));
        return (!is_reported.any(|is| is)).then_some((Cause::Content, "Only one side has this symbol.", None));
    };
    let values = symbols.map(|symbol| symbol.value);
    let partner = symbols.a.part.and_then(|part| programs.containers.pairing.partners.a[part]);
    let is_in_place = match symbols.a.part {
        Some(part) => {
            programs.map.takes_offset(part, values)
                || has_bytes(programs.images.a, symbols.a)
                || values.same()
                // Each object file has its own of these, so their names do not tell which is which.
                || programs.containers.files.a.bytes[symbols.a.name.clone()].starts_with(b"GCC_except_table")
                || is_at_border(programs, symbols)
        }
        None => values.same() || programs.map.same_thing(values).is_some(),
    };
    let times = values.map(|value| value as i64);
    if symbols.a.attributes != symbols.b.attributes || partner != symbols.b.part {
        Some((Cause::Content, "The symbol's type, binding or section differs.", None))
    } else if !is_in_place
        && symbols.a.part.is_none()
        && timestamp::are_build_times(times, programs.containers.context.clues)
    {
        Some((Cause::Timestamp, cause::summary(Cause::Timestamp), Some(times.map(timestamp::format))))
    } else if !is_in_place {
        Some((Cause::Content, "The symbol's value differs.", Some(values.map(|value| format!("{value:#x}")))))
    } else if symbols.a.size != symbols.b.size && !has_bytes(programs.images.a, symbols.a) {
        Some((
            Cause::Content,
            "The symbol's size differs.",
            Some(symbols.map(|symbol| symbol.size.unwrap_or(0).to_string())),
        ))
    } else {
        None
    }
}

/// A linker's markers, such as `_end`, may lie outside the section that they are filed under.
fn is_at_border(programs: &Programs, symbols: Both<&Symbol>) -> bool {
    let addresses =
        programs.images.with(symbols, |image, symbol| Some(image.address(symbol.part?, symbol.value as usize)));
    let is_past =
        |image: &Image, symbol: &Symbol| symbol.part.is_some_and(|part| symbol.value > image.size(part) as u64);
    let Both { a: is_outside, b: is_outside_in_b } = programs.images.with(symbols, is_past);
    // It marks where the section before ends, and the padding between the two comes and goes.
    if is_outside != is_outside_in_b && symbols.any(|symbol| symbol.value == 0) && !symbols.a.is_object {
        return true;
    }
    is_outside
        && addresses
            .complete()
            .is_some_and(|addresses| addresses.same() || programs.map.same_thing(addresses).is_some())
}
