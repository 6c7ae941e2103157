//! A function's blocks, and a numbering of its values that depends on neither names nor the order of blocks.

use foldhash::{HashMap, HashMapExt};

use super::line::{Line, Slot};
use super::module::Global;
use super::tokens::{Kind, is_numeral};

pub struct Block<'a> {
    /// Its label, which may be empty, and then its instructions.
    pub lines: Vec<Line<'a>>,
    pub debug_records: Vec<Line<'a>>,
}

#[derive(Default)]
pub struct Locals<'a> {
    slots: HashMap<&'a [u8], Slot>,
    /// An entry block without a label goes by the first number that the parameters leave free.
    entry: Option<String>,
}

pub struct Flow<'a> {
    pub header: Line<'a>,
    /// As written.
    pub blocks: Vec<Block<'a>>,
    /// The blocks in the order in which a walk from the entry meets them; those it misses come last.
    pub order: Vec<usize>,
    pub use_lists: Vec<Line<'a>>,
    pub locals: Locals<'a>,
}

impl<'a> Flow<'a> {
    pub fn of(global: &Global<'a>) -> Self {
        let (mut blocks, mut use_lists) = (Vec::<Block>::new(), Vec::new());
        for line in global.statements.iter().map(|statement| Line::parse(statement)) {
            if blocks.is_empty() && !line.terms.is_empty() {
                blocks.push(Block { lines: vec![Line::default()], debug_records: Vec::new() });
            }
            match blocks.last_mut().filter(|_| !line.terms.is_empty()) {
                None => blocks.push(Block { lines: vec![line], debug_records: Vec::new() }),
                Some(_) if line.opcode() == b"uselistorder" => use_lists.push(line),
                Some(block) if line.is_debug_record() => block.debug_records.push(line),
                Some(block) => block.lines.push(line),
            }
        }
        let header = Line::parse(global.header);
        let mut locals = if global.is_function { parameters(&header) } else { Locals::default() };
        locals.entry.take_if(|_| blocks.first().is_none_or(|entry| entry.lines[0].defines.is_some()));

        let order = walk(&blocks);
        for (&index, block) in order.iter().zip(1..) {
            for (line, number) in blocks[index].lines.iter_mut().zip(0..) {
                line.slot = Slot { block, line: number };
                locals.slots.extend(line.defines.map(|name| (name.name(), line.slot)));
            }
        }
        Self { header, blocks, order, use_lists, locals }
    }
}

impl Locals<'_> {
    pub fn slot(&self, name: &[u8]) -> Option<Slot> {
        let is_entry = || self.entry.as_ref().is_some_and(|entry| entry.as_bytes() == name);
        self.slots.get(name).copied().or_else(|| is_entry().then_some(Slot { block: 1, line: 0 }))
    }
}

/// A parameter's name ends it; a name that stands alone, or inside `byval(…)`, is a type.
fn parameters<'a>(header: &Line<'a>) -> Locals<'a> {
    let (mut slots, mut depth) = (HashMap::new(), 0);
    for [before, name, after] in header.terms.array_windows().map(|terms| terms.map(|term| term.token)) {
        depth += before.nesting();
        if depth == 1 && name.kind == Kind::Local && !before.is_any(&["(", ",", "{"]) && after.is_any(&[",", ")"]) {
            slots.insert(name.name(), Slot { block: 0, line: slots.len() as u32 });
        }
    }
    let entry = Some(slots.keys().filter(|name| is_numeral(name)).count().to_string());
    Locals { slots, entry }
}

fn walk(blocks: &[Block]) -> Vec<usize> {
    let labels = blocks.iter().enumerate().filter_map(|(index, block)| Some((block.lines[0].defines?.name(), index)));
    let labels: HashMap<_, _> = labels.collect();
    let (mut order, mut is_met) = (Vec::with_capacity(blocks.len()), vec![false; blocks.len()]);
    let mut waiting: Vec<usize> = (0..blocks.len()).rev().collect();
    while let Some(index) = waiting.pop() {
        if !std::mem::replace(&mut is_met[index], true) {
            order.push(index);
            let targets = blocks[index].lines.last().into_iter().flat_map(Line::targets);
            waiting.extend(targets.filter_map(|target| labels.get(target.token.name())));
        }
    }
    order
}
