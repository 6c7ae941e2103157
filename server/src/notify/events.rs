//! Decides what subscribers hear of.

use chrono::Utc;
use samebits_model::difference::Difference;
use samebits_model::event::{CheckNews, Event, EventData, EventType, FINDINGS_IN_EVENT, Finding};
use samebits_model::fix::Fix;
use samebits_model::ids::ProjectId;
use samebits_model::project::Trigger;
use samebits_model::recipe::Recipe;
use samebits_model::report::{Report, State, Verdict};
use samebits_model::study::Bisection;
use samebits_model::text::clip;
use samebits_planner::alerts::fingerprint;
use sqlx::PgConnection;
use sqlx::types::Json;
use uuid::Uuid;

use super::deliveries::{self, Recipient};
use super::status;
use crate::app::App;
use crate::checks::Check;
use crate::error::Result;
use crate::projects::branch_alerts;
use crate::studies;

const SUMMARY_BYTES: usize = 2000;
const STEP_BYTES: usize = 500;

pub async fn check_ended(app: &App, transaction: &mut PgConnection, check: Check, report: &Report) -> Result<()> {
    let row = sqlx::query!(
        r#"select coalesce(project_id, studied_project_id) as "project!", recipe as "recipe!: Json<Recipe>",
                  trigger as "trigger: Json<Trigger>", coalesce(rerun_of, id) as "position!", study is not null as "is_study!"
           from checks where id = $1 and files is null"#,
        check.id.0
    );
    let Some(row) = row.fetch_optional(&mut *transaction).await? else { return Ok(()) };
    let (project, trigger) = (ProjectId(row.project), row.trigger.0);
    if row.is_study {
        let kind = match report.state {
            State::Finished => EventType::StudyFinished,
            State::Errored => EventType::CheckFailed,
            _ => return Ok(()),
        };
        let data = EventData::Check(Box::new(news_of(app, report, &trigger, &[])));
        return publish(transaction, Some(&[check.team.0]), Some(project), kind, data).await;
    }
    let earlier =
        if report.state == State::Cancelled { earlier_verdict(transaction, project, &trigger).await? } else { None };
    let telling = earlier.as_ref().unwrap_or(report);
    status::announce(app, transaction, project, telling.id, &trigger, Some(telling)).await?;

    let (news, last_good_commit) = match report.state {
        State::Finished if !trigger.is_pull_request() => {
            branch_alerts::update(transaction, project, &trigger, row.position.into(), &row.recipe, report).await?
        }
        _ => Default::default(),
    };
    let bisection = match last_good_commit.clone().zip(report.commit.clone()) {
        Some((good, bad)) if good != bad && !news.regressions.is_empty() => {
            studies::bisect_regression(app, transaction, check, project, Bisection::between(good, bad), report).await?
        }
        _ => None,
    };
    let unwaived: Vec<_> =
        report.roots().filter(|root| report.waiver_of(root).is_none()).chain(report.given_roots()).collect();
    let events: [(bool, EventType, &[&Difference]); 4] = [
        (report.state == State::Finished, EventType::CheckFinished, &unwaived),
        (report.state == State::Errored || report.verdict == Some(Verdict::Failed), EventType::CheckFailed, &[]),
        (!news.regressions.is_empty(), EventType::ProjectRegressed, &news.regressions),
        (news.has_recovered, EventType::ProjectRecovered, &[]),
    ];
    for (_, kind, roots) in events.into_iter().filter(|(has_happened, ..)| *has_happened) {
        let data = CheckNews {
            last_good_commit: last_good_commit.clone(),
            bisection_url: bisection.map(|bisection| app.check_link(bisection)),
            ..news_of(app, report, &trigger, roots)
        };
        publish(transaction, Some(&[check.team.0]), Some(project), kind, EventData::Check(Box::new(data))).await?;
    }
    Ok(())
}

fn news_of(app: &App, report: &Report, trigger: &Trigger, roots: &[&Difference]) -> CheckNews {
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
        step: roots.iter().find_map(|root| report.origin_of(root)).map(|step| clip(&step.sentence(), STEP_BYTES)),
        fix: report.fixes.first().map(Fix::for_event),
        bisection_url: None,
    }
}

/// A cancelled check must not wipe out what another has found of the same commit.
async fn earlier_verdict(
    transaction: &mut PgConnection,
    project: ProjectId,
    trigger: &Trigger,
) -> Result<Option<Report>> {
    let report = sqlx::query_scalar!(
        r#"select report as "report!: Json<Report>" from checks
           where project_id = $1 and state = 'finished' and commit = $2 and trigger ->> 'base_branch' is not distinct from $3
           order by id desc limit 1"#,
        project.0,
        trigger.commit,
        trigger.base_branch
    );
    Ok(report.fetch_optional(transaction).await?.map(|report| report.0))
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
async fn publish(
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
