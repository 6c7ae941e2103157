use axum::Json;
use axum::extract::State;
use samebits_model::api::{CheckSummary, Page, Project};
use samebits_model::ids::ProjectId;
use utoipa_axum::routes;

use super::Routes;
use crate::app::App;
use crate::auth::Reader;
use crate::error::Result;
use crate::extract::{Path, Query};
use crate::paging::Paging;
use crate::{checks, projects};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_projects)).routes(routes!(get_project)).routes(routes!(list_project_checks))
}

/// Lists the team's projects by name, each with its latest check.
#[utoipa::path(get, path = "/projects", tag = "projects", params(Paging), responses((status = OK, body = Page<Project>)))]
async fn list_projects(
    State(app): State<App>,
    Reader(caller): Reader,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Project>>> {
    projects::list(&app.pool, caller.team, &paging).await.map(Json)
}

/// One project, with its latest check.
#[utoipa::path(get, path = "/projects/{id}", tag = "projects", params(("id" = ProjectId, Path)), responses((status = OK, body = Project)))]
async fn get_project(
    State(app): State<App>,
    Reader(caller): Reader,
    Path(id): Path<ProjectId>,
) -> Result<Json<Project>> {
    projects::get(&app.pool, projects::team_of(&app.pool, &caller, id).await?, id).await.map(Json)
}

/// Lists a project's checks, newest first.
#[utoipa::path(
    get, path = "/projects/{id}/checks", tag = "projects", params(("id" = ProjectId, Path), Paging),
    responses((status = OK, body = Page<CheckSummary>))
)]
async fn list_project_checks(
    State(app): State<App>,
    Reader(caller): Reader,
    Path(id): Path<ProjectId>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<CheckSummary>>> {
    projects::team_of(&app.pool, &caller, id).await?;
    checks::list::of_project(&app.pool, id, &paging).await.map(Json)
}
