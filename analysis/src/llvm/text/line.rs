//! One instruction, label or header, as tokens that each have a kind.

use std::ops::Range;

use super::tokens::{Kind, Token, significant};

/// Attachments that say where code came from, and nothing about what it does.
const REMARKS: &[&str] = &["!dbg", "!srcloc", "!DIAssignID", "!heapallocsite", "!annotation"];
const LITERALS: &[&str] = &["true", "false", "null", "undef", "poison", "zeroinitializer"];

#[derive(Default)]
pub struct Line<'a> {
    pub text: &'a [u8],
    /// The name of the value or block that it defines.
    pub defines: Option<Token<'a>>,
    pub slot: Slot,
    /// The pairs of a phi and the cases of a switch are sorted.
    pub terms: Vec<Term<'a>>,
    pub remarks: Vec<Token<'a>>,
}

#[derive(Clone, Copy)]
pub struct Term<'a> {
    pub token: Token<'a>,
    pub kind: TermKind<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TermKind<'a> {
    Text(&'a [u8]),
    Local(Slot),
    /// A global, by a number that it shares with its partner in another module.
    Paired(usize),
    /// The hash of what a name stands for.
    Content([u8; 16]),
}

/// Where a value is defined. Block 0 holds the parameters, and line 0 of a block is its label.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot {
    pub block: u32,
    pub line: u32,
}

impl<'a> Line<'a> {
    /// Every term means its text so far.
    pub fn parse(text: &'a [u8]) -> Self {
        let mut line = Self { text, terms: Vec::with_capacity(16), ..Self::default() };
        let mut tokens = significant(text);
        while let Some(token) = tokens.next() {
            match token.kind {
                Kind::Label if line.terms.is_empty() => line.defines = Some(token),
                Kind::Punctuation if token.is("=") && line.terms.len() == 1 && line.defines.is_none() => {
                    line.defines = line.terms.pop().map(|name| name.token);
                }
                Kind::MetadataName if token.is_any(REMARKS) => {
                    line.terms.pop_if(|last| last.token.is(","));
                    line.remarks.extend([Some(token), tokens.next()].into_iter().flatten());
                }
                _ => line.terms.push(Term { token, kind: TermKind::Text(token.text) }),
            }
        }
        if line.opcode() == b"switch" {
            line.sort_cases();
        }
        line
    }

    /// Empty for a label.
    pub fn opcode(&self) -> &'a [u8] {
        let mut tokens = self.terms.iter().map(|term| term.token);
        tokens.find(|token| !token.is_any(&["tail", "musttail", "notail"])).map_or(b"", |token| token.text)
    }

    pub fn is_debug_record(&self) -> bool {
        let calls_debug = || self.terms.iter().take(4).any(|term| term.token.text.starts_with(b"@llvm.dbg."));
        self.opcode().starts_with(b"#dbg_") || self.opcode() == b"call" && calls_debug()
    }

    pub fn kinds(&self) -> impl Iterator<Item = TermKind<'a>> + Clone {
        self.terms.iter().map(|term| term.kind)
    }

    /// The blocks that it may jump to.
    pub fn targets(&self) -> impl Iterator<Item = &Term<'a>> {
        self.terms.windows(2).filter(|pair| pair[0].token.is("label")).map(|pair| &pair[1])
    }

    /// For each term, whether it is a value or a block, and no part of a type, a flag or an attribute.
    pub fn operands(&self) -> Vec<bool> {
        let token = |index: usize| self.terms.get(index).map(|term| term.token);
        let mut attribute_depth = 0;
        let is_operand = |(index, term): (usize, &Term)| {
            let follows = |words| token(index.wrapping_sub(1)).is_some_and(|before| before.is_any(words));
            if attribute_depth > 0 || follows(&["range", "initializes", "allocsize", "vscale_range"]) {
                attribute_depth += term.token.nesting();
                return false;
            }
            match term.token.kind {
                Kind::Number => !follows(&["align", "(", "cc"]) && !token(index + 1).is_some_and(|next| next.is("x")),
                Kind::Local => !matches!(term.kind, TermKind::Content(_)),
                Kind::Global => true,
                Kind::String => term.token.text[0] == b'c',
                _ => term.token.is_any(LITERALS),
            }
        };
        self.terms.iter().enumerate().map(is_operand).collect()
    }

    /// The indices of the terms, in the order in which they are written.
    pub fn written_order(&self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.terms.len()).collect();
        order.sort_by_key(|&index| self.terms[index].token.text.as_ptr());
        order
    }

    /// Sorts a phi's pairs by their blocks, which must have their kinds by now.
    pub fn sort_incoming(&mut self) {
        if self.opcode() != b"phi" {
            return;
        }
        let (mut pairs, mut depth, mut start) = (Vec::new(), 0, 0);
        for (index, term) in self.terms.iter().enumerate() {
            start = if depth == 0 { index } else { start };
            depth += term.token.nesting();
            if depth == 0 && term.token.is("]") && index > start + 3 && self.terms[index - 2].token.is(",") {
                pairs.push(start..index);
            }
        }
        self.sort_groups(&pairs, |pair| pair[pair.len() - 1].kind);
    }

    /// Branch weights go by position, so a switch that has them stays as it is.
    fn sort_cases(&mut self) {
        const CASE: usize = ["i8", "1", ",", "label", "%block"].len();
        let position = |text| self.terms.iter().position(|term| term.token.is(text));
        if let (Some(open), Some(close), None) = (position("["), position("]"), position("!prof"))
            && close > open
            && (close - open - 1).is_multiple_of(CASE)
        {
            let cases: Vec<_> = (open + 1..close).step_by(CASE).map(|start| start..start + CASE).collect();
            self.sort_groups(&cases, |case| case[1].kind);
        }
    }

    fn sort_groups(&mut self, groups: &[Range<usize>], key: impl Fn(&[Term<'a>]) -> TermKind<'a>) {
        let mut sorted: Vec<_> = groups.iter().map(|group| &self.terms[group.clone()]).collect();
        sorted.sort_by_key(|group| key(group));
        let (mut terms, mut done) = (Vec::with_capacity(self.terms.len()), 0);
        for (place, group) in groups.iter().zip(sorted) {
            terms.extend(self.terms[done..place.start].iter().chain(group));
            done = place.end;
        }
        terms.extend(&self.terms[done..]);
        self.terms = terms;
    }
}

impl TermKind<'_> {
    /// Appends a form that is the same on every machine, and that no other kind begins with.
    pub fn encode(self, bytes: &mut Vec<u8>) {
        let mut tagged = |tag: u8, number: usize, rest: &[u8]| {
            bytes.push(tag);
            bytes.extend_from_slice(&(number as u32).to_le_bytes());
            bytes.extend_from_slice(rest);
        };
        match self {
            Self::Text(text) => tagged(0, text.len(), text),
            Self::Local(Slot { block, line }) => tagged(1, block as usize, &line.to_le_bytes()),
            Self::Paired(number) => tagged(2, number, &[]),
            Self::Content(hash) => tagged(3, 0, &hash),
        }
    }
}
