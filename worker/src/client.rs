//! Calls a samebits server, for workers and for the command line.

use std::time::Duration;

use reqwest::blocking::{RequestBuilder, Response};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Method, StatusCode};
use samebits_model::api::{Problem, TEAM_HEADER};
use serde::de::DeserializeOwned;
use url::Url;

/// Longer than the server ever holds an answer back.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(90);
/// For a blob, which may be gigabytes.
pub const TRANSFER_TIMEOUT: Duration = Duration::from_secs(6 * 3600);

#[derive(Clone)]
pub struct Client {
    http: reqwest::blocking::Client,
    base: String,
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("the server answered {status}: {detail}")]
    Refused { status: StatusCode, detail: String },
    #[error("no answer from the server")]
    Unanswered(#[from] reqwest::Error),
    #[error("the server's answer broke off")]
    BrokenOff(#[source] std::io::Error),
}

impl Client {
    pub fn new(server: &Url, token: &str, team: Option<&str>) -> anyhow::Result<Self> {
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", token.trim()))
            .map_err(|_| anyhow::anyhow!("the token is malformed"))?;
        bearer.set_sensitive(true);
        let mut headers = HeaderMap::from_iter([(AUTHORIZATION, bearer)]);
        if let Some(team) = team {
            headers.insert(TEAM_HEADER, team.try_into()?);
        }
        let http =
            reqwest::blocking::Client::builder().default_headers(headers).connect_timeout(Duration::from_secs(10));
        Ok(Self { http: http.timeout(ANSWER_TIMEOUT).build()?, base: server.as_str().trim_end_matches('/').into() })
    }

    /// `path` is relative to `/api/v1/`.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}/api/v1/{path}", self.base))
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    pub fn post(&self, path: &str) -> RequestBuilder {
        self.request(Method::POST, path)
    }
}

pub trait Call {
    /// Sends the request, and turns a problem document into an error.
    fn call(self) -> Result<Response, CallError>;

    fn call_for<T: DeserializeOwned>(self) -> Result<T, CallError>
    where
        Self: Sized,
    {
        Ok(self.call()?.json()?)
    }
}

impl Call for RequestBuilder {
    fn call(self) -> Result<Response, CallError> {
        let response = self.send()?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let detail = response
            .json::<Problem>()
            .map_or_else(|_| "this does not look like samebits".into(), |problem| problem.detail);
        Err(CallError::Refused { status, detail })
    }
}

impl CallError {
    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Refused { status, .. } => Some(*status),
            Self::Unanswered(_) | Self::BrokenOff(_) => None,
        }
    }

    /// Whether the same call may succeed later.
    pub fn is_passing(&self) -> bool {
        self.status().is_none_or(|status| status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS)
    }
}
