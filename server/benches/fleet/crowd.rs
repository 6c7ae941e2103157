//! Workers that speak the real protocol, each on a connection of its own, and build nothing.

use anyhow::{Context, Result, ensure};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use samebits_model::digest::Digest;
use samebits_model::machine::Machine;
use samebits_model::protocol::{self, Lacking, Lease, Registered, Registration};
use samebits_model::task::Work;
use serde_json::{Value, json};

use crate::stand::Stand;

pub const WORKERS: usize = 1000;

pub struct Worker {
    http: reqwest::Client,
    base: String,
    token: String,
    id: String,
}

pub async fn gather(stand: &Stand, count: usize, hosts: usize) -> Result<Vec<Worker>> {
    let tools = ["cc", "clang", "cmake", "gcc", "git", "glibc", "go", "ld", "make", "python3", "rustc", "tar"];
    let mut crowd = Vec::new();
    for number in 0..count {
        let machine = Machine {
            host: format!("host-{}", number % hosts),
            labels: tools.map(String::from).into(),
            tools: tools.map(|tool| (tool.into(), format!("{tool} (Debian 12.2.0-14+deb12u1) 12.2.0"))).into(),
            ..Machine::default()
        };
        let (name, version) = (format!("worker-{number}"), env!("CARGO_PKG_VERSION").into());
        let registration = Registration { protocol: protocol::VERSION, version, analysis: 1, name, slots: 1, machine };
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_idle_timeout(None).build()?;
        let worker = Worker {
            http,
            base: format!("{}/api/v1", stand.url),
            token: stand.worker_token.clone(),
            id: String::new(),
        };
        let registered: Registered =
            send(worker.request(Method::POST, "workers").json(&registration)).await?.json().await?;
        crowd.push(Worker { id: registered.id.to_string(), ..worker });
    }
    Ok(crowd)
}

impl Worker {
    pub async fn ask(&self) -> Result<Option<Lease>> {
        let response = send(self.request(Method::POST, &format!("workers/{}/leases", self.id))).await?;
        Ok(if response.status() == StatusCode::NO_CONTENT { None } else { Some(response.json().await?) })
    }

    pub async fn lease(&self) -> Result<Lease> {
        self.ask().await?.context("the queue has nothing for a worker")
    }

    pub async fn renew(&self, leases: &[Lease]) -> Result<()> {
        let ended: Vec<Value> = send(
            self.request(Method::POST, "leases/renewal").json(&Vec::from_iter(leases.iter().map(|lease| lease.id))),
        )
        .await?
        .json()
        .await?;
        ensure!(ended.is_empty(), "a lease has lapsed");
        Ok(())
    }

    /// Reports that the task made `bytes`, and sends them if the team lacks them.
    pub async fn finish(&self, lease: &Lease, bytes: &str) -> Result<()> {
        let on_lease = |method, path: &str| self.request(method, &format!("leases/{}/{path}", lease.id));
        let sha256 = Digest::of(bytes);
        let lacking: Lacking = send(on_lease(Method::POST, "lacking").json(&[sha256])).await?.json().await?;
        if !lacking.blobs.is_empty() {
            send(on_lease(Method::PUT, &format!("blobs/{sha256}")).body(bytes.to_owned())).await?.bytes().await?;
        }
        let outcome = match lease.work {
            Work::Fetch { .. } => {
                json!({ "kind": "snapshot", "sha256": sha256, "compiled_count": 0, "compiled_examples": [] })
            }
            _ => json!({ "kind": "built", "artifacts": artifacts(bytes) }),
        };
        let completion = json!({ "result": result(outcome), "outlines": [] });
        send(on_lease(Method::POST, "completion").json(&completion)).await.map(drop)
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}/{path}", self.base)).bearer_auth(&self.token)
    }
}

pub fn artifacts(bytes: &str) -> Value {
    json!([{ "path": "out", "sha256": Digest::of(bytes), "size": bytes.len(), "executable": false }])
}

pub fn result(outcome: Value) -> Value {
    json!({ "outcome": outcome, "started_at": chrono::Utc::now(), "seconds": 1, "log": null, "log_tail": "" })
}

async fn send(request: RequestBuilder) -> Result<Response> {
    Ok(request.send().await?.error_for_status()?)
}
