//! A team's whole loop on a real forge, in Chromium.

use serde_json::{Value, json};

use crate::support::browser::Browser;
use crate::support::gitea::{Gitea, PASSWORD, USER};
use crate::support::service::Service;
use crate::support::{eventually, folder, free_port, items, recipe, shell, text, write_files};

/// It would be a mention, a reference, a link and an image if it were read as Markdown.
const FAULT: &str = "echo '@maintainer #1 ![a](http://127.0.0.1/a) ```' $(uname -n) > out\n";

#[test]
fn on_gitea_a_person_signs_in_and_a_pull_request_is_told_its_fault_and_turns_green_with_the_patch() {
    let (gitea, listen) = (Gitea::start(), format!("127.0.0.1:{}", free_port()));
    let callback = format!("http://{listen}/oidc/callback");
    let client = gitea.post(
        "user/applications/oauth2",
        json!({ "name": "samebits", "redirect_uris": [callback], "confidential_client": true }),
    );
    gitea.post("orgs", json!({ "username": "acme" }));
    gitea.post("orgs/acme/repos", json!({ "name": "tally", "default_branch": "main", "private": true }));
    let arguments = format!(
        "--listen {listen} --workers 2 --host-network --webhook-allow 127.0.0.0/8 --oidc-issuer {} --oidc-client-id {} \
         --oidc-client-secret {} --oidc-grant acme:owners=default:admin,acme=other:read,strangers=*:admin",
        gitea.url,
        text(&client["client_id"]),
        text(&client["client_secret"])
    );
    let service = Service::start_with(&arguments.split(' ').collect::<Vec<_>>());
    for name in ["other", "hidden"] {
        service.post("/api/v1/teams", json!({ "name": name }));
    }
    let browser = sign_in(&service);

    let clone_url = format!("{}/acme/tally.git", gitea.url);
    let project = service.post("/api/v1/projects", json!({ "name": "tally", "settings": { "repository": { "forge": "gitea", "url": clone_url, "branches": ["main"] } } }));
    for name in ["SOURCE_TOKEN", "FORGE_TOKEN"] {
        service
            .put(&format!("/api/v1/projects/{}/secrets/{name}", text(&project["id"])), json!({ "value": gitea.token }));
    }
    let config = json!({ "url": project["hook"]["url"], "secret": project["hook"]["secret"], "content_type": "form" });
    gitea.post(
        "repos/acme/tally/hooks",
        json!({ "type": "gitea", "active": true, "events": ["push", "pull_request", "delete"], "config": config }),
    );

    let checkout = folder(&[("samebits.toml", &recipe("sh build.sh", "")), ("build.sh", "echo steady > out\n")]);
    let remote = clone_url.replace("://", &format!("://{USER}:{}@", gitea.token));
    let push = |first: &str| {
        shell(
            checkout.path(),
            &format!("{first}; git add .; git commit -qm change; git push -q {remote} HEAD; git rev-parse HEAD"),
        )
    };
    let state_of = |commit: String| {
        let status =
            || gitea.get(&format!("repos/acme/tally/commits/{commit}/status"))["statuses"][0]["status"].clone();
        eventually("a status", || Some(status()).filter(|state| state.is_string() && state != "pending"))
    };
    let comment_with = |words: &str| {
        let comments = || gitea.get("repos/acme/tally/issues/1/comments");
        let found = eventually(words, || Some(comments()).filter(|found| found.to_string().contains(words)));
        assert_eq!(items(&found).count(), 1, "{found}");
        found[0].clone()
    };
    assert_eq!(state_of(push("git init -q -b main")), "success");

    write_files(checkout.path(), &[("build.sh", FAULT)]);
    let faulty = push("git switch -qc stamp");
    gitea.post("repos/acme/tally/pulls", json!({ "title": "Stamp", "head": "stamp", "base": "main" }));
    assert_eq!(state_of(faulty), "failure");
    let comment = comment_with("is not reproducible");
    let body = text(&comment["body"]);
    assert!(body.contains("**New**: hostname") && body.contains("` build.sh:1 ` (proved)"), "{body}");
    browser.visit(text(&comment["html_url"]));
    let shown = format!("#issuecomment-{} .render-content", comment["id"]);
    assert_eq!(browser.texts(&format!("{shown} a:not(.anchor), {shown} img")), ["The full report"]);

    let patch = body.split_once("````diff\n").unwrap().1.split_once("\n````").unwrap().0;
    write_files(checkout.path(), &[(".git/fix.patch", &format!("{patch}\n"))]);
    assert_eq!(state_of(push("git apply .git/fix.patch")), "success");
    assert_eq!(comment_with("is reproducible")["id"], comment["id"]);
}

/// The person is an admin of `default`, reads `other`, and does not see `hidden`.
fn sign_in(service: &Service) -> Browser {
    let browser = Browser::start();
    browser.visit(&format!("{}/audit-log", service.url));
    browser.click("#provider");
    browser.type_into("#user_name", USER);
    browser.type_into("#password", &format!("{PASSWORD}\n"));
    browser.click("#authorize-app");
    browser.wait_for("#audit-log", &format!("{USER} signed in"));
    let statuses = ["tokens", "checks?team=other", "tokens?team=other", "checks?team=hidden"]
        .map(|route| browser.evaluate(&format!("fetch('/api/v1/{route}').then(answer => answer.status)")));
    assert_eq!(statuses, [200, 200, 403, 404].map(Value::from));
    browser.visit(&format!("{}/oidc/callback?code=a&state=b", service.url));
    browser.wait_for(".notice", "did not begin that sign-in");
    browser
}
