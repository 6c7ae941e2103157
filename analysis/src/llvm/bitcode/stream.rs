//! LLVM's bitstream: nested blocks of records, packed by abbreviations that the stream itself defines.

use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;

use super::names;
use super::packed::{Packed, Record};
use crate::format::Malformed;

type Parsed<T> = Result<T, Malformed>;

const END_BLOCK: u64 = 0;
const ENTER_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const UNABBREVIATED: u64 = 3;
const BLOCK_INFO: u32 = 0;
const SET_BLOCK_ID: u32 = 1;
const DEEPEST: usize = 16;
/// Operands may take no bits at all, so without a bound a few bytes could ask for any amount of memory.
const MOST_OPERANDS_PER_BYTE: usize = 16;
const CHAR6: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";

pub struct Block<'a> {
    pub id: u32,
    /// With its header, for a block at the top level.
    pub range: Range<usize>,
    pub records: Packed<'a>,
    pub blocks: Vec<Block<'a>>,
}

#[derive(Clone, Copy)]
enum Operand {
    Literal(u64),
    Fixed(u32),
    Variable(u32),
    Array,
    Char6,
    Blob,
}

/// Two gibibytes of them.
const MOST_OPERANDS: usize = 1 << 28;

type Abbreviations = Vec<Rc<[Operand]>>;

/// The blocks at the top level. Linkers join whole streams, with zeros between them.
pub fn read(bytes: &[u8]) -> Parsed<Vec<Block<'_>>> {
    let (mut blocks, mut start, mut allowance) =
        (Vec::new(), 0, MOST_OPERANDS.min(bytes.len() * MOST_OPERANDS_PER_BYTE));
    while let Some(padding) = bytes[start..].iter().position(|byte| !matches!(byte, 0 | b'\n')) {
        start += padding;
        // Words count from the start of each stream.
        let stream = &bytes[start..];
        if !stream.starts_with(super::MAGIC) {
            return Err(Malformed("something other than a block lies at its top level"));
        }
        let mut reader = Reader { bits: Bits { bytes: stream, at: 32 }, shared: HashMap::default(), allowance };
        while stream.get(reader.bits.at / 8).is_some_and(|&byte| u64::from(byte & 3) == ENTER_BLOCK) {
            let from = reader.bits.at / 8;
            reader.bits.at += 2;
            let block = reader.block(0)?;
            blocks.push(Block { range: start + from..start + block.range.end, ..block });
        }
        (start, allowance) = (start + reader.bits.at / 8, reader.allowance);
    }
    Ok(blocks)
}

struct Reader<'a> {
    bits: Bits<'a>,
    /// What BLOCKINFO has defined for each kind of block.
    shared: HashMap<u32, Abbreviations>,
    allowance: usize,
}

impl<'a> Reader<'a> {
    fn block(&mut self, depth: usize) -> Parsed<Block<'a>> {
        let (id, width) = (self.bits.variable(8)? as u32, self.bits.variable(4)?);
        if depth > DEEPEST || !(2..=32).contains(&width) {
            return Err(Malformed("a block's header is out of range"));
        }
        self.bits.align();
        let length = self.bits.fixed(32)? as usize * 4;
        let range = self.bits.at / 8..self.bits.at / 8 + length;
        if id == BLOCK_INFO {
            self.shared.clear();
        }
        let mut abbreviations = self.shared.get(&id).cloned().unwrap_or_default();
        self.spend(abbreviations.len())?;
        let mut block = Block { id, range, records: Packed::new(id), blocks: Vec::new() };
        let (mut record, mut described) = (Record { block: id, ..Record::default() }, None);
        loop {
            match self.bits.fixed(width as u32)? {
                END_BLOCK => break,
                ENTER_BLOCK => block.blocks.push(self.block(depth + 1)?),
                DEFINE_ABBREVIATION => match (self.abbreviation()?, described) {
                    (abbreviation, Some(id)) => self.shared.entry(id).or_default().push(abbreviation),
                    (abbreviation, None) => abbreviations.push(abbreviation),
                },
                number => {
                    self.read_into(&mut record, number, &abbreviations)?;
                    if (id, record.code) == (BLOCK_INFO, SET_BLOCK_ID) {
                        described = record.operands.first().map(|&id| id as u32);
                    }
                    // These only say at which bit each of the other records begins.
                    if !matches!(
                        (id, record.code),
                        (names::METADATA, names::METADATA_INDEX | names::METADATA_INDEX_OFFSET)
                    ) {
                        block.records.push(&record);
                    }
                }
            }
        }
        self.bits.align();
        let is_whole = self.bits.at / 8 == block.range.end && block.range.end <= self.bits.bytes.len();
        if is_whole { Ok(block) } else { Err(Malformed("a block is not as long as it says")) }
    }

    fn abbreviation(&mut self) -> Parsed<Rc<[Operand]>> {
        let bits = &mut self.bits;
        let count = bits.variable(5)?;
        let operand = |_| {
            if bits.fixed(1)? == 1 {
                return Ok(Operand::Literal(bits.variable(8)?));
            }
            Ok(match bits.fixed(3)? {
                kind @ (1 | 2) => match (kind, bits.variable(5)?) {
                    (_, 0) => Operand::Literal(0),
                    (1, width @ ..=32) => Operand::Fixed(width as u32),
                    (2, width @ 2..=32) => Operand::Variable(width as u32),
                    _ => return Err(Malformed("an operand's width is out of range")),
                },
                3 => Operand::Array,
                4 => Operand::Char6,
                5 => Operand::Blob,
                _ => return Err(Malformed("an operand's encoding is unknown")),
            })
        };
        (0..count).map(operand).collect()
    }

    fn read_into(&mut self, record: &mut Record<'a>, number: u64, abbreviations: &Abbreviations) -> Parsed<()> {
        const PLAIN: &[Operand] = &[Operand::Variable(6), Operand::Array, Operand::Variable(6)];
        let layout = match number - UNABBREVIATED {
            0 => PLAIN,
            number => abbreviations.get(number as usize - 1).ok_or(Malformed("an abbreviation is not defined"))?,
        };
        self.spend(layout.len() + 2)?;
        let mut layout = layout.iter();
        (record.code, record.blob) = (self.scalar(layout.next())? as u32, &[]);
        record.operands.clear();
        while let Some(operand) = layout.next() {
            match operand {
                Operand::Array => {
                    let (length, element) = (self.bits.variable(6)? as usize, layout.next());
                    self.spend(length)?;
                    for _ in 0..length {
                        record.operands.push(self.scalar(element)?);
                    }
                }
                Operand::Blob => record.blob = self.bits.blob()?,
                _ => record.operands.push(self.scalar(Some(operand))?),
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn scalar(&mut self, operand: Option<&Operand>) -> Parsed<u64> {
        match operand {
            Some(&Operand::Literal(value)) => Ok(value),
            Some(&Operand::Fixed(width)) => self.bits.fixed(width),
            Some(&Operand::Variable(width)) => self.bits.variable(width),
            Some(Operand::Char6) => Ok(CHAR6[self.bits.fixed(6)? as usize].into()),
            _ => Err(Malformed("an abbreviation lacks a number where it needs one")),
        }
    }

    fn spend(&mut self, operands: usize) -> Parsed<()> {
        self.allowance = self.allowance.checked_sub(operands).ok_or(Malformed("it holds too many operands"))?;
        Ok(())
    }
}

pub struct Bits<'a> {
    pub bytes: &'a [u8],
    pub at: usize,
}

impl<'a> Bits<'a> {
    /// At most 32 bits.
    #[inline]
    fn fixed(&mut self, width: u32) -> Parsed<u64> {
        if self.at + width as usize > self.bytes.len() * 8 {
            return Err(Malformed::TRUNCATED);
        }
        let rest = &self.bytes[self.at / 8..];
        let word = rest
            .first_chunk()
            .map_or_else(|| crate::format::Endian::Little.read(rest), |word| u64::from_le_bytes(*word));
        let value = word >> (self.at % 8) & ((1 << width) - 1);
        self.at += width as usize;
        Ok(value)
    }

    #[inline]
    pub fn variable(&mut self, width: u32) -> Parsed<u64> {
        let (mut value, mut shift, more) = (0, 0, 1 << (width - 1));
        while shift < u64::BITS {
            let chunk = self.fixed(width)?;
            value |= (chunk & (more - 1)) << shift;
            if chunk & more == 0 {
                return Ok(value);
            }
            shift += width - 1;
        }
        Err(Malformed("a number is too long"))
    }

    fn blob(&mut self) -> Parsed<&'a [u8]> {
        let length = self.variable(6)? as usize;
        self.align();
        let blob = self.bytes.get(self.at / 8..).and_then(|rest| rest.get(..length)).ok_or(Malformed::TRUNCATED)?;
        self.at += length * 8;
        self.align();
        Ok(blob)
    }

    fn align(&mut self) {
        self.at = self.at.next_multiple_of(32);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The start of a block with one record, whose array claims `count` operands that take no bits.
    fn array_of_nothing(count: u64, file_size: usize) -> Vec<u8> {
        let header = [(ENTER_BLOCK, 2), (8, 8), (3, 4), (0, 18), (0, 32)];
        let abbreviation = [(DEFINE_ABBREVIATION, 3), (3, 5), (1, 1), (7, 8), (0, 1), (3, 3), (1, 1), (0, 8)];
        let length = (0..7).map(|chunk| (count >> (5 * chunk) & 31 | if chunk < 6 { 32 } else { 0 }, 6));
        let fields = header.into_iter().chain(abbreviation).chain([(UNABBREVIATED + 1, 3)]).chain(length);
        let mut file = vec![0; file_size];
        file[..4].copy_from_slice(super::super::MAGIC);
        for (at, bit) in (32..).zip(fields.flat_map(|(value, width)| (0..width).map(move |bit| value >> bit & 1))) {
            file[at / 8] |= (bit as u8) << (at % 8);
        }
        file
    }

    #[test]
    fn operands_are_bounded_by_the_size_of_the_file_and_in_all() {
        let refusal = |count, size| read(&array_of_nothing(count, size)).err().map(|Malformed(reason)| reason);
        assert_eq!(refusal(900, 64), Some("a block is not as long as it says"));
        assert_eq!(refusal(1025, 64), Some("it holds too many operands"));
        assert_eq!(refusal((1 << 28) + 1, 32 << 20), Some("it holds too many operands"));
    }
}
