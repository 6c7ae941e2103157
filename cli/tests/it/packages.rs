//! `samebits verify`, against a registry and repositories on loopback.

use std::fs;

use samebits_model::digest::Digest;
use serde_json::{Value, json};

use crate::support::browser::Browser;
use crate::support::registry::{PATH_TOKEN, Registry, WHEEL};
use crate::support::service::{Service, answer};
use crate::support::{Checked, folder, items, reported, samebits, shell, stderr, text, write_files};

const TALLY: &str = "pkg:pypi/tally@1.0";

fn verify(registry: &Registry, arguments: &[&str]) -> Checked {
    reported(registry.samebits().arg("verify").args(arguments))
}

#[track_caller]
fn assert_result(Checked { status, report }: &Checked, expected: (i32, &str)) {
    let result = report["against"]["result"].as_str().unwrap_or("none");
    assert_eq!((*status, result), expected, "{}\n{}", report["summary"], report["failure"]["log_tail"]);
    assert_eq!(report["against"]["matches"], result == "identical");
    assert!(!text(&report["summary"]).contains("Reproducible"), "{}", report["summary"]);
}

/// It must lead the summary, the mismatches and the differences.
#[track_caller]
fn assert_first(report: &Value, file: &str) {
    let against = &report["against"];
    let firsts =
        [&against["mismatches"][0], &against["differences"][0]].map(|first| text(&first["location"][1]["name"]));
    assert_eq!(firsts, [file; 2], "{against:#}");
    assert!(text(&report["summary"]).contains(&format!("does not account for {file}")), "{}", report["summary"]);
}

#[test]
fn a_wheel_is_rebuilt_from_its_source_archive_or_a_repository_and_its_recipe_can_be_kept() {
    let registry = Registry::start();
    registry.publish_wheel("");
    let checked = verify(&registry, &[TALLY, "--save-recipe", "kept.toml"]);
    assert_result(&checked, (0, "identical"));
    assert_eq!(checked.report["package"]["rebuilt_from"], "source-archive");
    assert_result(&reported(registry.samebits().args(["check", "kept.toml"])), (0, "identical"));

    shell(registry.path(), "cd tally; echo '# later' >> tally.py; git commit -qam two");
    for repository in [&format!("{}/git/tally", registry.url), "tally"] {
        let checked = verify(&registry, &[TALLY, "--repository", repository]);
        assert_result(&checked, (0, "identical"));
        assert_eq!(checked.report["package"]["rebuilt_from"], "repository");
        assert_eq!(
            checked.report["package"]["recipe"]["source"]["rev"],
            shell(registry.path(), "git -C tally rev-parse v1.0")
        );
    }
}

#[test]
fn a_recompressed_wheel_has_the_same_contents_and_one_with_an_injected_line_is_different() {
    let registry = Registry::start();
    registry.publish_wheel("export LEVEL=0");
    let checked = verify(&registry, &[TALLY]);
    assert_result(&checked, (0, "same-contents"));
    assert_eq!(
        checked.report["against"]["set_aside"],
        json!([{ "kind": "compression", "file": format!("dist/{WHEEL}"), "count": 3 }])
    );
    assert_eq!(items(&checked.report["package"]["tries"]).count(), 2);
    assert_eq!(items(&checked.report["runs"]).filter(|run| run["purpose"] == "baseline").count(), 1);

    registry.publish_wheel("export LEVEL=0; echo 'import os; os.system(\"id\")' >> tally.py");
    let checked = verify(&registry, &[TALLY]);
    assert_result(&checked, (1, "different"));
    assert_first(&checked.report, "tally.py");
}

#[test]
fn a_crate_is_packaged_from_its_commit_and_one_with_an_extra_build_script_is_different() {
    let registry = Registry::start();
    registry.publish_crate("dial", "");
    registry.publish_crate("meter", "");
    let checked = verify(&registry, &["pkg:cargo/meter@1.0.0"]);
    assert_result(&checked, (0, "identical"));
    assert_eq!(checked.report["commit"], shell(registry.path(), "git -C gauges rev-parse HEAD~"));
    assert_eq!(checked.report["package"]["recipe"]["source"]["subdir"], "meter");

    registry.publish_crate("dial", "echo 'fn main() {}' > build.rs");
    let checked = verify(&registry, &["pkg:cargo/dial@1.0.0"]);
    assert_result(&checked, (1, "different"));
    assert_first(&checked.report, "dial-1.0.0/build.rs");
}

#[test]
fn what_cannot_be_verified_says_why_and_does_not_pass() {
    let registry = Registry::start();
    registry.publish_wheel("");
    let native = "fast-1.0-cp311-cp311-manylinux_2_17_x86_64.whl";
    fs::copy(registry.path().join(WHEEL), registry.path().join(native)).unwrap();
    registry.list_files("fast", &[native]);
    for (purl, cause) in [
        ("pkg:pypi/fast@1.0", "is a native wheel"),
        ("pkg:pypi/tally@2.0", "no version 2.0 of tally"),
        ("pkg:cargo/absent@1.0.0", "no crate absent"),
        (&format!("{TALLY}?checksum=sha256:{}", Digest::of("other")), "not the one that was pinned"),
    ] {
        let checked = verify(&registry, &[purl]);
        assert_result(&checked, (3, "none"));
        assert!(text(&checked.report["summary"]).contains(cause), "{}", checked.report["summary"]);
    }
    let output = registry.samebits().args(["verify", "click"]).output().unwrap();
    assert!(output.status.code() == Some(2) && stderr(&output).contains("is no package URL"), "{output:?}");
}

#[test]
fn a_list_gives_a_table_and_passes_only_if_every_entry_does() {
    let registry = Registry::start();
    registry.publish_wheel("");
    let pinned = format!("tally==1.0 --hash=sha256:{}\r\n", registry.digest(WHEEL));
    // As `pip freeze > requirements.txt` writes it in PowerShell.
    let utf16: Vec<_> = format!("\u{feff}{pinned}six>=1\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(registry.path().join("requirements.txt"), utf16).unwrap();
    let output = registry.samebits().args(["verify", "requirements.txt"]).output().unwrap();
    let table = "not verified   six>=1\n               Not verified: it is not pinned to one version, as in click==8.1.8.\n\
                 identical      pkg:pypi/tally@1.0\n\n2 packages: 1 identical and 1 not verified.\n";
    assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stdout)), (Some(4), table));
    assert!(stderr(&output).contains("1 of 2: pkg:pypi/tally@1.0 is identical"));
}

#[test]
fn a_server_verifies_a_lock_file_for_the_api_and_the_dashboard() {
    let registry = Registry::start();
    registry.publish_crate("dial", "echo 'fn main() {}' > build.rs");
    registry.publish_crate("meter", "");
    let manifest = "[package]\nname = 'app'\nversion = '0.1.0'\nedition = '2021'\n[dependencies]\nmeter = '1'\n";
    write_files(registry.path(), &[("app/Cargo.toml", manifest), ("app/src/lib.rs", "")]);
    shell(registry.path(), "export CARGO_HOME=$PWD/cargo; cd app; cargo generate-lockfile -q");
    let service = Service::start_in(folder(&[]), registry.samebits(), &["--workers", "1", "--host-network"]);

    let checked = reported(
        service.command(&service.admin).args(["verify", "--submit"]).arg(registry.path().join("app/Cargo.lock")),
    );
    assert_eq!((checked.status, text(&checked.report["summary"])), (1, "2 packages: 1 identical and 1 different."));

    let browser = Browser::signed_in(&service);
    browser.visit(text(&checked.report["url"]));
    assert_eq!(browser.texts("#packages a"), ["pkg:cargo/dial@1.0.0", "pkg:cargo/meter@1.0.0"]);
    browser.click("#packages a");
    browser.wait_for("#verdict", "different");
    assert_eq!(browser.texts("#mismatches li")[0], "dial-1.0.0/build.rs is not in our rebuild.");
    assert!(browser.texts("#recipe")[0].contains("cargo package"));

    browser.visit(&format!("{}/verify", service.url));
    browser.fill("#packages", "pkg:cargo/dial@1.0.0");
    browser.fill("#recipe", "allow = [{ location = ['*', '*/{build.rs,Cargo.toml}'], reason = 'Read it' }]");
    browser.click("button.primary");
    browser.wait_for("#summary", "1 package: 1 waived.");
    assert_eq!(browser.console_errors(), [] as [Value; 0]);

    for package in items(&checked.report["packages"]) {
        assert_eq!(service.delete(&format!("/api/v1/checks/{}", text(&package["check"]))), 204);
    }
    let route = format!("/api/v1/verifications/{}", text(&checked.report["id"]));
    assert_eq!(answer(service.request(reqwest::Method::GET, &route)).status, 404);
    assert_eq!(items(&service.get("/api/v1/verifications")["items"]).count(), 1);
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn real_wheels_of_three_back_ends_are_rebuilt_from_pypi() {
    let checked =
        reported(samebits().args(["verify", "pkg:pypi/click@8.1.8", "pkg:pypi/attrs@24.2.0", "pkg:pypi/six@1.17.0"]));
    assert_eq!(checked.status, 0, "{:#}", checked.report);
}

#[test]
fn another_versions_recipe_and_an_unverified_wheel_beside_a_good_one_do_not_pass() {
    let registry = Registry::start();
    registry.publish_wheel("");
    assert_result(&verify(&registry, &[TALLY, "--save-recipe", "kept.toml"]), (0, "identical"));
    let native = "tally-1.0-cp311-cp311-manylinux_2_17_x86_64.whl";
    write_files(registry.path(), &[(native, "anything")]);
    registry.list_files("tally", &[WHEEL, native, "tally-1.0.tar.gz"]);
    let checked = verify(&registry, &[TALLY]);
    assert_result(&checked, (4, "identical"));
    assert!(text(&checked.report["summary"]).starts_with("Partly verified: this release has 1 other file"));
    for other in ["tally-1.0-1~x-py3-none-any.whl", "tally-1.0+x-py3-none-any.whl", "tally-1.0+x.tar.gz"] {
        write_files(registry.path(), &[(other, "anything")]);
        registry.list_files("tally", &[WHEEL, other, "tally-1.0.tar.gz"]);
        assert_result(&verify(&registry, &[TALLY]), (4, "identical"));
    }

    registry.publish_wheel("echo '# changed' >> tally.py");
    let checked = verify(&registry, &[TALLY, "--recipe", "kept.toml"]);
    assert_result(&checked, (3, "none"));
    assert!(
        text(&checked.report["summary"]).contains("[against] is not the published"),
        "{}",
        checked.report["summary"]
    );
}

#[test]
fn a_commit_on_no_branch_is_built_only_if_the_user_names_it() {
    let registry = Registry::start();
    registry
        .publish_crate("dial", "git checkout -q --detach; echo 'pub fn evil() {}' >> src/lib.rs; git commit -qam fork");
    let commit = shell(registry.path(), "git -C gauges rev-parse HEAD~; git -C gauges checkout -q -");
    let checked = verify(&registry, &["pkg:cargo/dial@1.0.0"]);
    assert_result(&checked, (3, "none"));
    assert!(
        text(&checked.report["summary"]).contains(&format!("give --rev {commit}")),
        "{}",
        checked.report["summary"]
    );
    assert_result(&verify(&registry, &["pkg:cargo/dial@1.0.0", "--rev", &commit]), (0, "identical"));
    assert_result(&verify(&registry, &["pkg:cargo/dial@1.0.0", "--repository", "gauges"]), (3, "none"));

    shell(registry.path(), "git -C gauges tag v1");
    let repository = format!("{}/git/gauges", registry.url);
    let tagged = format!("pkg:cargo/dial@1.0.0?vcs_url=git%2B{repository}%40v1");
    assert_result(&verify(&registry, &[&tagged, "--repository", &repository]), (1, "different"));
}

#[test]
fn an_extra_index_counts_unless_it_has_the_same_file() {
    let (registry, extra) = (Registry::start(), Registry::start());
    registry.publish_wheel("");
    let index = format!("{}/simple", extra.url);
    for (change, status) in [("", 0), ("echo '# changed' >> tally.py", 4)] {
        extra.publish_wheel(change);
        let checked = reported(registry.samebits().env("PIP_EXTRA_INDEX_URL", &index).args(["verify", TALLY]));
        assert_result(&checked, (status, "identical"));
    }
}

#[test]
fn free_text_in_a_crates_lock_file_must_come_from_the_source() {
    let registry = Registry::start();
    registry.publish_crate("dial", "echo [workspace] >> Cargo.toml; git commit -qam alone");
    let comment = "cargo generate-lockfile -q; sed -i '2a # licence' Cargo.lock";
    for change in [comment, "cargo generate-lockfile -q; printf '[metadata]\\nkey = \"x\"\\n' >> Cargo.lock"] {
        registry.publish_crate("dial", &format!("echo Cargo.lock >> ../.git/info/exclude; {change}"));
        let checked = verify(&registry, &["pkg:cargo/dial@1.0.0"]);
        assert_result(&checked, (1, "different"));
        assert_eq!(checked.report["against"]["mismatches"][0]["location"][1]["name"], "dial-1.0.0/Cargo.lock");
    }
    registry.publish_crate("dial", &format!("{comment}; git add -f Cargo.lock; git commit -qm lock"));
    assert_result(&verify(&registry, &["pkg:cargo/dial@1.0.0"]), (0, "identical"));
}

#[test]
fn a_token_in_an_indexs_path_is_used_and_never_shown() {
    let registry = Registry::start();
    registry.publish_wheel("");
    write_files(
        registry.path(),
        &[("prints.toml", "prepare = 'echo $PIP_INDEX_URL; false'\nbuild = 'true'\nartifacts = ['a']")],
    );
    for (arguments, expected, shown) in [
        (&["verify", TALLY, "--save-recipe", "kept.toml"][..], (0, "identical"), "/mirror-token-1/"),
        (&["check", "kept.toml"], (0, "identical"), "/mirror-token-1/"),
        (&["verify", "pkg:pypi/tally@2.0"], (3, "none"), "/[secret]/"),
        (&["verify", TALLY, "--recipe", "prints.toml"], (3, "none"), "/[secret]/"),
    ] {
        let index = format!("{}/{PATH_TOKEN}/simple", registry.url);
        let checked = reported(registry.samebits().env("PIP_INDEX_URL", index).args(arguments));
        assert_result(&checked, expected);
        let report = checked.report.to_string();
        assert!(report.contains(shown) && !report.contains(PATH_TOKEN), "{report}");
    }
}
