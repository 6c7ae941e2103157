//! Every route here answers 409 unless the caller holds the lease. One that has run out is good until it is taken away.

use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use samebits_model::api::Uploaded;
use samebits_model::digest::Digest;
use samebits_model::ids::LeaseId;
use samebits_model::limits::REPORT_BYTES;
use samebits_model::protocol::{Completion, Lacking, Release};
use serde::Deserialize;
use utoipa_axum::routes;

use super::runs::Offset;
use super::{Binary, Routes};
use crate::app::App;
use crate::auth::Labourer;
use crate::blobs;
use crate::checks::outlines;
use crate::error::{Error, Result};
use crate::extract::{Input, Path, Query, RawBody};
use crate::queue::lease::{self, ValidLease};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(heartbeat))
        .routes(routes!(find_lacking))
        .routes(routes!(get_input, put_output))
        .routes(routes!(complete))
        .routes(routes!(release))
}

/// Checks the lease before any of the body is read.
struct LeaseHolder(ValidLease);

#[derive(Deserialize)]
struct LeasePath {
    id: LeaseId,
}

impl FromRequestParts<App> for LeaseHolder {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Labourer(caller) = Labourer::from_request_parts(parts, app).await?;
        let Path(LeasePath { id }) = Path::from_request_parts(parts, app).await?;
        let held = lease::hold(&app.pool, &caller, id).await?;
        Ok(Self(held))
    }
}

/// Renews the lease. The body is the log from `offset` on.
#[utoipa::path(
    post, path = "/leases/{id}/heartbeat", tag = "workers", params(("id" = LeaseId, Path), Offset),
    request_body(content = Binary, content_type = "application/octet-stream"),
    responses((status = NO_CONTENT))
)]
async fn heartbeat(
    State(app): State<App>,
    LeaseHolder(held): LeaseHolder,
    Query(from): Query<Offset>,
    RawBody(log): RawBody,
) -> Result<StatusCode> {
    held.heartbeat(&app, from.offset.into(), &log).await.map(|()| StatusCode::NO_CONTENT)
}

/// Which of these blobs, and of their section hashes, the task's team lacks.
#[utoipa::path(
    post, path = "/leases/{id}/lacking", tag = "workers", params(("id" = LeaseId, Path)),
    request_body = Vec<Digest>, responses((status = OK, body = Lacking))
)]
async fn find_lacking(
    State(app): State<App>,
    LeaseHolder(held): LeaseHolder,
    Input(digests): Input<Vec<Digest>>,
) -> Result<Json<Lacking>> {
    let mut connection = app.pool.acquire().await?;
    let blobs = blobs::pin(&mut *connection, held.check.team, held.check.id, &digests).await?;
    let outlines = outlines::lacking(&mut *connection, held.check.team, held.analysis, &digests).await?;
    Ok(Json(Lacking { blobs, outlines }))
}

/// Downloads one of the task's inputs.
#[utoipa::path(
    get, path = "/leases/{id}/blobs/{sha256}", tag = "workers", params(("id" = LeaseId, Path), ("sha256" = Digest, Path)),
    responses((status = OK, body = Binary, content_type = "application/octet-stream"))
)]
async fn get_input(
    State(app): State<App>,
    LeaseHolder(held): LeaseHolder,
    Path((_lease, sha256)): Path<(LeaseId, Digest)>,
) -> Result<Response> {
    if !held.may_read(&app.pool, sha256).await? {
        return Err(Error::not_found("input of this task"));
    }
    app.blobs.download(held.check.team, sha256).await
}

/// Uploads a snapshot, an artifact or a log.
#[utoipa::path(
    put, path = "/leases/{id}/blobs/{sha256}", tag = "workers", params(("id" = LeaseId, Path), ("sha256" = Digest, Path)),
    request_body(content = Binary, content_type = "application/octet-stream"),
    responses((status = OK, body = Uploaded))
)]
async fn put_output(
    State(app): State<App>,
    LeaseHolder(held): LeaseHolder,
    Path((_lease, sha256)): Path<(LeaseId, Digest)>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Uploaded>> {
    let uploaded = app.blobs.receive(held.check.team, Some(sha256), &headers, body).await?;
    blobs::pin(&app.pool, held.check.team, held.check.id, &[sha256]).await?;
    Ok(Json(uploaded))
}

/// Reports how the task ended.
#[utoipa::path(
    post, path = "/leases/{id}/completion", tag = "workers", params(("id" = LeaseId, Path)),
    request_body = Completion, responses((status = NO_CONTENT))
)]
async fn complete(
    State(app): State<App>,
    LeaseHolder(held): LeaseHolder,
    Input(completion): Input<Completion, REPORT_BYTES>,
) -> Result<StatusCode> {
    held.complete(&app, completion).await.map(|()| StatusCode::NO_CONTENT)
}

/// Hands the task back.
#[utoipa::path(
    post, path = "/leases/{id}/release", tag = "workers", params(("id" = LeaseId, Path)),
    request_body = Release, responses((status = NO_CONTENT))
)]
async fn release(
    State(app): State<App>,
    LeaseHolder(held): LeaseHolder,
    Input(release): Input<Release>,
) -> Result<StatusCode> {
    held.release(&app, release.trouble.as_deref()).await.map(|()| StatusCode::NO_CONTENT)
}
