//! The bytes of a difference's two sides, with those that differ marked.

use askama::Template;
use askama::filters::HtmlSafe;
use samebits_model::difference::Value;
use samebits_model::inspection::{DifferenceDetail, Excerpt};

const WIDTH: usize = 16;

#[derive(Template)]
#[template(path = "parts/hex.html")]
pub struct HexDump {
    sides: [Option<Side>; 2],
}

struct Side {
    in_file: bool,
    offset: u64,
    /// Each with whether it is marked.
    bytes: Vec<(u8, bool)>,
}

/// An excerpt's bytes, and where among them the value lies.
struct Decoded {
    bytes: Vec<u8>,
    start: usize,
    length: u64,
}

impl HexDump {
    pub fn new(detail: &DifferenceDetail) -> Self {
        let (values, excerpt) =
            ([&detail.difference.a, &detail.difference.b], |side: usize| detail.excerpts.get(side)?.as_ref());
        let decoded = [0, 1].map(|side| Decoded::new(excerpt(side)?, values[side]));
        let sides = [0, 1].map(|side| {
            let (Excerpt { in_file, offset, .. }, ours) = (excerpt(side)?, decoded[side].as_ref()?);
            Some(Side { in_file: *in_file, offset: *offset, bytes: ours.marked_against(decoded[1 - side].as_ref()) })
        });
        Self { sides }
    }

    pub fn is_empty(&self) -> bool {
        self.sides.iter().all(Option::is_none)
    }
}

impl Decoded {
    fn new(excerpt: &Excerpt, value: &Value) -> Option<Self> {
        let start =
            value.file_offset.filter(|_| excerpt.in_file).unwrap_or(value.offset).checked_sub(excerpt.offset)?;
        Some(Self { bytes: hex::decode(&excerpt.hex).ok()?, start: start as usize, length: value.length })
    }

    /// Marks the value's bytes, less those that the other side's value has at the same distance from its start.
    fn marked_against(&self, other: Option<&Self>) -> Vec<(u8, bool)> {
        let differs = |index: usize, byte: u8| {
            let within = index.checked_sub(self.start).filter(|within| (*within as u64) < self.length);
            within.is_some_and(|within| other.and_then(|other| other.value_byte(within)) != Some(byte))
        };
        self.bytes.iter().enumerate().map(|(index, byte)| (*byte, differs(index, *byte))).collect()
    }

    fn value_byte(&self, within: usize) -> Option<u8> {
        self.bytes.get(self.start + within).copied().filter(|_| (within as u64) < self.length)
    }
}

impl Side {
    /// Each row's offset, then its hex and its characters, both in stretches that are marked or not.
    fn rows(&self) -> impl Iterator<Item = (u64, [Vec<(String, bool)>; 2])> {
        (self.offset..).step_by(WIDTH).zip(self.bytes.chunks(WIDTH)).map(|(offset, row)| {
            let (mut digits, mut characters) = (Vec::new(), Vec::new());
            for stretch in row.chunk_by(|a, b| a.1 == b.1) {
                let (bytes, is_marked) = (stretch.iter().map(|(byte, _)| *byte), stretch[0].1);
                let spelled: Vec<_> = bytes.clone().map(|byte| format!("{byte:02x}")).collect();
                digits.extend([(spelled.join(" "), is_marked), (" ".into(), false)]);
                let printable = |byte: u8| if matches!(byte, b' '..=b'~') { byte.into() } else { '·' };
                characters.push((bytes.map(printable).collect(), is_marked));
            }
            digits.push(("   ".repeat(WIDTH - row.len()), false));
            (offset, [digits, characters])
        })
    }
}

impl HtmlSafe for HexDump {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bytes_of_the_value_that_the_other_side_lacks_are_marked() {
        let a = Decoded { bytes: b"..v1.0xx".into(), start: 2, length: 4 };
        let b = Decoded { bytes: b"-v2.01yy".into(), start: 1, length: 5 };
        let marked = |ours: &Decoded, theirs| -> Vec<u8> {
            ours.marked_against(theirs).into_iter().filter_map(|(byte, is_marked)| is_marked.then_some(byte)).collect()
        };
        assert_eq!([marked(&a, Some(&b)), marked(&b, Some(&a)), marked(&a, None)], [&b"1"[..], b"21", b"v1.0"]);
    }
}
