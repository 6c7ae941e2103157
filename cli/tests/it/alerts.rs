//! Deliveries, waivers, and the other events.

use std::net::TcpListener;

use nix::sys::signal::Signal;
use reqwest::Method;
use serde_json::json;

use crate::hooks::service;
use crate::support::receiver::Receiver;
use crate::support::service::{Service, answer};
use crate::support::{eventually, items, recipe, samebits, text};

fn send_test(service: &Service, webhook: &str) -> String {
    text(&service.post(&format!("/api/v1/webhooks/{webhook}/test"), json!({}))["id"]).into()
}

#[test]
fn a_delivery_survives_a_failing_receiver_and_a_killed_server() {
    let mut service = service("0");
    let receiver = Receiver::subscribe(&service, json!({}));
    receiver.state.lock().unwrap().answers = [503, 307].into();
    let id = send_test(&service, &receiver.webhook);
    eventually("a failed attempt", || (receiver.deliveries(&service)[0]["attempts"][0]["status"] == 503).then_some(()));
    service.process.end_with(Signal::SIGKILL);

    let service = Service::start_in(service.home, samebits(), &["--workers", "0", "--webhook-allow", "127.0.0.1"]);
    let before = receiver.settled(&service).len();
    assert!(before >= 3 && receiver.deliveries(&service)[0]["state"] == "delivered");
    service.post(&format!("/api/v1/deliveries/{id}/resend"), json!({}));
    assert_eq!(receiver.settled(&service).len(), before + 1);
    assert!(receiver.state.lock().unwrap().requests.iter().all(|(headers, _)| headers["webhook-id"] == id));
}

#[test]
fn a_silent_receiver_delays_no_other_and_a_gone_one_is_disabled() {
    let service = service("0");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let stuck = service.post("/api/v1/webhooks", json!({ "url": format!("http://{}", silent.local_addr().unwrap()) }));
    send_test(&service, text(&stuck["id"]));
    let _held_open = silent.accept().unwrap();

    let receiver = Receiver::subscribe(&service, json!({}));
    receiver.state.lock().unwrap().answers = [410].into();
    let is_enabled = || service.get("/api/v1/webhooks")["items"][0]["enabled"] == true;
    send_test(&service, &receiver.webhook);
    assert_eq!(receiver.types(&service), ["webhook.test"]);
    assert_eq!(
        service.get(&format!("/api/v1/webhooks/{}/deliveries", text(&stuck["id"])))["items"][0]["attempts"],
        json!([])
    );
    assert!(!is_enabled());
    send_test(&service, &receiver.webhook);
    assert!(receiver.types(&service).len() == 2 && is_enabled());
}

#[test]
fn loopback_is_refused_when_a_webhook_is_made_and_again_when_it_is_called() {
    let mut service = service("0");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let urls = ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "2130706433"]
        .map(|host| format!("http://{host}:{}/", listener.local_addr().unwrap().port()));
    let webhooks = urls.clone().map(|url| service.post("/api/v1/webhooks", json!({ "url": url }))["id"].take());
    service.process.end_with(Signal::SIGTERM);

    let service = Service::start_in(service.home, samebits(), &["--workers", "0"]);
    for (url, webhook) in urls.iter().zip(&webhooks) {
        let refused = answer(service.request(Method::POST, "/api/v1/webhooks").json(&json!({ "url": url })));
        assert_eq!((refused.status, text(&refused.body["field"])), (422, "url"), "{url}");
        send_test(&service, text(webhook));
        let log = format!("/api/v1/webhooks/{}/deliveries", text(webhook));
        let error = eventually("an attempt", || {
            service.get(&log)["items"][0]["attempts"][0]["error"].as_str().map(String::from)
        });
        assert!(error.contains("SAMEBITS_WEBHOOK_ALLOW"), "{error}");
    }
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_waiver_spares_the_alert_but_not_for_its_neighbour_and_slack_gets_plain_text() {
    let service = service("2");
    let (receiver, slack) =
        (Receiver::subscribe(&service, json!({})), Receiver::subscribe(&service, json!({ "format": "slack" })));
    let project = service.post("/api/v1/projects", json!({ "name": "sample" }));
    let waivers = format!("/api/v1/projects/{}/waivers", text(&project["id"]));
    let waiver = service.post(&waivers, json!({ "location": ["out/host"], "reason": "known", "until": "2999-01-01" }));
    assert_eq!(
        answer(
            service
                .request(Method::POST, &waivers)
                .json(&json!({ "location": ["*"], "reason": "x", "until": "2001-01-01" }))
        )
        .status,
        422
    );
    let check = |more: &str| {
        service.ended(&service.submit(&recipe(&format!("mkdir out; uname -n > out/host; {more}"), "source.files = {}")))
    };
    let alerted = || {
        receiver
            .settled(&service)
            .iter()
            .map(|event| items(&event["data"]["findings"]).map(|found| text(&found["artifact"])).collect())
            .collect::<Vec<String>>()
    };

    let report = check("");
    assert_eq!(
        (text(&report["verdict"]), text(&report["waived"][0]["reason"]), alerted().len()),
        ("nondeterministic", "known (admin)", 0)
    );
    let neighbour = "echo \"<!channel> & $HOME\" > 'out/<@U1>'";
    check(neighbour);
    assert_eq!(alerted(), ["out/<@U1>"]);
    let message = slack.settled(&service)[0].to_string();
    assert!(message.contains("out/&lt;@U1&gt;") && !message.contains("<@") && !message.contains("<!"), "{message}");

    answer(service.request(Method::DELETE, &format!("{waivers}/{}", text(&waiver["id"])))).ok();
    check(neighbour);
    assert_eq!(alerted(), ["out/<@U1>", "out/host"]);
}

#[test]
fn failed_checks_and_lost_workers_are_told_to_those_who_ask() {
    let service = Service::start_with(&["--workers", "0", "--webhook-allow", "127.0.0.0/8", "--lease-seconds", "4"]);
    let receiver =
        Receiver::subscribe(&service, json!({ "events": ["check.finished", "check.failed", "worker.lost"] }));
    let [mut leaving, mut dying] = ["leaving", "dying"].map(|host| service.worker(host, &[]));
    service.ended(&service.submit(&recipe("false", "source.files = {}")));
    leaving.end_with(Signal::SIGTERM);
    dying.end_with(Signal::SIGKILL);
    eventually("the loss is told", || (receiver.types(&service).len() > 2).then_some(()));
    assert_eq!(receiver.types(&service), ["check.finished", "check.failed", "worker.lost"]);
    assert_eq!(receiver.settled(&service)[2]["data"]["host"], "dying");
}
