//! Joins the API and the pages, and gives every answer the same protections.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router, middleware};
use samebits_model::api::Problem;
use samebits_model::event::Event;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;

use crate::app::App;
use crate::error::Error;
use crate::{api, availability, pages};

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

#[derive(OpenApi)]
#[openapi(
    info(title = "samebits", description = "A token with several teams names one in the `Samebits-Team` header or the `team` parameter."),
    security(("token" = [])),
    components(schemas(Problem, Event))
)]
struct Document;

pub fn router(app: App) -> Router {
    let document = Json(openapi());
    Router::from(api::routes())
        .route("/api/openapi.json", get(async || document))
        .method_not_allowed_fallback(async || {
            Error::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
        .merge(pages::routes())
        .fallback(async || Error::not_found("page"))
        .layer(middleware::from_fn_with_state(app.clone(), availability::refuse_while_down))
        .layer(middleware::from_fn(pages::show_problems))
        .layer(middleware::map_response(protect))
        .with_state(app)
}

/// Made from the handlers, so that it cannot drift from them.
pub fn openapi() -> utoipa::openapi::OpenApi {
    let mut document = OpenApiRouter::with_openapi(Document::openapi()).merge(api::routes()).into_openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let problem = ResponseBuilder::new().description("An error").content("application/problem+json", problem).build();
    for item in document.paths.paths.values_mut() {
        for operation in [&mut item.get, &mut item.post, &mut item.put, &mut item.delete].into_iter().flatten() {
            operation.responses.responses.insert("default".into(), problem.clone().into());
        }
    }
    document
}

async fn protect(mut response: Response) -> Response {
    let protections = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in protections {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
