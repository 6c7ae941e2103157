//! The image that a project shows in its README.

use askama::Template;
use samebits_model::report::Verdict;

#[derive(Template)]
#[template(path = "badge.svg", escape = "html")]
pub struct ReadmeBadge {
    label: String,
    colour: &'static str,
}

impl ReadmeBadge {
    pub fn new(verdict: Option<Verdict>) -> Self {
        let colour = match verdict {
            Some(Verdict::Reproducible) => "#17623a",
            Some(Verdict::Nondeterministic) => "#a3231d",
            Some(Verdict::Failed) => "#794b00",
            Some(Verdict::Inconclusive) | None => "#5d626b",
        };
        Self { label: verdict.map_or("not checked".into(), |verdict| verdict.to_string()), colour }
    }

    fn label_width(&self) -> usize {
        self.label.len() * 6
    }
}
