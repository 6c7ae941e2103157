//! One side's program: its parts, addresses, symbols and relocations, each read when first needed.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use foldhash::HashMap;

use super::source::Sources;
use crate::compare::{Context, Plain};
use crate::finding::Side;
use crate::format::{Architecture, Layout, PartKind, Program, Relocation, Symbol};

/// Parts that are not loaded get addresses from here on, far apart, so that every byte has one.
const UNLOADED: u64 = 1 << 62;
const UNLOADED_SHIFT: u32 = 36;
const LONGEST_LITERAL: usize = 1 << 14;
const MOST_ALIASES: usize = 64;

pub struct Image<'a> {
    pub file: Side<'a>,
    pub layout: &'a Layout,
    pub program: Program,
    pub sources: Sources,
    context: &'a Context<'a>,
    /// By rising address.
    loaded: Vec<(Range<u64>, usize)>,
    contents: Vec<OnceLock<Content>>,
    symbols: OnceLock<Symbols>,
    relocations: Vec<OnceLock<Vec<Relocation>>>,
    patches: OnceLock<Vec<(u64, Patch)>>,
}

enum Content {
    Stored,
    /// Decompressed, or with fields blanked.
    Copied(Vec<u8>),
    Unopened,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Position {
    pub part: usize,
    pub offset: usize,
}

#[derive(Default)]
pub struct Symbols {
    /// Those of every table.
    pub all: Vec<Symbol>,
    /// Where each table's symbols lie in `all`.
    pub tables: HashMap<usize, Range<usize>>,
    /// For each part, its functions and variables, by rising offset.
    pub objects: Vec<Vec<usize>>,
}

/// What a relocation writes.
#[derive(Clone, Copy)]
pub struct Patch {
    pub target: Option<u64>,
    pub symbol: Option<usize>,
}

impl<'a> Image<'a> {
    pub fn new(context: &'a Context<'a>, file: Side<'a>, layout: &'a Layout, program: Program) -> Self {
        let memory = layout.parts.iter().enumerate().filter_map(|(index, part)| Some((part.memory.clone()?, index)));
        let mut loaded: Vec<_> = memory.filter(|(range, _)| !range.is_empty()).collect();
        loaded.sort_by_key(|(range, _)| range.start);
        Self {
            file,
            layout,
            program,
            context,
            loaded,
            sources: Sources::default(),
            contents: layout.parts.iter().map(|_| OnceLock::new()).collect(),
            symbols: OnceLock::new(),
            relocations: layout.parts.iter().map(|_| OnceLock::new()).collect(),
            patches: OnceLock::new(),
        }
    }

    /// A part's plain content, with the fields inside it blanked, since those are compared as fields.
    pub fn side(&self, index: usize) -> Side<'_> {
        let part = &self.layout.parts[index];
        let stored = self.file.slice(part.data.clone());
        match self.content(index) {
            Content::Stored => stored,
            Content::Copied(bytes) => Side { bytes, origin: stored.origin.filter(|_| part.codec.is_none()) },
            Content::Unopened => Side::unplaced(&[]),
        }
    }

    pub fn is_open(&self, part: usize) -> bool {
        !matches!(self.content(part), Content::Unopened)
    }

    fn content(&self, index: usize) -> &Content {
        let part = &self.layout.parts[index];
        self.contents[index].get_or_init(|| {
            let Ok(Plain { mut bytes, .. }) = self.context.plain(self.file, part) else { return Content::Unopened };
            let ranges = part.fields.iter().map(|field| &field.range).filter(|_| part.codec.is_none());
            for range in ranges.filter(|range| part.data.contains(&range.start) && range.end <= part.data.end) {
                bytes.to_mut()[range.start - part.data.start..range.end - part.data.start].fill(0);
            }
            match bytes {
                Cow::Borrowed(_) => Content::Stored,
                Cow::Owned(bytes) => Content::Copied(bytes),
            }
        })
    }

    pub fn size(&self, part: usize) -> usize {
        let part_of_file = &self.layout.parts[part];
        match (&part_of_file.memory, part_of_file.codec) {
            (Some(memory), _) => (memory.end - memory.start) as usize,
            (None, Some(_)) => self.side(part).bytes.len(),
            (None, None) => part_of_file.data.len(),
        }
    }

    pub fn address(&self, part: usize, offset: usize) -> u64 {
        let start = self.layout.parts[part].memory.as_ref().map(|memory| memory.start);
        start.unwrap_or(UNLOADED + ((part as u64) << UNLOADED_SHIFT)).wrapping_add(offset as u64)
    }

    /// The part that holds an address, and the one that ends at it.
    pub fn positions(&self, address: u64) -> impl Iterator<Item = Position> {
        let unloaded = address.checked_sub(UNLOADED).map(|rest| Position {
            part: (rest >> UNLOADED_SHIFT) as usize,
            offset: (rest & ((1 << UNLOADED_SHIFT) - 1)) as usize,
        });
        let before = &self.loaded[..self.loaded.partition_point(|(range, _)| range.start <= address)];
        let loaded = before.iter().rev().take(2).filter(move |(range, _)| address <= range.end);
        let loaded =
            loaded.map(move |(range, part)| Position { part: *part, offset: (address - range.start) as usize });
        loaded.chain(unloaded.filter(|position| position.part < self.layout.parts.len()))
    }

    pub fn position(&self, address: u64) -> Option<Position> {
        self.positions(address).next()
    }

    pub fn symbols(&self) -> &Symbols {
        self.symbols.get_or_init(|| {
            let mut symbols = Symbols { objects: vec![Vec::new(); self.layout.parts.len()], ..Symbols::default() };
            for (index, part) in self.layout.parts.iter().enumerate() {
                // A real file has a static and a dynamic table at most.
                if let (PartKind::Symbols(read), ..4) = (&part.kind, symbols.tables.len()) {
                    let start = symbols.all.len();
                    symbols.all.append(&mut read(self.file.bytes, self.layout, index));
                    symbols.tables.insert(index, start..symbols.all.len());
                }
            }
            for (index, symbol) in symbols.all.iter().enumerate().filter(|(_, symbol)| symbol.is_object) {
                symbol.part.into_iter().for_each(|part| symbols.objects[part].push(index));
            }
            symbols
                .objects
                .iter_mut()
                .for_each(|objects| objects.sort_by_cached_key(|&index| symbols.all[index].value));
            symbols
        })
    }

    pub fn name(&self, symbol: usize) -> &'a [u8] {
        &self.file.bytes[self.symbols().all[symbol].name.clone()]
    }

    pub fn readable_name(&self, symbol: usize) -> String {
        match self.name(symbol) {
            b"" => format!("#{}", self.symbols().all[symbol].number),
            name => crate::cause::readable_name(name),
        }
    }

    /// The function or variable that holds a byte.
    pub fn symbol_at(&self, position: Position) -> Option<usize> {
        let symbols = self.symbols();
        let holds = |&index: &usize| {
            let Symbol { value, size, .. } = symbols.all[index];
            (position.offset as u64).checked_sub(value).is_some_and(|into| into < size.unwrap_or(u64::MAX).max(1))
        };
        let objects = &symbols.objects[position.part];
        let before = &objects[..objects.partition_point(|&index| symbols.all[index].value <= position.offset as u64)];
        before.iter().rev().take(MOST_ALIASES).copied().find(holds)
    }

    /// Whether text that is no variable starts here, and ends with a NUL.
    pub fn is_literal(&self, position: Position) -> bool {
        let rest = self.side(position.part).bytes.get(position.offset..).unwrap_or_default();
        literal_length(rest).is_some_and(|length| length > 2) && self.symbol_at(position).is_none()
    }

    /// Whether a NUL lies there, after at least so many bytes of text.
    pub fn ends_literal(&self, position: Position, length: usize) -> bool {
        let is_data = matches!(self.layout.parts[position.part].kind, PartKind::Data);
        let end = position
            .offset
            .checked_sub(length)
            .and_then(|start| self.side(position.part).bytes.get(start..=position.offset));
        is_data && end.and_then(literal_length) == Some(length + 1) && self.symbol_at(position).is_none()
    }

    pub fn symbols_starting_at(&self, position: Position) -> &[usize] {
        let symbols = self.symbols();
        let objects = &symbols.objects[position.part];
        let from = &objects[objects.partition_point(|&index| symbols.all[index].value < position.offset as u64)..];
        &from[..from
            .iter()
            .take(MOST_ALIASES)
            .take_while(|&&index| symbols.all[index].value == position.offset as u64)
            .count()]
    }

    pub fn relocations(&self, table: usize) -> &[Relocation] {
        self.relocations[table].get_or_init(|| match self.layout.parts[table].kind {
            PartKind::Relocations(read) => read(self.file.bytes, self.layout, table),
            _ => Vec::new(),
        })
    }

    pub fn place_of(&self, relocation: &Relocation) -> u64 {
        relocation.part.map_or(relocation.offset, |part| self.address(part, relocation.offset as usize))
    }

    pub fn patch_of(&self, relocation: &Relocation) -> Patch {
        let symbols = self.symbols();
        let symbol = relocation.symbol.and_then(|(table, number)| {
            let table = symbols.tables.get(&table)?;
            let found = symbols.all[table.clone()].binary_search_by_key(&number, |symbol| symbol.number);
            Some(table.start + found.ok()?)
        });
        let base = match symbol.map(|symbol| &symbols.all[symbol]) {
            Some(symbol) => symbol.part.map(|part| self.address(part, symbol.value as usize)),
            None => (!self.program.is_object).then_some(0),
        };
        Patch {
            target: base.map(|base| base.wrapping_add_signed(relocation.addend.wrapping_add(relocation.bias))),
            symbol,
        }
    }

    /// What relocations write at these addresses.
    pub fn patches(&self, addresses: Range<u64>) -> impl Iterator<Item = Patch> {
        let patches = self.patches.get_or_init(|| {
            let all = (0..self.layout.parts.len()).flat_map(|table| self.relocations(table));
            let mut patches: Vec<_> = all.map(|found| (self.place_of(found), self.patch_of(found))).collect();
            patches.sort_by_key(|(place, _)| *place);
            patches
        });
        let from = &patches[patches.partition_point(|(place, _)| *place < addresses.start)..];
        from.iter().take_while(move |(place, _)| *place < addresses.end).map(|(_, patch)| *patch)
    }

    /// The symbol that an address stands for, if it is a slot of the GOT or a stub that jumps through one.
    pub fn import_at(&self, address: u64) -> Option<usize> {
        let position = self.position(address)?;
        let part = &self.layout.parts[position.part];
        let slot = if part.name.starts_with(b".plt") && self.program.architecture == Architecture::X86_64 {
            let stub = self.file.bytes[part.data.clone()].get(position.offset..)?;
            let jump = stub.windows(2).take(6).position(|opcode| opcode == b"\xff\x25")?;
            let distance = i32::from_le_bytes(*stub[jump + 2..].first_chunk()?);
            address.wrapping_add_signed(jump as i64 + 6 + i64::from(distance))
        } else {
            Some(address).filter(|_| part.name.starts_with(b".got"))?
        };
        self.patches(slot..slot.saturating_add(1)).next()?.symbol
    }
}

/// Of the text at the start of these bytes, with its NUL.
pub fn literal_length(bytes: &[u8]) -> Option<usize> {
    let text = &bytes[..memchr::memchr(0, &bytes[..bytes.len().min(LONGEST_LITERAL)])?];
    (is_plain_text(text) && !text.is_empty()).then_some(text.len() + 1)
}

pub fn is_plain_text(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| !byte.is_ascii_control() || b"\t\n\r\x1b".contains(byte)) && str::from_utf8(bytes).is_ok()
}
