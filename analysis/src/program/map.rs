//! Where each byte of program A went in program B.

use std::sync::OnceLock;

use foldhash::HashSet;

use super::image::{Image, Position};
use super::spans::Matching;
use crate::align::names::Pairing;
use crate::both::{Both, Ranges};
use crate::compare::container::Containers;
use crate::format::PartKind;

pub struct Map<'a> {
    images: Both<&'a Image<'a>>,
    partners: &'a [Option<usize>],
    /// For each part of A, sorted. `None` where every byte kept its offset.
    segments: Vec<Option<Vec<Ranges>>>,
    /// The string tables and debug sections whose bytes moved. Others refer to these by offset.
    pub moved_tables: Vec<Both<usize>>,
    pub moves_loaded_bytes: bool,
    /// The parts of A that are decoded and not lined up. Any offset into one is taken for the same place.
    pub decoded_parts: HashSet<usize>,
    /// By rising address in A.
    variables: OnceLock<Vec<Border>>,
}

/// The start or the end of a variable that both programs have.
struct Border {
    at: Both<u64>,
    part: usize,
    is_end: bool,
}

impl<'a> Map<'a> {
    pub fn new(
        containers: &'a Containers,
        images: Both<&'a Image<'a>>,
        pairs: &[Both<usize>],
        matchings: &[Option<Matching>],
    ) -> Self {
        let partners = &containers.pairing.partners.a;
        let moves_loaded_bytes = pairs.iter().any(|&pair| !containers.parts(pair).map(|part| &part.memory).same());
        let mut map = Self {
            images,
            partners,
            segments: vec![None; partners.len()],
            moved_tables: Vec::new(),
            moves_loaded_bytes,
            decoded_parts: HashSet::default(),
            variables: OnceLock::new(),
        };
        for (&pair, matching) in pairs.iter().zip(matchings) {
            matching.iter().for_each(|matching| map.insert(pair, matching));
        }
        map
    }

    pub fn insert(&mut self, pair: Both<usize>, matching: &Matching) {
        const MOST_TABLES: usize = 32;
        let mut segments = matching.segments.clone();
        segments.sort_unstable_by_key(|segment| (segment.a.start, segment.a.end));
        if segments.iter().any(|segment| !segment.same()) {
            let part = &self.images.a.layout.parts[pair.a];
            self.moves_loaded_bytes |= part.memory.is_some();
            let is_table = matches!(part.kind, PartKind::Strings | PartKind::Metadata);
            if is_table && self.moved_tables.len() < MOST_TABLES && !self.moved_tables.contains(&pair) {
                self.moved_tables.push(pair);
            }
        }
        self.segments[pair.a] = Some(segments);
    }

    /// The offsets in the partner that a byte may have. There are several at the border of two things, and within a
    /// string that changed, whose start and end both stay meaningful.
    pub fn offsets(&self, position: Position) -> impl Iterator<Item = usize> {
        let Position { part, offset } = position;
        let in_segments = self.touching(position).flat_map(move |segment| {
            let (from_start, from_end) =
                (segment.b.start + (offset - segment.a.start), segment.b.end.checked_sub(segment.a.end - offset));
            [Some(from_start), from_end]
                .into_iter()
                .flatten()
                .filter(|found| (segment.b.start..=segment.b.end).contains(found))
        });
        let is_unmapped = self.segments[part].is_none() || self.touching(position).next().is_none();
        let at_end = self.partners[part].filter(|_| offset == self.images.a.size(part));
        // What looks like padding may be the low bytes of the number after it.
        let segments = self.segments[part]
            .as_deref()
            .filter(|_| matches!(self.images.a.layout.parts[part].kind, PartKind::Data))
            .unwrap_or_default();
        let next = segments.get(segments.partition_point(|segment| segment.a.start <= offset));
        let is_in_gap = self.touching(position).all(|segment| segment.a.end == offset);
        let before_next = next
            .filter(|next| is_in_gap && next.a.start - offset < 16)
            .and_then(|next| next.b.start.checked_sub(next.a.start - offset));
        in_segments
            .chain(before_next)
            .chain(is_unmapped.then_some(offset))
            .chain(at_end.map(|partner| self.images.b.size(partner)))
    }

    fn touching(&self, position: Position) -> impl Iterator<Item = &Ranges> {
        let segments = self.segments[position.part].as_deref().unwrap_or_default();
        let before = &segments[..segments.partition_point(|segment| segment.a.start <= position.offset)];
        before.iter().rev().take(3).filter(move |segment| position.offset <= segment.a.end)
    }

    pub fn takes_offset(&self, part: usize, offsets: Both<u64>) -> bool {
        if self.decoded_parts.contains(&part) {
            return true;
        }
        let (position, found) = (Position { part, offset: offsets.a as usize }, offsets.b as usize);
        // Inside a function that changed, nothing says which instruction became which.
        let is_within_change = |segment: &Ranges| {
            !segment.lengths().same()
                && segment.a.start < position.offset
                && segment.b.start < found
                && found <= segment.b.end
        };
        let is_code = matches!(self.images.a.layout.parts[part].kind, PartKind::Code);
        self.offsets(position).any(|offset| offset == found) || is_code && self.touching(position).any(is_within_change)
    }

    /// The addresses in B that an address of A may have.
    pub fn addresses(&self, address: u64) -> impl Iterator<Item = u64> {
        self.images.a.positions(address).flat_map(move |position| {
            self.offsets(position)
                .filter_map(move |offset| Some(self.images.b.address(self.partners[position.part]?, offset)))
        })
    }

    /// As [`Self::same_thing`], for what an instruction or a relocation refers to. The start of one symbol is often
    /// the end of another, and debug information means either; but code that went from one symbol's start to another's
    /// has changed.
    pub fn same_target(&self, addresses: Both<u64>, symbols: &Pairing) -> Option<usize> {
        self.same_thing(addresses)
            .filter(|_| !self.are_other_symbols(addresses, symbols))
            .or_else(|| self.beside_same_variable(addresses, symbols))
    }

    /// A loop may hold the end of an array, or the place of the element before its first.
    fn beside_same_variable(&self, addresses: Both<u64>, symbols: &Pairing) -> Option<usize> {
        const NEAR: u64 = 64;
        let variables = self.variables.get_or_init(|| {
            let all = self.images.map(|image| &image.symbols().all[..]);
            let variable = |pair: Both<usize>| {
                let symbols = all.at(pair);
                let part =
                    symbols.a.part.filter(|&part| matches!(self.images.a.layout.parts[part].kind, PartKind::Data))?;
                let starts = self
                    .images
                    .with(symbols, |image, symbol| Some(image.address(symbol.part?, symbol.value as usize)))
                    .complete()?;
                let ends = starts.with(symbols, |start, symbol| start.wrapping_add(symbol.size.unwrap_or(0)));
                Some([(starts, false), (ends, true)].map(|(at, is_end)| Border { at, part, is_end }))
            };
            let mut borders: Vec<_> = symbols.pairs().filter_map(variable).flatten().collect();
            borders.sort_unstable_by_key(|border| border.at.a);
            borders
        });
        let near = variables[variables.partition_point(|border| border.at.a < addresses.a)..].iter();
        let mut near = near.take_while(|border| border.at.a - addresses.a <= NEAR).take(NEAR as usize);
        let are_starts = self.are_other_symbols(addresses, symbols);
        let fits = |border: &&Border| match border.is_end {
            true => border.at == addresses,
            false => !are_starts && border.at.with(addresses, u64::wrapping_sub).same(),
        };
        near.find(fits).map(|border| border.part)
    }

    /// Whether symbols that both programs have start at both addresses, and not the same ones.
    pub fn are_other_symbols(&self, addresses: Both<u64>, symbols: &Pairing) -> bool {
        let starting =
            self.images.with(addresses, |image, address| Some(image.symbols_starting_at(image.position(address)?)));
        starting.complete().is_some_and(|found| {
            let partners = || found.a.iter().filter_map(|&symbol| symbols.partners.a[symbol]);
            partners().next().is_some() && !found.b.is_empty() && !partners().any(|partner| found.b.contains(&partner))
        })
    }

    /// If two addresses name the same thing, the part of A that holds it.
    pub fn same_thing(&self, addresses: Both<u64>) -> Option<usize> {
        if let Some(imports) = self.images.with(addresses, Image::import_at).complete() {
            return self
                .images
                .a
                .position(addresses.a)
                .map(|position| position.part)
                .filter(|_| self.images.with(imports, Image::name).same());
        }
        let is_taken = |position: &Position| {
            self.partners[position.part].is_some_and(|partner| {
                let offset = addresses.b.wrapping_sub(self.images.b.address(partner, 0));
                self.takes_offset(position.part, Both::new(position.offset as u64, offset))
            })
        };
        self.images
            .a
            .positions(addresses.a)
            .find(is_taken)
            .map(|position| position.part)
            .or_else(|| self.same_string(addresses))
            .or_else(|| self.same_slot(addresses))
    }

    /// Slots that the loader fills are zeros in the file, so they can change places in a part whose bytes stay the same.
    fn same_slot(&self, addresses: Both<u64>) -> Option<usize> {
        let import = |image: &'a Image<'a>, address: u64| {
            Some(image.name(image.patches(address..address.saturating_add(1)).next()?.symbol?))
        };
        let part = self.images.a.position(addresses.a)?.part;
        self.images.a.layout.parts[part]
            .name
            .ends_with(b".data")
            .then(|| self.images.with(addresses, import).complete())?
            .filter(|names| names.same() && !names.a.is_empty())
            .map(|_| part)
    }

    /// A linker stores a string that ends another only once, so equal strings may lie anywhere.
    pub fn same_string_at(&self, parts: Both<usize>, offsets: Both<u64>) -> bool {
        let strings = self.images.with(parts, Image::side).with(offsets, |side, offset| {
            let rest = side.bytes.get(offset as usize..)?;
            Some(&rest[..memchr::memchr(0, &rest[..rest.len().min(4096)])?])
        });
        strings.complete().is_some_and(|strings| strings.same() && !strings.a.is_empty())
    }

    fn same_string(&self, addresses: Both<u64>) -> Option<usize> {
        let positions = self.images.with(addresses, Image::position).complete()?;
        // An empty string is the end of any other. Aligned, it could be a number, so it takes more text.
        let text = if addresses.all(|address| address % 4 == 0) { 3 } else { 1 };
        if self.images.with(positions, |image, position| image.ends_literal(position, text)).all(|is| is) {
            return Some(positions.a.part);
        }
        let is_table = match self.images.a.layout.parts[positions.a.part].kind {
            PartKind::Data => self.images.with(positions, Image::is_literal).all(|is| is),
            ref kind => matches!(kind, PartKind::Strings),
        };
        (is_table
            && self.same_string_at(
                positions.map(|position| position.part),
                positions.map(|position| position.offset as u64),
            ))
        .then_some(positions.a.part)
    }
}
