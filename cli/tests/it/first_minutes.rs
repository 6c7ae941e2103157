//! What a new user meets: `init`, a check with no recipe, and the generated files.

use std::fs;

use serde_json::{Value, json};

use crate::support::{check_folder, folder, samebits, shell, stderr};

/// The artifacts of the recipe that `init` wrote, which must build.
fn initialised(files: &[(&str, &str)]) -> Value {
    let project = folder(files);
    let output = samebits().arg("init").arg(project.path()).output().unwrap();
    assert!(output.status.success(), "{}{}", String::from_utf8_lossy(&output.stdout), stderr(&output));
    let written = fs::read_to_string(project.path().join("samebits.toml")).unwrap();
    assert_eq!(shell(project.path(), "find . -type f | wc -l"), (files.len() + 1).to_string(), "{written}");
    assert!(written.contains("SOURCE_DATE_EPOCH = \"commit\""), "{written}");
    serde_json::from_str(written.lines().find_map(|line| line.strip_prefix("artifacts = ")).unwrap()).unwrap()
}

#[test]
fn init_tells_products_from_what_was_made_on_the_way() {
    let sources =
        [("app.c", "int one(void); int main(void) { return one(); }"), ("one.c", "int one(void) { return 0; }")];
    let makefile =
        "app: app.o libone.a\nlibone.a: one.o config.h\n\tar rcD $@ one.o\nconfig.h:\n\ttouch .stamp build.log\n";
    assert_eq!(initialised(&[sources[0], sources[1], ("Makefile", makefile)]), json!(["app", "libone.a"]));
    let lists = "cmake_minimum_required(VERSION 3.10)\nproject(app C)\nadd_library(one one.c)\n\
                 add_executable(app app.c)\ntarget_link_libraries(app one)\n";
    assert_eq!(
        initialised(&[sources[0], sources[1], ("CMakeLists.txt", lists)]),
        json!(["build/app", "build/libone.a"])
    );
    let manifest = "[package]\nname = 'tool'\nversion = '1.0.0'\nedition = '2021'\n";
    assert_eq!(
        initialised(&[("Cargo.toml", manifest), ("src/main.rs", "fn main() {}")]),
        json!(["target/release/tool"])
    );
    let module = [("go.mod", "module tool\n"), ("main.go", "package main\nfunc main() {}\n")];
    assert_eq!(initialised(&module), json!(["bin/tool"]));
    let script =
        "AC_INIT([app], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n";
    let targets = "bin_PROGRAMS = app\napp_SOURCES = app.c one.c\n";
    assert_eq!(
        initialised(&[sources[0], sources[1], ("configure.ac", script), ("Makefile.am", targets)]),
        json!(["stage"])
    );
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn init_picks_what_is_installed_and_copes_with_old_builds_and_makefiles_for_go() {
    let app = ("app.c", "int main(void) { return 0; }");
    let meson = "project('app', 'c')\nexecutable('app', 'app.c', install: true)\nexecutable('check-app', 'app.c')\n";
    assert_eq!(initialised(&[app, ("meson.build", meson)]), json!(["stage"]));
    let lists = "cmake_minimum_required(VERSION 3.15)\nproject(app C)\nadd_executable(app app.c)\n";
    let old_build = ("build/CMakeCache.txt", "CMAKE_HOME_DIRECTORY:INTERNAL=/elsewhere\n");
    assert_eq!(initialised(&[app, ("CMakeLists.txt", lists), old_build]), json!(["samebits-build/app"]));

    let vendored = [
        ("go.mod", "module tool\ngo 1.19\nrequire example.invalid/part v1.0.0\n"),
        ("main.go", "package main\nimport _ \"example.invalid/part\"\nfunc main() {}\n"),
        ("vendor/modules.txt", "# example.invalid/part v1.0.0\n## explicit\nexample.invalid/part\n"),
        ("vendor/example.invalid/part/part.go", "package part\n"),
    ];
    let with = |makefile| initialised(&[&vendored[..], &[("Makefile", makefile)]].concat());
    assert_eq!(with("help:\n\techo help\nbuild:\n\tgo build -o out/tool\n"), json!(["out/tool"]));
    assert_eq!(with("help:\n\techo help\n"), json!(["bin/tool"]));
}

#[test]
fn init_overwrites_nothing_and_says_when_its_guess_does_not_build() {
    let project = folder(&[("Makefile", "all:\n\techo no compiler; false\n")]);
    let init = || samebits().arg("init").current_dir(project.path()).output().unwrap();
    let first = init();
    assert!(first.status.code() == Some(3) && String::from_utf8_lossy(&first.stdout).contains("no compiler"));
    assert_eq!(check_folder(project.path()).report["verdict"], "failed");
    assert!(stderr(&init()).contains("already exists"));
}

#[test]
fn init_takes_the_command_of_a_project_that_it_does_not_know() {
    let project = folder(&[("a b", "text")]);
    let init =
        |arguments: &[&str]| samebits().arg("init").args(arguments).current_dir(project.path()).output().unwrap();
    assert!(stderr(&init(&[])).contains("samebits init --artifact"));
    assert!(init(&["--artifact", "out", "--", "cp", "a b", "out"]).status.success());
    assert_eq!(check_folder(project.path()).report["verdict"], "reproducible");
}

#[test]
fn a_command_and_an_artifact_need_no_recipe() {
    let project = folder(&[("a b", "text")]);
    let output = samebits()
        .args(["check", "--json", "--artifact", "out", "--", "cp", "a b", "out"])
        .current_dir(project.path())
        .output();
    let report: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    assert_eq!((&report["verdict"], &report["runs"][0]["artifacts"][0]["size"]), (&json!("reproducible"), &json!(4)));
    let alone = samebits().args(["check", "--", "make"]).output().unwrap();
    assert!(alone.status.code() == Some(2) && stderr(&alone).contains("--artifact"));
}

#[test]
fn the_schema_completions_and_man_pages_are_whole() {
    let generated = |arguments: &[&str]| samebits().arg("generate").args(arguments).output().unwrap().stdout;
    let schema_text = String::from_utf8(generated(&["schema"])).unwrap();
    let schema: Value = serde_json::from_str(&schema_text).unwrap();
    // A recipe for a Dockerfile has neither `build` nor `artifacts`.
    assert_eq!((&schema["required"], &schema["additionalProperties"]), (&json!(["name"]), &json!(false)));
    for reference in schema_text.split("\"$ref\": \"#").skip(1) {
        assert!(schema.pointer(reference.split('"').next().unwrap()).is_some(), "{reference}");
    }

    let out = folder(&[]);
    fs::write(out.path().join("bash"), generated(&["completions", "bash"])).unwrap();
    let offered =
        "bash -c '. ./bash; COMP_WORDS=(samebits bis) COMP_CWORD=1; _samebits samebits bis samebits; echo $COMPREPLY'";
    assert_eq!(shell(out.path(), offered), "bisect");
    generated(&["man", out.path().to_str().unwrap()]);
    assert!(fs::read_to_string(out.path().join("samebits-check.1")).unwrap().contains("artifact"));
}
