//! Debug information and named metadata. Node numbers mean nothing, so the two graphs are walked side by side from
//! the places that name them, and each node is met once.

use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Range;

use foldhash::fast::FixedState;
use samebits_model::difference::{Cause, Impact};
use samebits_model::text::escape;

use super::modules::Modules;
use super::strings;
use crate::align::names::Pairing;
use crate::both::Both;
use crate::finding::{Location, RawDifference, tally};
use crate::llvm::text::line::TermKind;
use crate::llvm::text::module::{Definition, Module};
use crate::llvm::text::references::References;
use crate::llvm::text::resolver::Resolver;
use crate::llvm::text::tokens::{Kind, Token, significant};

pub struct Walk<'a> {
    modules: &'a Modules<'a>,
    graphs: Both<Graph<'a>>,
    /// Each pair with the named metadata that it was reached from, if it was.
    waiting: Vec<(Both<usize>, Option<Token<'a>>)>,
    findings: Vec<RawDifference>,
}

struct Graph<'a> {
    module: &'a Module<'a>,
    is_met: Vec<bool>,
    /// Read when first needed.
    nodes: Vec<Option<Node>>,
    children: Vec<usize>,
}

#[derive(Clone)]
struct Node {
    /// The hash of everything but the numbers of its children.
    own: u64,
    children: Range<usize>,
    is_list: bool,
}

impl<'a> Walk<'a> {
    pub fn new(modules: &'a Modules<'a>) -> Self {
        let graphs = modules.modules.map(|module| {
            let count = module.definitions.len();
            Graph { module, is_met: vec![false; count], nodes: vec![None; count], children: Vec::new() }
        });
        Self { modules, graphs, waiting: Vec::new(), findings: Vec::new() }
    }

    /// Two references that stand in the same place.
    pub fn add(&mut self, references: Both<Token>) {
        if let Some(pair) = self.modules.modules.with(references, Module::definition).complete() {
            self.meet(pair, None);
        }
    }

    pub fn finish(mut self, resolvers: &mut Both<Resolver<'a>>) -> Vec<RawDifference> {
        let named = self.modules.modules.map(|module| &module.named_metadata[..]);
        let mut pairing = Pairing::new(named.map(<[_]>::len));
        pairing.pair_by(named, |list| Some(list.name.text));
        for entry in pairing.entries() {
            let lists = named.with(entry, |named, index| Some(&named[index?]));
            let root = lists.first().map(|list| list.name);
            match lists.complete() {
                Some(lists) => {
                    let a = self.graphs.a.read(lists.a, &mut resolvers.a);
                    let nodes = Both::new(a, self.graphs.b.read(lists.b, &mut resolvers.b));
                    self.nodes(lists, nodes, root, resolvers);
                }
                None => self.report(root, lists, "Only one side has this metadata."),
            }
        }
        if !self.modules.numbers_agree {
            self.graphs.a.read_all(&mut resolvers.a);
            self.graphs.b.read_all(&mut resolvers.b);
        }
        while let Some((pair, root)) = self.waiting.pop() {
            let definitions = self.modules.modules.map(|module| &module.definitions[..]).at(pair);
            let a = self.graphs.a.node(pair.a, &mut resolvers.a);
            let nodes = Both::new(a, self.graphs.b.node(pair.b, &mut resolvers.b));
            self.nodes(definitions, nodes, root, resolvers);
        }
        self.findings
    }

    pub fn meet(&mut self, pair: Both<usize>, root: Option<Token<'a>>) {
        if self.modules.numbers_agree && pair.same() {
            return;
        }
        let were_met = Both::new(&mut self.graphs.a, &mut self.graphs.b)
            .with(pair, |graph, index| std::mem::replace(&mut graph.is_met[index], true));
        if !were_met.all(|was| was) {
            self.waiting.push((pair, root));
        }
    }

    fn nodes(
        &mut self,
        definitions: Both<&'a Definition<'a>>,
        nodes: Both<Node>,
        root: Option<Token<'a>>,
        resolvers: &mut Both<Resolver<'a>>,
    ) {
        let children =
            self.graphs.as_ref().with(nodes.as_ref(), |graph, node| graph.children[node.children.clone()].to_vec());
        let children = children.slices();
        if nodes.a.own != nodes.b.own {
            self.fields(definitions, root);
        }
        if !nodes.as_ref().all(|node| node.is_list) || children.all(|children| children.len() < 2) {
            let pairs = children.a.iter().zip(children.b).filter(|_| children.a.len() == children.b.len());
            return pairs.for_each(|(&a, &b)| self.meet(Both::new(a, b), root));
        }
        let keys = Both::new((&mut self.graphs.a, &mut resolvers.a), (&mut self.graphs.b, &mut resolvers.b)).with(
            children,
            |(graph, resolver), children| {
                children.iter().map(|&child| graph.likeness(child, resolver)).collect::<Vec<_>>()
            },
        );
        if keys.same() {
            return children.a.iter().zip(children.b).for_each(|(&a, &b)| self.meet(Both::new(a, b), root));
        }
        let mut pairing = Pairing::new(children.map(<[_]>::len));
        pairing.pair_by(keys.slices(), Some);
        if pairing.unpaired().all(|left| left.is_empty()) {
            let all = self.modules.modules.map(|module| &module.definitions[..]);
            let first = |first| all.at(children.at(first).map(|index| *index)).map(|node| node.statement);
            let order = self.modules.order(&self.site(root, definitions.a), "metadata nodes", pairing.pairs(), first);
            if let Some(mut found) = order {
                // The linker takes a symbol from the first library that has it.
                if root.is_some_and(|root| root.is_any(&["!llvm.linker.options", "!llvm.dependent-libraries"])) {
                    found.difference.cause = Cause::Code;
                }
                tally(&mut self.findings, found);
            }
        }
        // Entries that stayed in place are each other's partners, even if others look like them.
        if keys.a.len() == keys.b.len() && !pairing.unpaired().all(|left| left.is_empty()) {
            pairing = Pairing::new(children.map(<[_]>::len));
        }
        pairing.pair_by(children, |_| Some(()));
        pairing.pairs().for_each(|pair| self.meet(children.at(pair).map(|index| *index), root));
    }

    fn fields(&mut self, definitions: Both<&'a Definition<'a>>, root: Option<Token<'a>>) {
        let tokens = definitions.map(|node| significant(node.value).collect::<Vec<_>>());
        let pairs = || {
            tokens
                .a
                .iter()
                .zip(&tokens.b)
                .enumerate()
                .filter(|(_, (a, b))| a != b && !(a.kind == Kind::Node && b.kind == Kind::Node))
        };
        if tokens.a.len() != tokens.b.len()
            || pairs().any(|(_, (a, b))| (a.kind, b.kind) != (Kind::String, Kind::String))
        {
            return self.report(root, definitions.map(Some), "The metadata differs.");
        }
        let site = self.site(root, definitions.a);
        for (index, (a, b)) in pairs() {
            let otherwise = match tokens.a[index.saturating_sub(1)].text {
                b"filename:" | b"directory:" | b"splitDebugFilename:" | b"sysroot:" => Cause::Path,
                b"producer:" => Cause::ToolchainVersion,
                b"checksum:" => return self.report(root, definitions.map(Some), "The source file has other contents."),
                b"identifier:" => Cause::Naming,
                _ if root.is_some_and(|root| root.is("!llvm.ident")) => Cause::ToolchainVersion,
                _ if definitions.a.names_itself() => Cause::Naming,
                _ => Cause::Content,
            };
            let strings = Both::new(a, b).map(Token::unescaped);
            let found = strings::explain(self.modules.context, &site, strings.slices(), otherwise);
            let found = self.modules.placed(found, Both::new(a.text, b.text));
            found.into_iter().for_each(|found| tally(&mut self.findings, found));
        }
    }

    fn report(&mut self, root: Option<Token>, nodes: Both<Option<&Definition>>, summary: &str) {
        let Some(site) = nodes.first().map(|node| self.site(root, node)) else { return };
        let values = self.modules.values(nodes.map(|node| node.map_or(&[][..], |node| node.statement)));
        tally(&mut self.findings, RawDifference::new(Cause::Content, &site, summary, values));
    }

    fn site(&self, root: Option<Token>, node: &Definition) -> Location {
        let name = node.class().or(root);
        let site = self.modules.site.field(&name.map_or_else(|| "metadata".to_owned(), |name| escape(name.text)));
        // Module flags and a target's annotations steer the code generator.
        let is_inert =
            |name: Token| name.text.starts_with(b"!DI") || name.is_any(crate::llvm::text::hashes::PROVENANCE);
        if name.is_none_or(is_inert) { site } else { site.touching(Impact::Code) }
    }
}

impl<'a> Graph<'a> {
    /// In the order of the text this takes far fewer cache misses than in the order of the walk.
    fn read_all(&mut self, resolver: &mut Resolver<'a>) {
        for index in 0..self.nodes.len() {
            self.node(index, resolver);
        }
    }

    fn node(&mut self, index: usize, resolver: &mut Resolver<'a>) -> Node {
        if let Some(node) = &self.nodes[index] {
            return node.clone();
        }
        let node = self.read(&self.module.definitions[index], resolver);
        self.nodes[index].insert(node).clone()
    }

    fn read(&mut self, definition: &Definition<'a>, resolver: &mut Resolver<'a>) -> Node {
        let (start, mut hasher) = (self.children.len(), FixedState::default().build_hasher());
        let mut references = References(definition.value);
        for (before, token) in &mut references {
            hasher.write(before);
            match token.kind {
                Kind::Node if let Some(child) = self.module.definition(token) => {
                    self.children.push(child);
                    hasher.write_u8(0);
                }
                Kind::Global => resolver.global(token).unwrap_or(TermKind::Text(token.text)).hash(&mut hasher),
                _ => hasher.write(token.text),
            }
        }
        hasher.write(references.0);
        Node { own: hasher.finish(), children: start..self.children.len(), is_list: !definition.is_debug_information }
    }

    /// An imported entity or a variable's expression has no name of its own, so its children's fields count too.
    fn likeness(&mut self, index: usize, resolver: &mut Resolver<'a>) -> u64 {
        const MOST_CHILDREN: usize = 8;
        let (node, mut hasher) = (self.node(index, resolver), FixedState::default().build_hasher());
        hasher.write_u64(node.own);
        node.children.take(MOST_CHILDREN).for_each(|at| hasher.write_u64(self.node(self.children[at], resolver).own));
        hasher.finish()
    }
}
