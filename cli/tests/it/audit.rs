//! The audit log, tokens that expire, and quotas.

use reqwest::Method;
use serde_json::json;

use crate::hooks::service;
use crate::support::service::{Service, answer};
use crate::support::{items, recipe, stderr, text};

#[test]
fn each_change_is_logged_with_who_made_it_and_no_secret() {
    let service = service("0");
    let project = service.post("/api/v1/projects", json!({ "name": "tally" }));
    let route = format!("/api/v1/projects/{}", text(&project["id"]));
    service.put(&format!("{route}/settings"), json!({ "public_badge": true }));
    service.put(&format!("{route}/secrets/KEY"), json!({ "value": "hush-hush" }));
    service.post(&format!("{route}/hook"), json!({ "secret": "hush-hush-hush-hush" }));
    let waiver =
        service.post(&format!("{route}/waivers"), json!({ "location": ["a"], "reason": "b", "until": "2999-01-01" }));
    let webhook = service.post("/api/v1/webhooks", json!({ "url": format!("{}/hush", service.url) }));
    let token = service.post("/api/v1/tokens", json!({ "name": "visitor", "role": "read" }));
    let things = [
        format!("{route}/secrets/KEY"),
        format!("{route}/waivers/{}", text(&waiver["id"])),
        format!("/api/v1/webhooks/{}", text(&webhook["id"])),
        format!("/api/v1/tokens/{}", text(&token["id"])),
        route,
    ];
    assert_eq!(things.map(|thing| service.delete(&thing)), [204; 5]);

    let log = service.get("/api/v1/audit-log")["items"].take();
    let mut actions: Vec<_> = items(&log).map(|entry| text(&entry["action"])).collect();
    actions.reverse();
    assert_eq!(
        actions.join(" "),
        "created-project changed-settings set-secret renewed-hook added-waiver added-webhook issued-token \
         removed-secret removed-waiver removed-webhook revoked-token deleted-project"
    );
    assert!(
        items(&log).all(|entry| entry["actor"] == "admin")
            && items(&log).any(|entry| entry["subject"] == "tally: public_badge")
    );
    assert!(!log.to_string().contains("hush") && !log.to_string().contains(text(&token["token"])), "{log}");
}

#[test]
fn an_expired_token_opens_neither_the_api_nor_its_session() {
    let service = Service::start();
    let made = service
        .command(&service.admin)
        .args(["token", "create", "guest", "--role", "read", "--expires-in", "1h"])
        .output()
        .unwrap();
    assert!(stderr(&made).contains("until "), "{}", stderr(&made));
    let token = String::from_utf8(made.stdout).unwrap().trim().to_owned();
    let form = service.anonymous(Method::POST, "/sign-in").header("content-type", "application/x-www-form-urlencoded");
    let cookie =
        form.body(format!("token={token}")).send().unwrap().headers()["set-cookie"].to_str().unwrap().to_owned();
    let statuses = || {
        let request = || service.anonymous(Method::GET, "/api/v1/checks");
        [request().bearer_auth(&token), request().header("cookie", cookie.split(';').next().unwrap())]
            .map(|request| answer(request).status)
    };
    assert_eq!(statuses(), [200; 2]);
    service.sql("update tokens set expires_at = expires_at - interval '1 hour'");
    assert_eq!(statuses(), [401; 2]);
}

#[test]
fn cpu_time_counts_towards_the_quota_even_once_its_check_is_deleted() {
    let service = Service::start_with(&["--workers", "1"]);
    let quota = |arguments: &[&str]| {
        assert!(
            service
                .command(&service.admin)
                .args(["team", "quota", "default"])
                .args(arguments)
                .status()
                .unwrap()
                .success()
        )
    };
    quota(&["--cpu-hours", "0.0003"]);
    // The kernel ends each loop once it has had about a second of CPU time, which it counts in ticks. There are two runs.
    let busy =
        recipe("(ulimit -t 1; while :; do :; done) || true; uname -n > out", "source.files = {}\nverdict_only = true");
    let check = service.submit(&busy);
    service.ended(&check);
    assert_eq!(service.delete(&format!("/api/v1/checks/{check}")), 204);
    let used = service.get("/api/v1/usage")["months"][0]["cpu_hours"].as_f64().unwrap();
    assert!(used * 3600.0 > 1.2, "{used}");

    let refused = answer(service.request(Method::POST, "/api/v1/checks").body(busy.clone()));
    assert!(refused.status == 429 && text(&refused.body["detail"]).contains("CPU hours"), "{}", refused.body);
    quota(&[]);
    service.submit(&busy);
}
