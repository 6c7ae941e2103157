//! A forge on loopback: a private repository, hooks signed in the forge's way, and the API of `forge_api`.

use std::sync::{Arc, Mutex};

use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::IntoResponse;
use base64::prelude::*;
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::forge_api::{self, Told};
use super::http_server::{HttpServer, folder_routes};
use super::receiver::hmac;
use super::service::{Answer, Service, answer};
use super::{eventually, folder, items, shell, text, write_files};

pub const SOURCE_TOKEN: &str = "source-token-4417";
pub const FORGE_TOKEN: &str = "forge-token-9921";

pub struct Forge<'s> {
    service: &'s Service,
    kind: &'static str,
    pub project: String,
    pub secret: String,
    pub settings: Value,
    pub told: Arc<Mutex<Told>>,
    files: TempDir,
    _server: HttpServer,
}

impl<'s> Forge<'s> {
    pub fn connect(service: &'s Service, kind: &'static str, is_private: bool) -> Self {
        let (files, told) = (folder(&[]), Arc::<Mutex<Told>>::default());
        shell(files.path(), "git init -q -b main repo");
        let login = format!("Basic {}", BASE64_STANDARD.encode(format!("x-access-token:{SOURCE_TOKEN}")));
        let guard = move |request: Request, next: Next| {
            let is_admitted =
                !is_private || request.headers().get("authorization").is_some_and(|given| *given == login);
            async move {
                if is_admitted {
                    next.run(request).await
                } else {
                    (StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic")]).into_response()
                }
            }
        };
        let http_server = HttpServer::serve(
            folder_routes(files.path()).layer(middleware::from_fn(guard)).merge(forge_api::routes(kind, told.clone())),
        );
        let settings = json!({ "repository": { "forge": kind, "url": format!("{}/git/repo", http_server.url), "tags": ["v*"], "branches": ["main", "topic/*"] } });
        let created = service.post("/api/v1/projects", json!({ "name": kind, "settings": settings }));
        let project = text(&created["id"]).to_owned();
        for (name, value) in [("SOURCE_TOKEN", SOURCE_TOKEN), ("FORGE_TOKEN", FORGE_TOKEN)] {
            service.put(&format!("/api/v1/projects/{project}/secrets/{name}"), json!({ "value": value }));
        }
        Self {
            service,
            kind,
            project,
            secret: text(&created["hook"]["secret"]).into(),
            settings,
            told,
            files,
            _server: http_server,
        }
    }

    pub fn save_settings(&self) {
        self.service.put(&format!("/api/v1/projects/{}/settings", self.project), self.settings.clone());
    }

    pub fn commit(&self, branch: &str, files: &[(&str, &str)]) -> String {
        let repository = self.files.path().join("repo");
        shell(&repository, &format!("git switch -q {branch} 2>/dev/null || git switch -qC {branch}"));
        write_files(&repository, files);
        shell(&repository, "git add .; git commit -q --allow-empty -m change; git rev-parse HEAD")
    }

    /// Returns the id of the check.
    pub fn push(&self, branch: &str, commit: &str) -> String {
        started(self.hook(
            self.push_event(),
            &json!({ "ref": format!("refs/heads/{branch}"), "after": commit }).to_string(),
            &self.secret,
        ))
    }

    pub fn push_event(&self) -> &'static str {
        if self.kind == "gitlab" { "Push Hook" } else { "push" }
    }

    pub fn pull_request(&self, number: u32, commit: &str, from_fork: bool) -> Answer {
        let head = if from_fork { 2 } else { 1 };
        let (event, payload) = if self.kind == "gitlab" {
            let request = json!({ "action": "open", "iid": number, "last_commit": { "id": commit }, "target_branch": "main", "source_branch": "proposal", "source_project_id": head, "target_project_id": 1 });
            ("Merge Request Hook", json!({ "object_attributes": request }))
        } else {
            let request = json!({ "head": { "sha": commit, "repo": { "id": head } }, "base": { "ref": "main", "repo": { "id": 1 } } });
            ("pull_request", json!({ "action": "opened", "number": number, "pull_request": request }))
        };
        self.hook(event, &payload.to_string(), &self.secret)
    }

    pub fn hook(&self, event: &str, body: &str, secret: &str) -> Answer {
        let in_form =
            url::form_urlencoded::parse(body.as_bytes()).find(|(name, _)| name == "payload" && self.kind != "github");
        let signature = hex::encode(hmac(secret.as_bytes(), in_form.as_ref().map_or(body, |(_, json)| json)));
        let mut request =
            self.service.anonymous(Method::POST, &format!("/hooks/{}", self.project)).body(body.to_owned());
        request = match self.kind {
            "gitlab" => request.header("x-gitlab-event", event).header("x-gitlab-token", secret),
            _ => request.header("x-github-event", event).header("x-hub-signature-256", format!("sha256={signature}")),
        };
        if matches!(self.kind, "gitea" | "forgejo") {
            request = request
                .header(format!("x-{}-event", self.kind), event)
                .header(format!("x-{}-signature", self.kind), signature);
        }
        answer(request)
    }

    /// The commit's last status, once nothing is left to send.
    pub fn status(&self, commit: &str) -> Value {
        let log = format!("/api/v1/projects/{}/statuses", self.project);
        let is_settled = |delivery: &Value| {
            assert!(
                items(&delivery["attempts"])
                    .all(|attempt| [200, 201, 400].map(Value::from).contains(&attempt["status"])),
                "{delivery}"
            );
            delivery["state"] != "pending"
        };
        eventually("statuses settle", || items(&self.service.get(&log)["items"]).all(is_settled).then_some(()));
        self.told
            .lock()
            .unwrap()
            .statuses
            .iter()
            .rfind(|(sha, _)| sha == commit)
            .expect("the commit has no status")
            .1
            .clone()
    }
}

pub fn started(answer: Answer) -> String {
    assert_eq!(answer.status, 202, "{}", answer.body);
    text(&answer.body["check"]["id"]).into()
}
