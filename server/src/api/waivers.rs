use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use samebits_model::ids::{ProjectId, WaiverId};
use samebits_model::project::{NewWaiver, StoredWaiver};
use utoipa_axum::routes;

use super::Routes;
use crate::app::App;
use crate::auth::{Admin, Reader};
use crate::error::Result;
use crate::extract::{Input, Path};
use crate::projects::{self, waivers};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(add_waiver, list_waivers)).routes(routes!(remove_waiver))
}

/// Adds a waiver, for the checks that end from now on.
#[utoipa::path(
    post, path = "/projects/{id}/waivers", tag = "projects", params(("id" = ProjectId, Path)),
    request_body = NewWaiver, responses((status = CREATED, body = StoredWaiver))
)]
async fn add_waiver(
    State(app): State<App>,
    Admin(caller): Admin,
    Path(id): Path<ProjectId>,
    Input(wanted): Input<NewWaiver>,
) -> Result<(StatusCode, Json<StoredWaiver>)> {
    projects::team_of(&app.pool, &caller, id).await?;
    Ok((
        StatusCode::CREATED,
        Json(waivers::add(&app.pool, id, wanted.waiver(), wanted.owner.unwrap_or(caller.name)).await?),
    ))
}

/// The waivers that were added on the server, expired ones too.
#[utoipa::path(get, path = "/projects/{id}/waivers", tag = "projects", params(("id" = ProjectId, Path)), responses((status = OK, body = Vec<StoredWaiver>)))]
async fn list_waivers(
    State(app): State<App>,
    Reader(caller): Reader,
    Path(id): Path<ProjectId>,
) -> Result<Json<Vec<StoredWaiver>>> {
    projects::team_of(&app.pool, &caller, id).await?;
    waivers::list(&app.pool, id).await.map(Json)
}

/// Removes a waiver.
#[utoipa::path(
    delete, path = "/projects/{id}/waivers/{waiver}", tag = "projects", params(("id" = ProjectId, Path), ("waiver" = WaiverId, Path)),
    responses((status = NO_CONTENT))
)]
async fn remove_waiver(
    State(app): State<App>,
    Admin(caller): Admin,
    Path((id, waiver)): Path<(ProjectId, WaiverId)>,
) -> Result<StatusCode> {
    projects::team_of(&app.pool, &caller, id).await?;
    waivers::remove(&app.pool, id, waiver).await.map(|()| StatusCode::NO_CONTENT)
}
