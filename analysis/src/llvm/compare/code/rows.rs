//! Lines up the instructions of two functions. A value is the same on both sides if its definitions are lined up, so
//! one new instruction does not make every later one differ.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use crate::align::tokens::{Step, steps};
use crate::both::Both;
use crate::llvm::text::body::Body;
use crate::llvm::text::line::{Line, Slot, Term, TermKind};
use crate::llvm::text::tokens::Token;

#[derive(Clone, Copy)]
pub struct Entry<'b, 'a> {
    pub line: &'b Line<'a>,
    /// How many instructions come before it.
    pub position: usize,
    /// The label of its block, if it is in one.
    pub block: Option<Option<Token<'a>>>,
}

pub struct Row<'b, 'a> {
    pub entries: Both<Option<Entry<'b, 'a>>>,
    pub differs: bool,
    /// Where two lines of one length differ.
    pub changes: Vec<Change<'a>>,
}

pub struct Change<'a> {
    pub terms: Both<Term<'a>>,
    /// Which of the instruction's operands it is, as written, if it is one on both sides.
    pub operand: Option<usize>,
}

pub fn line_up<'b, 'a>(bodies: Both<&'b Body<'a>>) -> Vec<Row<'b, 'a>> {
    let entries = bodies.map(entries);
    let entries = entries.slices();
    let pairs = pair(entries);
    let paired = || pairs.iter().filter_map(|pair| Some(entries.at(pair.complete()?)));
    let slots: HashMap<Slot, Slot> =
        paired().filter(|pair| pair.a.block.is_some()).map(|pair| (pair.a.line.slot, pair.b.line.slot)).collect();
    let row = |pair: &Both<Option<usize>>| {
        let entries = entries.with(*pair, |entries, index| Some(entries[index?]));
        let changes = entries.complete().and_then(|entries| changes(entries.map(|entry| entry.line), &slots));
        let differs = changes.as_ref().is_none_or(|changes| !changes.is_empty());
        Row { entries, differs, changes: changes.unwrap_or_default() }
    };
    pairs.iter().map(row).collect()
}

fn entries<'b, 'a>(body: &'b Body<'a>) -> Vec<Entry<'b, 'a>> {
    let (mut entries, mut position) = (vec![Entry { line: &body.header, position: 0, block: None }], 0);
    for block in &body.blocks {
        for line in &block.lines {
            entries.push(Entry { line, position, block: Some(block.lines[0].defines) });
            position += usize::from(!line.terms.is_empty());
        }
    }
    entries
}

fn pair(entries: Both<&[Entry]>) -> Vec<Both<Option<usize>>> {
    if entries.map(|entries| entries.iter().map(|entry| entry.line.opcode()).collect::<Vec<_>>()).same() {
        return (0..entries.a.len()).map(|index| Both::new(Some(index), Some(index))).collect();
    }
    let key = |entry: &Entry| {
        let unnumbered = entry.line.kinds().filter(|kind| !matches!(kind, TermKind::Local(_)));
        FixedState::default().hash_one(unnumbered.collect::<Vec<_>>())
    };
    let keys = entries.map(|entries| entries.iter().map(key).collect::<Vec<_>>());
    let mut pairs = Vec::new();
    for step in steps(keys.slices()) {
        match step {
            Step::Equal(pair) => pairs.push(pair.map(Some)),
            Step::Edit(edit) => {
                let nth = |n| edit.clone().map(|mut range| range.nth(n));
                pairs.extend((0..edit.a.len().max(edit.b.len())).map(nth));
            }
        }
    }
    pairs
}

/// `None` for lines of two lengths.
fn changes<'a>(lines: Both<&Line<'a>>, slots: &HashMap<Slot, Slot>) -> Option<Vec<Change<'a>>> {
    if lines.a.terms.len() != lines.b.terms.len() {
        return None;
    }
    let mut as_in_b = Line { terms: lines.a.terms.clone(), ..Line::default() };
    for term in &mut as_in_b.terms {
        if let TermKind::Local(slot @ Slot { block: 1.., .. }) = term.kind {
            term.kind = slots.get(&slot).map_or(TermKind::Text(b"lost"), |&slot| TermKind::Local(slot));
        }
    }
    as_in_b.sort_incoming();
    let differs = |&index: &usize| as_in_b.terms[index].kind != lines.b.terms[index].kind;
    if !(0..as_in_b.terms.len()).any(|index| differs(&index)) {
        return Some(Vec::new());
    }
    let operands = Both::new(&as_in_b, lines.b).map(Line::operands);
    let (mut changes, mut before) = (Vec::new(), 0);
    for index in as_in_b.written_order() {
        if differs(&index) {
            let operand = (operands.a[index] && operands.b[index]).then_some(before);
            changes.push(Change { terms: Both::new(as_in_b.terms[index], lines.b.terms[index]), operand });
        }
        before += usize::from(operands.a[index]);
    }
    Some(changes)
}
