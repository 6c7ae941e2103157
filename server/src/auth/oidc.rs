//! Signs people in through an OpenID Connect provider. Their groups there give their teams and roles here.

use std::str::FromStr;
use std::time::Duration;

use anyhow::Context;
use axum::http::StatusCode;
use axum_extra::extract::CookieJar;
use axum_extra::extract::cookie::Cookie;
use base64::prelude::*;
use openidconnect::core::{CoreAuthenticationFlow, CoreClient, CoreProviderMetadata};
use openidconnect::{
    AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet, EndpointSet, HttpRequest,
    HttpResponse, IssuerUrl, Nonce, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope, TokenResponse,
};
use samebits_model::api::Role;
use samebits_model::audit::AuditAction;
use samebits_model::ids::TokenId;
use samebits_model::recipe::check_name;
use serde::{Deserialize, Serialize};
use url::Url;

use super::id_token::{self, Claims};
use super::tokens::{TokenKind, TokenRow};
use super::{Teams, new_secret, sessions, unauthorized};
use crate::app::App;
use crate::audit::Actor;
use crate::error::{Error, Result};
use crate::notify::outbound::TIMEOUT;

pub const CALLBACK: &str = "/oidc/callback";
const COOKIE: &str = "samebits_sign_in";
const ATTEMPT_LIFE: Duration = Duration::from_mins(15);
/// So that leaving a group takes effect within a day.
const SIGN_IN_LIFE: Duration = Duration::from_hours(12);
const ALL_TEAMS: &str = "*";
const ROLES: [Role; 3] = [Role::Admin, Role::Submit, Role::Read];

pub struct OidcConfig {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: String,
    /// The claim that lists a person's groups.
    pub claim: String,
    pub grants: Vec<Grant>,
}

/// Written `GROUP=TEAM:ROLE`.
#[derive(Clone)]
pub struct Grant {
    group: String,
    team: String,
    role: Role,
}

/// What the browser keeps, sealed, while it is at the provider.
#[derive(Serialize, Deserialize)]
struct Attempt {
    state: CsrfToken,
    nonce: Nonce,
    verifier: PkceCodeVerifier,
    next: String,
}

#[derive(Deserialize)]
pub struct Answer {
    state: Option<String>,
    code: Option<String>,
    error: Option<String>,
}

type Client =
    CoreClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointMaybeSet, EndpointMaybeSet>;

/// Where to send the browser, and the cookie that it must bring back.
pub async fn begin(app: &App, next: &str) -> Result<(Url, CookieJar)> {
    let ((client, scopes), (challenge, verifier)) = (discover(app).await?, PkceCodeChallenge::new_random_sha256());
    let request =
        client.authorize_url(CoreAuthenticationFlow::AuthorizationCode, CsrfToken::new_random, Nonce::new_random);
    let (url, state, nonce) = request.add_scopes(scopes).set_pkce_challenge(challenge).url();
    let attempt = serde_json::to_string(&Attempt { state, nonce, verifier, next: next.into() })?;
    let sealed = BASE64_URL_SAFE_NO_PAD.encode(app.vault.seal(COOKIE, &attempt)?);
    Ok((url, CookieJar::new().add(sessions::cookie(app, COOKIE, sealed, ATTEMPT_LIFE)?)))
}

/// Returns the person's token, and the page that they wanted.
pub async fn finish(app: &App, jar: &CookieJar, answer: Answer) -> Result<(TokenId, String)> {
    let opened = jar
        .get(COOKIE)
        .and_then(|cookie| app.vault.open(COOKIE, &BASE64_URL_SAFE_NO_PAD.decode(cookie.value()).ok()?).ok());
    let attempt = opened.and_then(|json| serde_json::from_str::<Attempt>(&json).ok());
    let attempt = attempt.filter(|attempt| answer.state.as_ref() == Some(attempt.state.secret()));
    let attempt = attempt.ok_or_else(|| unauthorized("this browser did not begin that sign-in, or took too long"))?;
    let refusal =
        || unauthorized(&format!("the provider answered {}", answer.error.as_deref().unwrap_or("with no code")));
    let code = AuthorizationCode::new(answer.code.clone().ok_or_else(refusal)?);

    let (client, _) = discover(app).await?;
    let request = client.exchange_code(code).map_err(provider_error)?.set_pkce_verifier(attempt.verifier);
    let tokens = request.request_async(&call).await.map_err(provider_error)?;
    let token = tokens.id_token().ok_or_else(|| unauthorized("the provider gave no identity token"))?;
    let claims = id_token::verify(&token.to_string(), &client.id_token_verifier(), &attempt.nonce)?;
    Ok((admit(app, &claims).await?, attempt.next))
}

pub fn without_attempt(jar: CookieJar) -> CookieJar {
    jar.remove(Cookie::build(COOKIE).path("/"))
}

async fn admit(app: &App, claims: &Claims) -> Result<TokenId> {
    let config = config(app)?;
    let names = [claims.preferred_username().map(|name| name.as_str()), claims.email().map(|email| email.as_str())];
    let name = names.into_iter().flatten().find(|name| check_name(name).is_ok()).unwrap_or(claims.subject());
    let groups = claims.additional_claims().texts(&config.claim);
    let grants: Vec<_> = config.grants.iter().filter(|grant| groups.contains(&grant.group.as_str())).collect();
    let role_in = |team: &str| {
        let has =
            |role: &Role| grants.iter().any(|grant| grant.role == *role && [team, ALL_TEAMS].contains(&&*grant.team));
        ROLES.into_iter().find(has)
    };

    let teams = sqlx::query!("select id, name from teams order by name").fetch_all(&app.pool).await?;
    let mut roles: Vec<_> = teams.iter().filter_map(|team| Some((team.id, role_in(&team.name)?))).collect();
    roles.sort_by_key(|(_, role)| ROLES.iter().position(|other| other == role));
    let Some((_, highest)) = roles.first() else {
        return Err(unauthorized(&format!(
            "none of the groups of {name}, in the claim `{}`, has a role here",
            config.claim
        )));
    };
    let mut row =
        TokenRow { kind: TokenKind::SignIn, life: Some(SIGN_IN_LIFE), ..TokenRow::new(name, *highest, Teams(None)) };
    if role_in(ALL_TEAMS) != Some(*highest) {
        let (ids, roles) = roles.iter().map(|(team, role)| (*team, role.to_string())).unzip();
        (row.teams, row.team_roles) = (Teams(Some(ids)), Some(roles));
    }
    let mut transaction = app.pool.begin().await?;
    let token = row.store(&mut *transaction, &new_secret("")).await?;
    let subject = format!("{} at {}", claims.subject().as_str(), config.issuer);
    Actor { name, token }.record_for(&mut transaction, row.teams.ids(), AuditAction::SignedIn, &subject).await?;
    transaction.commit().await?;
    Ok(token)
}

/// The provider is asked each time, so a change of its keys needs no restart.
async fn discover(app: &App) -> Result<(Client, Vec<Scope>)> {
    let config = config(app)?;
    let issuer = IssuerUrl::new(config.issuer.clone()).map_err(provider_error)?;
    let metadata = CoreProviderMetadata::discover_async(issuer, &call).await.map_err(provider_error)?;
    // Some providers give groups only under a scope of that name, and others refuse a scope that they do not know.
    let groups = metadata.scopes_supported().into_iter().flatten().find(|scope| ***scope == config.claim).cloned();
    let scopes = ["profile", "email"].map(|name| Scope::new(name.into())).into_iter().chain(groups).collect();
    let (id, secret) = (ClientId::new(config.client_id.clone()), ClientSecret::new(config.client_secret.clone()));
    let redirect = RedirectUrl::new(app.link(CALLBACK)).context("the public URL is malformed")?;
    Ok((CoreClient::from_provider_metadata(metadata, id, Some(secret)).set_redirect_uri(redirect), scopes))
}

fn config(app: &App) -> Result<&OidcConfig> {
    app.config.oidc.as_ref().ok_or_else(|| Error::not_found("page"))
}

/// The operator chose the provider, so it may have a private address.
async fn call(request: HttpRequest) -> reqwest::Result<HttpResponse> {
    let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(TIMEOUT).build()?;
    let answer = client.execute(request.try_into()?).await?;
    let (status, headers) = (answer.status(), answer.headers().clone());
    let mut response = HttpResponse::new(answer.bytes().await?.into());
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    Ok(response)
}

fn provider_error(error: impl Into<anyhow::Error>) -> Error {
    Error::new(StatusCode::BAD_GATEWAY, format!("the sign-in provider cannot be used: {:#}", error.into()))
}

impl FromStr for Grant {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.trim().rsplit_once('=').and_then(|(group, rest)| Some((group, rest.split_once(':')?)));
        let (group, (team, role)) = parts.ok_or("it must be GROUP=TEAM:ROLE, such as engineers=default:submit")?;
        let role =
            role.parse().ok().filter(|role| ROLES.contains(role)).ok_or("the role must be admin, submit or read")?;
        Ok(Self { group: group.into(), team: team.into(), role })
    }
}
