//! Hooks from GitHub, GitLab, Gitea and Forgejo: a push or a pull request comes in, and a check starts.

mod payload;
mod verify;

use axum::http::{HeaderMap, StatusCode};
use samebits_model::api::Accepted;
use samebits_model::digest::Digest;
use samebits_model::ids::{ProjectId, TeamId};
use samebits_model::project::{HookReceipt, Trigger};
use samebits_model::report::State;
use sqlx::PgConnection;
use sqlx::types::Json;

use self::payload::Change;
pub use self::verify::has_credentials;
use crate::app::App;
use crate::checks::Check;
use crate::driver::{self, repo_recipe, start};
use crate::error::{Error, Result};
use crate::extract::header;
use crate::projects::branches;
use crate::projects::settings;

const DELIVERY_HEADERS: [&str; 5] =
    ["x-forgejo-delivery", "x-gitea-delivery", "x-github-delivery", "webhook-id", "idempotency-key"];

/// What is ignored still gets a 2xx, because forges pause a hook that keeps failing.
pub async fn receive(app: &App, project: ProjectId, headers: &HeaderMap, body: &[u8]) -> Result<HookReceipt> {
    let secret = settings::hook_secret(app, project).await?;
    if !secret.is_some_and(|secret| verify::is_signed(&secret, headers, body)) {
        return Err(unsigned());
    }
    let ignored = |why: &str| Ok(HookReceipt { check: None, ignored: Some(why.into()) });
    let Some(repository) = settings::load(&app.pool, project).await?.repository else {
        return ignored("the project has no repository in its settings");
    };
    let Some(Change { trigger, sender }) = payload::parse(headers, body)? else {
        return ignored("this event brings no new commit");
    };
    let watched_ref =
        trigger.base_branch.as_ref().map(|branch| format!("refs/heads/{branch}")).or(trigger.r#ref.clone());
    if !watched_ref.is_some_and(|name| repository.watches(&name)) {
        return ignored("the project's filters leave this branch or tag out");
    }
    if trigger.from_fork && !repository.forks {
        return ignored("the project does not check pull requests from forks");
    }

    let mut transaction = app.pool.begin().await?;
    // One hook of a project at a time, so that of two pushes one always sees the other.
    let row = sqlx::query!("select team_id, name from projects where id = $1 for no key update", project.0)
        .fetch_one(&mut *transaction)
        .await?;
    if !is_first_delivery(&mut transaction, project, headers, body).await? {
        return ignored("this was delivered before");
    }
    let Some(commit) = trigger.commit.clone() else {
        branches::forget(&mut transaction, project, trigger.r#ref.as_deref()).await?;
        transaction.commit().await?;
        return ignored("the branch or tag was deleted");
    };
    if is_outdated(&mut transaction, project, &trigger).await? {
        return ignored("this push, or the one after it, has been checked");
    }
    let team = TeamId(row.team_id);
    cancel_superseded(app, &mut transaction, team, project, &trigger).await?;
    let submission = repo_recipe::submission(&row.name, &repository, &commit, trigger, &sender)?;
    let id = start::start_in(app, &mut transaction, team, &submission).await?;
    transaction.commit().await?;
    Ok(HookReceipt { check: Some(Accepted { id, url: app.check_link(id) }), ignored: None })
}

/// An unknown project gets the same answer as a wrong secret.
pub fn unsigned() -> Error {
    Error::new(StatusCode::UNAUTHORIZED, "the signature does not match this project's hook secret")
}

async fn is_first_delivery(
    transaction: &mut PgConnection,
    project: ProjectId,
    headers: &HeaderMap,
    body: &[u8],
) -> Result<bool> {
    let id = DELIVERY_HEADERS.iter().find_map(|name| header(headers, name)).filter(|id| !id.is_empty());
    let key = Digest::of(id.map_or(body, str::as_bytes)).to_string();
    let stored = sqlx::query!(
        "insert into hook_receipts (project_id, key) values ($1, $2) on conflict do nothing",
        project.0,
        key
    );
    Ok(stored.execute(transaction).await?.rows_affected() == 1)
}

/// A replay may carry a new id, and forges do not keep hooks in order. Going back to the commit before is news, though.
async fn is_outdated(transaction: &mut PgConnection, project: ProjectId, trigger: &Trigger) -> Result<bool> {
    let latest = sqlx::query_scalar!(
        r#"select trigger as "trigger: Json<Trigger>" from checks
           where project_id = $1 and trigger ->> 'ref' = $2 and trigger ? 'commit' and rerun_of is null order by id desc limit 1"#,
        project.0,
        trigger.r#ref
    );
    let Some(Json(latest)) = latest.fetch_optional(transaction).await? else { return Ok(false) };
    Ok(latest == *trigger || (latest.before == trigger.commit && trigger.before != latest.commit))
}

/// Cancels the checks of the same ref whose builds have not begun.
async fn cancel_superseded(
    app: &App,
    transaction: &mut PgConnection,
    team: TeamId,
    project: ProjectId,
    newer: &Trigger,
) -> Result<()> {
    let waiting = sqlx::query_scalar!(
        "select id from checks
         where team_id = $1 and project_id = $2 and ended_at is null and state = 'queued' and trigger ->> 'ref' = $3
           and not exists (select from tasks where check_id = checks.id and state = 'leased' and work ->> 'kind' <> 'fetch')
         order by id for no key update",
        team.0,
        project.0,
        newer.r#ref
    );
    for id in waiting.fetch_all(&mut *transaction).await? {
        driver::abandon(
            app,
            transaction,
            Check { id: id.into(), team },
            State::Cancelled,
            "Cancelled by a newer push.",
        )
        .await?;
    }
    Ok(())
}
