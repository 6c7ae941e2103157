//! Machine code. An instruction is the same if its bytes are, or if only its addresses differ and they name the
//! same things.

mod aarch64;
mod listing;
pub mod retargets;
mod x86;

use super::Programs;
use super::image::Image;
use super::references::References;
use crate::align::common_prefix;
use crate::both::{Both, Ranges};
use crate::format::Architecture;

/// One side's function, or stretch of nameless code.
#[derive(Clone, Copy)]
struct Code<'a> {
    image: &'a Image<'a>,
    bytes: &'a [u8],
    address: u64,
}

#[derive(Clone, Copy, Default)]
struct Decoded {
    length: usize,
    /// Its bytes, with zeros for its addresses.
    masked: [u8; 16],
    addresses: [Option<u64>; 2],
    /// A number that it loads, and its bytes with zeros for that too.
    constant: Option<(u64, [u8; 16])>,
}

/// The two sides of one span.
pub struct Pair<'a> {
    programs: &'a Programs<'a>,
    parts: Both<usize>,
    code: Both<Code<'a>>,
    starts: Both<usize>,
}

impl<'a> Pair<'a> {
    /// `None` for an instruction set that we cannot read.
    pub fn new(programs: &'a Programs<'a>, parts: Both<usize>, at: &Ranges) -> Option<Self> {
        let code = |image: &'a Image<'a>, (part, at): (usize, std::ops::Range<usize>)| {
            let address = image.address(part, at.start);
            (image.program.architecture != Architecture::Other).then(|| Code {
                image,
                bytes: &image.side(part).bytes[at],
                address,
            })
        };
        let code = programs.images.with(parts.with(at.clone(), |part, at| (part, at)), code).complete()?;
        Some(Self { programs, parts, code, starts: at.starts() })
    }

    /// Adds to `changes` the instructions that differ in a stretch that is in step.
    pub fn sift(&self, stretch: &Ranges, references: &mut References, changes: &mut Vec<Ranges>) {
        /// x86 decoding finds the true boundaries again within a few instructions of a wrong start.
        const RUN_UP: usize = 256;
        let first = stretch.starts().with(self.starts, |start, base| start - base);
        let bytes = self.code.with(first, |code, first| &code.bytes[first..first + stretch.a.len()]);
        let mut at = 0;
        while at < bytes.a.len() {
            let differing = at + common_prefix(&bytes.a[at..], &bytes.b[at..]);
            if differing == bytes.a.len() {
                return;
            }
            at = at.max(differing.saturating_sub(RUN_UP));
            at = self.code.a.start_of_instruction(first.a + at, first.a + differing).max(first.a) - first.a;
            let offsets = first.map(|first| first + at);
            let lengths = self.code.with(offsets, |code, offset| code.decode(offset).length);
            let end = (at + lengths.a.max(lengths.b)).clamp(differing + 1, bytes.a.len());
            let instruction = Both::new(at..end, at..end).moved_by(stretch.starts());
            match (self.shift(offsets), changes.last_mut()) {
                (Some(part), _) => references.count(part, instruction),
                (None, Some(last)) if last.ends() == instruction.starts() => {
                    *last = Ranges::between(last.starts(), instruction.ends())
                }
                (None, _) => changes.push(instruction),
            }
            at = end;
        }
    }

    /// If two instructions differ only because something moved or grew, the part of A that holds that thing.
    fn shift(&self, offsets: Both<usize>) -> Option<usize> {
        let decoded = self.code.with(offsets, |code, offset| code.decode(offset));
        if decoded.a.length != decoded.b.length {
            return None;
        }
        if decoded.a.masked != decoded.b.masked {
            let constants =
                decoded.map(|decoded| decoded.constant).complete().filter(|found| found.a.1 == found.b.1)?;
            return self.length_of_neighbour(offsets, constants.map(|(value, _)| value));
        }
        let addresses =
            decoded.a.addresses.into_iter().zip(decoded.b.addresses).filter_map(|(a, b)| Both::new(a, b).complete());
        // COFF and Mach-O objects keep a relocation's addend in the instruction.
        let bases = self.code.with(offsets, |code, offset| {
            let here = code.address.wrapping_add(offset as u64);
            let end = here.wrapping_add(decoded.a.length as u64);
            let is_object = code.image.program.is_object;
            is_object
                .then(|| code.image.patches(here..end).next()?.target)
                .flatten()
                .map_or(0, |target| target.wrapping_sub(end))
        });
        let addresses = addresses.map(|addresses| addresses.with(bases, u64::wrapping_add));
        let is_outside = |addresses: Both<u64>| addresses.same() && self.code.a.image.position(addresses.a).is_none();
        let parts = addresses.map(|addresses| {
            self.programs
                .map
                .same_target(addresses, self.programs.symbols)
                .or(is_outside(addresses).then_some(self.parts.a))
        });
        parts.reduce(|first, second| first.and(second)).flatten()
    }

    /// Compilers pass a literal's length as a constant, next to its address.
    fn length_of_neighbour(&self, offsets: Both<usize>, lengths: Both<u64>) -> Option<usize> {
        const NEAR: usize = 32;
        let nearby = self.code.with(offsets, |code, offset| {
            let window = offset.saturating_sub(NEAR)..code.bytes.len().min(offset + NEAR);
            let patches = code.image.patches(code.address + window.start as u64..code.address + window.end as u64);
            let starts = code
                .instructions(code.start_of_instruction(window.start.saturating_sub(NEAR), window.start)..window.end);
            let decoded = starts.into_iter().flat_map(|(_, decoded)| decoded.addresses).flatten();
            decoded.chain(patches.filter_map(|patch| patch.target)).collect::<Vec<_>>()
        });
        nearby.a.iter().zip(&nearby.b).map(|(&a, &b)| Both::new(a, b)).find_map(|starts| {
            let part = self.programs.map.same_thing(starts)?;
            let is_data = matches!(self.code.a.image.layout.parts[part].kind, crate::format::PartKind::Data);
            self.programs.map.same_thing(starts.with(lengths, u64::wrapping_add)).filter(|&end| is_data && end == part)
        })
    }
}

impl Code<'_> {
    fn decode(&self, offset: usize) -> Decoded {
        match self.image.program.architecture {
            Architecture::Aarch64 => aarch64::decode(self, offset),
            _ => x86::decode(self, offset),
        }
    }

    fn text(&self, offset: usize) -> String {
        match self.image.program.architecture {
            Architecture::Aarch64 => aarch64::text(self, offset),
            _ => x86::text(self, offset),
        }
    }

    /// The start of the instruction that holds the byte at `offset`, decoding from `from`.
    fn start_of_instruction(&self, from: usize, offset: usize) -> usize {
        match self.image.program.architecture {
            Architecture::Aarch64 => offset / 4 * 4,
            _ => x86::start_of_instruction(self, from, offset),
        }
    }

    /// The offset of each instruction that may hold an address, with that address.
    fn referring(&self) -> Vec<(usize, u64)> {
        match self.image.program.architecture {
            Architecture::Aarch64 => {
                let instructions = self.instructions(0..self.bytes.len()).into_iter();
                instructions.filter_map(|(offset, decoded)| Some((offset, decoded.addresses[0]?))).collect()
            }
            _ => x86::referring(self),
        }
    }

    fn instructions(&self, within: std::ops::Range<usize>) -> Vec<(usize, Decoded)> {
        let mut at = within.start;
        let next = || {
            let found = (at < within.end).then(|| (at, self.decode(at)))?;
            at += found.1.length;
            Some(found)
        };
        std::iter::from_fn(next).collect()
    }
}

/// The offset of each instruction of a function that holds an address, with that address.
pub fn referring(image: &Image, part: usize, function: std::ops::Range<usize>) -> Vec<(usize, u64)> {
    let code = Code { image, address: image.address(part, function.start), bytes: &image.side(part).bytes[function] };
    let mut found = if image.program.architecture == Architecture::Other { Vec::new() } else { code.referring() };
    found.retain(|&(offset, address)| code.decode(offset).addresses.contains(&Some(address)));
    found
}
