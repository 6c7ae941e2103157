use axum::response::{IntoResponse, Redirect, Response};
use samebits_model::ids::{ProjectId, WaiverId};
use samebits_model::project::NewWaiver;
use samebits_web::Form;
use samebits_web::project::WaiversPage;
use serde_json::json;

use super::forms::{self, Entered};
use super::{PageRequest, project};
use crate::error::{Error, Result};
use crate::extract::{Path, Query};
use crate::projects::access::{Access, Managed, Readable};
use crate::projects::waivers;

/// The query fills the form in, as when a difference's page leads here.
pub async fn list(
    page_request: PageRequest,
    Readable(project): Readable,
    Query(given): Query<Vec<(String, String)>>,
) -> Result<Response> {
    page(&page_request, &project, Form::new(given)).await
}

pub async fn add(page_request: PageRequest, Managed(project): Managed, Entered(form): Entered) -> Result<Response> {
    let added = async {
        let wanted: NewWaiver = forms::body(json!({
            "location": form.lines("location"),
            "cause": form.filled("cause"),
            "reason": form.get("reason").trim(),
            "until": form.filled("until").ok_or_else(|| Error::invalid("until", "give the last day on which it holds"))?,
        }))?;
        let owner = form.filled("owner").unwrap_or(&project.caller.name);
        waivers::add(&page_request, project.id, wanted.waiver(), owner.into(), project.caller.actor()).await
    };
    match added.await {
        Ok(_) => Ok(back(project.id).into_response()),
        Err(error) => page(&page_request, &project, forms::refused(form, error)?).await,
    }
}

pub async fn remove(
    page_request: PageRequest,
    Managed(project): Managed,
    Path((_, waiver)): Path<(ProjectId, WaiverId)>,
) -> Result<Redirect> {
    waivers::remove(&page_request, project.id, waiver, project.caller.actor()).await.map(|()| back(project.id))
}

async fn page(page_request: &PageRequest, project: &Access, form: Form) -> Result<Response> {
    let (viewer, listed) = project::frame(page_request, project).await?;
    let page = WaiversPage { viewer, listed, waivers: waivers::list(&page_request.pool, project.id).await?, form };
    forms::answer(&page.form, &page)
}

fn back(project: ProjectId) -> Redirect {
    Redirect::to(&format!("/projects/{project}/waivers"))
}
