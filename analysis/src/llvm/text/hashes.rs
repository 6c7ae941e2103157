//! Structural hashes of a module, its globals and their blocks.

use samebits_model::digest::Digest;
use samebits_model::section::{Hashing, Level};

use super::body::{Block, Body};
use super::line::{Line, TermKind};
use super::module::{Linkage, Module};
use super::resolver::Resolver;
use super::tokens::{Kind, Token, significant};

/// Named metadata that describes the build, not the program.
pub const PROVENANCE: &[&str] = &["!llvm.dbg.cu", "!llvm.ident", "!llvm.commandline", "!llvm.gcov"];

/// The module flags that `-g` adds.
const DEBUG_FLAGS: &[&str] = &[
    r#""Dwarf Version""#,
    r#""DWARF64""#,
    r#""Debug Info Version""#,
    r#""CodeView""#,
    r#""debug-info-assignment-tracking""#,
];

pub struct ModuleHashes<'a> {
    pub module: Digest,
    /// In the order of [`Module::globals`].
    pub globals: Vec<GlobalHashes<'a>>,
}

/// A global's own name is no part of its hash, so copies under two names have one.
pub struct GlobalHashes<'a> {
    pub global: Digest,
    /// Each with its label and size.
    pub blocks: Vec<(Option<Token<'a>>, usize, Digest)>,
}

pub fn of_module<'a>(module: &'a Module<'a>, hashing: Hashing) -> ModuleHashes<'a> {
    let mut resolver = Resolver::new(module, None);
    let globals: Vec<_> = (0..module.globals.len()).map(|index| of_global(&mut resolver, index, hashing)).collect();
    let hashed = module.globals.iter().zip(&globals);
    let mut members: Vec<Digest> = match hashing.level {
        Level::Exact => vec![Digest::of(module.text)],
        Level::Shape => hashed.filter(|(_, hashes)| !hashes.blocks.is_empty()).map(|(_, found)| found.global).collect(),
        Level::Meaning => {
            let named = hashed.map(|(global, hashes)| match global.linkage {
                Linkage::Literal => hashes.global,
                _ => Digest::of([global.name.text, &hashes.global.0].concat()),
            });
            named.chain([settings(&mut resolver)]).collect()
        }
    };
    members.sort();
    ModuleHashes { module: Digest::of(members.iter().flat_map(|member| member.0).collect::<Vec<_>>()), globals }
}

pub fn of_global<'a>(resolver: &mut Resolver<'a>, index: usize, hashing: Hashing) -> GlobalHashes<'a> {
    let body = Body::of(resolver, index);
    let encoder = Encoder { module: resolver.module, hashing };
    let blocks: Vec<_> = body.blocks.iter().map(|block| encoder.block(block)).collect();
    let mut bytes = Vec::new();
    if hashing.level != Level::Shape {
        encoder.line(&body.header, &mut bytes);
        bytes.extend(body.sharing.iter().flat_map(|number| number.to_le_bytes()));
    }
    bytes.extend(body.order.iter().flat_map(|&block| blocks[block].2.0));
    if hashing.level == Level::Exact {
        bytes.extend(body.order.iter().flat_map(|&block| (block as u32).to_le_bytes()));
        body.use_lists.iter().for_each(|line| encoder.line(line, &mut bytes));
    }
    GlobalHashes { global: Digest::of(bytes), blocks }
}

/// The target, the module's own assembly and its flags.
fn settings(resolver: &mut Resolver) -> Digest {
    let (module, mut bytes) = (resolver.module, Vec::new());
    let fields = module.fields.iter().filter(|(name, _)| !matches!(*name, "source_filename" | "ModuleID"));
    fields.for_each(|(_, value)| TermKind::Text(value).encode(&mut bytes));
    let mut named: Vec<_> = module.named_metadata.iter().filter(|found| !found.name.is_any(PROVENANCE)).collect();
    named.sort_by_key(|found| found.name.text);
    for found in named {
        let mut terms = resolver.line(found.value).terms;
        terms.retain(|term| term.token.kind != Kind::Punctuation && !is_debug_flag(module, term.token));
        if !terms.is_empty() {
            TermKind::Text(found.name.text).encode(&mut bytes);
            terms.iter().for_each(|term| term.kind.encode(&mut bytes));
        }
    }
    Digest::of(bytes)
}

fn is_debug_flag(module: &Module, node: Token) -> bool {
    let flag = module.definition(node).map(|index| module.definitions[index].value);
    flag.is_some_and(|flag| significant(flag).any(|token| token.is_any(DEBUG_FLAGS)))
}

struct Encoder<'a> {
    module: &'a Module<'a>,
    hashing: Hashing,
}

impl Encoder<'_> {
    fn block<'a>(&self, block: &Block<'a>) -> (Option<Token<'a>>, usize, Digest) {
        let mut lines: Vec<_> = block.lines.iter().collect();
        if self.hashing.level == Level::Exact {
            lines.extend(&block.debug_records);
            lines[1..].sort_by_key(|line| line.text.as_ptr());
        }
        let mut bytes = Vec::new();
        lines.iter().for_each(|line| self.line(line, &mut bytes));
        (block.lines[0].defines, lines.iter().map(|line| line.text.len()).sum(), Digest::of(bytes))
    }

    fn line(&self, line: &Line, bytes: &mut Vec<u8>) {
        if self.hashing.level == Level::Shape {
            TermKind::Text(line.opcode()).encode(bytes);
            return line.targets().for_each(|target| target.kind.encode(bytes));
        }
        let ignored = self.ignored(line);
        let order =
            if self.hashing.level == Level::Exact { line.written_order() } else { (0..ignored.len()).collect() };
        for index in order {
            let term = line.terms[index];
            if ignored[index] { TermKind::Text(b"?") } else { term.kind }.encode(bytes);
            if self.hashing.level == Level::Exact && !ignored[index] && term.kind != TermKind::Text(b"@") {
                self.spelling(term.token, bytes);
            }
        }
        if self.hashing.level == Level::Exact {
            let name = line.defines.filter(|name| name.kind != Kind::Global);
            name.iter().chain(&line.remarks).for_each(|&token| self.spelling(token, bytes));
        }
        TermKind::Text(b"\n").encode(bytes);
    }

    /// A node's number depends on the rest of the module, so debug information stands for its own fields instead.
    fn spelling(&self, token: Token, bytes: &mut Vec<u8>) {
        match (token.kind, self.module.definition(token).map(|node| &self.module.definitions[node])) {
            (Kind::Node, Some(node)) if node.class().is_some() => {
                let fields = significant(node.value).filter(|token| token.kind != Kind::Node);
                fields.for_each(|token| TermKind::Text(token.text).encode(bytes));
            }
            (Kind::Local | Kind::Label, _) if self.hashing.ignores_names => {}
            (Kind::Local | Kind::Global | Kind::Label | Kind::MetadataName, _) => {
                TermKind::Text(token.text).encode(bytes);
            }
            _ => {}
        }
    }

    fn ignored(&self, line: &Line) -> Vec<bool> {
        let Hashing { ignores_constants, ignores_callees, .. } = self.hashing;
        if !ignores_constants && !ignores_callees {
            return vec![false; line.terms.len()];
        }
        let is_ignored = |(index, is_operand): (usize, bool)| {
            let term = line.terms[index];
            let is_called = line.terms.get(index + 1).is_some_and(|next| next.token.is("("));
            is_operand
                && match term.token.kind {
                    Kind::Global if is_called => ignores_callees,
                    Kind::Global => ignores_constants && matches!(term.kind, TermKind::Content(_)),
                    Kind::Local => false,
                    _ => ignores_constants,
                }
        };
        line.operands().into_iter().enumerate().map(is_ignored).collect()
    }
}
