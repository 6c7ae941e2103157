//! `samebits check`: verdicts, exit statuses and what counts as an artifact.

use std::path::Path;

use crate::support::{
    check, check_folder, factors_with, folder, is_running, items, recipe, samebits, shell, stderr, text,
};

#[test]
#[ignore = "slow: scripts/test --all"]
fn each_example_has_the_fault_that_it_says() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("demo");
    let cases: [(&str, &[&str]); 5] = [
        ("banner-library", &["hostname"]),
        ("debug-paths", &["build-path"]),
        ("release-tarball", &["umask", "user"]),
        ("steady-tool", &[]),
        ("word-table", &["locale"]),
    ];
    assert_eq!(examples.read_dir().unwrap().count(), cases.len());
    for (example, factors) in cases {
        let checked = check_folder(&examples.join(example));
        assert_eq!(
            (checked.status, factors_with(&checked.report, "matters")),
            (i32::from(!factors.is_empty()), factors.into()),
            "{example}"
        );
    }
}

#[test]
fn a_reproducible_build_takes_two_runs_and_names_what_went_untested() {
    let checked = check(&recipe("echo same > out", ""));
    assert_eq!((checked.status, text(&checked.report["verdict"])), (0, "reproducible"));
    assert_eq!(
        items(&checked.report["runs"]).map(|run| text(&run["purpose"])).collect::<Vec<_>>(),
        ["baseline", "vary"]
    );
    assert_eq!(checked.report["factors"].as_object().unwrap().len(), 25);
    let untested = text(&checked.report["summary"]).split_once("Not tested: ").unwrap().1;
    for factor in factors_with(&checked.report, "not-tested") {
        assert!(untested.contains(factor) && checked.report["factors"][factor]["reason"].is_string(), "{factor}");
    }
}

#[test]
fn a_failed_build_shows_the_end_of_its_own_log() {
    let source = folder(&[(
        "samebits.toml",
        &recipe("seq 1000; uname -n > out; echo 'pager.c: no such file' > /dev/stderr; exit 7", ""),
    )]);
    let output = samebits().arg("check").arg(source.path()).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(3));
    assert!(
        printed.contains("exited with status 7") && printed.contains("  1000\n  pager.c: no such file\n"),
        "{printed}"
    );
    assert!(!printed.contains("  500\n"));
}

#[test]
fn a_glob_that_never_matches_fails_and_says_what_was_made() {
    let checked = check(&recipe("uname -n > other", ""));
    assert_eq!((checked.status, text(&checked.report["verdict"])), (3, "failed"));
    assert!(text(&checked.report["failure"]["log_tail"]).contains("the build wrote other"));
}

#[test]
fn a_stale_output_cannot_pass() {
    let source = folder(&[("samebits.toml", &recipe("[ -e out ] || uname -n > out", "")), ("out", "from last week")]);
    assert_eq!(factors_with(&check_folder(source.path()).report, "matters"), ["hostname"]);
    assert_eq!(std::fs::read_to_string(source.path().join("out")).unwrap(), "from last week");
}

#[test]
fn a_stale_intermediate_is_rebuilt_as_make_would() {
    let makefile = "out: middle\n\tcp middle out\nmiddle: input\n\tpwd > middle\n";
    let source = folder(&[
        ("samebits.toml", &recipe("make", "prepare = 'true'")),
        ("Makefile", makefile),
        ("middle", "old"),
        ("input", ""),
    ]);
    crate::support::shell(source.path(), "touch -d yesterday middle");
    assert_eq!(factors_with(&check_folder(source.path()).report, "matters"), ["build-path"]);
}

#[test]
fn a_waiver_spares_the_exit_status_but_excuses_no_shortfall() {
    let waived = |extra: &str| {
        check(&recipe("uname -n > out", &format!("allow = [{{ location = ['out'], reason = 'known' }}]\n{extra}")))
    };
    let spared = waived("");
    assert_eq!((spared.status, text(&spared.report["verdict"])), (0, "nondeterministic"));
    assert_eq!(waived("hosts = 2").status, 4);
}

#[test]
fn a_pinned_home_and_tmpdir_can_be_written_to() {
    assert_eq!(
        check(&recipe("touch $HOME/a $TMPDIR/b out", "env = { HOME = '/home/me', TMPDIR = '/scratch' }")).status,
        0
    );
}

#[test]
fn names_link_targets_and_executable_bits_are_part_of_the_result() {
    let builds = [
        "mkdir out; touch out/fixed \"out/$(uname -n)\"",
        "ln -s \"$(uname -n)\" out",
        "touch out; [ $(uname -n) = alder ] || chmod +x out",
        "[ $(uname -n) = alder ] || touch out",
    ];
    for build in builds {
        let checked = check(&recipe(build, ""));
        assert_eq!((checked.status, factors_with(&checked.report, "matters")), (1, vec!["hostname"]), "{build}");
        assert!(checked.report["sections"]["unstable"].as_u64() > Some(0), "{build}");
    }
}

#[test]
fn a_name_that_is_not_text_is_escaped() {
    let checked = check(&recipe(r#"mkdir out; touch "out/$(printf 'a\377\033b')""#, ""));
    assert_eq!(checked.report["runs"][0]["artifacts"][0]["path"], r"out/a\xff\x1bb");
}

#[test]
fn the_time_limit_ends_the_whole_tree_and_names_what_hung() {
    let checked = check(&recipe(
        "(trap '' TERM; setsid sleep 86401 >/dev/null 2>&1 &); sh -c 'sleep 86402; true'",
        "timeout = \"2s\"",
    ));
    assert_eq!((checked.status, text(&checked.report["runs"][0]["outcome"])), (3, "timed-out"));
    assert!(text(&checked.report["summary"]).contains("`sleep 86402`"), "{}", checked.report["summary"]);
    assert!(!is_running("86401") && !is_running("86402"));
}

#[test]
fn nothing_outlives_a_build_that_ends_well() {
    assert_eq!(check(&recipe("setsid sleep 86403 & touch out", "")).status, 0);
    assert!(!is_running("86403"));
}

#[test]
fn testing_less_than_the_recipe_asks_is_inconclusive() {
    let cases = [
        ("touch out", "hosts = 2", "asks for 2 hosts and 1 took part"),
        ("touch out", "vary.require = [\"host\"]", "requires host"),
        ("touch out; [ $(umask) = 0022 ]", "", "with umask varied, the build exited with status 1"),
    ];
    for (build, extra, reason) in cases {
        let checked = check(&recipe(build, extra));
        assert_eq!(checked.status, 4);
        assert!(text(&checked.report["summary"]).contains(reason), "{}", checked.report["summary"]);
    }
}

#[test]
fn skipped_and_pinned_factors_are_held_and_reported_so() {
    let checked = check(&recipe(
        "(pwd; date -d @0) > out",
        "vary.skip = [\"build-path\"]\nenv = { TZ = \"Asia/Tokyo\", LANG = \"C\" }",
    ));
    assert_eq!(checked.status, 0);
    assert_eq!(factors_with(&checked.report, "skipped"), ["build-path"]);
    assert_eq!(factors_with(&checked.report, "pinned"), ["locale", "timezone"]);
}

#[test]
fn toolchains_are_compared_only_when_the_recipe_expects_them_to_agree() {
    let toolchains = "toolchain = [{ name = \"a\", env.WORD = \"one\" }, { name = \"b\", env.WORD = \"two\" }]";
    assert_eq!(check(&recipe("echo $WORD > out", toolchains)).status, 0);
    let checked = check(&recipe("echo $WORD > out", &format!("{toolchains}\nexpect = \"same-across-toolchains\"")));
    assert_eq!(factors_with(&checked.report, "matters"), ["toolchain"]);
    assert_eq!(checked.report["sections"]["rows"][0]["stability"], "differs-between-toolchains");
}

#[test]
fn prepare_runs_once_and_what_it_compiled_is_pointed_out() {
    let prepare = "prepare = 'od -An -N8 /dev/urandom > $HOME/token; cp /bin/true tool'";
    let checked = check(&recipe("./tool; cp $HOME/token out", prepare));
    assert_eq!(checked.status, 0);
    assert!(
        text(&checked.report["warnings"][0]).contains("1 compiled file, such as tool"),
        "{}",
        checked.report["warnings"]
    );
}

#[test]
fn too_many_artifacts_are_refused() {
    let checked = check(&recipe("mkdir out; cd out; seq 10001 | xargs touch", ""));
    assert!(checked.status == 3 && text(&checked.report["summary"]).contains("over 10000 artifacts"));
}

#[test]
fn a_wrong_recipe_or_a_missing_label_is_wrong_usage() {
    let cases = [
        ("rns = 3", "samebits.toml: line 6: rns: unknown key `rns`; the nearest valid key is `runs`"),
        ("toolchain = [{ name = \"a\", requires = [\"gpu\"] }]", "--label gpu"),
    ];
    for (extra, message) in cases {
        let output =
            samebits().arg("check").arg(folder(&[("samebits.toml", &recipe("true", extra))]).path()).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(stderr(&output).contains(message) && output.stdout.is_empty(), "{}", stderr(&output));
    }
}

#[test]
fn objects_that_an_earlier_build_left_are_made_again() {
    let program = "const char *when = __TIME__ __DATE__; int main(void) {}";
    let source = folder(&[
        ("samebits.toml", &recipe("make", "budget.runs = 0")),
        ("Makefile", "out: out.o\n"),
        ("out.c", program),
    ]);
    shell(source.path(), "touch -d yesterday out.c; make");
    assert_eq!(check_folder(source.path()).report["verdict"], "nondeterministic");
}

#[test]
fn a_build_that_asks_git_in_vain_is_pointed_out() {
    let warnings = |build| check(&recipe(build, "")).report["warnings"].to_string();
    assert!(warnings("(git describe 2>/dev/null && date || echo unknown) > out").contains("this source has no .git"));
    assert_eq!(warnings("git --version > out"), "[]");
}
