//! Loads what the dashboard shows. The `web` crate renders it.

mod check;
mod lists;
mod sign_in;

use askama::Template;
use axum::Router;
use axum::extract::Request;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use samebits_model::api::{Problem, Role};
use samebits_model::ids::TeamId;
use samebits_web::{ErrorPage, Viewer};

use crate::app::App;
use crate::auth::Caller;
use crate::error::{Error, Result};
use crate::extract::{Path, header};
use crate::teams;

const TEAMS_IN_MENU: i64 = 100;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/", get(lists::overview))
        .route("/checks", get(lists::checks))
        .route("/projects/{id}", get(lists::project))
        .route("/workers", get(lists::workers))
        .route("/checks/{id}", get(check::show))
        .route("/checks/{id}/tasks/{task}", get(check::log))
        .route("/checks/{id}/cancel", post(check::cancel))
        .route("/checks/{id}/rerun", post(check::rerun))
        .route("/comparisons/{id}", get(check::comparison))
        .route("/sign-in", get(sign_in::form).post(sign_in::with_token))
        .route("/sign-in/{code}", get(sign_in::with_link))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/static/{name}", get(asset))
}

/// Gives a browser a page instead of a problem document, or the way to sign in.
pub async fn show_problems(request: Request, next: Next) -> Response {
    let is_browsing = header(request.headers(), "accept").is_some_and(|accept| accept.contains("text/html"));
    let is_page = !request.uri().path().starts_with("/api/");
    let way_back = request.uri().path_and_query().filter(|_| request.method() == Method::GET).map(ToString::to_string);
    let response = next.run(request).await;
    match response.extensions().get::<Problem>().filter(|_| is_browsing && is_page) {
        None => response,
        Some(_) if response.status() == StatusCode::UNAUTHORIZED => {
            let query = url::form_urlencoded::Serializer::new(String::new())
                .append_pair("next", way_back.as_deref().unwrap_or("/"))
                .finish();
            Redirect::to(&format!("/sign-in?{query}")).into_response()
        }
        Some(problem) => (response.status(), render(&ErrorPage { viewer: None, problem })).into_response(),
    }
}

async fn asset(Path(name): Path<String>) -> Result<Response> {
    let (kind, text) = samebits_web::asset(&name).ok_or_else(|| Error::not_found("page"))?;
    Ok(([(CONTENT_TYPE, kind), (CACHE_CONTROL, "max-age=300")], text).into_response())
}

/// The caller, as the header of a page about one of `team`'s things shows them.
async fn viewer(app: &App, caller: &Caller, team: TeamId) -> Result<Option<Viewer>> {
    let teams =
        teams::list(&app.pool, &caller.teams, "", TEAMS_IN_MENU).await?.into_iter().map(|team| team.name).collect();
    let team = teams::name(&app.pool, team).await?;
    Ok(Some(Viewer { name: caller.name.clone(), may_submit: caller.role.includes(Role::Submit), team, teams }))
}

fn render(page: &impl Template) -> Result<Html<String>> {
    Ok(Html(page.render()?))
}
