use axum::response::{Redirect, Response};
use samebits_model::ids::TokenId;
use samebits_web::team::{TokenNews, TokensPage};
use samebits_web::{Form, Viewer};
use serde_json::json;

use super::PageRequest;
use super::forms::{self, Entered};
use crate::auth::{Admin, Caller, tokens};
use crate::error::Result;
use crate::extract::{Path, Query};
use crate::paging::Paging;

pub async fn list(page_request: PageRequest, Admin(caller): Admin, Query(paging): Query<Paging>) -> Result<Response> {
    page(&page_request, &caller, &paging, Form::default(), None).await
}

pub async fn issue(page_request: PageRequest, Admin(caller): Admin, Entered(form): Entered) -> Result<Response> {
    let wanted = json!({ "name": form.get("name").trim(), "role": form.get("role"), "all_teams": form.filled("all_teams").is_some(), "expires_in": form.filled("expires_in") });
    let (form, news) = match async { tokens::issue(&page_request.pool, &caller, &forms::body(wanted)?).await }.await {
        Ok(issued) => (Form::default(), Some(TokenNews::Token(issued))),
        Err(error) => (forms::refused(form, error)?, None),
    };
    page(&page_request, &caller, &Paging::default(), form, news).await
}

pub async fn issue_link(page_request: PageRequest, Admin(caller): Admin, Path(id): Path<TokenId>) -> Result<Response> {
    let (token, link) = tokens::issue_link(&page_request, &caller, id).await?;
    let news = TokenNews::Link(token, link);
    page(&page_request, &caller, &Paging::default(), Form::default(), Some(news)).await
}

pub async fn revoke(page_request: PageRequest, Admin(caller): Admin, Path(id): Path<TokenId>) -> Result<Redirect> {
    tokens::revoke(&page_request.pool, &caller, id).await?;
    page_request.back_to(&caller, "/tokens").await
}

async fn page(
    page_request: &PageRequest,
    caller: &Caller,
    paging: &Paging,
    form: Form,
    news: Option<TokenNews>,
) -> Result<Response> {
    let page = TokensPage {
        viewer: Viewer { path: "/tokens".into(), ..page_request.viewer(caller, caller.team).await? },
        tokens: tokens::list(&page_request.pool, caller, paging).await?,
        may_span_teams: caller.teams.ids().is_none(),
        form,
        news,
    };
    forms::answer(&page.form, &page)
}
