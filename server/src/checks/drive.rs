//! Moves a check on: asks the inquiry what comes next, and makes the queue and the report say so.

use anyhow::Context;
use samebits_inquiry::Next;
use samebits_model::ids::TaskId;
use samebits_model::report::{Effect, Report, State};
use samebits_model::task::{RecipeLookup, Task, Work};
use sqlx::PgConnection;
use sqlx::types::Json;

use super::{Check, comparison, evidence, outlines, read};
use crate::app::App;
use crate::blobs;
use crate::error::{Error, Result};
use crate::notify::events;
use crate::signals::Signal;

/// Holds the check's row until the transaction ends, and says whether the check is still going.
pub async fn lock(connection: &mut PgConnection, check: Check) -> Result<bool> {
    let is_open = sqlx::query_scalar!(
        r#"select ended_at is null as "is_open!" from checks where id = $1 for no key update"#,
        check.id.0
    );
    Ok(is_open.fetch_one(connection).await?)
}

/// The check must be [locked](lock) and still going.
pub async fn advance(app: &App, connection: &mut PgConnection, check: Check) -> Result<()> {
    let next = inquire(connection, check).await?;
    if next.tasks.is_empty() {
        return end(app, connection, check, next.report).await;
    }
    let keys: Vec<_> = next.tasks.iter().map(|task| task.key.clone()).collect();
    sqlx::query!("delete from tasks where check_id = $1 and state = 'queued' and key <> all($2)", check.id.0, &keys)
        .execute(&mut *connection)
        .await?;
    let known =
        sqlx::query!("select key, hosts, state from tasks where check_id = $1 and key = any($2)", check.id.0, &keys);
    let known = known.fetch_all(&mut *connection).await?;
    let is_news = |task: &&Task| {
        !known.iter().any(|row| row.key == task.key && (row.state != "queued" || row.hosts == task.needs.hosts))
    };
    for task in next.tasks.iter().filter(is_news) {
        enqueue(connection, check, task).await?;
    }
    save(connection, check, &next.report).await
}

async fn inquire(connection: &mut PgConnection, check: Check) -> Result<Next> {
    let row = sqlx::query!(
        r#"select files as "files: Json<comparison::Files>", recipe_lookup as "lookup: Json<RecipeLookup>", created_at
           from checks where id = $1"#,
        check.id.0
    );
    let row = row.fetch_one(&mut *connection).await?;
    if let Some(Json(files)) = row.files {
        return comparison::advance(connection, check, files, row.created_at).await;
    }
    let evidence = evidence::load(connection, check).await?;
    let mut next = tokio::task::spawn_blocking(move || samebits_inquiry::advance(&evidence))
        .await
        .context("the inquiry broke down")?;
    if let [Task { work: Work::Fetch { recipe, .. }, .. }] = &mut next.tasks[..] {
        *recipe = row.lookup.map(|lookup| lookup.0);
    }
    Ok(next)
}

pub async fn cancel(app: &App, check: Check, by: &str) -> Result<()> {
    let mut transaction = app.pool.begin().await?;
    if !lock(&mut transaction, check).await? {
        return Err(Error::conflict("this check has already ended"));
    }
    abandon(app, &mut transaction, check, State::Cancelled, &format!("Cancelled by {by}.")).await?;
    Ok(transaction.commit().await?)
}

/// Ends a [locked](lock) check before its inquiry has. A verdict that was already known stands.
pub async fn abandon(app: &App, connection: &mut PgConnection, check: Check, state: State, why: &str) -> Result<()> {
    let mut report = read::stored(&mut *connection, check).await?;
    report.summary = match report.verdict {
        Some(verdict) => format!("{why} The build is {verdict}, but the diagnosis is incomplete."),
        None => why.into(),
    };
    for finding in report.factors.values_mut().filter(|finding| finding.effect == Effect::NotTested) {
        finding.reason =
            Some(format!("the check was {}", if state == State::Cancelled { "cancelled" } else { "given up" }));
    }
    end(app, connection, check, Report { state, ..report }).await
}

async fn end(app: &App, connection: &mut PgConnection, check: Check, mut report: Report) -> Result<()> {
    sqlx::query!(
        "update tasks set state = 'cancelled', lease_expires_at = null where check_id = $1 and state in ('queued', 'leased')",
        check.id.0
    )
    .execute(&mut *connection)
    .await?;
    report.sections = outlines::matrix(connection, check.team, &report.runs, samebits_inquiry::REPORTED_ROWS).await?;
    save(connection, check, &report).await?;
    events::check_ended(app, connection, check, &report).await?;
    Ok(Signal::CheckEnded.send(connection).await?)
}

async fn enqueue(connection: &mut PgConnection, check: Check, task: &Task) -> Result<()> {
    sqlx::query!(
        "insert into tasks (id, check_id, team_id, key, description, work, labels, hosts, network, inputs)
         values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
         on conflict (check_id, key) do update set hosts = excluded.hosts where tasks.state = 'queued'",
        TaskId::generate().0,
        check.id.0,
        check.team.0,
        task.key,
        task.work.to_string(),
        Json(&task.work) as _,
        &task.needs.labels,
        &task.needs.hosts,
        task.needs.network,
        &blobs::as_text(&task.work.inputs())
    )
    .execute(&mut *connection)
    .await?;
    Ok(Signal::TaskQueued.send(connection).await?)
}

async fn save(connection: &mut PgConnection, check: Check, report: &Report) -> Result<()> {
    sqlx::query!(
        "update checks set report = $2, state = $3, verdict = $4, summary = $5, commit = $6, ended_at = case when $7 then now() end
         where id = $1",
        check.id.0,
        Json(report) as _,
        report.state.to_string(),
        report.verdict.map(|verdict| verdict.to_string()),
        report.summary,
        report.commit,
        report.state.has_ended()
    )
    .execute(connection)
    .await?;
    Ok(())
}
