//! DWARF's units, which a linker lays out in the order of its inputs. After a change of link order, a unit is paired
//! by the first code address that it holds.

use std::ops::Range;

use super::image::Image;
use super::map::Map;
use super::spans::{Kind, Matching, Span};
use crate::align::bytes::stretches;
use crate::align::names::Pairing;
use crate::both::Both;
use crate::compare::container::Containers;
use crate::format::{Endian, PartKind, Reader};

pub const MOST_SECTIONS: usize = 16;
const WITH_UNITS: [&[u8]; 6] =
    [b"debug_info", b"debug_line", b"debug_aranges", b"debug_rnglists", b"debug_loclists", b"debug_addr"];

/// A debug section of each side, cut into units.
pub struct Units {
    pub pair: Both<usize>,
    ranges: Both<Vec<Range<usize>>>,
}

pub fn cut(containers: &Containers, images: Both<&Image>, pair: Both<usize>) -> Option<Units> {
    let name = &containers.parts(pair).a.name;
    let has_lengths = WITH_UNITS.iter().any(|known| name.ends_with(known));
    if !has_lengths && !name.ends_with(b"debug_abbrev") {
        return None;
    }
    let ranges = images.with(pair, |image, part| {
        let bytes = image.side(part).bytes;
        let tables = || std::iter::successors(Some(0), |&start| end_of_abbreviations(bytes, start)).collect();
        let borders = if has_lengths { starts(image.program.endian, bytes) } else { tables() };
        let units: Vec<Range<usize>> = borders.windows(2).map(|pair| pair[0]..pair[1]).collect();
        (units.last()?.end == bytes.len()).then_some(units)
    });
    Some(Units { pair, ranges: ranges.complete()? })
}

impl Units {
    /// Like sources give equal units, so an offset may point into any copy.
    pub fn are_same_place(&self, images: Both<&Image>, offsets: Both<u64>) -> bool {
        let units = self
            .ranges
            .slices()
            .with(offsets, |units, offset| units.get(units.partition_point(|unit| unit.end as u64 <= offset)).cloned());
        units.complete().is_some_and(|units| {
            units.starts().with(offsets, |start, offset| offset - start as u64).same()
                && images.with(self.pair, |image, part| image.side(part).bytes).slice(&units).same()
        })
    }
}

pub fn line_up(images: Both<&Image>, map: &Map, Units { pair, ranges: units }: &Units) -> Matching {
    let bytes = images.with(*pair, |image, part| image.side(part).bytes);
    let (a, b) = (|unit: usize| &bytes.a[units.a[unit].clone()], |unit: usize| &bytes.b[units.b[unit].clone()]);
    let mut pairing = Pairing::new(units.as_ref().map(Vec::len));
    pairing.pair_by_keys(
        |unit| map.addresses(first_code_address(images.a, a(unit))?).next(),
        |unit| first_code_address(images.b, b(unit)),
    );
    pairing.pair_by_keys(|unit| Some(a(unit)), |unit| Some(b(unit)));
    pairing.pair_by_keys(|unit| Some(a(unit).len()), |unit| Some(b(unit).len()));
    pairing.pair_by_keys(|_| Some(()), |_| Some(()));

    let mut matching = Matching::default();
    for entry in pairing.entries() {
        let at = units.slices().with(entry, |units, index| index.map_or(0..0, |index| units[index].clone()));
        let stretches = stretches(bytes.slice(&at));
        matching.segments.extend(
            stretches.iter().filter(|_| entry.complete().is_some()).map(|stretch| stretch.moved_by(at.starts())),
        );
        matching.spans.push(Span { at, kind: Kind::Bytes(stretches) });
    }
    matching
}

/// Each unit starts with its length. The last start is where the last unit ends.
pub fn starts(endian: Endian, bytes: &[u8]) -> Vec<usize> {
    let next =
        |&start: &usize| Some(start + 4 + endian.read_at(bytes, start, 4).filter(|&length| length > 0)? as usize);
    std::iter::successors(Some(0), next).collect()
}

fn end_of_abbreviations(bytes: &[u8], start: usize) -> Option<usize> {
    const IMPLICIT_CONST: u64 = 0x21;
    let mut reader = Reader::new(bytes, start, Endian::Little);
    let mut number = || reader.varint().ok();
    while number()? != 0 {
        let (_tag, _has_children) = (number()?, number()?);
        while let (1.., form) = (number()?, number()?) {
            if form == IMPLICIT_CONST {
                number()?;
            }
        }
    }
    Some(reader.at)
}

fn first_code_address(image: &Image, unit: &[u8]) -> Option<u64> {
    let starts_function = |&address: &u64| {
        image.position(address).is_some_and(|position| {
            matches!(image.layout.parts[position.part].kind, PartKind::Code)
                && !image.symbols_starting_at(position).is_empty()
        })
    };
    unit.windows(image.program.width).map(|word| image.program.endian.read(word)).find(starts_function)
}
