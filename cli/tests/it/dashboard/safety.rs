//! What comes from builds stays text on every page, and no page tells what a token may not see.

use std::collections::BTreeSet;

use reqwest::Method;
use serde_json::json;

use super::assert_clean_console;
use crate::support::browser::Browser;
use crate::support::service::{Service, answer};
use crate::support::{eventually, items, recipe, text};

const MARKUP: &str = "<img src=x onerror=alert(1)>";

/// Links that differ only in ids and parameters lead to one kind of page.
fn kind_of(link: &str) -> String {
    let path = link.split(['?', '#']).next().unwrap();
    let kind = path.split('/').map(|part| if part.contains(|c: char| c.is_ascii_digit()) { "*" } else { part });
    kind.collect::<Vec<_>>().join("/") + if link.contains("within=") { "?within" } else { "" }
}

#[test]
fn names_that_are_html_stay_text_on_every_page_and_every_page_fits_a_phone() {
    let service = Service::start();
    let _worker = service.worker(MARKUP, &[]);
    let (source, symbol) = (format!("{MARKUP}.c"), format!(r#""\"{MARKUP}\"""#));
    let recipe = json!({
        "name": MARKUP,
        "build": format!("mkdir out; echo '{MARKUP}'; cc -O2 -DHOST=\"\\\"$(uname -n)\\\"\" -c '{source}' -o 'out/{MARKUP}'"),
        "artifacts": ["out"],
        "source": { "files": { &source: format!("const char about[64] __asm__({symbol}) = \"{MARKUP}\" HOST;") } },
    });
    let check = text(&service.post("/api/v1/checks", recipe)["id"]).to_owned();
    service.ended(&check);

    let browser = Browser::signed_in(&service);
    browser.act_as_phone();
    browser.visit(&format!("{}/checks/{check}", service.url));
    browser.wait_for("#where", &format!("out/{MARKUP} › .rodata › {MARKUP}"));
    for part in ["h1", "#matrix .inner", ".difference pre", "#runs", ".map"] {
        browser.wait_for(part, MARKUP);
    }
    let runs = service.report(&check)["runs"].take();
    let pair = format!("{}/checks/{check}/pair?a={}&b={}", service.url, text(&runs[0]["id"]), text(&runs[1]["id"]));
    let (mut waiting, mut seen) =
        (vec![service.url.clone(), pair, format!("{}/search?q=\">{MARKUP}", service.url)], BTreeSet::new());
    while let Some(link) = waiting.pop() {
        if link.contains("/api/") || !seen.insert(kind_of(&link)) {
            continue;
        }
        browser.visit(&link);
        assert_eq!(browser.texts("img").len(), 0, "{link}");
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true, "{link} is too wide");
        waiting.extend(
            items(&browser.evaluate("[...document.links].map(link => link.href)"))
                .filter_map(|link| Some(link.as_str()?.to_owned())),
        );
    }
    assert!(seen.len() >= 22, "{seen:?}");

    browser.visit(&format!("{}/checks/{check}", service.url));
    browser.click("#rerun");
    eventually("a rerun", || (items(&service.get("/api/v1/checks")["items"]).count() == 2).then_some(()));
    assert_clean_console(&browser);
}

#[test]
fn unknown_and_forbidden_pages_look_alike_under_a_strict_policy() {
    let service = Service::start();
    let check = service.submit(&recipe("true", "source.files = {}"));
    service.post("/api/v1/teams", json!({ "name": "other" }));
    let stranger = service.token("read", "other");
    let request =
        |path: &str| service.anonymous(Method::GET, path).bearer_auth(&stranger).header("accept", "text/html");
    let unknown = answer(request("/nowhere"));
    assert!(unknown.status == 404 && text(&unknown.body).contains("<h1>Not Found</h1>"));
    for path in [
        &format!("/checks/{check}"),
        &format!("/checks/{}", uuid_like(&check)),
        "/tokens",
        "/?team=default",
        "/?team=none",
    ] {
        let refused = answer(request(path));
        assert_eq!((refused.status, &refused.body), (404, &unknown.body), "{path}");
    }
    let policy = request("/").send().unwrap().headers()["content-security-policy"].to_str().unwrap().to_owned();
    assert!(
        policy.starts_with("default-src 'none'") && !policy.contains("unsafe") && !policy.contains("http"),
        "{policy}"
    );
}

/// An id of the same form that nothing has.
fn uuid_like(id: &str) -> String {
    id.replace(|c: char| c.is_ascii_hexdigit(), "1")
}
