//! Compares two uploads with no recipe. It is a check with one task, so that leases and retries work as for any other.

use chrono::Utc;
use samebits_model::api::{ComparisonReport, NewComparison};
use samebits_model::artifact::Artifact;
use samebits_model::difference::impact_summary;
use samebits_model::ids::{CheckId, TeamId};
use samebits_model::recipe::check_name;
use samebits_model::report::{Report, State};
use samebits_model::task::{Needs, Outcome, Task, Work};
use samebits_model::text::escape;
use samebits_planner::Next;
use sqlx::PgConnection;
use sqlx::types::Json;

use super::{Check, drive, read, start, state};
use crate::app::App;
use crate::auth::Caller;
use crate::error::{Error, Result};

pub type Files = [Artifact; 2];

pub async fn start(app: &App, caller: &Caller, wanted: &NewComparison) -> Result<CheckId> {
    let name = wanted.name.as_deref().unwrap_or("file");
    check_name(name).map_err(|message| Error::invalid("name", message))?;
    let mut files = Vec::new();
    for (field, sha256) in [("a", wanted.a), ("b", wanted.b)] {
        let size = app.blobs.size(caller.team, sha256).await.map_err(|error| match error {
            Error::Refused(_) => Error::invalid(field, "this team has no such upload"),
            trouble => trouble,
        })?;
        files.push(Artifact { path: escape(name.as_bytes()), sha256, size, executable: false, link: None });
    }
    let (check, mut transaction) = (Check { id: CheckId::generate(), team: caller.team }, app.pool.begin().await?);
    sqlx::query!(
        "insert into checks (id, team_id, files, submitted_by, created_at, planned_runs) values ($1, $2, $3, $4, $5, 1)",
        check.id.0,
        check.team.0,
        Json(&files) as _,
        caller.name,
        Utc::now()
    )
    .execute(&mut *transaction)
    .await?;
    start::refuse_if_over_cap(app, &mut transaction, check.team).await?;
    drive::advance(app, &mut transaction, check).await?;
    transaction.commit().await?;
    Ok(check.id)
}

pub async fn advance(
    connection: &mut PgConnection,
    check: Check,
    [a, b]: Files,
    created_at: chrono::DateTime<Utc>,
) -> Result<Next> {
    let queued = Report::queued(check.id, a.path.clone(), created_at);
    let (differences, warnings) = match state::done(connection, check).await?.pop().map(|task| task.result.outcome) {
        _ if a == b => Default::default(),
        Some(Outcome::Compared(comparison)) => (comparison.differences, comparison.notes),
        _ => {
            let work = Work::Compare { a: vec![a], b: vec![b], clues: Vec::new() };
            return Ok(Next {
                tasks: vec![Task { key: "compare".into(), needs: Needs::default(), work }],
                report: queued,
            });
        }
    };
    let summary = impact_summary(&differences).into();
    Ok(Next { tasks: Vec::new(), report: Report { state: State::Finished, summary, differences, warnings, ..queued } })
}

/// The comparison, if the caller may see it, and whether its files are identical.
pub async fn find(app: &App, caller: &Caller, id: CheckId) -> Result<(Check, bool)> {
    let row = sqlx::query!(
        r#"select team_id, files as "files!: Json<Files>" from checks where id = $1 and files is not null"#,
        id.0
    );
    let row = row.fetch_optional(&app.pool).await?.filter(|row| caller.sees(TeamId(row.team_id)));
    let row = row.ok_or_else(|| Error::not_found("comparison"))?;
    Ok((Check { id, team: row.team_id.into() }, row.files[0] == row.files[1]))
}

pub async fn report(app: &App, check: Check, identical: bool) -> Result<ComparisonReport> {
    let report = read::report(app, check).await?;
    Ok(ComparisonReport {
        schema_version: report.schema_version,
        id: check.id,
        url: app.link(&format!("/comparisons/{}", check.id)),
        name: report.project,
        state: report.state,
        summary: report.summary.trim().into(),
        identical,
        differences: report.differences,
        notes: report.warnings,
    })
}
