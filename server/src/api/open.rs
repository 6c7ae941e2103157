//! The routes that take no token: hooks, which are signed, and the badges of projects that opt in.

use askama::Template;
use axum::Json;
use axum::extract::{FromRequest, Request, State};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use samebits_model::ids::ProjectId;
use samebits_model::limits::HOOK_BYTES;
use samebits_model::project::HookReceipt;
use samebits_web::ReadmeBadge;
use utoipa_axum::routes;

use super::Routes;
use crate::app::App;
use crate::error::{Error, Result};
use crate::extract::{Path, Whole};
use crate::forge;
use crate::projects::settings;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(receive_hook)).routes(routes!(get_badge))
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
    let Whole(body) = Whole::<HOOK_BYTES>::from_request(request, &app).await?;
    let receipt = forge::receive(&app, id, &headers, &body).await?;
    Ok((if receipt.check.is_some() { StatusCode::ACCEPTED } else { StatusCode::OK }, Json(receipt)))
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
    let verdict = sqlx::query_scalar!(
        "select verdict from checks
         where project_id = $1 and state = 'finished' and rerun_of is null and (trigger ->> 'ref' = $2 or (trigger -> 'ref' is null and $3))
         order by id desc limit 1",
        id.0,
        settings.default_ref(),
        settings.repository.is_none()
    );
    let verdict = verdict.fetch_optional(&app.pool).await?.flatten().as_deref().map(str::parse).transpose()?;
    Ok(([(CONTENT_TYPE, "image/svg+xml"), (CACHE_CONTROL, "no-cache")], ReadmeBadge::new(verdict).render()?)
        .into_response())
}
