//! Differences as HTML.

use askama::Template;
use askama::filters::HtmlSafe;
use samebits_model::difference::{Difference, Value};
use samebits_model::report::Waived;
use samebits_model::section::breadcrumb;

#[derive(Template)]
#[template(path = "differences.html")]
pub struct Differences<'a> {
    differences: &'a [Difference],
    waived: &'a [Waived],
}

impl<'a> Differences<'a> {
    pub fn new(differences: &'a [Difference], waived: &'a [Waived]) -> Self {
        Self { differences, waived }
    }

    fn sides(root: &Difference) -> [&Value; 2] {
        [&root.a, &root.b]
    }

    fn derived(&self, root: &Difference) -> Vec<&Difference> {
        self.differences.iter().filter(|difference| difference.follows.as_ref() == Some(&root.id)).collect()
    }

    fn waiver(&self, root: &Difference) -> Option<&Waived> {
        self.waived.iter().find(|waived| waived.difference == root.id)
    }
}

impl HtmlSafe for Differences<'_> {}
