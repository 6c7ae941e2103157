//! A route that names a lease answers 409 unless the caller holds it. One that has run out is good until it is taken away.

use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use samebits_model::api::Uploaded;
use samebits_model::digest::Digest;
use samebits_model::ids::LeaseId;
use samebits_model::limits::{BATCH_BYTES, REPORT_BYTES};
use samebits_model::protocol::{Completion, Lacking, Release, SignedTransfer, UploadReceipt};
use serde::Deserialize;
use utoipa_axum::routes;

use super::runs::Offset;
use super::{Binary, Routes};
use crate::app::App;
use crate::auth::WorkerCaller;
use crate::blobs;
use crate::checks::outlines;
use crate::error::{Error, Result};
use crate::extract::{Input, Path, Query, RawBody};
use crate::queue::lease::{self, ValidLease};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(renew))
        .routes(routes!(heartbeat))
        .routes(routes!(find_lacking))
        .routes(routes!(get_input, put_output))
        .routes(routes!(put_outputs))
        .routes(routes!(sign_download))
        .routes(routes!(sign_upload))
        .routes(routes!(take_receipt))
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
        let WorkerCaller(caller) = WorkerCaller::from_request_parts(parts, app).await?;
        let Path(LeasePath { id }) = Path::from_request_parts(parts, app).await?;
        let held = lease::hold(&app.pool, &caller, id).await?;
        Ok(Self(held))
    }
}

/// Renews all of a worker's leases. The answer lists those that have ended.
#[utoipa::path(post, path = "/leases/renewal", tag = "workers", request_body = Vec<LeaseId>, responses((status = OK, body = Vec<LeaseId>)))]
async fn renew(
    State(app): State<App>,
    WorkerCaller(caller): WorkerCaller,
    Input(leases): Input<Vec<LeaseId>>,
) -> Result<Json<Vec<LeaseId>>> {
    lease::renew(&app, &caller, &leases).await.map(Json)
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
    held.require_input(&app.pool, sha256).await?;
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

/// Uploads up to 1,000 small blobs. Each comes after its length, as four bytes with the highest first.
#[utoipa::path(
    post, path = "/leases/{id}/blobs", tag = "workers", params(("id" = LeaseId, Path)),
    request_body(content = Binary, content_type = "application/octet-stream"),
    responses((status = OK, body = Vec<Uploaded>))
)]
async fn put_outputs(
    State(app): State<App>,
    LeaseHolder(held): LeaseHolder,
    RawBody(body): RawBody<BATCH_BYTES>,
) -> Result<Json<Vec<Uploaded>>> {
    let uploaded = app.blobs.receive_batch(held.check.team, body).await?;
    blobs::pin(&app.pool, held.check.team, held.check.id, &Vec::from_iter(uploaded.iter().map(|blob| blob.sha256)))
        .await?;
    Ok(Json(uploaded))
}

/// A URL from which one of the task's inputs can be downloaded.
#[utoipa::path(
    post, path = "/leases/{id}/blobs/{sha256}/download-url", tag = "workers", params(("id" = LeaseId, Path), ("sha256" = Digest, Path)),
    responses((status = OK, body = SignedTransfer), (status = NO_CONTENT, description = "Download it from the server"))
)]
async fn sign_download(
    State(app): State<App>,
    LeaseHolder(held): LeaseHolder,
    Path((_lease, sha256)): Path<(LeaseId, Digest)>,
) -> Result<Response> {
    held.require_input(&app.pool, sha256).await?;
    app.blobs.sign_download(held.check.team, sha256).await.map(offer)
}

/// A URL to which a blob with this hash, and no other, can be uploaded.
#[utoipa::path(
    post, path = "/leases/{id}/blobs/{sha256}/upload-url", tag = "workers", params(("id" = LeaseId, Path), ("sha256" = Digest, Path)),
    responses((status = OK, body = SignedTransfer), (status = NO_CONTENT, description = "Upload it to the server"))
)]
async fn sign_upload(
    State(app): State<App>,
    LeaseHolder(held): LeaseHolder,
    Path((_lease, sha256)): Path<(LeaseId, Digest)>,
) -> Result<Response> {
    app.blobs.sign_upload(held.check.team, sha256).await.map(offer)
}

fn offer(transfer: Option<SignedTransfer>) -> Response {
    transfer.map_or(StatusCode::NO_CONTENT.into_response(), |transfer| Json(transfer).into_response())
}

/// Says that an upload to a signed URL is done.
#[utoipa::path(
    post, path = "/leases/{id}/blobs/{sha256}/receipt", tag = "workers", params(("id" = LeaseId, Path), ("sha256" = Digest, Path)),
    request_body = UploadReceipt, responses((status = OK, body = Uploaded))
)]
async fn take_receipt(
    State(app): State<App>,
    LeaseHolder(held): LeaseHolder,
    Path((_lease, sha256)): Path<(LeaseId, Digest)>,
    Input(receipt): Input<UploadReceipt>,
) -> Result<Json<Uploaded>> {
    let uploaded = app.blobs.take_receipt(held.check.team, sha256, &receipt).await?;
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
