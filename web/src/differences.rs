//! Differences as HTML, for the dashboard and as a page that stands alone.

use std::collections::HashMap;
use std::ops::Range;

use askama::Template;
use askama::filters::HtmlSafe;
use samebits_model::difference::{Comparison, Difference, Instruction, InstructionRow, Marked, Value, impact_summary};
use samebits_model::report::Waived;
use samebits_model::section::breadcrumb;

use crate::words::counted;

/// Of a root's derived differences, where its own page lists them all.
const DERIVED_SHOWN: usize = 12;

/// It loads nothing, so it can be mailed or kept as a CI job's artifact.
#[derive(Template)]
#[template(path = "diff.html")]
pub struct DiffPage<'a> {
    pub names: [String; 2],
    pub comparison: &'a Comparison,
}

#[derive(Template)]
#[template(path = "parts/differences.html")]
pub(crate) struct Differences<'a> {
    roots: Vec<&'a Difference>,
    waived: &'a [Waived],
    /// By the id of their root.
    followers: HashMap<&'a str, Vec<&'a Difference>>,
    /// The page under which each difference has one of its own.
    home: Option<String>,
}

/// The two sides of a difference, as instructions if it is in code.
#[derive(Template)]
#[template(path = "parts/sides.html")]
pub(crate) struct Sides<'a> {
    difference: &'a Difference,
    has_examples: bool,
}

impl DiffPage<'_> {
    fn differences(&self) -> Differences<'_> {
        Differences::new(&self.comparison.differences, &[])
    }
}

impl<'a> Differences<'a> {
    /// Those that no waiver covers come first.
    pub fn new(differences: &'a [Difference], waived: &'a [Waived]) -> Self {
        let mut followers: HashMap<&str, Vec<&Difference>> = HashMap::new();
        for difference in differences {
            difference.follows.iter().for_each(|root| followers.entry(root).or_default().push(difference));
        }
        let mut roots: Vec<_> = differences.iter().filter(|difference| difference.is_root()).collect();
        roots.sort_by_cached_key(|root| waived.iter().any(|waived| waived.difference == root.id));
        Self { roots, waived, followers, home: None }
    }

    pub fn under(self, home: String) -> Self {
        Self { home: Some(home), ..self }
    }

    pub fn only(self, roots: Range<usize>) -> Self {
        Self { roots: self.roots.into_iter().skip(roots.start).take(roots.len()).collect(), ..self }
    }

    fn followers_of(&self, root: &Difference) -> Option<&Vec<&Difference>> {
        self.followers.get(&*root.id)
    }

    fn derived_shown(&self) -> usize {
        if self.home.is_some() { DERIVED_SHOWN } else { usize::MAX }
    }

    fn waiver(&self, root: &Difference) -> Option<&Waived> {
        self.waived.iter().find(|waived| waived.difference == root.id)
    }
}

impl<'a> Sides<'a> {
    pub fn first(difference: &'a Difference) -> Self {
        Self { difference, has_examples: false }
    }

    pub fn with_examples(difference: &'a Difference) -> Self {
        Self { difference, has_examples: !difference.more.is_empty() }
    }

    fn marked<'v>(a: &'v Value, b: &'v Value) -> [(char, &'v Value, Marked<'v>); 2] {
        [('A', a, a.marked_against(b)), ('B', b, b.marked_against(a))]
    }

    /// Each side's instruction, with the operands that differ set apart.
    fn instructions(row: &InstructionRow) -> [Option<(&Instruction, [String; 3])>; 2] {
        [(&row.a, &row.b), (&row.b, &row.a)].map(|(ours, theirs)| {
            let ours = ours.as_ref()?;
            let (value, other) =
                (Value::from(&*ours.text), Value::from(theirs.as_ref().map_or("", |theirs| &theirs.text)));
            let Marked { before, changed, after } = value.marked_against(&other);
            Some((ours, if row.differs { [before, changed, after] } else { [&ours.text, "", ""] }.map(String::from)))
        })
    }
}

impl HtmlSafe for Differences<'_> {}
impl HtmlSafe for Sides<'_> {}
