use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use samebits_model::api::{Accepted, ComparisonReport, NewComparison};
use samebits_model::ids::CheckId;
use utoipa_axum::routes;

use super::Routes;
use super::checks::Wait;
use crate::app::App;
use crate::auth::{Admin, Reader, Submitter};
use crate::checks::{comparison, read};
use crate::error::Result;
use crate::extract::{Input, Path, Query};
use crate::{deletion, driver};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(start_comparison)).routes(routes!(get_comparison, delete_comparison))
}

/// Has a worker explain how two uploads differ.
#[utoipa::path(post, path = "/comparisons", tag = "checks", request_body = NewComparison, responses((status = ACCEPTED, body = Accepted)))]
async fn start_comparison(
    State(app): State<App>,
    Submitter(caller): Submitter,
    Input(wanted): Input<NewComparison>,
) -> Result<(StatusCode, Json<Accepted>)> {
    let id = driver::comparisons::start(&app, &caller, &wanted).await?;
    Ok((StatusCode::ACCEPTED, Json(Accepted { id, url: app.link(&format!("/comparisons/{id}")) })))
}

/// The comparison so far.
#[utoipa::path(get, path = "/comparisons/{id}", tag = "checks", params(("id" = CheckId, Path), Wait), responses((status = OK, body = ComparisonReport)))]
async fn get_comparison(
    State(app): State<App>,
    Reader(caller): Reader,
    Path(id): Path<CheckId>,
    Query(query): Query<Wait>,
) -> Result<Json<ComparisonReport>> {
    let (check, identical) = comparison::find(&app, &caller, id).await?;
    read::wait_for_end(&app, check, query.patience()).await?;
    comparison::report(&app, check, identical).await.map(Json)
}

/// Deletes a comparison, with its two files unless something else uses them.
#[utoipa::path(delete, path = "/comparisons/{id}", tag = "checks", params(("id" = CheckId, Path)), responses((status = NO_CONTENT)))]
async fn delete_comparison(
    State(app): State<App>,
    Admin(caller): Admin,
    Path(id): Path<CheckId>,
) -> Result<StatusCode> {
    let (check, _) = comparison::find(&app, &caller, id).await?;
    deletion::check(&app, check, caller.actor()).await.map(|()| StatusCode::NO_CONTENT)
}
