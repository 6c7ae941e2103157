//! What an earlier build left hides no fault, and source files are never taken for such leftovers.

use crate::support::{assert_out, check_folder, factors_with, folder, items, recipe, shell, text};

#[test]
fn generated_files_in_a_folder_without_git_are_made_again() {
    let makefile = "STAMP = version.h\nout: $(STAMP) notes\n\tcat $^ > out\n$(STAMP):\n\tuname -n > $@\n";
    let script = "[ -f notes ] || exit 1\n[ -f version.h ] || uname -n > version.h\ncat version.h notes > out";
    let program =
        "import os, glob\nif not glob.glob('v*.h'): print(os.uname()[1], file=open('vers' + 'ion.h', mode='x'))";
    for (build, then) in [
        ("make", "rm out"),
        ("sh build.sh", ""),
        ("python3 gen.py; cat version.h notes > out", ""),
        // No script is seen to write either file.
        ("python3 gen.py; cp version.? out", ""),
    ] {
        let recipe = recipe(build, "budget.runs = 4");
        let source = folder(&[
            ("samebits.toml", &recipe),
            ("notes", "x"),
            ("Makefile", makefile),
            ("build.sh", script),
            ("gen.py", program),
        ]);
        shell(source.path(), &format!("sleep 0.05; {build}; {then}"));
        let report = check_folder(source.path()).report;
        assert_eq!(factors_with(&report, "matters"), ["hostname"], "{build}: {}", report["summary"]);
        assert!(
            report["warnings"].to_string().contains("without 1 file that the build makes again, such as version.h")
        );
    }
}

#[test]
fn a_file_that_is_source_stays() {
    let build =
        "[ -f settings ] || echo default > settings; if [ -f extra ]; then cat extra; fi > out; cat settings >> out";
    let source = folder(&[
        ("samebits.toml", &recipe(build, "include = ['settings']")),
        ("settings", "mine\n"),
        ("extra", "more\n"),
    ]);
    assert_out(&check_folder(source.path()).report, "more\nmine\n");
}

#[test]
fn an_artifact_glob_removes_outputs_and_no_source_file() {
    let recipe = |build| format!("name = 'a'\nartifacts = ['src']\nbuild = '{build}'\nbudget.runs = 0");
    for (build, setup, verdict) in [
        ("cat src/a src/b > src/all", "", "reproducible"),
        ("printf b >> src/a; cp src/a src/all", "git init -q; git add .; git commit -qm one", "reproducible"),
        (
            "cat src/a src/b > $HOME/a; [ -e src/all ] || cp /etc/hostname src/all",
            "touch src/all; git init -q; git add .; git commit -qm one",
            "nondeterministic",
        ),
        (
            "cat src/[ab] > src/all || true; [ -s src/all ]",
            "git init -q; git add .; git commit -qm one",
            "reproducible",
        ),
        ("[ -e src/all ] || { cat src/a src/b; uname -n; } > src/all", "touch src/all", "nondeterministic"),
        (
            "cat src/a src/b > $HOME/a; [ -e src/all ] || uname -n > src/all",
            "touch src/all; git init -q; git add .; git commit -qm one",
            "nondeterministic",
        ),
    ] {
        let source = folder(&[("samebits.toml", &recipe(build)), ("src/a", "a"), ("src/b", "b")]);
        shell(source.path(), setup);
        let report = check_folder(source.path()).report;
        assert_eq!(report["verdict"], verdict, "{build}: {}", report["summary"]);
        let made = items(&report["runs"][0]["artifacts"]).find(|artifact| artifact["path"] == "src/all").unwrap();
        assert!(verdict != "reproducible" || made["size"] == 2, "{build}");
    }
    let unbuilt = check_folder(folder(&[("samebits.toml", &recipe("cat src/a")), ("src/a", "")]).path());
    assert!(unbuilt.status == 3 && text(&unbuilt.report["summary"]).contains("made no file that matches `src`"));
}

#[test]
fn a_leftover_folder_or_one_inside_an_included_folder_hides_nothing() {
    let commit = "echo vendor > .gitignore; git init -q; git add .; git commit -qm one";
    for (makefile, setup) in [
        ("out: gen\n\tcat gen/* > out\ngen:\n\tmkdir gen; cp /etc/hostname gen\n", ""),
        ("out: vendor/stamp\n\tcat vendor/* > out\nvendor/stamp:\n\tuname -n > $@\n", commit),
    ] {
        let recipe = recipe("make", "include = ['vendor/']\nbudget.runs = 0");
        let source = folder(&[("samebits.toml", &recipe), ("Makefile", makefile), ("vendor/code", "")]);
        shell(source.path(), &format!("make; rm out; {setup}"));
        assert_eq!(check_folder(source.path()).status, 1, "{makefile}");
    }
}

#[test]
fn a_lock_file_stays_though_the_build_could_make_it() {
    let build = "[ -f Cargo.lock ] || echo newest > Cargo.lock; cp Cargo.lock out";
    let source = folder(&[("samebits.toml", &recipe(build, "")), ("Cargo.lock", "pinned\n")]);
    assert_out(&check_folder(source.path()).report, "pinned\n");
}
