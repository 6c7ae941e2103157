//! Extractors for the project that a route's `{id}` names. They refuse before any of the body is read.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use samebits_model::ids::{ProjectId, TeamId};
use serde::Deserialize;

use crate::app::App;
use crate::auth::{Admin, Caller, Reader};
use crate::error::{Error, Result};
use crate::extract::Path;

/// A project that the caller may see.
pub struct Access {
    pub id: ProjectId,
    pub team: TeamId,
    pub caller: Caller,
}

pub struct Readable(pub Access);

/// By an admin.
pub struct Managed(pub Access);

#[derive(Deserialize)]
struct ProjectPath {
    id: ProjectId,
}

impl Access {
    async fn of(caller: Caller, parts: &mut Parts, app: &App) -> Result<Self> {
        let Path(ProjectPath { id }) = Path::from_request_parts(parts, app).await?;
        Ok(Self { id, team: super::team_of(&app.pool, &caller, id).await?, caller })
    }
}

impl FromRequestParts<App> for Readable {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        Access::of(Reader::from_request_parts(parts, app).await?.0, parts, app).await.map(Self)
    }
}

impl FromRequestParts<App> for Managed {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        Access::of(Admin::from_request_parts(parts, app).await?.0, parts, app).await.map(Self)
    }
}
