//! Lists of checks, newest first.

use samebits_model::api::{CheckSummary, Page};
use samebits_model::ids::{ProjectId, TeamId};
use samebits_model::project::Trigger;
use sqlx::PgPool;
use sqlx::types::Json;
use uuid::Uuid;

use crate::error::Result;
use crate::paging::Paging;

pub async fn of_team(pool: &PgPool, team: TeamId, paging: &Paging) -> Result<Page<CheckSummary>> {
    let (before, rows) = (paging.before_id()?, paging.rows());
    let ids = sqlx::query_scalar!(
        "select id from checks where team_id = $1 and id < $2 and files is null order by id desc limit $3",
        team.0,
        before,
        rows
    );
    Ok(paging.page(summaries(pool, &ids.fetch_all(pool).await?).await?, |check| check.id.to_string()))
}

pub async fn of_project(pool: &PgPool, project: ProjectId, paging: &Paging) -> Result<Page<CheckSummary>> {
    let (before, rows) = (paging.before_id()?, paging.rows());
    let ids = sqlx::query_scalar!(
        "select id from checks where project_id = $1 and id < $2 order by id desc limit $3",
        project.0,
        before,
        rows
    );
    Ok(paging.page(summaries(pool, &ids.fetch_all(pool).await?).await?, |check| check.id.to_string()))
}

pub async fn summaries(pool: &PgPool, ids: &[Uuid]) -> Result<Vec<CheckSummary>> {
    let rows = sqlx::query!(
        r#"select checks.id, projects.id as project_id, projects.name, trigger as "trigger: Json<Trigger>",
                  verdict, summary, commit, submitted_by, checks.created_at, ended_at,
                  case when state = 'queued' and exists (select from tasks where check_id = checks.id and state = 'leased')
                       then 'running' else state end as "state!"
           from checks join projects on projects.id = project_id where checks.id = any($1) order by checks.id desc"#,
        ids
    );
    let summaries = rows.fetch_all(pool).await?.into_iter().map(|row| {
        Ok(CheckSummary {
            id: row.id.into(),
            project_id: row.project_id.into(),
            project: row.name,
            state: row.state.parse()?,
            verdict: row.verdict.as_deref().map(str::parse).transpose()?,
            summary: row.summary,
            commit: row.commit,
            submitted_by: row.submitted_by,
            trigger: row.trigger.0,
            created_at: row.created_at,
            ended_at: row.ended_at,
        })
    });
    summaries.collect()
}
