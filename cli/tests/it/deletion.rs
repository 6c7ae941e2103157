//! What is deleted is gone with its blobs, and what others use stays.

use reqwest::Method;
use samebits_model::digest::Digest;
use serde_json::json;

use crate::support::fake_worker::FakeWorker;
use crate::support::service::{Service, answer};
use crate::support::{eventually, folder, recipe, samebits, shell, text};

const EAGER: [&str; 6] = ["--workers", "0", "--clean-seconds", "1", "--removal-hours", "0"];

/// A finished check whose source and artifact are these bytes.
fn finished(service: &Service, worker: &FakeWorker, project: &str, source: &str, artifact: &str) -> String {
    let check = service.submit(&recipe("true", "source.files = {}").replace("sample", project));
    [source, artifact, artifact].into_iter().for_each(|bytes| worker.finish(&worker.lease(), bytes));
    assert_eq!(service.ended(&check)["state"], "finished");
    check
}

fn status(service: &Service, path: &str) -> u16 {
    answer(service.request(Method::GET, &format!("/api/v1/{path}"))).status
}

#[track_caller]
fn assert_stored(service: &Service, expected: &[&str]) {
    let mut expected: Vec<_> = expected.iter().map(|bytes| Digest::of(bytes).to_string()).collect();
    expected.sort();
    let files = "find blobs -type f -name '*.*' -printf '%f\\n' | cut -c -64 | sort";
    eventually("the store follows", || (shell(&service.data(), files) == expected.join("\n")).then_some(()));
    assert_eq!(service.sql("select sha256 from blobs order by sha256 collate \"C\""), expected.join("\n"));
}

#[test]
fn a_check_and_a_project_take_only_their_own_blobs_with_them() {
    let service = Service::start_with(&EAGER);
    let worker = FakeWorker::join(&service, "one", &[]);
    let first = finished(&service, &worker, "kept", "shared", "first");
    let second = finished(&service, &worker, "kept", "shared", "second");
    finished(&service, &worker, "doomed", "own", "second");
    assert_eq!([(); 2].map(|()| service.delete(&format!("/api/v1/checks/{first}"))), [204, 404]);
    assert_eq!(status(&service, &format!("checks/{first}")), 404);
    assert_stored(&service, &["shared", "second", "own"]);

    let running = service.submit(&recipe("true", "source.files = {}").replace("sample", "doomed"));
    let (lease, project) =
        (worker.lease(), format!("projects/{}", text(&service.get("/api/v1/projects?q=doomed")["items"][0]["id"])));
    worker.upload(&lease, Digest::of("half done"), "half done").ok();
    assert_eq!(service.delete(&format!("/api/v1/{project}")), 204);
    assert_eq!([status(&service, &project), status(&service, &format!("checks/{running}"))], [404; 2]);
    assert_eq!(worker.post("leases/renewal", &json!([lease["id"]])).ok(), json!([lease["id"]]));
    assert_stored(&service, &["shared", "second"]);
    assert_eq!(service.get(&format!("/api/v1/checks/{second}/artifacts/{}", Digest::of("second"))), "second");
}

#[test]
fn an_upload_stays_while_an_unfinished_check_needs_it() {
    let service = Service::start_with(&EAGER);
    let upload = answer(service.request(Method::POST, "/api/v1/uploads").body("source")).ok()["sha256"].take();
    let (check, route) = (
        service.submit(&recipe("true", &format!("source.upload = {upload}"))),
        format!("/api/v1/uploads/{}", text(&upload)),
    );
    assert_eq!(service.delete(&route), 409);
    service.post(&format!("/api/v1/checks/{check}/cancel"), json!({}));
    assert_eq!([(); 2].map(|()| service.delete(&route)), [204, 404]);
    assert_stored(&service, &[]);
}

#[test]
fn a_deleted_team_leaves_no_row_that_names_it() {
    let service = Service::start_with(&[&EAGER[..], &["--webhook-allow", "127.0.0.0/8"]].concat());
    let (team, worker) =
        (service.post("/api/v1/teams", json!({ "name": "doomed" })), FakeWorker::join(&service, "one", &[]));
    let own = service.token("admin", "doomed");
    let shared =
        service.post("/api/v1/tokens", json!({ "name": "both", "role": "read", "teams": ["doomed", "default"] }));
    service.post("/api/v1/webhooks?team=doomed", json!({ "url": service.url, "events": ["check.finished"] }));
    let check = service.post(
        "/api/v1/checks?team=doomed",
        json!({ "name": "theirs", "build": "true", "artifacts": ["out"], "source": { "files": {} } }),
    );
    ["source", "built", "built"].into_iter().for_each(|bytes| worker.finish(&worker.lease(), bytes));
    service.ended(text(&check["id"]));
    finished(&service, &worker, "ours", "source", "ours");

    let delete = |token: &str, name: &str| {
        service.command(token).args(["team", "delete", name]).output().unwrap().status.success()
    };
    assert_eq!(
        [delete(&own, "doomed"), delete(&service.admin, "default"), delete(&service.admin, "doomed")],
        [false, false, true]
    );
    assert_stored(&service, &["source", "ours"]);
    let dump = || shell(&service.data(), &format!("pg_dump --data-only '{}'", service.database_url()));
    eventually("no row is left", || {
        [text(&team["id"]), text(&check["id"]), "theirs"].iter().all(|name| !dump().contains(name)).then_some(())
    });
    let statuses = [&own, text(&shared["token"])]
        .map(|token| answer(service.anonymous(Method::GET, "/api/v1/checks").bearer_auth(token)).status);
    assert_eq!(statuses, [401, 200]);
    assert_eq!(service.get("/api/v1/audit-log")["items"][0]["action"], "deleted-team");
}

#[test]
fn old_checks_go_only_where_the_operator_says_so() {
    let mut service = Service::start_with(&EAGER);
    let worker = FakeWorker::join(&service, "one", &[]);
    let [old, recent] = ["old", "recent"].map(|bytes| finished(&service, &worker, "sample", "source", bytes));
    service.sql(&format!("update checks set ended_at = now() - interval '3 days' where id = '{old}'"));
    let cleaned_at = || service.sql("select cleaned_at from installation");
    for _ in 0..2 {
        let before = cleaned_at();
        eventually("a clean-up", || (cleaned_at() != before).then_some(()));
    }
    assert_eq!(status(&service, &format!("checks/{old}")), 200);

    service.process.end_with(nix::sys::signal::Signal::SIGTERM);
    let home = std::mem::replace(&mut service.home, folder(&[]));
    let service = Service::start_in(home, samebits(), &[&EAGER[..], &["--keep-checks-days", "2"]].concat());
    assert_stored(&service, &["source", "recent"]);
    assert_eq!([old, recent].map(|check| status(&service, &format!("checks/{check}"))), [404, 200]);
}
