//! Sorts a module's statements by what they define. A statement ends with its line, unless a bracket is open.

use std::ops::Range;

use foldhash::HashMap;

use super::tokens::{Kind, Token, Tokens, range_in, significant};

#[derive(Default)]
pub struct Module<'a> {
    pub text: &'a [u8],
    /// `source_filename`, the target and the like, each with its value.
    pub fields: Vec<(&'static str, &'a [u8])>,
    pub globals: Vec<Global<'a>>,
    /// Types, attribute groups and numbered metadata.
    pub definitions: Vec<Definition<'a>>,
    pub named_metadata: Vec<Definition<'a>>,
    pub use_lists: Vec<&'a [u8]>,
    pub summaries: Vec<&'a [u8]>,
    /// The comments that LLVM does not write itself, and the statements that we do not know.
    pub others: Vec<&'a [u8]>,
    global_numbers: HashMap<&'a [u8], usize>,
    definition_numbers: HashMap<&'a [u8], usize>,
    /// Where `!0`, `!1` and so on lie among the definitions, as far as they are in order. It saves looking them up.
    nodes_in_order: Range<usize>,
}

pub struct Definition<'a> {
    pub name: Token<'a>,
    pub statement: &'a [u8],
    pub value: &'a [u8],
    /// Whether it has a [class](Self::class).
    pub is_debug_information: bool,
}

/// A function, a variable, an alias or a comdat.
pub struct Global<'a> {
    pub name: Token<'a>,
    pub is_function: bool,
    pub linkage: Linkage,
    pub header: &'a [u8],
    /// A function's labels and instructions.
    pub statements: Vec<&'a [u8]>,
    pub size: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Linkage {
    /// A private constant without an address of its own, which is nothing but its content.
    Literal,
    Private,
    Internal,
    Visible,
}

/// Whether the first statement is one of LLVM's. Makefiles say `define` too, and Ruby says `@name =`.
pub fn is_ir(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(1 << 16)];
    if memchr::memchr(0, start).is_some() {
        return false;
    }
    let tokens = Tokens(start).skip_while(|token| matches!(token.kind, Kind::Comment | Kind::Newline));
    let line: Vec<_> = tokens.take_while(|token| token.kind != Kind::Newline).take(64).collect();
    let has = |words: &[&str]| line.iter().any(|token| token.is_any(words));
    match &line[..] {
        [first, rest @ ..] if first.is_any(&["define", "declare"]) => {
            rest.windows(2).skip(1).any(|pair| pair[0].text.starts_with(b"@") && pair[1].is("("))
        }
        [first, second, third, ..] if second.is("=") => match first.kind {
            Kind::Global => has(&["global", "constant", "comdat"]),
            Kind::Local => third.is("type"),
            _ if first.text.starts_with(b"!") => third.text.starts_with(b"!") || third.is("distinct"),
            _ => first.is("source_filename") && third.kind == Kind::String,
        },
        [first, second, third, ..] if first.is("module") => second.is("asm") && third.kind == Kind::String,
        [first, second, third, ..] if first.is("attributes") => second.text.starts_with(b"#") && third.is("="),
        [first, second, ..] => first.is("target") && second.is_any(&["datalayout", "triple"]),
        _ => false,
    }
}

impl<'a> Module<'a> {
    pub fn parse(text: &'a [u8]) -> Self {
        let mut parser = Parser { tokens: Tokens(text), module: Self { text, ..Self::default() } };
        while let Some(first) = parser.next_significant() {
            match first.is("define") {
                true => parser.function(first),
                false => parser.top_level(first),
            }
        }
        let mut module = parser.module;
        module.global_numbers = module.globals.iter().map(|global| global.name.text).zip(0..).collect();
        let names = || module.definitions.iter().map(|found| found.name);
        let first = names().position(|name| name.is("!0")).unwrap_or(0);
        let in_order = names().skip(first).zip(0..).take_while(|&(name, place)| node_number(name) == Some(place));
        module.nodes_in_order = first..first + in_order.count();
        let others = names().zip(0..).filter(|(_, index)| !module.nodes_in_order.contains(index));
        module.definition_numbers = others.map(|(name, index)| (name.text, index)).collect();
        module
    }

    pub fn global(&self, name: Token) -> Option<usize> {
        (name.kind == Kind::Global).then(|| self.global_numbers.get(name.text).copied())?
    }

    pub fn definition(&self, name: Token) -> Option<usize> {
        let listed =
            || matches!(name.kind, Kind::Node | Kind::Local).then(|| self.definition_numbers.get(name.text))?;
        node_number(name).and_then(|number| self.nodes_in_order.clone().nth(number)).or_else(|| listed().copied())
    }
}

fn node_number(name: Token) -> Option<usize> {
    let digits = name.text.strip_prefix(b"!").filter(|digits| (1..10).contains(&digits.len()))?;
    digits.iter().try_fold(0, |number, digit| digit.is_ascii_digit().then(|| number * 10 + usize::from(digit - b'0')))
}

impl<'a> Global<'a> {
    /// A comdat keeps its `$`, since it is usually named after a function.
    pub fn symbol(&self) -> &'a [u8] {
        if self.is_comdat() { self.name.text } else { self.name.name() }
    }

    pub fn is_comdat(&self) -> bool {
        self.name.text.starts_with(b"$")
    }
}

impl<'a> Definition<'a> {
    fn new(name: Token<'a>, statement: &'a [u8], value: &'a [u8]) -> Self {
        let definition = Self { name, statement, value, is_debug_information: false };
        Self { is_debug_information: value.starts_with(b"!DI") || definition.class().is_some(), ..definition }
    }

    /// `!DIFile` or the like; a plain tuple has none.
    pub fn class(&self) -> Option<Token<'a>> {
        significant(self.value).find(|token| !token.is("distinct")).filter(|token| token.kind == Kind::MetadataName)
    }

    /// The value of a field of debug information.
    pub fn field(&self, label: &str) -> Option<Token<'a>> {
        significant(self.value).skip_while(|token| !token.is(label)).nth(1)
    }

    /// A loop, an alias scope or its domain. Its strings are only labels.
    pub fn names_itself(&self) -> bool {
        significant(self.value).nth(3) == Some(self.name)
    }
}

struct Parser<'a> {
    tokens: Tokens<'a>,
    module: Module<'a>,
}

impl<'a> Parser<'a> {
    fn top_level(&mut self, first: Token<'a>) {
        let statement = self.statement(first);
        let value = memchr::memchr(b'=', &statement[first.text.len()..])
            .map_or(statement, |equals| statement[first.text.len() + equals + 1..].trim_ascii());
        let second = || significant(statement).nth(1).unwrap_or(first);
        let module = &mut self.module;
        match (first.kind, first.text) {
            (Kind::Node | Kind::Local, _) => module.definitions.push(Definition::new(first, statement, value)),
            (Kind::MetadataName, _) => module.named_metadata.push(Definition::new(first, statement, value)),
            (Kind::Global, _) | (_, b"declare") => self.global(statement, Vec::new(), statement.len()),
            (_, b"attributes") => module.definitions.push(Definition::new(second(), statement, value)),
            (_, b"source_filename") => module.fields.push(("source_filename", value)),
            (_, b"target") if second().is("triple") => module.fields.push(("target triple", value)),
            (_, b"target") => module.fields.push(("target datalayout", value)),
            (_, b"module") => module.fields.push(("module asm", statement)),
            (_, b"uselistorder" | b"uselistorder_bb") => module.use_lists.push(statement),
            (_, b"^") => module.summaries.push(statement),
            _ => module.others.push(statement),
        }
    }

    fn function(&mut self, first: Token<'a>) {
        // A brace before the name belongs to the return type.
        let (mut last, mut depth, mut is_named) = (first, 0, false);
        while let Some(token) = self.next_significant().filter(|token| !(token.is("{") && depth == 0 && is_named)) {
            (last, depth, is_named) = (token, depth + token.nesting(), is_named || token.kind == Kind::Global);
        }
        let header = self.span(first, last);
        let mut statements = Vec::new();
        while let Some(token) = self.next_significant().filter(|token| !token.is("}")) {
            statements.push(if token.kind == Kind::Label { token.text } else { self.statement(token) });
        }
        let end = range_in(self.module.text, statements.last().unwrap_or(&header)).end;
        self.global(header, statements, end - range_in(self.module.text, header).start);
    }

    fn global(&mut self, header: &'a [u8], statements: Vec<&'a [u8]>, size: usize) {
        let name = significant(header).find(|token| token.kind == Kind::Global);
        let Some(name) = name else { return self.module.others.push(header) };
        // They come and go with debug information.
        if name.text.starts_with(b"@llvm.dbg.") {
            return;
        }
        let is_function = header.starts_with(b"de");
        let has = |word| significant(header).take(8).any(|token| token.is(word));
        let linkage = match () {
            () if has("private") && !is_function && has("unnamed_addr") && has("constant") => Linkage::Literal,
            () if has("private") => Linkage::Private,
            () if has("internal") => Linkage::Internal,
            () => Linkage::Visible,
        };
        self.module.globals.push(Global { name, is_function, linkage, header, statements, size });
    }

    fn statement(&mut self, first: Token<'a>) -> &'a [u8] {
        const CONTINUATIONS: &[&str] = &["to", "unwind", "cleanup", "catch", "filter"];
        if let Some(line) = self.whole_line(first) {
            return line;
        }
        let (mut last, mut depth, mut line_ended) = (first, first.nesting(), false);
        let mut ahead = self.tokens.clone();
        while let Some(token) = ahead.next() {
            match token.kind {
                Kind::Comment => self.comment(token),
                Kind::Newline => line_ended = depth <= 0 && !last.is_any(&[",", "="]),
                _ if line_ended && !token.is_any(CONTINUATIONS) || depth <= 0 && token.is("}") => break,
                _ => (last, depth, line_ended) = (token, depth + token.nesting(), false),
            }
            self.tokens = ahead.clone();
        }
        self.span(first, last)
    }

    /// The rest of the line, unread, if the next line plainly begins another statement. Most of a module passes here.
    fn whole_line(&mut self, first: Token<'a>) -> Option<&'a [u8]> {
        let (line, rest) = self.tokens.0.split_at(memchr::memchr2(b'\n', b';', self.tokens.0)?);
        let mut next = Tokens(rest.strip_prefix(b"\n")?);
        let begins_statement = match next.next()? {
            token if matches!(token.kind, Kind::Node | Kind::Local) => next.next()?.is("="),
            token => token.text.starts_with(b"#dbg_") || token.is_any(&["br", "store"]),
        };
        let may_end_function = first.kind != Kind::Node && line.trim_ascii_end().ends_with(b"}");
        (begins_statement && !may_end_function).then(|| {
            self.tokens = Tokens(rest);
            self.span(first, Token { text: line, ..first }).trim_ascii_end()
        })
    }

    fn next_significant(&mut self) -> Option<Token<'a>> {
        loop {
            match self.tokens.next()? {
                token if token.kind == Kind::Comment => self.comment(token),
                token if token.kind != Kind::Newline => return Some(token),
                _ => {}
            }
        }
    }

    fn comment(&mut self, comment: Token<'a>) {
        const GENERATED: [&str; 4] = ["; preds = ", "; Function Attrs: ", "; No predecessors!", "; guid = "];
        if let Some(name) = comment.text.strip_prefix(b"; ModuleID = ") {
            self.module.fields.push(("ModuleID", name));
        } else if !GENERATED.iter().any(|start| comment.text.starts_with(start.as_bytes())) {
            self.module.others.push(comment.text);
        }
    }

    fn span(&self, first: Token, last: Token) -> &'a [u8] {
        let text = self.module.text;
        &text[range_in(text, first.text).start..range_in(text, last.text).end]
    }
}
