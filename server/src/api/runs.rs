//! What a check's runs left: sections, logs and artifacts.

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use samebits_model::api::TaskSummary;
use samebits_model::digest::Digest;
use samebits_model::ids::{CheckId, TaskId};
use samebits_model::limits::MATRIX_HASHES;
use samebits_model::report::Matrix;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{Binary, Routes};
use crate::app::App;
use crate::auth::{Reader, Submitter};
use crate::checks::{self, logs, matrix, read};
use crate::error::{Error, Result};
use crate::extract::{Path, Query};
use samebits_model::task::Work;

const ROWS: usize = 1000;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_sections))
        .routes(routes!(list_tasks))
        .routes(routes!(get_log))
        .routes(routes!(get_artifact))
        .routes(routes!(get_work))
        .routes(routes!(get_snapshot))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Offset {
    /// Where to begin; 0 if left out.
    #[serde(default)]
    #[param(required = false)]
    pub offset: u32,
}

/// Up to 1,000 rows of the matrix of sections against runs, those that differ first.
#[utoipa::path(get, path = "/checks/{id}/sections", tag = "checks", params(("id" = CheckId, Path), Offset), responses((status = OK, body = Matrix)))]
async fn list_sections(
    State(app): State<App>,
    Reader(caller): Reader,
    Path(id): Path<CheckId>,
    Query(from): Query<Offset>,
) -> Result<Json<Matrix>> {
    let check = checks::find(&app.pool, &caller, id).await?;
    let (report, first) = (read::stored(&app.pool, check).await?, from.offset as usize);
    matrix::load(&app, check.team, &report.runs, first..first + ROWS, MATRIX_HASHES).await.map(Json)
}

/// The check's fetch, `prepare`s, runs and comparisons.
#[utoipa::path(get, path = "/checks/{id}/tasks", tag = "checks", params(("id" = CheckId, Path)), responses((status = OK, body = Vec<TaskSummary>)))]
async fn list_tasks(
    State(app): State<App>,
    Reader(caller): Reader,
    Path(id): Path<CheckId>,
) -> Result<Json<Vec<TaskSummary>>> {
    logs::tasks(&app.pool, checks::find(&app.pool, &caller, id).await?).await.map(Json)
}

/// A task's log from a byte offset on. It grows while the task runs.
#[utoipa::path(
    get, path = "/checks/{id}/tasks/{task}/log", tag = "checks",
    params(("id" = CheckId, Path), ("task" = TaskId, Path), Offset),
    responses((status = OK, body = String))
)]
async fn get_log(
    State(app): State<App>,
    Reader(caller): Reader,
    Path((id, task)): Path<(CheckId, TaskId)>,
    Query(from): Query<Offset>,
) -> Result<Response> {
    let log = logs::read(&app, checks::find(&app.pool, &caller, id).await?, task, from.offset.into()).await?;
    Ok(([(CONTENT_TYPE, "text/plain; charset=utf-8")], log).into_response())
}

/// All that a task was told, such as a run's command, variables and plan.
#[utoipa::path(
    get, path = "/checks/{id}/tasks/{task}/work", tag = "checks", params(("id" = CheckId, Path), ("task" = TaskId, Path)),
    responses((status = OK, body = Work))
)]
async fn get_work(
    State(app): State<App>,
    Reader(caller): Reader,
    Path((id, task)): Path<(CheckId, TaskId)>,
) -> Result<Json<Work>> {
    read::work(&app.pool, checks::find(&app.pool, &caller, id).await?, task).await.map(Json)
}

/// Downloads the source folder and HOME that a run started from, as a `.tar.zst`.
#[utoipa::path(
    get, path = "/checks/{id}/tasks/{task}/snapshot", tag = "checks", params(("id" = CheckId, Path), ("task" = TaskId, Path)),
    responses((status = OK, body = Binary, content_type = "application/octet-stream"))
)]
async fn get_snapshot(
    State(app): State<App>,
    Submitter(caller): Submitter,
    Path((id, task)): Path<(CheckId, TaskId)>,
) -> Result<Response> {
    let check = checks::find(&app.pool, &caller, id).await?;
    match read::work(&app.pool, check, task).await? {
        Work::Build { script, .. } => app.blobs.download(check.team, script.snapshot).await,
        _ => Err(Error::not_found("run")),
    }
}

/// Downloads an artifact of one of the check's runs.
#[utoipa::path(
    get, path = "/checks/{id}/artifacts/{sha256}", tag = "checks",
    params(("id" = CheckId, Path), ("sha256" = Digest, Path)),
    responses((status = OK, body = Binary, content_type = "application/octet-stream"))
)]
async fn get_artifact(
    State(app): State<App>,
    Reader(caller): Reader,
    Path((id, sha256)): Path<(CheckId, Digest)>,
) -> Result<Response> {
    let check = checks::find(&app.pool, &caller, id).await?;
    let made_by = sqlx::query_scalar!(
        "select run_id from artifacts join tasks on tasks.id = run_id where check_id = $1 and sha256 = $2 limit 1",
        id.0,
        sha256.to_string()
    );
    made_by.fetch_optional(&app.pool).await?.ok_or_else(|| Error::not_found("artifact"))?;
    app.blobs.download(check.team, sha256).await
}
