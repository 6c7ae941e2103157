//! Lines up data that have no symbols: literals, constants, jump tables and exception tables.
//!
//! A linker merges and reorders these, which no alignment of bytes can follow. But each begins where something refers
//! to it. Such an address is an anchor, and the same instruction in both programs ties an anchor of A to one of B.

use std::ops::Range;

use foldhash::HashMap;
use rayon::prelude::*;

use super::image::{Image, is_plain_text, literal_length};
use super::spans::{Kind, Matching, Span, pieces};
use super::{code, frames};
use crate::align::bytes::stretches;
use crate::align::names::Pairing;
use crate::align::order::{Reordering, reordering};
use crate::align::records::pair_in_table;
use crate::both::{Both, Ranges};
use crate::compare::container::Containers;
use crate::format::PartKind;

const LONGEST_SEARCHED: usize = 4 << 20;

#[derive(Default)]
struct Anchors {
    all: Both<Vec<u64>>,
    ties: Vec<Both<u64>>,
}

/// The matchings, with those of loaded data made anew. `None` for object files, whose code names no addresses, and where
/// no reference has changed, since then no anchor has moved.
pub fn line_up(
    containers: &Containers,
    images: Both<&Image>,
    symbols: &Pairing,
    pairs: &[Both<usize>],
    mut matchings: Vec<Option<Matching>>,
) -> Option<Vec<Option<Matching>>> {
    let has_new_references = |&pair: &Both<usize>| {
        matches!(containers.parts(pair).a.kind, PartKind::Code | PartKind::Frames | PartKind::Relocations(_))
            && !containers.is_unchanged(pair)
    };
    if images.any(|image| image.program.is_object) || !pairs.iter().any(has_new_references) {
        return None;
    }
    let anchors = Anchors::find(containers, images, symbols, pairs);
    for (&pair, matching) in pairs.iter().zip(&mut matchings) {
        let is_constant = |name: &[u8]| {
            name.ends_with(b"except_table")
                || [&b".rodata"[..], b".rdata", b"__const"].iter().any(|end| name.ends_with(end))
        };
        if let Some(matching) = matching.as_mut().filter(|_| is_constant(&containers.parts(pair).a.name)) {
            *matching = anchors.line_up(images, symbols, pair, matching);
        }
    }
    Some(matchings)
}

impl Anchors {
    fn find(containers: &Containers, images: Both<&Image>, symbols: &Pairing, pairs: &[Both<usize>]) -> Self {
        let (mut anchors, mut moved_functions) = (Self::default(), HashMap::default());
        for &pair in
            pairs.iter().filter(|&&pair| containers.parts(pair).all(|part| matches!(part.kind, PartKind::Code)))
        {
            let functions = symbol_pieces(images, symbols, pair, true);
            let of_b: HashMap<_, _> = functions.b.into_iter().collect();
            let paired = functions
                .a
                .into_iter()
                .filter_map(|(symbol, a)| Some(Both::new(a, of_b.get(&symbols.partners.a[symbol]?)?.clone())));
            let paired: Vec<Ranges> = paired.collect();
            let start = |at: &Ranges| (images.a.address(pair.a, at.a.start), images.b.address(pair.b, at.b.start));
            moved_functions.extend(paired.iter().map(start));
            let referred = |at: &Ranges| {
                Both::new(
                    code::referring(images.a, pair.a, at.a.clone()),
                    code::referring(images.b, pair.b, at.b.clone()),
                )
            };
            for references in paired.par_iter().map(referred).collect::<Vec<_>>() {
                anchors.add(
                    references
                        .map(|found| found.into_iter().map(|(offset, address)| (offset as u64, address)).collect()),
                );
            }
        }
        for &pair in pairs {
            match containers.parts(pair).a.kind {
                PartKind::Frames => {
                    let mut tables = images.with(pair, frames::exception_tables);
                    tables
                        .a
                        .iter_mut()
                        .for_each(|(start, _)| *start = moved_functions.get(start).copied().unwrap_or(0));
                    anchors.add(tables);
                }
                PartKind::Relocations(_) => {
                    let targets = images.with(pair, targets_of);
                    anchors.all.a.extend(targets.a);
                    anchors.all.b.extend(targets.b);
                }
                _ => {}
            }
        }
        for all in [&mut anchors.all.a, &mut anchors.all.b] {
            all.sort_unstable();
            all.dedup();
        }
        anchors
    }

    /// Each address comes after a key, which ties it to the other side's.
    fn add(&mut self, mut keyed: Both<Vec<(u64, u64)>>) {
        keyed.b.sort_unstable();
        for &(key, a) in &keyed.a {
            let partner = keyed.b.binary_search_by_key(&key, |(key, _)| *key);
            self.ties.extend(partner.map(|index| Both::new(a, keyed.b[index].1)));
        }
        self.all.a.extend(keyed.a.iter().map(|(_, address)| address));
        self.all.b.extend(keyed.b.iter().map(|(_, address)| address));
    }

    /// What `old` says of symbols stands.
    fn line_up(&self, images: Both<&Image>, symbols: &Pairing, pair: Both<usize>, old: &Matching) -> Matching {
        let (bytes, bases) = (
            images.with(pair, |image, part| image.side(part).bytes),
            images.with(pair, |image, part| image.address(part, 0)),
        );
        let named = symbol_pieces(images, symbols, pair, false)
            .map(|pieces| Vec::from_iter(pieces.into_iter().map(|(_, range)| range)));
        let items =
            Both::new(cut(bytes.a, bases.a, &self.all.a, &named.a), cut(bytes.b, bases.b, &self.all.b, &named.b));
        let contents = bytes.with(items.slices(), |bytes, items| {
            Vec::from_iter(items.iter().map(|item| without_padding(&bytes[item.clone()])))
        });
        let item_at =
            |items: &[Range<usize>], offset: u64| items.binary_search_by_key(&offset, |item| item.start as u64).ok();
        let ties = self
            .ties
            .iter()
            .filter_map(|tie| items.slices().with(tie.with(bases, u64::wrapping_sub), item_at).complete());
        let pairing = pair_items(
            contents.slices(),
            &ties.collect::<Vec<_>>(),
            |a| literal_length(&bytes.a[items.a[a].clone()]).is_some(),
            |b| literal_length(&bytes.b[items.b[b].clone()]).is_some(),
        );

        let in_symbol = |offset: usize| {
            named.a.get(named.a.partition_point(|range| range.end <= offset)).is_some_and(|range| range.start <= offset)
        };
        let mut matching = Matching {
            spans: old.spans.iter().filter(|span| matches!(span.kind, Kind::Symbol(..))).cloned().collect(),
            segments: old.segments.iter().filter(|segment| in_symbol(segment.a.start)).cloned().collect(),
            moved: old.moved.clone().filter(|(span, _)| matches!(span.kind, Kind::Symbol(..))),
            padding: None,
        };
        let span = |entry: Both<Option<usize>>| {
            let whole = items.slices().with(entry, |items, index| index.map_or(0..0, |index| items[index].clone()));
            let is_text = bytes.slice(&whole).map(without_padding).all(|item| item.is_empty() || is_plain_text(item));
            // Zeros at the end may be padding, or the top of a number.
            let shared = whole.a.len().min(whole.b.len());
            let at = whole.with(bytes, |item, bytes| {
                let length = without_padding(&bytes[item.clone()]).len();
                item.start..item.start + if is_text { item.len().min(length + 1) } else { length.max(shared) }
            });
            let in_step = at.lengths().same().then(|| vec![bytes.slice(&at).whole()]);
            let kind = if is_text {
                Kind::String
            } else {
                Kind::Bytes(in_step.unwrap_or_else(|| stretches(bytes.slice(&at))))
            };
            Span { at, kind }
        };
        for entry in pairing.entries() {
            let span = span(entry);
            matching.segments.extend(entry.complete().map(|_| span.at.clone()));
            // One linker's input may share a constant that the other's has twice.
            let is_shared = entry.complete().is_none() && is_in_other(bytes, &span.at);
            // Only one side may have cut a literal in two, for another that is its tail.
            let literals =
                bytes.with(span.at.starts(), |bytes, start| Some(&bytes[start..][..literal_length(&bytes[start..])?]));
            let is_same_literal = entry.complete().is_some() && literals.a.is_some() && literals.same();
            if !bytes.slice(&span.at).map(without_padding).same() && !is_shared && !is_same_literal {
                matching.spans.push(span);
            }
        }
        let equal = pairing.pairs().filter(|&pair| contents.slices().at(pair).same() && !contents.a[pair.a].is_empty());
        if let Some(Reordering { moved, first }) = reordering(equal) {
            matching.moved.get_or_insert((span(first.map(|first| Some(first[0]))), moved));
        }
        matching
    }
}

/// Where pointers lead. A small number after a pointer may be a length, and then something else begins after the slice.
fn targets_of(image: &Image, table: usize) -> Vec<u64> {
    const LONGEST_SLICE: u64 = 4096;
    let ends = image.relocations(table).iter().filter_map(|relocation| {
        let target = image.patch_of(relocation).target?;
        let (place, width) = (image.position(image.place_of(relocation))?, image.program.width);
        let length = image.program.endian.read_at(image.side(place.part).bytes, place.offset + width, width);
        let start = image.position(target)?;
        let rest = image.side(start.part).bytes.get(start.offset..)?;
        let slice =
            length.filter(|length| *length <= LONGEST_SLICE).and_then(|length| rest.split_at_checked(length as usize));
        let next = slice
            .filter(|(text, _)| is_plain_text(text))
            .map(|(text, after)| text.len() + after.iter().take(16).take_while(|byte| **byte == 0).count());
        Some([target, target.saturating_add(next.unwrap_or(0) as u64)])
    });
    ends.flatten().collect()
}

fn symbol_pieces(
    images: Both<&Image>,
    symbols: &Pairing,
    pair: Both<usize>,
    is_code: bool,
) -> Both<Vec<super::spans::Piece>> {
    let sides = images.with(pair, |image, part| (image, part));
    sides.with(symbols.partners.slices(), |(image, part), partners| {
        pieces(image, part, image.side(part).bytes.len(), partners, is_code)
    })
}

/// Equal contents count for more than a tie, so code that now refers to another constant still shows as code.
fn pair_items(
    contents: Both<&[&[u8]]>,
    ties: &[Both<usize>],
    is_text_a: impl Fn(usize) -> bool,
    is_text_b: impl Fn(usize) -> bool,
) -> Pairing {
    let mut pairing = Pairing::new(contents.map(<[_]>::len));
    let pair_free = |pairing: &mut Pairing, pair: Both<usize>| {
        if pairing.partners.slices().at(pair).all(Option::is_none) {
            pairing.pair(pair);
        }
    };
    ties.iter().filter(|&&tie| contents.at(tie).same()).for_each(|&tie| pair_free(&mut pairing, tie));
    // A jump table's bytes depend on where it lies, so they equal another's only by chance.
    let are_tables = |tie: &&Both<usize>| {
        !is_text_a(tie.a)
            && !is_text_b(tie.b)
            && contents.a[tie.a].len() > 8
            && contents.at(**tie).map(|item| item.len().div_ceil(4)).same()
    };
    ties.iter().filter(are_tables).for_each(|&tie| pair_free(&mut pairing, tie));
    pairing.pair_by(contents, |content| Some(*content));
    ties.iter().for_each(|&tie| pair_free(&mut pairing, tie));

    let left = pairing.unpaired();
    let texts = Both::new(
        Vec::from_iter(left.a.into_iter().filter(|&a| is_text_a(a))),
        Vec::from_iter(left.b.into_iter().filter(|&b| is_text_b(b))),
    );
    let strings =
        contents.with(texts.slices(), |contents, texts| Vec::from_iter(texts.iter().map(|&index| contents[index])));
    pair_in_table(strings.slices()).pairs().for_each(|pair| pairing.pair(texts.slices().at(pair).map(|index| *index)));
    pairing
}

/// The items between the symbols, each with the zeros after it.
fn cut(bytes: &[u8], base: u64, anchors: &[u64], named: &[Range<usize>]) -> Vec<Range<usize>> {
    let mut items = Vec::new();
    let starts = [0].into_iter().chain(named.iter().map(|range| range.end));
    for (mut at, end) in starts.zip(named.iter().map(|range| range.start).chain([bytes.len()])) {
        let next_anchor = |offset: usize| {
            let next = anchors.get(anchors.partition_point(|&anchor| anchor < base.saturating_add(offset as u64)));
            next.map_or(end, |anchor| (anchor - base).min(end as u64) as usize)
        };
        while at < end {
            let (stop, is_padding) = (next_anchor(at + 1), next_anchor(at) != at && bytes[at] == 0);
            let is_text_after = |length: &usize| {
                let next = at + length + bytes[at + length..stop].iter().take_while(|byte| **byte == 0).count();
                next == stop || literal_length(&bytes[next..end]).is_some_and(|length| length > 2)
            };
            let length = literal_length(&bytes[at..stop]).filter(is_text_after).or(is_padding.then_some(0));
            let next = length.map_or(stop, |length| {
                let rest = &bytes[at + length..next_anchor((at + length).max(at + 1))];
                at + length + rest.iter().take_while(|byte| **byte == 0).count()
            });
            items.extend((!is_padding).then_some(at..next));
            at = next;
        }
    }
    items
}

fn without_padding(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

/// For an item that one side lacks.
fn is_in_other(bytes: Both<&[u8]>, at: &Ranges) -> bool {
    let (item, other) =
        if at.b.is_empty() { (&bytes.a[at.a.clone()], bytes.b) } else { (&bytes.b[at.b.clone()], bytes.a) };
    other.len() <= LONGEST_SEARCHED && memchr::memmem::find(other, item).is_some()
}
