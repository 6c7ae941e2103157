//! The routes of a forge's API that we call, with the rules that each forge has for them.

use std::sync::{Arc, Mutex};

use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::IntoResponse;
use axum::routing::{get, patch, post, put};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::forge::FORGE_TOKEN;
use super::text;

#[derive(Default)]
pub struct Told {
    /// Each after its commit.
    pub statuses: Vec<(String, Value)>,
    /// A comment's id is its place here.
    pub comments: Vec<String>,
    pub suggestions: Vec<Value>,
    /// What GitLab lists for any commit.
    pub pipelines: Vec<Value>,
}

type Shared = State<Arc<Mutex<Told>>>;

pub fn routes(kind: &'static str, told: Arc<Mutex<Told>>) -> Router {
    let (base, scheme) = match kind {
        "github" => ("/api/v3/repos/git/repo", "Bearer"),
        "gitlab" => ("/api/v4/projects/git%2Frepo", "Bearer"),
        _ => ("/api/v1/repos/git/repo", "token"),
    };
    let routes = match kind {
        "gitlab" => Router::new()
            .route("/pipelines", get(async |State(told): Shared| Json(told.lock().unwrap().pipelines.clone())))
            .route(
                "/merge_requests/{number}",
                get(async || Json(json!({ "diff_refs": { "base_sha": "b0", "start_sha": "s0" } }))),
            )
            .route("/merge_requests/{number}/notes", post(comment))
            .route("/merge_requests/{number}/notes/{id}", put(edit))
            .route("/merge_requests/{number}/discussions", post(suggest)),
        _ => Router::new()
            .route("/issues/{number}/comments", post(comment))
            .route("/issues/comments/{id}", patch(edit))
            .route("/pulls/{number}/comments", post(suggest)),
    };
    let status = async move |State(told): Shared, Path(sha): Path<String>, Json(status): Json<Value>| {
        set_status(kind, &mut told.lock().unwrap(), sha, status)
    };
    let guard = move |request: Request, next: Next| async move {
        let headers = request.headers();
        let is_admitted =
            headers["authorization"] == format!("{scheme} {FORGE_TOKEN}") && headers.contains_key("user-agent");
        if is_admitted { next.run(request).await } else { StatusCode::UNAUTHORIZED.into_response() }
    };
    Router::new()
        .nest(base, routes.route("/statuses/{sha}", post(status)).layer(middleware::from_fn(guard)))
        .with_state(told)
}

fn set_status(kind: &str, told: &mut Told, sha: String, status: Value) -> StatusCode {
    let states = if kind == "gitlab" {
        "pending running success failed canceled skipped"
    } else {
        "pending success failure error"
    };
    let description = text(&status["description"]);
    let last = told.statuses.iter().rfind(|(other, _)| *other == sha);
    if !states.split(' ').any(|state| status["state"] == state)
        || description.chars().count() > 140
        || description.contains(|c: char| c.len_utf8() > 3)
    {
        StatusCode::UNPROCESSABLE_ENTITY
    } else if kind == "gitlab" && status["ref"].is_null() {
        StatusCode::NOT_FOUND
    } else if kind == "gitlab"
        && status["state"] == "pending"
        && last.is_some_and(|(_, last)| last["state"] == "pending")
    {
        StatusCode::BAD_REQUEST
    } else {
        told.statuses.push((sha, status));
        StatusCode::CREATED
    }
}

async fn comment(State(told): Shared, Json(comment): Json<Value>) -> (StatusCode, Json<Value>) {
    let comments = &mut told.lock().unwrap().comments;
    comments.push(text(&comment["body"]).into());
    (StatusCode::CREATED, Json(json!({ "id": comments.len() - 1 })))
}

async fn edit(State(told): Shared, Path(numbers): Path<Vec<usize>>, Json(comment): Json<Value>) {
    told.lock().unwrap().comments[*numbers.last().unwrap()] = text(&comment["body"]).into();
}

async fn suggest(State(told): Shared, Json(suggestion): Json<Value>) -> StatusCode {
    told.lock().unwrap().suggestions.push(suggestion);
    StatusCode::CREATED
}
