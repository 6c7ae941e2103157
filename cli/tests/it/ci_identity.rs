//! CI jobs that have no stored token.

use reqwest::Method;
use serde_json::{Value, json};

use crate::hooks::service;
use crate::support::issuer::Issuer;
use crate::support::service::answer;
use crate::support::{folder, recipe, stderr, text};

#[test]
fn only_a_job_of_the_trusted_repository_gets_a_token_and_only_for_its_project() {
    let (service, issuer, impostor) = (service("0"), Issuer::start(), Issuer::start());
    let trusted = json!({ "trusted_ci": { "issuer": issuer.server.url, "repository": "acme/tally" } });
    let project = service.post("/api/v1/projects", json!({ "name": "sample", "settings": trusted }))["id"].take();
    let exchange = |id_token: String| {
        let route = format!("/api/v1/projects/{}/ci-tokens", text(&project));
        answer(service.anonymous(Method::POST, &route).json(&json!({ "id_token": id_token })))
    };
    let signed = |claims: Value| issuer.sign(&service.url, claims);
    let wrong = [
        signed(json!({ "repository": "acme/other" })),
        signed(json!({ "repository_owner": "acme/tally" })),
        signed(json!({ "repository": "acme/tally", "aud": "https://elsewhere.example.org" })),
        signed(json!({ "repository": "acme/tally", "exp": 1_700_000_000 })),
        signed(json!({ "repository": "acme/tally", "iss": impostor.server.url })),
        impostor.sign(&service.url, json!({ "repository": "acme/tally", "iss": issuer.server.url })),
        "not a token".into(),
    ];
    assert_eq!(wrong.map(|token| exchange(token).status), [401; 7]);

    let token = exchange(signed(json!({ "project_path": "acme/tally" }))).ok()["token"].take();
    let others = recipe("true", "source.files = {}").replace("sample", "other");
    let as_job = |method, route: &str| {
        answer(service.anonymous(method, &format!("/api/v1/{route}")).bearer_auth(text(&token)).body(others.clone()))
            .status
    };
    let foreign = format!("checks/{}", service.submit(&others));
    assert_eq!(
        [
            as_job(Method::POST, "checks"),
            as_job(Method::GET, &foreign),
            as_job(Method::GET, "checks"),
            as_job(Method::POST, "sign-in-links")
        ],
        [403, 404, 403, 403]
    );

    let (source, mut job) = (folder(&[("samebits.toml", &recipe("true", ""))]), service.command(""));
    job.env("SAMEBITS_PROJECT", text(&project))
        .env("SAMEBITS_ID_TOKEN", signed(json!({ "repository": "acme/tally", "ref": "refs/heads/topic" })));
    let output =
        job.args(["submit", "--wait", "--timeout", "1s", "--ref", "main"]).arg(source.path()).output().unwrap();
    assert!(
        output.status.code() == Some(2) && stderr(&output).contains("has not ended after 1s"),
        "{}",
        stderr(&output)
    );
    let check = service.get("/api/v1/checks")["items"][0].take();
    assert_eq!([&check["submitted_by"], &check["trigger"]["ref"]], ["CI of acme/tally", "refs/heads/topic"]);

    service.put(&format!("/api/v1/projects/{}/settings", text(&project)), json!({}));
    assert_eq!(as_job(Method::GET, &foreign), 401);
}
