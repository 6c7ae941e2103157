//! Servers that share a database, and real workers while servers and workers come and go.

use std::fs;
use std::process::Command;

use nix::sys::signal::Signal;
use reqwest::Method;
use samebits_model::digest::Digest;
use samebits_server::postgres::Cluster;
use serde_json::Value;

use crate::support::database::sql;
use crate::support::seaweed::Seaweed;
use crate::support::service::{Service, answer};
use crate::support::{Process, eventually, folder, items, recipe, samebits, stderr, text};

/// Its first run goes on until the folder has a file called `go`.
fn gated(gate: &tempfile::TempDir) -> String {
    let build = format!("echo begun; until [ -e {}/go ]; do sleep 0.1; done; echo built > out", gate.path().display());
    recipe(&build, "source.files = {}")
}

fn refusal(mut command: Command, first: &Service) -> String {
    let home = folder(&[]);
    command.args(["server", "--listen", "127.0.0.1:0", "--data"]).arg(home.path());
    let output = command.env("DATABASE_URL", first.database_url()).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    stderr(&output)
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn on_s3_replicas_share_one_postgres_and_one_bucket() {
    let seaweed = Seaweed::start();
    let first = Service::start_in(folder(&[]), seaweed.samebits(), &["--workers", "0"]);
    let with_key = |mut command: Command| {
        command
            .env("DATABASE_URL", first.database_url())
            .env("SAMEBITS_SECRET_KEY_FILE", first.data().join("secret-key"));
        command
    };
    let second = Service::start_in(folder(&[]), with_key(seaweed.samebits()), &["--workers", "1"]);

    // Large enough to go up in parts.
    let large = "0123456789abcdef\n".repeat(800_000);
    let check = first.submit(&recipe("echo noise; yes 0123456789abcdef | head -n 800000 > out", "source.files = {}"));
    let report = first.ended(&check);
    assert_eq!(report["verdict"], "reproducible", "{}", report["summary"]);
    assert!(first.get(&format!("/api/v1/checks/{check}/artifacts/{}", Digest::of(&large))) == large);
    assert_eq!(
        first.get(&format!("/api/v1/checks/{check}/tasks/{}/log?offset=2", text(&report["runs"][0]["id"]))),
        "ise\n"
    );

    let wrong = second.request(Method::PUT, &format!("/api/v1/uploads/{}", Digest::of("other"))).body(large);
    assert_eq!(answer(wrong).status, 422);
    answer(second.request(Method::POST, "/api/v1/uploads").body("unnamed")).ok();
    let verified = with_key(seaweed.samebits()).args(["verify-blobs", "--data"]).arg(first.data()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&verified.stdout), "9 sound, 0 damaged\n", "{}", stderr(&verified));
    assert!(!first.data().join("blobs").exists());

    assert!(refusal(seaweed.samebits(), &first).contains("another secret key"));
    assert!(refusal(with_key(samebits()), &first).contains("another store"));
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_finished_build_outlasts_a_server_that_is_down_for_longer_than_a_lease() {
    let (database, gate) = (folder(&[]), folder(&[]));
    let cluster = Cluster::start(database.path()).unwrap();
    let start = |home, listen: &str| {
        let arguments =
            ["--workers", "0", "--lease-seconds", "6", "--database-url", &cluster.url(), "--listen", listen];
        Service::start_in(home, samebits(), &arguments)
    };
    let mut service = start(folder(&[]), "127.0.9.1:0");
    let _worker = service.worker("patient", &["--expose", gate.path().to_str().unwrap()]);
    let check = service.submit(&gated(&gate));
    let task = text(&service.task_printing(&check, "begun")["id"]).to_owned();
    let of_task = |columns| sql(&cluster.url(), &format!("select {columns} from tasks where id = '{task}'"));
    let lease = of_task("lease_id");

    service.process.end_with(Signal::SIGKILL);
    fs::write(gate.path().join("go"), "").unwrap();
    eventually("the lease runs out", || (of_task("lease_expires_at < now()") == "t").then_some(()));
    let service = start(service.home, service.url.trim_start_matches("http://"));
    assert_eq!(service.ended(&check)["verdict"], "reproducible");
    assert_eq!(of_task("lease_id, state, failed_attempt_hosts"), format!("{lease}|done|{{}}"));
}

#[test]
fn readiness_follows_postgres_and_liveness_does_not() {
    let database = folder(&[]);
    let cluster = Cluster::start(database.path()).unwrap();
    let service = Service::start_with(&["--workers", "0", "--database-url", &cluster.url()]);
    let probes = || ["/healthz", "/readyz"].map(|route| answer(service.anonymous(Method::GET, route)).status);
    assert_eq!(probes(), [200, 200]);
    drop(cluster);
    assert_eq!(probes(), [200, 503]);
}

#[test]
fn sigterm_lets_a_build_finish_and_the_log_is_json() {
    let (service, gate) = (Service::start(), folder(&[]));
    let (log, mut command) = (service.home.path().join("log"), service.command(&service.token("worker", "default")));
    command.args(["worker", "--host", "leaving", "--expose"]).arg(gate.path()).env("SAMEBITS_LOG_FORMAT", "json");
    let mut worker = Process(command.stderr(fs::File::create(&log).unwrap()).spawn().unwrap());
    let check = service.submit(&gated(&gate));
    service.task_printing(&check, "begun");

    worker.signal(Signal::SIGTERM);
    eventually("it drains", || (service.get("/api/v1/workers")["items"][0]["draining"] == true).then_some(()));
    fs::write(gate.path().join("go"), "").unwrap();
    assert_eq!(worker.0.wait().unwrap().code(), Some(0));
    let report = service.report(&check);
    assert_eq!(Vec::from_iter(items(&report["runs"]).map(|run| text(&run["outcome"]))), ["built"]);
    assert_eq!(report["pending"][0]["waiting_for"], "a worker on leaving (none is online, or all are drained)");

    let lines: Vec<Value> = fs::read_to_string(log).unwrap().lines().map(|line| line.parse().unwrap()).collect();
    assert!(lines.iter().any(|line| line["message"] == "joined the server" && line["host"] == "leaving"), "{lines:?}");
}
