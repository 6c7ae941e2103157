//! Issues, lists and revokes tokens. An admin reaches only tokens whose teams are all its own.

use std::time::Duration;

use samebits_model::api::{IssuedToken, NewToken, Page, Role, SignInLink, Token};
use samebits_model::audit::AuditAction;
use samebits_model::ids::TokenId;
use samebits_model::recipe::check_name;
use sqlx::{PgConnection, PgExecutor, PgPool};
use strum::Display;

use super::ci::CiJob;
use super::{Caller, Teams, hash, new_secret, sessions, unauthorized};
use crate::app::App;
use crate::error::{Error, Result};
use crate::paging::Paging;
use crate::teams;

pub const PREFIX: &str = "sbt_";
const LONGEST_LIFE: Duration = Duration::from_hours(3650 * 24);

/// The columns of a new token.
pub struct TokenRow<'a> {
    pub name: &'a str,
    pub role: Role,
    pub teams: Teams,
    pub kind: TokenKind,
    pub life: Option<Duration>,
    pub team_roles: Option<Vec<String>>,
    pub ci_job: Option<CiJob>,
}

#[derive(Display)]
#[strum(serialize_all = "kebab-case")]
pub enum TokenKind {
    Issued,
    SignIn,
    Ci,
}

pub async fn find(app: &App, secret: &str) -> Result<TokenId> {
    let id = sqlx::query_scalar!(
        "select id from tokens where secret_hash = $1 and revoked_at is null and (expires_at > now()) is not false",
        hash(secret)
    );
    id.fetch_optional(&app.pool).await?.map(TokenId).ok_or_else(unknown)
}

pub(super) fn unknown() -> Error {
    unauthorized("this token is unknown, revoked or expired")
}

pub async fn issue(pool: &PgPool, issuer: &Caller, wanted: &NewToken) -> Result<IssuedToken> {
    check_name(&wanted.name).map_err(|message| Error::invalid("name", message))?;
    let mut named = Vec::new();
    for name in wanted.team.iter().chain(&wanted.teams) {
        let unknown = || Error::invalid("team", format!("you have no team called {name:?}"));
        named.push(teams::find(pool, &issuer.teams, name).await?.ok_or_else(unknown)?.0);
    }
    let teams = match (wanted.all_teams, named.is_empty()) {
        (true, _) if issuer.teams.ids().is_some() => {
            return Err(Error::forbidden("only an admin of all teams can issue a token for all teams"));
        }
        (true, false) => return Err(Error::invalid("all_teams", "cannot go with named teams")),
        (true, true) => Teams(None),
        (false, true) => Teams(Some(vec![issuer.team.0])),
        (false, false) => Teams(Some(named)),
    };
    if wanted.expires_in.is_some_and(|life| life.0.is_zero() || life.0 > LONGEST_LIFE) {
        return Err(Error::invalid("expires_in", "must be from 1s to 3650d"));
    }
    let (token, mut transaction) = (new_secret(PREFIX), pool.begin().await?);
    let new =
        TokenRow { life: wanted.expires_in.map(|life| life.0), ..TokenRow::new(&wanted.name, wanted.role, teams) };
    let id = new.store(&mut *transaction, &token).await?;
    let subject = format!("{} ({}, {id})", wanted.name, wanted.role);
    issuer.actor().record_for(&mut transaction, new.teams.ids(), AuditAction::IssuedToken, &subject).await?;
    transaction.commit().await?;
    Ok(IssuedToken { details: get(pool, issuer, id).await?, token })
}

impl<'a> TokenRow<'a> {
    pub fn new(name: &'a str, role: Role, teams: Teams) -> Self {
        Self { name, role, teams, kind: TokenKind::Issued, life: None, team_roles: None, ci_job: None }
    }

    /// Storing a secret again changes nothing, and never brings a revoked one back.
    pub async fn store(&self, executor: impl PgExecutor<'_>, secret: &str) -> Result<TokenId> {
        let id = TokenId::generate();
        sqlx::query!(
            "insert into tokens (id, name, role, secret_hash, team_ids, kind, expires_at, team_roles, project_id, ref)
             values ($1, $2, $3, $4, $5, $6, now() + make_interval(secs => $7), $8, $9, $10) on conflict do nothing",
            id.0,
            self.name,
            self.role.to_string(),
            hash(secret),
            self.teams.ids(),
            self.kind.to_string(),
            self.life.map(|life| life.as_secs_f64()),
            self.team_roles.as_deref(),
            self.ci_job.as_ref().map(|job| job.project.0),
            self.ci_job.as_ref().and_then(|job| job.full_ref.as_deref())
        )
        .execute(executor)
        .await?;
        Ok(id)
    }
}

/// A link that signs a browser in as the holder of another token.
pub async fn issue_link(app: &App, admin: &Caller, id: TokenId) -> Result<(Token, SignInLink)> {
    let token = get(&app.pool, admin, id).await?;
    record(&mut *app.pool.acquire().await?, admin, AuditAction::IssuedSignInLink, &token).await?;
    Ok((token, sessions::issue_link(app, id).await?))
}

pub async fn get(pool: &PgPool, admin: &Caller, id: TokenId) -> Result<Token> {
    select(pool, admin, Some(id), &Paging::default()).await?.pop().ok_or_else(|| Error::not_found("token"))
}

pub async fn list(pool: &PgPool, admin: &Caller, paging: &Paging) -> Result<Page<Token>> {
    Ok(paging.page(select(pool, admin, None, paging).await?, |token| token.id.to_string()))
}

pub async fn revoke(pool: &PgPool, admin: &Caller, id: TokenId) -> Result<()> {
    let (token, mut transaction) = (get(pool, admin, id).await?, pool.begin().await?);
    let revoked = sqlx::query!("update tokens set revoked_at = now() where id = $1 and revoked_at is null", id.0);
    if revoked.execute(&mut *transaction).await?.rows_affected() > 0 {
        record(&mut transaction, admin, AuditAction::RevokedToken, &token).await?;
    }
    Ok(transaction.commit().await?)
}

async fn record(transaction: &mut PgConnection, admin: &Caller, action: AuditAction, token: &Token) -> Result<()> {
    let teams = sqlx::query_scalar!("select team_ids from tokens where id = $1", token.id.0);
    let (teams, subject) =
        (teams.fetch_one(&mut *transaction).await?, format!("{} ({}, {})", token.name, token.role, token.id));
    admin.actor().record_for(transaction, teams.as_deref(), action, &subject).await
}

async fn select(pool: &PgPool, admin: &Caller, only: Option<TokenId>, paging: &Paging) -> Result<Vec<Token>> {
    let rows = sqlx::query!(
        r#"select id, name, role, created_at, revoked_at, expires_at, team_ids is null as "all_teams!",
                  array(select name from teams where id = any(team_ids) order by name) as "teams!"
           from tokens where ($1::uuid[] is null or team_ids <@ $1) and ($2::uuid is null or id = $2) and id < $3 and kind <> 'ci'
           order by id desc limit $4"#,
        admin.teams.ids(),
        only.map(|token| token.0),
        paging.before_id()?,
        paging.rows()
    );
    let tokens = rows.fetch_all(pool).await?.into_iter().map(|row| {
        Ok(Token {
            id: row.id.into(),
            name: row.name,
            role: row.role.parse()?,
            teams: row.teams,
            all_teams: row.all_teams,
            created_at: row.created_at,
            revoked_at: row.revoked_at,
            expires_at: row.expires_at,
        })
    });
    tokens.collect()
}
