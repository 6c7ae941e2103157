//! Deletes checks, projects, uploads and teams, with the blobs that nothing else uses.
//!
//! A project or a team goes check by check, so no lock is held for long, and a request that breaks off can be sent again.

use std::time::Duration;

use samebits_model::api::DEFAULT_TEAM;
use samebits_model::audit::AuditAction;
use samebits_model::digest::Digest;
use samebits_model::ids::{ProjectId, TeamId};
use samebits_model::report::State;
use sqlx::PgConnection;
use uuid::Uuid;

use crate::app::App;
use crate::audit::Actor;
use crate::blobs::removal;
use crate::checks::Check;
use crate::error::{Error, Result};
use crate::{driver, teams, verifications};

const BATCH: i64 = 100;
const STATUS_PAUSE: Duration = Duration::from_millis(200);
const STATUS_PAUSES: u32 = 25;

pub async fn check(app: &App, check: Check, by: Actor<'_>) -> Result<()> {
    let mut transaction = app.pool.begin().await?;
    let project = sqlx::query_scalar!(
        "select name from checks join projects on projects.id = coalesce(project_id, studied_project_id) where checks.id = $1",
        check.id.0
    );
    let project = project.fetch_optional(&mut *transaction).await?;
    if !delete_check(app, &mut transaction, check).await? {
        return Err(Error::not_found("check"));
    }
    let subject = format!("{}: {}", project.as_deref().unwrap_or("A comparison"), check.id);
    by.record(&mut transaction, check.team, AuditAction::DeletedCheck, &subject).await?;
    transaction.commit().await?;
    removal::drop_released(&app.pool).await
}

pub async fn project(app: &App, team: TeamId, project: ProjectId, by: Actor<'_>) -> Result<()> {
    let checks = || {
        sqlx::query_scalar!(
            "select id from checks where project_id = $1 or studied_project_id = $1 limit $2",
            project.0,
            BATCH
        )
    };
    loop {
        let mut transaction = app.pool.begin().await?;
        // No check can be added while this lock is held.
        sqlx::query!("select id from projects where id = $1 for update", project.0)
            .fetch_one(&mut *transaction)
            .await?;
        let left = checks().fetch_all(&mut *transaction).await?;
        if left.is_empty() {
            by.record_in(&mut transaction, project, AuditAction::DeletedProject, &project.to_string()).await?;
            sqlx::query!(
                "with gone as (delete from projects where id = $1 returning team_id, settings)
                 insert into released_blobs select team_id, jsonb_path_query(settings -> 'recipe', '$.*.upload') #>> '{}' from gone
                 on conflict do nothing",
                project.0
            )
            .execute(&mut *transaction)
            .await?;
            transaction.commit().await?;
            return removal::drop_released(&app.pool).await;
        }
        transaction.rollback().await?;
        delete_checks(app, left.into_iter().map(|id| (id, team.0))).await?;
        wait_for_statuses(app, team).await?;
    }
}

pub async fn team(app: &App, team: TeamId, by: Actor<'_>) -> Result<()> {
    let name = teams::name(&app.pool, team).await?;
    if name == DEFAULT_TEAM {
        return Err(Error::conflict(format!("the team {DEFAULT_TEAM} cannot be deleted; delete its projects instead")));
    }
    loop {
        let mut transaction = app.pool.begin().await?;
        sqlx::query!("select id from teams where id = $1 for update", team.0).fetch_one(&mut *transaction).await?;
        let left = sqlx::query_scalar!("select id from checks where team_id = $1 limit $2", team.0, BATCH);
        let left = left.fetch_all(&mut *transaction).await?;
        if left.is_empty() {
            by.record_for(&mut transaction, None, AuditAction::DeletedTeam, &name).await?;
            // A person signs in again, and so gets the roles that are left.
            sqlx::query!(
                "with own as (delete from tokens where $1 = any(team_ids) and (team_ids <@ array[$1] or kind <> 'issued')), shared as (
                     update tokens set team_ids = array_remove(team_ids, $1) where $1 = any(team_ids) and not team_ids <@ array[$1] and kind = 'issued'
                 )
                 delete from projects where team_id = $1",
                team.0
            )
            .execute(&mut *transaction)
            .await?;
            sqlx::query!("delete from teams where id = $1", team.0).execute(&mut *transaction).await?;
            return Ok(transaction.commit().await?);
        }
        transaction.rollback().await?;
        delete_checks(app, left.into_iter().map(|id| (id, team.0))).await?;
        wait_for_statuses(app, team).await?;
    }
}

/// Checks that have ended lose it, as they do by retention.
pub async fn upload(app: &App, team: TeamId, digest: Digest, by: Actor<'_>) -> Result<()> {
    let (mut transaction, name) = (app.pool.begin().await?, digest.to_string());
    // Checks are locked before blobs, as everywhere.
    sqlx::query!(
        "select id from checks where id in (select check_id from pins where team_id = $1 and sha256 = $2) order by id for key share",
        team.0,
        name
    )
    .fetch_all(&mut *transaction)
    .await?;
    let blob = sqlx::query!("select size from blobs where team_id = $1 and sha256 = $2 for update", team.0, name);
    blob.fetch_optional(&mut *transaction).await?.ok_or_else(|| Error::not_found("blob"))?;
    let user = sqlx::query_scalar!(
        r#"select 'the unfinished check ' || id as "user!" from pins join checks on id = check_id
           where pins.team_id = $1 and sha256 = $2 and ended_at is null
           union all select 'the stored recipe of a project' from stored_recipe_uploads where team_id = $1 and sha256 = $2 limit 1"#,
        team.0,
        name
    );
    if let Some(user) = user.fetch_optional(&mut *transaction).await? {
        return Err(Error::conflict(format!("{user} needs this upload")));
    }
    sqlx::query!(
        "with released as (delete from pins where team_id = $1 and sha256 = $2 returning *), remembered as (
             insert into blob_uses select check_id, team_id, sha256 from released on conflict do nothing
         )
         delete from blobs where team_id = $1 and sha256 = $2",
        team.0,
        name
    )
    .execute(&mut *transaction)
    .await?;
    by.record(&mut transaction, team, AuditAction::DeletedUpload, &name).await?;
    Ok(transaction.commit().await?)
}

pub async fn checks_older_than(app: &App, age: Duration) -> Result<()> {
    loop {
        let old = sqlx::query!(
            "select id, team_id from checks where ended_at < now() - make_interval(secs => $1) order by id limit $2",
            age.as_secs_f64(),
            BATCH
        );
        let old = old.fetch_all(&app.pool).await?;
        if old.is_empty() {
            return Ok(());
        }
        tracing::info!(count = old.len(), "deleting old checks");
        delete_checks(app, old.into_iter().map(|row| (row.id, row.team_id))).await?;
    }
}

/// Gives the statuses of cancelled checks a few seconds to reach the forge, since they go with their project.
async fn wait_for_statuses(app: &App, team: TeamId) -> Result<()> {
    for _ in 0..STATUS_PAUSES {
        let unsent = sqlx::query!(
            "select deliveries.id from deliveries join projects on projects.id = project_id
             where team_id = $1 and is_orphan and state = 'pending' and failures = 0 limit 1",
            team.0
        );
        if unsent.fetch_optional(&app.pool).await?.is_none() {
            break;
        }
        tokio::time::sleep(STATUS_PAUSE).await;
    }
    Ok(())
}

/// Each is a check's id and its team's.
async fn delete_checks(app: &App, checks: impl Iterator<Item = (Uuid, Uuid)>) -> Result<()> {
    for (id, team) in checks {
        let mut transaction = app.pool.begin().await?;
        delete_check(app, &mut transaction, Check { id: id.into(), team: team.into() }).await?;
        transaction.commit().await?;
    }
    Ok(())
}

/// Whether it was there.
async fn delete_check(app: &App, transaction: &mut PgConnection, check: Check) -> Result<bool> {
    // This lock also keeps out new pins.
    let row = sqlx::query!("select ended_at, verification_id from checks where id = $1 for update", check.id.0);
    let Some(row) = row.fetch_optional(&mut *transaction).await? else { return Ok(false) };
    if row.ended_at.is_none() {
        // Its commit status must not stay pending.
        driver::abandon(app, transaction, check, State::Cancelled, "The check was deleted.").await?;
    }
    sqlx::query!(
        "with released as (
             insert into released_blobs
             select team_id, sha256 from pins where check_id = $1 union select team_id, sha256 from blob_uses where check_id = $1
             order by sha256 on conflict (team_id, sha256) do update set sha256 = excluded.sha256
         ), dropped as (
             delete from deliveries where check_id = $1 and (state <> 'pending' or event like 'pull_request.%')
         ), still_to_send as (
             update deliveries set is_orphan = true where check_id = $1 and state = 'pending' and event not like 'pull_request.%'
         )
         delete from checks where id = $1",
        check.id.0
    )
    .execute(&mut *transaction)
    .await?;
    if let Some(verification) = row.verification_id {
        verifications::delete_if_empty(transaction, verification.into()).await?;
    }
    Ok(true)
}
