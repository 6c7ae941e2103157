//! Health and metrics.

use std::time::Duration;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use utoipa_axum::routes;

use super::Routes;
use crate::app::App;
use crate::auth::Reader;
use crate::error::{Error, Result};

const READINESS_PATIENCE: Duration = Duration::from_secs(3);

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
        _ => Err(Error::database_down()),
    }
}

/// For Prometheus, over the token's teams.
#[utoipa::path(get, path = "/metrics", tag = "operations", responses((status = OK, body = String, content_type = "application/openmetrics-text")))]
async fn metrics(State(app): State<App>, Reader(caller): Reader) -> Result<Response> {
    let text = crate::metrics::render(&app, &caller.teams).await?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text).into_response())
}
