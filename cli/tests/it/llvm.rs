//! `samebits diff` and `samebits hash` with the installed libLLVM, with none, and with one that fails.

use std::path::Path;
use std::process::Output;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{check, folder, items, recipe, samebits, shell, stderr, text};

const MODULE: &str = "define i32 @pick(i1 %c, i32 %x) {
entry:
  br i1 %c, label %up, label %join
up:
  %more = add i32 %x, 7
  br label %join
join:
  %r = phi i32 [ %more, %up ], [ %x, %entry ]
  ret i32 %r
}
";

/// `a.bc`, `b.bc` with a phi in another order, and `c.bc` with another constant.
fn samples() -> TempDir {
    let moved = MODULE.replace("[ %more, %up ], [ %x, %entry ]", "[ %x, %entry ], [ %more, %up ]");
    let files = folder(&[("a.ll", MODULE), ("b.ll", &moved), ("c.ll", &MODULE.replace('7', "8"))]);
    shell(files.path(), "for name in a b c; do llvm-as-22 < $name.ll > $name.bc; done");
    files
}

fn run(folder: &Path, library: Option<&Path>, arguments: &str) -> Output {
    let mut command = samebits();
    command.envs(library.map(|library| ("SAMEBITS_LIBLLVM", library)));
    command.current_dir(folder).args(arguments.split(' ')).output().unwrap()
}

fn json(folder: &Path, library: Option<&Path>, arguments: &str) -> Value {
    serde_json::from_slice(&run(folder, library, &format!("{arguments} --json")).stdout).unwrap()
}

#[test]
fn changed_bitcode_is_shown_side_by_side() {
    let report = String::from_utf8(run(samples().path(), None, "diff a.bc c.bc").stdout).unwrap();
    let start = "Code differs.

a.bc › pick › up
  code. The same instructions with other operands: 7 → 8 (instruction 1, operand 1).
      0  br i1 %c, label %up, label %join       0  br i1 %c, label %up, label %join
      1  up:                                    1  up:
      1  %more = add i32 %x, 7             |    1  %more = add i32 %x, 8
";
    assert!(report.starts_with(start), "{report}");
}

#[test]
fn a_missing_crashing_or_hanging_library_leaves_the_records_and_a_note() {
    let files = samples();
    let stubs = "void LLVMCreateMemoryBufferWithMemoryRange() {} void LLVMParseBitcodeInContext2() {} \
        void LLVMPrintModuleToFile() {} int pause(void); void LLVMContextCreate() { FAULT(); }";
    let make = format!("echo '{stubs}' | cc -shared -fPIC -x c -");
    shell(files.path(), &format!("{make} -o crash.so -DFAULT=__builtin_trap; {make} -o hang.so -DFAULT=pause"));
    for (library, reason) in [
        ("".into(), "no libLLVM was found"),
        (files.path().join("a.ll"), "could not read it"),
        (files.path().join("crash.so"), "crashed on it"),
        (files.path().join("hang.so"), "ran out of time on it"),
    ] {
        let report = json(files.path(), Some(&library), "diff a.bc b.bc");
        let root = &report["differences"][0];
        assert_eq!((text(&root["cause"]), text(&root["location"][1]["name"])), ("ordering", "pick"));
        assert!(text(&report["notes"][0]).contains(reason), "{report}");
    }
}

#[test]
fn a_check_loads_libllvm_inside_its_sandbox() {
    let build = "echo \"int f(void) { return $(umask)1; }\" > f.c; clang -O1 -emit-llvm -c f.c -o out";
    let report = check(&recipe(build, "")).report;
    let root = items(&report["differences"]).find(|found| found["cause"] == "code").expect("no code differs");
    assert!(text(&root["a"]["text"]).starts_with("ret i32 "), "{root}");
}

#[test]
fn a_hash_is_the_same_for_text_and_bitcode_and_follows_its_level() {
    let files = samples();
    let of_function = |name: &str, options: &str| {
        let report = json(files.path(), None, &format!("hash {name} {options}"));
        let is_it = |found: &&Value| items(&found["location"]).last().is_some_and(|place| place["name"] == "pick");
        items(&report["hashes"]).find(is_it).unwrap()["sha256"].clone()
    };
    let equal =
        |options| ["a.ll", "b.bc", "c.bc"].map(|name| of_function(name, options) == of_function("a.bc", options));
    assert_eq!(equal("--level shape"), [true, true, true]);
    assert_eq!(equal("--level meaning"), [true, true, false]);
    assert_eq!(equal("--level exact"), [true, false, false]);
    assert_eq!(equal("--ignore constants,callees"), [true, true, true]);
}

/// Other people's tests hold these hashes, so they may change only on purpose.
#[test]
fn the_tree_of_hashes_is_stable() {
    let tree = String::from_utf8(run(samples().path(), None, "hash a.ll").stdout).unwrap();
    let expected = "\
7e299d8721cd86ab  (the file)
730d9947dc4b83c2  IR
f610cb3c084d4ff2    pick
a210a8ee689ab334      entry
a0c0d984aabb4a0a      up
20dd2f4bcdec5fcc      join
";
    assert_eq!(tree, expected);
}

#[test]
fn meaning_is_refused_without_a_library() {
    let files = samples();
    let output = run(files.path(), Some(Path::new("")), "hash a.bc");
    assert_eq!(output.status.code(), Some(2));
    assert!(stderr(&output).contains("no libLLVM was found"));
    assert!(run(files.path(), Some(Path::new("")), "hash a.bc --level exact").status.success());
}
