use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use samebits_model::api::{CheckSummary, Page};
use samebits_model::history::{History, ListedProject, ToolChanges};
use samebits_model::ids::ProjectId;
use utoipa_axum::routes;

use super::Routes;
use crate::app::App;
use crate::auth::Reader;
use crate::checks::list::{self as checks, Owner};
use crate::deletion;
use crate::error::Result;
use crate::extract::Query;
use crate::history::{page, tools};
use crate::paging::Paging;
use crate::projects::access::{Managed, Readable};
use crate::projects::list;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_projects))
        .routes(routes!(get_project, delete_project))
        .routes(routes!(list_project_checks))
        .routes(routes!(get_history))
        .routes(routes!(get_tool_changes))
}

/// Lists or searches the team's projects by name, each with its latest check and what its default branch was last found to be.
#[utoipa::path(get, path = "/projects", tag = "projects", params(list::Filter, Paging), responses((status = OK, body = Page<ListedProject>)))]
async fn list_projects(
    State(app): State<App>,
    Reader(caller): Reader,
    Query(filter): Query<list::Filter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<ListedProject>>> {
    list::search(&app.pool, caller.team, &filter, &paging).await.map(Json)
}

/// One project.
#[utoipa::path(get, path = "/projects/{id}", tag = "projects", params(("id" = ProjectId, Path)), responses((status = OK, body = ListedProject)))]
async fn get_project(State(app): State<App>, Readable(project): Readable) -> Result<Json<ListedProject>> {
    list::get(&app.pool, project.team, project.id).await.map(Json)
}

/// Deletes a project with its checks, studies, secrets, waivers and webhooks, and the blobs that nothing else uses.
#[utoipa::path(delete, path = "/projects/{id}", tag = "projects", params(("id" = ProjectId, Path)), responses((status = NO_CONTENT)))]
async fn delete_project(State(app): State<App>, Managed(project): Managed) -> Result<StatusCode> {
    deletion::project(&app, project.team, project.id, project.caller.actor()).await.map(|()| StatusCode::NO_CONTENT)
}

/// Lists a project's checks, newest first.
#[utoipa::path(
    get, path = "/projects/{id}/checks", tag = "projects", params(("id" = ProjectId, Path), checks::Filter, Paging),
    responses((status = OK, body = Page<CheckSummary>))
)]
async fn list_project_checks(
    State(app): State<App>,
    Readable(project): Readable,
    Query(filter): Query<checks::Filter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<CheckSummary>>> {
    checks::filtered(&app.pool, Owner::Project(project.id), &filter, &paging).await.map(Json)
}

/// What the checks of the default branch found, newest first, and when each section began to differ.
#[utoipa::path(
    get, path = "/projects/{id}/history", tag = "projects", params(("id" = ProjectId, Path), Paging),
    responses((status = OK, body = History))
)]
async fn get_history(
    State(app): State<App>,
    Readable(project): Readable,
    Query(paging): Query<Paging>,
) -> Result<Json<History>> {
    page::load(&app.pool, project.id, &paging).await.map(Json)
}

/// How the tools of the newest check differ from those of the last pass before it.
#[utoipa::path(
    get, path = "/projects/{id}/tool-changes", tag = "projects", params(("id" = ProjectId, Path)),
    responses((status = OK, body = ToolChanges))
)]
async fn get_tool_changes(State(app): State<App>, Readable(project): Readable) -> Result<Json<ToolChanges>> {
    tools::changes(&app.pool, project.id).await.map(Json)
}
