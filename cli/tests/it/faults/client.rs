//! A team that submits checks whose answers it knows, and receives alerts, whatever is down.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use samebits_model::digest::Digest;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::Dice;
use super::cluster::{ADMIN_TOKEN, SERVERS, TestCluster};
use crate::support::service::{Answer, http_client};
use crate::support::{eventually, folder, shell, text};

pub const DOOMED: &str = "doomed";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Steady,
    Uploaded,
    Stamped,
    Broken,
}

pub struct Client {
    servers: [String; 2],
    turn: AtomicUsize,
    http: reqwest::blocking::Client,
    /// The id and the body of each event that was acknowledged, as often as it came.
    pub events: Arc<Mutex<Vec<(String, Value)>>>,
    _receiver: Runtime,
}

impl Client {
    pub fn subscribe(cluster: &TestCluster) -> Self {
        let (events, calls) = (Arc::new(Mutex::new(Vec::new())), Arc::new(AtomicUsize::new(0)));
        let received = events.clone();
        let receive = async move |headers: HeaderMap, body: String| {
            if calls.fetch_add(1, Ordering::Relaxed) % 10 == 3 {
                return StatusCode::INTERNAL_SERVER_ERROR;
            }
            received.lock().unwrap().push((headers["webhook-id"].to_str().unwrap().into(), body.parse().unwrap()));
            StatusCode::OK
        };
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind((cluster.address("gateway"), 0))).unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        runtime.spawn(async { axum::serve(listener, Router::new().fallback(receive)).await });

        let servers = SERVERS.map(|server| format!("http://{}:7878/api/v1", cluster.address(server)));
        let client = Self { servers, turn: AtomicUsize::new(0), http: http_client(), events, _receiver: runtime };
        let webhook =
            json!({ "url": url, "events": ["check.finished", "check.failed", "project.regressed", "worker.lost"] });
        client.call(Method::POST, "webhooks", |request| request.json(&webhook)).ok();
        client
    }

    /// Tries each server in turn until one answers for itself.
    pub fn call(&self, method: Method, path: &str, fill: impl Fn(RequestBuilder) -> RequestBuilder) -> Answer {
        eventually(path, || {
            let server = &self.servers[self.turn.fetch_add(1, Ordering::Relaxed) % 2];
            let request = self.http.request(method.clone(), format!("{server}/{path}")).bearer_auth(ADMIN_TOKEN);
            let response = fill(request.timeout(Duration::from_secs(20))).send().ok()?;
            let (status, body) = (response.status().as_u16(), response.text().ok()?);
            (status < 500).then(|| Answer { status, body: body.parse().unwrap_or(Value::String(body)) })
        })
    }

    pub fn get(&self, path: &str) -> Value {
        self.call(Method::GET, path, |request| request).ok()
    }

    pub fn submit(&self, number: usize, kind: Kind) -> String {
        self.submit_as(&format!("project-{number}"), &number.to_string(), number, kind)
    }

    /// Its blobs are those of the check `number`, which must not lose them. It is deleted at any stage, alone or with its project.
    pub fn submit_and_delete(&self, number: usize, count: usize, dice: &mut Dice) {
        let check = self.submit_as(DOOMED, &format!("{DOOMED}-{count}"), number, Kind::Steady);
        self.get(&format!("checks/{check}?wait={}", dice.below(12)));
        let project = self.get(&format!("projects?q={DOOMED}"))["items"][0]["id"].take();
        let route = if dice.below(3) == 0 { format!("projects/{}", text(&project)) } else { format!("checks/{check}") };
        // A server may die between its commit and its answer.
        assert!(matches!(self.call(Method::DELETE, &route, |request| request).status, 204 | 404));
        assert_eq!(self.call(Method::GET, &format!("checks/{check}"), |request| request).status, 404);
    }

    fn submit_as(&self, project: &str, key: &str, number: usize, kind: Kind) -> String {
        // It ignores a write that fails, so a full disk would pass for a difference if nothing guarded against that.
        let steady = "sleep 0.5; yes \"check $(cat in)\" | head -n 5000 > out || true";
        let build = match kind {
            Kind::Steady | Kind::Uploaded => steady,
            Kind::Stamped => "echo \"check $(cat in) on $(uname -n)\" > out",
            Kind::Broken => "echo no such header; exit 1",
        };
        let source = match kind {
            Kind::Uploaded => json!({ "upload": self.upload(number) }),
            _ => json!({ "files": { "in": number.to_string() } }),
        };
        // Using up process ids is most of the cost of so small a run.
        let recipe = json!({ "name": project, "build": build, "artifacts": ["out"], "source": source, "vary": { "skip": ["pid"] } });
        let accepted =
            self.call(Method::POST, "checks", |request| request.header("idempotency-key", key).json(&recipe));
        text(&accepted.ok()["id"]).into()
    }

    /// A corrupt copy goes first.
    fn upload(&self, number: usize) -> Digest {
        let source = folder(&[("in", &number.to_string())]);
        shell(source.path(), "tar -cf archive in");
        let archive = std::fs::read(source.path().join("archive")).unwrap();
        let digest = Digest::of(&archive);
        let send =
            |bytes: &[u8]| self.call(Method::PUT, &format!("uploads/{digest}"), |request| request.body(bytes.to_vec()));
        assert_eq!([send(&archive[1..]).status, send(&archive).status], [422, 200]);
        digest
    }

    pub fn wait(&self, check: &str) -> Value {
        let has_ended = |report: &Value| report["state"] != "queued" && report["state"] != "running";
        let mut reports = (0..240).map(|_| self.get(&format!("checks/{check}?wait=5")));
        reports.find(has_ended).unwrap_or_else(|| panic!("check {check} did not end in 20 minutes"))
    }
}
