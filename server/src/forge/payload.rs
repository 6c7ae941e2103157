//! Reads what a forge says has changed. The repository's URL is never taken from here, only from the project.

use std::borrow::Cow;

use axum::http::HeaderMap;
use samebits_model::project::{GITHUB_PULL_REQUESTS, GITLAB_MERGE_REQUESTS, MERGE_QUEUE, Trigger, TriggerKind};
use samebits_model::recipe::{check_name, check_revision};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::extract::{from_json, header};

const EVENT_HEADERS: [&str; 4] = ["x-forgejo-event", "x-gitea-event", "x-github-event", "x-gitlab-event"];

pub struct Change {
    /// It has no commit if the ref was deleted.
    pub trigger: Trigger,
    pub sender: String,
}

/// `None` for an event that brings nothing to check.
pub fn parse(headers: &HeaderMap, body: &[u8]) -> Result<Option<Change>> {
    let read = match EVENT_HEADERS.iter().find_map(|name| header(headers, name)) {
        Some("push" | "Push Hook" | "Tag Push Hook") => push,
        Some("delete") => deletion,
        Some("merge_group") => merge_group,
        Some("pull_request") => pull_request,
        Some("Merge Request Hook") => merge_request,
        _ => return Ok(None),
    };
    read(&from_json(json_in_form(body).as_deref().map_or(body, str::as_bytes))?)
}

/// `None` unless the hook is form-encoded.
pub fn json_in_form(body: &[u8]) -> Option<Cow<'_, str>> {
    let (_, json) = url::form_urlencoded::parse(body.starts_with(b"payload=").then_some(body)?).next()?;
    Some(json)
}

/// Gitea and Forgejo send no push for this.
fn deletion(payload: &Value) -> Result<Option<Change>> {
    let (name, kind) = (revision(payload, "/ref")?, if payload["ref_type"] == "tag" { "tags" } else { "heads" });
    let full_ref = if name.starts_with("refs/") { name } else { format!("refs/{kind}/{name}") };
    let trigger = Trigger { kind: TriggerKind::Push, r#ref: Some(full_ref), ..Trigger::default() };
    Ok(Some(Change { trigger, sender: sender(payload) }))
}

fn merge_group(payload: &Value) -> Result<Option<Change>> {
    if payload["action"] != "checks_requested" {
        return Ok(None);
    }
    let trigger = queued(revision(payload, "/merge_group/head_ref")?, commit(payload, "/merge_group/head_sha")?);
    Ok(trigger.map(|trigger| Change { trigger, sender: sender(payload) }))
}

/// A commit in GitHub's merge queue is checked as a pull request is, and so gets a status of the same name.
fn queued(full_ref: String, commit: String) -> Option<Trigger> {
    let (base, _) = full_ref.strip_prefix(MERGE_QUEUE)?.rsplit_once('/')?;
    let base_branch = Some(base.to_owned());
    Some(Trigger {
        kind: TriggerKind::PullRequest,
        r#ref: Some(full_ref),
        commit: Some(commit),
        base_branch,
        ..Trigger::default()
    })
}

fn push(payload: &Value) -> Result<Option<Change>> {
    let (after, before) = (commit(payload, "/after")?, commit(payload, "/before").ok());
    let is_deletion = after.bytes().all(|digit| digit == b'0');
    // For an annotated tag, `after` is the tag and not its commit.
    let commit = (!is_deletion)
        .then(|| commit(payload, "/checkout_sha").or_else(|_| commit(payload, "/head_commit/id")).unwrap_or(after));
    let full_ref = revision(payload, "/ref")?;
    let in_queue = commit.clone().and_then(|commit| queued(full_ref.clone(), commit));
    let trigger = in_queue.unwrap_or(Trigger {
        kind: TriggerKind::Push,
        r#ref: Some(full_ref),
        commit,
        before,
        ..Trigger::default()
    });
    Ok(Some(Change { trigger, sender: sender(payload) }))
}

fn pull_request(payload: &Value) -> Result<Option<Change>> {
    let has_new_base =
        payload["action"] == "edited" && payload.pointer("/changes/base").or(payload.pointer("/changes/ref")).is_some();
    if !has_new_base
        && !matches!(payload["action"].as_str(), Some("opened" | "reopened" | "synchronize" | "synchronized"))
    {
        return Ok(None);
    }
    let name = format!("{GITHUB_PULL_REQUESTS}{}/head", number(payload, "/number")?);
    let repositories = ["/pull_request/head/repo/id", "/pull_request/base/repo/id"];
    proposal(payload, name, "/pull_request/head/sha", "/pull_request/base/ref", repositories)
}

fn merge_request(payload: &Value) -> Result<Option<Change>> {
    let request = &payload["object_attributes"];
    let has_changed = request["oldrev"].is_string() || payload.pointer("/changes/target_branch").is_some();
    if !(matches!(request["action"].as_str(), Some("open" | "reopen"))
        || (request["action"] == "update" && has_changed))
    {
        return Ok(None);
    }
    let name = format!("{GITLAB_MERGE_REQUESTS}{}/head", number(payload, "/object_attributes/iid")?);
    let repositories = ["/object_attributes/source_project_id", "/object_attributes/target_project_id"];
    proposal(payload, name, "/object_attributes/last_commit/id", "/object_attributes/target_branch", repositories)
}

fn proposal(payload: &Value, name: String, head: &str, base: &str, repositories: [&str; 2]) -> Result<Option<Change>> {
    // A repository that is not named, as when a fork was deleted, counts as a fork.
    let is_ours = matches!(repositories.map(|id| number(payload, id)), [Ok(head), Ok(base)] if head == base);
    // Gitea and Forgejo let any reader propose a commit with no branch (AGit), and call the base repository its head.
    let source = &payload["pull_request"]["head"];
    let has_no_branch = source["label"] == "" || source["ref"].as_str().is_some_and(|name| name.starts_with("refs/"));
    let trigger = Trigger {
        kind: TriggerKind::PullRequest,
        r#ref: Some(name),
        commit: Some(commit(payload, head)?),
        before: None,
        base_branch: Some(revision(payload, base)?),
        head_branch: revision(payload, "/object_attributes/source_branch").ok(),
        from_fork: !is_ours || has_no_branch,
    };
    Ok(Some(Change { trigger, sender: sender(payload) }))
}

fn sender(payload: &Value) -> String {
    let name = ["/sender/login", "/user_username", "/user/username"]
        .iter()
        .find_map(|pointer| payload.pointer(pointer)?.as_str());
    name.filter(|name| check_name(name).is_ok()).unwrap_or("a hook").into()
}

fn commit(payload: &Value, pointer: &str) -> Result<String> {
    field(payload, pointer, "a commit", |value| {
        value
            .as_str()
            .filter(|id| matches!(id.len(), 40 | 64) && id.bytes().all(|digit| digit.is_ascii_hexdigit()))
            .map(String::from)
    })
}

fn revision(payload: &Value, pointer: &str) -> Result<String> {
    field(payload, pointer, "a ref", |value| {
        value.as_str().filter(|name| check_revision(name).is_ok()).map(String::from)
    })
}

fn number(payload: &Value, pointer: &str) -> Result<u64> {
    field(payload, pointer, "a number", Value::as_u64)
}

fn field<T>(payload: &Value, pointer: &str, kind: &str, read: impl Fn(&Value) -> Option<T>) -> Result<T> {
    payload
        .pointer(pointer)
        .and_then(read)
        .ok_or_else(|| Error::invalid(&pointer[1..].replace('/', "."), format!("must be {kind}")))
}
