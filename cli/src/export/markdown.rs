//! Markdown, for a CI job's summary.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use samebits_model::difference::Difference;
use samebits_model::report::{Report, Waived};
use samebits_model::section::breadcrumb;
use samebits_model::text::readable;

/// GitHub drops a summary of over 1 MiB.
const ROOTS_SHOWN: usize = 20;
const LINES_SHOWN: usize = 3;

/// Appends, because other steps of a job write to the same summary.
pub fn append(file: &Path, report: &Report) -> io::Result<()> {
    let mut blocks = vec![format!("## samebits: {}", prose(&report.project)), prose(&report.summary)];
    blocks.extend(
        report.failure.iter().filter(|failure| !failure.log_tail.is_empty()).map(|failure| verbatim(&failure.log_tail)),
    );
    for line in report.lines.iter().take(LINES_SHOWN) {
        let source: Vec<_> = line.numbered().map(|(number, text)| format!("{number:4}  {text}")).collect();
        blocks.push(format!("**Line:** {} ({}). {}.", prose(&line.place()), line.standing(), prose(&line.advice)));
        blocks.push(verbatim(&source.join("\n")));
    }
    let given = report.given_roots();
    let own = report.roots().filter(|_| report.package.is_none()).map(|root| (root, "", report.waiver_of(root)));
    let roots: Vec<_> = given.map(|root| (root, "Against the given file: ", None)).chain(own).collect();
    blocks.extend(roots.iter().take(ROOTS_SHOWN).flat_map(|(root, prefix, waiver)| difference(root, prefix, *waiver)));
    blocks.extend((roots.len() > ROOTS_SHOWN).then(|| format!("And {} more.", roots.len() - ROOTS_SHOWN)));
    blocks.extend(report.steps.iter().take(ROOTS_SHOWN).map(|step| format!("**Step:** {}", prose(&step.sentence()))));
    for fix in &report.fixes {
        let standing = if fix.verified { "Verified fix" } else { "Fix, not verified" };
        blocks.push(format!("**{standing}:** {} {}", prose(&fix.summary), prose(&fix.evidence)));
        blocks.extend(fix.patch.as_deref().map(verbatim));
        blocks.extend(fix.recipe.as_ref().map(|change| format!("In the recipe:\n\n{}", verbatim(&change.to_toml()))));
    }
    blocks.extend(report.warnings.iter().map(|warning| format!("> {}", prose(warning))));
    blocks.extend(report.url.iter().map(|url| format!("[The full report](<{url}>)")));
    writeln!(File::options().create(true).append(true).open(file)?, "\n{}", blocks.join("\n\n"))
}

fn difference(root: &Difference, prefix: &str, waiver: Option<&Waived>) -> Vec<String> {
    let moved_by = crate::terminal::moved_by(root);
    let mut blocks = vec![
        format!("### {prefix}{}", prose(&breadcrumb(&root.location))),
        format!("**{}** in {}{moved_by}. {}", root.cause, root.impact, prose(&root.summary)),
        verbatim(&format!("- {}\n+ {}", root.a.shown(), root.b.shown())),
    ];
    blocks.extend(root.remedy.as_deref().map(prose));
    blocks.extend(waiver.map(|waiver| format!("Waived: {}", prose(&waiver.reason))));
    blocks
}

/// A backslash makes any punctuation plain.
fn prose(text: &str) -> String {
    let line = readable(text.as_bytes()).replace('\n', " ");
    let is_markup = |c: char| c.is_ascii_punctuation() && !matches!(c, ',' | ';' | '\'' | '"' | '?');
    line.chars().flat_map(|c| is_markup(c).then_some('\\').into_iter().chain([c])).collect()
}

/// A fence that is longer than any inside the text.
fn verbatim(text: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}\n{text}\n{fence}")
}
