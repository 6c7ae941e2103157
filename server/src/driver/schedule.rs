//! Checks projects again on their schedules, so that a toolchain's drift shows.

use samebits_model::ids::ProjectId;
use samebits_model::project::{Settings, Trigger, TriggerKind};
use samebits_model::recipe::Recipe;
use sqlx::types::Json;
use sqlx::{Connection, PgConnection};

use super::repo_recipe;
use super::start::{self, Submission};
use crate::app::App;
use crate::error::{Error, Result};

pub async fn start_due(app: &App) -> Result<()> {
    loop {
        let mut transaction = app.pool.begin().await?;
        let due = sqlx::query!(
            r#"select id, team_id, name, settings as "settings: Json<Settings>",
                      exists (select from checks where checks.team_id = projects.team_id and project_id = projects.id
                                                   and ended_at is null and trigger ->> 'kind' = 'schedule') as "is_busy!"
               from projects where next_scheduled_at < now() limit 1 for no key update skip locked"#
        );
        let Some(project) = due.fetch_optional(&mut *transaction).await? else { return Ok(()) };
        let seconds = project.settings.schedule.map(|every| every.0.as_secs_f64());
        sqlx::query!(
            "update projects set next_scheduled_at = now() + make_interval(secs => $2) where id = $1",
            project.id,
            seconds
        )
        .execute(&mut *transaction)
        .await?;

        let planned = plan(&mut transaction, project.id.into(), &project.name, &project.settings).await?;
        if let Some(submission) = planned.filter(|_| !project.is_busy) {
            let mut attempt = transaction.begin().await?;
            match start::start_in(app, &mut attempt, project.team_id.into(), &submission).await {
                Ok(_) => attempt.commit().await?,
                Err(trouble @ Error::Internal(_)) => return Err(trouble),
                Err(refusal) => tracing::warn!("the scheduled check of {} was refused: {refusal}", project.name),
            }
        }
        transaction.commit().await?;
    }
}

/// The default branch if there is a repository, else the stored recipe, else the recipe that was last submitted for it.
async fn plan(
    connection: &mut PgConnection,
    project: ProjectId,
    name: &str,
    settings: &Settings,
) -> Result<Option<Submission>> {
    let trigger = Trigger { kind: TriggerKind::Schedule, ..Trigger::default() };
    if let Some(repository) = &settings.repository {
        let trigger = Trigger { r#ref: Some(settings.default_ref()), ..trigger };
        return Ok(Some(repo_recipe::submission(name, repository, &settings.default_branch, trigger, "the schedule")?));
    }
    let latest = sqlx::query_scalar!(
        r#"select recipe as "recipe!: Json<Recipe>" from checks
           where project_id = $1 and recipe_lookup is null and coalesce(trigger ->> 'ref', $2) = $2 order by id desc limit 1"#,
        project.0,
        settings.default_ref()
    );
    let latest = latest.fetch_optional(connection).await?.map(|Json(recipe)| {
        // Given files are of one commit, unless they are a package's.
        if recipe.package.is_some() { recipe } else { Recipe { against: None, ..recipe } }
    });
    let recipe =
        settings.recipe.clone().filter(|recipe| recipe.source.is_some() || recipe.package.is_some()).or(latest);
    Ok(recipe.map(|recipe| Submission {
        trigger,
        ..Submission::new(Recipe { name: name.into(), ..recipe }, "the schedule")
    }))
}
