//! Every route, with no token, the wrong role and another team's token; and the limits on those who may call.

use reqwest::Method;
use samebits_model::digest::Digest;
use serde_json::{Value, json};

use crate::hooks::service;
use crate::support::service::{Service, answer};
use crate::support::{items, recipe, text};

const OPEN: [&str; 7] = [
    "POST /api/v1/projects/{id}/ci-tokens",
    "GET /api/v1/signing-keys",
    "GET /api/v1/signing-keys/{name}",
    "GET /healthz",
    "GET /readyz",
    "POST /hooks/{id}",
    "GET /badges/{id}",
];
const PAGES: &[&str] = &[
    "GET /",
    "GET /checks",
    "GET /workers",
    "GET /projects/{id}",
    "GET /checks/{id}",
    "GET /checks/{id}/tasks/{task}",
    "GET /comparisons/{id}",
    "POST /checks/{id}/cancel",
    "POST /checks/{id}/rerun",
    "GET /projects",
    "GET /search",
    "GET /artifacts",
    "GET /checks/{id}/matrix",
    "GET /checks/{id}/pair",
    "GET /checks/{id}/differences",
    "GET /checks/{id}/differences/{difference}",
    "GET /comparisons/{id}/differences/{difference}",
    "GET /checks/{id}/experiment",
    "POST /checks/{id}/experiment",
    "GET /checks/{id}/bisection",
    "POST /checks/{id}/bisection",
    "GET /studies",
    "GET /submit",
    "POST /submit",
    "GET /verify",
    "POST /verify",
    "GET /verifications",
    "GET /verifications/{id}",
    "GET /compare",
    "POST /compare",
    "GET /connect",
    "POST /connect",
    "GET /projects/{id}/checks",
    "GET /projects/{id}/statuses",
    "GET /projects/{id}/waivers",
    "POST /projects/{id}/waivers",
    "POST /projects/{id}/waivers/{waiver}/remove",
    "GET /projects/{id}/settings",
    "POST /projects/{id}/settings",
    "POST /projects/{id}/hook",
    "GET /projects/{id}/secrets",
    "POST /projects/{id}/secrets",
    "POST /projects/{id}/secrets/{name}/remove",
    "POST /workers/{id}/drain",
    "POST /workers/{id}/resume",
    "POST /checks/{id}/delete",
    "POST /projects/{id}/delete",
    "GET /audit-log",
    "GET /usage",
    "GET /tokens",
    "POST /tokens",
    "POST /tokens/{id}/sign-in-links",
    "POST /tokens/{id}/revoke",
    "GET /webhooks",
    "POST /webhooks",
    "GET /webhooks/{id}",
    "POST /webhooks/{id}/test",
    "POST /webhooks/{id}/remove",
    "POST /deliveries/{id}/resend",
];

/// The least role for a route. A new route that changes something needs an admin, unless it is named here.
fn roles(method: &str, path: &str) -> &'static [&'static str] {
    let has = |parts: &[&str]| parts.iter().any(|part| path.contains(part));
    match method {
        _ if has(&["/drain"]) => &["admin"],
        _ if has(&["/resume", "/connect"]) => &["admin"],
        _ if ["/submit", "/compare", "/verify"].contains(&path) || has(&["/experiment", "/bisection"]) => {
            &["admin", "submit"]
        }
        _ if has(&["/leases"]) || (has(&["/workers"]) && method != "GET") => &["worker"],
        "DELETE" => &["admin"],
        _ if has(&["/delete", "/audit-log", "/tokens", "/webhooks", "/secrets", "/statuses"]) => &["admin"],
        _ if has(&["/uploads", "/snapshot"]) => &["admin", "submit"],
        _ if method == "GET" || has(&["/sign-in-links"]) => &["admin", "submit", "read"],
        _ if has(&["/checks", "/comparisons", "/studies", "/verifications"]) => &["admin", "submit"],
        _ => &["admin"],
    }
}

/// One of everything, all of the default team, with a lease that is held.
fn populate(service: &Service, worker_token: &str) -> Value {
    let upload = answer(service.request(Method::POST, "/api/v1/uploads").body("blob")).ok()["sha256"].take();
    let check = service.submit(&recipe("true", &format!("source.upload = {upload}")));
    let project = service.get("/api/v1/projects")["items"][0]["id"].take();
    let route = format!("/api/v1/projects/{}", text(&project));
    service.put(&format!("{route}/secrets/OUR_TOKEN"), json!({ "value": "long enough" }));
    let webhook = service.post("/api/v1/webhooks", json!({ "url": format!("{}/healthz", service.url) }))["id"].take();

    let as_worker = |path: &str, body: Value| {
        answer(service.anonymous(Method::POST, path).bearer_auth(worker_token).json(&body)).ok()
    };
    let machine = json!({ "host": "h", "architecture": "a", "kernel": "k", "cpus": 1, "path": "", "labels": [], "tools": {}, "untestable": {}, "network": false });
    let registration = json!({ "protocol": samebits_model::protocol::VERSION, "version": "0", "analysis": 1, "name": "w", "slots": 1, "machine": machine });
    let worker = as_worker("/api/v1/workers", registration)["id"].take();
    let lease = as_worker(&format!("/api/v1/workers/{}/leases", text(&worker)), json!({}));
    json!({
        "checks": check, "projects": project, "webhooks": webhook, "workers": worker, "leases": lease["id"], "{task}": lease["task"],
        "verifications": service.post("/api/v1/verifications", json!({ "packages": "pkg:pypi/ours@1" }))["id"],
        "comparisons": service.post("/api/v1/comparisons", json!({ "a": upload, "b": upload }))["id"],
        "deliveries": service.post(&format!("/api/v1/webhooks/{}/test", text(&webhook)), json!({}))["id"],
        "tokens": service.post("/api/v1/tokens", json!({ "name": "ours", "role": "read" }))["id"], "{sha256}": Digest::of("blob"), "{name}": "OUR_TOKEN",
        "{difference}": "difference-1", "teams": items(&service.get("/api/v1/teams")["items"]).find(|team| team["name"] == "default").unwrap()["id"],
        "{waiver}": service.post(&format!("{route}/waivers"), json!({ "location": ["a"], "reason": "b", "until": "2999-01-01" }))["id"],
    })
}

/// A body that the route would accept, so that only the caller can be what is wrong.
fn body(path: &str) -> Value {
    match path.rsplit('/').next().unwrap() {
        "{name}" => json!({ "value": "long enough" }),
        "renewal" => json!([]),
        "waivers" => json!({ "location": ["a"], "reason": "b", "until": "2999-01-01" }),
        _ => json!({}),
    }
}

#[test]
fn no_route_serves_a_stranger_the_wrong_role_or_another_team() {
    let service = service("0");
    service.post("/api/v1/teams", json!({ "name": "other" }));
    let tokens = ["admin", "submit", "read", "worker"]
        .map(|role| (role, service.token(role, "default"), service.token(role, "other")));
    let things = populate(&service, &tokens[3].1);

    let document = service.get("/api/openapi.json");
    let described = document["paths"].as_object().unwrap().iter();
    let api = described.flat_map(|(path, item)| {
        item.as_object().unwrap().keys().map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    let routes: Vec<_> =
        api.filter(|route| !OPEN.contains(&route.as_str())).chain(PAGES.iter().map(ToString::to_string)).collect();
    assert!(routes.len() > 55, "{routes:?}");

    for route in &routes {
        let (method, template) = route.split_once(' ').unwrap();
        let parts: Vec<_> = template.split('/').collect();
        let fill = |(index, part): (usize, &&str)| match *part {
            "{id}" => text(&things[parts[index - 1]]).to_owned(),
            _ if part.starts_with('{') => text(&things[part]).to_owned(),
            _ => part.to_string(),
        };
        let path = parts.iter().enumerate().map(fill).collect::<Vec<_>>().join("/");
        let query = match *parts.last().unwrap() {
            "pair" => format!("?a={0}&b={0}", text(&things["{task}"])),
            "artifacts" => "?sha256=000000".into(),
            _ => String::new(),
        };
        let request = || service.anonymous(method.parse().unwrap(), &format!("{path}{query}")).json(&body(template));
        assert_eq!(
            [request(), request().bearer_auth("sbt_made_up")].map(|request| answer(request).status),
            [401, 401],
            "{route}"
        );

        for (role, own, foreign) in &tokens {
            if !roles(method, template).contains(role) {
                assert_eq!(answer(request().bearer_auth(own)).status, 403, "{route} as {role}");
                continue;
            }
            assert_eq!(
                answer(request().bearer_auth(foreign).header("samebits-team", "default")).status,
                404,
                "{route} naming our team"
            );
            let theirs = answer(request().bearer_auth(foreign));
            if template.contains("{id}") || (template.contains("{sha256}") && method != "PUT") {
                assert!(matches!(theirs.status, 404 | 409), "{route} as another team's {role}: {}", theirs.status);
            } else if method == "GET" {
                let listed = theirs.ok().to_string();
                assert!(
                    things.as_object().unwrap().values().all(|id| !listed.contains(text(id))),
                    "{route} lists our things"
                );
            }
            if method == "GET"
                && !["/artifacts/", "/snapshot", "/pair", "/differences/", "/attestation"]
                    .iter()
                    .any(|needs_runs| template.contains(needs_runs))
            {
                assert_eq!(answer(request().bearer_auth(own)).status, 200, "{route} as {role}");
            }
        }
    }
    let renewal = service.anonymous(Method::POST, "/api/v1/leases/renewal").json(&[&things["leases"]]);
    assert_eq!(
        answer(renewal.bearer_auth(&tokens[3].2)).ok(),
        json!([things["leases"]]),
        "another team renewed our lease"
    );
    // Its lease may have lapsed by now, but no stranger has ended it.
    assert!(["queued", "running"].contains(&text(&service.report(text(&things["checks"]))["state"])));
}

#[test]
fn a_token_has_a_rate_and_a_team_a_queue() {
    let service = Service::start_with(&["--workers", "0", "--rate-limit", "30", "--queue-limit", "10"]);
    let submit = |runs: u32| {
        service
            .request(Method::POST, "/api/v1/checks")
            .body(recipe("true", &format!("runs = {runs}\nsource.files = {{}}")))
            .send()
            .unwrap()
    };
    assert_eq!([submit(8), submit(3), submit(2)].map(|response| response.status().as_u16()), [202, 429, 202]);
    assert_eq!(items(&service.get("/api/v1/checks")["items"]).count(), 2);

    let eager = service.token("read", "default");
    let mut responses =
        (0..200).map(|_| service.anonymous(Method::GET, "/api/v1/teams").bearer_auth(&eager).send().unwrap());
    assert!(responses.find(|response| response.status() == 429).unwrap().headers().contains_key("retry-after"));
    service.get("/api/v1/teams");
}
