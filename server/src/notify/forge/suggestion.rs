//! Offers a verified patch as a suggested change, on GitHub and GitLab.
//!
//! Only a patch that changes one run of lines is offered, since a part of a patch has not been verified.

use reqwest::Method;
use samebits_model::digest::Digest;
use samebits_model::ids::CheckId;
use samebits_model::report::Report;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::PgConnection;

use super::markdown::block;
use super::{ForgeApi, Sent, Subject, unless_refused};
use crate::error::Result;
use crate::notify::deliveries;
use crate::notify::outbound::read_json;

pub const EVENT: &str = "pull_request.suggestion";

#[derive(Serialize, Deserialize)]
pub struct Suggestion {
    check: CheckId,
    pull_request: i64,
    commit: String,
    edit: Edit,
}

/// Replaces the lines from `first` to `last`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Edit {
    path: String,
    first: usize,
    last: usize,
    text: String,
}

pub async fn queue(
    transaction: &mut PgConnection,
    subject: &Subject<'_>,
    pull_request: i64,
    report: &Report,
) -> Result<()> {
    let fix = report.verified_fix().filter(|fix| !fix.changes_behaviour && fix.recipe.is_none() && !report.passes());
    let Some(edit) = fix.and_then(|fix| only_edit(fix.patch.as_deref()?)) else { return Ok(()) };
    // Each push would otherwise bring the same suggestion again.
    let lane = format!(
        "{} suggestion {pull_request} {}",
        subject.project,
        Digest::of(format!("{}\n{}", edit.path, edit.text))
    );
    let earlier = sqlx::query!(
        "select id from deliveries where project_id = $1 and lane = $2 and state = 'delivered' limit 1",
        subject.project.0,
        lane
    );
    if earlier.fetch_optional(&mut *transaction).await?.is_some() {
        return Ok(());
    }
    let suggestion = Suggestion { check: subject.check, pull_request, commit: subject.commit.into(), edit };
    deliveries::replace(transaction, subject.project, &lane, EVENT, &suggestion).await
}

/// A forge refuses lines that the pull request's own diff does not show. The comment still has the patch.
pub async fn send(api: &ForgeApi<'_>, Suggestion { pull_request, commit, edit, .. }: Suggestion) -> Sent {
    let (number, Edit { path, first, last, text }) = (pull_request.to_string(), edit);
    let body = |kind: &str| {
        format!(
            "samebits rebuilt with this change, and got the same bytes each time.\n\n{}",
            block(kind, &text).unwrap_or_default()
        )
    };
    let request = if api.is_gitlab() {
        let mut about = api.request(Method::GET, &["merge_requests", &number])?.send().await?.error_for_status()?;
        let refs = read_json::<Value>(&mut about).await?["diff_refs"].clone();
        let position = json!({
            "position_type": "text", "base_sha": refs["base_sha"], "start_sha": refs["start_sha"], "head_sha": commit,
            "old_path": path, "new_path": path, "new_line": last,
        });
        let thread = json!({ "body": body(&format!("suggestion:-{}+0", last - first)), "position": position });
        api.request(Method::POST, &["merge_requests", &number, "discussions"])?.json(&thread)
    } else {
        let mut comment =
            json!({ "body": body("suggestion"), "commit_id": commit, "path": path, "side": "RIGHT", "line": last });
        if first < last {
            (comment["start_line"], comment["start_side"]) = (json!(first), json!("RIGHT"));
        }
        api.request(Method::POST, &["pulls", &number, "comments"])?.json(&comment)
    };
    Ok(unless_refused(request.send().await?))
}

fn only_edit(patch: &str) -> Option<Edit> {
    let [header, hunk] = patch.split("\n@@ -").collect::<Vec<_>>()[..] else { return None };
    let path = header.lines().last()?.strip_prefix("+++ b/")?.trim_end_matches('\t');
    let (start, body) = hunk.split_once('\n')?;
    let start: usize = start.split([',', ' ']).next()?.parse().ok()?;
    let lines: Vec<_> = body.split_inclusive('\n').map(|line| line.split_at_checked(1)).collect::<Option<_>>()?;
    let is_change = |(sign, _): &(&str, &str)| *sign != " ";
    let (mut from, to) = (lines.iter().position(is_change)?, lines.iter().rposition(is_change)?);
    // A suggestion must replace some line, so an insertion takes the one before it.
    if lines[from..=to].iter().all(|(sign, _)| *sign == "+") {
        from = from.checked_sub(1)?;
    }
    let without =
        |other: &'static str| lines[from..=to].iter().filter(move |(sign, _)| *sign != other).map(|(_, text)| *text);
    let text: String = without("-").collect();
    let is_plain = lines.iter().all(|(sign, _)| [" ", "+", "-"].contains(sign)) && block("", &text).is_some();
    is_plain.then(|| Edit {
        path: path.into(),
        first: start + from,
        last: start + from + without("+").count() - 1,
        text,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_patch_in_one_place_becomes_a_suggestion() {
        let edit = |hunks: &str| {
            only_edit(&format!("--- a/x y\n+++ b/x y\n{hunks}"))
                .map(|edit| (edit.path, edit.first, edit.last, edit.text))
        };
        assert_eq!(edit("@@ -4,4 +4,3 @@\n a\n-b\n-c\n+d\n e\n"), Some(("x y".into(), 5, 6, "d\n".into())));
        assert_eq!(edit("@@ -1,2 +1,3 @@\n a\n+b\n c\n"), Some(("x y".into(), 1, 1, "a\nb\n".into())));
        assert_eq!(edit("@@ -1 +1 @@\n-a\n+b\n@@ -9 +9 @@\n-c\n+d\n"), None);
        assert_eq!(edit("@@ -1 +1 @@\n-a\r\n+b\r\n"), None);
        assert_eq!(edit("@@ -1 +1 @@\n-a\n\\ No newline at end of file\n+b\n"), None);
    }
}
