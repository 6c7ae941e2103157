//! A project's secrets. They can be set and removed, but no route reads one back.

use samebits_model::audit::AuditAction;
use samebits_model::factor::Factor;
use samebits_model::ids::{ProjectId, TaskId};
use samebits_model::project::{FORGE_TOKEN, SOURCE_TOKEN, SecretName};
use samebits_model::recipe::{Variables, pinning_variable};
use sqlx::{PgExecutor, PgPool};

use crate::app::App;
use crate::audit::Actor;
use crate::error::{Error, Result};

const MOST: usize = 64;
/// A shorter one would be found, and masked, all over an innocent log.
const VALUE_BYTES: std::ops::RangeInclusive<usize> = 8..=16_384;

pub async fn set(app: &App, project: ProjectId, name: &str, value: &str, by: Actor<'_>) -> Result<()> {
    let is_variable = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !name.starts_with(|c: char| c.is_ascii_digit());
    if !is_variable || !(1..=100).contains(&name.len()) {
        return Err(Error::invalid("name", "must be a variable's name, such as NPM_TOKEN"));
    }
    if Factor::all().any(|factor| pinning_variable(&[(name.into(), String::new())].into(), factor).is_some()) {
        return Err(Error::invalid("name", "this variable belongs to a factor; set it in the recipe's [env]"));
    }
    // A value that was read from a file often ends with a line break, which no token has.
    let value = value.trim_end_matches(['\r', '\n']);
    if !VALUE_BYTES.contains(&value.len()) || value.contains('\0') {
        return Err(Error::invalid(
            "value",
            format!("must be {} to {} bytes, with no NUL", VALUE_BYTES.start(), VALUE_BYTES.end()),
        ));
    }
    if names(&app.pool, project).await?.iter().filter(|known| known.name != name).count() >= MOST {
        return Err(Error::conflict(format!("a project may have {MOST} secrets")));
    }
    let mut transaction = app.pool.begin().await?;
    sqlx::query!(
        "insert into secrets (project_id, name, sealed_value) values ($1, $2, $3)
         on conflict (project_id, name) do update set sealed_value = excluded.sealed_value, updated_at = now()",
        project.0,
        name,
        app.vault.seal(&owner(project, name), value)?
    )
    .execute(&mut *transaction)
    .await?;
    by.record_in(&mut transaction, project, AuditAction::SetSecret, name).await?;
    Ok(transaction.commit().await?)
}

pub async fn remove(pool: &PgPool, project: ProjectId, name: &str, by: Actor<'_>) -> Result<()> {
    let mut transaction = pool.begin().await?;
    let removed = sqlx::query!("delete from secrets where project_id = $1 and name = $2", project.0, name);
    if removed.execute(&mut *transaction).await?.rows_affected() == 0 {
        return Err(Error::not_found("secret"));
    }
    by.record_in(&mut transaction, project, AuditAction::RemovedSecret, name).await?;
    Ok(transaction.commit().await?)
}

pub async fn names(executor: impl PgExecutor<'_>, project: ProjectId) -> Result<Vec<SecretName>> {
    let names = sqlx::query_as!(
        SecretName,
        "select name, updated_at from secrets where project_id = $1 order by name",
        project.0
    );
    Ok(names.fetch_all(executor).await?)
}

/// What a task's worker gets: nothing for a fork's pull request, and never the forge's token.
pub async fn for_task(app: &App, task: TaskId) -> Result<Variables> {
    let rows = sqlx::query!(
        "select secrets.project_id, name, sealed_value
         from tasks join checks on checks.id = check_id join secrets on secrets.project_id = coalesce(checks.project_id, studied_project_id)
         where tasks.id = $1 and name <> $2 and (trigger -> 'from_fork')::boolean is not true
           -- A package's publisher chooses where its source lies.
           and not (name = $3 and recipe ? 'package' and (recipe -> 'source' ?| '{git,url}') is not true)",
        task.0,
        FORGE_TOKEN,
        SOURCE_TOKEN
    );
    let opened = rows.fetch_all(&app.pool).await?.into_iter().map(|row| {
        let value = app.vault.open(&owner(row.project_id.into(), &row.name), &row.sealed_value)?;
        Ok((row.name, value))
    });
    opened.collect()
}

pub async fn forge_token(app: &App, project: ProjectId) -> Result<Option<String>> {
    let sealed = sqlx::query_scalar!(
        "select sealed_value from secrets where project_id = $1 and name = $2",
        project.0,
        FORGE_TOKEN
    );
    Ok(sealed
        .fetch_optional(&app.pool)
        .await?
        .map(|sealed| app.vault.open(&owner(project, FORGE_TOKEN), &sealed))
        .transpose()?)
}

fn owner(project: ProjectId, name: &str) -> String {
    format!("secret/{project}/{name}")
}
