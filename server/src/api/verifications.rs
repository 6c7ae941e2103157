use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use samebits_model::api::Page;
use samebits_model::ids::VerificationId;
use samebits_model::package::{NewVerification, Verification, VerificationSummary};
use utoipa_axum::routes;

use super::Routes;
use crate::app::App;
use crate::auth::{Reader, Submitter};
use crate::error::Result;
use crate::extract::{Input, Path, Query};
use crate::paging::Paging;
use crate::verifications;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(start_verification, list_verifications)).routes(routes!(get_verification))
}

/// Starts a check of each package in a list.
#[utoipa::path(
    post, path = "/verifications", tag = "checks", request_body = NewVerification, responses((status = ACCEPTED, body = Verification))
)]
async fn start_verification(
    State(app): State<App>,
    Submitter(caller): Submitter,
    Input(wanted): Input<NewVerification>,
) -> Result<(StatusCode, Json<Verification>)> {
    let id = verifications::start(&app, &caller, &wanted).await?;
    Ok((StatusCode::ACCEPTED, Json(verifications::read(&app, &caller, id).await?.0)))
}

/// Lists the team's verifications, newest first.
#[utoipa::path(
    get, path = "/verifications", tag = "checks", params(Paging), responses((status = OK, body = Page<VerificationSummary>))
)]
async fn list_verifications(
    State(app): State<App>,
    Reader(caller): Reader,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<VerificationSummary>>> {
    verifications::list(&app, caller.team, &paging).await.map(Json)
}

/// Each package's result so far.
#[utoipa::path(
    get, path = "/verifications/{id}", tag = "checks", params(("id" = VerificationId, Path)), responses((status = OK, body = Verification))
)]
async fn get_verification(
    State(app): State<App>,
    Reader(caller): Reader,
    Path(id): Path<VerificationId>,
) -> Result<Json<Verification>> {
    Ok(Json(verifications::read(&app, &caller, id).await?.0))
}
