//! Loads what the dashboard shows, with the functions that the API uses too. The `web` crate renders it.

mod check;
mod forms;
mod inspection;
mod overview;
mod project;
mod secrets;
mod settings;
mod sign_in;
mod studies;
mod submit;
mod team;
mod tokens;
mod verifications;
mod waivers;
mod webhooks;
mod workers;

use askama::Template;
use axum::Router;
use axum::extract::{FromRequestParts, Request};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use samebits_model::api::Problem;
use samebits_model::ids::TeamId;
use samebits_web::{ErrorPage, Viewer};

use crate::app::App;
use crate::auth::{Caller, oidc};
use crate::error::{Error, Result};
use crate::extract::{Path, header};
use crate::teams;

const TEAMS_IN_MENU: i64 = 100;
/// One page for both, so that nobody learns from it what there is.
const UNKNOWN_OR_FORBIDDEN: ErrorPage = ErrorPage {
    title: "Not Found",
    detail: "there is no such page, or your token may not see it",
    may_be_forbidden: true,
};

/// A request for a page.
pub struct PageRequest {
    app: App,
    uri: Uri,
}

pub fn routes() -> Router<App> {
    Router::new()
        .route("/", get(overview::show))
        .route("/projects", get(overview::search))
        .route("/search", get(overview::search))
        .route("/artifacts", get(overview::artifacts))
        .route("/checks", get(overview::checks))
        .route("/checks/{id}", get(check::show))
        .route("/checks/{id}/tasks/{task}", get(check::task))
        .route("/checks/{id}/cancel", post(check::cancel))
        .route("/checks/{id}/rerun", post(check::rerun))
        .route("/checks/{id}/delete", post(check::delete))
        .route("/checks/{id}/matrix", get(inspection::level))
        .route("/checks/{id}/pair", get(inspection::pair))
        .route("/checks/{id}/differences", get(inspection::differences))
        .route("/checks/{id}/differences/{difference}", get(inspection::difference))
        .route("/checks/{id}/experiment", get(studies::experiment_form).post(studies::start_experiment))
        .route("/checks/{id}/bisection", get(studies::bisection_form).post(studies::start_bisection))
        .route("/studies", get(studies::list))
        .route("/comparisons/{id}", get(inspection::comparison))
        .route("/comparisons/{id}/differences/{difference}", get(inspection::compared_difference))
        .route("/submit", get(submit::recipe_form).post(submit::recipe))
        .route("/verify", get(verifications::form).post(verifications::start))
        .route("/verifications", get(verifications::list))
        .route("/verifications/{id}", get(verifications::show))
        .route("/compare", get(submit::files_form).post(submit::files))
        .route("/connect", get(settings::connect_form).post(settings::connect))
        .route("/projects/{id}", get(project::history))
        .route("/projects/{id}/checks", get(project::checks))
        .route("/projects/{id}/statuses", get(project::statuses))
        .route("/projects/{id}/waivers", get(waivers::list).post(waivers::add))
        .route("/projects/{id}/waivers/{waiver}/remove", post(waivers::remove))
        .route("/projects/{id}/settings", get(settings::show).post(settings::save))
        .route("/projects/{id}/delete", post(settings::delete))
        .route("/projects/{id}/hook", post(secrets::renew_hook))
        .route("/projects/{id}/secrets", get(secrets::list).post(secrets::set))
        .route("/projects/{id}/secrets/{name}/remove", post(secrets::remove))
        .route("/workers", get(workers::list))
        .route("/workers/{id}/drain", post(workers::drain))
        .route("/workers/{id}/resume", post(workers::resume))
        .route("/tokens", get(tokens::list).post(tokens::issue))
        .route("/tokens/{id}/sign-in-links", post(tokens::issue_link))
        .route("/tokens/{id}/revoke", post(tokens::revoke))
        .route("/webhooks", get(webhooks::list).post(webhooks::add))
        .route("/webhooks/{id}", get(webhooks::deliveries))
        .route("/webhooks/{id}/test", post(webhooks::test))
        .route("/webhooks/{id}/remove", post(webhooks::remove))
        .route("/deliveries/{id}/resend", post(webhooks::resend))
        .route("/audit-log", get(team::audit_log))
        .route("/usage", get(team::usage))
        .route("/oidc/start", get(sign_in::go_to_provider))
        .route(oidc::CALLBACK, get(sign_in::with_provider))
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
    let Some(problem) = response.extensions().get::<Problem>().filter(|_| is_browsing && is_page) else {
        return response;
    };
    match response.status() {
        StatusCode::UNAUTHORIZED => {
            let query = url::form_urlencoded::Serializer::new(String::new())
                .append_pair("next", way_back.as_deref().unwrap_or("/"))
                .finish();
            Redirect::to(&format!("/sign-in?{query}")).into_response()
        }
        StatusCode::NOT_FOUND | StatusCode::FORBIDDEN if way_back.is_some() => {
            (StatusCode::NOT_FOUND, render(&UNKNOWN_OR_FORBIDDEN)).into_response()
        }
        status => {
            (status, render(&ErrorPage { title: &problem.title, detail: &problem.detail, may_be_forbidden: false }))
                .into_response()
        }
    }
}

async fn asset(Path(name): Path<String>) -> Result<Response> {
    let (kind, text) = samebits_web::asset(&name).ok_or_else(|| Error::not_found("page"))?;
    Ok(([(CONTENT_TYPE, kind), (CACHE_CONTROL, "max-age=300")], text).into_response())
}

impl FromRequestParts<App> for PageRequest {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        Ok(Self { app: app.clone(), uri: parts.uri.clone() })
    }
}

impl PageRequest {
    /// The caller, on a page about one of `team`'s things.
    async fn viewer(&self, caller: &Caller, team: TeamId) -> Result<Viewer> {
        let teams = teams::list(&self.pool, &caller.teams, "", TEAMS_IN_MENU).await?;
        Ok(Viewer {
            name: caller.name.clone(),
            role: caller.role,
            team: teams::name(&self.pool, team).await?,
            teams: teams.into_iter().map(|team| team.name).collect(),
            path: self.uri.path().into(),
            query: self.uri.query().unwrap_or_default().into(),
        })
    }

    /// Leads to one of the pages of the team that the request acts for.
    async fn back_to(&self, caller: &Caller, path: &str) -> Result<Redirect> {
        Ok(Redirect::to(&self.viewer(caller, caller.team).await?.to(path)))
    }
}

impl std::ops::Deref for PageRequest {
    type Target = App;

    fn deref(&self) -> &App {
        &self.app
    }
}

fn render(page: &impl Template) -> Result<Html<String>> {
    Ok(Html(page.render()?))
}
