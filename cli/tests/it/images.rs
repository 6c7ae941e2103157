//! Toolchains as images, through real Podman and a real registry.

use std::fs;

use serde_json::{Value, json};

use crate::support::engine::{BUSYBOX, Engine, Registry};
use crate::support::service::Service;
use crate::support::{
    Checked, Process, eventually, factors_with, folder, items, recipe, reported, samebits, stderr, text,
};

fn in_image(name: &str, build: &str, extra: &str) -> String {
    recipe(build, &format!("{extra}\ntoolchain = [{{ name = 'boxed', image = '{name}' }}]"))
}

fn check_with(engine: &Engine, recipe: &str, arguments: &[&str]) -> Checked {
    let source = folder(&[("samebits.toml", recipe)]);
    reported(engine.given_to(samebits()).arg("check").arg(source.path()).args(arguments))
}

fn blamed(report: &Value, artifact: &str) -> Value {
    let found = items(&report["differences"]).find(|difference| difference["location"][0]["name"] == artifact);
    found.unwrap_or_else(|| panic!("{artifact} does not differ: {} {}", report["summary"], report["failure"]))["factors"].clone()
}

#[test]
fn a_musl_image_has_the_supervisor_the_trace_and_nothing_of_the_machine() {
    let engine = Engine::new();
    let musl = r#"mkdir -p root/lib root/etc root/opt/bin; cp -L /lib/ld-musl-* root/lib
        printf '#include <stdio.h>\n#include <time.h>\nint main(void) { printf("%%ld\\n", time(0)); }' > stamp.c
        musl-gcc -o root/opt/bin/stamp stamp.c; echo /absent.so > root/etc/ld.so.preload; ln -s opt root/home"#;
    engine.import("localhost/musl", &format!("{BUSYBOX}\n{musl}"), &["PATH=/opt/bin:/bin", "FLAVOUR=musl"]);
    let build = r#"[ $FLAVOUR = musl ]; [ $(id -u) != 0 ]; [ "$(echo $(ls /usr /opt))" = '/opt: bin /usr: share' ]
        [ ! -e /run ]; [ ! -e /etc/ld.so.preload ]; [ -z "$(env | grep -i -e engine -e docker)" ]
        for folder in / /etc /opt/bin; do if touch $folder/new; then exit 1; fi; done
        mkdir out; stamp > out/stamp; date -d @0 +%H > out/hour"#;
    let report = check_with(&engine, &in_image("localhost/musl", build, "prepare = 'stamp'"), &[]).report;

    assert_eq!([blamed(&report, "out/stamp"), blamed(&report, "out/hour")], [json!(["time"]), json!(["timezone"])]);
    assert!(items(&report["steps"]).any(|step| step["program"] == "stamp"), "{}", report["steps"]);
    assert_eq!(factors_with(&report, "not-tested"), ["heap", "host", "locale", "shell", "toolchain"]);
    assert_eq!(report["factors"]["heap"]["reason"], "the image has no glibc");
    let id = engine.shell("engine image inspect --format {{.Id}} localhost/musl");
    let image = json!({ "name": "localhost/musl:latest", "digest": format!("sha256:{id}") });
    assert!(items(&report["runs"]).all(|run| run["image"] == image) && engine.pulls().is_empty());
    assert_eq!(engine.shell("engine ps --all --quiet"), "");
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_glibc_image_gets_locales_and_cannot_pin_them_itself() {
    let engine = Engine::new();
    let glibc = r#"mkdir -p root/usr/lib/locale
        for file in /bin/sh /bin/date /bin/getconf /bin/locale $(ldd /bin/sh /bin/date | grep -o '/lib[^ ]*'); do
            cp --parents -L $file root
        done"#;
    engine.import("localhost/glibc", glibc, &["LC_ALL=C"]);
    let report = check_with(&engine, &in_image("localhost/glibc", "date -u -d @0 +%A > out", ""), &[]).report;
    assert_eq!(blamed(&report, "out"), json!(["locale"]));
    assert_eq!(factors_with(&report, "not-tested"), ["host", "shell", "toolchain"]);
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn an_image_that_cannot_be_used_fails_the_check_and_says_why() {
    let (engine, registry) = (Engine::new(), Registry::start());
    engine.import("localhost/bare", "mkdir root; touch root/file", &[]);
    engine.import("localhost/busy", BUSYBOX, &[]);
    for (name, arguments, message) in [
        ("localhost/bare", &[][..], "the image needs a /bin/sh"),
        (&format!("{}/absent", registry.address), &[], "cannot pull the image"),
        ("localhost/busy", &["--allow-image", "localhost/bare:*"], "not among those that --allow-image allows"),
        ("localhost/busy", &["--images-gib", "0.0001"], "of images"),
        ("localhost/busy", &["--no-isolation"], "an image needs the sandbox"),
    ] {
        let Checked { status, report } = check_with(&engine, &in_image(name, "touch out", ""), arguments);
        assert!(status == 3 && text(&report["summary"]).contains(message), "{}", report["summary"]);
    }
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn limits_hold_in_an_image() {
    let engine = Engine::new();
    engine.import("localhost/busy", BUSYBOX, &[]);
    let recipe = in_image("localhost/busy", "for _ in $(seq 60); do sleep 600 & done; wait", "");
    assert_eq!(check_with(&engine, &recipe, &["--processes", "40"]).report["failure"]["exceeded"], "processes");
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_replay_gets_the_recorded_image_after_its_tag_has_moved() {
    let registry = Registry::start();
    let name = format!("{}/tools:1", registry.address);
    let (first, recipe) = (registry.publish(&name, "one"), in_image(&name, "cp /version out", ""));
    let engine = Engine::new();
    let report = check_with(&engine, &recipe, &[]).report;
    assert_eq!((&report["verdict"], text(&report["runs"][1]["image"]["digest"])), (&json!("reproducible"), &*first));

    let second = registry.publish(&name, "two");
    assert_eq!(check_with(&engine, &recipe, &[]).report["runs"][0]["image"]["digest"], second);
    let (saved, elsewhere) =
        (folder(&[("samebits.toml", &recipe), ("report.json", &report.to_string())]), Engine::new());
    let mut replay = elsewhere.given_to(samebits());
    let output = replay.args(["replay", "report.json", "1", "--out", "kept"]).current_dir(&saved).output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    assert_eq!(fs::read_to_string(saved.path().join("kept/out")).unwrap(), "one\n");
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_name_is_resolved_once_and_built_only_where_it_is_allowed() {
    let (service, registry) = (Service::start(), Registry::start());
    let repository = format!("{}/team/tools", registry.address);
    let (name, team) = (format!("{repository}:1"), format!("{}/team/*", registry.address));
    let digest = registry.publish(&name, "one");
    let workers = [("north", &*team), ("south", "*"), ("strict", "localhost/other")].map(|(host, allowed)| {
        let engine = Engine::new();
        let mut command = engine.given_to(service.command(&service.token("worker", "default")));
        command.args(["worker", "--host", host, "--allow-image", allowed]).env("SAMEBITS_LOG", "warn");
        (Process(command.spawn().unwrap()), engine)
    });
    let _without_images = service.worker("plain", &[]);
    eventually("all join", || (items(&service.get("/api/v1/workers")["items"]).count() == 4).then_some(()));

    let extra = "source.files = {}\nhosts = 2\nruns = 4";
    let report = service.ended(&service.submit(&in_image(&name, "cp /version out", extra)));
    assert_eq!(report["verdict"], "reproducible", "{}", report["summary"]);
    assert_eq!(report["factors"]["heap"]["reason"], "the image has no glibc");
    let is_right = |run: &Value| ["north", "south"].contains(&text(&run["host"])) && run["image"]["digest"] == digest;
    assert!(items(&report["runs"]).all(is_right), "{}", report["runs"]);
    let mut pulls: Vec<_> = workers.iter().flat_map(|(_, engine)| engine.pulls()).collect();
    pulls.sort();
    assert_eq!(pulls, [name, format!("{repository}@{digest}")]);
}
