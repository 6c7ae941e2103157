//! Lines up two parts: symbols by name, strings by content, and the rest by its bytes.

use std::ops::Range;

use super::image::Image;
use crate::align::bytes::stretches;
use crate::align::differing_core;
use crate::align::names::Pairing;
use crate::align::order::{Reordering, reordering};
use crate::align::records::pair_in_table;
use crate::both::{Both, Ranges};
use crate::compare::binary::enclosing_strings;
use crate::compare::container::Containers;
use crate::compare::records;
use crate::format::PartKind;

/// Everything in two parts but their padding and their equal strings, which need no second look.
#[derive(Clone, Default)]
pub struct Matching {
    pub spans: Vec<Span>,
    /// Which bytes of A became which of B.
    pub segments: Vec<Ranges>,
    /// The first symbols or strings that are out of order, and how many are.
    pub moved: Option<(Span, usize)>,
    /// The first padding that differs.
    pub padding: Option<Ranges>,
}

/// Two corresponding things. Where one side lacks the thing, its range is empty.
#[derive(Clone)]
pub struct Span {
    pub at: Ranges,
    pub kind: Kind,
}

#[derive(Clone)]
pub enum Kind {
    Symbol(Both<Option<usize>>, Vec<Ranges>),
    String,
    /// With the stretches of [`stretches`], which count from the start of the span. Those of a symbol do too.
    Bytes(Vec<Ranges>),
}

/// `None` where the parts are equal, or are no plain run of code, data or strings.
pub fn line_up(
    containers: &Containers,
    images: Both<&Image>,
    symbols: &Pairing,
    pair: Both<usize>,
) -> Option<Matching> {
    let parts = containers.parts(pair);
    let is_plain =
        parts.all(|part| matches!(part.kind, PartKind::Code | PartKind::Data | PartKind::Metadata | PartKind::Strings));
    // Zeros that the loader makes or fills in have no bytes to differ, but their symbols can still move.
    let is_blank = || containers.is_unchanged(pair) && images.a.side(pair.a).bytes.iter().all(|byte| *byte == 0);
    let is_zeros = !symbols.partners.a.is_empty()
        && (parts.all(|part| part.data.is_empty()) || matches!(parts.a.kind, PartKind::Data) && is_blank());
    if !is_plain || containers.is_unchanged(pair) && !is_zeros || containers.context.is_out_of_time() {
        return None;
    }
    if !images.with(pair, |image, part| (image, part)).map_in_parallel(|(image, part)| image.is_open(part)).all(|is| is)
    {
        return None;
    }
    let bytes = images.with(pair, |image, part| image.side(part).bytes);
    let mut aligner = Aligner { bytes, is_code: matches!(parts.a.kind, PartKind::Code), matching: Matching::default() };
    match parts.a.kind {
        _ if is_zeros => aligner.matching.segments = zeros(images, symbols, pair),
        _ if bytes.same() => return None,
        PartKind::Strings => aligner.strings(&[bytes.whole()]),
        _ => aligner.symbols(images, symbols, pair),
    }
    Some(aligner.matching)
}

fn zeros(images: Both<&Image>, symbols: &Pairing, pair: Both<usize>) -> Vec<Ranges> {
    let all = images.map(|image| &image.symbols().all[..]);
    let paired = images.a.symbols().objects[pair.a].iter().filter_map(|&a| Some(Both::new(a, symbols.partners.a[a]?)));
    let extent = |symbol: &crate::format::Symbol| {
        symbol.value as usize..symbol.value.saturating_add(symbol.size.unwrap_or(0)) as usize
    };
    paired
        .map(|indices| all.at(indices))
        .filter(|found| found.b.part == Some(pair.b))
        .map(|found| found.map(extent))
        .collect()
}

struct Aligner<'a> {
    bytes: Both<&'a [u8]>,
    is_code: bool,
    matching: Matching,
}

/// A symbol with its bytes.
pub type Piece = (usize, Range<usize>);

impl Aligner<'_> {
    fn symbols(&mut self, images: Both<&Image>, symbols: &Pairing, pair: Both<usize>) {
        let pieces = Both::new(
            pieces(images.a, pair.a, self.bytes.a.len(), &symbols.partners.a, self.is_code),
            pieces(images.b, pair.b, self.bytes.b.len(), &symbols.partners.b, self.is_code),
        );
        let mut pairing = Pairing::new(pieces.as_ref().map(Vec::len));
        pairing.pair_by_keys(|a| symbols.partners.a[pieces.a[a].0], |b| Some(pieces.b[b].0));
        // Of two names for the same bytes, each side may have kept another.
        pairing.pair_by_keys(
            |a| Some(&self.bytes.a[pieces.a[a].1.clone()]),
            |b| Some(&self.bytes.b[pieces.b[b].1.clone()]),
        );

        let span_of = |entry: Both<Option<usize>>| {
            let found = pieces.slices().with(entry, |pieces, index| Some(pieces[index?].clone()));
            (
                found.as_ref().map(|piece| Some(piece.as_ref()?.0)),
                found.map(|piece| piece.map_or(0..0, |piece| piece.1)),
            )
        };
        for entry in pairing.entries() {
            let (symbols, at) = span_of(entry);
            self.symbol(symbols, at);
        }
        // A linker places a merged string by its hash, so a changed one may land anywhere.
        let is_changed_string = |pair: &Both<usize>| {
            let bytes = self.bytes.slice(&span_of(pair.map(Some)).1);
            !self.is_code && !bytes.same() && bytes.all(|bytes| bytes.strip_suffix(b"\0").is_some_and(records::is_text))
        };
        let placed = pairing.pairs().filter(|pair| !is_changed_string(pair));
        if let Some(Reordering { moved, first }) = reordering(placed) {
            let (symbols, at) = span_of(first.map(|first| Some(first[0])));
            self.matching.moved = Some((Span { at, kind: Kind::Symbol(symbols, Vec::new()) }, moved));
        }
        self.gaps(pieces.slices(), &pairing);
    }

    fn symbol(&mut self, symbols: Both<Option<usize>>, mut at: Ranges) {
        let shorter = at.a.len().min(at.b.len());
        if self.is_code && shorter > 0 && !at.lengths().same() {
            // Where a format gives no sizes, a function runs on through the padding after it.
            let excess = at.as_ref().map(|range| range.start + shorter..range.end);
            if self.bytes.slice(&excess).all(|excess| self.is_padding(excess)) {
                at = Ranges::between(at.starts(), excess.starts());
                self.matching.padding.get_or_insert(excess);
            }
        }
        let bytes = self.bytes.slice(&at);
        let in_one_piece = self.is_code || bytes.same() || symbols.complete().is_none();
        let stretches = if in_one_piece { vec![bytes.whole()] } else { stretches(bytes) };
        if symbols.complete().is_some() {
            self.matching.segments.extend(stretches.iter().map(|stretch| stretch.moved_by(at.starts())));
        }
        if !bytes.same() {
            self.matching.spans.push(Span { at, kind: Kind::Symbol(symbols, stretches) });
        }
    }

    /// Gap `n` lies before piece `n`. A gap goes with the one after the same symbol, or else before the same symbol.
    fn gaps(&mut self, pieces: Both<&[Piece]>, symbols: &Pairing) {
        let gaps = pieces.with(self.bytes, |pieces, bytes| {
            let starts = [0].into_iter().chain(pieces.iter().map(|(_, range)| range.end));
            let ends = pieces.iter().map(|(_, range)| range.start).chain([bytes.len()]);
            starts.zip(ends).map(|(start, end)| start..end).collect::<Vec<_>>()
        });
        let is_padding = gaps.slices().with(self.bytes, |gaps, bytes| {
            gaps.iter().map(|gap| !pieces.a.is_empty() && self.is_padding(&bytes[gap.clone()])).collect::<Vec<_>>()
        });
        let (partner, last) = (|piece: usize| symbols.partners.a.get(piece).copied().flatten(), pieces.map(<[_]>::len));
        let after_same = |gap: usize| if gap == 0 { Some(0) } else { Some(partner(gap - 1)? + 1) };
        let before_same = |gap: usize| if gap == last.a { Some(last.b) } else { partner(gap) };

        let mut pairing = Pairing::new(gaps.as_ref().map(Vec::len));
        let (full_a, full_b) =
            (|gap: usize| (!is_padding.a[gap]).then_some(gap), |gap: usize| (!is_padding.b[gap]).then_some(gap));
        pairing.pair_by_keys(|gap| after_same(full_a(gap)?), full_b);
        pairing.pair_by_keys(|gap| before_same(full_a(gap)?), full_b);
        pairing.pair_by_keys(|gap| full_a(gap).map(drop), |gap| full_b(gap).map(drop));
        pairing.pair_by_keys(after_same, Some);
        for entry in pairing.entries() {
            let at = gaps.slices().with(entry, |gaps, index| index.map_or(0..0, |index| gaps[index].clone()));
            let bytes = self.bytes.slice(&at);
            if bytes.same() {
                self.matching.segments.extend((!at.a.is_empty()).then_some(at));
            } else if is_padding.slices().with(entry, |is, index| index.is_none_or(|index| is[index])).all(|is| is) {
                self.matching.padding.get_or_insert(at);
            } else if !self.is_code && are_string_tables(bytes) {
                self.strings(&[at]);
            } else {
                self.nameless(at);
            }
        }
    }

    /// A linker that merges strings may put a changed one anywhere among other constants. That looks like a deletion
    /// and an insertion, so where several edits are text, their strings are paired as in a table.
    fn nameless(&mut self, at: Ranges) {
        let bytes = self.bytes.slice(&at);
        let mut stretches = stretches(bytes);
        let as_strings = |stretch: &Ranges| {
            let is_edit =
                !stretch.lengths().same() && bytes.slice(stretch).any(|edit| edit.iter().any(|&byte| byte != 0));
            let strings = is_edit.then(|| enclosing_strings(bytes, &bytes.whole(), stretch))??;
            // With their last NUL.
            Some(strings.with(bytes, |found, bytes| found.start..bytes.len().min(found.end + 1)).moved_by(at.starts()))
        };
        let mut pools: Vec<Ranges> = stretches.iter().filter_map(as_strings).collect();
        pools.dedup_by(|next, last| {
            let overlap = next.a.start < last.a.end || next.b.start < last.b.end;
            if overlap {
                *last = Ranges::between(last.starts(), last.ends().with(next.ends(), usize::max));
            }
            overlap
        });
        if !self.is_code && pools.len() > 1 {
            stretches.retain(|stretch| as_strings(stretch).is_none());
            self.strings(&pools);
        }
        self.matching.segments.extend(stretches.iter().map(|stretch| stretch.moved_by(at.starts())));
        self.matching.spans.push(Span { at, kind: Kind::Bytes(stretches) });
    }

    fn strings(&mut self, pools: &[Ranges]) {
        let within = Both::new(
            pools.iter().map(|pool| pool.a.clone()).collect(),
            pools.iter().map(|pool| pool.b.clone()).collect(),
        );
        let ranges = self.bytes.with(within, |bytes, pools: Vec<_>| {
            let strings = pools.into_iter().flat_map(|pool| records::ending_in(0, bytes, pool));
            strings
                .filter(|range| bytes[range.start] != 0)
                .flat_map(|range| apart_from_number(bytes, range))
                .collect::<Vec<_>>()
        });
        let strings = self
            .bytes
            .with(ranges.slices(), |bytes, ranges| ranges.iter().map(|range| &bytes[range.clone()]).collect());
        let pairing = pair_in_table(strings.slices());
        let is_equal = |pair: &Both<usize>| strings.slices().at(*pair).same();
        let first_span = self.matching.spans.len();
        for entry in pairing.entries() {
            let at = ranges.slices().with(entry, |ranges, index| index.map_or(0..0, |index| ranges[index].clone()));
            match (entry.complete().map(|pair| is_equal(&pair)), self.matching.segments.last_mut()) {
                (Some(true), Some(last)) if last.ends() == at.starts() && last.lengths().same() => {
                    *last = Ranges::between(last.starts(), at.ends());
                }
                (Some(true), _) => self.matching.segments.push(at),
                (is_pair, _) => {
                    self.matching.segments.extend(is_pair.map(|_| at.clone()));
                    self.matching.spans.push(Span { at, kind: Kind::String });
                }
            }
        }
        if let Some(Reordering { moved, first }) = reordering(pairing.pairs().filter(is_equal)) {
            let at = ranges.slices().with(first, |ranges, first| ranges[first[0]].clone());
            self.matching.moved.get_or_insert((Span { at, kind: Kind::String }, moved));
        } else if self.matching.spans.len() == first_span {
            self.matching
                .padding
                .get_or_insert(differing_core(self.bytes.slice(&pools[0])).moved_by(pools[0].starts()));
        }
    }

    /// Zeros, or in code a short run of traps and no-ops.
    fn is_padding(&self, bytes: &[u8]) -> bool {
        const X86: &[u8] = b"\x00\x0f\x1f\x2e\x40\x44\x66\x80\x84\x90\xcc";
        let is_aarch64_filler =
            |word: &[u8]| matches!(word, b"\x1f\x20\x03\xd5" | [0, 0, 0, 0] | [0xd4, 0xd4, 0xd4, 0xd4]);
        bytes.iter().all(|&byte| byte == 0)
            || self.is_code && (bytes.iter().all(|byte| X86.contains(byte)) || bytes.chunks(4).all(is_aarch64_filler))
    }
}

/// The symbols of a part that do not overlap, in order.
pub fn pieces(image: &Image, part: usize, length: usize, partners: &[Option<usize>], is_code: bool) -> Vec<Piece> {
    let symbols = image.symbols();
    let mut indices = symbols.objects[part].clone();
    indices.retain(|&index| symbols.all[index].value < length as u64);
    indices.sort_unstable_by(|&left, &right| {
        let rank = |index: usize| {
            (symbols.all[index].value, std::cmp::Reverse(symbols.all[index].size), partners[index].is_none())
        };
        rank(left).cmp(&rank(right)).then_with(|| image.name(left).cmp(image.name(right))).then(left.cmp(&right))
    });
    indices.dedup_by_key(|index| symbols.all[*index].value);
    let mut pieces: Vec<Piece> = Vec::with_capacity(indices.len());
    for (position, &index) in indices.iter().enumerate() {
        let start = symbols.all[index].value as usize;
        let next = indices.get(position + 1).map_or(length, |&next| symbols.all[next].value as usize);
        let end = match symbols.all[index].size {
            Some(size) if size > 0 || !is_code => start.saturating_add(size as usize).min(length),
            _ => next,
        };
        if start < end && pieces.last().is_none_or(|(_, last)| last.end <= start) {
            pieces.push((index, start..end));
        }
    }
    pieces
}

/// A constant has no NUL after it, so it runs into the next string. It ends at a multiple of four.
fn apart_from_number(bytes: &[u8], record: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let start = &bytes[record.start..record.end.min(record.start + 16)];
    let is_binary = !start.is_ascii() && str::from_utf8(&bytes[record.clone()]).is_err();
    let last_binary = start.iter().rposition(|byte| !byte.is_ascii()).filter(|_| is_binary);
    let cut = last_binary.map_or(record.start, |last| (record.start + last + 1).next_multiple_of(4).min(record.end));
    [record.start..cut, cut..record.end].into_iter().filter(|range| !range.is_empty())
}

/// Whether nameless data are a pool of C strings with more than a small change in place.
fn are_string_tables(bytes: Both<&[u8]>) -> bool {
    let core = differing_core(bytes);
    let is_pool = |bytes: &[u8]| {
        let printable = bytes.iter().filter(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()).count();
        let nuls = memchr::memchr_iter(0, bytes).count();
        printable * 2 >= bytes.len() && (printable + nuls) * 20 >= bytes.len() * 19 && nuls * 200 >= bytes.len()
    };
    bytes.slice(&core).any(|core| core.contains(&0)) && bytes.all(is_pool)
}
