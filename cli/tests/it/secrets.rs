//! A project's secrets reach the fetch and `prepare`, and nothing that is kept.

use serde_json::json;

use crate::hooks::service;
use crate::support::forge::{FORGE_TOKEN, Forge, SOURCE_TOKEN};
use crate::support::registry::Registry;
use crate::support::service::Service;
use crate::support::{folder, items, recipe, shell, text};

#[test]
fn a_secret_is_in_no_log_report_snapshot_or_row() {
    const SECRET: &str = "registry-token-5533";
    let service = service("1");
    let forge = Forge::connect(&service, "github", true);
    service.put(
        &format!("/api/v1/projects/{}/secrets/NPM_TOKEN", forge.project),
        json!({ "value": format!("{SECRET}\n") }),
    );
    let prepare = "set -x; env; echo ${#NPM_TOKEN} ${#FORGE_TOKEN} > lengths; echo _auth=$(printf me:$NPM_TOKEN | base64) > ~/.npmrc; echo $NPM_TOKEN > saved";
    let build = "env; [ ! -e saved ]; [ ! -e ~/.npmrc ]; [ -z \"$NPM_TOKEN$SOURCE_TOKEN\" ]; [ \"$(cat lengths)\" = '19 0' ]; touch out";
    let check = forge
        .push("main", &forge.commit("main", &[("samebits.toml", &recipe(build, &format!("prepare = '{prepare}'")))]));
    let report = service.ended(&check);
    assert_eq!(report["verdict"], "reproducible", "{report:#}");
    let hang = "timeout = '5s'\nprepare = 'python3 -c \"import time; time.sleep(99)\" $NPM_TOKEN'";
    let hung = service.ended(&forge.push("main", &forge.commit("main", &[("samebits.toml", &recipe("true", hang))])));
    assert!(text(&hung["summary"]).contains("[secret]"), "{}", hung["summary"]);

    let tasks = service.get(&format!("/api/v1/checks/{check}/tasks"));
    let prepared = items(&tasks).find(|task| text(&task["description"]).starts_with("prepare")).unwrap();
    let log = service.get(&format!("/api/v1/checks/{check}/tasks/{}/log", text(&prepared["id"])));
    assert!(text(&log).contains("NPM_TOKEN=[secret]") && text(&log).contains("~/.npmrc holds a secret"), "{log}");

    let kept = shell(
        &service.data(),
        &format!(
            "find blobs -type f -exec zstd -qdcf {{}} + | tr -cd '[:print:]'; pg_dump '{}'",
            service.database_url()
        ),
    );
    assert!(kept.contains("source/lengths") && kept.contains("NPM_TOKEN"));
    for secret in [SECRET, SOURCE_TOKEN, FORGE_TOKEN, &forge.secret] {
        assert!(!kept.contains(secret) && !kept.contains(&hex::encode(secret)), "{secret}");
    }
}

#[test]
fn the_source_token_stays_behind_where_a_publisher_chose_the_source() {
    let registry = Registry::start();
    registry.publish_wheel("");
    let service = Service::start_in(folder(&[]), registry.samebits(), &["--workers", "1", "--host-network"]);
    let project = service.post("/api/v1/projects", json!({ "name": "sample" }));
    service.put(
        &format!("/api/v1/projects/{}/secrets/SOURCE_TOKEN", text(&project["id"])),
        json!({ "value": "ten-digits" }),
    );
    let token_length = |source: &str| {
        let keys = format!("package = 'pkg:pypi/tally@1.0'\nprepare = 'echo ${{#SOURCE_TOKEN}}; false'\n{source}");
        service.ended(&service.submit(&recipe("true", &keys)))["failure"]["log_tail"].take()
    };
    assert_eq!([token_length(""), token_length(&format!("source.git = '{}/git/tally'", registry.url))], ["0", "10"]);
}
