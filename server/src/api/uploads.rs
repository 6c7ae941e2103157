use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use samebits_model::api::Uploaded;
use samebits_model::digest::Digest;
use utoipa_axum::routes;

use super::{Binary, Routes};
use crate::app::App;
use crate::auth::{Admin, Submitter};
use crate::error::{Error, Result};
use crate::extract::Path;
use crate::{blobs, deletion};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(upload)).routes(routes!(get_upload, put_upload, delete_upload))
}

/// Stores the body, such as a source archive for a recipe's `upload`.
#[utoipa::path(
    post, path = "/uploads", tag = "uploads",
    request_body(content = Binary, content_type = "application/octet-stream"),
    responses((status = CREATED, body = Uploaded))
)]
async fn upload(
    State(app): State<App>,
    Submitter(caller): Submitter,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<Uploaded>)> {
    Ok((StatusCode::CREATED, Json(app.blobs.receive(caller.team, None, &headers, body).await?)))
}

/// Stores the body if it has this hash.
#[utoipa::path(
    put, path = "/uploads/{sha256}", tag = "uploads", params(("sha256" = Digest, Path)),
    request_body(content = Binary, content_type = "application/octet-stream"),
    responses((status = OK, body = Uploaded))
)]
async fn put_upload(
    State(app): State<App>,
    Submitter(caller): Submitter,
    Path(sha256): Path<Digest>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Uploaded>> {
    app.blobs.receive(caller.team, Some(sha256), &headers, body).await.map(Json)
}

/// Says whether the team has this blob already, so that it need not be sent. If so, retention keeps it for at least an hour.
#[utoipa::path(get, path = "/uploads/{sha256}", tag = "uploads", params(("sha256" = Digest, Path)), responses((status = OK, body = Uploaded)))]
async fn get_upload(
    State(app): State<App>,
    Submitter(caller): Submitter,
    Path(sha256): Path<Digest>,
) -> Result<Json<Uploaded>> {
    if !blobs::lacking(&app.pool, caller.team, &[sha256]).await?.is_empty() {
        return Err(Error::not_found("blob"));
    }
    Ok(Json(Uploaded { sha256, size: app.blobs.size(caller.team, sha256).await? }))
}

/// Deletes an upload or any other blob, unless an unfinished check or a project's stored recipe needs it.
#[utoipa::path(delete, path = "/uploads/{sha256}", tag = "uploads", params(("sha256" = Digest, Path)), responses((status = NO_CONTENT)))]
async fn delete_upload(State(app): State<App>, Admin(caller): Admin, Path(sha256): Path<Digest>) -> Result<StatusCode> {
    deletion::upload(&app, caller.team, sha256, caller.actor()).await.map(|()| StatusCode::NO_CONTENT)
}
