//! The one comment on a pull request, which each of its checks rewrites.

use reqwest::{Method, StatusCode};
use samebits_model::difference::Difference;
use samebits_model::ids::CheckId;
use samebits_model::project::Forge;
use samebits_model::report::{Report, State};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::PgConnection;
use sqlx::types::Json;

use super::comment_text::CommentText;
use super::{ForgeApi, Sent, Subject, suggestion, unless_refused};
use crate::error::Result;
use crate::notify::deliveries;
use crate::notify::outbound::read_json;

pub const EVENT: &str = "pull_request.comment";

#[derive(Serialize, Deserialize)]
pub struct Comment {
    check: CheckId,
    pull_request: i64,
    body: String,
}

#[derive(Deserialize)]
struct Created {
    id: i64,
}

pub async fn queue(transaction: &mut PgConnection, subject: &Subject<'_>, forge: Forge, report: &Report) -> Result<()> {
    let (Some(pull_request), Some(base)) = (subject.trigger.pull_request_number(), &subject.trigger.base_branch) else {
        return Ok(());
    };
    let lane = format!("{} comment {pull_request}", subject.project);
    let known = sqlx::query!(
        r#"select exists (select from comments where project_id = $1 and pull_request = $2)
                  or exists (select from deliveries where lane = $3 and state = 'pending') as "has_comment!",
                  exists (
                      select from checks where project_id = $1 and trigger ->> 'ref' = $4 and trigger ? 'commit' and rerun_of is null
                        and state <> 'cancelled' and id > (select coalesce(rerun_of, id) from checks where id = $5)
                  ) as "is_outdated!",
                  (select jsonb_path_query_array(report, '$.differences[*] ? (@.role == "root")') from checks
                   where project_id = $1 and trigger ->> 'ref' = 'refs/heads/' || $6 and state = 'finished'
                     and verdict in ('reproducible', 'nondeterministic') order by coalesce(rerun_of, id) desc, id desc limit 1
                  ) as "base_roots: Json<Vec<Difference>>""#,
        subject.project.0,
        pull_request,
        lane,
        subject.trigger.r#ref,
        subject.check.0,
        base
    );
    let known = known.fetch_one(&mut *transaction).await?;
    let text = CommentText { subject, report, base, base_roots: known.base_roots.as_ref().map(|roots| &roots[..]) };
    if known.is_outdated || report.state == State::Cancelled || !(known.has_comment || text.has_news()) {
        return Ok(());
    }
    let comment = Comment { check: subject.check, pull_request, body: text.markdown() };
    deliveries::replace(transaction, subject.project, &lane, EVENT, &comment).await?;
    match forge {
        Forge::GitHub | Forge::GitLab => suggestion::queue(transaction, subject, pull_request, report).await,
        Forge::Gitea | Forge::Forgejo => Ok(()),
    }
}

pub async fn send(api: &ForgeApi<'_>, comment: Comment) -> Sent {
    let (number, body) = (comment.pull_request.to_string(), json!({ "body": comment.body }));
    let earlier = sqlx::query_scalar!(
        "select comment_id from comments where project_id = $1 and pull_request = $2",
        api.project.0,
        comment.pull_request
    );
    if let Some(id) = earlier.fetch_optional(&api.app.pool).await? {
        let request = match api.is_gitlab() {
            true => api.request(Method::PUT, &["merge_requests", &number, "notes", &id.to_string()]),
            false => api.request(Method::PATCH, &["issues", "comments", &id.to_string()]),
        };
        let response = request?.json(&body).send().await?;
        // Otherwise somebody has deleted it.
        if response.status() != StatusCode::NOT_FOUND {
            return Ok(unless_refused(response));
        }
    }
    let route = if api.is_gitlab() { ["merge_requests", &number, "notes"] } else { ["issues", &number, "comments"] };
    let mut response = api.request(Method::POST, &route)?.json(&body).send().await?;
    if response.status().is_success() {
        sqlx::query!(
            "insert into comments values ($1, $2, $3) on conflict (project_id, pull_request) do update set comment_id = $3",
            api.project.0,
            comment.pull_request,
            read_json::<Created>(&mut response).await?.id
        )
        .execute(&api.app.pool)
        .await?;
    }
    Ok(unless_refused(response))
}
