//! Words events, and queues them for their subscribers.

use chrono::Utc;
use samebits_model::difference::Difference;
use samebits_model::event::{CheckNews, Event, EventData, EventType, FINDINGS_IN_EVENT, Finding};
use samebits_model::fix::Fix;
use samebits_model::ids::ProjectId;
use samebits_model::project::Trigger;
use samebits_model::report::Report;
use samebits_model::text::clip;
use samebits_planner::regressions::fingerprint;
use sqlx::PgConnection;
use uuid::Uuid;

use super::deliveries::{self, Recipient};
use crate::app::App;
use crate::error::Result;

const SUMMARY_BYTES: usize = 2000;
const STEP_BYTES: usize = 500;

pub fn news_of(app: &App, report: &Report, trigger: &Trigger, roots: &[&Difference]) -> CheckNews {
    let finding = |root: &&Difference| Finding::new(root, fingerprint(root), report.id);
    CheckNews {
        project: report.project.clone(),
        check: report.id,
        url: app.check_link(report.id),
        r#ref: trigger.r#ref.clone(),
        commit: report.commit.clone().or(trigger.commit.clone()),
        last_good_commit: None,
        state: report.state,
        verdict: report.verdict,
        summary: clip(&report.summary, SUMMARY_BYTES),
        findings: roots.iter().take(FINDINGS_IN_EVENT).map(finding).collect(),
        more_findings: roots.len().saturating_sub(FINDINGS_IN_EVENT),
        line: report.lines.first().map(|line| clip(&line.sentence(), STEP_BYTES)),
        step: roots.iter().find_map(|root| report.origin_of(root)).map(|step| clip(&step.sentence(), STEP_BYTES)),
        fix: report.fixes.first().map(Fix::for_event),
        bisection_url: None,
    }
}

/// A worker that leaves properly is removed, so one that is still listed and silent was lost.
pub async fn report_lost_workers(app: &App) -> Result<()> {
    let mut transaction = app.pool.begin().await?;
    let lost = sqlx::query!(
        r#"update workers set reported_lost = true from tokens
           where tokens.id = token_id and not reported_lost and online_until < now() and revoked_at is null
           returning workers.name, machine ->> 'host' as "host!", last_seen_at, team_ids"#
    );
    for worker in lost.fetch_all(&mut *transaction).await? {
        let data = EventData::Worker {
            worker: worker.name,
            host: worker.host,
            last_seen_at: worker.last_seen_at,
            url: app.link("/workers"),
        };
        publish(&mut transaction, worker.team_ids.as_deref(), None, EventType::WorkerLost, data).await?;
    }
    Ok(transaction.commit().await?)
}

/// `teams` is `None` for all of them.
pub async fn publish(
    transaction: &mut PgConnection,
    teams: Option<&[Uuid]>,
    project: Option<ProjectId>,
    kind: EventType,
    data: EventData,
) -> Result<()> {
    let subscribers = sqlx::query_scalar!(
        "select id from webhooks
         where ($1::uuid[] is null or team_id = any($1)) and enabled and $2 = any(events) and (project_id = $3) is not false
         for key share",
        teams,
        kind.to_string(),
        project.map(|project| project.0)
    );
    let event = Event { r#type: kind, timestamp: Utc::now(), data };
    for webhook in subscribers.fetch_all(&mut *transaction).await? {
        deliveries::enqueue(
            transaction,
            Recipient::Webhook(webhook.into()),
            &webhook.to_string(),
            &kind.to_string(),
            &event,
        )
        .await?;
    }
    Ok(())
}
