//! Teams own projects, checks and blobs.

use samebits_model::api::Team;
use samebits_model::ids::TeamId;
use sqlx::{PgExecutor, PgPool};

use crate::auth::Teams;
use crate::error::Result;

/// `None` if the name is taken.
pub async fn create(executor: impl PgExecutor<'_>, name: &str) -> Result<Option<Team>> {
    let team = sqlx::query_as!(
        Team,
        "insert into teams (id, name) values ($1, $2) on conflict do nothing returning id, name, created_at",
        TeamId::generate().0,
        name
    );
    Ok(team.fetch_optional(executor).await?)
}

pub async fn list(pool: &PgPool, among: &Teams, after: &str, limit: i64) -> Result<Vec<Team>> {
    let teams = sqlx::query_as!(
        Team,
        "select id, name, created_at from teams where ($1::uuid[] is null or id = any($1)) and name > $2 order by name limit $3",
        among.ids(),
        after,
        limit
    );
    Ok(teams.fetch_all(pool).await?)
}

pub async fn find(pool: &PgPool, among: &Teams, name: &str) -> Result<Option<TeamId>> {
    let id = sqlx::query_scalar!("select id from teams where name = $1", name).fetch_optional(pool).await?;
    Ok(id.map(TeamId).filter(|team| among.includes(*team)))
}

pub async fn name(pool: &PgPool, team: TeamId) -> Result<String> {
    Ok(sqlx::query_scalar!("select name from teams where id = $1", team.0).fetch_one(pool).await?)
}
