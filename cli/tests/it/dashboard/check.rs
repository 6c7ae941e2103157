//! From a recipe to the differing section, function and fix.

use std::collections::BTreeSet;

use serde_json::json;

use super::{assert_clean_console, names};
use crate::support::browser::Browser;
use crate::support::service::Service;
use crate::support::{items, text};

/// The order of the folder decides which constant the function `weight` gets.
const WEIGHTS: &str = r#"name = "scales"
build = "echo weighing; make"
artifacts = ["libscales.a"]

[source.files]
"parts/17" = ""
"parts/42" = ""
"scales.c" = "int tare(void) { return 1; }\nint weight(int n) { return n + FIRST; }\n"
"Makefile" = """
PARTS := $(shell find parts -type f)
libscales.a: scales.c
\tcc -O2 -DFIRST=$(notdir $(firstword $(PARTS))) -c scales.c
\tar rcsD $@ scales.o
"""
"#;

#[test]
#[ignore = "slow: scripts/test --all"]
fn from_sign_in_through_a_live_check_to_the_differing_function_and_the_fix() {
    let (service, browser) = (Service::start(), Browser::start());
    browser.visit(&service.url);
    browser.type_into("#token", &service.admin);
    browser.click("button.primary");
    browser.wait_for(".steps", "none is online");
    browser.click(".steps .primary");
    browser.wait_for("h1", "Check a recipe");
    browser.fill("#recipe", WEIGHTS);
    browser.click("button.primary");

    browser.wait_for("#summary", "Waiting for a worker (none is online, or all are drained)");
    browser.evaluate("window.wasNeverReloaded = true");
    let _worker = service.worker("one", &[]);
    let check = service.get("/api/v1/checks")["items"][0]["id"].take();
    let report = service.ended(text(&check));
    browser.wait_for("#state", "finished");
    assert_eq!(browser.evaluate("window.wasNeverReloaded"), true);

    browser.wait_for("#where", "libscales.a › scales.o › .text › weight");
    browser.wait_for("#diagnosis", "Factor file-order");
    browser.wait_for("#factors tr", "varied only file-order, and gave other bytes than the baseline");
    browser.wait_for("#step", "run by Makefile:3");
    browser.wait_for(".chain", "fed it find");
    browser.wait_for("#fix", "✓ verified");
    browser.click("#copy-patch");
    browser.wait_for("#copy-patch", "Copied");
    assert!(browser.clipboard().contains("sort") && browser.clipboard() == text(&report["fixes"][0]["patch"]));
    browser.click("#copy-replay");
    browser.wait_for("#copy-replay", "Copied");
    let root = items(&report["differences"]).find(|difference| difference["role"] == "root").unwrap();
    assert_eq!(browser.clipboard(), format!("samebits replay {} {}", text(&check), text(&root["runs"][1])));

    browser.click("#matrix .inner a");
    browser.wait_for("h1", "weight");
    let marked = browser.texts(".listing mark");
    assert!(marked.len() == 2 && marked[0].contains("11") && marked[1].contains("2a"), "{marked:?}");
    assert_eq!(browser.texts("#bytes mark"), ["11", "·", "2a", "*"]);
    assert_clean_console(&browser);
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
    let (report, get) = (service.ended(check), |route: &str| service.get(&format!("/api/v1/checks/{check}/{route}")));

    assert_eq!(report["verdict"], "nondeterministic");
    let step_hosts: BTreeSet<_> = items(&report["step_runs"]).map(|run| text(&run["host"])).collect();
    assert_eq!((items(&report["runs"]).count(), step_hosts.len()), (5, 2), "{}", report["warnings"]);
    assert!(text(&service.get(&format!("/checks/{check}"))).contains("<td class=\"prose\">uname, cc1, as, ar</td>"));
    let hosts: BTreeSet<_> = items(&report["runs"]).take(2).map(|run| text(&run["host"])).collect();
    assert_eq!(hosts, ["north", "south"].into());
    let root = items(&report["differences"]).find(|difference| difference["role"] == "root").unwrap();
    assert_eq!(names(&root["location"])[..3], ["libring.a", "about.o", ".rodata"]);
    assert_eq!((&root["cause"], &root["factors"]), (&json!("hostname"), &json!(["hostname"])));
    assert!(text(&root["a"]["text"]).contains("alder") && text(&root["b"]["text"]).contains("birch-22"));
    let differing = |matrix: &serde_json::Value| -> Vec<String> {
        let rows = items(&matrix["rows"]).filter(|row| row["stability"] != "stable");
        rows.map(|row| names(&row["location"]).join("/")).collect()
    };
    assert_eq!(differing(&get("sections")), ["libring.a/about.o/.rodata"]);
    assert_eq!(differing(&get("matrix")), ["libring.a"]);
    let members = get("matrix?within=libring.a");
    assert_eq!(differing(&members), ["libring.a/about.o"]);
    assert_eq!(items(&members["rows"]).map(|row| items(&row["variants"]).count() > 1).filter(|many| *many).count(), 1);
    let pair = get(&format!("pair?a={}&b={}", text(&root["runs"][0]), text(&root["runs"][1])));
    assert_eq!(differing(&pair["sections"]), ["libring.a/about.o/.rodata"]);

    let file = text(&report["runs"][0]["artifacts"][0]["sha256"]);
    let download =
        service.request(reqwest::Method::GET, &format!("/api/v1/checks/{check}/artifacts/{file}")).send().unwrap();
    assert!(download.headers()["content-disposition"].to_str().unwrap().starts_with("attachment"));
    let (bytes, map) = (download.bytes().unwrap(), get("maps")[0].take());
    let [start, length] = ["offset", "length"].map(|key| map["marks"][0][key].as_u64().unwrap() as usize);
    assert!(String::from_utf8_lossy(&bytes[start..start + length]).contains("alder"), "{map}");
    let regions: Vec<_> =
        items(&map["regions"]).filter(|region| region["differs"] == true).map(|region| &region["name"]).collect();
    assert_eq!(regions, ["about.o › .rodata"]);

    let browser = Browser::signed_in(&service);
    browser.wait_for("#projects tr", "libring ≠ nondeterministic");
    browser.visit(text(&accepted["url"]));
    let rows = browser.texts("#matrix > .scroll tbody tr");
    assert_eq!(rows[0], "libring.a › about.o");
    assert!(rows[1].starts_with(".rodata ≠ differs from run to run A ") && rows[1].contains(" B "), "{rows:?}");
    assert!(rows[2].starts_with("about hostname A"), "{rows:?}");
    let groups = BTreeSet::from_iter(browser.texts("#matrix > .scroll .group"));
    assert_eq!(groups, ["north · default".into(), "south · default".into()].into());
    browser.wait_for(".difference", "birch-22");
    browser.click("#matrix .branch a");
    browser.wait_for("#matrix .leaf", "ring.o = stable");
    browser.click("#matrix .leaf a");
    browser.wait_for("#matrix .leaf", ".rodata ≠ differs");

    browser.visit(text(&accepted["url"]));
    browser.click("#runs a");
    browser.wait_for("#log", "compiling");
    browser.visit(text(&accepted["url"]));
    browser.click("#pair");
    browser.wait_for("#summary", "They differ in 1 of 1 artifact, and in 1 of");
    browser.click("#artifacts button");
    browser.wait_for(".difference", "birch-22");
    browser.click(".difference h3 a");
    browser.wait_for("#bytes figure + figure mark", "62");

    browser.type_into("#search", &format!("sha256:{}\n", file[..12].to_uppercase()));
    browser.wait_for("#artifacts tr", "libring.a");
    let makers = items(&report["runs"]).filter(|run| run["artifacts"][0]["sha256"] == file).count();
    let (mut found, mut after) = (BTreeSet::new(), String::new());
    for _ in 0..makers {
        let page = service.get(&format!("/api/v1/artifacts?sha256={file}&limit=1{after}"));
        found.insert(text(&page["items"][0]["run"]).to_owned());
        after = page["next"].as_str().map(|next| format!("&after={next}")).unwrap_or_default();
    }
    assert_eq!((found.len(), after.as_str()), (makers, ""));
    assert_clean_console(&browser);
}
