//! A form is turned into the body that the API takes, so that both accept and refuse the same things in the same words.

use askama::Template;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use samebits_web::Form;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::render;
use crate::error::{Error, Result};
use crate::extract;

pub struct Entered(pub Form);

impl<S: Send + Sync> FromRequest<S> for Entered {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let extract::Form(values) = extract::Form::<Vec<(String, String)>>::from_request(request, state).await?;
        Ok(Self(Form::new(values)))
    }
}

pub fn body<T: DeserializeOwned>(fields: Value) -> Result<T> {
    serde_path_to_error::deserialize(fields).map_err(|error| Error::invalid(&error.path().to_string(), error.inner()))
}

/// The form with its complaint, if the error is one that the user can fix or wait out.
pub fn refused(mut form: Form, error: Error) -> Result<Form> {
    if matches!(error, Error::Internal(_)) {
        return Err(error);
    }
    form.problem = error.into_response().extensions_mut().remove();
    Ok(form)
}

/// The status is the refusal's, if the form has one.
pub fn answer(form: &Form, page: &impl Template) -> Result<Response> {
    let status = form.problem.as_ref().and_then(|problem| StatusCode::from_u16(problem.status).ok());
    Ok((status.unwrap_or(StatusCode::OK), render(page)?).into_response())
}
