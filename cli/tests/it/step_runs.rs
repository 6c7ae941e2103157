//! Experiments on the guilty steps, in place of full builds.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{
    check, check_folder, factors_with, folder, items, recipe, reported, samebits, shell, stderr, text,
};

/// Twelve units, of which `u7.c` has this line too.
fn program(flags: &str, line: &str, last_step: &str) -> TempDir {
    let makefile = format!(
        "CFLAGS = {flags}\nout: $(patsubst %.c,%.o,$(sort $(wildcard *.c)))\n\tcc -shared -o $@ $^\n\t{last_step}\n"
    );
    let source = folder(&[("samebits.toml", &recipe("make", "")), ("Makefile", &makefile)]);
    shell(
        source.path(),
        &format!("for n in $(seq 12); do echo \"int f$n(void) {{ return $n; }}\" > u$n.c; done; echo '{line}' >> u7.c"),
    );
    source
}

/// The runs of the source as it is.
fn full_builds(report: &Value) -> usize {
    items(&report["runs"]).filter(|run| run["purpose"] != "fix").count()
}

#[track_caller]
fn assert_isolated_by_steps(report: &Value, factors: &[&str]) {
    assert_eq!(factors_with(report, "matters"), factors, "{}", report["warnings"]);
    assert_eq!(full_builds(report), 2, "{}", report["warnings"]);
}

#[test]
fn of_many_steps_that_differ_alike_a_few_are_studied_and_the_odd_one_is_found() {
    let report = check_folder(program("-g", "char made[] = __DATE__;", "").path()).report;
    assert_isolated_by_steps(&report, &["build-path", "time", "timezone"]);
    assert_eq!((&report["steps"][0]["similar"], &report["fixes"][0]["verified"]), (&json!(10), &json!(true)));
    let held = &report["step_runs"][0];
    assert_eq!(
        (&held["programs"], &held["varied"], &held["differing"]),
        (&json!(["cc1", "as", "ld"]), &json!([]), &json!(0))
    );
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn what_differs_in_a_step_and_reaches_no_artifact_is_not_blamed() {
    let source = program("-g", "char made[] = __TIMESTAMP__;", "strip --strip-debug -R .note.gnu.build-id $@");
    let report = check_folder(source.path()).report;
    assert_isolated_by_steps(&report, &["file-mtime", "timezone"]);
    assert!(factors_with(&report, "no-effect").contains(&"build-path"));
}

#[test]
fn a_step_that_carries_one_fault_is_seen_to_have_another() {
    let build = "mkdir -p stage/doc; uname -r > stage/kernel; : > stage/doc/empty; ln -s kernel stage/link
        tar cf out --mtime=@1 --sort=name --mode=644 stage; rm -r stage";
    let report = check(&recipe(build, "")).report;
    assert_isolated_by_steps(&report, &["kernel", "user"]);
    let steps: Value = items(&report["steps"]).map(|step| json!([step["program"], step["factors"]])).collect();
    assert_eq!(steps, json!([["uname", ["kernel"]], ["tar", ["user"]]]));
}

#[test]
fn what_the_build_sets_for_itself_stays_set_in_a_step_run() {
    let build = "export TZ=UTC; umask 022; sh -c 'uname -n; date -d @0 +%H; umask' > out";
    assert_isolated_by_steps(&check(&recipe(build, "")).report, &["hostname"]);
}

#[test]
fn a_step_that_cannot_give_its_recorded_bytes_alone_is_left_to_full_builds() {
    let report = check(&recipe(": > marker; sh -c 'uname -n; [ ! -e marker ] || echo marked' > out", "")).report;
    assert_eq!(factors_with(&report, "matters"), ["hostname"]);
    assert!(
        full_builds(&report) > 2 && report["warnings"].to_string().contains("sh gave other bytes outside the build")
    );
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_rare_fault_of_addresses_is_isolated_and_measured_in_few_sandboxes() {
    let tool =
        "#include <stdio.h>\nint main(void) { int here; printf(\"%d\\n\", ((unsigned long)&here >> 24) % 3 == 0); }";
    let source =
        folder(&[("samebits.toml", &recipe("cc -o tool tool.c; ./tool > out", "runs = 24")), ("tool.c", tool)]);
    let report = check_folder(source.path()).report;
    assert_eq!((factors_with(&report, "matters"), full_builds(&report)), (vec!["aslr"], 24), "{}", report["warnings"]);
    assert!(items(&report["step_runs"]).all(|run| run["programs"] == json!(["tool"])));
}

#[test]
fn between_toolchains_the_step_is_the_first_whose_output_should_be_equal() {
    let toolchains = "expect = 'same-across-toolchains'
        toolchain = [{ name = 'gcc', env = { CC = 'gcc' } }, { name = 'clang', env = { CC = 'clang' } }]";
    let tool = "#include <stdio.h>\nint main(void) { printf(\"%d\", __GNUC__); }";
    let source =
        folder(&[("samebits.toml", &recipe("$CC -o tool tool.c; ./tool > out", toolchains)), ("tool.c", tool)]);
    assert_eq!(check_folder(source.path()).report["steps"][0]["program"], "tool");
}

#[test]
fn fix_uses_the_last_check_until_the_source_changes_and_report_reads_a_saved_one() {
    let recipe = recipe("sh build.sh", "").replace("sample", "reused");
    let source = folder(&[("samebits.toml", &recipe), ("build.sh", "uname -n > out\n")]);
    let run = |arguments: &[&str]| samebits().args(arguments).current_dir(source.path()).output().unwrap();
    let builds = || stderr(&run(&["fix", "--print"])).contains("baseline run");

    let saved = folder(&[("report.json", &String::from_utf8(run(&["check", "--json"]).stdout).unwrap())]);
    assert!(!builds());
    shell(source.path(), "echo 'echo more >> out' >> build.sh");
    assert!(builds());

    let printed = samebits().arg("report").arg(saved.path().join("report.json")).output().unwrap();
    assert!(printed.status.code() == Some(1) && String::from_utf8_lossy(&printed.stdout).contains("Fix  verified"));
    let alone = reported(samebits().args(["check", "--verdict-only"]).arg(source.path()));
    assert_eq!((alone.status, full_builds(&alone.report), &alone.report["steps"]), (1, 2, &json!([])));
}

/// A second of other work, and then one step that differs for half of all seeds unless `$STEADY` is set.
const LONG_BUILD: &str = "timeout 1.2 sh -c 'while :; do :; done' || true
    sh -c 'echo ${STEADY:-$(($(od -An -N1 -tu1 /dev/urandom) % 2))}' > out";

#[test]
#[ignore = "slow: scripts/test --all"]
fn an_experiment_builds_each_arm_twice_and_then_repeats_its_step() {
    let source = folder(&[("samebits.toml", &recipe(LONG_BUILD, ""))]);
    let report =
        reported(samebits().args(["experiment", "--runs", "30", "--env", "STEADY=1"]).arg(source.path())).report;
    assert_eq!(report["experiment"]["answer"], "cured", "{}", report["summary"]);
    let is_full_build = |id: &&Value| items(&report["runs"]).any(|run| run["id"] == **id);
    assert_eq!(items(&report["experiment"]["arms"][1]["runs"]).filter(is_full_build).count(), 1);
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_bisection_builds_each_commit_twice_and_then_repeats_its_step() {
    let source = folder(&[
        ("samebits.toml", &recipe("sh -e build.sh", "")),
        ("build.sh", &format!(". ./settings\n{LONG_BUILD}")),
    ]);
    let commit = |name: &str, settings: &str| {
        format!("echo '{settings} # {name}' > settings; git add .; git commit -qm {name}\n")
    };
    shell(
        source.path(),
        &format!(
            "git init -q\n{}{}{}",
            commit("good", "export STEADY=1"),
            commit("still", "export STEADY=1"),
            commit("bad", "")
        ),
    );
    let report =
        reported(samebits().args(["bisect", "HEAD~2", "HEAD", "--confidence", "0.9999"]).current_dir(source.path()))
            .report;
    assert!(text(&report["summary"]).contains("(bad)"), "{}", report["summary"]);
    let middle = &report["bisection"]["commits"][1]["runs"];
    let full = items(middle).filter(|id| items(&report["runs"]).any(|run| run["id"] == **id)).count();
    assert!(full == 2 && items(middle).count() > 2, "{middle}");
}

#[test]
fn a_factor_that_another_masks_is_not_cleared() {
    let script = "case $(uname -n) in *-*) uname -n ;; *) echo $USER ;; esac";
    // The recipe's own shell cannot run again alone.
    for build in [format!("sh -c '{script}' > out"), format!("echo \"$({script})\" > out")] {
        assert_eq!(factors_with(&check(&recipe(&build, "")).report, "matters"), ["hostname", "user"], "{build}");
    }
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn factors_that_matter_together_are_blamed_only_for_their_own_file() {
    let report = check(&recipe("mkdir out; sh -c pwd > out/a; sh -c 'echo $PWD/$(umask)' > out/b", "")).report;
    assert_eq!(report["differences"][0]["factors"], json!(["build-path"]));
}

#[test]
fn a_variable_that_the_step_ignores_costs_no_build() {
    let report = check(&recipe("perl -e 'print time' > out", "")).report;
    assert_isolated_by_steps(&report, &["time"]);
    assert!(items(&report["step_runs"]).any(|run| run["purpose"] == "fix"));
    assert!(items(&report["runs"]).all(|run| run["purpose"] != "fix"));
}
