//! Lists of checks, newest first.

use samebits_model::api::{CheckSummary, Page};
use samebits_model::ids::{CheckId, ProjectId, TeamId};
use samebits_model::project::Trigger;
use samebits_model::report::Verdict;
use serde::Deserialize;
use sqlx::PgPool;
use sqlx::types::Json;
use utoipa::IntoParams;
use uuid::Uuid;

use crate::error::{Error, Result};
use crate::paging::Paging;

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// Only the checks with this verdict.
    #[param(inline)]
    pub verdict: Option<Verdict>,
}

#[derive(Clone, Copy)]
pub enum Owner {
    Team(TeamId),
    Project(ProjectId),
}

/// Each case has a query of its own, so that a prepared plan uses the index that was made for it.
pub async fn filtered(pool: &PgPool, owner: Owner, filter: &Filter, paging: &Paging) -> Result<Page<CheckSummary>> {
    let (before, rows) = (paging.before_id()?, paging.rows());
    let ids = match (owner, filter.verdict.map(|verdict| verdict.to_string())) {
        (Owner::Team(team), None) => sqlx::query_scalar!(
            "select id from checks where team_id = $1 and id < $2 and project_id is not null order by id desc limit $3",
            team.0,
            before,
            rows
        )
        .fetch_all(pool)
        .await,
        (Owner::Team(team), Some(verdict)) => {
            sqlx::query_scalar!(
                "select id from checks where team_id = $1 and verdict = $4 and id < $2 order by id desc limit $3",
                team.0,
                before,
                rows,
                verdict
            )
            .fetch_all(pool)
            .await
        }
        (Owner::Project(project), None) => {
            sqlx::query_scalar!(
                "select id from checks where project_id = $1 and id < $2 order by id desc limit $3",
                project.0,
                before,
                rows
            )
            .fetch_all(pool)
            .await
        }
        (Owner::Project(project), Some(verdict)) => {
            sqlx::query_scalar!(
                "select id from checks where project_id = $1 and verdict = $4 and id < $2 order by id desc limit $3",
                project.0,
                before,
                rows,
                verdict
            )
            .fetch_all(pool)
            .await
        }
    };
    Ok(paging.page(summaries(pool, &ids?).await?, |check| check.id.to_string()))
}

pub async fn summary(pool: &PgPool, check: CheckId) -> Result<CheckSummary> {
    summaries(pool, &[check.0]).await?.pop().ok_or_else(|| Error::not_found("check"))
}

pub async fn summaries(pool: &PgPool, ids: &[Uuid]) -> Result<Vec<CheckSummary>> {
    let rows = sqlx::query!(
        r#"select checks.id, projects.id as project_id, projects.name, trigger as "trigger: Json<Trigger>",
                  verdict, match_result, passes, summary, commit, submitted_by, checks.created_at, ended_at,
                  case when state = 'queued' and exists (select from tasks where check_id = checks.id and state = 'leased')
                       then 'running' else state end as "state!"
           from checks join projects on projects.id = coalesce(project_id, studied_project_id)
           where checks.id = any($1) order by checks.id desc"#,
        ids
    );
    let summaries = rows.fetch_all(pool).await?.into_iter().map(|row| {
        Ok(CheckSummary {
            id: row.id.into(),
            project_id: row.project_id.into(),
            project: row.name,
            state: row.state.parse()?,
            verdict: row.verdict.as_deref().map(str::parse).transpose()?,
            match_result: row.match_result.as_deref().map(str::parse).transpose()?,
            passes: row.passes,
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
