//! Connecting a project to its repository: settings, the hook, secrets, and the statuses that were sent.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use samebits_model::api::Page;
use samebits_model::event::Delivery;
use samebits_model::ids::ProjectId;
use samebits_model::project::{CreatedProject, Hook, NewHook, NewProject, SecretName, SecretValue, Settings};
use utoipa_axum::routes;

use super::Routes;
use crate::app::App;
use crate::auth::Admin;
use crate::error::Result;
use crate::extract::{Input, Path, Query};
use crate::notify::deliveries::{self, Recipient};
use crate::paging::Paging;
use crate::projects::access::{Managed, Readable};
use crate::projects::{self, secrets, settings};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_project))
        .routes(routes!(get_settings, put_settings))
        .routes(routes!(renew_hook))
        .routes(routes!(list_secrets))
        .routes(routes!(put_secret, remove_secret))
        .routes(routes!(list_statuses))
}

/// Makes a project, with a hook for its forge.
#[utoipa::path(post, path = "/projects", tag = "projects", request_body = NewProject, responses((status = CREATED, body = CreatedProject)))]
async fn create_project(
    State(app): State<App>,
    Admin(caller): Admin,
    Input(wanted): Input<NewProject>,
) -> Result<(StatusCode, Json<CreatedProject>)> {
    Ok((StatusCode::CREATED, Json(projects::connect(&app, &caller, &wanted).await?)))
}

/// A project's settings.
#[utoipa::path(get, path = "/projects/{id}/settings", tag = "projects", params(("id" = ProjectId, Path)), responses((status = OK, body = Settings)))]
async fn get_settings(State(app): State<App>, Readable(project): Readable) -> Result<Json<Settings>> {
    settings::load(&app.pool, project.id).await.map(Json)
}

/// Replaces a project's settings.
#[utoipa::path(
    put, path = "/projects/{id}/settings", tag = "projects", params(("id" = ProjectId, Path)),
    request_body = Settings, responses((status = OK, body = Settings))
)]
async fn put_settings(
    State(app): State<App>,
    Managed(project): Managed,
    Input(wanted): Input<Settings>,
) -> Result<Json<Settings>> {
    settings::save(&mut *app.pool.acquire().await?, project.id, &wanted, project.caller.actor())
        .await
        .map(|()| Json(wanted))
}

/// Gives the project's hook a new secret. The old one stops working.
#[utoipa::path(
    post, path = "/projects/{id}/hook", tag = "projects", params(("id" = ProjectId, Path)),
    request_body = NewHook, responses((status = OK, body = Hook))
)]
async fn renew_hook(
    State(app): State<App>,
    Managed(project): Managed,
    Input(wanted): Input<NewHook>,
) -> Result<Json<Hook>> {
    settings::renew_hook(&app, project.id, wanted.secret, project.caller.actor()).await.map(Json)
}

/// The names of a project's secrets.
#[utoipa::path(get, path = "/projects/{id}/secrets", tag = "projects", params(("id" = ProjectId, Path)), responses((status = OK, body = Vec<SecretName>)))]
async fn list_secrets(State(app): State<App>, Managed(project): Managed) -> Result<Json<Vec<SecretName>>> {
    secrets::names(&app.pool, project.id).await.map(Json)
}

/// Sets a secret.
#[utoipa::path(
    put, path = "/projects/{id}/secrets/{name}", tag = "projects", params(("id" = ProjectId, Path), ("name" = String, Path)),
    request_body = SecretValue, responses((status = NO_CONTENT))
)]
async fn put_secret(
    State(app): State<App>,
    Managed(project): Managed,
    Path((_id, name)): Path<(ProjectId, String)>,
    Input(secret): Input<SecretValue>,
) -> Result<StatusCode> {
    secrets::set(&app, project.id, &name, &secret.value, project.caller.actor()).await.map(|()| StatusCode::NO_CONTENT)
}

/// Removes a secret.
#[utoipa::path(
    delete, path = "/projects/{id}/secrets/{name}", tag = "projects", params(("id" = ProjectId, Path), ("name" = String, Path)),
    responses((status = NO_CONTENT))
)]
async fn remove_secret(
    State(app): State<App>,
    Managed(project): Managed,
    Path((_id, name)): Path<(ProjectId, String)>,
) -> Result<StatusCode> {
    secrets::remove(&app.pool, project.id, &name, project.caller.actor()).await.map(|()| StatusCode::NO_CONTENT)
}

/// Lists the commit statuses and comments that were sent or are still to be, newest first.
#[utoipa::path(
    get, path = "/projects/{id}/statuses", tag = "projects", params(("id" = ProjectId, Path), Paging),
    responses((status = OK, body = Page<Delivery>))
)]
async fn list_statuses(
    State(app): State<App>,
    Managed(project): Managed,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Delivery>>> {
    deliveries::list(&app.pool, Recipient::ForgeOf(project.id), &paging).await.map(Json)
}
