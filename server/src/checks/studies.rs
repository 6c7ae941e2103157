//! Lists experiments and bisections.

use samebits_model::api::Page;
use samebits_model::ids::{CheckId, TeamId};
use samebits_model::study::{Study, StudySummary};
use sqlx::types::Json;

use crate::app::App;
use crate::error::Result;
use crate::paging::Paging;

/// Newest first. `of` keeps those that were started from one check.
pub async fn list(app: &App, team: TeamId, of: Option<CheckId>, paging: &Paging) -> Result<Page<StudySummary>> {
    let ids = match of {
        Some(check) => {
            let sql = sqlx::query_scalar!(
                "select id from checks where studied_check_id = $1 and team_id = $2 and id < $3 order by id desc limit $4",
                check.0,
                team.0,
                paging.before_id()?,
                paging.rows()
            );
            sql.fetch_all(&app.pool).await?
        }
        None => {
            let sql = sqlx::query_scalar!(
                "select id from checks where team_id = $1 and study is not null and id < $2 order by id desc limit $3",
                team.0,
                paging.before_id()?,
                paging.rows()
            );
            sql.fetch_all(&app.pool).await?
        }
    };
    let rows = sqlx::query!(
        r#"select id, study as "study!: Json<Study>", studied_check_id, state, summary from checks where id = any($1) order by id desc"#,
        &ids
    );
    let summaries = rows.fetch_all(&app.pool).await?.into_iter().map(|row| {
        let id = CheckId(row.id);
        Ok(StudySummary {
            id,
            url: app.check_link(id),
            kind: row.study.kind(),
            check: row.studied_check_id.map(CheckId),
            state: row.state.parse()?,
            summary: row.summary,
        })
    });
    Ok(paging.page(summaries.collect::<Result<_>>()?, |study| study.id.to_string()))
}
