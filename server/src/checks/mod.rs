//! Reads checks and their results. `driver` changes them.

pub mod comparison;
pub mod list;
pub mod logs;
pub mod matrix;
pub mod outlines;
pub mod read;
pub mod studies;

use samebits_model::ids::{CheckId, TeamId};
use sqlx::PgPool;

use crate::auth::Caller;
use crate::error::{Error, Result};

/// A check, with the team whose blobs and workers it uses.
#[derive(Clone, Copy)]
pub struct Check {
    pub id: CheckId,
    pub team: TeamId,
}

/// The check, if the caller may see it.
pub async fn find(pool: &PgPool, caller: &Caller, id: CheckId) -> Result<Check> {
    let team = sqlx::query_scalar!(
        "select team_id from checks where id = $1 and files is null and ($2::uuid is null or project_id = $2)",
        id.0,
        caller.ci_job.as_ref().map(|job| job.project.0)
    );
    let team = team
        .fetch_optional(pool)
        .await?
        .map(TeamId)
        .filter(|team| caller.sees(*team))
        .ok_or_else(|| Error::not_found("check"))?;
    Ok(Check { id, team })
}
