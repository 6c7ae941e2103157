//! Commit statuses.

use anyhow::Context;
use reqwest::{Method, StatusCode};
use samebits_model::ids::CheckId;
use samebits_model::project::Trigger;
use samebits_model::report::{Report, State};
use samebits_model::text::clip;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::PgConnection;

use super::{ForgeApi, Sent, Subject};
use crate::error::Result;
use crate::notify::deliveries;
use crate::notify::dispatch::DeliveryOutcome;
use crate::notify::outbound::read_json;

/// GitHub's limit, the smallest of them.
const DESCRIPTION_BYTES: usize = 140;
const MOST_PIPELINES: usize = 5;

#[derive(Serialize, Deserialize)]
pub struct Status {
    #[serde(default)]
    check: Option<CheckId>,
    commit: String,
    context: String,
    state: StatusState,
    description: String,
    target_url: String,
    /// Those whose pipelines GitLab shows for this check. The last is used if there is no pipeline.
    #[serde(default)]
    refs: Vec<String>,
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

#[derive(Deserialize)]
struct Pipeline {
    id: Option<u64>,
    r#ref: Option<String>,
}

pub async fn queue(transaction: &mut PgConnection, subject: &Subject<'_>, ended: Option<&Report>) -> Result<()> {
    // Each base has a status of its own, or a check with another branch's waivers could overwrite it.
    let base = subject.trigger.base_branch.as_ref().map(|base| format!(" (into {base})"));
    let state = match ended {
        None => StatusState::Pending,
        Some(report) if report.passes() => StatusState::Success,
        Some(Report { verdict: Some(_), .. }) => StatusState::Failure,
        Some(Report { state: State::Cancelled, .. }) => StatusState::Cancelled,
        Some(_) => StatusState::Error,
    };
    let summary = ended.map_or("Rebuilding.", |report| &report.summary);
    let description = match subject.changed_recipe_keys.join(", ") {
        keys if keys.is_empty() => summary.to_owned(),
        keys => format!("The recipe changed ({keys}). {summary}"),
    };
    let status = Status {
        check: Some(subject.check),
        commit: subject.commit.into(),
        context: without_wide_characters(&format!("samebits/{}{}", subject.project_name, base.unwrap_or_default())),
        state,
        description: clip(&without_wide_characters(&description), DESCRIPTION_BYTES),
        target_url: subject.url.clone(),
        refs: pipeline_refs(subject.trigger),
    };
    let lane = format!("{} {} {}", subject.project, status.commit, status.context);
    deliveries::replace(transaction, subject.project, &lane, "commit.status", &status).await
}

/// A fork's branch is left out, since the project may have its own of that name.
fn pipeline_refs(trigger: &Trigger) -> Vec<String> {
    let short =
        |name: &String| name.strip_prefix("refs/heads/").or(name.strip_prefix("refs/tags/")).unwrap_or(name).to_owned();
    trigger.r#ref.iter().map(short).chain(trigger.head_branch.clone().filter(|_| !trigger.from_fork)).collect()
}

pub async fn send(api: &ForgeApi<'_>, status: Status) -> Sent {
    let state = match status.state {
        StatusState::Pending => "pending",
        StatusState::Success => "success",
        StatusState::Cancelled if api.is_gitlab() => "canceled",
        _ if api.is_gitlab() => "failed",
        StatusState::Failure => "failure",
        StatusState::Error | StatusState::Cancelled => "error",
    };
    let body = json!({ "state": state, "context": status.context, "description": status.description, "target_url": status.target_url });
    if api.is_gitlab() {
        return send_to_gitlab(api, &status, body).await;
    }
    let response = api.request(Method::POST, &["statuses", &status.commit])?.json(&body).send().await?;
    let outcome = DeliveryOutcome::of(response.status());
    Ok((response, outcome))
}

/// A status there belongs to a pipeline. The result goes to each, since the one that got `pending` may no longer be the newest.
async fn send_to_gitlab(api: &ForgeApi<'_>, status: &Status, body: Value) -> Sent {
    let mut listed =
        api.request(Method::GET, &["pipelines"])?.query(&[("sha", &status.commit)]).send().await?.error_for_status()?;
    let mut pipelines: Vec<Pipeline> = read_json(&mut listed).await?;
    pipelines.retain(|pipeline| pipeline.r#ref.as_ref().is_some_and(|name| status.refs.contains(name)));
    pipelines.truncate(if status.state == StatusState::Pending { 1 } else { MOST_PIPELINES });
    if pipelines.is_empty() {
        pipelines.push(Pipeline { id: None, r#ref: status.refs.last().cloned() });
    }
    let mut last = None;
    for pipeline in pipelines {
        let mut body = body.clone();
        let place = [("ref", json!(pipeline.r#ref)), ("pipeline_id", json!(pipeline.id))];
        place.into_iter().filter(|(_, value)| !value.is_null()).for_each(|(key, value)| body[key] = value);
        let response = api.request(Method::POST, &["statuses", &status.commit])?.json(&body).send().await?;
        // GitLab refuses `pending` over `pending`, which is all that we wanted anyway.
        let was_pending = status.state == StatusState::Pending && response.status() == StatusCode::BAD_REQUEST;
        if !response.status().is_success() && !was_pending {
            return Ok((response, DeliveryOutcome::Retry));
        }
        last = Some((response, DeliveryOutcome::Delivered));
    }
    last.context("there is no pipeline")
}

/// GitHub refuses characters of four bytes.
fn without_wide_characters(text: &str) -> String {
    text.replace(|character: char| character.len_utf8() == 4, "?")
}
