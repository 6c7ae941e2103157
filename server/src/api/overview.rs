//! What spans a team's projects: the overview, the queue, hosts, and the search for an artifact.

use axum::Json;
use axum::extract::State;
use samebits_model::api::Page;
use samebits_model::history::Overview;
use samebits_model::inspection::FoundArtifact;
use samebits_model::workload::{HostRecord, QueuedCheck};
use utoipa_axum::routes;

use super::Routes;
use crate::app::App;
use crate::auth::Reader;
use crate::error::Result;
use crate::extract::Query;
use crate::history::hosts;
use crate::history::overview::{self, Span};
use crate::inspect::artifacts::{self, Wanted};
use crate::paging::Paging;
use crate::workload;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_overview))
        .routes(routes!(list_queue))
        .routes(routes!(list_hosts))
        .routes(routes!(find_artifacts))
}

/// The newest regressions, the share of reproducible projects over time, and causes by how many projects have them.
#[utoipa::path(get, path = "/overview", tag = "projects", params(Span), responses((status = OK, body = Overview)))]
async fn get_overview(
    State(app): State<App>,
    Reader(caller): Reader,
    Query(span): Query<Span>,
) -> Result<Json<Overview>> {
    overview::load(&app.pool, caller.team, &span).await.map(Json)
}

/// Lists the checks that have not ended, oldest first, with what their tasks wait for.
#[utoipa::path(get, path = "/queue", tag = "workers", params(Paging), responses((status = OK, body = Page<QueuedCheck>)))]
async fn list_queue(
    State(app): State<App>,
    Reader(caller): Reader,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<QueuedCheck>>> {
    workload::queue(&app.pool, caller.team, &paging).await.map(Json)
}

/// How often each host disagreed with another, in the last 200 checks of default branches that tested it.
#[utoipa::path(get, path = "/hosts", tag = "workers", responses((status = OK, body = Vec<HostRecord>)))]
async fn list_hosts(State(app): State<App>, Reader(caller): Reader) -> Result<Json<Vec<HostRecord>>> {
    hosts::records(&app.pool, caller.team).await.map(Json)
}

/// Lists the runs that made an artifact with this hash, newest first.
#[utoipa::path(get, path = "/artifacts", tag = "checks", params(Wanted, Paging), responses((status = OK, body = Page<FoundArtifact>)))]
async fn find_artifacts(
    State(app): State<App>,
    Reader(caller): Reader,
    Query(wanted): Query<Wanted>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<FoundArtifact>>> {
    artifacts::find(&app.pool, caller.team, &wanted, &paging).await.map(Json)
}
