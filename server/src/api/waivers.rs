use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use samebits_model::ids::{ProjectId, WaiverId};
use samebits_model::project::{NewWaiver, StoredWaiver};
use utoipa_axum::routes;

use super::Routes;
use crate::app::App;
use crate::error::Result;
use crate::extract::{Input, Path};
use crate::projects::access::{Managed, Readable};
use crate::projects::waivers;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(add_waiver, list_waivers)).routes(routes!(remove_waiver))
}

/// Adds a waiver, for the checks that end from now on. The commit statuses that it covers are sent again.
#[utoipa::path(
    post, path = "/projects/{id}/waivers", tag = "projects", params(("id" = ProjectId, Path)),
    request_body = NewWaiver, responses((status = CREATED, body = StoredWaiver))
)]
async fn add_waiver(
    State(app): State<App>,
    Managed(project): Managed,
    Input(wanted): Input<NewWaiver>,
) -> Result<(StatusCode, Json<StoredWaiver>)> {
    let owner = wanted.owner.clone().unwrap_or(project.caller.name.clone());
    let added = waivers::add(&app, project.id, wanted.waiver(), owner, project.caller.actor());
    Ok((StatusCode::CREATED, Json(added.await?)))
}

/// The waivers that were added on the server, expired ones too.
#[utoipa::path(get, path = "/projects/{id}/waivers", tag = "projects", params(("id" = ProjectId, Path)), responses((status = OK, body = Vec<StoredWaiver>)))]
async fn list_waivers(State(app): State<App>, Readable(project): Readable) -> Result<Json<Vec<StoredWaiver>>> {
    waivers::list(&app.pool, project.id).await.map(Json)
}

/// Removes a waiver.
#[utoipa::path(
    delete, path = "/projects/{id}/waivers/{waiver}", tag = "projects", params(("id" = ProjectId, Path), ("waiver" = WaiverId, Path)),
    responses((status = NO_CONTENT))
)]
async fn remove_waiver(
    State(app): State<App>,
    Managed(project): Managed,
    Path((_id, waiver)): Path<(ProjectId, WaiverId)>,
) -> Result<StatusCode> {
    waivers::remove(&app, project.id, waiver, project.caller.actor()).await.map(|()| StatusCode::NO_CONTENT)
}
