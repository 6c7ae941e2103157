//! Tokens, teams, cookies and other sites.

use reqwest::Method;
use serde_json::json;

use crate::support::service::{Service, answer, http_client};
use crate::support::{folder, items, recipe, shell, text};

#[test]
fn a_team_sees_nothing_of_another_and_its_workers_build_for_it_alone() {
    let service = Service::start();
    assert!(service.command(&service.admin).args(["team", "create", "blue"]).output().unwrap().status.success());
    let blue = service.token("admin", "blue");
    let as_blue = |method, path: &str| service.anonymous(method, path).bearer_auth(&blue);
    let _worker = service.worker("default-only", &[]);

    let upload = answer(service.request(Method::POST, "/api/v1/uploads").body("ours")).ok();
    let borrowed = answer(
        as_blue(Method::POST, "/api/v1/checks").body(recipe("true", &format!("source.upload = {}", upload["sha256"]))),
    );
    assert_eq!((borrowed.status, text(&borrowed.body["field"])), (422, "source.upload"));

    let theirs = answer(as_blue(Method::POST, "/api/v1/checks").body(recipe("touch out", "source.files = {}"))).ok();
    let ours = service.submit(&recipe("touch out", "source.files = {}"));
    service.ended(&ours);
    assert_eq!(service.report(text(&theirs["id"]))["state"], "queued");
    assert_eq!(answer(as_blue(Method::GET, &format!("/api/v1/checks/{ours}"))).status, 404);
    assert_eq!(answer(as_blue(Method::GET, "/api/v1/checks?team=default")).status, 404);
    assert_eq!(answer(as_blue(Method::GET, "/api/v1/workers")).ok()["items"], json!([]));
    assert_eq!(items(&answer(as_blue(Method::GET, "/api/v1/tokens")).ok()["items"]).count(), 1);
    assert_eq!(service.get("/api/v1/checks?team=blue")["items"][0]["id"], theirs["id"]);

    for (wider, status) in [
        (json!({ "name": "x", "role": "admin", "all_teams": true }), 403),
        (json!({ "name": "x", "role": "read", "team": "default" }), 422),
    ] {
        assert_eq!(answer(as_blue(Method::POST, "/api/v1/tokens").json(&wider)).status, status);
    }
    assert_eq!(answer(as_blue(Method::POST, "/api/v1/teams").json(&json!({ "name": "green" }))).status, 403);
}

#[test]
fn a_token_is_stored_hashed_and_its_revocation_ends_its_sessions() {
    let service = Service::start();
    let admin = |arguments: &[&str]| {
        String::from_utf8(service.command(&service.admin).args(arguments).output().unwrap().stdout).unwrap()
    };
    let token = admin(&["token", "create", "release bot", "--role", "read"]).trim().to_owned();
    let id = admin(&["token", "list"]).lines().find(|line| line.contains("release bot")).unwrap()[..36].to_owned();
    let dump = format!("pg_dump '{}' > dump; grep -rl {token} . || true", service.database_url());
    assert_eq!(shell(&service.data(), &dump), "");

    let link = admin(&["token", "link", &id]);
    let signed_in = http_client().get(link.trim()).send().unwrap();
    let cookie = signed_in.headers()["set-cookie"].to_str().unwrap().to_owned();
    assert!(cookie.contains("HttpOnly") && cookie.contains("SameSite=Lax") && cookie.contains("Max-Age=1209600"));
    assert_eq!(answer(http_client().get(link.trim())).status, 401);

    let statuses = || {
        let page = || service.anonymous(Method::GET, "/");
        [page().bearer_auth(&token), page().header("cookie", cookie.split(';').next().unwrap())]
            .map(|request| answer(request).status)
    };
    assert_eq!(statuses(), [200, 200]);
    admin(&["token", "revoke", &id]);
    assert_eq!(statuses(), [401, 401]);
}

#[test]
fn another_site_cannot_use_a_browsers_cookie_or_its_sign_in() {
    let service = Service::start();
    let sign_in = |next: &str| {
        let form =
            service.anonymous(Method::POST, "/sign-in").header("content-type", "application/x-www-form-urlencoded");
        form.body(format!("token={}&next={next}", service.admin))
    };
    assert_eq!(answer(sign_in("/").header("origin", "http://example.org")).status, 403);
    for (next, landing) in
        [("/workers", "/workers"), ("//example.org", "/"), ("/%5Cexample.org", "/"), ("http://example.org", "/")]
    {
        assert_eq!(sign_in(next).send().unwrap().headers()["location"], landing);
    }

    let cookie =
        sign_in("/").send().unwrap().headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned();
    let check = service.submit(&recipe("true", "source.files = {}"));
    for route in [format!("/checks/{check}/cancel"), format!("/api/v1/checks/{check}/cancel")] {
        for (name, value) in
            [("origin", "http://127.0.0.1:1"), ("origin", "null"), ("sec-fetch-site", "same-site"), ("accept", "*/*")]
        {
            assert_eq!(
                answer(service.anonymous(Method::POST, &route).header("cookie", &cookie).header(name, value)).status,
                403
            );
        }
    }
    assert_eq!(service.report(&check)["state"], "queued");
    let own = service
        .anonymous(Method::POST, &format!("/checks/{check}/cancel"))
        .header("cookie", &cookie)
        .header("origin", &service.url);
    assert_eq!((answer(own).status, text(&service.report(&check)["state"])), (303, "cancelled"));
}

#[test]
fn a_token_for_one_command_wins_over_an_exported_file() {
    let (service, files) = (Service::start(), folder(&[]));
    let file = files.path().join("token");
    std::fs::write(&file, &service.admin).unwrap();
    let mut create = service.command("no-such-token");
    create.args(["team", "create", "new"]).env("SAMEBITS_TOKEN_FILE", &file);
    assert!(!create.output().unwrap().status.success());
    let mut create = service.command("no-such-token");
    assert!(create.args(["team", "create", "new", "--token-file"]).arg(&file).output().unwrap().status.success());
}
