//! The routes that take no token: hooks and CI jobs' identities, which are signed, and the badges of projects that opt in.

use askama::Template;
use axum::Json;
use axum::extract::{FromRequest, Request, State};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use samebits_model::api::{CiIdentity, CiToken};
use samebits_model::history::Entry;
use samebits_model::ids::ProjectId;
use samebits_model::limits::HOOK_BYTES;
use samebits_model::project::HookReceipt;
use samebits_model::report::Verdict;
use samebits_web::ReadmeBadge;
use sqlx::types::Json as Stored;
use utoipa_axum::routes;

use super::Routes;
use crate::app::App;
use crate::auth::ci;
use crate::error::{Error, Result};
use crate::extract::{Input, Path, RawBody};
use crate::forge;
use crate::projects::settings;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(receive_hook)).routes(routes!(exchange_identity)).routes(routes!(get_badge))
}

/// Takes a push or a pull request from GitHub, GitLab, Gitea or Forgejo, signed with the project's hook secret.
#[utoipa::path(
    post, path = "/hooks/{id}", tag = "projects", security(()), params(("id" = ProjectId, Path)), request_body = Object,
    responses((status = ACCEPTED, body = HookReceipt), (status = OK, body = HookReceipt, description = "Ignored"))
)]
async fn receive_hook(
    State(app): State<App>,
    Path(id): Path<ProjectId>,
    request: Request,
) -> Result<(StatusCode, Json<HookReceipt>)> {
    let headers = request.headers().clone();
    if !forge::has_credentials(&headers) {
        return Err(forge::unsigned());
    }
    let RawBody(body) = RawBody::<HOOK_BYTES>::from_request(request, &app).await?;
    let receipt = forge::receive(&app, id, &headers, &body).await?;
    Ok((if receipt.check.is_some() { StatusCode::ACCEPTED } else { StatusCode::OK }, Json(receipt)))
}

/// Gives a CI job a token for this project, if the project trusts its repository.
#[utoipa::path(
    post, path = "/api/v1/projects/{id}/ci-tokens", tag = "access", security(()), params(("id" = ProjectId, Path)),
    request_body = CiIdentity, responses((status = CREATED, body = CiToken))
)]
async fn exchange_identity(
    State(app): State<App>,
    Path(id): Path<ProjectId>,
    Input(identity): Input<CiIdentity>,
) -> Result<(StatusCode, Json<CiToken>)> {
    Ok((StatusCode::CREATED, Json(ci::exchange(&app, id, &identity.id_token).await?)))
}

/// The latest verdict on the default branch, as an image for a README.
#[utoipa::path(
    get, path = "/badges/{id}", tag = "projects", security(()), params(("id" = ProjectId, Path)),
    responses((status = OK, body = String, content_type = "image/svg+xml"))
)]
async fn get_badge(State(app): State<App>, Path(id): Path<ProjectId>) -> Result<Response> {
    let settings = settings::load(&app.pool, id).await?;
    if !settings.public_badge {
        return Err(Error::not_found("project"));
    }
    let newest = sqlx::query_scalar!(
        r#"select entry as "entry: Stored<Entry>" from history where project_id = $1 order by position desc limit 1"#,
        id.0
    );
    // A pass that could not test for the fault before it, or did not match, must not show as green.
    let verdict = newest.fetch_optional(&app.pool).await?.map(|Stored(entry)| match entry.verdict {
        Verdict::Reproducible if !entry.passes => Verdict::Inconclusive,
        verdict => verdict,
    });
    Ok(([(CONTENT_TYPE, "image/svg+xml"), (CACHE_CONTROL, "no-cache")], ReadmeBadge::new(verdict).render()?)
        .into_response())
}
