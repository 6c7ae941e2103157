//! A project is a named recipe with a history.

pub mod access;
pub mod branches;
pub mod list;
pub mod secrets;
pub mod settings;
pub mod waivers;

use samebits_model::audit::AuditAction;
use samebits_model::ids::{ProjectId, TeamId};
use samebits_model::project::{CreatedProject, NewProject};
use samebits_model::recipe::check_name;
use sqlx::{PgConnection, PgPool};

use crate::app::App;
use crate::auth::Caller;
use crate::error::{Error, Result};

/// Makes a project, with a hook for its forge.
pub async fn connect(app: &App, admin: &Caller, wanted: &NewProject) -> Result<CreatedProject> {
    let team = admin.team;
    check_name(&wanted.name).map_err(|message| Error::invalid("name", message))?;
    let mut transaction = app.pool.begin().await?;
    let taken = || Error::conflict("there is already a project of this name; change its settings instead");
    let id = create(&mut transaction, team, &wanted.name).await?.ok_or_else(taken)?;
    admin.actor().record_in(&mut transaction, id, AuditAction::CreatedProject, &id.to_string()).await?;
    settings::save(&mut transaction, id, &wanted.settings, admin.actor()).await?;
    let hook = settings::set_hook(app, &mut *transaction, id, None).await?;
    transaction.commit().await?;
    Ok(CreatedProject { project: list::get(&app.pool, team, id).await?.project, hook })
}

/// `None` if the name is taken.
async fn create(connection: &mut PgConnection, team: TeamId, name: &str) -> Result<Option<ProjectId>> {
    let id = sqlx::query_scalar!(
        "insert into projects (id, team_id, name) values ($1, $2, $3) on conflict do nothing returning id",
        ProjectId::generate().0,
        team.0,
        name
    );
    Ok(id.fetch_optional(connection).await?.map(ProjectId))
}

pub async fn find_or_create(connection: &mut PgConnection, team: TeamId, name: &str) -> Result<ProjectId> {
    create(connection, team, name).await?;
    let id = sqlx::query_scalar!("select id from projects where team_id = $1 and name = $2", team.0, name);
    Ok(id.fetch_one(connection).await?.into())
}

/// The project's team, if the caller may see it.
pub async fn team_of(pool: &PgPool, caller: &Caller, project: ProjectId) -> Result<TeamId> {
    let team =
        sqlx::query_scalar!("select team_id from projects where id = $1", project.0).fetch_optional(pool).await?;
    team.map(TeamId).filter(|team| caller.sees(*team)).ok_or_else(|| Error::not_found("project"))
}
