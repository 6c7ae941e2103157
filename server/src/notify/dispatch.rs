//! Sends the deliveries that are due, each in a task of its own, so that a slow receiver delays no other.

use std::time::Duration;

use anyhow::Context;
use chrono::{DateTime, Utc};
use reqwest::{Response, StatusCode};
use samebits_model::event::Attempt;
use samebits_model::ids::DeliveryId;
use samebits_model::text::clip;
use serde_json::Value;
use sqlx::types::Json;
use tokio::task::JoinSet;
use uuid::Uuid;

use super::outbound::TIMEOUT;
use super::{forge, webhooks};
use crate::app::App;
use crate::auth::random_bytes;
use crate::error::Result;
use crate::extract::header;
use crate::signals::Signal;

const MOST_AT_ONCE: usize = 512;
const POLL: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10 * 3600);
/// An arbitrary number that names our advisory lock.
const CLAIM_LOCK: i64 = 0x7361_6d65_6269_7473;

struct Claimed {
    id: DeliveryId,
    webhook_id: Option<Uuid>,
    project_id: Option<Uuid>,
    event: String,
    payload: Value,
    failures: i32,
}

/// What one attempt means for its delivery.
pub enum DeliveryOutcome {
    Delivered,
    /// The lane stays closed for this long first.
    DeliveredSlowly(Duration),
    Retry,
    GiveUp,
}

pub async fn run(app: &App) {
    let (mut news, mut sending) = (app.signals.subscribe(Signal::DeliveryDue), JoinSet::new());
    loop {
        match claim(app, MOST_AT_ONCE - sending.len()).await {
            Ok(claimed) => claimed.into_iter().for_each(|delivery| drop(sending.spawn(deliver(app.clone(), delivery)))),
            Err(error) => tracing::warn!("cannot claim deliveries: {error}"),
        }
        tokio::select! {
            _ = news.changed() => {}
            Some(_) = sending.join_next() => {}
            () = tokio::time::sleep(POLL) => {}
        }
    }
}

/// Takes the oldest due delivery of each idle lane; a recovery never overtakes its regression.
/// If this server dies, the claim runs out and another sends it.
async fn claim(app: &App, most: usize) -> Result<Vec<Claimed>> {
    let mut transaction = app.pool.begin().await?;
    sqlx::query!("select pg_advisory_xact_lock($1)", CLAIM_LOCK).execute(&mut *transaction).await?;
    let claimed = sqlx::query_as!(
        Claimed,
        "update deliveries set sending_until = now() + make_interval(secs => $1)
         where state = 'pending' and id in (
             select distinct on (lane) id from deliveries due
             where state = 'pending' and due_at <= now() and not exists (select from deliveries where lane = due.lane and sending_until > now())
               and not (event like 'project.%' and exists (
                   select from deliveries where lane = due.lane and state = 'pending' and id < due.id and event like 'project.%'
               ))
             order by lane, id limit $2
         )
         returning id, webhook_id, project_id, event, payload, failures",
        (TIMEOUT * 2).as_secs_f64(),
        most as i64
    );
    let claimed = claimed.fetch_all(&mut *transaction).await?;
    transaction.commit().await?;
    Ok(claimed)
}

async fn deliver(app: App, delivery: Claimed) {
    let sent = match (delivery.webhook_id, delivery.project_id) {
        (Some(webhook), _) => webhooks::send(&app, webhook.into(), delivery.id, &delivery.payload).await,
        (_, project) => {
            async {
                forge::send(&app, project.context("it has no recipient")?.into(), &delivery.event, &delivery.payload)
                    .await
            }
            .await
        }
    };
    if let Err(error) = record(&app, &delivery, sent).await {
        tracing::warn!("cannot record delivery {}: {error}", delivery.id);
    }
}

async fn record(app: &App, delivery: &Claimed, sent: anyhow::Result<(Response, DeliveryOutcome)>) -> Result<()> {
    let attempt = Attempt {
        at: Utc::now(),
        status: sent.as_ref().ok().map(|(response, _)| response.status().as_u16()),
        error: sent.as_ref().err().map(|error| clip(&format!("{error:#}"), 500)),
    };
    let asked_pause = sent.as_ref().ok().and_then(|(response, _)| retry_after(response));
    let pause = backoff(delivery.failures).max(asked_pause.unwrap_or_default()).min(LONGEST_PAUSE);
    let (state, lane_pause) = match sent.map_or(DeliveryOutcome::Retry, |(_, outcome)| outcome) {
        DeliveryOutcome::Delivered => ("delivered", None),
        DeliveryOutcome::DeliveredSlowly(gap) => ("delivered", Some(gap)),
        // `Retry-After` speaks for the receiver as a whole.
        DeliveryOutcome::Retry => ("pending", asked_pause.map(|_| pause)),
        DeliveryOutcome::GiveUp => ("failed", None),
    };
    sqlx::query!(
        "with receiver_is_back as (
             update deliveries set due_at = now()
             where $2 = 'delivered' and state = 'pending' and id <> $1 and due_at > now() and lane = (select lane from deliveries where id = $1)
         )
         update deliveries set
             state = case when state <> 'pending' then state when $2 = 'pending' and give_up_at < now() then 'failed' else $2 end,
             due_at = now() + make_interval(secs => $3), sending_until = now() + make_interval(secs => $4),
             failures = failures + 1, attempts = attempts || $5
         where id = $1",
        delivery.id.0,
        state,
        pause.as_secs_f64(),
        lane_pause.map(|pause| pause.as_secs_f64()),
        Json([attempt]) as _
    )
    .execute(&app.pool)
    .await?;
    Ok(())
}

/// About 2 s, 6 s, 18 s and so on, each off by up to a quarter, so that retries do not come in waves.
fn backoff(failures: i32) -> Duration {
    let jitter = 0.75 + f64::from(random_bytes::<1>()[0]) / 512.0;
    Duration::from_secs_f64(2.0 * 3f64.powi(failures.min(10)) * jitter)
}

fn retry_after(response: &Response) -> Option<Duration> {
    let value = header(response.headers(), "retry-after")?;
    let until_date = || (DateTime::parse_from_rfc2822(value).ok()?.to_utc() - Utc::now()).to_std().ok();
    value.parse().ok().map(Duration::from_secs).or_else(until_date)
}

impl DeliveryOutcome {
    /// Only 2xx succeeds; a redirect is a failure like any other.
    pub fn of(status: StatusCode) -> Self {
        if status.is_success() { Self::Delivered } else { Self::Retry }
    }
}
