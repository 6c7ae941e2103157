//! Accepts a recipe as a new check.

use std::time::Duration;

use chrono::Utc;
use samebits_model::ids::{CheckId, TeamId, VerificationId};
use samebits_model::project::Trigger;
use samebits_model::recipe::Recipe;
use samebits_model::task::RecipeLookup;
use sqlx::PgConnection;
use sqlx::types::Json;

use super::studies;
use crate::app::App;
use crate::checks::Check;
use crate::error::{Error, Result};
use crate::{blobs, notify, projects, quota};

pub struct Submission {
    pub recipe: Recipe,
    pub submitted_by: String,
    pub trigger: Trigger,
    /// Set if `recipe` only stands in for the one in the source.
    pub lookup: Option<RecipeLookup>,
    /// A second submission with this key gives the first one's check.
    pub idempotency_key: Option<String>,
    pub rerun_of: Option<CheckId>,
    /// For a rerun of a pull request's check.
    pub changed_recipe_keys: Vec<String>,
    pub verification: Option<VerificationId>,
}

impl Submission {
    pub fn new(recipe: Recipe, by: &str) -> Self {
        Self {
            recipe,
            submitted_by: by.into(),
            trigger: Trigger::default(),
            lookup: None,
            idempotency_key: None,
            rerun_of: None,
            changed_recipe_keys: Vec::new(),
            verification: None,
        }
    }
}

pub async fn start(app: &App, team: TeamId, submission: &Submission) -> Result<CheckId> {
    let mut transaction = app.pool.begin().await?;
    let id = start_in(app, &mut transaction, team, submission).await?;
    transaction.commit().await?;
    Ok(id)
}

/// The transaction must be rolled back on any error.
pub async fn start_in(
    app: &App,
    transaction: &mut PgConnection,
    team: TeamId,
    submission: &Submission,
) -> Result<CheckId> {
    let recipe = &submission.recipe;
    let advice = "a server needs `git`, `url`, `upload` or `files`; `samebits submit` uploads a folder";
    if recipe.source.is_none() && recipe.package.is_none() {
        return Err(Error::invalid("source", advice));
    }
    let uploads = [
        recipe.source.as_ref().and_then(|source| source.upload),
        recipe.against.as_ref().and_then(|against| against.upload),
    ];
    for (field, upload) in ["source.upload", "against.upload"].into_iter().zip(uploads) {
        if !blobs::lacking(&mut *transaction, team, upload.as_slice()).await?.is_empty() {
            return Err(Error::invalid(field, "this team has no such upload; send it to /api/v1/uploads first"));
        }
    }

    let (id, project) = (CheckId::generate(), projects::find_or_create(transaction, team, &recipe.name).await?);
    let inserted = sqlx::query!(
        "insert into checks (id, team_id, project_id, recipe, submitted_by, idempotency_key, created_at, trigger, recipe_lookup,
                             rerun_of, planned_runs, changed_recipe_keys, verification_id)
         values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)
         on conflict (team_id, idempotency_key) do nothing",
        id.0,
        team.0,
        project.0,
        Json(recipe) as _,
        submission.submitted_by,
        submission.idempotency_key,
        Utc::now(),
        Json(&submission.trigger) as _,
        submission.lookup.as_ref().map(Json) as _,
        submission.rerun_of.map(|check| check.0),
        recipe.planned_runs() as i32,
        &submission.changed_recipe_keys,
        submission.verification.map(|verification| verification.0)
    );
    if inserted.execute(&mut *transaction).await?.rows_affected() == 0 {
        return earlier(transaction, team, submission).await;
    }
    blobs::pin(&mut *transaction, team, id, &Vec::from_iter(uploads.into_iter().flatten())).await?;
    // A hook's check meets the quota once it has its recipe, so that the commit gets a status which says so.
    match submission.lookup {
        Some(_) => refuse_if_over_cap(app, transaction, team).await?,
        None => admit(app, transaction, team).await?,
    }
    notify::forge::announce(app, transaction, project, id, &submission.trigger, None).await?;
    super::advance(app, transaction, Check { id, team }).await?;
    Ok(id)
}

/// Checks the same recipe again, at the same commit and with the same rights.
pub async fn rerun(app: &App, check: Check, by: &str) -> Result<CheckId> {
    if let Some(study) = studies::rerun(app, check, by).await? {
        return Ok(study);
    }
    let row = sqlx::query!(
        r#"select recipe as "recipe!: Json<Recipe>", commit, trigger as "trigger: Json<Trigger>",
                  recipe_lookup as "lookup: Json<RecipeLookup>", coalesce(rerun_of, id) as original, changed_recipe_keys
           from checks where id = $1"#,
        check.id.0
    );
    let row = row.fetch_one(&app.pool).await?;
    let recipe = row.recipe.0.at_commit(row.commit);
    let (lookup, rerun_of) = (row.lookup.map(|lookup| lookup.0), row.original.map(CheckId));
    start(
        app,
        check.team,
        &Submission {
            trigger: row.trigger.0,
            lookup,
            rerun_of,
            changed_recipe_keys: row.changed_recipe_keys,
            ..Submission::new(recipe, by)
        },
    )
    .await
}

/// Refuses the check that this transaction has just added, if its team is past a limit.
pub async fn admit(app: &App, transaction: &mut PgConnection, team: TeamId) -> Result<()> {
    refuse_if_over_cap(app, transaction, team).await?;
    quota::refuse_if_used_up(transaction, team).await
}

async fn refuse_if_over_cap(app: &App, transaction: &mut PgConnection, team: TeamId) -> Result<()> {
    let queued =
        sqlx::query_scalar!("select sum(planned_runs) from checks where team_id = $1 and ended_at is null", team.0);
    let cap = app.config.queued_runs_per_team;
    if queued.fetch_one(transaction).await? > Some(cap.into()) {
        let detail = format!("a team's unfinished checks may ask for {cap} runs in all; wait for some, or cancel them");
        return Err(Error::TooBusy { detail, retry_after: Duration::from_secs(60) });
    }
    Ok(())
}

async fn earlier(connection: &mut PgConnection, team: TeamId, submission: &Submission) -> Result<CheckId> {
    let earlier = sqlx::query!(
        r#"select id, recipe as "recipe!: Json<Recipe>" from checks where team_id = $1 and idempotency_key = $2"#,
        team.0,
        submission.idempotency_key
    );
    let earlier = earlier.fetch_one(connection).await?;
    if earlier.recipe.0 != submission.recipe {
        return Err(Error::invalid(
            "Idempotency-Key",
            format!("this key was used for another recipe, in check {}", earlier.id),
        ));
    }
    Ok(earlier.id.into())
}
