//! Health and metrics.

use std::time::Duration;

use anyhow::Context;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use utoipa_axum::routes;

use super::Routes;
use crate::app::App;
use crate::auth::Reader;
use crate::error::{Error, Result};

const READINESS_PATIENCE: Duration = Duration::from_secs(3);

type ByState = Family<Vec<(&'static str, String)>, Gauge>;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(health)).routes(routes!(readiness)).routes(routes!(metrics))
}

/// Answers while the process is alive.
#[utoipa::path(get, path = "/healthz", tag = "operations", security(()), responses((status = OK, body = String)))]
async fn health() -> &'static str {
    "ok\n"
}

/// Answers 503 unless this server can reach Postgres. The blob store does not count: leases are renewed without it.
#[utoipa::path(get, path = "/readyz", tag = "operations", security(()), responses((status = OK, body = String)))]
async fn readiness(State(app): State<App>) -> Result<&'static str> {
    match tokio::time::timeout(READINESS_PATIENCE, sqlx::query("select").execute(&app.pool)).await {
        Ok(Ok(_)) => Ok("ok\n"),
        _ => Err(Error::new(StatusCode::SERVICE_UNAVAILABLE, "this server cannot reach Postgres")),
    }
}

/// Gauges for Prometheus, over the token's teams.
#[utoipa::path(get, path = "/metrics", tag = "operations", responses((status = OK, body = String, content_type = "application/openmetrics-text")))]
async fn metrics(State(app): State<App>, Reader(caller): Reader) -> Result<Response> {
    let counts = sqlx::query!(
        r#"select subject as "subject!", state as "state!", count(thing) as "count!"
           from (values ('tasks', 'queued'), ('tasks', 'leased'), ('workers', 'online'), ('workers', 'silent')) kinds (subject, state)
           left join (
               select 'tasks' as subject, state, id as thing from tasks
               where (state = 'queued' or state = 'leased') and ($1::uuid[] is null or team_id = any($1))
               union all
               select 'workers', case when online_until > now() then 'online' else 'silent' end, workers.id
               from workers join tokens on tokens.id = token_id where (team_ids && $1) is not false
           ) things using (subject, state)
           group by 1, 2"#,
        caller.teams.ids()
    );
    let counts = counts.fetch_all(&app.pool).await?;
    let mut registry = Registry::with_prefix("samebits");
    for (subject, help) in
        [("tasks", "Tasks that have not ended"), ("workers", "Workers that were seen in the last day")]
    {
        let gauges = ByState::default();
        for row in counts.iter().filter(|row| row.subject == subject) {
            gauges.get_or_create(&vec![("state", row.state.clone())]).set(row.count);
        }
        registry.register(subject, help, gauges);
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).context("cannot encode the metrics")?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text).into_response())
}
