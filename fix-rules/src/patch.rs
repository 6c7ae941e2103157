//! Combines changes into one patch.

use std::collections::BTreeMap;
use std::ops::Range;

use samebits_model::fix::RecipeChange;
use samebits_model::recipe::{COMMIT_DATE, FILE_NAME, Recipe, SOURCE_DATE_EPOCH, Syntax};
use toml_edit::{DocumentMut, Item, Table, Value};

use crate::context::in_recipe;
use crate::{Change, Edit, Project};

#[derive(Clone, Debug, PartialEq)]
pub struct CandidatePatch {
    pub summary: String,
    pub patch: Option<String>,
    pub changes_source: bool,
    pub change: RecipeChange,
    /// Whether the patch makes that change too, because the recipe lies in the source.
    pub patch_has_change: bool,
}

type Splices<'a> = BTreeMap<Option<&'a str>, Vec<(&'a Range<usize>, &'a str)>>;

/// A change that would overwrite an earlier one's text is left out.
pub fn candidate_patch(project: &Project, changes: &[&Change]) -> CandidatePatch {
    let (mut taken, mut summaries) = (Vec::<&Edit>::new(), Vec::new());
    for change in changes {
        let new: Vec<_> = change.edits.iter().filter(|edit| !taken.contains(edit)).collect();
        let is_clear = |index: usize| !taken.iter().chain(&new[..index]).any(|earlier| overlap(new[index], earlier));
        if !new.is_empty() && (0..new.len()).all(is_clear) && new.iter().all(|edit| fits(project, edit)) {
            taken.extend(new);
            for part in change.summary.split("; ") {
                if !summaries.contains(&part) {
                    summaries.push(part);
                }
            }
        }
    }
    let reads_date =
        taken.iter().any(|edit| matches!(edit, Edit::Splice { text, .. } if text.contains(SOURCE_DATE_EPOCH)));
    let date = in_recipe(SOURCE_DATE_EPOCH, COMMIT_DATE);
    if reads_date
        && project.recipe.dockerfile.is_none()
        && !project.recipe.sets_source_date()
        && !taken.contains(&&date.edits[0])
    {
        taken.extend(&date.edits);
        summaries.push(&date.summary);
    }
    let (mut splices, mut change) = (Splices::new(), RecipeChange::default());
    for edit in taken {
        match edit {
            Edit::Splice { file, range, text } => splices.entry(file.as_deref()).or_default().push((range, text)),
            Edit::Variable { name, value } => drop(change.env.insert(name.clone(), value.clone())),
        }
    }
    let mut patch = String::new();
    for (file, splices) in splices {
        match file.and_then(|file| project.scripts.get_key_value(file)) {
            Some((file, old)) => patch += &diff(file, old, &spliced(old, splices)),
            None => {
                let old = &project.recipe.build;
                (change.build, change.old_build) = (Some(spliced(old, splices)), Some(old.clone()));
            }
        }
    }
    let changes_source = !patch.is_empty();
    let recipe_patch = (!change.is_empty()).then(|| recipe_patch(project, &change)).flatten();
    patch += recipe_patch.as_deref().unwrap_or_default();
    let mut summary = summaries.join("; ") + ".";
    summary[..1].make_ascii_uppercase();
    CandidatePatch {
        summary,
        patch: Some(patch).filter(|patch| !patch.is_empty()),
        changes_source,
        change,
        patch_has_change: recipe_patch.is_some(),
    }
}

/// The text of a TOML recipe with the change made, and its comments and line ends kept.
pub fn edit_recipe(text: &str, change: &RecipeChange) -> Option<String> {
    let body = text.trim_start_matches('\u{feff}');
    let mut document: DocumentMut = body.replace("\r\n", "\n").parse().ok()?;
    if let Some(build) = &change.build {
        let old = document.get_mut("build")?.as_value_mut()?;
        *old = Value::from(build).decorated(" ", old.decor().suffix().and_then(|raw| raw.as_str()).unwrap_or_default());
    }
    for (name, value) in &change.env {
        document
            .entry("env")
            .or_insert(Item::Table(Table::new()))
            .as_table_like_mut()?
            .insert(name, toml_edit::value(value));
    }
    let edited = if text.contains("\r\n") { document.to_string().replace('\n', "\r\n") } else { document.to_string() };
    Some(format!("{}{edited}", &text[..text.len() - body.len()]))
}

fn recipe_patch(project: &Project, change: &RecipeChange) -> Option<String> {
    let ours = project.recipe;
    let is_ours = |text: &str| {
        Recipe::parse(text.as_bytes(), Syntax::Toml)
            .is_ok_and(|theirs| (&theirs.build, &theirs.env) == (&ours.build, &ours.env))
    };
    let (file, old) = project.scripts.iter().find(|(file, text)| file.ends_with(FILE_NAME) && is_ours(text))?;
    Some(diff(file, old, &edit_recipe(old, change)?))
}

/// Offsets come from a worker, which a build could have misled.
fn fits(project: &Project, edit: &Edit) -> bool {
    let Edit::Splice { file, range, .. } = edit else { return true };
    let text = file.as_ref().map_or(Some(&project.recipe.build), |file| project.scripts.get(file));
    text.is_some_and(|text| text.get(range.clone()).is_some())
}

fn overlap(a: &Edit, b: &Edit) -> bool {
    match (a, b) {
        (Edit::Splice { file, range: a, .. }, Edit::Splice { file: other, range: b, .. }) => {
            file == other && a.start < b.end && b.start < a.end
        }
        (Edit::Variable { name, .. }, Edit::Variable { name: other, .. }) => name == other,
        _ => false,
    }
}

fn spliced(old: &str, mut splices: Vec<(&Range<usize>, &str)>) -> String {
    // At one place, a whole new line goes above a new prefix.
    splices.sort_by_key(|(range, text)| (range.start, range.end, !text.ends_with('\n')));
    let (mut new, mut done) = (String::new(), 0);
    for (range, text) in splices {
        new.extend([&old[done..range.start], text]);
        done = range.end;
    }
    new + &old[done..]
}

/// With no `diff --git` line, git takes the paths as relative to where it runs, even in a folder of a larger repository.
fn diff(file: &str, old: &str, new: &str) -> String {
    // `patch` would end the name at its first space.
    let end = if file.contains(' ') { "\t" } else { "" };
    let hunks: String = diffy::create_patch(old, new).to_string().split_inclusive('\n').skip(2).collect();
    format!("--- a/{file}{end}\n+++ b/{file}{end}\n{hunks}")
}
