//! Who is calling, and what they may do. A handler states the role that it needs by the extractor that it takes.

pub mod ci;
mod id_token;
pub mod oidc;
pub mod rate;
pub mod sessions;
pub mod token_file;
pub mod tokens;

use axum::extract::{FromRequestParts, MatchedPath};
use axum::http::StatusCode;
use axum::http::request::Parts;
use samebits_model::api::{DEFAULT_TEAM, Role, TEAM_HEADER};
use samebits_model::digest::Digest;
use samebits_model::ids::{TeamId, TokenId};
use serde::Deserialize;
use uuid::Uuid;

use self::ci::CiJob;
use crate::app::App;
use crate::audit::Actor;
use crate::error::{Error, Result};
use crate::extract::{Query, header};

pub struct Caller {
    pub token: TokenId,
    pub name: String,
    /// In `team`.
    pub role: Role,
    /// Those in which the caller has the role that the route needs.
    pub teams: Teams,
    /// The team that lists and new things belong to.
    pub team: TeamId,
    names_team: bool,
    pub ci_job: Option<CiJob>,
}

/// The teams of a token; `None` for all.
pub struct Teams(pub Option<Vec<Uuid>>);

#[derive(Deserialize)]
struct TeamChoice {
    team: Option<String>,
}

impl Caller {
    /// A link to any of the token's teams works, unless the request names one team.
    pub fn sees(&self, team: TeamId) -> bool {
        if self.names_team { team == self.team } else { self.teams.includes(team) }
    }

    pub fn actor(&self) -> Actor<'_> {
        Actor { name: &self.name, token: self.token }
    }

    async fn with_role(parts: &mut Parts, app: &App, needed: Role) -> Result<Self> {
        let (secret_hash, session) =
            match header(&parts.headers, "authorization").and_then(|value| value.split_once(' ')) {
                Some((scheme, secret)) if scheme.eq_ignore_ascii_case("bearer") => (Some(hash(secret)), None),
                _ => (None, Some(sessions::token_of(app, parts).await?.0)),
            };
        let Query(choice) = Query::<TeamChoice>::from_request_parts(parts, app).await?;
        let named = choice.team.as_deref().or(header(&parts.headers, TEAM_HEADER));
        // One statement, since every request of every worker begins with it.
        let row = sqlx::query!(
            "select id, name, role, team_ids, team_roles, project_id, ref, (select id from teams where name = $3) as named_team
             from tokens where (secret_hash = $1 or id = $2) and revoked_at is null and (expires_at > now()) is not false",
            secret_hash,
            session,
            named.unwrap_or(DEFAULT_TEAM)
        );
        let row = row.fetch_optional(&app.pool).await?.ok_or_else(tokens::unknown)?;
        let (token, role, teams): (_, Role, _) = (TokenId(row.id), row.role.parse()?, Teams(row.team_ids));
        app.rate_limiter.admit(token, role, app.config.requests_per_minute)?;
        require(role, needed)?;
        if row.project_id.is_some() {
            ci::refuse_other_routes(&parts.method, parts.extensions.get().map_or("", MatchedPath::as_str))?;
        }

        let team = match (named, teams.ids()) {
            (None, Some([first, ..])) => TeamId(*first),
            _ => row
                .named_team
                .map(TeamId)
                .filter(|team| teams.includes(*team))
                .ok_or_else(|| Error::not_found("team"))?,
        };
        let ci_job = row.project_id.map(|project| CiJob { project: project.into(), full_ref: row.r#ref });
        let caller = Self { token, name: row.name, role, teams, team, names_team: named.is_some(), ci_job };
        match row.team_roles {
            Some(roles) => caller.with_team_roles(&roles, needed),
            None => Ok(caller),
        }
    }

    pub fn require_all_teams(&self, action: &str) -> Result<()> {
        match self.teams.ids() {
            Some(_) => Err(Error::forbidden(format!("only an admin of all teams can {action}"))),
            None => Ok(()),
        }
    }

    /// For a person, whose role may differ from team to team.
    fn with_team_roles(mut self, roles: &[String], needed: Role) -> Result<Self> {
        let mut sufficient = Vec::new();
        for (team, role) in self.teams.0.into_iter().flatten().zip(roles) {
            let role: Role = role.parse()?;
            if team == self.team.0 {
                self.role = role;
            }
            if role.includes(needed) {
                sufficient.push(team);
            }
        }
        require(self.role, needed)?;
        Ok(Self { teams: Teams(Some(sufficient)), ..self })
    }
}

fn require(role: Role, needed: Role) -> Result<()> {
    if role.includes(needed) {
        return Ok(());
    }
    Err(Error::forbidden(format!("this needs a token with the role {needed}, and yours has {role}")))
}

impl Teams {
    pub fn ids(&self) -> Option<&[Uuid]> {
        self.0.as_deref()
    }

    pub fn includes(&self, team: TeamId) -> bool {
        self.ids().is_none_or(|ids| ids.contains(&team.0))
    }
}

macro_rules! callers {
    ($($name:ident needs $role:ident),*) => {$(
        pub struct $name(pub Caller);

        impl FromRequestParts<App> for $name {
            type Rejection = Error;

            async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
                Caller::with_role(parts, app, Role::$role).await.map(Self)
            }
        }
    )*};
}

callers!(Admin needs Admin, Submitter needs Submit, Reader needs Read, WorkerCaller needs Worker);

/// 256 random bits. A fast hash is enough to store something so hard to guess.
pub fn new_secret(prefix: &str) -> String {
    format!("{prefix}{}", hex::encode(random_bytes::<32>()))
}

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system gives no random bytes");
    bytes
}

fn hash(secret: &str) -> String {
    Digest::of(secret.trim()).to_string()
}

fn unauthorized(detail: &str) -> Error {
    Error::new(StatusCode::UNAUTHORIZED, detail)
}
