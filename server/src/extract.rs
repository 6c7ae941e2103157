//! axum's extractors, refusing with problem documents and stated limits.

use axum::body::Bytes;
use axum::extract::rejection::{FormRejection, PathRejection, QueryRejection};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::header::CONTENT_LENGTH;
use axum::http::{HeaderMap, StatusCode};
use samebits_model::limits;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

const LARGE_DOCUMENT: usize = 64 << 10;

#[derive(FromRequestParts)]
#[from_request(via(axum::extract::Path), rejection(Error))]
pub struct Path<T>(pub T);

#[derive(FromRequestParts)]
#[from_request(via(axum::extract::Query), rejection(Error))]
pub struct Query<T>(pub T);

#[derive(FromRequest)]
#[from_request(via(axum::Form), rejection(Error))]
pub struct Form<T>(pub T);

pub struct RawBody<const LIMIT: u64 = { limits::BODY_BYTES }>(pub Bytes);

pub struct Input<T, const LIMIT: u64 = { limits::BODY_BYTES }>(pub T);

impl<S: Sync, const LIMIT: u64> FromRequest<S> for RawBody<LIMIT> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        refuse_if_longer(request.headers(), LIMIT)?;
        axum::body::to_bytes(request.into_body(), LIMIT as usize).await.map(Self).map_err(|_| Error::too_large(LIMIT))
    }
}

impl<S: Sync, T: DeserializeOwned + Send + 'static, const LIMIT: u64> FromRequest<S> for Input<T, LIMIT> {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let RawBody(bytes) = RawBody::<LIMIT>::from_request(request, state).await?;
        parse_aside(bytes, from_json).await.map(Self)
    }
}

/// A large document is parsed on another thread, where it delays no other request.
pub async fn parse_aside<T: Send + 'static>(
    document: impl AsRef<[u8]> + Send + 'static,
    parse: fn(&[u8]) -> Result<T>,
) -> Result<T> {
    if document.as_ref().len() < LARGE_DOCUMENT {
        return parse(document.as_ref());
    }
    tokio::task::spawn_blocking(move || parse(document.as_ref())).await.map_err(anyhow::Error::from)?
}

pub fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(bytes)).map_err(|error| {
        let message = error.inner().to_string();
        let missing = message.strip_prefix("missing field `").and_then(|rest| rest.split('`').next());
        match (error.path().to_string().as_str(), missing) {
            _ if !error.inner().is_data() => {
                Error::new(StatusCode::BAD_REQUEST, format!("the body is not JSON: {message}"))
            }
            (".", Some(field)) => Error::invalid(field, "this key is required"),
            (".", None) => Error::invalid("body", &message),
            (path, _) => Error::invalid(path, &message),
        }
    })
}

/// Refuses by the stated length, before any of the body is read.
pub fn refuse_if_longer(headers: &HeaderMap, limit: u64) -> Result<()> {
    let length = header(headers, CONTENT_LENGTH.as_str()).and_then(|length| length.parse::<u64>().ok());
    if length.is_some_and(|length| length > limit) { Err(Error::too_large(limit)) } else { Ok(()) }
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

impl From<PathRejection> for Error {
    fn from(_: PathRejection) -> Self {
        Self::not_found("page")
    }
}

impl From<QueryRejection> for Error {
    fn from(rejection: QueryRejection) -> Self {
        Self::new(rejection.status(), rejection.body_text())
    }
}

impl From<FormRejection> for Error {
    fn from(rejection: FormRejection) -> Self {
        Self::new(rejection.status(), rejection.body_text())
    }
}
