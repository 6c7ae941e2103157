use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use samebits_model::attestation::SigningKey;
use samebits_model::ids::CheckId;
use serde_json::Value;
use utoipa_axum::routes;

use super::Routes;
use crate::app::App;
use crate::attestation::{self, keys};
use crate::auth::{Admin, Reader};
use crate::checks;
use crate::error::Result;
use crate::extract::Path;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_attestation))
        .routes(routes!(list_signing_keys, rotate_signing_key))
        .routes(routes!(get_public_key))
}

/// A finished check as a signed in-toto statement, in a Sigstore bundle.
#[utoipa::path(
    get, path = "/checks/{id}/attestation", tag = "checks", params(("id" = CheckId, Path)), responses((status = OK, body = Object))
)]
async fn get_attestation(
    State(app): State<App>,
    Reader(caller): Reader,
    Path(id): Path<CheckId>,
) -> Result<Json<Value>> {
    attestation::bundle(&app, checks::find(&app.pool, &caller, id).await?).await.map(Json)
}

/// Lists every key that has signed attestations, the current one first.
#[utoipa::path(get, path = "/signing-keys", tag = "access", security(()), responses((status = OK, body = Vec<SigningKey>)))]
async fn list_signing_keys(State(app): State<App>) -> Result<Json<Vec<SigningKey>>> {
    keys::list(&app.pool).await.map(Json)
}

/// One public key, in PEM.
#[utoipa::path(
    get, path = "/signing-keys/{name}", tag = "access", security(()),
    params(("name" = String, Path, description = "A key's id, or `current`")),
    responses((status = OK, body = String, content_type = "application/x-pem-file"))
)]
async fn get_public_key(State(app): State<App>, Path(name): Path<String>) -> Result<impl IntoResponse> {
    Ok(([(CONTENT_TYPE, "application/x-pem-file")], keys::find(&app.pool, &name).await?.public_key))
}

/// Makes a new key, and erases the private half of the current one. It takes an admin of all teams.
#[utoipa::path(post, path = "/signing-keys", tag = "access", responses((status = CREATED, body = SigningKey)))]
async fn rotate_signing_key(State(app): State<App>, Admin(caller): Admin) -> Result<(StatusCode, Json<SigningKey>)> {
    caller.require_all_teams("rotate the signing key")?;
    Ok((StatusCode::CREATED, Json(keys::rotate(&app, caller.actor()).await?)))
}
