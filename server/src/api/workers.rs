use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use samebits_model::api::{Page, Worker};
use samebits_model::ids::WorkerId;
use samebits_model::protocol::{Lease, Registered, Registration};
use serde::Deserialize;
use utoipa_axum::routes;

use super::Routes;
use crate::app::App;
use crate::auth::{Admin, Reader, WorkerCaller};
use crate::error::Result;
use crate::extract::{Path, Query, RawBody, from_json};
use crate::paging::Paging;
use crate::queue::claim;
use crate::workers;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_workers, register_worker))
        .routes(routes!(remove_worker))
        .routes(routes!(drain_worker, resume_worker))
        .routes(routes!(give_notice))
        .routes(routes!(lease_task))
}

/// Lists the workers that serve the team, newest first.
#[utoipa::path(get, path = "/workers", tag = "workers", params(Paging), responses((status = OK, body = Page<Worker>)))]
async fn list_workers(
    State(app): State<App>,
    Reader(caller): Reader,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Worker>>> {
    workers::list(&app.pool, caller.team, &paging).await.map(Json)
}

/// The part of a registration that no version changes.
#[derive(Deserialize)]
struct VersionProbe {
    protocol: u32,
    version: String,
}

/// A worker joins. One that is too old or too new is answered 426.
#[utoipa::path(post, path = "/workers", tag = "workers", request_body = Registration, responses((status = CREATED, body = Registered)))]
async fn register_worker(
    State(app): State<App>,
    WorkerCaller(caller): WorkerCaller,
    RawBody(body): RawBody,
) -> Result<(StatusCode, Json<Registered>)> {
    let VersionProbe { protocol, version } = from_json(&body)?;
    workers::check_protocol(protocol.into(), &version)?;
    let registration = from_json(&body)?;
    Ok((StatusCode::CREATED, Json(Registered { id: workers::register(&app, &caller, &registration).await? })))
}

/// A worker says that it is draining, and will then leave.
#[utoipa::path(post, path = "/workers/{id}/notice", tag = "workers", params(("id" = WorkerId, Path)), responses((status = NO_CONTENT)))]
async fn give_notice(
    State(app): State<App>,
    WorkerCaller(caller): WorkerCaller,
    Path(id): Path<WorkerId>,
) -> Result<StatusCode> {
    workers::take_notice(&app.pool, &caller, id).await.map(|()| StatusCode::NO_CONTENT)
}

/// A worker leaves.
#[utoipa::path(delete, path = "/workers/{id}", tag = "workers", params(("id" = WorkerId, Path)), responses((status = NO_CONTENT)))]
async fn remove_worker(
    State(app): State<App>,
    WorkerCaller(caller): WorkerCaller,
    Path(id): Path<WorkerId>,
) -> Result<StatusCode> {
    workers::leave(&app.pool, &caller, id).await.map(|()| StatusCode::NO_CONTENT)
}

/// Lets a worker finish what it holds, and gives it nothing more.
#[utoipa::path(post, path = "/workers/{id}/drain", tag = "workers", params(("id" = WorkerId, Path)), responses((status = NO_CONTENT)))]
async fn drain_worker(State(app): State<App>, Admin(caller): Admin, Path(id): Path<WorkerId>) -> Result<StatusCode> {
    workers::set_draining(&app.pool, &caller, id, true).await.map(|()| StatusCode::NO_CONTENT)
}

/// Gives a drained worker tasks again.
#[utoipa::path(delete, path = "/workers/{id}/drain", tag = "workers", params(("id" = WorkerId, Path)), responses((status = NO_CONTENT)))]
async fn resume_worker(State(app): State<App>, Admin(caller): Admin, Path(id): Path<WorkerId>) -> Result<StatusCode> {
    workers::set_draining(&app.pool, &caller, id, false).await.map(|()| StatusCode::NO_CONTENT)
}

/// Waits a while for a task that this worker can do.
#[utoipa::path(
    post, path = "/workers/{id}/leases", tag = "workers", params(("id" = WorkerId, Path)),
    responses((status = OK, body = Lease), (status = NO_CONTENT, description = "None came; ask again"))
)]
async fn lease_task(
    State(app): State<App>,
    WorkerCaller(caller): WorkerCaller,
    Path(id): Path<WorkerId>,
) -> Result<Response> {
    Ok(match claim::wait_for_task(&app, &caller, id).await? {
        Some(lease) => Json(lease).into_response(),
        None => StatusCode::NO_CONTENT.into_response(),
    })
}
