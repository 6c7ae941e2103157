//! Words the comment on a pull request.

use samebits_model::difference::Difference;
use samebits_model::fix::Fix;
use samebits_model::report::{Report, Verdict};
use samebits_model::section::breadcrumb;
use samebits_model::text::list;
use samebits_planner::regressions::fingerprint;

use super::Subject;
use super::markdown::{block, code};

const ROOTS_SHOWN: usize = 10;
const LINES_SHOWN: usize = 3;
/// GitHub takes 65,536 characters in all.
const PATCH_BYTES: usize = 20_000;

pub struct CommentText<'a> {
    pub subject: &'a Subject<'a>,
    pub report: &'a Report,
    pub base: &'a str,
    /// `None` if the base branch has not been checked.
    pub base_roots: Option<&'a [Difference]>,
}

impl CommentText<'_> {
    /// A plain pass is not worth a new comment.
    pub fn has_news(&self) -> bool {
        !self.report.passes() || !self.subject.changed_recipe_keys.is_empty() || !self.gone().is_empty()
    }

    pub fn markdown(&self) -> String {
        let (subject, report) = (self.subject, self.report);
        let verdict = match report.verdict {
            Some(Verdict::Reproducible) => "is reproducible",
            Some(Verdict::Nondeterministic) if report.passes() => "differs only in what is waived",
            Some(Verdict::Nondeterministic) => "is not reproducible",
            Some(Verdict::Failed) => "did not build",
            Some(Verdict::Inconclusive) | None => "could not be judged",
        };
        let mut blocks = vec![format!("### samebits: {} {verdict}", code(&subject.project_name))];
        if !matches!(report.verdict, Some(Verdict::Reproducible | Verdict::Nondeterministic))
            || report.shortfall.is_some()
        {
            blocks.push(code(&report.summary));
        }
        if !subject.changed_recipe_keys.is_empty() {
            let keys = list(subject.changed_recipe_keys.iter().map(|key| code(key)));
            blocks.push(format!(
                "**This pull request changes the recipe:** {keys}. See that it still builds what you ship."
            ));
        }
        for line in report.lines.iter().take(LINES_SHOWN) {
            let source: Vec<_> = line.numbered().map(|(number, text)| format!("{number:4}  {text}")).collect();
            blocks.push(format!("**Line:** {} ({})", code(&line.place()), line.standing()));
            blocks.extend(block("", &source.join("\n")));
        }
        blocks.extend([self.present(), self.absent()].into_iter().filter(|text| !text.is_empty()));
        blocks.extend(report.verified_fix().into_iter().flat_map(|fix| self.fix(fix)));
        blocks.push(format!("[The full report](<{}>) is of commit {}.", subject.url, code(&subject.commit[..7])));
        blocks.join("\n\n")
    }

    /// What is new comes first.
    fn present(&self) -> String {
        let is_known =
            |root| self.base_roots.map(|known| known.iter().any(|other| fingerprint(other) == fingerprint(root)));
        let mut roots: Vec<_> =
            self.report.roots().map(|root| (self.report.waiver_of(root).is_some(), is_known(root), root)).collect();
        roots.sort_by_key(|(is_waived, is_known, _)| (*is_waived, *is_known));
        bullets(roots.into_iter().map(|(is_waived, is_known, root)| {
            let standing = match is_known {
                _ if is_waived => "Waived".into(),
                Some(true) => format!("Also on {}", code(self.base)),
                Some(false) => "**New**".into(),
                None => format!("Perhaps new, as {} has not been checked", code(self.base)),
            };
            format!("{standing}: {}. It is {} against {}.", describe(root), code(root.a.shown()), code(root.b.shown()))
        }))
    }

    fn absent(&self) -> String {
        let standing = match self.subject.changed_recipe_keys.is_empty() {
            true => "Fixed",
            false => "No longer seen, which may be only because the recipe changed",
        };
        bullets(self.gone().into_iter().map(|root| format!("{standing}: {}.", describe(root))))
    }

    /// The base branch's faults that this check would have seen, and did not.
    fn gone(&self) -> Vec<&Difference> {
        let has_looked = matches!(self.report.verdict, Some(Verdict::Reproducible | Verdict::Nondeterministic));
        let was_varied = |factor| self.report.unpatched_runs().any(|run| run.varied.contains(factor));
        let is_gone = |known: &&Difference| !self.report.roots().any(|root| fingerprint(root) == fingerprint(known));
        let known = self.base_roots.into_iter().flatten().filter(|_| has_looked);
        known.filter(is_gone).filter(|known| known.factors.iter().all(was_varied)).collect()
    }

    fn fix(&self, fix: &Fix) -> Vec<String> {
        let caution = if fix.changes_behaviour { " It changes what the program does." } else { "" };
        let mut blocks = vec![format!("**Verified fix:** {}{caution}", code(&fix.summary))];
        blocks.extend(
            fix.patch.iter().filter(|patch| patch.len() <= PATCH_BYTES).filter_map(|patch| block("diff", patch)),
        );
        let in_recipe = fix.recipe.iter().map(|change| change.to_toml()).filter(|toml| toml.len() <= PATCH_BYTES);
        blocks.extend(
            in_recipe.filter_map(|toml| Some(format!("In the project's stored recipe:\n\n{}", block("toml", &toml)?))),
        );
        blocks.push(format!("To apply it, run `samebits fix --check {}` in your checkout.", self.subject.check));
        blocks
    }
}

fn describe(root: &Difference) -> String {
    let moved_by = if root.factors.is_empty() { String::new() } else { format!(", moved by {}", list(&root.factors)) };
    format!("{} in {}{moved_by}", root.cause, code(&breadcrumb(&root.location)))
}

fn bullets(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = items.len().checked_sub(ROOTS_SHOWN).filter(|more| *more > 0).map(|more| format!("And {more} more."));
    items.take(ROOTS_SHOWN).chain(more).map(|item| format!("- {item}")).collect::<Vec<_>>().join("\n")
}
