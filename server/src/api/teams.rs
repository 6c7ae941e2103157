use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use samebits_model::api::{NewTeam, Page, Team};
use utoipa_axum::routes;

use super::Routes;
use crate::app::App;
use crate::auth::{Admin, Reader};
use crate::error::{Error, Result};
use crate::extract::{Input, Query};
use crate::paging::Paging;
use crate::teams;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(create_team, list_teams))
}

/// Makes a team. It takes an admin of all teams.
#[utoipa::path(post, path = "/teams", tag = "access", request_body = NewTeam, responses((status = CREATED, body = Team)))]
async fn create_team(
    State(app): State<App>,
    Admin(caller): Admin,
    Input(NewTeam { name }): Input<NewTeam>,
) -> Result<(StatusCode, Json<Team>)> {
    if caller.teams.ids().is_some() {
        return Err(Error::forbidden("only an admin of all teams can make a team"));
    }
    // The name travels in headers and URLs.
    if !(1..=64).contains(&name.len())
        || !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'))
    {
        return Err(Error::invalid("name", "must be 1 to 64 lower-case letters, digits, `-` or `_`"));
    }
    let team = teams::create(&app.pool, &name)
        .await?
        .ok_or_else(|| Error::conflict(format!("there is already a team called {name}")))?;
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
