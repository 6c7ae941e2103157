use axum::response::{IntoResponse, Redirect, Response};
use samebits_model::ids::ProjectId;
use samebits_model::project::Hook;
use samebits_web::Form;
use samebits_web::project::SecretsPage;

use super::forms::{self, Entered};
use super::{PageRequest, project};
use crate::error::Result;
use crate::extract::Path;
use crate::projects::access::{Access, Managed};
use crate::projects::{secrets, settings};

pub async fn list(page_request: PageRequest, Managed(project): Managed) -> Result<Response> {
    page(&page_request, &project, None, Form::default()).await
}

pub async fn set(page_request: PageRequest, Managed(project): Managed, Entered(form): Entered) -> Result<Response> {
    match secrets::set(&page_request, project.id, form.get("name").trim(), form.get("value"), project.caller.actor())
        .await
    {
        Ok(()) => Ok(back(project.id).into_response()),
        Err(error) => page(&page_request, &project, None, forms::refused(form, error)?).await,
    }
}

pub async fn remove(
    page_request: PageRequest,
    Managed(project): Managed,
    Path((_, name)): Path<(ProjectId, String)>,
) -> Result<Redirect> {
    secrets::remove(&page_request.pool, project.id, &name, project.caller.actor()).await.map(|()| back(project.id))
}

pub async fn renew_hook(
    page_request: PageRequest,
    Managed(project): Managed,
    Entered(form): Entered,
) -> Result<Response> {
    match settings::renew_hook(
        &page_request,
        project.id,
        form.filled("secret").map(String::from),
        project.caller.actor(),
    )
    .await
    {
        Ok(hook) => page(&page_request, &project, Some(hook), Form::default()).await,
        Err(error) => page(&page_request, &project, None, forms::refused(form, error)?).await,
    }
}

pub async fn page(page_request: &PageRequest, project: &Access, hook: Option<Hook>, form: Form) -> Result<Response> {
    let (viewer, listed) = project::frame(page_request, project).await?;
    let (hook_url, secrets) =
        (settings::hook_url(page_request, project.id), secrets::names(&page_request.pool, project.id).await?);
    let page = SecretsPage { viewer, listed, hook_url, hook, secrets, form };
    forms::answer(&page.form, &page)
}

fn back(project: ProjectId) -> Redirect {
    Redirect::to(&format!("/projects/{project}/secrets"))
}
