//! Two functions or variables that mean the same: how else they differ.

use foldhash::HashSet;
use samebits_model::difference::{Cause, CodeChange, CodeChangeKind, Impact, InstructionRow, Value};

use super::metadata::Walk;
use super::modules::Modules;
use super::{block_place, code, strings};
use crate::align::order::same_items;
use crate::both::Both;
use crate::finding::{Location, RawDifference, first_root, tally};
use crate::llvm::text::body::{Block, Body};
use crate::llvm::text::line::{Line, TermKind};
use crate::llvm::text::module::Global;
use crate::llvm::text::tokens::{Kind, Token, is_numeral};

pub fn compare<'a>(
    modules: &Modules<'a>,
    global: &Global,
    bodies: Both<&Body<'a>>,
    walk: &mut Walk<'a>,
) -> Vec<RawDifference> {
    let mut cosmetic_diff =
        CosmeticDiff { modules, global, bodies, walk, findings: Vec::new(), renamed: HashSet::default() };
    cosmetic_diff.line(bodies.map(|body| &body.header), None);
    let pairs = bodies.a.order.iter().zip(&bodies.b.order).map(|(&a, &b)| Both::new(a, b));
    let blocks = bodies.map(|body| &body.blocks[..]);
    pairs.clone().for_each(|pair| cosmetic_diff.block(blocks.at(pair)));

    let mut findings = cosmetic_diff.findings;
    if bodies.a.order != bodies.b.order {
        let label = |first| blocks.at(first).map(|block| block.lines[0].text);
        findings.extend(modules.order(&modules.location_of(global), "blocks", pairs, label));
    }
    let use_lists = bodies.map(|body| &body.use_lists[..]);
    if let Some(texts) = first_change(use_lists) {
        let found = use_list_order(&modules.location_of(global), modules.values(texts));
        findings.push(unless_uses_changed(found, &findings));
    }
    findings
}

pub fn use_list_order(site: &Location, values: Both<Value>) -> RawDifference {
    let site = site.clone().touching(Impact::Metadata);
    RawDifference::new(Cause::Ordering, &site, "The uses of a value are listed in another order.", values)
}

/// A use-list order is a permutation of the uses as written, so it changes whenever they do.
pub fn unless_uses_changed(mut order: RawDifference, findings: &[RawDifference]) -> RawDifference {
    let moves_uses = |found: &RawDifference| {
        matches!(found.cause(), Cause::Code | Cause::Ordering) && found.difference.impact != Impact::Metadata
    };
    if let Some(root) = first_root(findings, moves_uses) {
        order.follow(Some(root));
        order.difference.cause = Cause::Offset;
    }
    order
}

fn first_change<'a>(lines: Both<&[Line<'a>]>) -> Option<Both<&'a [u8]>> {
    let index = lines.a.iter().zip(lines.b).take_while(|(a, b)| a.kinds().eq(b.kinds())).count();
    let texts = lines.map(|lines| lines.get(index).map_or(&[][..], |line| line.text));
    texts.any(|text| !text.is_empty()).then_some(texts)
}

struct CosmeticDiff<'s, 'a> {
    modules: &'s Modules<'a>,
    global: &'s Global<'s>,
    bodies: Both<&'s Body<'a>>,
    walk: &'s mut Walk<'a>,
    findings: Vec<RawDifference>,
    renamed: HashSet<&'a [u8]>,
}

impl<'a> CosmeticDiff<'_, 'a> {
    fn block(&mut self, blocks: Both<&Block<'a>>) {
        for (a, b) in blocks.a.lines.iter().zip(&blocks.b.lines) {
            self.line(Both::new(a, b), Some(blocks.a));
        }
        let records = blocks.map(|block| &block.debug_records[..]);
        match first_change(records) {
            Some(texts) => {
                let is_moved =
                    same_items(records.map(|lines| lines.iter().map(|line| line.kinds().collect::<Vec<_>>())));
                self.debug_information(if is_moved { Cause::Ordering } else { Cause::Content }, texts);
            }
            None => records.a.iter().zip(records.b).for_each(|(a, b)| self.references(Both::new(a, b))),
        }
    }

    fn line(&mut self, lines: Both<&Line<'a>>, block: Option<&Block<'a>>) {
        self.references(lines);
        let Some(block) = block else {
            let terms = lines.a.terms.iter().zip(&lines.b.terms);
            let parameters =
                terms.filter(|(term, _)| matches!(term.kind, TermKind::Local(_)) && self.global.is_function);
            let names: Vec<_> = parameters.map(|(a, b)| Both::new(a.token, b.token)).collect();
            return names.into_iter().for_each(|names| self.name(names.map(Some)));
        };
        self.name(lines.map(|line| line.defines));
        let summary = match lines.a.opcode() {
            b"phi" => "A phi has the same pairs in another order.",
            b"switch" => "A switch has the same cases in another order.",
            _ => return,
        };
        if !lines.map(Line::written_order).same() {
            let site = self.modules.location_of(self.global).inside(block_place(block.lines[0].defines));
            let mut found =
                RawDifference::new(Cause::Ordering, &site, summary, self.modules.values(lines.map(|line| line.text)));
            if self.findings.len() < code::MOST_ROWS {
                let Both { a, b } =
                    self.bodies.with(lines, |body, line| Some(code::instruction(body.position(line), line)));
                let (source, rows) =
                    (code::source(self.modules.modules.a, lines.a), vec![InstructionRow { a, b, differs: true }]);
                found.difference.code = Some(CodeChange {
                    kind: CodeChangeKind::Operands,
                    source,
                    rows,
                    operands: Vec::new(),
                    is_ir: true,
                });
            }
            tally(&mut self.findings, found);
        }
    }

    /// Numbers merely count what comes before, so two of them are no renaming.
    fn name(&mut self, names: Both<Option<Token<'a>>>) {
        let bare = names.map(|name| name.map_or(&[][..], |name| name.name()));
        if !bare.same() && !bare.all(is_numeral) && self.renamed.insert(bare.a) {
            let site = self.modules.location_of(self.global).touching(Impact::Metadata);
            let found = Vec::from_iter(strings::label(self.modules.context, &site, bare));
            self.modules.placed(found, bare).into_iter().for_each(|found| tally(&mut self.findings, found));
        }
    }

    fn references(&mut self, lines: Both<&Line<'a>>) {
        let terms = lines.a.terms.iter().zip(&lines.b.terms);
        terms.filter(|(a, _)| a.token.kind == Kind::Node).for_each(|(a, b)| self.walk.add(Both::new(a.token, b.token)));
        let remarks = || lines.a.remarks.iter().zip(&lines.b.remarks);
        if lines.a.remarks.len() == lines.b.remarks.len() && remarks().step_by(2).all(|(a, b)| a == b) {
            remarks().for_each(|(a, b)| self.walk.add(Both::new(*a, *b)));
        } else {
            self.debug_information(Cause::Content, lines.map(|line| line.text));
        }
    }

    fn debug_information(&mut self, cause: Cause, texts: Both<&[u8]>) {
        let site = self.modules.location_of(self.global).touching(Impact::Metadata);
        let found = RawDifference::new(cause, &site, "Only the debug information differs.", self.modules.values(texts));
        tally(&mut self.findings, found);
    }
}
