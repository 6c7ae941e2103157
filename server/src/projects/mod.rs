//! A project is a named recipe with a history.

pub mod schedule;
pub mod secrets;
pub mod settings;
pub mod waivers;

use samebits_model::api::{Page, Project};
use samebits_model::ids::{ProjectId, TeamId};
use sqlx::{PgConnection, PgPool};

use crate::auth::Caller;
use crate::checks;
use crate::error::{Error, Result};
use crate::paging::Paging;

/// `None` if the name is taken.
pub async fn create(connection: &mut PgConnection, team: TeamId, name: &str) -> Result<Option<ProjectId>> {
    let id = sqlx::query_scalar!(
        "insert into projects (id, team_id, name) values ($1, $2, $3) on conflict do nothing returning id",
        ProjectId::generate().0,
        team.0,
        name
    );
    Ok(id.fetch_optional(connection).await?.map(ProjectId))
}

pub async fn find_or_create(connection: &mut PgConnection, team: TeamId, name: &str) -> Result<ProjectId> {
    create(connection, team, name).await?;
    let id = sqlx::query_scalar!("select id from projects where team_id = $1 and name = $2", team.0, name);
    Ok(id.fetch_one(connection).await?.into())
}

/// The project's team, if the caller may see it.
pub async fn team_of(pool: &PgPool, caller: &Caller, project: ProjectId) -> Result<TeamId> {
    let team =
        sqlx::query_scalar!("select team_id from projects where id = $1", project.0).fetch_optional(pool).await?;
    team.map(TeamId).filter(|team| caller.sees(*team)).ok_or_else(|| Error::not_found("project"))
}

pub async fn get(pool: &PgPool, team: TeamId, project: ProjectId) -> Result<Project> {
    select(pool, team, Some(project), &Paging::default()).await?.pop().ok_or_else(|| Error::not_found("project"))
}

pub async fn list(pool: &PgPool, team: TeamId, paging: &Paging) -> Result<Page<Project>> {
    Ok(paging.page(select(pool, team, None, paging).await?, |project| project.name.clone()))
}

async fn select(pool: &PgPool, team: TeamId, only: Option<ProjectId>, paging: &Paging) -> Result<Vec<Project>> {
    let rows = sqlx::query!(
        "select id, name, created_at,
                (select id from checks where project_id = projects.id order by id desc limit 1) as latest
         from projects where team_id = $1 and ($2::uuid is null or id = $2) and name > $3 order by name limit $4",
        team.0,
        only.map(|project| project.0),
        paging.after_name(),
        paging.rows()
    )
    .fetch_all(pool)
    .await?;
    let latest = checks::list::summaries(pool, &rows.iter().filter_map(|row| row.latest).collect::<Vec<_>>()).await?;
    let projects = rows.into_iter().map(|row| Project {
        latest: latest.iter().find(|check| Some(check.id.0) == row.latest).cloned(),
        id: row.id.into(),
        name: row.name,
        created_at: row.created_at,
    });
    Ok(projects.collect())
}
