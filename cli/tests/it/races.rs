//! Jobs and threads with no order between them.

use serde_json::{Value, json};

use crate::support::{assert_out, check, check_folder, factors_with, folder, recipe, text};

fn check_make(makefile: &str) -> Value {
    check_folder(folder(&[("samebits.toml", &recipe("make -j4", "")), ("Makefile", makefile)]).path()).report
}

#[track_caller]
fn assert_race(report: &Value) {
    assert_eq!(factors_with(report, "matters"), ["scheduling"], "{}", report["summary"]);
}

#[test]
fn a_missing_dependency_is_named_though_the_usual_order_hides_it() {
    let report = check_make(
        "all: table out\ntable:\n\techo rows > table\nout:\n\tsleep 0.3; cat table > out || echo none > out\n",
    );
    assert_race(&report);
    let race = json!({ "file": "table", "writer": "echo rows > table", "other": "out", "both_write": false });
    assert_eq!(report["races"], json!([race]));
    assert!(text(&report["summary"]).contains("out reads table but does not depend on it"));
}

#[test]
fn a_race_that_always_falls_one_way_is_read_from_the_trace_and_forced_the_other_way() {
    let report = check_make(
        "all: table out\ntable:\n\tsleep 0.5; echo rows > table\nout:\n\tcat table > out || echo none > out\n",
    );
    assert_race(&report);
    assert_eq!((&report["races"][0]["file"], &report["runs"][2]["varied"]), (&json!("table"), &json!(["scheduling"])));
}

#[test]
fn a_build_that_fails_when_it_loses_a_race_is_inconclusive_and_names_the_step() {
    let report = check_make("all: table out\ntable:\n\techo rows > table\nout:\n\tsleep 0.5; cp table out\n");
    assert_race(&report);
    assert_eq!((&report["verdict"], &report["races"][0]["file"]), (&json!("inconclusive"), &json!("table")));
    assert!(text(&report["shortfall"]).ends_with("at `cp table out`"), "{}", report["shortfall"]);
}

#[test]
fn background_commands_of_a_shell_race_too() {
    assert_race(&check(&recipe("(echo a >> out) & (echo b >> out) & wait", "")).report);
}

#[test]
fn two_threads_race_whichever_is_usually_first() {
    let program = "#include <pthread.h>\n#include <stdio.h>
        void *say(void *word) { puts(word); return 0; }
        int main(void) { pthread_t t; pthread_create(&t, 0, say, \"thread\"); say(\"main\"); pthread_join(t, 0); }";
    let source = folder(&[("samebits.toml", &recipe("cc -pthread -o say say.c; ./say > out", "")), ("say.c", program)]);
    assert_race(&check_folder(source.path()).report);
}

#[test]
fn a_race_that_reaches_no_artifact_and_a_declared_dependency_cost_no_further_build() {
    let report = check_make("out: a b c\n\tcat $^ > out\nc: a\na b c:\n\techo $@ >> log; echo $@ > $@\n");
    assert_out(&report, "a\nb\nc\n");
    assert_eq!(report["runs"].as_array().unwrap().len(), 2);
    assert_eq!(report["factors"]["scheduling"]["effect"], "no-effect");
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn what_moves_with_nothing_in_parallel_is_unexplained() {
    let program = "#include <stdio.h>\n#include <x86intrin.h>\nint main(void) { printf(\"%llu\", __rdtsc()); }";
    let build = "true & cc -o tick tick.c; wait; ./tick > out";
    let report = check_folder(folder(&[("samebits.toml", &recipe(build, "")), ("tick.c", program)]).path()).report;
    assert_eq!((text(&report["verdict"]), factors_with(&report, "matters")), ("nondeterministic", vec![]));
    assert!(text(&report["factors"]["scheduling"]["reason"]).ends_with("ran nothing in parallel"));
}
