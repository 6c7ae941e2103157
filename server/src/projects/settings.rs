//! A project's settings, and the secret of its hook.

use samebits_model::ids::ProjectId;
use samebits_model::project::{Hook, Settings};
use samebits_model::recipe::{Recipe, Syntax};
use sqlx::types::Json;
use sqlx::{Connection, PgConnection, PgExecutor};

use crate::app::App;
use crate::error::{Error, Result};
use crate::history::record;
use crate::signature;

pub async fn load(executor: impl PgExecutor<'_>, project: ProjectId) -> Result<Settings> {
    let settings =
        sqlx::query_scalar!(r#"select settings as "settings: Json<Settings>" from projects where id = $1"#, project.0);
    Ok(settings.fetch_optional(executor).await?.ok_or_else(|| Error::not_found("project"))?.0)
}

/// A new or changed schedule starts with a check at once.
pub async fn save(connection: &mut PgConnection, project: ProjectId, settings: &Settings) -> Result<()> {
    settings.check().map_err(|(field, message)| Error::invalid(field, message))?;
    if let Some(recipe) = &settings.recipe {
        let parsed = Recipe::parse(&serde_json::to_vec(recipe)?, Syntax::Json);
        parsed.map_err(|error| Error::invalid(&format!("recipe.{}", error.key.unwrap_or_default()), error.message))?;
    }
    let mut transaction = connection.begin().await?;
    let old_default = load(&mut *transaction, project).await?.default_ref();
    sqlx::query!(
        "update projects set settings = $2, next_scheduled_at = case
             when not $3 then null when settings -> 'schedule' = $2::jsonb -> 'schedule' then next_scheduled_at else now() end
         where id = $1",
        project.0,
        Json(settings) as _,
        settings.schedule.is_some()
    )
    .execute(&mut *transaction)
    .await?;
    if settings.default_ref() != old_default {
        record::follow_new_default(&mut transaction, project, &settings.default_ref()).await?;
    }
    Ok(transaction.commit().await?)
}

pub async fn renew_hook(
    app: &App,
    executor: impl PgExecutor<'_>,
    project: ProjectId,
    chosen: Option<String>,
) -> Result<Hook> {
    let secret = chosen.unwrap_or_else(signature::new_standard_secret);
    if !(16..=256).contains(&secret.len()) {
        return Err(Error::invalid("secret", "must be 16 to 256 bytes"));
    }
    let sealed = app.vault.seal(&hook_owner(project), &secret)?;
    sqlx::query!("update projects set sealed_hook_secret = $2 where id = $1", project.0, sealed)
        .execute(executor)
        .await?;
    Ok(Hook { url: hook_url(app, project), secret })
}

pub fn hook_url(app: &App, project: ProjectId) -> String {
    app.link(&format!("/hooks/{project}"))
}

pub async fn hook_secret(app: &App, project: ProjectId) -> Result<Option<String>> {
    let sealed = sqlx::query_scalar!("select sealed_hook_secret from projects where id = $1", project.0)
        .fetch_optional(&app.pool)
        .await?;
    Ok(sealed.flatten().map(|sealed| app.vault.open(&hook_owner(project), &sealed)).transpose()?)
}

fn hook_owner(project: ProjectId) -> String {
    format!("hook/{project}")
}
