//! A worker that speaks the protocol and builds nothing, so that a test decides what happens when.

use reqwest::Method;
use samebits_model::digest::Digest;
use samebits_model::machine::Machine;
use serde_json::{Value, json};

use super::service::{Answer, Service, answer};
use super::{eventually, text};

pub struct FakeWorker<'s> {
    service: &'s Service,
    token: String,
    pub id: String,
}

impl<'s> FakeWorker<'s> {
    /// It serves all teams.
    pub fn join(service: &'s Service, host: &str, labels: &[&str]) -> Self {
        let token = std::fs::read_to_string(service.data().join("worker-token")).unwrap().trim().into();
        let labels = labels.iter().map(|label| label.to_string()).collect();
        let machine = Machine { host: host.into(), labels, ..Machine::default() };
        let registration = json!({ "protocol": samebits_model::protocol::VERSION, "version": "0.0.9", "analysis": 1, "name": host, "slots": 1, "machine": machine });
        let fake_worker = Self { service, token, id: String::new() };
        Self { id: text(&fake_worker.post("workers", &registration).ok()["id"]).into(), ..fake_worker }
    }

    pub fn post(&self, path: &str, body: &Value) -> Answer {
        answer(self.service.anonymous(Method::POST, &format!("/api/v1/{path}")).bearer_auth(&self.token).json(body))
    }

    /// One request, which the server may hold.
    pub fn ask(&self) -> Answer {
        self.post(&format!("workers/{}/leases", self.id), &Value::Null)
    }

    pub fn lease(&self) -> Value {
        eventually("a lease", || Some(self.ask().ok()).filter(Value::is_object))
    }

    pub fn on(&self, lease: &Value, action: &str, body: &Value) -> Answer {
        self.post(&format!("leases/{}/{action}", text(&lease["id"])), body)
    }

    pub fn upload(&self, lease: &Value, digest: Digest, bytes: &str) -> Answer {
        let route = format!("/api/v1/leases/{}/blobs/{digest}", text(&lease["id"]));
        answer(self.service.anonymous(Method::PUT, &route).bearer_auth(&self.token).body(bytes.to_owned()))
    }

    /// Reports that the fetch or the run made `bytes`, and sends them if the team lacks them.
    pub fn finish(&self, lease: &Value, bytes: &str) {
        if self.on(lease, "lacking", &json!([Digest::of(bytes)])).ok()["blobs"] != json!([]) {
            self.upload(lease, Digest::of(bytes), bytes).ok();
        }
        self.report(lease, bytes).ok();
    }

    pub fn report(&self, lease: &Value, bytes: &str) -> Answer {
        let sha256 = Digest::of(bytes);
        let outcome = match text(&lease["work"]["kind"]) {
            "fetch" => json!({ "kind": "snapshot", "sha256": sha256, "compiled_count": 0, "compiled_examples": [] }),
            _ => json!({ "kind": "built", "artifacts": [{ "path": "out", "sha256": sha256, "size": bytes.len() }] }),
        };
        let result = json!({ "outcome": outcome, "started_at": chrono::Utc::now(), "seconds": 1, "log_tail": "" });
        self.on(lease, "completion", &json!({ "result": result, "outlines": [] }))
    }
}
