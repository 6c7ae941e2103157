//! Who gets which task, and when, with workers that only speak the protocol.

use std::collections::BTreeSet;
use std::thread;

use reqwest::Method;
use samebits_model::digest::Digest;
use serde_json::{Value, json};

use crate::support::fake_worker::FakeWorker;
use crate::support::forge::Forge;
use crate::support::service::{Service, answer};
use crate::support::{eventually, items, recipe, text};

fn runs(count: u32) -> String {
    recipe("touch out", &format!("runs = {count}\nsource.files = {{}}"))
}

fn has_metric(service: &Service, line: &str) -> bool {
    text(&service.get("/metrics")).lines().any(|found| found == line)
}

fn release(fake_worker: &FakeWorker, lease: &Value, trouble: &str) {
    fake_worker.on(lease, "release", &json!({ "trouble": trouble })).ok();
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn ten_thousand_runs_of_one_team_do_not_starve_two_of_another() {
    let service = Service::start_with(&["--workers", "0", "--lease-seconds", "3600"]);
    let fake_worker = FakeWorker::join(&service, "shared", &[]);
    (0..51).for_each(|_| drop(service.submit(&runs(200))));
    for _fetches_then_baselines in 0..2 {
        Vec::from_iter((0..51).map(|_| fake_worker.lease())).iter().for_each(|lease| fake_worker.finish(lease, "same"));
    }
    let _held = [fake_worker.lease(), fake_worker.lease()];
    assert!(has_metric(&service, r#"samebits_queue_depth{toolchain="default",requires=""} 10147"#));
    eventually("shares are counted", || (service.sql("select held_tasks from teams") == "2").then_some(()));

    service.post("/api/v1/teams", json!({ "name": "small" }));
    let small = answer(service.request(Method::POST, "/api/v1/checks?team=small").body(runs(2))).ok();
    (0..3).for_each(|_| fake_worker.finish(&fake_worker.lease(), "same"));
    assert_eq!(service.report(text(&small["id"]))["verdict"], "reproducible");
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_large_check_is_not_replayed_for_each_run_and_loses_none() {
    let service = Service::start_with(&["--workers", "0", "--lease-seconds", "3600"]);
    let fake_worker = FakeWorker::join(&service, "one", &[]);
    service.sql(
        "create table saves (); create function count_save() returns trigger language plpgsql as 'begin insert into saves default values; return null; end';
         create trigger saved after update of report on checks for each row execute function count_save()",
    );
    let listed = |check: &str| items(&service.report(check)["runs"]).count();
    let finish = |tasks| (0..tasks).for_each(|_| fake_worker.finish(&fake_worker.lease(), "same"));

    let check = service.submit(&runs(200));
    finish(4);
    eventually("the report catches up", || (listed(&check) == 3).then_some(()));
    finish(197);
    assert_eq!((listed(&check), &service.report(&check)["verdict"]), (200, &json!("reproducible")));
    assert_eq!(service.sql("select count(*) < 50 from saves"), "t");

    let check = service.submit(&runs(200));
    finish(6);
    service.post(&format!("/api/v1/checks/{check}/cancel"), json!({}));
    assert_eq!((listed(&check), service.sql("select count(*) from ready_tasks").as_str()), (5, "0"));
}

#[test]
fn a_new_task_wakes_a_worker_that_fits_and_idle_ones_hold_no_connection() {
    let service = Service::start_with(&["--workers", "0", "--lease-seconds", "3600", "--database-connections", "4"]);
    let (fetcher, gpu) = (FakeWorker::join(&service, "fetcher", &[]), FakeWorker::join(&service, "gpu", &["gpu"]));
    service.submit(&recipe("true", "source.files = {}\ntoolchain = [{ name = 'a \"b\"', requires = ['gpu'] }]"));
    let fetch = fetcher.lease();
    let plain: Vec<_> = (0..30).map(|number| FakeWorker::join(&service, &format!("plain-{number}"), &[])).collect();
    let wait_for = |count| {
        eventually("workers wait", || has_metric(&service, &format!("samebits_waiting_workers {count}")).then_some(()))
    };
    thread::scope(|scope| {
        let unfit: Vec<_> = plain.iter().map(|fake_worker| scope.spawn(|| fake_worker.ask().status)).collect();
        wait_for(30);
        let fit = scope.spawn(|| gpu.ask());
        wait_for(31);
        fetcher.finish(&fetch, "source");
        // A held request that is not woken ends with no task, so these cannot have come by polling.
        assert_eq!(fit.join().unwrap().body["work"]["kind"], "build");
        assert!(has_metric(&service, r#"samebits_running_tasks{toolchain="a \"b\"",requires="gpu"} 1"#));
        (0..30).for_each(|_| drop(service.submit(&runs(2))));
        assert!(unfit.into_iter().all(|asked| asked.join().unwrap() == 200));
    });
}

#[test]
fn a_check_in_a_large_fleet_spreads_its_runs_and_finds_the_one_rare_worker() {
    let service = Service::start_with(&["--workers", "0", "--lease-seconds", "3600"]);
    let crowd: Vec<_> = (0..100).map(|number| FakeWorker::join(&service, &format!("host-{number}"), &[])).collect();
    let rare = FakeWorker::join(&service, "rare", &["gpu"]);
    let check = service.submit(&recipe("true", "hosts = 16\nsource.files = {}"));
    (0..2).for_each(|_| crowd[0].finish(&crowd[0].lease(), "same"));
    for host in service.sql("select hosts[1] from tasks where state = 'queued'").lines() {
        let fake_worker = host.strip_prefix("host-").map_or(&rare, |number| &crowd[number.parse::<usize>().unwrap()]);
        fake_worker.finish(&fake_worker.lease(), "same");
    }
    let report = service.report(&check);
    let hosts: BTreeSet<_> = items(&report["runs"]).map(|run| text(&run["host"])).collect();
    assert_eq!((hosts.len(), text(&report["verdict"])), (16, "reproducible"));

    let check = service.submit(&recipe("true", "source.files = {}\ntoolchain = [{ name = 'a', requires = ['gpu'] }]"));
    crowd[0].finish(&crowd[0].lease(), "same");
    assert_eq!(service.report(&check)["pending"][0]["waiting_for"], "a free slot on a worker");
}

#[test]
fn a_run_whose_host_gives_notice_goes_to_another() {
    let service = Service::start_with(&["--workers", "0", "--lease-seconds", "3600"]);
    let [staying, leaving] = ["staying", "leaving"].map(|host| FakeWorker::join(&service, host, &[]));
    let check = service.submit(&runs(2));
    (0..2).for_each(|_| staying.finish(&staying.lease(), "same"));
    assert_eq!(service.sql("select host from ready_tasks"), "leaving");
    leaving.post(&format!("workers/{}/notice", leaving.id), &Value::Null).ok();
    staying.finish(&staying.lease(), "same");
    assert_eq!(service.report(&check)["verdict"], "reproducible");
}

#[test]
fn a_task_that_keeps_killing_workers_is_set_aside_and_spares_its_neighbour() {
    let service = Service::start_with(&["--workers", "0", "--lease-seconds", "3600"]);
    let [deadly, innocent] = [(); 2].map(|()| service.submit(&runs(2)));
    let join = |host| FakeWorker::join(&service, host, &[]);
    for victim in ["first", "second"].map(join) {
        [victim.lease(), victim.lease()].iter().for_each(|lease| release(&victim, lease, "out of memory"));
    }
    let third = join("third");
    let suspect = third.lease();
    let other = service.submit(&runs(2));
    let next = third.lease();
    assert_eq!(service.sql(&format!("select check_id from tasks where id = '{}'", text(&next["task"]))), other);
    release(&third, &suspect, "out of memory");
    let fourth = join("fourth");
    release(&fourth, &fourth.lease(), "out of memory");

    let report = service.report(&deadly);
    assert_eq!((text(&report["state"]), &report["verdict"]), ("errored", &Value::Null));
    assert!(text(&report["summary"]).contains("set aside. Last: out of memory"), "{}", report["summary"]);
    assert!(has_metric(&service, "samebits_tasks_set_aside_total 1"));
    assert_eq!(service.report(&innocent)["state"], "queued");
}

#[test]
fn two_broken_workers_cannot_use_up_a_tasks_tries_between_them() {
    let service = Service::start_with(&["--workers", "0", "--lease-seconds", "3600"]);
    let broken = ["first", "second"].map(|host| FakeWorker::join(&service, host, &[]));
    service.submit(&runs(2));
    let failed = broken.each_ref().map(|fake_worker| {
        let lease = fake_worker.lease();
        release(fake_worker, &lease, "no such program");
        lease["task"].clone()
    });
    service.submit(&runs(2));
    assert_ne!(broken[0].lease()["task"], failed[0]);
    assert_eq!(FakeWorker::join(&service, "sound", &[]).lease()["task"], failed[1]);
}

#[test]
fn a_corrupt_upload_is_refused_and_cannot_be_reported() {
    let service = Service::start();
    let (fake_worker, check) = (FakeWorker::join(&service, "one", &[]), service.submit(&runs(2)));
    let lease = fake_worker.lease();
    assert_eq!(fake_worker.upload(&lease, Digest::of("right"), "wrong").status, 422);
    assert_eq!(fake_worker.report(&lease, "right").status, 422);
    assert_eq!(
        (service.sql("select count(*) from blobs").as_str(), &service.report(&check)["verdict"]),
        ("0", &Value::Null)
    );
    fake_worker.finish(&lease, "right");
    assert_eq!(fake_worker.report(&lease, "right").status, 409);
}

#[test]
fn a_worker_of_another_protocol_is_told_so_even_after_it_joined() {
    let service = Service::start();
    let fake_worker = FakeWorker::join(&service, "one", &[]);
    let told = |answer: crate::support::service::Answer, words: &str| {
        assert!(answer.status == 426 && text(&answer.body["detail"]).contains(words), "{}", answer.body);
    };
    told(fake_worker.post("workers", &json!({ "protocol": 0, "version": "0.0.1" })), "0.0.1, protocol 0) is too old");
    told(fake_worker.post("workers", &json!({ "protocol": 9999, "version": "9" })), "upgrade the servers first");

    let mut real = service.worker("real", &[]);
    service.sql("update workers set protocol = 0");
    told(fake_worker.ask(), "0.0.9, protocol 0) is too old");
    assert_eq!(real.0.wait().unwrap().code(), Some(2));
}

#[test]
fn a_recipe_from_a_commit_is_held_to_the_queue_limit() {
    let service = Service::start_with(&["--host-network", "--webhook-allow", "127.0.0.0/8", "--queue-limit", "10"]);
    let forge = Forge::connect(&service, "github", false);
    let commit = forge.commit("main", &[("samebits.toml", &recipe("touch out", "runs = 11"))]);
    let report = service.ended(&forge.push("main", &commit));
    assert_eq!((text(&report["state"]), items(&report["runs"]).count()), ("errored", 0));
    assert!(text(&report["summary"]).contains("may ask for 10 runs"), "{}", report["summary"]);
}
