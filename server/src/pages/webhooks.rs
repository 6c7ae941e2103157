use axum::response::{Html, Redirect, Response};
use samebits_model::event::{CreatedWebhook, EventType};
use samebits_model::ids::{DeliveryId, WebhookId};
use samebits_web::Form;
use samebits_web::team::{DeliveriesPage, WebhooksPage};
use serde_json::json;

use super::forms::{self, Entered};
use super::sign_in::{Destination, own_page};
use super::{Visit, render};
use crate::auth::{Admin, Caller};
use crate::error::Result;
use crate::extract::{Path, Query};
use crate::notify::deliveries::{self, Recipient};
use crate::notify::webhooks;
use crate::paging::Paging;
use crate::projects::list::{self as projects, Filter};

const PROJECTS_OFFERED: u16 = 500;

pub async fn list(visit: Visit, Admin(caller): Admin, Query(paging): Query<Paging>) -> Result<Response> {
    page(&visit, &caller, &paging, blank_form(), None).await
}

pub async fn add(visit: Visit, Admin(caller): Admin, Entered(form): Entered) -> Result<Response> {
    let wanted = json!({
        "url": form.get("url").trim(),
        "events": form.all("events"),
        "format": form.get("format"),
        "project_id": form.filled("project_id"),
    });
    let (form, created) = match async { webhooks::create(&visit, &caller, forms::body(wanted)?).await }.await {
        Ok(created) => (blank_form(), Some(created)),
        Err(error) => (forms::refused(form, error)?, None),
    };
    page(&visit, &caller, &Paging::default(), form, created).await
}

pub async fn deliveries(
    visit: Visit,
    Admin(caller): Admin,
    Path(id): Path<WebhookId>,
    Query(paging): Query<Paging>,
) -> Result<Html<String>> {
    let id = webhooks::find(&visit.pool, &caller, id).await?;
    let webhook = sqlx::query!("select team_id, url from webhooks where id = $1", id.0).fetch_one(&visit.pool).await?;
    render(&DeliveriesPage {
        viewer: visit.viewer(&caller, webhook.team_id.into()).await?,
        url: webhook.url,
        deliveries: deliveries::list(&visit.pool, Recipient::Webhook(id), &paging).await?,
    })
}

pub async fn test(visit: Visit, Admin(caller): Admin, Path(id): Path<WebhookId>) -> Result<Redirect> {
    webhooks::test(&visit.pool, webhooks::find(&visit.pool, &caller, id).await?, &caller.name).await?;
    Ok(Redirect::to(&format!("/webhooks/{id}")))
}

pub async fn remove(visit: Visit, Admin(caller): Admin, Path(id): Path<WebhookId>) -> Result<Redirect> {
    webhooks::remove(&visit.pool, webhooks::find(&visit.pool, &caller, id).await?).await?;
    visit.back_to(&caller, "/webhooks").await
}

pub async fn resend(
    visit: Visit,
    Admin(caller): Admin,
    Path(id): Path<DeliveryId>,
    Query(back): Query<Destination>,
) -> Result<Redirect> {
    deliveries::resend(&visit.pool, &caller, id).await.map(|()| Redirect::to(own_page(&back.next)))
}

fn blank_form() -> Form {
    Form::new([EventType::ProjectRegressed, EventType::ProjectRecovered].map(|event| ("events", event.to_string())))
}

async fn page(
    visit: &Visit,
    caller: &Caller,
    paging: &Paging,
    form: Form,
    created: Option<CreatedWebhook>,
) -> Result<Response> {
    let page = WebhooksPage {
        viewer: visit.viewer(caller, caller.team).await?,
        webhooks: webhooks::list(&visit.pool, caller.team, paging).await?,
        projects: projects::search(&visit.pool, caller.team, &Filter::default(), &Paging::first(PROJECTS_OFFERED))
            .await?
            .items,
        form,
        created,
    };
    forms::answer(&page.form, &page)
}
