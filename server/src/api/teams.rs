use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use samebits_model::api::{NewTeam, Page, Quota, Team, Usage};
use samebits_model::audit::{AuditAction, AuditEntry};
use samebits_model::ids::TeamId;
use utoipa_axum::routes;

use super::Routes;
use crate::app::App;
use crate::auth::{Admin, Caller, Reader};
use crate::error::{Error, Result};
use crate::extract::{Input, Path, Query};
use crate::paging::Paging;
use crate::{audit, deletion, quota, teams};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_team, list_teams))
        .routes(routes!(delete_team))
        .routes(routes!(set_quota))
        .routes(routes!(get_usage))
        .routes(routes!(list_audit_log))
}

/// Makes a team. It takes an admin of all teams.
#[utoipa::path(post, path = "/teams", tag = "access", request_body = NewTeam, responses((status = CREATED, body = Team)))]
async fn create_team(
    State(app): State<App>,
    Admin(caller): Admin,
    Input(NewTeam { name }): Input<NewTeam>,
) -> Result<(StatusCode, Json<Team>)> {
    caller.require_all_teams("make a team")?;
    // The name travels in headers and URLs.
    if !(1..=64).contains(&name.len())
        || !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'))
    {
        return Err(Error::invalid("name", "must be 1 to 64 lower-case letters, digits, `-` or `_`"));
    }
    let mut transaction = app.pool.begin().await?;
    let team = teams::create(&mut *transaction, &name)
        .await?
        .ok_or_else(|| Error::conflict(format!("there is already a team called {name}")))?;
    caller.actor().record(&mut transaction, team.id, AuditAction::CreatedTeam, &name).await?;
    transaction.commit().await?;
    Ok((StatusCode::CREATED, Json(team)))
}

/// Lists the token's teams by name.
#[utoipa::path(get, path = "/teams", tag = "access", params(Paging), responses((status = OK, body = Page<Team>)))]
async fn list_teams(
    State(app): State<App>,
    Reader(caller): Reader,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Team>>> {
    let teams = teams::list(&app.pool, &caller.teams, paging.after_name(), paging.rows()).await?;
    Ok(Json(paging.page(teams, |team| team.name.clone())))
}

/// Deletes a team with all that it has. It takes an admin of all teams.
#[utoipa::path(delete, path = "/teams/{id}", tag = "access", params(("id" = TeamId, Path)), responses((status = NO_CONTENT)))]
async fn delete_team(State(app): State<App>, Admin(caller): Admin, Path(id): Path<TeamId>) -> Result<StatusCode> {
    require_visible(&app, &caller, id).await?;
    caller.require_all_teams("delete a team")?;
    deletion::team(&app, id, caller.actor()).await.map(|()| StatusCode::NO_CONTENT)
}

/// Sets how much CPU time a team may use in a month. It takes an admin of all teams.
#[utoipa::path(
    put, path = "/teams/{id}/quota", tag = "access", params(("id" = TeamId, Path)),
    request_body = Quota, responses((status = NO_CONTENT))
)]
async fn set_quota(
    State(app): State<App>,
    Admin(caller): Admin,
    Path(id): Path<TeamId>,
    Input(wanted): Input<Quota>,
) -> Result<StatusCode> {
    require_visible(&app, &caller, id).await?;
    caller.require_all_teams("set a quota")?;
    quota::set(&app.pool, id, &wanted, caller.actor()).await.map(|()| StatusCode::NO_CONTENT)
}

/// The team's use of CPU time, and its quota.
#[utoipa::path(get, path = "/usage", tag = "access", responses((status = OK, body = Usage)))]
async fn get_usage(State(app): State<App>, Reader(caller): Reader) -> Result<Json<Usage>> {
    quota::usage(&app.pool, caller.team).await.map(Json)
}

/// Lists who changed or deleted what in the team, newest first.
#[utoipa::path(get, path = "/audit-log", tag = "access", params(Paging), responses((status = OK, body = Page<AuditEntry>)))]
async fn list_audit_log(
    State(app): State<App>,
    Admin(caller): Admin,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<AuditEntry>>> {
    audit::list(&app.pool, &caller, &paging).await.map(Json)
}

async fn require_visible(app: &App, caller: &Caller, team: TeamId) -> Result<()> {
    let found = sqlx::query!("select name from teams where id = $1", team.0).fetch_optional(&app.pool).await?;
    found.filter(|_| caller.teams.includes(team)).map(drop).ok_or_else(|| Error::not_found("team"))
}
