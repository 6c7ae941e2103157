//! The line to edit, and the patch in the project's own code.

use serde_json::{Value, json};

use crate::support::{check_folder, folder, items, recipe, samebits, shell, stderr, text};

fn check_files(build: &str, files: &[(&str, &str)]) -> Value {
    let recipe = recipe(build, "");
    check_folder(folder(&[&[("samebits.toml", &*recipe)], files].concat()).path()).report
}

#[track_caller]
fn assert_first_line(report: &Value, file: &str, line: u32, is_proved: bool) {
    let first = &report["lines"][0];
    let found = json!([first["file"], first["line"], first["proved"]]);
    assert_eq!(found, json!([file, line, is_proved]), "{}\n{}", report["summary"], report["warnings"]);
}

fn added(report: &Value) -> Vec<&str> {
    assert_eq!(report["fixes"][0]["verified"], true, "{}", report["fixes"]);
    let lines = text(&report["fixes"][0]["patch"]).lines().filter(|line| !line.starts_with("+++"));
    lines.filter_map(|line| line.strip_prefix('+')).collect()
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn of_two_listings_the_one_that_reaches_the_artifact_is_proved_and_sorted() {
    let script = "import os\ncount = len(os.listdir('parts'))\nprint(count, os.listdir('parts'))\n";
    let report = check_files("python3 gen.py > out", &[("gen.py", script), ("parts/a", ""), ("parts/b", "")]);
    assert_first_line(&report, "gen.py", 3, true);
    assert_eq!(added(&report), ["print(count, sorted(os.listdir('parts')))"]);
    assert!(items(&report["steps"]).all(|step| step.get("candidates").is_none()));
}

#[test]
fn a_date_follows_source_date_epoch_and_otherwise_stays_as_it_was() {
    let source = folder(&[("samebits.toml", &recipe("make", "")), ("Makefile", "out:\n\tdate +%Y > out\n")]);
    shell(source.path(), "git init -q; git add .; GIT_COMMITTER_DATE='2011-07-01 12:00 UTC' git commit -qm a");
    let fixed = samebits().arg("fix").current_dir(&source).output().unwrap();
    assert!(fixed.status.success(), "{}", stderr(&fixed));
    crate::support::assert_out(&check_folder(source.path()).report, "2011\n");
    shell(source.path(), "unset SOURCE_DATE_EPOCH; make; [ $(cat out) = $(date +%Y) ]");
}

#[test]
fn a_generated_makefile_leads_to_its_template() {
    let template = "CC = @CC@\nout:\n\tuname -n > out\n";
    let report = check_files("sed s/@CC@/cc/ Makefile.in > Makefile; make", &[("Makefile.in", template)]);
    assert_first_line(&report, "Makefile.in", 3, true);
    assert_eq!(added(&report), ["\techo unknown > out"]);
}

#[test]
fn a_line_of_a_compiled_generator_is_a_guess_while_no_patch_proves_it() {
    let program =
        "#include <stdio.h>\n// %p is no code here.\nint main(int n, char **v) {\n  printf(\"%p\", (void *)v);\n}\n";
    let report = check_files("cc -o tool tool.c; ./tool > out", &[("tool.c", program)]);
    assert_first_line(&report, "tool.c", 4, false);
    assert_eq!(report["lines"][0]["after"], json!(["}"]));
}

#[test]
fn a_patch_that_changes_behaviour_is_shown_and_applied_only_on_request() {
    let source = folder(&[("samebits.toml", &recipe("sh build.sh", "")), ("build.sh", "echo lanes $(nproc) > out\n")]);
    let fix =
        |options: &[&str]| samebits().arg("fix").args(options).current_dir(&source).output().unwrap().status.code();
    assert_eq!((fix(&[]), shell(source.path(), "cat build.sh")), (Some(1), "echo lanes $(nproc) > out".into()));
    assert_eq!(
        (fix(&["--change-behaviour"]), shell(source.path(), "cat build.sh")),
        (Some(0), "echo lanes $(echo 1) > out".into())
    );
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_missing_prerequisite_is_added_to_its_rule() {
    let makefile =
        "all: table out\ntable:\n\techo rows > table\nout:\n\tsleep 0.2; cat table > out || echo none > out\n";
    let report = check_files("make -j4", &[("Makefile", makefile)]);
    assert_first_line(&report, "Makefile", 4, true);
    assert_eq!(added(&report), ["out: table"]);
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn perl_and_m4_get_their_line_and_a_patch() {
    let script = "my %codes = map { $_ => 1 } 'a' .. 'z';\n\nprint \"$_\\n\" for keys %codes;\n";
    let report = check_files("perl gen.pl > out", &[("gen.pl", script)]);
    assert_first_line(&report, "gen.pl", 3, true);
    assert_eq!(added(&report), [r#"print "$_\n" for sort keys %codes;"#]);

    let report = check_files("m4 page.m4 > out", &[("page.m4", "Title\nBuilt on esyscmd(hostname)\n")]);
    assert_first_line(&report, "page.m4", 2, true);
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn commands_that_cmake_and_meson_generate_lead_back_to_their_files() {
    let lists = "cmake_minimum_required(VERSION 3.15)\nproject(page NONE)\n\
                 add_custom_target(page ALL\n  COMMAND gzip -c ${CMAKE_SOURCE_DIR}/page > ${CMAKE_SOURCE_DIR}/out)\n";
    let report = check_files("cmake -B build -G Ninja; ninja -C build", &[("CMakeLists.txt", lists), ("page", "text")]);
    assert_first_line(&report, "CMakeLists.txt", 4, true);

    let meson = "project('page')\n\nhost = run_command('hostname', check: true).stdout().strip()\n\
                 configure_file(output: 'out', configuration: {'HOST': host})\n";
    assert_first_line(
        &check_files("meson setup build; cp build/out .", &[("meson.build", meson)]),
        "meson.build",
        3,
        false,
    );
}
