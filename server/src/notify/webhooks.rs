//! A team's webhooks, and how an event is sent to one.

use std::time::Duration;

use chrono::Utc;
use reqwest::{Method, Response, StatusCode};
use samebits_model::api::Page;
use samebits_model::audit::AuditAction;
use samebits_model::event::{CreatedWebhook, Event, EventData, EventType, NewWebhook, Webhook, WebhookFormat};
use samebits_model::ids::{DeliveryId, ProjectId, TeamId, WebhookId};
use samebits_model::recipe::check_http_url;
use serde_json::Value;
use sqlx::PgPool;
use url::Url;

use super::deliveries::{self, Recipient};
use super::dispatch::DeliveryOutcome;
use super::slack;
use crate::app::App;
use crate::auth::Caller;
use crate::error::{Error, Result};
use crate::paging::Paging;
use crate::{projects, signature};

const MOST: i64 = 100;
/// Slack takes one message a second.
const SLACK_GAP: Duration = Duration::from_secs(1);

pub async fn create(app: &App, caller: &Caller, wanted: NewWebhook) -> Result<CreatedWebhook> {
    check_http_url(&wanted.url).map_err(|message| Error::invalid("url", message))?;
    let url = Url::parse(&wanted.url).map_err(|error| Error::invalid("url", error))?;
    app.outbound.vet(&url).await.map_err(|error| Error::invalid("url", error))?;
    if wanted.events.is_empty() {
        return Err(Error::invalid("events", "name at least one, or leave the key out"));
    }
    let team = match wanted.project_id {
        Some(project) => projects::team_of(&app.pool, caller, project).await?,
        None => caller.team,
    };
    if sqlx::query_scalar!("select count(*) from webhooks where team_id = $1", team.0).fetch_one(&app.pool).await?
        >= Some(MOST)
    {
        return Err(Error::conflict(format!("a team may have {MOST} webhooks")));
    }

    let (id, secret) = (WebhookId::generate(), signature::new_standard_secret());
    let created_at = sqlx::query_scalar!(
        "insert into webhooks (id, team_id, project_id, url, format, events, sealed_secret) values ($1, $2, $3, $4, $5, $6, $7)
         returning created_at",
        id.0,
        team.0,
        wanted.project_id.map(|project| project.0),
        wanted.url,
        wanted.format.to_string(),
        &wanted.events.iter().map(ToString::to_string).collect::<Vec<_>>(),
        app.vault.seal(&owner(id), &secret)?
    );
    let mut transaction = app.pool.begin().await?;
    let created_at = created_at.fetch_one(&mut *transaction).await?;
    caller.actor().record(&mut transaction, team, AuditAction::AddedWebhook, &describe(id, &wanted.url)).await?;
    transaction.commit().await?;
    let NewWebhook { url, events, format, project_id } = wanted;
    Ok(CreatedWebhook { webhook: Webhook { id, url, events, format, project_id, enabled: true, created_at }, secret })
}

pub async fn list(pool: &PgPool, team: TeamId, paging: &Paging) -> Result<Page<Webhook>> {
    let rows = sqlx::query!(
        "select id, url, events, format, project_id, enabled, created_at from webhooks where team_id = $1 and id < $2 order by id desc limit $3",
        team.0,
        paging.before_id()?,
        paging.rows()
    );
    let webhooks = rows.fetch_all(pool).await?.into_iter().map(|row| {
        Ok(Webhook {
            id: row.id.into(),
            url: row.url,
            events: row.events.iter().map(|event| event.parse()).collect::<Result<_, _>>()?,
            format: row.format.parse()?,
            project_id: row.project_id.map(ProjectId),
            enabled: row.enabled,
            created_at: row.created_at,
        })
    });
    Ok(paging.page(webhooks.collect::<Result<_>>()?, |webhook| webhook.id.to_string()))
}

/// The webhook, if the caller may see it.
pub async fn find(pool: &PgPool, caller: &Caller, id: WebhookId) -> Result<WebhookId> {
    let team = sqlx::query_scalar!("select team_id from webhooks where id = $1", id.0).fetch_optional(pool).await?;
    team.filter(|team| caller.sees(TeamId(*team))).map(|_| id).ok_or_else(|| Error::not_found("webhook"))
}

pub async fn remove(pool: &PgPool, admin: &Caller, id: WebhookId) -> Result<()> {
    let (id, mut transaction) = (find(pool, admin, id).await?, pool.begin().await?);
    let removed = sqlx::query!("delete from webhooks where id = $1 returning team_id, url", id.0);
    let removed = removed.fetch_one(&mut *transaction).await?;
    let subject = describe(id, &removed.url);
    admin.actor().record(&mut transaction, removed.team_id.into(), AuditAction::RemovedWebhook, &subject).await?;
    Ok(transaction.commit().await?)
}

/// The rest of a webhook's URL is often a secret.
fn describe(id: WebhookId, url: &str) -> String {
    format!("{} ({id})", Url::parse(url).map(|url| url.origin().ascii_serialization()).unwrap_or_default())
}

pub async fn test(pool: &PgPool, id: WebhookId, by: &str) -> Result<DeliveryId> {
    let data = EventData::Test { message: format!("{by} is testing this webhook.") };
    let event = Event { r#type: EventType::Test, timestamp: Utc::now(), data };
    deliveries::enqueue(
        &mut *pool.acquire().await?,
        Recipient::Webhook(id),
        &id.to_string(),
        &event.r#type.to_string(),
        &event,
    )
    .await
}

pub async fn send(
    app: &App,
    id: WebhookId,
    delivery: DeliveryId,
    event: &Value,
) -> anyhow::Result<(Response, DeliveryOutcome)> {
    let webhook = sqlx::query!("select url, format, sealed_secret from webhooks where id = $1", id.0)
        .fetch_one(&app.pool)
        .await?;
    let is_slack = webhook.format.parse() == Ok(WebhookFormat::Slack);
    let body =
        if is_slack { slack::message(&serde_json::from_value(event.clone())?).to_string() } else { event.to_string() };
    let (message_id, timestamp) = (delivery.to_string(), Utc::now().timestamp().to_string());
    let signed = signature::standard(
        &app.vault.open(&owner(id), &webhook.sealed_secret)?,
        &message_id,
        &timestamp,
        body.as_bytes(),
    );

    let request = app.outbound.request(Method::POST, &webhook.url.parse()?)?.header("content-type", "application/json");
    let request = request.header("webhook-id", message_id).header("webhook-timestamp", timestamp);
    let response = request
        .header("webhook-signature", signed.unwrap_or_default())
        .body(body)
        .send()
        .await
        .map_err(reqwest::Error::without_url)?;
    let outcome = match response.status() {
        StatusCode::GONE => set_enabled(&app.pool, id, false).await.map(|()| DeliveryOutcome::GiveUp)?,
        status if status.is_success() => {
            set_enabled(&app.pool, id, true).await?;
            if is_slack { DeliveryOutcome::DeliveredSlowly(SLACK_GAP) } else { DeliveryOutcome::Delivered }
        }
        _ => DeliveryOutcome::Retry,
    };
    Ok((response, outcome))
}

/// Disabling gives up all that was waiting for the receiver.
async fn set_enabled(pool: &PgPool, id: WebhookId, enabled: bool) -> sqlx::Result<()> {
    let changed = sqlx::query!(
        "with waiting as (update deliveries set state = 'failed' where webhook_id = $1 and state = 'pending' and not $2)
         update webhooks set enabled = $2 where id = $1 and enabled <> $2",
        id.0,
        enabled
    );
    changed.execute(pool).await.map(drop)
}

fn owner(id: WebhookId) -> String {
    format!("webhook/{id}")
}
