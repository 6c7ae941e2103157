//! What names stand for. LLVM renumbers metadata and attribute groups at every change and renames types and
//! literals at will, so each of these means the hash of its content.

use foldhash::{HashMap, HashMapExt};
use samebits_model::digest::Digest;

use super::flow::{Flow, Locals};
use super::line::{Line, Term, TermKind};
use super::module::{Definition, Linkage, Module};
use super::tokens::{Kind, Token, significant};

/// Past this depth of references, a name means itself.
const DEEPEST: usize = 100;
const CYCLE: TermKind = TermKind::Text(b"cycle");

pub struct Resolver<'a> {
    pub module: &'a Module<'a>,
    /// For each global, the number that it shares with its partner. Without them, a global means its name.
    pair_numbers: Option<Vec<usize>>,
    nodes: HashMap<usize, Node<'a>>,
    literals: HashMap<usize, TermKind<'a>>,
    /// Of the functions whose blocks have their addresses taken.
    foreign_locals: HashMap<usize, Locals<'a>>,
    depth: usize,
}

struct Node<'a> {
    kind: TermKind<'a>,
    is_distinct: bool,
    /// The nodes that it names and that are, or lead to, distinct ones.
    links: Vec<usize>,
}

impl<'a> Resolver<'a> {
    pub fn new(module: &'a Module<'a>, pair_numbers: Option<Vec<usize>>) -> Self {
        let (nodes, literals, foreign_locals) = (HashMap::new(), HashMap::new(), HashMap::new());
        Self { module, pair_numbers, nodes, literals, foreign_locals, depth: 0 }
    }

    /// A statement outside any function.
    pub fn line(&mut self, text: &'a [u8]) -> Line<'a> {
        let mut line = Line::parse(text);
        self.resolve(&mut line.terms, &Locals::default());
        line
    }

    pub(super) fn resolve(&mut self, terms: &mut [Term<'a>], locals: &Locals) {
        for index in 0..terms.len() {
            let token = terms[index].token;
            let kind = match token.kind {
                Kind::Local => self.local(terms, index, locals),
                Kind::Global => self.global(token),
                Kind::Node => self.module.definition(token).map(|node| self.node(node)),
                _ => continue,
            };
            terms[index].kind = kind.unwrap_or(TermKind::Text(token.text));
        }
    }

    pub fn global(&mut self, name: Token) -> Option<TermKind<'a>> {
        let index = self.module.global(name)?;
        if let Some(numbers) = &self.pair_numbers {
            return Some(TermKind::Paired(numbers[index]));
        }
        let global = &self.module.globals[index];
        if global.linkage == Linkage::Literal && self.depth < DEEPEST && !self.literals.contains_key(&index) {
            self.literals.insert(index, CYCLE);
            self.depth += 1;
            let content = content(self.line(global.header).kinds());
            self.depth -= 1;
            self.literals.insert(index, content);
        }
        self.literals.get(&index).copied()
    }

    pub fn node(&mut self, index: usize) -> TermKind<'a> {
        let definition = &self.module.definitions[index];
        if let Some(node) = self.nodes.get(&index) {
            return node.kind;
        }
        if definition.is_debug_information {
            return TermKind::Text(b"debug information");
        }
        if self.depth >= DEEPEST {
            return TermKind::Text(definition.name.text);
        }
        self.nodes.insert(index, Node { kind: CYCLE, is_distinct: false, links: Vec::new() });
        self.depth += 1;
        let node = self.read_node(definition);
        self.depth -= 1;
        let kind = node.kind;
        self.nodes.insert(index, node);
        kind
    }

    /// Numbers the distinct nodes behind `tokens` as they are first met, and gives the number of each use.
    pub fn sharing<'t>(&self, tokens: impl Iterator<Item = Token<'t>>) -> Vec<u32> {
        let (mut numbers, mut uses, mut waiting) = (HashMap::new(), Vec::new(), Vec::new());
        for token in tokens.filter(|token| token.kind == Kind::Node) {
            waiting.extend(self.module.definition(token).filter(|&node| self.leads_to_distinct(node)));
            while let Some(node) = waiting.pop() {
                let next = numbers.len() as u32;
                uses.push(*numbers.entry(node).or_insert_with(|| {
                    waiting.extend(&self.nodes[&node].links);
                    next
                }));
            }
        }
        uses
    }

    fn read_node(&mut self, definition: &Definition<'a>) -> Node<'a> {
        let has_labels = definition.names_itself();
        let mut terms = Line::parse(definition.value).terms;
        // A type can hold itself only through a typed pointer, whose pointee means nothing there.
        let pointees: Vec<_> = (1..terms.len()).filter(|&index| terms[index].token.is("*")).collect();
        for index in pointees.into_iter().map(|star| star - 1) {
            terms[index].token = terms[index + 1].token;
            terms[index].kind = terms[index + 1].kind;
        }
        // Commas and marks go too, so that it does not matter whether there is a label or a location at all.
        let is_debug = |token: Token| {
            self.module.definition(token).is_some_and(|node| self.module.definitions[node].is_debug_information)
        };
        let is_label = |token: Token| token.kind == Kind::String || token.is_any(&["!", ","]) || is_debug(token);
        terms.retain(|term| !(has_labels && is_label(term.token)));
        self.resolve(&mut terms, &Locals::default());

        let is_distinct = terms.first().is_some_and(|first| first.token.is("distinct"));
        let children = terms.iter().filter_map(|term| self.module.definition(term.token));
        let mut links: Vec<_> = children.filter(|&child| self.leads_to_distinct(child)).collect();
        let mut kinds: Vec<_> = terms.iter().map(|term| term.kind).collect();
        if definition.name.text.starts_with(b"#") {
            kinds = sorted_attributes(&terms);
        }
        let members = terms.iter().filter(|term| term.token.kind != Kind::Punctuation).count();
        // A list of alias scopes is a set. Only their labels can tell one order from another.
        if links.len() == members && links.iter().all(|link| self.nodes[link].is_distinct) {
            let label = |&link: &usize| {
                let mut tokens = significant(self.module.definitions[link].value);
                tokens.find(|token| token.kind == Kind::String).map(|token| token.text)
            };
            links.sort_by_cached_key(label);
            kinds.sort();
        }
        Node { kind: content(kinds.into_iter()), is_distinct, links }
    }

    fn leads_to_distinct(&self, node: usize) -> bool {
        self.nodes.get(&node).is_some_and(|node| node.is_distinct || !node.links.is_empty())
    }

    fn local(&mut self, terms: &[Term], index: usize, locals: &Locals) -> Option<TermKind<'a>> {
        let name = terms[index].token;
        if let [.., keyword, _, function, _] = &terms[..index]
            && keyword.token.is("blockaddress")
        {
            let (module, function) = (self.module, self.module.global(function.token)?);
            let locals =
                self.foreign_locals.entry(function).or_insert_with(|| Flow::of(&module.globals[function]).locals);
            return locals.slot(name.name()).map(TermKind::Local);
        }
        match (locals.slot(name.name()), self.module.definition(name)) {
            (Some(slot), None) => Some(TermKind::Local(slot)),
            (Some(slot), Some(_)) if !stands_as_type(terms, index) => Some(TermKind::Local(slot)),
            (_, definition) => Some(self.node(definition?)),
        }
    }
}

/// A group is a set. An attribute is a word or a string, with any value or arguments that follow it.
fn sorted_attributes<'a>(terms: &[Term<'a>]) -> Vec<TermKind<'a>> {
    let (mut attributes, mut depth, mut awaits_value) = (Vec::<Vec<_>>::new(), 0, false);
    for term in terms.iter().filter(|term| !term.token.is_any(&["{", "}"])) {
        let continues = depth > 0 || awaits_value || term.token.is_any(&["=", "("]);
        match attributes.last_mut().filter(|_| continues) {
            Some(attribute) => attribute.push(term.kind),
            None => attributes.push(vec![term.kind]),
        }
        (depth, awaits_value) = (depth + term.token.nesting(), term.token.is("="));
    }
    attributes.sort();
    attributes.concat()
}

/// A type and a value may have one name, such as `%0`.
fn stands_as_type(terms: &[Term], index: usize) -> bool {
    const BEFORE_TYPE: &[&str] =
        &["(", "{", "x", "to", "alloca", "load", "volatile", "atomic", "getelementptr", "inbounds", "nuw", "phi"];
    let token = |index: usize| terms.get(index).map(|term| term.token);
    token(index.wrapping_sub(1)).is_some_and(|before| before.is_any(BEFORE_TYPE))
        || token(index + 1).is_some_and(|next| matches!(next.kind, Kind::Local | Kind::Global) || next.is("*"))
}

fn content<'a>(kinds: impl Iterator<Item = TermKind<'a>>) -> TermKind<'a> {
    let mut bytes = Vec::with_capacity(256);
    kinds.for_each(|kind| kind.encode(&mut bytes));
    let hash = Digest::of(bytes).0;
    TermKind::Content(std::array::from_fn(|index| hash[index]))
}
