//! Checks of a commit with the recipe that is in it. The server clones nothing, so such a check starts with a placeholder,
//! and adopts the real recipe when a worker has fetched the commit.

use std::path::Path;

use samebits_model::project::{Repository, Trigger};
use samebits_model::recipe::{Recipe, Source, Syntax};
use samebits_model::task::{Failure, FoundRecipes, Outcome, RecipeLookup};
use samebits_model::text::unescape;
use serde_json::json;
use sqlx::PgConnection;
use sqlx::types::Json;

use super::start::Submission;
use crate::checks::{Check, read};
use crate::error::Result;
use crate::projects::settings;

pub fn submission(project: &str, repository: &Repository, rev: &str, trigger: Trigger, by: &str) -> Result<Submission> {
    let source = json!({ "git": repository.url, "rev": rev });
    let placeholder = json!({ "name": project, "build": "false", "artifacts": ["not-known-yet"], "source": source });
    let lookup = RecipeLookup { path: repository.recipe_path.clone(), base_branch: trigger.base_branch.clone() };
    Ok(Submission {
        trigger,
        lookup: Some(lookup),
        ..Submission::new(Recipe::parse(placeholder.to_string().as_bytes(), Syntax::Json)?, by)
    })
}

/// Makes the recipe that a fetch found the check's own. If there is no valid one, the fetch has failed.
pub async fn adopt(
    connection: &mut PgConnection,
    check: Check,
    lookup: &RecipeLookup,
    outcome: &mut Outcome,
) -> Result<()> {
    let Outcome::Snapshot(snapshot) = outcome else { return Ok(()) };
    let project = sqlx::query_scalar!(r#"select project_id as "project!" from checks where id = $1"#, check.id.0)
        .fetch_one(&mut *connection)
        .await?;
    let stored = settings::load(&mut *connection, project.into()).await?.recipe;
    let placeholder = read::recipe(&mut *connection, check).await?;
    match choose(lookup, std::mem::take(&mut snapshot.recipes), stored, placeholder) {
        Err(message) => *outcome = Outcome::Failed(Failure::new(message)),
        Ok((recipe, changed_keys)) => {
            sqlx::query!(
                "update checks set recipe = $2, planned_runs = $3, changed_recipe_keys = $4, recipe_lookup = null where id = $1",
                check.id.0,
                Json(&recipe) as _,
                recipe.planned_runs() as i32,
                &changed_keys
            )
            .execute(connection)
            .await?;
        }
    }
    Ok(())
}

/// Also returns the keys that a pull request changes.
fn choose(
    lookup: &RecipeLookup,
    found: FoundRecipes,
    stored: Option<Recipe>,
    placeholder: Recipe,
) -> Result<(Recipe, Vec<String>), String> {
    let parse =
        |text: &String| Recipe::parse_file(&unescape(text)).map_err(|error| format!("{}: {error}", lookup.path));
    let own = found.own.as_ref().map(parse).transpose()?.or(stored.clone());
    let mut recipe =
        own.ok_or_else(|| format!("the commit has no {}, and the project no stored recipe", lookup.path))?;
    if recipe.package.is_some() {
        return Err(format!("{}: `package` verifies a release, so it cannot check a commit", lookup.path));
    }
    let subdir_of = |recipe: &Recipe| recipe.source.as_ref().and_then(|source| source.subdir.clone());
    let (mut subdir, mut changed_keys) = (subdir_of(&recipe), Vec::new());
    if lookup.base_branch.is_some() {
        // A broken recipe on the base branch must not fail the pull request that fixes it.
        let base = found.base.as_ref().and_then(|text| parse(text).ok()).or(stored);
        subdir = base.as_ref().map_or(subdir, subdir_of);
        changed_keys = base.as_ref().map_or(vec!["all keys".into()], |base| recipe.keys_changed_from(base));
        recipe = recipe.held_to(base.as_ref());
    }
    let beside_recipe = Path::new(&lookup.path).parent().and_then(Path::to_str).filter(|folder| !folder.is_empty());
    let source =
        placeholder.source.map(|source| Source { subdir: subdir.or(beside_recipe.map(String::from)), ..source });
    Ok((Recipe { name: placeholder.name, source, against: None, ..recipe }, changed_keys))
}
