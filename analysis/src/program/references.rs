//! Reads differing words of data as references, and keeps the changes that no reading explains.
//!
//! No format is parsed here, so a constant that grew by exactly the distance that its namesake address moved would
//! be taken for that address. Each reading is therefore tried only in the kind of part where it occurs.

use super::Programs;
use super::image::Image;
use crate::align::common_prefix;
use crate::both::{Both, Ranges};
use crate::compare::binary::BRIDGE;
use crate::format::{Endian, PartKind};

/// How far before one of its entries a jump table may start.
const LONGEST_TABLE: u64 = 2048;

pub struct References<'a> {
    programs: &'a Programs<'a>,
    pair: Both<usize>,
    bytes: Both<&'a [u8]>,
    is_data: bool,
    /// Places in this part that its own offsets count from.
    bases: Both<Vec<usize>>,
    /// Where the thing that is being read begins. A table of distances counts from there.
    pub thing: Both<usize>,
    /// What was explained, by the part referred to: how often, and first where.
    pub shifted: Vec<(usize, usize, Ranges)>,
}

impl<'a> References<'a> {
    pub fn new(programs: &'a Programs<'a>, pair: Both<usize>) -> Self {
        let bytes = programs.sides(pair).bytes();
        let part = programs.containers.parts(pair).a;
        let is_data = !matches!(part.kind, PartKind::Metadata);
        let image = programs.images.a;
        let bases = bytes.map(|bytes| if is_data { go_table_starts(image, bytes) } else { Vec::new() });
        Self { programs, pair, bytes, is_data, bases, thing: Both::default(), shifted: Vec::new() }
    }

    /// Adds to `changes` what differs in a stretch that is in step, and is no shifted reference.
    pub fn sift(&mut self, stretch: &Ranges, changes: &mut Vec<Ranges>) {
        let bytes = self.bytes.slice(stretch);
        let mut at = 0;
        loop {
            at += common_prefix(&bytes.a[at..], &bytes.b[at..]);
            if at == bytes.a.len() {
                return;
            }
            let differing = stretch.starts().map(|start| start + at);
            if let Some((word, part)) = self.reference_over(differing) {
                at = (word.a.end - stretch.a.start).min(bytes.a.len());
                self.count(part, word);
                continue;
            }
            let byte = differing.map(|start| start..start + 1);
            match changes.last_mut() {
                Some(last)
                    if last.ends().with(differing, |end, start| start.wrapping_sub(end)).all(|gap| gap <= BRIDGE) =>
                {
                    *last = Ranges::between(last.starts(), byte.ends());
                }
                _ => changes.push(byte),
            }
            at += 1;
        }
    }

    /// Whether the change lies in a 32-bit distance from its own place to a slot that the loader fills alike.
    pub fn is_unaligned_distance(&self, change: &Ranges) -> bool {
        let (images, map) = (self.programs.images, &self.programs.map);
        (0..=4usize.saturating_sub(change.a.len())).any(|back| {
            let Some(starts) = change.starts().map(|start| start.checked_sub(back)).complete() else { return false };
            let distances =
                self.bytes.with(starts, |bytes, start| images.a.program.endian.read_at(bytes, start, 4)).complete();
            distances.is_some_and(|distances| {
                let slots = self
                    .address(starts)
                    .with(distances, |place, distance| place.wrapping_add_signed((distance as i32).into()));
                change.a.len() <= 4 && map.same_thing(slots).is_some()
            })
        })
    }

    pub fn count(&mut self, part: usize, at: Ranges) {
        match self.shifted.iter_mut().rev().take(64).find(|(old, ..)| *old == part) {
            Some((_, count, _)) => *count += 1,
            None => self.shifted.push((part, 1, at)),
        }
    }

    /// A's bytes with each pointer as it would be in B, so that a table of pointers in another order can be seen.
    pub fn translated(&self, at: &Ranges) -> Vec<u8> {
        let program = self.programs.images.a.program;
        let mut bytes = self.bytes.a[at.a.clone()].to_vec();
        for word in bytes.chunks_exact_mut(program.width) {
            let pointer = program.endian.read(word);
            if let Some(moved) = self.programs.map.addresses(pointer).next().filter(|_| pointer != 0) {
                word.copy_from_slice(&moved.to_le_bytes()[..program.width]);
                if program.endian == Endian::Big {
                    word.reverse();
                }
            }
        }
        bytes
    }

    fn reference_over(&self, differing: Both<usize>) -> Option<(Ranges, usize)> {
        let program = self.programs.images.a.program;
        let must_align = matches!(self.programs.containers.parts(self.pair).a.kind, PartKind::Data);
        let readings = (0..program.width).flat_map(|back| [(back, 4), (back, 8)]);
        readings.filter(|&(back, width)| back < width && width <= program.width).find_map(|(back, width)| {
            let starts = differing.map(|at| at.checked_sub(back)).complete()?;
            if must_align && !self.address(starts).a.is_multiple_of(4) {
                return None;
            }
            let values =
                self.bytes.with(starts, |bytes, start| program.endian.read_at(bytes, start, width)).complete()?;
            let part = if self.is_data {
                self.in_data(starts, values, width)
            } else {
                self.in_metadata(starts, values, width)
            };
            Some((starts.map(|start| start..start + width), part.or_else(|| self.addend(starts, values))?))
        })
    }

    fn in_data(&self, at: Both<usize>, values: Both<u64>, width: usize) -> Option<usize> {
        let program = self.programs.images.a.program;
        let is_pointer_sized = width == program.width || program.fixed_addresses;
        let absolute = || is_pointer_sized.then(|| self.absolute(values)).flatten();
        let from_own_base = || {
            let bases = self.bases.a.iter().zip(&self.bases.b).map(|(&a, &b)| Both::new(a, b));
            bases.map(|base| self.address(base)).find_map(|base| self.counted_from(base, values))
        };
        if width == 8 {
            return absolute().or_else(|| self.length(at, values, width)).or_else(from_own_base);
        }
        let signed = values.map(|value| i64::from(value as i32) as u64);
        let place = self.address(at);
        let from_image_base =
            || self.counted_from(self.programs.images.map(|image| image.program.image_base).complete()?, values);
        // Small numbers are rarely distances, and would match whenever something nearby grew as much.
        let is_far = self
            .programs
            .images
            .a
            .position(place.a.wrapping_add(signed.a))
            .is_some_and(|position| position.part != self.pair.a);
        let from_here = || is_far.then(|| self.counted_from(place, signed)).flatten();
        let from_table_start = || {
            let mut starts = (4..LONGEST_TABLE).step_by(4).map(|back| place.map(|place| place.wrapping_sub(back)));
            let is_code = |part: &usize| matches!(self.programs.images.a.layout.parts[*part].kind, PartKind::Code);
            let is_near_code = self
                .programs
                .images
                .a
                .position(place.a.wrapping_add(signed.a))
                .is_some_and(|position| is_code(&position.part));
            is_near_code.then(|| starts.find_map(|start| self.counted_from(start, signed).filter(is_code))).flatten()
        };
        absolute()
            .or_else(from_own_base)
            .or_else(from_image_base)
            .or_else(from_here)
            .or_else(from_table_start)
            .or_else(|| {
                ((signed.a as i64) < -0xff && self.thing.a > 0)
                    .then(|| self.counted_from(self.address(self.thing), signed))
                    .flatten()
            })
            .or_else(|| is_pointer_sized.then(|| self.length(at, values, width)).flatten())
    }

    fn in_metadata(&self, at: Both<usize>, values: Both<u64>, width: usize) -> Option<usize> {
        let map = &self.programs.map;
        let into_table = || {
            let is_strings =
                |table: &Both<usize>| matches!(self.programs.containers.parts(*table).a.kind, PartKind::Strings);
            let mut tables = map.moved_tables.iter();
            let found = tables.clone().find(|table| map.takes_offset(table.a, values));
            found
                .or_else(|| tables.find(|table| is_strings(table) && map.same_string_at(**table, values)))
                .map(|table| table.a)
        };
        let length_of_rest =
            || self.counted_from(self.address(at.map(|at| at + width)), values).filter(|&part| part == self.pair.a);
        let size_of_part = || {
            let mut pairs = self.programs.containers.pairing.pairs().take(256);
            pairs
                .find(|&pair| self.programs.containers.parts(pair).map(|part| part.data.len() as u64) == values)
                .map(|pair| pair.a)
        };
        into_table()
            .or_else(|| self.absolute(values))
            .or_else(length_of_rest)
            .or_else(|| self.length(at, values, width))
            .or_else(size_of_part)
    }

    /// An object file may keep a relocation's addend in the word that it patches.
    fn addend(&self, at: Both<usize>, values: Both<u64>) -> Option<usize> {
        let target = |image: &Image, place: u64| {
            image.program.is_object.then(|| image.patches(place..place.saturating_add(1)).next()?.target)?
        };
        self.counted_from(self.programs.images.with(self.address(at), target).complete()?, values)
    }

    fn absolute(&self, values: Both<u64>) -> Option<usize> {
        self.programs.map.same_thing(values).filter(|&part| self.programs.images.a.layout.parts[part].memory.is_some())
    }

    /// The length of a slice or string, which comes after its pointer, or after its pointer and another length.
    fn length(&self, at: Both<usize>, lengths: Both<u64>, width: usize) -> Option<usize> {
        let program = self.programs.images.a.program;
        [program.width, program.width + width].into_iter().find_map(|back| {
            let places = at.map(|at| at.checked_sub(back)).complete()?;
            let stored = self
                .bytes
                .with(places, |bytes, place| program.endian.read_at(bytes, place, program.width))
                .complete()?;
            let patched = |image: &Image, place: u64| image.patches(place..place.saturating_add(1)).next()?.target;
            let pointers = if stored.a == 0 {
                self.programs.images.with(self.address(places), patched).complete()?
            } else {
                stored
            };
            let map = &self.programs.map;
            let part = map.same_thing(pointers)?;
            let ends = pointers.with(lengths, u64::wrapping_add);
            let same_end =
                map.same_thing(ends).or_else(|| map.same_thing(self.programs.images.with(ends, past_padding)));
            same_end.filter(|&end| end == part && pointers.a != 0)
        })
    }

    fn counted_from(&self, bases: Both<u64>, distances: Both<u64>) -> Option<usize> {
        self.programs.map.same_thing(bases.with(distances, u64::wrapping_add))
    }

    fn address(&self, offsets: Both<usize>) -> Both<u64> {
        Both::new(
            self.programs.images.a.address(self.pair.a, offsets.a),
            self.programs.images.b.address(self.pair.b, offsets.b),
        )
    }
}

/// A rounded length ends somewhere in the padding, whose zeros have no partners of their own.
fn past_padding(image: &Image, address: u64) -> u64 {
    const LONGEST_PADDING: usize = 64;
    let rest = image
        .position(address)
        .and_then(|position| image.side(position.part).bytes.get(position.offset..))
        .unwrap_or_default();
    address.wrapping_add(rest.iter().take(LONGEST_PADDING).position(|&byte| byte != 0).unwrap_or(0) as u64)
}

/// Go's line table lists its inner tables in its header, and counts from each.
fn go_table_starts(image: &Image, bytes: &[u8]) -> Vec<usize> {
    let (endian, width) = (image.program.endian, image.program.width);
    if !matches!(endian.read_at(bytes, 0, 4), Some(0xffff_fff0 | 0xffff_fff1)) {
        return Vec::new();
    }
    let listed = (3..8).filter_map(|word| endian.read_at(bytes, 8 + word * width, width));
    [0].into_iter().chain(listed.map(|start| start as usize)).collect()
}
