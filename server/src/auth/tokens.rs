//! Issues, lists and revokes tokens. An admin reaches only tokens whose teams are all its own.

use samebits_model::api::{IssuedToken, NewToken, Page, Role, Token};
use samebits_model::ids::TokenId;
use samebits_model::recipe::check_name;
use sqlx::PgPool;

use super::{Caller, Teams, hash, new_secret, unauthorized};
use crate::app::App;
use crate::error::{Error, Result};
use crate::paging::Paging;
use crate::teams;

pub const PREFIX: &str = "sbt_";

pub async fn find(app: &App, secret: &str) -> Result<TokenId> {
    let id = sqlx::query_scalar!("select id from tokens where secret_hash = $1 and revoked_at is null", hash(secret));
    id.fetch_optional(&app.pool).await?.map(TokenId).ok_or_else(unknown)
}

pub(super) fn unknown() -> Error {
    unauthorized("this token is unknown or revoked")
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
    let token = new_secret(PREFIX);
    let id = store(pool, &wanted.name, wanted.role, &teams, &token).await?;
    Ok(IssuedToken { details: get(pool, issuer, id).await?, token })
}

/// Storing a secret again changes nothing, and never brings a revoked one back.
pub async fn store(pool: &PgPool, name: &str, role: Role, teams: &Teams, secret: &str) -> Result<TokenId> {
    let id = TokenId::generate();
    sqlx::query!(
        "insert into tokens (id, name, role, secret_hash, team_ids) values ($1, $2, $3, $4, $5) on conflict do nothing",
        id.0,
        name,
        role.to_string(),
        hash(secret),
        teams.ids()
    )
    .execute(pool)
    .await?;
    Ok(id)
}

pub async fn get(pool: &PgPool, admin: &Caller, id: TokenId) -> Result<Token> {
    select(pool, admin, Some(id), &Paging::default()).await?.pop().ok_or_else(|| Error::not_found("token"))
}

pub async fn list(pool: &PgPool, admin: &Caller, paging: &Paging) -> Result<Page<Token>> {
    Ok(paging.page(select(pool, admin, None, paging).await?, |token| token.id.to_string()))
}

pub async fn revoke(pool: &PgPool, admin: &Caller, id: TokenId) -> Result<()> {
    get(pool, admin, id).await?;
    sqlx::query!("update tokens set revoked_at = now() where id = $1 and revoked_at is null", id.0)
        .execute(pool)
        .await?;
    Ok(())
}

async fn select(pool: &PgPool, admin: &Caller, only: Option<TokenId>, paging: &Paging) -> Result<Vec<Token>> {
    let rows = sqlx::query!(
        r#"select id, name, role, created_at, revoked_at, team_ids is null as "all_teams!",
                  array(select name from teams where id = any(team_ids) order by name) as "teams!"
           from tokens where ($1::uuid[] is null or team_ids <@ $1) and ($2::uuid is null or id = $2) and id < $3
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
        })
    });
    tokens.collect()
}
