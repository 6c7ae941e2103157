use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum_extra::extract::CookieJar;
use samebits_model::ids::TokenId;
use samebits_web::SignInPage;
use serde::Deserialize;

use super::render;
use crate::app::App;
use crate::auth::{oidc, sessions, tokens};
use crate::error::{Error, Result};
use crate::extract::{Form, Path, Query};

#[derive(Deserialize)]
pub struct Destination {
    #[serde(default)]
    pub next: String,
}

#[derive(Deserialize)]
pub struct Credentials {
    token: String,
    #[serde(default)]
    next: String,
}

pub async fn form(State(app): State<App>, Query(Destination { next }): Query<Destination>) -> Result<Html<String>> {
    render(&SignInPage { next: &next, complaint: None, has_provider: app.config.oidc.is_some() })
}

pub async fn with_token(
    State(app): State<App>,
    headers: HeaderMap,
    Form(given): Form<Credentials>,
) -> Result<Response> {
    sessions::refuse_other_sites(&app, &headers)?;
    admit(&app, tokens::find(&app, &given.token).await, &given.next).await
}

pub async fn with_link(State(app): State<App>, Path(code): Path<String>) -> Result<Response> {
    admit(&app, sessions::redeem_link(&app, &code).await, "/").await
}

pub async fn go_to_provider(
    State(app): State<App>,
    Query(Destination { next }): Query<Destination>,
) -> Result<(CookieJar, Redirect)> {
    let (url, jar) = oidc::begin(&app, own_page(&next)).await?;
    Ok((jar, Redirect::to(url.as_str())))
}

pub async fn with_provider(
    State(app): State<App>,
    jar: CookieJar,
    Query(answer): Query<oidc::Answer>,
) -> Result<(CookieJar, Response)> {
    let response = match oidc::finish(&app, &jar, answer).await {
        Ok((token, next)) => admit(&app, Ok(token), &next).await?,
        Err(error) => admit(&app, Err(error), "/").await?,
    };
    Ok((oidc::without_attempt(jar), response))
}

pub async fn sign_out(State(app): State<App>, headers: HeaderMap, jar: CookieJar) -> Result<(CookieJar, Redirect)> {
    sessions::refuse_other_sites(&app, &headers)?;
    Ok((sessions::end(&app, jar).await?, Redirect::to("/sign-in")))
}

async fn admit(app: &App, token: Result<TokenId>, next: &str) -> Result<Response> {
    match token {
        Ok(token) => Ok((sessions::begin(app, token).await?, Redirect::to(own_page(next))).into_response()),
        Err(Error::Refused(problem)) => Ok((
            StatusCode::UNAUTHORIZED,
            render(&SignInPage { next, complaint: Some(&problem.detail), has_provider: app.config.oidc.is_some() }),
        )
            .into_response()),
        Err(trouble) => Err(trouble),
    }
}

/// Browsers read `//host` and `/\host` as other sites, and skip tabs and line ends while they do.
pub fn own_page(next: &str) -> &str {
    let is_path = next.starts_with('/') && !next.starts_with("//");
    if is_path && next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\') { next } else { "/" }
}
