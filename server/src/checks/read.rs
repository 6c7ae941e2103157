//! A check's report as it stands.

use std::time::Duration;

use samebits_model::ids::TaskId;
use samebits_model::recipe::Recipe;
use samebits_model::report::{Pending, Report, State};
use samebits_model::task::{Needs, Work};
use sqlx::PgExecutor;
use sqlx::types::Json;

use super::Check;
use crate::app::App;
use crate::error::{Error, Result};
use crate::extract::parse_aside;
use crate::fleet;

pub async fn report(app: &App, check: Check) -> Result<Report> {
    let mut report = Report { url: Some(app.check_link(check.id)), ..stored(&app.pool, check).await? };
    if report.state.has_ended() {
        return Ok(report);
    }
    report.pending = pending(app, check).await?;
    if report.pending.iter().any(|task| task.host.is_some()) {
        report.state = State::Running;
    } else if let Some(reason) = report.pending.first().and_then(|task| task.waiting_for.as_ref()) {
        report.summary = format!("{} Waiting for {reason}.", report.summary);
    }
    Ok(report)
}

pub async fn stored(executor: impl PgExecutor<'_>, check: Check) -> Result<Report> {
    let report = sqlx::query_scalar!(r#"select report::text as "report!" from checks where id = $1"#, check.id.0);
    parse_aside(report.fetch_one(executor).await?, |json| Ok(serde_json::from_slice(json)?)).await
}

pub async fn recipe(executor: impl PgExecutor<'_>, check: Check) -> Result<Recipe> {
    let recipe =
        sqlx::query_scalar!(r#"select recipe as "recipe!: Json<Recipe>" from checks where id = $1"#, check.id.0);
    Ok(recipe.fetch_one(executor).await?.0)
}

pub async fn work(executor: impl PgExecutor<'_>, check: Check, task: TaskId) -> Result<Work> {
    let work = sqlx::query_scalar!(
        r#"select work as "work: Json<Work>" from tasks where id = $1 and check_id = $2"#,
        task.0,
        check.id.0
    );
    Ok(work.fetch_optional(executor).await?.ok_or_else(|| Error::not_found("task"))?.0)
}

/// Returns when the check has ended, the time is up or the server is stopping.
pub async fn wait_for_end(app: &App, check: Check, patience: Duration) -> Result<()> {
    let mut endings = app.signals.ending(check.id).subscribe();
    let deadline = tokio::time::Instant::now() + patience;
    loop {
        let ended_at =
            sqlx::query_scalar!("select ended_at from checks where id = $1", check.id.0).fetch_one(&app.pool).await?;
        if ended_at.is_some() {
            return Ok(());
        }
        tokio::select! {
            _ = endings.changed() => {}
            () = tokio::time::sleep_until(deadline) => return Ok(()),
            () = app.stopping.cancelled() => return Ok(()),
        }
    }
}

async fn pending(app: &App, check: Check) -> Result<Vec<Pending>> {
    let tasks = sqlx::query!(
        "select id, description, labels, hosts, network, case when state = 'leased' then machine ->> 'host' end as host
         from tasks where check_id = $1 and state in ('queued', 'leased') order by id",
        check.id.0
    );
    let (tasks, fleet) = (tasks.fetch_all(&app.pool).await?, fleet::for_check(&app.pool, check.team, check.id).await?);
    let pending = tasks.into_iter().map(|task| {
        let needs = Needs { labels: task.labels, hosts: task.hosts, network: task.network };
        let waiting_for = task.host.is_none().then(|| fleet::awaited(&needs, &fleet));
        Pending { id: task.id.into(), description: task.description, host: task.host, waiting_for }
    });
    Ok(pending.collect())
}
