use axum::response::{IntoResponse, Redirect, Response};
use samebits_model::ids::ProjectId;
use samebits_model::project::Hook;
use samebits_web::Form;
use samebits_web::project::SecretsPage;

use super::forms::{self, Entered};
use super::{Visit, project};
use crate::error::Result;
use crate::extract::Path;
use crate::projects::access::{Access, Managed};
use crate::projects::{secrets, settings};

pub async fn list(visit: Visit, Managed(project): Managed) -> Result<Response> {
    page(&visit, &project, None, Form::default()).await
}

pub async fn set(visit: Visit, Managed(project): Managed, Entered(form): Entered) -> Result<Response> {
    match secrets::set(&visit, project.id, form.get("name").trim(), form.get("value")).await {
        Ok(()) => Ok(back(project.id).into_response()),
        Err(error) => page(&visit, &project, None, forms::refused(form, error)?).await,
    }
}

pub async fn remove(
    visit: Visit,
    Managed(project): Managed,
    Path((_, name)): Path<(ProjectId, String)>,
) -> Result<Redirect> {
    secrets::remove(&visit.pool, project.id, &name).await.map(|()| back(project.id))
}

pub async fn renew_hook(visit: Visit, Managed(project): Managed, Entered(form): Entered) -> Result<Response> {
    match settings::renew_hook(&visit, &visit.pool, project.id, form.filled("secret").map(String::from)).await {
        Ok(hook) => page(&visit, &project, Some(hook), Form::default()).await,
        Err(error) => page(&visit, &project, None, forms::refused(form, error)?).await,
    }
}

pub async fn page(visit: &Visit, project: &Access, hook: Option<Hook>, form: Form) -> Result<Response> {
    let (viewer, listed) = project::frame(visit, project).await?;
    let (hook_url, secrets) = (settings::hook_url(visit, project.id), secrets::names(&visit.pool, project.id).await?);
    let page = SecretsPage { viewer, listed, hook_url, hook, secrets, form };
    forms::answer(&page.form, &page)
}

fn back(project: ProjectId) -> Redirect {
    Redirect::to(&format!("/projects/{project}/secrets"))
}
