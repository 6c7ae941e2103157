use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::header::LOCATION;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use samebits_model::api::{Accepted, CheckSummary, Page};
use samebits_model::ids::CheckId;
use samebits_model::project::Trigger;
use samebits_model::recipe::{Recipe, Syntax, check_revision};
use samebits_model::report::Report;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::Routes;
use crate::app::App;
use crate::auth::{Admin, Reader, Submitter};
use crate::checks::list::{self, Filter, Owner};
use crate::checks::{self, read};
use crate::deletion;
use crate::driver::start::Submission;
use crate::driver::{self, start};
use crate::error::{Error, Result};
use crate::extract::{Path, Query, RawBody};
use crate::paging::Paging;

const LONGEST_WAIT_SECONDS: u64 = 3600;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(submit_check, list_checks))
        .routes(routes!(get_check, delete_check))
        .routes(routes!(get_recipe))
        .routes(routes!(cancel_check))
        .routes(routes!(rerun_check))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct RefQuery {
    /// The branch or full ref that this is a check of. Each has its own history of alerts, and pull requests raise none.
    r#ref: Option<String>,
}

/// Starts a check of a recipe, given as JSON or TOML.
#[utoipa::path(
    post, path = "/checks", tag = "checks",
    params(("Idempotency-Key" = Option<String>, Header, description = "Sending it again gives the first check."), RefQuery),
    request_body(content((Recipe = "application/json"), (String = "application/toml"))),
    responses((status = ACCEPTED, body = Accepted))
)]
async fn submit_check(
    State(app): State<App>,
    Submitter(caller): Submitter,
    Query(origin): Query<RefQuery>,
    headers: HeaderMap,
    RawBody(body): RawBody,
) -> Result<Response> {
    let key = headers.get("idempotency-key").map(|key| key.to_str().ok().filter(|key| (1..=255).contains(&key.len())));
    let idempotency_key = key
        .map(|key| key.ok_or_else(|| Error::invalid("Idempotency-Key", "must be 1 to 255 ASCII characters")))
        .transpose()?;
    let recipe = Recipe::parse(&body, Syntax::of(&body))?;
    origin.r#ref.as_deref().map_or(Ok(()), check_revision).map_err(|message| Error::invalid("ref", message))?;
    let full_ref = origin.r#ref.map(|name| if name.starts_with("refs/") { name } else { format!("refs/heads/{name}") });
    let mut submission = Submission {
        trigger: Trigger { r#ref: full_ref, ..Trigger::default() },
        idempotency_key: idempotency_key.map(String::from),
        ..Submission::new(recipe, &caller.name)
    };
    if let Some(job) = &caller.ci_job {
        job.confine(&app.pool, &mut submission).await?;
    }
    Ok(accepted(&app, start::start(&app, caller.team, &submission).await?))
}

/// Lists the team's checks, newest first.
#[utoipa::path(get, path = "/checks", tag = "checks", params(Filter, Paging), responses((status = OK, body = Page<CheckSummary>)))]
async fn list_checks(
    State(app): State<App>,
    Reader(caller): Reader,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<CheckSummary>>> {
    list::filtered(&app.pool, Owner::Team(caller.team), &filter, &paging).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wait {
    /// Holds the answer until the check ends, for at most this many seconds, and never over an hour.
    wait: Option<u64>,
}

impl Wait {
    pub fn patience(&self) -> Duration {
        Duration::from_secs(self.wait.unwrap_or(0).min(LONGEST_WAIT_SECONDS))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Detail {
    /// Lists every artifact of each run, and not only 200.
    #[serde(default)]
    all_artifacts: bool,
}

/// The report so far.
#[utoipa::path(get, path = "/checks/{id}", tag = "checks", params(("id" = CheckId, Path), Wait, Detail), responses((status = OK, body = Report)))]
async fn get_check(
    State(app): State<App>,
    Reader(caller): Reader,
    Path(id): Path<CheckId>,
    Query(query): Query<Wait>,
    Query(detail): Query<Detail>,
) -> Result<Json<Report>> {
    let check = checks::find(&app.pool, &caller, id).await?;
    read::wait_for_end(&app, check, query.patience()).await?;
    let report = read::report(&app, check).await?;
    Ok(Json(if detail.all_artifacts { report } else { report.abridged() }))
}

/// Deletes a check or a study, with the blobs that nothing else uses. One that is still going is cancelled first.
#[utoipa::path(delete, path = "/checks/{id}", tag = "checks", params(("id" = CheckId, Path)), responses((status = NO_CONTENT)))]
async fn delete_check(State(app): State<App>, Admin(caller): Admin, Path(id): Path<CheckId>) -> Result<StatusCode> {
    let check = checks::find(&app.pool, &caller, id).await?;
    deletion::check(&app, check, caller.actor()).await.map(|()| StatusCode::NO_CONTENT)
}

/// The recipe that was checked.
#[utoipa::path(get, path = "/checks/{id}/recipe", tag = "checks", params(("id" = CheckId, Path)), responses((status = OK, body = Recipe)))]
async fn get_recipe(State(app): State<App>, Reader(caller): Reader, Path(id): Path<CheckId>) -> Result<Json<Recipe>> {
    read::recipe(&app.pool, checks::find(&app.pool, &caller, id).await?).await.map(Json)
}

/// Ends a check, and stops its builds.
#[utoipa::path(post, path = "/checks/{id}/cancel", tag = "checks", params(("id" = CheckId, Path)), responses((status = OK, body = Report)))]
async fn cancel_check(
    State(app): State<App>,
    Submitter(caller): Submitter,
    Path(id): Path<CheckId>,
) -> Result<Json<Report>> {
    let check = checks::find(&app.pool, &caller, id).await?;
    driver::cancel(&app, check, &caller.name).await?;
    Ok(Json(read::report(&app, check).await?.abridged()))
}

/// Starts a new check of the same recipe, at the same commit.
#[utoipa::path(post, path = "/checks/{id}/rerun", tag = "checks", params(("id" = CheckId, Path)), responses((status = ACCEPTED, body = Accepted)))]
async fn rerun_check(
    State(app): State<App>,
    Submitter(caller): Submitter,
    Path(id): Path<CheckId>,
) -> Result<Response> {
    let check = checks::find(&app.pool, &caller, id).await?;
    Ok(accepted(&app, start::rerun(&app, check, &caller.name).await?))
}

fn accepted(app: &App, id: CheckId) -> Response {
    (StatusCode::ACCEPTED, [(LOCATION, format!("/api/v1/checks/{id}"))], Json(Accepted { id, url: app.check_link(id) }))
        .into_response()
}
