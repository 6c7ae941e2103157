//! Two functions or variables that may behave differently, side by side.

mod data;
mod rows;

use samebits_model::difference::{Cause, CodeChange, CodeChangeKind, Instruction, InstructionRow, OperandChange};
use samebits_model::text::escape;

pub use self::data::Lengths;
use self::rows::Row;
use super::block_place;
use super::modules::Modules;
use crate::both::Both;
use crate::finding::RawDifference;
use crate::llvm::text::body::Body;
use crate::llvm::text::line::{Line, Term, TermKind};
use crate::llvm::text::module::Module;
use crate::llvm::text::resolver::Resolver;
use crate::llvm::text::tokens::{Kind, Token};

pub const MOST_ROWS: usize = 60;
const CONTEXT_ROWS: usize = 2;
const LONGEST_LINE: usize = 1_000;

pub fn explain<'a>(
    modules: &Modules<'a>,
    index: usize,
    bodies: Both<&Body<'a>>,
    resolvers: &mut Both<Resolver<'a>>,
    lengths: &mut Lengths,
) -> Vec<RawDifference> {
    let global = &modules.globals().a[index];
    let rows = rows::line_up(bodies);
    let differing: Vec<_> = rows.iter().filter(|row| row.differs).collect();
    let mut site = modules.location_of(global);
    // LLVM infers attributes such as `range` from the body, so a changed instruction says more than a changed header.
    let is_in_body = |row: &&&Row| row.entries.any(|entry| entry.is_some_and(|entry| entry.block.is_some()));
    let Some(first) = differing.iter().find(is_in_body).or(differing.first()) else {
        let summary = "The same instructions share their alias scopes or other distinct metadata in another way.";
        return vec![RawDifference::new(
            Cause::Code,
            &site,
            summary,
            modules.values(bodies.map(|body| body.header.text)),
        )];
    };
    if let Some(label) = first.entries.first().and_then(|entry| entry.block) {
        site = site.inside(block_place(label));
    }
    let texts = first.entries.map(|entry| entry.map_or(&[][..], |entry| entry.line.text));
    if let Some(root) = data::length_of(&differing, lengths) {
        let summary = "It holds the length of a string that differs.";
        return vec![RawDifference::new(Cause::Size, &site, summary, modules.values(texts)).following(Some(root))];
    }
    if let Some(found) = data::times(modules, &site, &differing) {
        return vec![found];
    }
    if !global.is_function {
        let summary = "Its value, type or attributes differ.";
        let whole = || vec![RawDifference::new(Cause::Code, &site, summary, modules.values(texts))];
        return data::string(modules, &site, index, first, lengths).unwrap_or_else(whole);
    }

    let operands = operands(&differing);
    let summary = match &operands {
        Some(operands) => {
            let listed = operands.iter().take(3).map(|OperandChange { instruction, operand, a, b }| {
                format!("{a} → {b} (instruction {instruction}, operand {operand})")
            });
            format!("The same instructions with other operands: {}.", listed.collect::<Vec<_>>().join(", "))
        }
        None if !is_in_body(&first) => "Its signature or attributes differ.".to_owned(),
        None => "The instructions differ.".to_owned(),
    };
    let mut finding = RawDifference::new(Cause::Code, &site, summary, modules.values(texts));
    finding.difference.code = Some(CodeChange {
        kind: if operands.is_some() { CodeChangeKind::Operands } else { CodeChangeKind::Instructions },
        source: [first].into_iter().chain(&differing).find_map(|row| source(modules.modules.a, row.entries.a?.line)),
        rows: listing(&rows, resolvers),
        operands: operands.unwrap_or_default(),
        is_ir: true,
    });
    vec![finding]
}

pub fn instruction(position: usize, line: &Line) -> Instruction {
    Instruction { offset: position as u64, text: one_line(line.text) }
}

/// The file and line that a `!dbg` names.
pub fn source(module: &Module, line: &Line) -> Option<String> {
    let node = |name: Token| Some(&module.definitions[module.definition(name)?]);
    let location = node(*line.remarks.iter().skip_while(|remark| !remark.is("!dbg")).nth(1)?)?;
    let file = node(location.field("file:").or_else(|| node(location.field("scope:")?)?.field("file:"))?)?;
    Some(format!("{}:{}", escape(&file.field("filename:")?.unescaped()), escape(location.field("line:")?.text)))
}

/// `None` if anything but operands differs.
fn operands(rows: &[&Row]) -> Option<Vec<OperandChange>> {
    let mut operands = Vec::new();
    for row in rows {
        let entry = row.entries.a.filter(|entry| entry.block.is_some() && !row.changes.is_empty())?;
        for change in &row.changes {
            let Both { a, b } = change.terms.map(|term| one_line(term.token.text));
            operands.push(OperandChange { instruction: entry.position as u64, operand: change.operand? as u64, a, b });
        }
    }
    operands.truncate(MOST_ROWS);
    Some(operands)
}

fn listing<'a>(rows: &[Row<'_, 'a>], resolvers: &mut Both<Resolver<'a>>) -> Vec<InstructionRow> {
    let is_near_change = |index: usize| {
        rows[index.saturating_sub(CONTEXT_ROWS)..rows.len().min(index + CONTEXT_ROWS + 1)].iter().any(|row| row.differs)
    };
    let has_text = |row: &&Row| row.entries.any(|entry| entry.is_some_and(|entry| !entry.line.text.is_empty()));
    let near = rows.iter().enumerate().filter(|(index, _)| is_near_change(*index)).map(|(_, row)| row);
    let shown = |row: &Row<'_, 'a>| {
        let mut sides = row.entries.map(|entry| entry.map(|entry| instruction(entry.position, entry.line)));
        if let Some(definitions) = row.changes.iter().find_map(|change| behind(change.terms, resolvers)) {
            Both::new(&mut sides.a, &mut sides.b).with(definitions, |instruction, definition| {
                instruction.iter_mut().for_each(|it| it.text = format!("{} ; {}", it.text, one_line(definition)));
            });
        }
        InstructionRow { a: sides.a, b: sides.b, differs: row.differs }
    };
    near.filter(has_text).take(MOST_ROWS).map(shown).collect()
}

/// `!range !0` may read the same on both sides. This finds the innermost definitions that do not.
fn behind<'a>(mut terms: Both<Term<'a>>, resolvers: &mut Both<Resolver<'a>>) -> Option<Both<&'a [u8]>> {
    const DEEPEST: usize = 16;
    let modules = resolvers.as_ref().map(|resolver| resolver.module);
    if terms.a.token == terms.b.token && terms.a.token.kind == Kind::Global {
        return modules.with(terms, |module, term| Some(module.globals[module.global(term.token)?].header)).complete();
    }
    let mut statements = None;
    for _ in 0..DEEPEST {
        let definitions = modules.with(terms, |module, term| {
            let index = module.definition(term.token).filter(|_| matches!(term.kind, TermKind::Content(_)))?;
            Some(&module.definitions[index])
        });
        let Some(definitions) = definitions.complete() else { break };
        statements = Some(definitions.map(|definition| definition.statement));
        let lines = Both::new(resolvers.a.line(definitions.a.value), resolvers.b.line(definitions.b.value));
        let mut pairs = lines.a.terms.iter().zip(&lines.b.terms).filter(|(a, _)| a.token != definitions.a.name);
        let Some((&a, &b)) = pairs.find(|(a, b)| a.kind != b.kind) else { break };
        terms = Both::new(a, b);
    }
    statements
}

fn one_line(text: &[u8]) -> String {
    let lines: Vec<_> =
        text[..text.len().min(LONGEST_LINE)].split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).collect();
    escape(&lines.join(&b' '))
}
