//! The queue of what to send, which is also the log of what was sent.

use samebits_model::api::Page;
use samebits_model::event::{Attempt, Delivery};
use samebits_model::ids::{DeliveryId, ProjectId, TeamId, WebhookId};
use serde::Serialize;
use sqlx::types::Json;
use sqlx::{PgConnection, PgPool};
use uuid::Uuid;

use crate::auth::Caller;
use crate::error::{Error, Result};
use crate::paging::Paging;
use crate::signals::Signal;

#[derive(Clone, Copy)]
pub enum Recipient {
    Webhook(WebhookId),
    ForgeOf(ProjectId),
}

pub async fn enqueue(
    transaction: &mut PgConnection,
    recipient: Recipient,
    lane: &str,
    event: &str,
    payload: &(impl Serialize + Sync),
) -> Result<DeliveryId> {
    let (id, (webhook, project)) = (DeliveryId::generate(), recipient.columns());
    sqlx::query!(
        "insert into deliveries (id, webhook_id, project_id, lane, event, payload) values ($1, $2, $3, $4, $5, $6)",
        id.0,
        webhook,
        project,
        lane,
        event,
        Json(payload) as _
    )
    .execute(&mut *transaction)
    .await?;
    Signal::DeliveryDue.send(transaction).await?;
    Ok(id)
}

/// An earlier one in the lane that is still being retried must not land after this one.
pub async fn replace(
    transaction: &mut PgConnection,
    project: ProjectId,
    lane: &str,
    event: &str,
    payload: &(impl Serialize + Sync),
) -> Result<()> {
    sqlx::query!("update deliveries set state = 'superseded' where lane = $1 and state = 'pending'", lane)
        .execute(&mut *transaction)
        .await?;
    enqueue(transaction, Recipient::ForgeOf(project), lane, event, payload).await.map(drop)
}

/// Sends it once more, under the same id.
pub async fn resend(pool: &PgPool, caller: &Caller, id: DeliveryId) -> Result<()> {
    let row = sqlx::query!(
        r#"select coalesce(webhooks.team_id, projects.team_id) as "team!",
                  deliveries.project_id is not null and exists (
                      select from deliveries later
                      where later.project_id = deliveries.project_id and later.lane = deliveries.lane and later.id > deliveries.id
                  ) as "is_outdated!"
           from deliveries left join webhooks on webhooks.id = webhook_id left join projects on projects.id = deliveries.project_id
           where deliveries.id = $1"#,
        id.0
    );
    let row = row
        .fetch_optional(pool)
        .await?
        .filter(|row| caller.sees(TeamId(row.team)))
        .ok_or_else(|| Error::not_found("delivery"))?;
    if row.is_outdated {
        return Err(Error::conflict("the forge has a later status or comment, which this one would overwrite"));
    }
    let mut transaction = pool.begin().await?;
    sqlx::query!(
        "update deliveries set state = 'pending', due_at = now(), give_up_at = default, failures = 0 where id = $1",
        id.0
    )
    .execute(&mut *transaction)
    .await?;
    Signal::DeliveryDue.send(&mut transaction).await?;
    Ok(transaction.commit().await?)
}

pub async fn list(pool: &PgPool, recipient: Recipient, paging: &Paging) -> Result<Page<Delivery>> {
    let (webhook, project) = recipient.columns();
    let rows = sqlx::query!(
        r#"select id, event, state, case when state = 'pending' then due_at end as next_attempt_at,
                  attempts as "attempts: Json<Vec<Attempt>>", payload, created_at
           from deliveries where (webhook_id = $1 or project_id = $2) and id < $3 order by id desc limit $4"#,
        webhook,
        project,
        paging.before_id()?,
        paging.rows()
    );
    let deliveries = rows.fetch_all(pool).await?.into_iter().map(|row| Delivery {
        id: row.id.into(),
        event: row.event,
        state: row.state,
        next_attempt_at: row.next_attempt_at,
        attempts: row.attempts.0,
        payload: row.payload,
        created_at: row.created_at,
    });
    Ok(paging.page(deliveries.collect(), |delivery| delivery.id.to_string()))
}

impl Recipient {
    fn columns(self) -> (Option<Uuid>, Option<Uuid>) {
        match self {
            Self::Webhook(webhook) => (Some(webhook.0), None),
            Self::ForgeOf(project) => (None, Some(project.0)),
        }
    }
}
