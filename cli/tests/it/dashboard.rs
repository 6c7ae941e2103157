//! From a recipe over HTTP to the differing section in a browser.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::browser::Browser;
use crate::support::service::Service;
use crate::support::{items, recipe, text};

fn names(location: &Value) -> Vec<&str> {
    items(location).map(|place| text(&place["name"])).collect()
}

#[test]
fn two_workers_find_the_differing_section_for_the_api_and_the_browser() {
    let service = Service::start();
    let _workers = [service.worker("north", &[]), service.worker("south", &[])];
    let accepted = service.post(
        "/api/v1/checks",
        json!({
            "name": "libring",
            "build": "echo compiling; cc -O2 -DORIGIN=\"\\\"$(uname -n)\\\"\" -c about.c ring.c; ar rcsD libring.a ring.o about.o",
            "artifacts": ["libring.a"],
            "source": { "files": { "about.c": "const char about[32] = \"built on \" ORIGIN;", "ring.c": "int ring(int n) { return n + 1; }" } },
        }),
    );
    let check = text(&accepted["id"]);
    let report = service.ended(check);

    assert_eq!(report["verdict"], "nondeterministic");
    assert_eq!(
        items(&report["runs"]).take(2).map(|run| text(&run["host"])).collect::<BTreeSet<_>>(),
        ["north", "south"].into()
    );
    let root = items(&report["differences"]).find(|difference| difference["role"] == "root").unwrap();
    assert_eq!(names(&root["location"])[..3], ["libring.a", "about.o", ".rodata"]);
    assert_eq!((&root["cause"], &root["factors"]), (&json!("hostname"), &json!(["hostname"])));
    assert!(text(&root["a"]["text"]).contains("alder") && text(&root["b"]["text"]).contains("birch-22"));
    let sections = service.get(&format!("/api/v1/checks/{check}/sections"));
    let unstable: Vec<_> = items(&sections["rows"])
        .filter(|row| row["stability"] != "stable")
        .map(|row| names(&row["location"]))
        .collect();
    assert_eq!(unstable, [["libring.a", "about.o", ".rodata"]]);
    let download = service
        .get(&format!("/api/v1/checks/{check}/artifacts/{}", text(&report["runs"][0]["artifacts"][0]["sha256"])));
    assert!(text(&download).starts_with("!<arch>\n"));

    let browser = Browser::start();
    browser.visit(&service.sign_in_link);
    browser.wait_for("#projects tr", "libring ≠ nondeterministic");
    browser.visit(text(&accepted["url"]));
    let rows = browser.texts("#matrix tbody tr");
    assert!(
        rows[0].starts_with("libring.a › about.o › .rodata ≠ differs from run to run A ") && rows[0].contains(" B "),
        "{rows:?}"
    );
    assert!(rows.iter().any(|row| row.starts_with("libring.a › ring.o › .text = stable")), "{rows:?}");
    assert_eq!(
        BTreeSet::from_iter(browser.texts("#matrix .group")),
        ["north · default".into(), "south · default".into()].into()
    );
    browser.wait_for(".difference", "birch-22");
    browser.click(".log a");
    browser.wait_for("pre", "compiling");
    browser.visit(&format!("{}/workers", service.url));
    browser.wait_for("tbody tr", "north");
    assert_eq!(browser.console_errors(), [] as [Value; 0]);
}

#[test]
fn a_page_follows_its_check_and_shows_html_from_a_build_as_text() {
    let service = Service::start();
    let markup = "<img src=x onerror=alert(1)>";
    let build = format!("mkdir out; echo '{markup}' $(uname -n) | tee 'out/{markup}'");
    let check = service.submit(&recipe(&build, "source.files = {}").replace("sample", markup));

    let browser = Browser::start();
    browser.visit(&format!("{}/checks/{check}", service.url));
    browser.fill("#token", &service.admin);
    browser.click("button.primary");
    browser.wait_for("#summary", "Waiting for a worker (none is online)");
    let _worker = service.worker("one", &[]);
    browser.wait_for("#state", "finished");
    for part in ["h1", "#matrix", ".difference", "#runs"] {
        browser.wait_for(part, markup);
    }
    assert!(browser.texts("img").is_empty());

    browser.click(".heading button");
    crate::support::eventually("a rerun", || {
        (items(&service.get("/api/v1/checks")["items"]).count() == 2).then_some(())
    });
    assert_eq!(browser.console_errors(), [] as [Value; 0]);
}
