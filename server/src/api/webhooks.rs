use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use samebits_model::api::Page;
use samebits_model::event::{CreatedWebhook, Delivery, NewWebhook, Webhook};
use samebits_model::ids::{DeliveryId, WebhookId};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Routes;
use crate::app::App;
use crate::auth::Admin;
use crate::error::Result;
use crate::extract::{Input, Path, Query};
use crate::notify::deliveries::{self, Recipient};
use crate::notify::webhooks;
use crate::paging::Paging;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_webhook, list_webhooks))
        .routes(routes!(remove_webhook))
        .routes(routes!(test_webhook))
        .routes(routes!(list_deliveries))
        .routes(routes!(resend_delivery))
}

#[derive(Serialize, ToSchema)]
struct QueuedDelivery {
    id: DeliveryId,
}

/// Subscribes a URL to events. Each body is an `Event`.
#[utoipa::path(post, path = "/webhooks", tag = "webhooks", request_body = NewWebhook, responses((status = CREATED, body = CreatedWebhook)))]
async fn create_webhook(
    State(app): State<App>,
    Admin(caller): Admin,
    Input(wanted): Input<NewWebhook>,
) -> Result<(StatusCode, Json<CreatedWebhook>)> {
    Ok((StatusCode::CREATED, Json(webhooks::create(&app, &caller, wanted).await?)))
}

/// Lists the team's webhooks, newest first.
#[utoipa::path(get, path = "/webhooks", tag = "webhooks", params(Paging), responses((status = OK, body = Page<Webhook>)))]
async fn list_webhooks(
    State(app): State<App>,
    Admin(caller): Admin,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Webhook>>> {
    webhooks::list(&app.pool, caller.team, &paging).await.map(Json)
}

/// Removes a webhook, with its deliveries.
#[utoipa::path(delete, path = "/webhooks/{id}", tag = "webhooks", params(("id" = WebhookId, Path)), responses((status = NO_CONTENT)))]
async fn remove_webhook(State(app): State<App>, Admin(caller): Admin, Path(id): Path<WebhookId>) -> Result<StatusCode> {
    webhooks::remove(&app.pool, &caller, id).await.map(|()| StatusCode::NO_CONTENT)
}

/// Sends a `webhook.test` event. If it arrives, a disabled webhook is enabled again.
#[utoipa::path(post, path = "/webhooks/{id}/test", tag = "webhooks", params(("id" = WebhookId, Path)), responses((status = ACCEPTED, body = QueuedDelivery)))]
async fn test_webhook(
    State(app): State<App>,
    Admin(caller): Admin,
    Path(id): Path<WebhookId>,
) -> Result<(StatusCode, Json<QueuedDelivery>)> {
    let id = webhooks::test(&app.pool, webhooks::find(&app.pool, &caller, id).await?, &caller.name).await?;
    Ok((StatusCode::ACCEPTED, Json(QueuedDelivery { id })))
}

/// Lists what was sent to a webhook or is still to be, newest first.
#[utoipa::path(
    get, path = "/webhooks/{id}/deliveries", tag = "webhooks", params(("id" = WebhookId, Path), Paging),
    responses((status = OK, body = Page<Delivery>))
)]
async fn list_deliveries(
    State(app): State<App>,
    Admin(caller): Admin,
    Path(id): Path<WebhookId>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Delivery>>> {
    deliveries::list(&app.pool, Recipient::Webhook(webhooks::find(&app.pool, &caller, id).await?), &paging)
        .await
        .map(Json)
}

/// Sends an event or a commit status again, now.
#[utoipa::path(post, path = "/deliveries/{id}/resend", tag = "webhooks", params(("id" = DeliveryId, Path)), responses((status = ACCEPTED, body = QueuedDelivery)))]
async fn resend_delivery(
    State(app): State<App>,
    Admin(caller): Admin,
    Path(id): Path<DeliveryId>,
) -> Result<(StatusCode, Json<QueuedDelivery>)> {
    deliveries::resend(&app.pool, &caller, id).await.map(|()| (StatusCode::ACCEPTED, Json(QueuedDelivery { id })))
}
