//! Commit statuses on GitHub, GitLab, Gitea and Forgejo.

use anyhow::{Context, anyhow};
use reqwest::{Response, StatusCode};
use samebits_model::ids::{CheckId, ProjectId};
use samebits_model::project::{FORGE_TOKEN, Forge, Repository, Trigger};
use samebits_model::report::{Report, State};
use samebits_model::text::clip;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::PgConnection;
use url::Url;

use super::deliveries::{self, Recipient};
use super::dispatch::DeliveryOutcome;
use crate::app::App;
use crate::error::Result;
use crate::projects::{secrets, settings};

/// GitHub's limit, the smallest of them.
const DESCRIPTION_BYTES: usize = 140;

#[derive(Serialize, Deserialize)]
struct Status {
    commit: String,
    context: String,
    state: StatusState,
    description: String,
    target_url: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum StatusState {
    Pending,
    Success,
    Failure,
    Error,
    Cancelled,
}

/// Queues the status of a check that has just begun, or has ended with this report.
pub async fn announce(
    app: &App,
    transaction: &mut PgConnection,
    project: ProjectId,
    check: CheckId,
    trigger: &Trigger,
    ended: Option<&Report>,
) -> Result<()> {
    let Some(commit) = trigger.commit.clone() else { return Ok(()) };
    let name = sqlx::query_scalar!(
        "select projects.name from projects join secrets on project_id = id where id = $1 and secrets.name = $2",
        project.0,
        FORGE_TOKEN
    );
    let Some(name) = name.fetch_optional(&mut *transaction).await? else { return Ok(()) };
    // Each base has a status of its own, or a check with another branch's waivers could overwrite it.
    let context = format!(
        "samebits/{name}{}",
        trigger.base_branch.as_ref().map(|base| format!(" (into {base})")).unwrap_or_default()
    );
    let state = match ended {
        None => StatusState::Pending,
        Some(report) if report.passes() => StatusState::Success,
        Some(Report { verdict: Some(_), .. }) => StatusState::Failure,
        Some(Report { state: State::Cancelled, .. }) => StatusState::Cancelled,
        Some(_) => StatusState::Error,
    };
    let description = ended.map_or("Rebuilding.", |report| &report.summary);
    let status = Status {
        commit,
        context: without_wide_characters(&context),
        state,
        description: clip(&without_wide_characters(description), DESCRIPTION_BYTES),
        target_url: app.check_link(check),
    };

    // An earlier status that is still being retried must not land after this one.
    let lane = format!("{project} {} {}", status.commit, status.context);
    sqlx::query!("update deliveries set state = 'superseded' where lane = $1 and state = 'pending'", lane)
        .execute(&mut *transaction)
        .await?;
    deliveries::enqueue(transaction, Recipient::ForgeOf(project), &lane, "commit.status", &status).await.map(drop)
}

pub async fn send(app: &App, project: ProjectId, payload: &Value) -> anyhow::Result<(Response, DeliveryOutcome)> {
    let status: Status = serde_json::from_value(payload.clone())?;
    let repository = settings::load(&app.pool, project).await?.repository.context("the project has no repository")?;
    let token = secrets::forge_token(app, project).await?.context("the project has no FORGE_TOKEN")?;
    let is_gitlab = repository.forge == Forge::GitLab;
    let state = match status.state {
        StatusState::Pending => "pending",
        StatusState::Success => "success",
        StatusState::Cancelled if is_gitlab => "canceled",
        _ if is_gitlab => "failed",
        StatusState::Failure => "failure",
        StatusState::Error | StatusState::Cancelled => "error",
    };
    let body = json!({ "state": state, "context": status.context, "description": status.description, "target_url": status.target_url });
    let scheme = if matches!(repository.forge, Forge::Gitea | Forge::Forgejo) { "token" } else { "Bearer" };
    let request = app
        .outbound
        .post(&endpoint(&repository, &status.commit)?)?
        .header("authorization", format!("{scheme} {token}"));
    let response = request.json(&body).send().await?;
    // GitLab refuses `pending` over `pending`, which is all that we wanted anyway.
    let was_pending = is_gitlab && status.state == StatusState::Pending && response.status() == StatusCode::BAD_REQUEST;
    let outcome = if was_pending { DeliveryOutcome::Delivered } else { DeliveryOutcome::of(response.status()) };
    Ok((response, outcome))
}

fn endpoint(repository: &Repository, commit: &str) -> anyhow::Result<Url> {
    let clone = Url::parse(&repository.url)?;
    let server = if clone.scheme() == "git" {
        format!("https://{}", clone.host_str().unwrap_or_default())
    } else {
        clone.origin().ascii_serialization()
    };
    let base = repository.api_url.clone().unwrap_or_else(|| match repository.forge {
        Forge::GitHub if clone.host_str() == Some("github.com") => "https://api.github.com".into(),
        Forge::GitHub => format!("{server}/api/v3"),
        Forge::GitLab => format!("{server}/api/v4"),
        Forge::Gitea | Forge::Forgejo => format!("{server}/api/v1"),
    });
    let path = repository.path.as_deref().unwrap_or_else(|| clone.path().trim_matches('/').trim_end_matches(".git"));
    // GitLab takes the whole path as one segment.
    let place = if repository.forge == Forge::GitLab {
        vec!["projects", path]
    } else {
        ["repos"].into_iter().chain(path.split('/')).collect()
    };
    let mut url = Url::parse(&base)?;
    url.path_segments_mut()
        .map_err(|()| anyhow!("{base} has no path"))?
        .pop_if_empty()
        .extend(place)
        .extend(["statuses", commit]);
    Ok(url)
}

/// GitHub refuses characters of four bytes.
fn without_wide_characters(text: &str) -> String {
    text.replace(|character: char| character.len_utf8() == 4, "?")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_forges_endpoint_follows_from_the_clone_url() {
        let cases = [
            ("github", "https://github.com/acme/tally.git", "https://api.github.com/repos/acme/tally/statuses/c0"),
            (
                "github",
                "https://git.example.org/acme/tally",
                "https://git.example.org/api/v3/repos/acme/tally/statuses/c0",
            ),
            (
                "gitlab",
                "https://gitlab.com/acme/tools/tally.git",
                "https://gitlab.com/api/v4/projects/acme%2Ftools%2Ftally/statuses/c0",
            ),
            (
                "forgejo",
                "https://example.org:3000/acme/tally/",
                "https://example.org:3000/api/v1/repos/acme/tally/statuses/c0",
            ),
        ];
        for (forge, url, expected) in cases {
            let repository = serde_json::from_value(json!({ "forge": forge, "url": url })).unwrap();
            assert_eq!(endpoint(&repository, "c0").unwrap().as_str(), expected);
        }
    }
}
