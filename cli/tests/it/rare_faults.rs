//! What a default check finds after its two full runs agree.

use std::fs;

use serde_json::{Value, json};

use crate::support::{check, check_folder, factors_with, folder, items, recipe, samebits, stderr, text};

const HEADERS: &str = "#include <stdint.h>\n#include <stdio.h>\n#include <stdlib.h>\n";

fn generator(body: &str) -> tempfile::TempDir {
    let program = format!("{HEADERS}int main(void) {{ {body} }}");
    folder(&[("samebits.toml", &recipe("cc -o tool tool.c; ./tool > out", "")), ("tool.c", &program)])
}

#[track_caller]
fn assert_found_by_further_value(build: &str, factor: &str) -> Value {
    let report = check(&recipe(build, "")).report;
    assert_eq!(factors_with(&report, "matters"), [factor], "{}", report["summary"]);
    assert_eq!(report["runs"][0]["result"], report["runs"][1]["result"], "the first varied run must miss it");
    report
}

#[test]
fn an_order_of_blocks_is_blamed_on_the_heap_and_replays() {
    let source = generator("for (int i = 0; i < 40; i++) putchar('0' + ((char *)malloc(32) < (char *)malloc(32)));");
    let report = check_folder(source.path()).report;
    assert_eq!(factors_with(&report, "matters"), ["heap"]);
    let saved = folder(&[]);
    fs::write(saved.path().join("report.json"), report.to_string()).unwrap();
    let replay = samebits().arg("replay").arg(saved.path().join("report.json")).arg("2").current_dir(&source).output();
    let replay = replay.unwrap();
    assert!(replay.status.success(), "{}", stderr(&replay));
}

#[test]
fn an_address_that_matters_one_time_in_four_is_found_by_default() {
    let source = generator(r#"printf("%d", (uintptr_t)malloc(8000) / 4096 % 4 == 3);"#);
    let report = check_folder(source.path()).report;
    let blamed = factors_with(&report, "matters");
    assert!(blamed == ["aslr"] || blamed == ["aslr", "heap"], "{}", report["summary"]);
}

#[test]
fn a_pass_says_how_often_each_step_was_repeated() {
    let report = check_folder(generator(r#"puts("steady");"#).path()).report;
    let tool = items(&report["stressed_steps"]).find(|step| step["program"] == "tool").unwrap();
    assert_eq!((&tool["kind"], &tool["wrote"], &tool["differed"]), (&json!("generator"), &json!("out"), &json!(false)));
    assert!(
        text(&report["summary"])
            .contains("under fresh seeds. With 95% confidence, no intermittent fault shows in more than")
    );
    assert_eq!((&report["verdict"], items(&report["runs"]).count()), (&json!("reproducible"), 2));
}

#[test]
fn a_build_that_fails_past_2038_is_reported_with_its_step() {
    let report = assert_found_by_further_value("/usr/bin/test $(date +%Y) -lt 2038; echo > out", "time");
    assert_eq!(report["verdict"], "inconclusive");
    assert!(text(&report["shortfall"]).ends_with("at `/usr/bin/test 2041 -lt 2038`"), "{}", report["shortfall"]);
}

#[test]
fn an_encoding_that_is_not_utf_8_is_tried() {
    assert_found_by_further_value("printf 'é' | wc -m > out", "locale");
}

#[test]
fn a_source_under_home_is_tried() {
    assert_found_by_further_value("case $PWD in $HOME/*) echo inside;; *) echo outside;; esac > out", "build-path");
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_long_build_tries_further_values_on_the_step_that_asks() {
    let busy = "sh -c 'ulimit -t 2; while :; do :; done' || true";
    let report = assert_found_by_further_value(&format!("{busy}; printf 'é' > text; wc -m text > out"), "locale");
    assert_eq!(report["stressed_steps"][0]["program"], "wc");
}
