//! Dockerfiles, through real buildah and Podman.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::engine::{BUSYBOX, Engine};
use crate::support::service::Service;
use crate::support::{Process, factors_with, folder, items, reported, samebits, shell, stderr, text};

const RECIPE: &str = "name = 'image'\ndockerfile = 'Dockerfile'\n";
const BASE: &str = "localhost/busybox";

fn engine() -> Engine {
    let engine = Engine::new();
    engine.import(BASE, &format!("{BUSYBOX}; mkdir root/etc root/tmp"), &[]);
    engine
}

fn project(dockerfile: &str, extra: &str) -> TempDir {
    folder(&[("samebits.toml", &format!("{RECIPE}{extra}")), ("Dockerfile", dockerfile), ("note", "hello\n")])
}

fn check(engine: &Engine, project: &Path) -> Value {
    reported(engine.given_to(samebits()).arg("check").arg(project)).report
}

/// Each as its number, its factors, and whether it is proved.
fn lines(report: &Value) -> Value {
    assert!(items(&report["lines"]).all(|line| line["file"] == "Dockerfile"), "{}", report["lines"]);
    let mut lines: Vec<_> = items(&report["lines"]).collect();
    lines.sort_by_key(|line| line["line"].as_u64());
    lines.iter().map(|line| json!([line["line"], line["factors"], line["proved"]])).collect()
}

#[test]
fn a_by_product_gets_its_layer_its_line_and_a_patch_in_the_same_run() {
    let (engine, project) = (
        engine(),
        project(
            "FROM localhost/busybox\r\nRUN mkdir -p /var/log \\\r\n && /bin/date -R >/var/log/dpkg.log\r\nCMD sh\r\n",
            "",
        ),
    );
    let report = check(&engine, project.path());
    let roots = items(&report["differences"]).filter(|found| found["follows"].is_null());
    let places = roots.map(|root| json!([root["location"][0]["name"], root["location"][1]["name"]]));
    assert_eq!(Vec::from_iter(places), [json!(["samebits-image/layer-2.tar", "var/log/dpkg.log"])], "{report:#}");
    assert_eq!(lines(&report), json!([[2, ["time"], true]]), "{report:#}");
    assert!(items(&report["warnings"]).any(|note| text(note).contains("the image localhost/busybox (Dockerfile:1)")));

    let fixed = engine.given_to(samebits()).arg("fix").arg(project.path()).output().unwrap();
    assert!(fixed.status.success(), "{}", stderr(&fixed));
    let patched = fs::read_to_string(project.path().join("Dockerfile")).unwrap();
    assert!(patched.contains(">/var/log/dpkg.log \\\r\n && rm -rf /var/log/apt/* /var/log/dpkg.log"), "{patched}");
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn each_line_of_each_stage_gets_only_its_own_factors() {
    let dockerfile = "FROM localhost/busybox AS first\nRUN uname -r >/kernel\nRUN date >/unused\nRUN gzip </kernel >/kernel.gz\n\
                      FROM localhost/busybox\nCOPY note /\nCOPY --from=first /kernel.gz /k.gz\nRUN echo $$ >/pid\nRUN touch /a; ls -i /a >/inode\n";
    let report = check(&engine(), project(dockerfile, "").path());
    let expected = json!([[2, ["kernel"], false], [6, ["umask"], false], [8, ["pid"], false], [9, ["inode"], false]]);
    assert_eq!(lines(&report), expected, "{report:#}");
}

#[test]
fn on_a_worker_a_step_is_root_only_in_its_own_namespace() {
    let (engine, service) = (engine(), Service::start());
    let mut worker = engine.given_to(service.command(&service.token("worker", "default")));
    let data = folder(&[("secret", "of the worker")]);
    worker.args(["worker", "--allow-image", BASE, "--data"]).arg(data.path()).env("SAMEBITS_LOG", "warn");
    let _worker = Process(worker.spawn().unwrap());
    let submit = |dockerfile: &str| {
        let files = json!({ "Dockerfile": dockerfile, "note": "a", "skipped": "b", ".dockerignore": "skipped" });
        let keys = json!({ "name": "image", "dockerfile": "Dockerfile", "target": "used", "build_args": { "WORD": "it's $x" }, "source": { "files": files } });
        service.ended(&service.submit(&keys.to_string()))
    };

    let dockerfile = format!(
        "FROM {BASE} AS used\nARG WORD\nCOPY --chmod=755 . /context\n\
         RUN set -ex; [ \"$WORD\" = \"it's \\$x\" ]; [ ! -e /context/skipped ]; touch /own; chown 1000:50 /own; \\\n\
         [ $(id -u) = 0 ]; [ $(wc -l </proc/self/uid_map) = 2 ]; \\\n\
         if hostname other || ip route add 10.0.0.0/8 dev tap0 || mknod /disk b 8 0 || cat /proc/1/root/{}/secret; then exit 1; fi\n\
         FROM {BASE}\nRUN false\n",
        data.path().display()
    );
    let report = submit(&dockerfile);
    assert_eq!(report["verdict"], "reproducible", "{report:#}");
    assert_eq!(factors_with(&report, "not-tested"), ["host", "toolchain"]);

    let refused = submit("FROM localhost/other AS used\n");
    assert!(text(&refused["failure"]["message"]).contains("--allow-image"), "{refused:#}");
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_package_that_changes_upstream_is_no_fault_of_the_build() {
    // The kernel's release stands in for a mirror that has moved on by the second run.
    let download =
        "mkdir -p /var/cache/apt/archives; echo a >/var/cache/apt/archives/jq_$(uname -r | cut -d- -f1)_amd64.deb";
    let report = check(&engine(), project(&format!("FROM {BASE}\nRUN {download}\n"), "").path());
    assert_eq!(report["verdict"], "inconclusive");
    assert!(
        text(&report["summary"]).contains("jq changed upstream between two runs, from 6.1.0 to 5.15.113"),
        "{}",
        report["summary"]
    );
    assert!(factors_with(&report, "matters").is_empty());
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_stage_may_have_the_name_of_its_base_and_a_preload_file_of_its_own() {
    let engine = engine();
    let dockerfile = "FROM busybox AS busybox\nRUN uname -r >/kernel; echo /a.so >>/etc/ld.so.preload\n\
                      FROM busybox\nRUN [ $(cat /etc/ld.so.preload) = /a.so ]\n";
    engine.shell(&format!("engine tag {BASE} docker.io/library/busybox"));
    let report = check(&engine, project(dockerfile, "verdict_only = true").path());
    assert_eq!(report["verdict"], "nondeterministic", "{report:#}");
}

#[test]
fn every_way_to_the_hostname_varies_and_a_failing_run_gets_its_line() {
    let (engine, run) = (engine(), "RUN echo $HOSTNAME >/a; cat /etc/hostname >/b; hostname >/c");
    let report = check(&engine, project(&format!("FROM {BASE}\n{run}\n"), "verdict_only = true").path());
    let roots = items(&report["differences"]).filter(|found| found["follows"].is_null());
    let causes = roots.map(|root| format!("{} {}", text(&root["location"][1]["name"]), text(&root["cause"])));
    assert_eq!(Vec::from_iter(causes), ["a hostname", "b hostname", "c hostname"], "{report:#}");

    let report = check(&engine, project(&format!("FROM {BASE}\nUSER 7\nRUN echo \"x\" \\\n >/a\n"), "").path());
    assert!(text(&report["failure"]["message"]).ends_with("at Dockerfile:3"), "{}", report["failure"]);
}

#[test]
fn init_writes_the_recipe_and_bad_files_are_named() {
    let project = folder(&[("Dockerfile", "FROM scratch\nCOPY Dockerfile /\n")]);
    let output = samebits().arg("init").arg(project.path()).output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    assert_eq!(shell(project.path(), "tail -n +2 samebits.toml"), "dockerfile = \"Dockerfile\"");

    for (dockerfile, message) in [("FORM scratch\n", "Dockerfile: "), ("FROM oci-archive:/etc/a\n", "Dockerfile:1: ")] {
        fs::write(project.path().join("Dockerfile"), dockerfile).unwrap();
        let report = reported(samebits().arg("check").arg(project.path())).report;
        assert!(text(&report["failure"]["message"]).starts_with(message), "{}", report["failure"]);
    }
}
