//! Tells GitHub, GitLab, Gitea and Forgejo of a check: a commit status, and for a pull request a comment and a suggested change.

mod api;
mod comment;
mod comment_text;
mod markdown;
mod status;
mod suggestion;

use reqwest::{Response, StatusCode};
use samebits_model::ids::{CheckId, ProjectId};
use samebits_model::project::{FORGE_TOKEN, Settings, Trigger};
use samebits_model::report::Report;
use serde::Deserialize;
use serde_json::Value;
use sqlx::PgConnection;
use sqlx::types::Json;

use self::api::ForgeApi;
use super::dispatch::DeliveryOutcome;
use crate::app::App;
use crate::error::Result;

type Sent = anyhow::Result<(Response, DeliveryOutcome)>;

/// A check that a hook started.
struct Subject<'a> {
    project: ProjectId,
    project_name: String,
    check: CheckId,
    url: String,
    trigger: &'a Trigger,
    commit: &'a str,
    changed_recipe_keys: Vec<String>,
}

/// Queues what there is to tell of a check that has just begun, or has ended with this report.
pub async fn announce(
    app: &App,
    transaction: &mut PgConnection,
    project: ProjectId,
    check: CheckId,
    trigger: &Trigger,
    ended: Option<&Report>,
) -> Result<()> {
    let Some(commit) = trigger.commit.as_deref() else { return Ok(()) };
    let row = sqlx::query!(
        r#"select projects.name, settings as "settings: Json<Settings>", changed_recipe_keys
           from projects join secrets on project_id = projects.id, checks where projects.id = $1 and secrets.name = $2 and checks.id = $3"#,
        project.0,
        FORGE_TOKEN,
        check.0
    );
    let Some(row) = row.fetch_optional(&mut *transaction).await? else { return Ok(()) };
    let (project_name, changed_recipe_keys) = (row.name, row.changed_recipe_keys);
    let subject =
        Subject { project, project_name, check, url: app.check_link(check), trigger, commit, changed_recipe_keys };
    status::queue(transaction, &subject, ended).await?;
    match (ended, row.settings.0.repository.filter(|repository| repository.comments)) {
        (Some(report), Some(repository)) => comment::queue(transaction, &subject, repository.forge, report).await,
        _ => Ok(()),
    }
}

pub async fn send(app: &App, project: ProjectId, event: &str, payload: &Value) -> Sent {
    let api = ForgeApi::of(app, project).await?;
    match event {
        comment::EVENT => comment::send(&api, Deserialize::deserialize(payload)?).await,
        suggestion::EVENT => suggestion::send(&api, Deserialize::deserialize(payload)?).await,
        _ => status::send(&api, Deserialize::deserialize(payload)?).await,
    }
}

/// For what the forge may refuse for good, as it does a comment from a token that may only set statuses.
fn unless_refused(response: Response) -> (Response, DeliveryOutcome) {
    let status = response.status();
    let is_rate_limit = status == StatusCode::TOO_MANY_REQUESTS
        || response.headers().contains_key("retry-after")
        || response.headers().get("x-ratelimit-remaining").is_some_and(|left| left == "0");
    let outcome =
        if status.is_client_error() && !is_rate_limit { DeliveryOutcome::GiveUp } else { DeliveryOutcome::of(status) };
    (response, outcome)
}
