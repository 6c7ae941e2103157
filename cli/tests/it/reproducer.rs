//! One step, cut out of its build and handed to a reducer.

use std::fs;
use std::process::Command;

use crate::support::{folder, recipe, samebits, shell, stderr};

/// A pass that, like many real ones, walks a hash set. It lists the callees of each function that has a `udiv`.
const PASS: &str = r#"#!/usr/bin/perl
open my $module, '<', $ARGV[0] or die;
my %callees;
for (split /^define/m, join '', <$module>) {
    next unless /udiv/;
    $callees{$_} = 1 for /call .*(@\w+)/g;
}
print "$_\n" for keys %callees;
"#;

#[test]
#[ignore = "slow: scripts/test --all"]
fn llvm_reduce_shrinks_the_input_of_an_exported_step() {
    let source = "void a(void), b(void), c(void), d(void), e(void), f(void), g(void), h(void);\n\
                  int bystander(int x) { return x * 3; }\n\
                  unsigned culprit(unsigned x) { a(); b(); c(); d(); e(); f(); g(); h(); return 7 / x; }\n";
    let build = "clang -O1 -S -emit-llvm -o unit.ll unit.c\nperl pass.pl unit.ll > callees\nrm unit.ll\ngzip -n < callees > out";
    let project =
        folder(&[("samebits.toml", &recipe(build, "budget.runs = 9")), ("unit.c", source), ("pass.pl", PASS)]);
    let work = folder(&[]);
    let case = work.path().join("case");
    let output = samebits().arg("reproducer").arg(project.path()).arg("--out").arg(&case).output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    assert_eq!(shell(&case, "ls inputs"), "pass.pl\nunit.ll");

    let still_differs = |module: &str| {
        fs::write(work.path().join("unit.ll"), module).unwrap();
        Command::new(case.join("still-differs")).current_dir(work.path()).status().unwrap().code()
    };
    let whole = fs::read_to_string(case.join("inputs/unit.ll")).unwrap();
    assert_eq!([still_differs(&whole), still_differs(&whole.replace("udiv", "mul"))], [Some(0), Some(1)]);

    shell(
        work.path(),
        "llvm-reduce-22 --delta-passes=function-bodies,functions --test case/still-differs case/inputs/unit.ll -o small.ll",
    );
    let small = fs::read_to_string(work.path().join("small.ll")).unwrap();
    assert!(whole.contains("@bystander") && !small.contains("@bystander") && small.contains("udiv"), "{small}");
}
