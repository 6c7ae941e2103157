//! The overview and a project's history, over real commits.

use reqwest::Method;
use serde_json::{Value, json};

use super::{assert_clean_console, names};
use crate::hooks::service;
use crate::support::browser::Browser;
use crate::support::fake_worker::FakeWorker;
use crate::support::forge::Forge;
use crate::support::service::{Service, answer};
use crate::support::{items, recipe, text};

fn found(service: &Service, query: &str) -> Vec<String> {
    items(&service.get(&format!("/api/v1/projects?{query}"))["items"])
        .map(|project| text(&project["name"]).into())
        .collect()
}

fn regressions(service: &Service) -> Vec<[Value; 3]> {
    let commits = |regression: &Value| ["last_pass", "since", "latest"].map(|key| regression[key]["commit"].clone());
    items(&service.get("/api/v1/overview")["regressions"]).map(commits).collect()
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_regression_shows_with_its_first_commit_until_it_is_waived() {
    let service = service("2");
    let forge = Forge::connect(&service, "github", false);
    let push = |branch, build: &str, extra: &str| {
        let commit = forge.commit(branch, &[("samebits.toml", &recipe(&format!("mkdir out; {build}"), extra))]);
        let check = forge.push(branch, &commit);
        service.ended(&check);
        (json!(commit), json!(check))
    };
    service.ended(&service.submit(&recipe("echo > out", "source.files = {}\nvary.skip = [\"umask\"]")));
    let toolchain = |level| format!("[[toolchain]]\nname = \"cc\"\nenv = {{ LEVEL = \"{level}\" }}");
    let (good, _) = push("main", "echo > out/host; echo > out/place", &toolchain(1));
    let (first_bad, first_check) = push("main", "uname -n > out/host; echo > out/place", &toolchain(2));
    push("main", "false", &toolchain(2));
    assert_eq!(
        regressions(&service),
        [[good.clone(), first_bad.clone(), first_bad.clone()]],
        "a broken build hides nothing"
    );
    let (worse, worse_check) = push("main", "uname -n > out/host; pwd > out/place", &toolchain(2));
    push("topic/mend", "echo > out/host", "");
    assert_eq!(
        regressions(&service),
        [[good.clone(), worse.clone(), worse.clone()]],
        "a new cause is news, and a branch is not"
    );

    let overview = service.get("/api/v1/overview");
    let ranks = ["hostname", "path"].map(|cause| json!({ "cause": cause, "projects": 1, "alone": 0 }));
    assert_eq!(overview["causes"], json!(ranks));
    let shares: Vec<_> =
        items(&overview["trend"]).map(|tally| [&tally["reproducible"], &tally["nondeterministic"]]).collect();
    assert_eq!((shares.len(), shares[0], shares[29]), (30, [&json!(0); 2], [&json!(1); 2]));
    for query in
        ["q=OUT/pla", "q=path", "q=build-path", "cause=hostname", "factor=hostname", "section=out/host", "q=hub"]
    {
        assert_eq!(found(&service, query), ["github"], "{query}");
    }
    assert_eq!(found(&service, "verdict=reproducible"), ["sample"]);
    assert!(
        ["q=%25", "factor=time", "cause=timestamp", "section=out"]
            .iter()
            .all(|query| found(&service, query).is_empty())
    );

    let project = format!("/projects/{}", forge.project);
    let history = service.get(&format!("/api/v1{project}/history"));
    let sections: Vec<_> =
        items(&history["sections"]).map(|row| (names(&row["location"])[0], &row["differs"], &row["began"])).collect();
    assert_eq!(
        sections,
        [
            ("out/host", &json!([true, null, true, false]), &first_check),
            ("out/place", &json!([true, null, false, false]), &worse_check)
        ]
    );
    let changes = service.get(&format!("/api/v1{project}/tool-changes"))["changes"].take();
    assert_eq!(changes, json!([{ "tool": "toolchain cc", "before": ["LEVEL=1"], "after": ["LEVEL=2"] }]));
    assert_eq!(items(&service.get(&format!("/api/v1{project}/checks?verdict=failed"))["items"]).count(), 1);

    let browser = Browser::signed_in(&service);
    let short = |commit: &Value| text(commit)[..7].to_owned();
    browser.wait_for("#regressions", &format!("since {}, last passed {}", short(&worse), short(&good)));
    let tiles = browser
        .evaluate("[...document.querySelectorAll('#projects .tile')].map(tile => tile.title + ' ' + tile.textContent)");
    let tiles: std::collections::BTreeSet<_> = items(&tiles).map(text).collect();
    assert!(
        ["matters ≠", "no effect =", "not tested ?", "skipped –"].iter().all(|tile| tiles.contains(tile)),
        "{tiles:?}"
    );
    browser.click("#causes a");
    browser.wait_for(".heading .tag", "cause: hostname");
    assert_eq!(browser.texts("#projects tbody th"), ["github"]);
    browser.click("#projects tbody th a");
    browser.wait_for("#history tr", &format!("out/host {} ≠ ? ≠ =", short(&first_bad)));
    browser.wait_for("#tools", "LEVEL=1 LEVEL=2");

    browser.visit(&format!("{}/checks/{}", service.url, text(&worse_check)));
    browser.click("#where");
    browser.click("#waive");
    browser.wait_for("h2", "Add a waiver");
    browser.fill("#until", "2999-01-01");
    browser.type_into("#reason", "Upstream stamps it\n");
    browser.wait_for("#waivers", "hostname Upstream stamps it");
    let rerun =
        || service.ended(text(&service.post(&format!("/api/v1/checks/{}/rerun", text(&worse_check)), json!({}))["id"]));
    rerun();
    assert_eq!(service.get("/api/v1/overview")["causes"], json!([{ "cause": "path", "projects": 1, "alone": 1 }]));
    service.post(
        &format!("/api/v1{project}/waivers"),
        json!({ "location": ["out/place"], "reason": "So does this", "until": "2999-01-01" }),
    );
    rerun();
    assert!(regressions(&service).is_empty());
    assert_eq!(
        items(&service.get(&format!("/api/v1{project}/history"))["items"]).count(),
        4,
        "a rerun takes its check's place"
    );
    browser.visit(&service.url);
    browser.wait_for("#projects tr", "github ≈ differs, waived");
    assert_clean_console(&browser);
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn only_a_check_that_could_see_a_fault_clears_it() {
    let service = Service::start_with(&["--workers", "0", "--lease-seconds", "3600"]);
    let mut isolated = service.worker("isolated", &[]);
    let check = |build| service.ended(&service.submit(&recipe(build, "source.files = {}")));
    let faulty = check("uname -n > out");
    let standing = || {
        let overview = service.get("/api/v1/overview");
        (overview["regressions"][0]["since"].clone(), overview["causes"].clone(), found(&service, "cause=hostname"))
    };
    let regressed = standing();
    assert_eq!((&regressed.0["check"], &regressed.1[0]["cause"]), (&faulty["id"], &json!("hostname")));

    let fix_run = items(&faulty["runs"]).find(|run| run["purpose"] == "fix").unwrap();
    let made = service.get(&format!("/api/v1/artifacts?sha256={}", text(&fix_run["artifacts"][0]["sha256"])));
    assert_eq!(items(&made["items"]).find(|made| made["run"] == fix_run["id"]).unwrap()["is_altered"], true);

    check("false");
    assert_eq!(standing(), regressed, "a broken build");
    assert!(
        service.get("/").as_str().unwrap().contains(&format!("differed at <a href=\"/checks/{}", text(&faulty["id"])))
    );
    assert_eq!(items(&service.get("/api/v1/checks?verdict=failed")["items"]).count(), 1);
    service.ended(text(&service.post(&format!("/api/v1/checks/{}/rerun", text(&faulty["id"])), json!({}))["id"]));
    let regressed_again = standing();
    assert_eq!(regressed_again.0["ended_at"], regressed.0["ended_at"], "a rerun");

    service
        .post(&format!("/api/v1/workers/{}/drain", text(&service.get("/api/v1/workers")["items"][0]["id"])), json!({}));
    isolated.0.kill().unwrap();
    let _blind = service.worker("blind", &["--no-isolation"]);
    let accepts_gaps = "source.files = {}\nvary.skip = ['build-path', 'home', 'tmpdir', 'user', 'pid', 'locale']";
    assert_eq!(service.ended(&service.submit(&recipe("echo > out", accepts_gaps)))["verdict"], "reproducible");
    assert_eq!(standing(), regressed_again, "a worker that cannot vary the host's name");
    service.ended(text(&service.post(&format!("/api/v1/checks/{}/rerun", text(&faulty["id"])), json!({}))["id"]));
    assert_eq!(standing(), regressed_again, "a rerun on that worker");
    let project = service.get("/api/v1/projects?regressed=true")["items"][0].take();
    assert_eq!((&project["current"]["passes"], &project["current"]["untested"]), (&json!(false), &json!(["hostname"])));
    let history = service.get(&format!("/api/v1/projects/{}/history", text(&project["id"])));
    assert_eq!(history["sections"][0]["differs"], json!([null, null, true]));
    assert_eq!(service.get("/api/v1/overview")["trend"][29]["reproducible"], 0);
}

#[test]
fn the_history_follows_a_new_default_branch() {
    let service = Service::start_with(&["--workers", "0", "--lease-seconds", "3600"]);
    let fake_worker = FakeWorker::join(&service, "one", &[]);
    let [main, trunk] = ["main", "trunk"].map(|branch| {
        let request = service.request(Method::POST, &format!("/api/v1/checks?ref={branch}"));
        let check = answer(request.body(recipe("touch out", "source.files = {}"))).ok()["id"].take();
        (0..3).for_each(|_| fake_worker.finish(&fake_worker.lease(), "same"));
        check
    });
    let project = format!("/api/v1/projects/{}", text(&service.get("/api/v1/projects")["items"][0]["id"]));
    let listed = || {
        Vec::from_iter(items(&service.get(&format!("{project}/history"))["items"]).map(|entry| entry["check"].clone()))
    };
    assert_eq!(listed(), [main]);
    answer(service.request(Method::PUT, &format!("{project}/settings")).json(&json!({ "default_branch": "trunk" })))
        .ok();
    assert_eq!(listed(), [trunk]);
}

#[test]
fn a_projects_passes_add_up_to_what_they_rule_out() {
    let service = service("1");
    let passing = recipe("perl -e 'print 1' > out", "source.files = {}");
    for _ in 0..2 {
        service.ended(&service.submit(&passing));
    }
    let project = service.get("/api/v1/projects")["items"][0]["id"].take();
    let browser = Browser::signed_in(&service);
    browser.visit(&format!("{}/projects/{}", service.url, text(&project)));
    browser.wait_for("#ruled-out", "more than 78% of builds. For the generators that were repeated alone");
}
