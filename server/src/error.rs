//! Turns errors into problem documents, in one place.

use std::fmt;
use std::time::Duration;

use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use samebits_model::api::Problem;
use samebits_model::limits;
use samebits_model::recipe::RecipeError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug)]
pub enum Error {
    /// The caller can fix it.
    Refused(Box<Problem>),
    /// The caller can try again later.
    TooBusy { detail: String, retry_after: Duration },
    /// Logged, and not shown.
    Internal(anyhow::Error),
}

impl Error {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self::Refused(Box::new(problem(status, detail.into())))
    }

    pub fn invalid(field: &str, message: impl fmt::Display) -> Self {
        let problem = problem(StatusCode::UNPROCESSABLE_ENTITY, format!("{field}: {message}"));
        Self::Refused(Box::new(Problem { field: Some(field.into()), ..problem }))
    }

    /// Also for what belongs to another team, so that nobody learns that it exists.
    pub fn not_found(what: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("there is no such {what}"))
    }

    pub fn conflict(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, detail)
    }

    pub fn forbidden(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, detail)
    }

    pub fn database_down() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "this server cannot reach Postgres; try again shortly")
    }

    pub fn too_large(limit: u64) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over the limit of {}", limits::size(limit)))
    }
}

fn problem(status: StatusCode, detail: String) -> Problem {
    let title = status.canonical_reason().unwrap_or_default().into();
    Problem { r#type: "about:blank".into(), title, status: status.as_u16(), detail, field: None, line: None }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let problem = match self {
            Self::Refused(problem) => *problem,
            Self::TooBusy { detail, retry_after } => {
                return ([(RETRY_AFTER, retry_after.as_secs() + 1)], Self::new(StatusCode::TOO_MANY_REQUESTS, detail))
                    .into_response();
            }
            Self::Internal(error) if error.downcast_ref().is_some_and(is_unreachable) => {
                tracing::warn!("{error:#}");
                return Self::database_down().into_response();
            }
            Self::Internal(error) => {
                tracing::error!("{error:#}");
                problem(StatusCode::INTERNAL_SERVER_ERROR, "the server had trouble; its log has the cause".into())
            }
        };
        let status = StatusCode::from_u16(problem.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let challenge = (status == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        (status, challenge, [(CONTENT_TYPE, "application/problem+json")], Extension(problem.clone()), Json(problem))
            .into_response()
    }
}

impl From<RecipeError> for Error {
    fn from(error: RecipeError) -> Self {
        let problem = problem(StatusCode::UNPROCESSABLE_ENTITY, error.to_string());
        Self::Refused(Box::new(Problem { field: error.key, line: error.line, ..problem }))
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        let deleted = || Self::new(StatusCode::NOT_FOUND, "something that this request needs has just been deleted");
        match error.as_database_error().and_then(|error| error.code()).as_deref() {
            None if matches!(error, sqlx::Error::RowNotFound) => deleted(),
            // A foreign key.
            Some("23503") => deleted(),
            // Postgres' two codes for a NUL, in text and in JSON.
            Some("22021" | "22P05") => Self::new(StatusCode::UNPROCESSABLE_ENTITY, "text may not hold a NUL character"),
            _ => Self::Internal(error.into()),
        }
    }
}

/// Postgres' codes that begin with 57P are for a server that is stopping or starting.
fn is_unreachable(error: &sqlx::Error) -> bool {
    let is_stopping =
        error.as_database_error().and_then(|error| error.code()).is_some_and(|code| code.starts_with("57P"));
    is_stopping || matches!(error, sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut)
}

macro_rules! internal {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::Internal(error.into())
            }
        }
    )*};
}

internal!(anyhow::Error, askama::Error, object_store::Error, serde_json::Error, std::io::Error, strum::ParseError);
internal!(samebits_model::digest::InvalidDigest);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(problem) => f.write_str(&problem.detail),
            Self::TooBusy { detail, .. } => f.write_str(detail),
            Self::Internal(error) => write!(f, "{error:#}"),
        }
    }
}

impl std::error::Error for Error {}
