use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use samebits_model::api::{IssuedToken, NewToken, Page, SignInLink, Token};
use samebits_model::ids::TokenId;
use utoipa_axum::routes;

use super::Routes;
use crate::app::App;
use crate::auth::{Admin, Reader, sessions, tokens};
use crate::error::Result;
use crate::extract::{Input, Path, Query};
use crate::paging::Paging;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(issue_token, list_tokens))
        .routes(routes!(revoke_token))
        .routes(routes!(issue_link_for_token))
        .routes(routes!(issue_own_link))
}

/// Issues a token.
#[utoipa::path(post, path = "/tokens", tag = "access", request_body = NewToken, responses((status = CREATED, body = IssuedToken)))]
async fn issue_token(
    State(app): State<App>,
    Admin(caller): Admin,
    Input(wanted): Input<NewToken>,
) -> Result<(StatusCode, Json<IssuedToken>)> {
    Ok((StatusCode::CREATED, Json(tokens::issue(&app.pool, &caller, &wanted).await?)))
}

/// Lists the tokens of the admin's teams, newest first.
#[utoipa::path(get, path = "/tokens", tag = "access", params(Paging), responses((status = OK, body = Page<Token>)))]
async fn list_tokens(
    State(app): State<App>,
    Admin(caller): Admin,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Token>>> {
    tokens::list(&app.pool, &caller, &paging).await.map(Json)
}

/// Revokes a token, with its sessions and links.
#[utoipa::path(delete, path = "/tokens/{id}", tag = "access", params(("id" = TokenId, Path)), responses((status = NO_CONTENT)))]
async fn revoke_token(State(app): State<App>, Admin(caller): Admin, Path(id): Path<TokenId>) -> Result<StatusCode> {
    tokens::revoke(&app.pool, &caller, id).await.map(|()| StatusCode::NO_CONTENT)
}

/// A one-time link that signs a browser in as the holder of another token.
#[utoipa::path(
    post, path = "/tokens/{id}/sign-in-links", tag = "access", params(("id" = TokenId, Path)),
    responses((status = CREATED, body = SignInLink))
)]
async fn issue_link_for_token(
    State(app): State<App>,
    Admin(caller): Admin,
    Path(id): Path<TokenId>,
) -> Result<(StatusCode, Json<SignInLink>)> {
    let (_, link) = tokens::issue_link(&app, &caller, id).await?;
    Ok((StatusCode::CREATED, Json(link)))
}

/// A one-time link that signs a browser in as the caller.
#[utoipa::path(post, path = "/sign-in-links", tag = "access", responses((status = CREATED, body = SignInLink)))]
async fn issue_own_link(State(app): State<App>, Reader(caller): Reader) -> Result<(StatusCode, Json<SignInLink>)> {
    Ok((StatusCode::CREATED, Json(sessions::issue_link(&app, caller.token).await?)))
}
