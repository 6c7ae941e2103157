use axum::response::{Html, IntoResponse, Redirect, Response};
use samebits_model::ids::VerificationId;
use samebits_model::package::NewVerification;
use samebits_web::Form;
use samebits_web::verification::{VerificationPage, VerificationsPage, VerifyPage};

use super::forms::{self, Entered};
use super::{PageRequest, render};
use crate::auth::{Caller, Reader, Submitter};
use crate::error::Result;
use crate::extract::{Path, Query};
use crate::paging::Paging;
use crate::verifications;

pub async fn form(page_request: PageRequest, Submitter(caller): Submitter) -> Result<Response> {
    form_page(&page_request, &caller, Form::default()).await
}

pub async fn start(
    page_request: PageRequest,
    Submitter(caller): Submitter,
    Entered(form): Entered,
) -> Result<Response> {
    let wanted = NewVerification { packages: form.get("packages").into(), recipe: form.get("recipe").into() };
    match verifications::start(&page_request, &caller, &wanted).await {
        Ok(id) => Ok(Redirect::to(&format!("/verifications/{id}")).into_response()),
        Err(error) => form_page(&page_request, &caller, forms::refused(form, error)?).await,
    }
}

pub async fn show(
    page_request: PageRequest,
    Reader(caller): Reader,
    Path(id): Path<VerificationId>,
) -> Result<Html<String>> {
    let (verification, team) = verifications::read(&page_request, &caller, id).await?;
    render(&VerificationPage { viewer: page_request.viewer(&caller, team).await?, id, verification })
}

pub async fn list(
    page_request: PageRequest,
    Reader(caller): Reader,
    Query(paging): Query<Paging>,
) -> Result<Html<String>> {
    let verifications = verifications::list(&page_request, caller.team, &paging).await?;
    render(&VerificationsPage { viewer: page_request.viewer(&caller, caller.team).await?, verifications })
}

async fn form_page(page_request: &PageRequest, caller: &Caller, form: Form) -> Result<Response> {
    let page = VerifyPage { viewer: page_request.viewer(caller, caller.team).await?, form };
    forms::answer(&page.form, &page)
}
