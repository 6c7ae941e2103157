//! The pass of a compiler at which a fault begins.

use std::path::Path;
use std::sync::LazyLock;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{check_folder, folder, recipe, samebits, shell, stderr, text};

/// LLVM 14's GVNSink orders these three blocks by their addresses.
const SINKABLE: &str = "struct job { const char *state; };\nint next(void);\nextern int a, b, c;\n\
    int drain(struct job *job) {\n  while (next()) {\n\
    if (a) { job->state = job->state ? job->state : \"a\"; return 2; }\n\
    if (b) { job->state = job->state ? job->state : \"b\"; return 2; }\n\
    if (c) { job->state = job->state ? job->state : \"c\"; return 2; }\n  }\n  return 0;\n}\n";
const SINKING: &str = "clang-14 -O2 -mllvm -enable-gvn-sink -c unit.c -o out";

const UNIT: &str = "void note(int, int);\nint more(void);\nint bystander(int x) { return x * 3; }\n\
                    void culprit(int x) { note(41, x); while (more()) note(42, 0); note(43, x + 1); note(44, x); }\n";

/// It holds `llvm.so` and `gcc.so`.
static PLUGINS: LazyLock<TempDir> = LazyLock::new(|| {
    let built =
        folder(&[("llvm.cc", include_str!("../planted/llvm.cc")), ("gcc.cc", include_str!("../planted/gcc.cc"))]);
    shell(built.path(), "clang++-14 -shared -fPIC -fno-rtti $(llvm-config-14 --cxxflags) llvm.cc -o llvm.so");
    shell(built.path(), "g++ -shared -fPIC -fno-rtti -I$(gcc -print-file-name=plugin)/include gcc.cc -o gcc.so");
    built
});

fn planted(build: &str) -> TempDir {
    let project = folder(&[("samebits.toml", &recipe(build, "")), ("unit.c", UNIT)]);
    shell(project.path(), &format!("cp {}/*.so .", PLUGINS.path().display()));
    project
}

#[track_caller]
fn pass_of(project: &Path) -> Value {
    let report = check_folder(project).report;
    assert!(report["steps"][0]["pass"].is_object(), "{}\n{}", report["summary"], report["warnings"]);
    report["steps"][0]["pass"].clone()
}

#[test]
fn a_real_fault_of_llvm_is_put_down_to_its_pass() {
    let pass = pass_of(folder(&[("samebits.toml", &recipe(SINKING, "")), ("unit.c", SINKABLE)]).path());
    assert_eq!(json!([pass["name"], pass["function"]]), json!(["GVNSinkPass", "drain"]));
    assert!(!text(&pass["a"][0]).is_empty() && pass["a"] != pass["b"], "{pass}");
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn planted_faults_are_found_at_each_point_of_each_pipeline() {
    let clang = "clang-14 -O2 -fpass-plugin=./llvm.so -c unit.c -o out";
    let opt = "clang-14 -O1 -S -emit-llvm unit.c; opt-14 -load-pass-plugin=./llvm.so -S unit.ll -o out";
    let gcc = "gcc -O2 -fplugin=./gcc.so -c unit.c -o out";
    let cases = [
        (format!("POINT=start {clang}"), "PlantedPass", json!("culprit")),
        (format!("POINT=loop {clang}"), "PlantedLoopPass", json!("culprit")),
        (format!("POINT=scalar {clang}"), "PlantedPass", json!("culprit")),
        (format!("POINT=last {clang}"), "PlantedModulePass", json!(null)),
        (format!("POINT=vectorizer FAULT=use-list {clang}"), "PlantedPass", json!("culprit")),
        (format!("{opt} -passes=planted,instcombine"), "PlantedPass", json!("culprit")),
        (format!("export POINT=vectorizer; {opt} -O2"), "PlantedPass", json!("culprit")),
        (format!("POINT=cfg {gcc}"), "tree-planted", json!("culprit")),
        (format!("POINT=pre {gcc}"), "tree-planted", json!("culprit")),
        (format!("POINT=combine {gcc}"), "rtl-planted", json!("culprit")),
    ];
    let found = cases.each_ref().map(|(build, ..)| pass_of(planted(build).path()));
    let found = found.map(|pass| json!([pass["name"], pass["function"]]));
    assert_eq!(found, cases.map(|(_, name, function)| json!([name, function])));
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_macro_that_walks_a_hash_set_is_the_front_end() {
    let table = "#[proc_macro]\npub fn table(_: proc_macro::TokenStream) -> proc_macro::TokenStream {\n\
                 format!(\"{:?}\", Vec::from_iter(std::collections::HashSet::<u8>::from_iter(0..20))).parse().unwrap()\n}\n";
    let build = "rustc --edition 2021 --crate-type proc-macro --extern proc_macro table.rs\n\
                 rustc --edition 2021 --crate-type lib --emit obj --extern table=libtable.so user.rs -o out";
    let user = "pub static ALL: [u8; 20] = table::table!();\n";
    let pass = pass_of(folder(&[("samebits.toml", &recipe(build, "")), ("table.rs", table), ("user.rs", user)]).path());
    assert_eq!(pass["name"], "front end");
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_reproducer_reduces_the_module_and_not_the_plugin() {
    let project = planted(
        "clang-14 -O1 -S -emit-llvm unit.c; opt-14 -load-pass-plugin=./llvm.so -passes=sroa,planted -S unit.ll -o out",
    );
    let work = folder(&[]);
    let output = samebits()
        .args(["reproducer", "--reduce", "--out", "case"])
        .arg(project.path())
        .current_dir(&work)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    let small = shell(work.path(), "cat case/reduced/inputs/reduced.ll");
    assert!(small.contains("@note") && !small.contains("mul"), "{small}");
    assert!(shell(work.path(), "case/reduced/show-fault").lines().count() > 1);
}

#[test]
fn diff_names_the_first_differing_pass_of_two_logs() {
    let module = "define i32 @f(i32 %x) {\n  %y = mul i32 %x, 2\n  ret i32 %y\n}\n";
    let work = folder(&[("in.ll", module)]);
    for printing in ["-print-after-all", "-print-changed"] {
        let opt = format!("opt-14 in.ll -passes=sroa,instcombine,gvn -disable-output {printing}");
        shell(work.path(), &format!("{opt} 2>a; sed 's/shl i32 %x, 1/add i32 %x, %x/' a >b"));
        let output = samebits().args(["diff", "a", "b"]).current_dir(&work).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("after InstCombinePass, in f"), "{output:?}");
    }
}
