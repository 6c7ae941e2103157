//! Bisections and experiments, here and on a server.

use std::path::Path;

use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::hooks::service;
use crate::support::forge::Forge;
use crate::support::receiver::Receiver;
use crate::support::service::answer;
use crate::support::{Checked, folder, items, recipe, reported, samebits, shell, stderr, text};

const ONE_IN_FIVE: &str = "[ $(($(od -An -N2 -tu2 /dev/urandom) % 5)) != 0 ] || echo rare >> out";

/// Commit n is tagged `cn`, and builds with `script(n)`.
fn repository(commits: usize, script: impl Fn(usize) -> String) -> TempDir {
    let repository = folder(&[("app/samebits.toml", &recipe("sh -e build.sh", ""))]);
    let commit = |n| {
        format!(
            "cat > app/build.sh <<'END'\n# {n}\n{}\nEND\ngit add -A; git commit -qm 'Change {n}'; git tag c{n}\n",
            script(n)
        )
    };
    shell(repository.path(), &format!("git init -q\n{}", (0..commits).map(commit).collect::<String>()));
    repository
}

fn study(folder: &Path, arguments: &[&str]) -> Checked {
    reported(samebits().args(arguments).current_dir(folder))
}

fn first_bad(report: &Value) -> Vec<&str> {
    let bisection = &report["bisection"];
    let named =
        items(&bisection["commits"]).filter(|commit| items(&bisection["first_bad"]).any(|id| *id == commit["id"]));
    named.map(|commit| text(&commit["subject"])).collect()
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_rare_fault_is_bisected_among_64_commits_of_which_two_do_not_build() {
    let repository = repository(64, |n| match n {
        31 | 32 => "false".into(),
        41.. => format!("echo steady > out\n{ONE_IN_FIVE}"),
        _ => "echo steady > out".into(),
    });
    let state = || shell(repository.path(), "git status --porcelain; git for-each-ref; git rev-parse HEAD; ls -A app");
    let before = state();
    let arguments = ["bisect", "c0", "HEAD", "--confidence", "0.99999"];
    let Checked { status, report } = study(&repository.path().join("app"), &arguments);
    assert_eq!((status, first_bad(&report)), (1, vec!["Change 41"]), "{}", report["summary"]);
    assert!(report["bisection"]["confidence"].as_f64().unwrap() >= 0.99999);
    assert!(items(&report["bisection"]["commits"]).any(|commit| commit["standing"] == "skipped"));
    assert_eq!(state(), before);
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_changed_artifact_is_bisected_and_each_wrong_range_gets_a_plain_answer() {
    let repository = repository(12, |n| match n {
        5 => "false".into(),
        0..5 => "echo one > out".into(),
        6..10 => "echo two > out".into(),
        _ => "uname -n > out".into(),
    });
    let app = repository.path().join("app");
    let changed = study(&app, &["bisect", "c0", "c9", "--changed", "out"]);
    assert_eq!((changed.status, first_bad(&changed.report)), (1, vec!["Change 5", "Change 6"]));

    for (arguments, status, said) in [
        (&["c6", "c9", "--changed", "out"][..], 0, "Nothing changed"),
        (&["c0", "c9", "--changed", "other"], 3, "none of the recipe's artifacts matches `other`"),
        (&["c0", "c9", "--rate", "0.5"], 0, "gave the same bytes in 8 runs"),
        (&["c10", "c11"], 4, "is nondeterministic already"),
        (&["c0", "c5"], 3, "at the bad end"),
        (&["c9", "c0"], 3, "is not an ancestor"),
        (&["c9", "c9"], 3, "are the same commit"),
    ] {
        let checked = study(&app, &[&["bisect"], arguments].concat());
        assert!(
            checked.status == status && text(&checked.report["summary"]).contains(said),
            "{arguments:?}: {}",
            checked.report["summary"]
        );
    }
    shell(
        repository.path(),
        "git checkout -q -b trunk c0; git commit -q --allow-empty -m Aside; git merge -q -m Merged c9",
    );
    assert_eq!(first_bad(&study(&app, &["bisect", "c2", "trunk", "--changed", "out"]).report), ["Merged"]);
    let unknown = samebits().args(["bisect", "c0", "c99"]).current_dir(&app).output().unwrap();
    assert!(unknown.status.code() == Some(2) && stderr(&unknown).contains("no commit called c99"));
}

#[test]
fn an_experiment_tells_a_cure_from_an_arm_that_changes_nothing() {
    let repository = repository(2, |n| ["echo fixed > out", "echo ${STAMP:-$(date +%s)} > out"][n].into());
    let app = repository.path().join("app");
    let patches = folder(&[("stale.patch", "--- a/build.sh\n+++ b/build.sh\n@@ -1 +1 @@\n-not there\n+true\n")]);
    let stale = patches.path().join("stale.patch");
    let arms = ["--env", "STAMP=1", "--env", "OTHER=1", "--rev", "HEAD~", "--patch", stale.to_str().unwrap()];
    let Checked { status, report } = study(&app, &[&["experiment", "--runs", "5"], &arms[..]].concat());
    let findings: Vec<_> = items(&report["experiment"]["arms"]).map(|arm| text(&arm["finding"])).collect();
    assert_eq!(
        (status, findings),
        (0, vec!["control", "cured", "not-cured", "cured", "failed"]),
        "{}",
        report["summary"]
    );
    assert!(text(&report["summary"]).contains("the patch does not apply"));
    // 5 of 5 against 0 of 5.
    assert!((report["experiment"]["arms"][1]["p_value"].as_f64().unwrap() - 0.007937).abs() < 1e-6);
    let rounds: Vec<_> = items(&report["runs"]).skip(4).map(|run| run["plan"]["round"].as_u64().unwrap()).collect();
    assert!(rounds.is_sorted() && rounds.len() == 20, "the arms are not interleaved: {rounds:?}");

    shell(repository.path(), "git checkout -q c0");
    let Checked { status, report } = study(&app, &["experiment", "--runs", "3", "--env", "STAMP=1"]);
    assert!(status == 4 && text(&report["summary"]).contains("the control never deviated"));
}

#[test]
fn a_fault_that_shows_in_every_varied_run_deviates_in_every_one() {
    let source = folder(&[("samebits.toml", &recipe("echo ${NAME:-$(uname -n)} > out", ""))]);
    let Checked { status, report } = study(source.path(), &["experiment", "--runs", "4", "--env", "NAME=fixed"]);
    assert_eq!(
        (status, text(&report["summary"])),
        (0, "Cured: `NAME=fixed` never deviated. The control deviated in 4 of 4 runs.")
    );
}

#[test]
fn a_search_of_flags_finds_the_two_that_cure_only_together() {
    let build = "case \" $CFLAGS \" in *' -stamp '*) date +%s ;; *' -steady '*) ;; *) date +%s ;; esac > out";
    let source = folder(&[("samebits.toml", &recipe("sh cc.sh", "env.CFLAGS = '-O2 -stamp'")), ("cc.sh", build)]);
    let report = study(source.path(), &["experiment", "--runs", "6", "--flags", "-O2 -stamp -steady"]).report;
    assert_eq!(
        report["experiment"]["curing_flags"],
        json!(["without -stamp", "with -steady"]),
        "{}",
        report["summary"]
    );
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_regression_alerts_with_its_fix_and_is_bisected_by_itself() {
    let service = service("2");
    let mut forge = Forge::connect(&service, "github", true);
    let receiver = Receiver::subscribe(&service, json!({ "events": ["project.regressed", "study.finished"] }));
    forge.settings["bisect_regressions"] = json!(true);
    service.put(&format!("/api/v1/projects/{}/settings", forge.project), forge.settings.clone());
    let good = forge.commit("main", &[("samebits.toml", &recipe("sh build.sh", "")), ("build.sh", "echo > out\n")]);
    service.ended(&forge.push("main", &good));
    forge.commit("main", &[("notes", "1")]);
    let culprit = forge.commit("main", &[("build.sh", "uname -sr > out\n")]);
    let head = forge.commit("main", &[("notes", "2")]);
    let check = forge.push("main", &head);
    service.ended(&check);

    let started = service.get(&format!("/api/v1/studies?check={check}"))["items"][0].take();
    assert_eq!(service.ended(text(&started["id"]))["bisection"]["first_bad"], json!([culprit]));
    let events = receiver.settled(&service);
    let (alert, answered) = (&events[0]["data"], &events[1]);
    assert_eq!((&alert["bisection_url"], &alert["fix"]["verified"]), (&started["url"], &json!(true)));
    assert!(text(&alert["fix"]["patch"]).contains("+uname -s > out"));
    assert_eq!(alert["step"], "uname (build.sh:1) wrote out.");
    assert!(answered["type"] == "study.finished" && text(&answered["data"]["summary"]).contains(&culprit[..12]));
    assert_eq!(items(&service.get("/api/v1/checks")["items"]).count(), 2);

    let arguments = ["experiment", "--check", &check, "--rev", &good, "--runs", "10", "--wait"];
    assert_eq!(reported(service.command(&service.admin).args(arguments)).report["experiment"]["answer"], "cured");
    let refused =
        answer(service.request(Method::POST, "/api/v1/studies").json(&json!({ "check": check, "experiment": {} })));
    assert!(refused.status == 422 && refused.body.to_string().contains("experiment.arms"), "{}", refused.body);

    let local = repository(4, |n| format!("echo {} > out", n / 2));
    let mut bisect = service.command(&service.admin);
    bisect.args(["bisect", "c0", "c3", "--changed", "out", "--submit", "--wait"]).current_dir(local.path().join("app"));
    assert_eq!(first_bad(&reported(&mut bisect).report), ["Change 2"]);
}
