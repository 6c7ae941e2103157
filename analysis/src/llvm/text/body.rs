//! A function or variable with every name replaced by what it stands for.

pub use super::flow::Block;
use super::flow::Flow;
use super::line::{Line, TermKind};
use super::resolver::Resolver;

pub struct Body<'a> {
    pub header: Line<'a>,
    /// As written.
    pub blocks: Vec<Block<'a>>,
    /// The blocks in an order that follows from the control flow alone.
    pub order: Vec<usize>,
    pub use_lists: Vec<Line<'a>>,
    /// Which uses of distinct metadata are of the same node. Two alias scopes may read alike and be two.
    pub sharing: Vec<u32>,
}

impl<'a> Body<'a> {
    pub fn of(resolver: &mut Resolver<'a>, global: usize) -> Self {
        let global = &resolver.module.globals[global];
        let Flow { mut header, mut blocks, order, mut use_lists, locals } = Flow::of(global);
        let lines = blocks.iter_mut().flat_map(|block| block.lines.iter_mut().chain(&mut block.debug_records));
        for line in lines.chain(&mut use_lists).chain([&mut header]) {
            resolver.resolve(&mut line.terms, &locals);
            line.sort_incoming();
        }
        if let Some(name) = header.terms.iter_mut().find(|term| global.is_function && term.token == global.name) {
            name.kind = TermKind::Text(b"@");
        }
        let mut body = Self { header, blocks, order, use_lists, sharing: Vec::new() };
        body.sharing = resolver.sharing(body.lines().flat_map(|line| &line.terms).map(|term| term.token));
        body
    }

    /// The header, labels and instructions, whatever order the blocks are written in.
    pub fn lines(&self) -> impl Iterator<Item = &Line<'a>> {
        [&self.header].into_iter().chain(self.order.iter().flat_map(|&index| &self.blocks[index].lines))
    }

    /// How many instructions are written before `line`.
    pub fn position(&self, line: &Line) -> usize {
        let instructions = self.blocks.iter().flat_map(|block| &block.lines[1..]);
        instructions.take_while(|other| other.text.as_ptr() < line.text.as_ptr()).count()
    }

    pub fn means_the_same_as(&self, other: &Self) -> bool {
        self.sharing == other.sharing
            && self.lines().count() == other.lines().count()
            && self.lines().zip(other.lines()).all(|(ours, theirs)| ours.kinds().eq(theirs.kinds()))
    }
}
