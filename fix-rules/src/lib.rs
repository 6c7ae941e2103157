//! Origins in; a patch out.
//!
//! A rule only proposes. Whether a patch works is decided by rebuilding with it, so a rule may guess, and offers its
//! guesses best first: the line that runs the origin, then that line's script, then the recipe.

mod advice;
mod context;
mod dockerfile;
mod patch;
mod rules;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use samebits_model::difference::Cause;
use samebits_model::factor::Factor;
use samebits_model::race::Race;
use samebits_model::recipe::{COMMIT_DATE, Recipe, SOURCE_DATE_EPOCH};
use samebits_model::step::Step;

pub use self::advice::advice;
use self::context::{RuleContext, in_recipe};
pub use self::patch::{CandidatePatch, candidate_patch, edit_recipe};

/// What can be changed.
pub struct Project<'a> {
    pub recipe: &'a Recipe,
    /// The text of some of the source's files.
    pub scripts: &'a BTreeMap<String, String>,
    pub races: &'a [Race],
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Change {
    /// Such as "give gzip -n in Makefile:4".
    pub summary: String,
    /// The name and the value, if all that it does is to give the step a variable.
    pub variable: Option<(String, String)>,
    /// The file and the number of each line that it corrects. A setting for a whole script corrects none.
    pub lines: Vec<(String, u32)>,
    /// The program may behave differently with it.
    pub changes_behaviour: bool,
    edits: Vec<Edit>,
}

#[derive(Clone, Debug, PartialEq)]
enum Edit {
    /// In a file of the source, or else in the recipe's `build`.
    Splice { file: Option<String>, range: Range<usize>, text: String },
    /// In the recipe's `env`.
    Variable { name: String, value: String },
}

/// The ways to keep one factor from moving what a step writes, best first.
pub fn changes(project: &Project, step: &Step, factor: Factor, causes: &BTreeSet<Cause>) -> Vec<Change> {
    let context = RuleContext { project, step, factor, causes };
    let mut changes = Vec::new();
    let mut proposed: Vec<_> = rules::ALL.iter().filter_map(|rule| rule(&context)).flatten().collect();
    if project.recipe.dockerfile.is_some() {
        proposed = dockerfile::changes(&context, proposed).unwrap_or_default();
    }
    for change in proposed {
        if !change.edits.is_empty() && !changes.contains(&change) {
            changes.push(change);
        }
    }
    changes
}

impl Change {
    /// For an option that a portable project cannot count on.
    fn needing(self, tool: &str) -> Self {
        Self { summary: format!("{} (this needs {tool})", self.summary), ..self }
    }

    /// For a setting that has a tool read `SOURCE_DATE_EPOCH`.
    fn with_source_date(self, context: &RuleContext) -> Self {
        match context.project.recipe.sets_source_date() {
            true => self,
            false => self.and(in_recipe(SOURCE_DATE_EPOCH, COMMIT_DATE)),
        }
    }

    fn and(mut self, mut other: Self) -> Self {
        if !self.summary.contains(&other.summary) {
            self.summary += &format!("; {}", other.summary);
        }
        self.variable = None;
        self.changes_behaviour |= other.changes_behaviour;
        self.lines.append(&mut other.lines);
        other.edits.retain(|edit| !self.edits.contains(edit));
        self.edits.extend(other.edits);
        self
    }
}
