//! Exchanges the identity token of a CI job for a token of ours, which serves one project for a few hours.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::http::{Method, StatusCode};
use chrono::Utc;
use openidconnect::core::{CoreIdTokenVerifier, CoreJsonWebKeySet};
use openidconnect::{ClientId, IssuerUrl, Nonce};
use samebits_model::api::{CiToken, Role};
use samebits_model::ids::ProjectId;
use samebits_model::project::Settings;
use samebits_model::recipe::check_name;
use serde::Deserialize;
use sqlx::PgPool;
use sqlx::types::Json;
use url::Url;

use super::tokens::{PREFIX, TokenKind, TokenRow};
use super::{Teams, id_token, new_secret, unauthorized};
use crate::app::App;
use crate::driver::start::Submission;
use crate::error::{Error, Result};
use crate::notify::outbound::read_json;

/// The longest that a job on GitHub's own runners may take.
const LIFE: Duration = Duration::from_hours(6);
/// The route is open, so it must not make us call an issuer for every request.
const KEYS_LIFE: Duration = Duration::from_mins(1);
/// GitHub's names, then GitLab's.
const REPOSITORY_CLAIMS: [&str; 4] = ["repository", "repository_id", "project_path", "project_id"];
/// GitLab's name, then GitHub's. GitLab's own `ref` is the short name.
const REF_CLAIMS: [&str; 2] = ["ref_path", "ref"];
/// All that `samebits submit` and `attest` call.
const ROUTES: [(Method, &str); 6] = [
    (Method::GET, "/api/v1/uploads/{sha256}"),
    (Method::PUT, "/api/v1/uploads/{sha256}"),
    (Method::POST, "/api/v1/checks"),
    (Method::GET, "/api/v1/checks/{id}"),
    (Method::GET, "/api/v1/checks/{id}/attestation"),
    (Method::POST, "/api/v1/checks/{id}/cancel"),
];

/// What a job's token is for.
pub struct CiJob {
    pub project: ProjectId,
    pub full_ref: Option<String>,
}

/// By issuer.
#[derive(Default)]
pub struct IssuerKeys(Mutex<HashMap<String, FetchedKeys>>);

/// When they were fetched, and the keys or the error.
type FetchedKeys = (Instant, Result<CoreJsonWebKeySet, String>);

/// GitHub's document lacks keys that a provider for people must have, so only this one is read.
#[derive(Deserialize)]
struct Discovery {
    jwks_uri: Url,
}

pub async fn exchange(app: &App, project: ProjectId, identity: &str) -> Result<CiToken> {
    let row = sqlx::query!(
        r#"select team_id, settings as "settings: Json<Settings>" from projects where id = $1"#,
        project.0
    );
    let trust = row.fetch_optional(&app.pool).await?.and_then(|row| Some((row.team_id, row.settings.0.trusted_ci?)));
    let (team, trusted) =
        trust.ok_or_else(|| unauthorized("no project with this id has `trusted_ci` in its settings"))?;
    let issuer = trusted.issuer.trim_end_matches('/');
    let keys = app.issuer_keys.of(app, issuer).await.map_err(|error| {
        Error::new(StatusCode::BAD_GATEWAY, format!("cannot get the keys of the project's issuer: {error}"))
    })?;
    let issuer = IssuerUrl::new(issuer.into()).map_err(anyhow::Error::from)?;
    let verifier = CoreIdTokenVerifier::new_public_client(ClientId::new(app.link("")), issuer, keys);
    let claims = id_token::verify(identity, &verifier, |_: Option<&Nonce>| Ok(()))?;

    let names: Vec<_> = REPOSITORY_CLAIMS.iter().flat_map(|claim| claims.additional_claims().texts(claim)).collect();
    if !names.iter().any(|name| name.eq_ignore_ascii_case(&trusted.repository)) {
        return Err(unauthorized(&format!(
            "the project does not trust the repository {}",
            names.first().unwrap_or(&"of this job")
        )));
    }
    let name = Some(format!("CI of {}", names[0])).filter(|name| check_name(name).is_ok()).unwrap_or("CI".into());
    let row = TokenRow::new(&name, Role::Submit, Teams(Some(vec![team])));
    let full_ref = REF_CLAIMS.iter().find_map(|claim| claims.additional_claims().texts(claim).first().copied());
    let (job, token) = (CiJob { project, full_ref: full_ref.map(String::from) }, new_secret(PREFIX));
    TokenRow { kind: TokenKind::Ci, life: Some(LIFE), ci_job: Some(job), ..row }.store(&app.pool, &token).await?;
    Ok(CiToken { token, expires_at: Utc::now() + LIFE })
}

pub fn refuse_other_routes(method: &Method, route: &str) -> Result<()> {
    if ROUTES.contains(&(method.clone(), route)) {
        return Ok(());
    }
    Err(Error::forbidden("a CI job's token can only submit, follow, cancel and attest the checks of its project"))
}

impl CiJob {
    /// Refuses another project's recipe. The check gets the job's own branch, or a job on any could rewrite the history of `main`.
    pub async fn confine(&self, pool: &PgPool, submission: &mut Submission) -> Result<()> {
        let own =
            sqlx::query_scalar!("select name from projects where id = $1", self.project.0).fetch_one(pool).await?;
        if own != submission.recipe.name {
            return Err(Error::forbidden(format!(
                "this token is for the project {own}, so the recipe's `name` must be that"
            )));
        }
        if !submission.trigger.is_pull_request() {
            submission.trigger.r#ref.clone_from(&self.full_ref);
        }
        Ok(())
    }
}

impl IssuerKeys {
    async fn of(&self, app: &App, issuer: &str) -> Result<CoreJsonWebKeySet, String> {
        let known = || {
            let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            known.retain(|_, (fetched_at, _)| fetched_at.elapsed() < KEYS_LIFE);
            known
        };
        if let Some((_, keys)) = known().get(issuer) {
            return keys.clone();
        }
        let keys = fetch_keys(app, issuer).await.map_err(|error| format!("{error:#}"));
        known().insert(issuer.into(), (Instant::now(), keys.clone()));
        keys
    }
}

async fn fetch_keys(app: &App, issuer: &str) -> anyhow::Result<CoreJsonWebKeySet> {
    let get = async |url: Url| anyhow::Ok(app.outbound.request(Method::GET, &url)?.send().await?.error_for_status()?);
    let discovery: Discovery =
        read_json(&mut get(format!("{issuer}/.well-known/openid-configuration").parse()?).await?).await?;
    read_json(&mut get(discovery.jwks_uri).await?).await
}
