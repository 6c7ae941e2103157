//! Accepts a recipe as a new check.

use chrono::Utc;
use samebits_model::ids::{CheckId, TeamId};
use samebits_model::recipe::Recipe;
use sqlx::PgPool;
use sqlx::types::Json;

use super::{Check, drive};
use crate::error::{Error, Result};
use crate::{blobs, projects};

pub struct Submission<'a> {
    pub team: TeamId,
    pub recipe: &'a Recipe,
    pub submitted_by: &'a str,
    /// A second submission with this key gives the first one's check.
    pub idempotency_key: Option<&'a str>,
}

pub async fn start(pool: &PgPool, submission: &Submission<'_>) -> Result<CheckId> {
    let Submission { team, recipe, submitted_by, idempotency_key } = *submission;
    let advice = "a server needs `git`, `url`, `upload` or `files`; `samebits submit` uploads a folder";
    let source = recipe.source.as_ref().ok_or_else(|| Error::invalid("source", advice))?;
    if !blobs::lacking(pool, team, source.upload.as_slice()).await?.is_empty() {
        return Err(Error::invalid("source.upload", "this team has no such upload; send it to /api/v1/uploads first"));
    }

    let mut transaction = pool.begin().await?;
    let (id, project) = (CheckId::generate(), projects::find_or_create(&mut transaction, team, &recipe.name).await?);
    let inserted = sqlx::query!(
        "insert into checks (id, team_id, project_id, recipe, submitted_by, idempotency_key, created_at)
         values ($1, $2, $3, $4, $5, $6, $7) on conflict (team_id, idempotency_key) do nothing",
        id.0,
        team.0,
        project.0,
        Json(recipe) as _,
        submitted_by,
        idempotency_key,
        Utc::now()
    );
    if inserted.execute(&mut *transaction).await?.rows_affected() == 0 {
        transaction.rollback().await?;
        return earlier(pool, submission).await;
    }
    drive::advance(&mut transaction, Check { id, team }).await?;
    transaction.commit().await?;
    Ok(id)
}

/// Checks the same recipe again, at the same commit.
pub async fn rerun(pool: &PgPool, check: Check, submitted_by: &str) -> Result<CheckId> {
    let row = sqlx::query!(r#"select recipe as "recipe: Json<Recipe>", commit from checks where id = $1"#, check.id.0)
        .fetch_one(pool)
        .await?;
    let mut recipe = row.recipe.0;
    if let Some((source, commit)) = recipe.source.as_mut().zip(row.commit) {
        source.rev = Some(commit);
    }
    start(pool, &Submission { team: check.team, recipe: &recipe, submitted_by, idempotency_key: None }).await
}

async fn earlier(pool: &PgPool, submission: &Submission<'_>) -> Result<CheckId> {
    let earlier = sqlx::query!(
        r#"select id, recipe as "recipe: Json<Recipe>" from checks where team_id = $1 and idempotency_key = $2"#,
        submission.team.0,
        submission.idempotency_key
    )
    .fetch_one(pool)
    .await?;
    if earlier.recipe.0 != *submission.recipe {
        return Err(Error::invalid(
            "Idempotency-Key",
            format!("this key was used for another recipe, in check {}", earlier.id),
        ));
    }
    Ok(earlier.id.into())
}
