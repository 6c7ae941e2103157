//! The rewrites that patterns have found in the project's own code.

use samebits_model::line::Candidate;

use super::Proposals;
use crate::context::RuleContext;
use crate::{Change, Edit};

const TRIED_ALONE: usize = 2;

/// The likeliest lines alone, which proves them, and then all together.
pub fn candidates(context: &RuleContext) -> Proposals {
    let fitting = context.step.candidates.iter().filter(|candidate| candidate.line.factors.contains(&context.factor));
    let changes: Vec<_> = fitting.filter_map(|candidate| change(context, candidate)).collect();
    let together = changes.iter().cloned().reduce(Change::and).map(|all| Change { lines: Vec::new(), ..all });
    let together = together.filter(|_| changes.len() > 1);
    Some(changes.into_iter().take(TRIED_ALONE).chain(together).collect())
}

fn change(context: &RuleContext, Candidate { line, splices }: &Candidate) -> Option<Change> {
    context.project.scripts.get(&line.file).filter(|_| !splices.is_empty())?;
    let edits = splices.iter().map(|splice| Edit::Splice {
        file: Some(line.file.clone()),
        range: splice.start..splice.end,
        text: splice.text.clone(),
    });
    let (first, rest) = line.advice.split_at_checked(1)?;
    Some(Change {
        summary: format!("{}{rest} in {}", first.to_lowercase(), line.place()),
        lines: vec![(line.file.clone(), line.line)],
        edits: edits.collect(),
        ..Change::default()
    })
}
