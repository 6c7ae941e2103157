use axum::extract::State;
use axum::response::Html;
use samebits_model::ids::ProjectId;
use samebits_web::{ChecksPage, OverviewPage, WorkersPage};

use super::{render, viewer};
use crate::app::App;
use crate::auth::Reader;
use crate::checks::list;
use crate::error::Result;
use crate::extract::{Path, Query};
use crate::paging::Paging;
use crate::projects;

const RECENT: Paging = Paging { after: None, limit: Some(10) };

pub async fn overview(
    State(app): State<App>,
    Reader(caller): Reader,
    Query(paging): Query<Paging>,
) -> Result<Html<String>> {
    render(&OverviewPage {
        viewer: viewer(&app, &caller, caller.team).await?,
        projects: projects::list(&app.pool, caller.team, &paging).await?,
        checks: list::of_team(&app.pool, caller.team, &RECENT).await?.items,
        server_url: app.link(""),
    })
}

pub async fn checks(
    State(app): State<App>,
    Reader(caller): Reader,
    Query(paging): Query<Paging>,
) -> Result<Html<String>> {
    let checks = list::of_team(&app.pool, caller.team, &paging).await?;
    render(&ChecksPage { viewer: viewer(&app, &caller, caller.team).await?, title: "Checks".into(), checks })
}

pub async fn project(
    State(app): State<App>,
    Reader(caller): Reader,
    Path(id): Path<ProjectId>,
    Query(paging): Query<Paging>,
) -> Result<Html<String>> {
    let team = projects::team_of(&app.pool, &caller, id).await?;
    render(&ChecksPage {
        viewer: viewer(&app, &caller, team).await?,
        title: projects::get(&app.pool, team, id).await?.name,
        checks: list::of_project(&app.pool, id, &paging).await?,
    })
}

pub async fn workers(
    State(app): State<App>,
    Reader(caller): Reader,
    Query(paging): Query<Paging>,
) -> Result<Html<String>> {
    let workers = crate::workers::list(&app.pool, caller.team, &paging).await?;
    render(&WorkersPage { viewer: viewer(&app, &caller, caller.team).await?, workers, server_url: app.link("") })
}
