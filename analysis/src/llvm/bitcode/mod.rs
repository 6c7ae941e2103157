//! Bitcode of any version, as modules whose records are grouped by what they describe.

pub mod names;
mod packed;
mod stream;

use std::ops::Range;

use foldhash::HashMap;
use samebits_model::digest::Digest;
use samebits_model::section::{Place, PlaceKind};
use samebits_model::text::escape;

use self::packed::Packed;
pub use self::packed::Record;
use self::stream::{Bits, Block};
use crate::format::Malformed;

pub const MAGIC: &[u8] = b"BC\xc0\xde";
const LARGEST: usize = 256 << 20;
const LONGEST_NAME: usize = 4096;

pub struct Module<'a> {
    pub groups: Vec<Group<'a>>,
    file: &'a [u8],
    /// Its identification, its module block and its string table.
    pieces: Vec<Range<usize>>,
}

/// A symbol with its body, a field, or a block that the whole module shares.
pub struct Group<'a> {
    pub place: Place,
    blocks: Vec<Packed<'a>>,
    /// The bytes of its block, if it has one.
    pub size: usize,
}

/// A file holds several modules after `ld -r`, and where ThinLTO splits one.
pub fn modules(file: &[u8]) -> Result<Vec<Module<'_>>, Malformed> {
    if file.len() > LARGEST {
        return Err(Malformed("it is larger than 256 MiB"));
    }
    let (mut modules, mut unnamed, mut waiting) = (Vec::<Module>::new(), Vec::new(), Vec::new());
    for block in stream::read(file)? {
        match block.id {
            names::MODULE => unnamed.push((std::mem::take(&mut waiting), block)),
            names::STRTAB if unnamed.len() > 64 => return Err(Malformed("too many modules share a string table")),
            names::STRTAB => {
                let strings = block.records.records().next().map_or(&[][..], |record| record.blob);
                for (before, module) in unnamed.drain(..) {
                    modules.push(Module::new(file, before, module, strings, block.range.clone()));
                }
                let last = modules.last_mut().ok_or(Malformed("a string table has no module"))?;
                last.groups.extend(waiting.drain(..).chain([block]).map(Group::of_block));
            }
            _ => waiting.push(block),
        }
    }
    match modules.last_mut().filter(|_| unnamed.is_empty()) {
        Some(last) => last.groups.extend(waiting.into_iter().map(Group::of_block)),
        None => return Err(Malformed("it lacks a module or its string table")),
    }
    modules.iter_mut().for_each(|module| number_namesakes(module.groups.iter_mut().map(|group| &mut group.place)));
    Ok(modules)
}

impl<'a> Module<'a> {
    fn new(file: &'a [u8], before: Vec<Block<'a>>, module: Block<'a>, strings: &[u8], table: Range<usize>) -> Self {
        let identification = before.last().map(|block| block.range.clone());
        let pieces = identification.into_iter().chain([module.range, table]).collect();
        let mut groups: Vec<_> = before.into_iter().map(Group::of_block).collect();
        let (mut defined, mut others) = (Vec::new(), Packed::new(names::MODULE));
        // Many records can claim one long name.
        let mut name_allowance = 8 * file.len() + LONGEST_NAME;
        for mut record in module.records.records() {
            let place = match (record.code, &record.operands[..]) {
                (names::VST_OFFSET, _) => continue,
                (
                    names::GLOBAL_VARIABLE | names::FUNCTION_HEADER | names::ALIAS | names::IFUNC | names::COMDAT,
                    &[start, length, ..],
                ) => {
                    let name = strings.get(start as usize..).and_then(|rest| rest.get(..length as usize));
                    let name = name.map_or(&[][..], |name| &name[..name.len().min(LONGEST_NAME).min(name_allowance)]);
                    name_allowance -= name.len();
                    record.operands.drain(..2);
                    if record.code == names::FUNCTION_HEADER && record.operands.get(2) == Some(&0) {
                        defined.push(groups.len());
                    }
                    without_partition(&mut record);
                    let sigil = if record.code == names::COMDAT { "$" } else { "" };
                    Place::new(PlaceKind::Symbol, format!("{sigil}{}", escape(name)))
                }
                (code, _) if let Some(name) = names::field(code) => Place::new(PlaceKind::Field, name),
                _ => {
                    others.push(&record);
                    continue;
                }
            };
            groups.push(Group { place, blocks: vec![Packed::of(&record)], size: 0 });
        }
        groups.push(Group { place: block_place(names::MODULE), blocks: vec![others], size: 0 });
        // Bodies come in the order of the headers that promise one.
        let mut defined = defined.into_iter();
        for block in module.blocks {
            let owner = (block.id == names::FUNCTION).then(|| defined.next()).flatten();
            let mut group = Group::of_block(block);
            match owner {
                Some(index) => {
                    groups[index].size = group.size;
                    groups[index].blocks.append(&mut group.blocks);
                }
                None => groups.push(group),
            }
        }
        Self { groups, file, pieces }
    }

    /// A file that holds this module alone, as libLLVM wants it.
    pub fn alone(&self) -> Vec<u8> {
        let pieces = self.pieces.iter().map(|piece| &self.file[piece.clone()]);
        [MAGIC].into_iter().chain(pieces).collect::<Vec<_>>().concat()
    }

    pub fn source_filename(&self) -> Option<Vec<u8>> {
        let is_it = |group: &&Group| group.place == Place::new(PlaceKind::Field, names::SOURCE_FILENAME);
        self.groups.iter().find(is_it).map(Group::text)
    }
}

/// Even an empty partition name is an offset into the string table, which every longer name before it moves.
fn without_partition(record: &mut Record) {
    let at = match record.code {
        names::GLOBAL_VARIABLE => 14,
        names::FUNCTION_HEADER => 17,
        names::ALIAS => 9,
        _ => return,
    };
    if let Some([offset, 0]) = record.operands.get_mut(at..at + 2) {
        *offset = 0;
    }
}

impl<'a> Group<'a> {
    fn of_block(block: Block<'a>) -> Self {
        let (place, size) = (block_place(block.id), block.range.len());
        let (mut blocks, mut waiting) = (Vec::new(), vec![block]);
        while let Some(block) = waiting.pop() {
            blocks.push(block.records);
            waiting.extend(block.blocks.into_iter().rev());
        }
        Self { place, blocks, size }
    }

    pub fn records(&self, is_wanted_block: impl Fn(u32) -> bool) -> impl Iterator<Item = Record<'a>> {
        self.blocks.iter().filter(move |packed| is_wanted_block(packed.block)).flat_map(Packed::records)
    }

    pub fn has_the_records_of(&self, other: &Self) -> bool {
        self.blocks == other.blocks
    }

    /// The value of a field.
    pub fn text(&self) -> Vec<u8> {
        self.records(|_| true).next().map(|record| record.text(0)).unwrap_or_default()
    }

    pub fn has_body(&self) -> bool {
        self.place.kind == PlaceKind::Symbol && self.size > 0
    }

    pub fn digest(&self) -> Digest {
        let mut bytes = Vec::new();
        for Record { block, code, operands, blob } in self.records(|_| true) {
            let head = [u64::from(block), u64::from(code), operands.len() as u64, blob.len() as u64];
            bytes.extend(head.iter().chain(&operands).flat_map(|number| number.to_le_bytes()));
            bytes.extend_from_slice(blob);
        }
        Digest::of(bytes)
    }
}

impl<'a> Record<'a> {
    /// The operands from `start` on, as characters.
    pub fn text(&self, start: usize) -> Vec<u8> {
        self.operands.iter().skip(start).map(|&character| character as u8).collect()
    }

    /// The strings of a metadata block, if this is the record that holds them.
    pub fn strings(&self) -> Option<Vec<&'a [u8]>> {
        let (names::METADATA, names::METADATA_STRINGS, &[count, start]) = (self.block, self.code, &self.operands[..])
        else {
            return None;
        };
        let (lengths, mut characters) = self.blob.split_at_checked(start as usize)?;
        let mut lengths = Bits { bytes: lengths, at: 0 };
        (0..count).map(|_| characters.split_off(..lengths.variable(6).ok()? as usize)).collect()
    }
}

fn block_place(id: u32) -> Place {
    match id {
        names::IDENTIFICATION => Place::new(PlaceKind::Field, names::PRODUCER),
        _ => Place::new(PlaceKind::Section, names::block(id)),
    }
}

pub fn number_namesakes<'p>(places: impl Iterator<Item = &'p mut Place>) {
    let mut seen: HashMap<Place, u32> = HashMap::default();
    for place in places {
        let count = *seen.entry(place.clone()).and_modify(|count| *count += 1).or_insert(1);
        place.occurrence = (count > 1).then_some(count);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_that_all_claim_one_long_name_cost_no_more_than_their_file() {
        let (file, strings) = ([0; 5000], [b'n'; LONGEST_NAME]);
        let operands = vec![0, LONGEST_NAME as u64];
        let record = Record { block: names::MODULE, code: names::GLOBAL_VARIABLE, operands, blob: &[] };
        let mut block =
            Block { id: names::MODULE, range: 0..0, records: Packed::new(names::MODULE), blocks: Vec::new() };
        (0..1000).for_each(|_| block.records.push(&record));
        let module = Module::new(&file, Vec::new(), block, &strings, 0..0);
        let symbols = module.groups.iter().filter(|group| group.place.kind == PlaceKind::Symbol);
        let lengths: Vec<_> = symbols.map(|group| group.place.name.len()).collect();
        assert_eq!((lengths.len(), lengths[0]), (1000, LONGEST_NAME));
        assert!(lengths.iter().sum::<usize>() < 10 * file.len());
    }
}
