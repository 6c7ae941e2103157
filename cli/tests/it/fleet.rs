//! Scheduling, leases, and workers that die.

use std::collections::BTreeSet;

use nix::sys::signal::Signal;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::service::{Service, answer};
use crate::support::{eventually, factors_with, folder, is_running, items, recipe, reported, text};

const NO_FILES: &str = "source.files = {}";

fn hosts(report: &Value) -> BTreeSet<&str> {
    items(&report["runs"]).map(|run| text(&run["host"])).collect()
}

/// The lease is a secret of its holder's, so the test reads it from Postgres.
fn lease_of(service: &Service, task: &Value) -> String {
    service.sql(&format!("select lease_id from tasks where id = '{}'", text(&task["id"])))
}

#[test]
fn a_killed_workers_run_finishes_elsewhere_and_its_lease_is_refused() {
    let service = Service::start_with(&["--workers", "0", "--lease-seconds", "4"]);
    let (slow, token) = (folder(&[]), service.token("worker", "default"));
    let mut command = service.command(&token);
    command
        .args(["worker", "--host", "doomed", "--data"])
        .arg(service.home.path().join("doomed"))
        .arg("--expose")
        .arg(slow.path());
    let mut doomed = crate::support::Process(command.spawn().unwrap());
    let build = format!("if [ -d {} ]; then echo midway; sleep 86404; fi; touch out", slow.path().display());
    let check = service.submit(&recipe(&build, NO_FILES));
    let lease = lease_of(&service, &service.task_printing(&check, "midway"));
    let on_lease = |route: &str, body: Value| {
        answer(
            service.anonymous(Method::POST, &format!("/api/v1/leases/{lease}/{route}")).bearer_auth(&token).json(&body),
        )
        .status
    };
    assert_eq!(on_lease("lacking", json!([])), 200);

    doomed.end_with(Signal::SIGKILL);
    eventually("the build dies with its worker", || (!is_running("86404")).then_some(()));
    let _heir = service.worker("heir", &[]);
    let report = service.ended(&check);
    assert_eq!((text(&report["verdict"]), hosts(&report)), ("reproducible", ["heir"].into()));

    let failure = json!({ "kind": "failed", "message": "late" });
    let result =
        json!({ "outcome": failure, "started_at": "2030-01-01T00:00:00Z", "seconds": 1, "log": null, "log_tail": "" });
    assert_eq!(on_lease("completion", json!({ "result": result, "outlines": [] })), 409);
    assert_eq!(on_lease("heartbeat", json!("")), 409);
    assert_eq!(service.report(&check), report);
}

#[test]
fn a_check_waits_for_its_label_and_says_so() {
    let service = Service::start();
    let _plain = service.worker("plain", &[]);
    let check =
        service.submit(&recipe("touch out", "source.files = {}\ntoolchain = [{ name = 'cuda', requires = ['gpu'] }]"));
    let waiting = eventually("the run waits", || {
        Some(service.report(&check)).filter(|report| text(&report["summary"]).contains("gpu"))
    });
    assert_eq!(
        (text(&waiting["state"]), text(&waiting["pending"][0]["waiting_for"])),
        ("queued", "a worker with the label gpu")
    );
    let _fit = service.worker("fit", &["--label", "gpu"]);
    assert_eq!(hosts(&service.ended(&check)), ["fit"].into());
}

#[test]
fn a_difference_between_hosts_is_put_down_to_the_host() {
    let (service, local) = (Service::start(), folder(&[]));
    let _workers = [service.worker("one", &[]), service.worker("two", &["--expose", local.path().to_str().unwrap()])];
    let report =
        service.ended(&service.submit(&recipe(&format!("ls -d {} > out || true", local.path().display()), NO_FILES)));
    assert_eq!(factors_with(&report, "matters"), ["host"]);
    assert_eq!(report["sections"]["rows"][0]["stability"], "differs-between-hosts");

    let steady = service.ended(&service.submit(&recipe("touch out", &format!("hosts = 2\n{NO_FILES}"))));
    assert_eq!((text(&steady["verdict"]), text(&steady["factors"]["host"]["effect"])), ("reproducible", "no-effect"));
}

#[test]
fn cancelling_stops_the_build_and_a_rerun_starts_afresh() {
    let service = Service::start_with(&["--workers", "1"]);
    let check = service.submit(&recipe("echo begun; sleep 86405", NO_FILES));
    let task = service.task_printing(&check, "begun");
    let (lease, worker) =
        (lease_of(&service, &task), std::fs::read_to_string(service.data().join("worker-token")).unwrap());
    let on_lease = || {
        answer(
            service
                .anonymous(Method::POST, &format!("/api/v1/leases/{lease}/lacking"))
                .bearer_auth(worker.trim())
                .body("[]"),
        )
        .status
    };
    assert_eq!(on_lease(), 200);
    assert!(service.command(&service.admin).args(["cancel", &check]).output().unwrap().status.success());
    eventually("the build stops", || (!is_running("86405")).then_some(()));
    assert_eq!(on_lease(), 409);
    let cancelled = reported(service.command(&service.admin).args(["report", &check]));
    assert_eq!(
        (cancelled.status, &cancelled.report["state"], &cancelled.report["verdict"]),
        (2, &json!("cancelled"), &Value::Null)
    );
    assert_eq!(service.get(&format!("/api/v1/checks/{check}/tasks/{}/log?offset=2", text(&task["id"]))), "gun\n");
    assert_eq!(answer(service.request(Method::POST, &format!("/api/v1/checks/{check}/cancel"))).status, 409);

    let again = reported(service.command(&service.admin).args(["rerun", &check])).report;
    assert_ne!(service.task_printing(text(&again["id"]), "begun")["id"], task["id"]);
}

#[test]
fn a_worker_that_cannot_drain_in_time_hands_its_run_back() {
    let (service, slow) = (Service::start_with(&["--workers", "0", "--lease-seconds", "3600"]), folder(&[]));
    let mut leaving = service.worker("leaving", &["--drain-seconds", "1", "--expose", slow.path().to_str().unwrap()]);
    let check = service.submit(&recipe(
        &format!("if [ -d {} ]; then echo midway; sleep 86406; fi; touch out", slow.path().display()),
        NO_FILES,
    ));
    service.task_printing(&check, "midway");
    assert_eq!(leaving.end_with(Signal::SIGTERM), Some(0));
    let _heir = service.worker("heir", &[]);
    assert_eq!(hosts(&service.ended(&check)), ["heir"].into());
}

#[test]
fn a_host_that_keeps_failing_is_passed_over() {
    let service = Service::start_with(&["--workers", "0", "--lease-seconds", "4"]);
    let _workers = ["sound", "broken"].map(|host| service.worker(host, &[]));
    std::fs::remove_dir(service.home.path().join("broken/runs")).unwrap();
    let report = service.ended(&service.submit(&recipe("touch out", NO_FILES)));
    assert_eq!((text(&report["verdict"]), hosts(&report)), ("reproducible", ["sound"].into()), "{}", report["summary"]);
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_corrupt_blob_is_our_trouble_and_no_verdict() {
    let service = Service::start_with(&["--workers", "0", "--lease-seconds", "4"]);
    let uploaded = answer(service.request(Method::POST, "/api/v1/uploads").body("an archive")).ok();
    std::fs::write(service.data().join("blobs").join(service.sql("select path from blobs")), "an archivf").unwrap();
    let _workers = ["one", "two"].map(|host| service.worker(host, &[]));
    let check = service.submit(&recipe("touch out", &format!("source.upload = {}", uploaded["sha256"])));
    let ended = reported(service.command(&service.admin).args(["report", "--wait", &check]));
    assert_eq!((ended.status, &ended.report["state"], &ended.report["verdict"]), (2, &json!("errored"), &Value::Null));
    assert!(text(&ended.report["summary"]).contains("does not match its hash"), "{}", ended.report["summary"]);

    let route = format!("/api/v1/uploads/{}", text(&uploaded["sha256"]));
    assert_eq!(answer(service.request(Method::GET, &route)).status, 404);
    answer(service.request(Method::PUT, &route).body("an archive")).ok();
    assert_eq!(service.get(&route)["size"], 10);
}

#[test]
fn a_drained_worker_gets_nothing_until_it_is_resumed() {
    let service = Service::start_with(&["--workers", "1"]);
    let listed = || service.get("/api/v1/workers")["items"].get(0).cloned();
    let route = format!("/api/v1/workers/{}/drain", text(&eventually("the worker joins", listed)["id"]));
    let of_one_team = service.anonymous(Method::POST, &route).bearer_auth(service.token("admin", "default"));
    assert_eq!((answer(of_one_team).status, &listed().unwrap()["draining"]), (403, &json!(false)));

    service.post(&route, json!({}));
    assert_eq!(listed().unwrap()["draining"], true);
    let check = service.submit(&recipe("touch out", NO_FILES));
    let waiting = service.get(&format!("/api/v1/checks/{check}?wait=2"));
    assert_eq!(waiting["pending"][0]["waiting_for"], "a worker (none is online, or all are drained)");

    answer(service.request(Method::DELETE, &route)).ok();
    assert_eq!(service.ended(&check)["verdict"], "reproducible");
}
