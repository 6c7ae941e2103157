use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use samebits_model::api::{Accepted, Page};
use samebits_model::ids::CheckId;
use samebits_model::study::{NewStudy, StudySummary};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::Routes;
use crate::app::App;
use crate::auth::{Reader, Submitter};
use crate::checks;
use crate::driver;
use crate::error::Result;
use crate::extract::{Input, Query};
use crate::paging::Paging;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(start_study, list_studies))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    /// Only those that were started from this check.
    check: Option<CheckId>,
}

/// Starts an experiment or a bisection. The routes of checks read, cancel and rerun it.
#[utoipa::path(post, path = "/studies", tag = "checks", request_body = NewStudy, responses((status = ACCEPTED, body = Accepted)))]
async fn start_study(
    State(app): State<App>,
    Submitter(caller): Submitter,
    Input(wanted): Input<NewStudy>,
) -> Result<(StatusCode, Json<Accepted>)> {
    let id = driver::studies::start(&app, &caller, wanted).await?;
    Ok((StatusCode::ACCEPTED, Json(Accepted { id, url: app.check_link(id) })))
}

/// Lists the team's experiments and bisections, newest first.
#[utoipa::path(get, path = "/studies", tag = "checks", params(Filter, Paging), responses((status = OK, body = Page<StudySummary>)))]
async fn list_studies(
    State(app): State<App>,
    Reader(caller): Reader,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<StudySummary>>> {
    checks::studies::list(&app, caller.team, filter.check, &paging).await.map(Json)
}
