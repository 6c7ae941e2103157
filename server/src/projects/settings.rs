//! A project's settings, and the secret of its hook.

use samebits_model::audit::AuditAction;
use samebits_model::ids::ProjectId;
use samebits_model::project::{Hook, Settings};
use samebits_model::recipe::{Recipe, Syntax};
use serde_json::Value;
use sqlx::types::Json;
use sqlx::{Connection, PgConnection, PgExecutor};

use crate::app::App;
use crate::audit::Actor;
use crate::error::{Error, Result};
use crate::history::record;
use crate::signature;

pub async fn load(executor: impl PgExecutor<'_>, project: ProjectId) -> Result<Settings> {
    let settings =
        sqlx::query_scalar!(r#"select settings as "settings: Json<Settings>" from projects where id = $1"#, project.0);
    Ok(settings.fetch_optional(executor).await?.ok_or_else(|| Error::not_found("project"))?.0)
}

/// A new or changed schedule starts with a check at once.
pub async fn save(connection: &mut PgConnection, project: ProjectId, settings: &Settings, by: Actor<'_>) -> Result<()> {
    settings.check().map_err(|(field, message)| Error::invalid(field, message))?;
    if let Some(recipe) = &settings.recipe {
        let parsed = Recipe::parse(&serde_json::to_vec(recipe)?, Syntax::Json);
        parsed.map_err(|error| Error::invalid(&format!("recipe.{}", error.key.unwrap_or_default()), error.message))?;
    }
    let mut transaction = connection.begin().await?;
    let old = load(&mut *transaction, project).await?;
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
    if settings.default_ref() != old.default_ref() {
        record::follow_new_default(&mut transaction, project, &settings.default_ref()).await?;
    }
    if settings.trusted_ci != old.trusted_ci {
        sqlx::query!("delete from tokens where project_id = $1", project.0).execute(&mut *transaction).await?;
    }
    let changed = changed_keys(&serde_json::to_value(&old)?, &serde_json::to_value(settings)?);
    if !changed.is_empty() {
        by.record_in(&mut transaction, project, AuditAction::ChangedSettings, &changed.join(", ")).await?;
    }
    Ok(transaction.commit().await?)
}

/// Without their values, since a URL or a recipe may hold a password.
fn changed_keys(old: &Value, new: &Value) -> Vec<String> {
    let changed = new.as_object().into_iter().flatten().filter(|(key, value)| old[key] != **value);
    let describe = |(key, value): (&String, &Value)| match changed_keys(&old[key], value) {
        inner if inner.is_empty() || old[key].is_null() => vec![key.clone()],
        inner => inner.iter().map(|name| format!("{key}.{name}")).collect(),
    };
    changed.flat_map(describe).collect()
}

pub async fn renew_hook(app: &App, project: ProjectId, chosen: Option<String>, by: Actor<'_>) -> Result<Hook> {
    let mut transaction = app.pool.begin().await?;
    let hook = set_hook(app, &mut *transaction, project, chosen).await?;
    by.record_in(&mut transaction, project, AuditAction::RenewedHook, "a new secret").await?;
    transaction.commit().await?;
    Ok(hook)
}

pub async fn set_hook(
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
