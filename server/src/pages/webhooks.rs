use axum::response::{Html, Redirect, Response};
use samebits_model::event::{CreatedWebhook, EventType};
use samebits_model::ids::{DeliveryId, WebhookId};
use samebits_web::Form;
use samebits_web::team::{DeliveriesPage, WebhooksPage};
use serde_json::json;

use super::forms::{self, Entered};
use super::sign_in::{Destination, own_page};
use super::{PageRequest, render};
use crate::auth::{Admin, Caller};
use crate::error::Result;
use crate::extract::{Path, Query};
use crate::notify::deliveries::{self, Recipient};
use crate::notify::webhooks;
use crate::paging::Paging;
use crate::projects::list::{self as projects, Filter};

const PROJECTS_OFFERED: u16 = 500;

pub async fn list(page_request: PageRequest, Admin(caller): Admin, Query(paging): Query<Paging>) -> Result<Response> {
    page(&page_request, &caller, &paging, blank_form(), None).await
}

pub async fn add(page_request: PageRequest, Admin(caller): Admin, Entered(form): Entered) -> Result<Response> {
    let wanted = json!({
        "url": form.get("url").trim(),
        "events": form.all("events"),
        "format": form.get("format"),
        "project_id": form.filled("project_id"),
    });
    let (form, created) = match async { webhooks::create(&page_request, &caller, forms::body(wanted)?).await }.await {
        Ok(created) => (blank_form(), Some(created)),
        Err(error) => (forms::refused(form, error)?, None),
    };
    page(&page_request, &caller, &Paging::default(), form, created).await
}

pub async fn deliveries(
    page_request: PageRequest,
    Admin(caller): Admin,
    Path(id): Path<WebhookId>,
    Query(paging): Query<Paging>,
) -> Result<Html<String>> {
    let id = webhooks::find(&page_request.pool, &caller, id).await?;
    let webhook =
        sqlx::query!("select team_id, url from webhooks where id = $1", id.0).fetch_one(&page_request.pool).await?;
    render(&DeliveriesPage {
        viewer: page_request.viewer(&caller, webhook.team_id.into()).await?,
        url: webhook.url,
        deliveries: deliveries::list(&page_request.pool, Recipient::Webhook(id), &paging).await?,
    })
}

pub async fn test(page_request: PageRequest, Admin(caller): Admin, Path(id): Path<WebhookId>) -> Result<Redirect> {
    webhooks::test(&page_request.pool, webhooks::find(&page_request.pool, &caller, id).await?, &caller.name).await?;
    Ok(Redirect::to(&format!("/webhooks/{id}")))
}

pub async fn remove(page_request: PageRequest, Admin(caller): Admin, Path(id): Path<WebhookId>) -> Result<Redirect> {
    webhooks::remove(&page_request.pool, &caller, id).await?;
    page_request.back_to(&caller, "/webhooks").await
}

pub async fn resend(
    page_request: PageRequest,
    Admin(caller): Admin,
    Path(id): Path<DeliveryId>,
    Query(back): Query<Destination>,
) -> Result<Redirect> {
    deliveries::resend(&page_request.pool, &caller, id).await.map(|()| Redirect::to(own_page(&back.next)))
}

fn blank_form() -> Form {
    Form::new([EventType::ProjectRegressed, EventType::ProjectRecovered].map(|event| ("events", event.to_string())))
}

async fn page(
    page_request: &PageRequest,
    caller: &Caller,
    paging: &Paging,
    form: Form,
    created: Option<CreatedWebhook>,
) -> Result<Response> {
    let page = WebhooksPage {
        viewer: page_request.viewer(caller, caller.team).await?,
        webhooks: webhooks::list(&page_request.pool, caller.team, paging).await?,
        projects: projects::search(
            &page_request.pool,
            caller.team,
            &Filter::default(),
            &Paging::first(PROJECTS_OFFERED),
        )
        .await?
        .items,
        form,
        created,
    };
    forms::answer(&page.form, &page)
}
