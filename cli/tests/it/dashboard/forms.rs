//! Each form does what its route in the API does, and a refusal loses nothing that was typed.

use reqwest::Method;
use serde_json::json;

use super::{assert_clean_console, assert_only_refusal};
use crate::hooks::service;
use crate::support::browser::Browser;
use crate::support::receiver::Receiver;
use crate::support::service::{Service, answer};
use crate::support::{eventually, folder, items, recipe, shell, text};

fn value(browser: &Browser, id: &str) -> String {
    text(&browser.evaluate(&format!("document.getElementById('{id}').value"))).into()
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_recipe_is_corrected_and_files_are_uploaded_and_compared() {
    let service = Service::start();
    let (worker, browser) = (service.worker("one", &[]), Browser::signed_in(&service));
    let files = folder(&[("a.txt", "built on Monday\n"), ("b.txt", "built on Friday\n")]);
    shell(files.path(), "tar cf source.tar a.txt b.txt");
    let choose = |field: &str, file: &str| {
        browser.type_into(&format!("[id='{field}-file']"), files.path().join(file).to_str().unwrap());
        browser.wait_for(&format!("[id='{field}-progress']"), "Uploaded");
    };

    let wrong = "\nname = \"</textarea>\"\nbuild = \"cp a.txt out\"\nartefacts = [\"out\"]\n";
    browser.visit(&format!("{}/submit", service.url));
    browser.fill("#recipe", wrong);
    choose("source.upload", "source.tar");
    browser.click("button.primary");
    browser.wait_for("#lines .differs", "4 artefacts = [\"out\"] ← line 4: artefacts: unknown key");
    assert_eq!(value(&browser, "recipe"), wrong);
    assert_only_refusal(&browser);
    browser.fill("#recipe", &wrong.replace("artefacts", "artifacts"));
    browser.click("button.primary");
    browser.wait_for("#verdict", "= reproducible");

    browser.visit(&format!("{}/workers", service.url));
    browser.click("#workers button");
    browser.wait_for("#workers", "drained");
    browser.visit(&format!("{}/compare", service.url));
    choose("a", "a.txt");
    choose("b", "b.txt");
    browser.click("button.primary");
    browser.wait_for("#state", "queued");
    let comparison = browser.evaluate("location.href");
    browser.visit(&format!("{}/workers", service.url));
    browser.wait_for("#queue", "1 task, for a worker (none is online, or all are drained)");
    browser.click("#workers button");
    browser.wait_for("#queue", "Nothing is queued or running");
    browser.visit(text(&comparison));
    assert_eq!(browser.texts(".difference mark"), ["Monday", "Friday"]);
    assert_clean_console(&browser);
    drop(worker);
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_repository_is_connected_and_its_settings_survive_the_form() {
    let service = Service::start();
    let browser = Browser::signed_in(&service);
    browser.visit(&format!("{}/connect", service.url));
    browser.type_into("#name", "tally");
    browser.type_into("#schedule", "often");
    browser.type_into("[id='repository.url']", &format!("{}/tally.git\n", service.url));
    browser.wait_for("#schedule-hint", "often");
    assert_eq!(value(&browser, "name"), "tally");
    assert_only_refusal(&browser);
    browser.fill("#schedule", "");
    browser.fill(
        "#recipe",
        &recipe(
            "make",
            "[[toolchain]]\nname = \"cc\"\n[[allow]]\nlocation = [\"out\"]\nreason = \"r\"\nuntil = 2999-01-01",
        ),
    );
    browser.click("[name=public_badge]");
    browser.click("button.primary");
    browser.wait_for("#hook-secret", "whsec_");
    browser.type_into("#name", "FORGE_TOKEN");
    browser.type_into("#value", "long enough\n");
    browser.wait_for("#secrets", "FORGE_TOKEN");
    assert!(browser.texts("#hook-secret").is_empty());
    browser.click("#secrets button");
    browser.accept_question();
    browser.wait_for("#secrets", "None is set");

    let project = format!("/projects/{}/settings", text(&service.get("/api/v1/projects")["items"][0]["id"]));
    let mut settings = service.get(&format!("/api/v1{project}"));
    assert_eq!(
        (&settings["public_badge"], &settings["recipe"]["allow"][0]["until"]),
        (&json!(true), &json!("2999-01-01"))
    );
    settings["repository"] = json!({
        "forge": "forgejo", "url": settings["repository"]["url"], "api_url": service.url, "path": "a/b",
        "branches": ["main", "{a,b}/*"], "tags": [], "forks": true, "recipe_path": "ci/samebits.toml",
    });
    settings["bisect_regressions"] = json!(true);
    service.put(&format!("/api/v1{project}"), settings.clone());
    browser.visit(&format!("{}{project}", service.url));
    browser.click("button.primary");
    browser.wait_for(".notice", "saved");
    assert_eq!(service.get(&format!("/api/v1{project}")), settings);
    assert_clean_console(&browser);
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn tokens_and_webhooks_are_managed() {
    let service = service("0");
    let browser = Browser::signed_in(&service);
    browser.visit(&format!("{}/tokens", service.url));
    browser.type_into("#name", "release CI\n");
    browser.wait_for("#secret", "sbt_");
    let token = browser.texts("#secret").remove(0);
    let status = || answer(service.anonymous(Method::GET, "/api/v1/checks").bearer_auth(&token)).status;
    assert_eq!(status(), 200);
    browser.click("#tokens .revoke");
    browser.accept_question();
    browser.wait_for("#tokens tr", "revoked");
    assert_eq!(status(), 401);

    let receiver = Receiver::subscribe(&service, json!({}));
    browser.visit(&format!("{}/webhooks", service.url));
    browser.click("#webhooks .test");
    browser.wait_for("#deliveries tr", "delivered webhook.test HTTP 200");
    browser.click("#deliveries button");
    eventually("it is sent again", || (receiver.state.lock().unwrap().requests.len() == 2).then_some(()));

    browser.visit(&format!("{}/webhooks", service.url));
    browser.click("[value='worker.lost']");
    browser.type_into("#url", "not a URL\n");
    browser.wait_for("#url-hint .complaint", "URL");
    assert_only_refusal(&browser);
    browser.fill("#url", &format!("{}/healthz", service.url));
    browser.click("button.primary");
    browser.wait_for("#secret", "whsec_");
    let webhooks = || service.get("/api/v1/webhooks")["items"].take();
    assert_eq!(webhooks()[0]["events"], json!(["project.regressed", "project.recovered", "worker.lost"]));
    browser.click("#webhooks .remove");
    browser.accept_question();
    eventually("it is removed", || (items(&webhooks()).count() == 1).then_some(()));
    assert_clean_console(&browser);
}

#[test]
fn a_check_and_a_project_are_deleted_and_the_audit_log_and_the_usage_show() {
    let service = Service::start();
    let (check, browser) = (service.submit(&recipe("true", "source.files = {}")), Browser::signed_in(&service));
    let delete = || {
        browser.click("#delete");
        browser.accept_question();
    };
    service.post(&format!("/api/v1/checks/{check}/cancel"), json!({}));
    browser.visit(&format!("{}/checks/{check}", service.url));
    delete();
    browser.click(".tabs a[href$=settings]");
    browser.wait_for("h2", "Delete");
    delete();
    browser.wait_for("h1", "Projects");
    browser.visit(&format!("{}/audit-log", service.url));
    browser.wait_for("#audit-log", &format!("admin deleted check sample: {check}"));
    browser.wait_for("#audit-log", "admin deleted project sample");
    browser.visit(&format!("{}/usage", service.url));
    browser.wait_for("#quota", "has no quota");
    assert_eq!(browser.texts("#usage td"), ["0.00"; 12]);
    assert_clean_console(&browser);
}
