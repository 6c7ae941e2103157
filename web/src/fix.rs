//! A fix, with its patch ready to copy.

use askama::Template;
use askama::filters::HtmlSafe;
use samebits_model::fix::{Fix, FixKind};

use crate::Badge;

#[derive(Template)]
#[template(path = "parts/fix.html")]
pub struct FixView<'a> {
    fix: &'a Fix,
}

impl<'a> FixView<'a> {
    pub fn new(fix: &'a Fix) -> Self {
        Self { fix }
    }

    /// Each line with its end, and its class.
    fn lines(patch: &str) -> impl Iterator<Item = (&str, &'static str)> {
        patch.split_inclusive('\n').map(|line| match line.as_bytes() {
            [b'+', b'+', b'+', b' ', ..] | [b'-', b'-', b'-', b' ', ..] | [b'@', ..] => (line, "quiet"),
            [b'+', ..] => (line, "added"),
            [b'-', ..] => (line, "removed"),
            _ => (line, ""),
        })
    }
}

impl HtmlSafe for FixView<'_> {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_keeps_its_carriage_returns_and_stays_text() {
        let patch = Some("-a <b>\r\n+c\r\n".into());
        let (summary, evidence) = Default::default();
        let fix = Fix {
            changes_behaviour: false,
            summary,
            kind: FixKind::Source,
            patch,
            recipe: None,
            verified: false,
            evidence,
            runs: Vec::new(),
        };
        let html = FixView::new(&fix).to_string();
        assert!(html.contains("-a &#60;b&#62;&#13;\n</span>") && html.contains("not verified"), "{html}");
    }
}
