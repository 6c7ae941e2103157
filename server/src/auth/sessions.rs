//! Browsers: one-time links, cookies, and the defence against requests that another site makes them send.

use std::time::Duration;

use axum::http::HeaderMap;
use axum::http::request::Parts;
use axum_extra::extract::CookieJar;
use axum_extra::extract::cookie::{Cookie, SameSite};
use chrono::{DateTime, TimeDelta, Utc};
use samebits_model::api::SignInLink;
use samebits_model::ids::TokenId;

use super::{hash, new_secret, unauthorized};
use crate::app::App;
use crate::error::{Error, Result};
use crate::extract::header;

const COOKIE: &str = "samebits_session";
const LINK_LIFE: TimeDelta = TimeDelta::hours(24);
const SESSION_LIFE: Duration = Duration::from_hours(14 * 24);

pub async fn issue_link(app: &App, token: TokenId) -> Result<SignInLink> {
    let expires_at = Utc::now() + LINK_LIFE;
    let code = store(app, token, true, expires_at).await?;
    Ok(SignInLink { url: app.link(&format!("/sign-in/{code}")), expires_at })
}

pub async fn redeem_link(app: &App, code: &str) -> Result<TokenId> {
    let token = sqlx::query_scalar!(
        "delete from sessions where secret_hash = $1 and is_link and expires_at > now() returning token_id",
        hash(code)
    );
    token
        .fetch_optional(&app.pool)
        .await?
        .map(TokenId)
        .ok_or_else(|| unauthorized("this link has been used, or has expired"))
}

pub async fn begin(app: &App, token: TokenId) -> Result<CookieJar> {
    let secret = store(app, token, false, Utc::now() + SESSION_LIFE).await?;
    Ok(CookieJar::new().add(cookie(app, COOKIE, secret, SESSION_LIFE)?))
}

pub(super) fn cookie(app: &App, name: &'static str, value: String, life: Duration) -> Result<Cookie<'static>> {
    let is_https = app.config.public_url.scheme() == "https";
    let cookie = Cookie::build((name, value)).path("/").http_only(true).same_site(SameSite::Lax).secure(is_https);
    Ok(cookie.max_age(life.try_into().map_err(anyhow::Error::from)?).build())
}

pub async fn end(app: &App, jar: CookieJar) -> Result<CookieJar> {
    let secret = jar.get(COOKIE).map(Cookie::value).unwrap_or_default();
    sqlx::query!("delete from sessions where secret_hash = $1", hash(secret)).execute(&app.pool).await?;
    Ok(jar.remove(Cookie::build(COOKIE).path("/")))
}

pub(super) async fn token_of(app: &App, request: &Parts) -> Result<TokenId> {
    let jar = CookieJar::from_headers(&request.headers);
    let cookie = jar.get(COOKIE).ok_or_else(|| unauthorized("send `Authorization: Bearer TOKEN`, or sign in"))?;
    if !request.method.is_safe() && origin(app, &request.headers) != RequestOrigin::Ours {
        return Err(cross_site());
    }
    let token = sqlx::query_scalar!(
        "select token_id from sessions join tokens on tokens.id = token_id
         where sessions.secret_hash = $1 and not is_link and least(sessions.expires_at, tokens.expires_at) > now() and revoked_at is null",
        hash(cookie.value())
    );
    token
        .fetch_optional(&app.pool)
        .await?
        .map(TokenId)
        .ok_or_else(|| unauthorized("the session has ended; sign in again"))
}

/// For the forms that need no cookie. Another site must not sign a browser in or out.
pub fn refuse_other_sites(app: &App, headers: &HeaderMap) -> Result<()> {
    if origin(app, headers) == RequestOrigin::Other { Err(cross_site()) } else { Ok(()) }
}

#[derive(PartialEq)]
enum RequestOrigin {
    Ours,
    Other,
    /// Not from a browser, all of which say where a form or script came from.
    Unstated,
}

/// `SameSite` alone would trust a sibling subdomain, or another port of localhost.
fn origin(app: &App, headers: &HeaderMap) -> RequestOrigin {
    let is_ours = match (header(headers, "sec-fetch-site"), header(headers, "origin")) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => {
            let matches_host = origin.split_once("://").is_some_and(|(_, host)| Some(host) == header(headers, "host"));
            matches_host || origin == app.config.public_url.origin().ascii_serialization()
        }
        (None, None) => return RequestOrigin::Unstated,
    };
    if is_ours { RequestOrigin::Ours } else { RequestOrigin::Other }
}

fn cross_site() -> Error {
    Error::forbidden("this request did not come from one of this server's own pages")
}

async fn store(app: &App, token: TokenId, is_link: bool, expires_at: DateTime<Utc>) -> Result<String> {
    let secret = new_secret("");
    sqlx::query!(
        "insert into sessions (secret_hash, token_id, is_link, expires_at) values ($1, $2, $3, $4)",
        hash(&secret),
        token.0,
        is_link,
        expires_at
    )
    .execute(&app.pool)
    .await?;
    Ok(secret)
}
