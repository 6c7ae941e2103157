//! Differences as HTML, for the dashboard and as a page that stands alone.

use std::collections::HashMap;

use askama::Template;
use askama::filters::HtmlSafe;
use samebits_model::difference::{Comparison, Difference, Instruction, InstructionRow, Marked, Value, impact_summary};
use samebits_model::report::Waived;
use samebits_model::section::breadcrumb;

/// It loads nothing, so it can be mailed or kept as a CI job's artifact.
#[derive(Template)]
#[template(path = "diff.html")]
pub struct DiffPage<'a> {
    pub names: [String; 2],
    pub comparison: &'a Comparison,
}

#[derive(Template)]
#[template(path = "differences.html")]
pub struct Differences<'a> {
    differences: &'a [Difference],
    waived: &'a [Waived],
    /// By the id of their root.
    followers: HashMap<&'a str, Vec<&'a Difference>>,
}

impl DiffPage<'_> {
    fn differences(&self) -> Differences<'_> {
        Differences::new(&self.comparison.differences, &[])
    }
}

impl<'a> Differences<'a> {
    pub fn new(differences: &'a [Difference], waived: &'a [Waived]) -> Self {
        let mut followers: HashMap<&str, Vec<&Difference>> = HashMap::new();
        for difference in differences {
            difference.follows.iter().for_each(|root| followers.entry(root).or_default().push(difference));
        }
        Self { differences, waived, followers }
    }

    fn sides<'v>(a: &'v Value, b: &'v Value) -> [(&'v Value, Marked<'v>); 2] {
        [(a, a.marked_against(b)), (b, b.marked_against(a))]
    }

    fn instructions(row: &InstructionRow) -> [Option<&Instruction>; 2] {
        [row.a.as_ref(), row.b.as_ref()]
    }

    fn followers_of(&self, root: &Difference) -> Option<&Vec<&Difference>> {
        self.followers.get(&*root.id)
    }

    fn waiver(&self, root: &Difference) -> Option<&Waived> {
        self.waived.iter().find(|waived| waived.difference == root.id)
    }
}

impl HtmlSafe for Differences<'_> {}
