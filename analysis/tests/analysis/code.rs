//! Changes of code, which must come out however many addresses shift around them.

use samebits_model::difference::Cause::*;
use samebits_model::difference::CodeChangeKind;

use crate::support::*;

/// `$V` is a string, a comma, and the body of `depth`.
const PROGRAM: &str = r#"cat >p.c <<END
const char about[] = "${V%%,*}";
const int low[4] = {1, 2, 3, 4}, high[4] = {5, 6, 7, 8};
#define KEEP __attribute__((noinline))
KEEP int one(int n) { return low[n] * n; }
KEEP int two(int n) { return high[n] / n; }
KEEP int depth(int n) { return ${V#*,}; }
int main(int n, char **v) { return depth(n) + about[n] + one(n) + two(n); }
END
FLAGS="-O1 -g -ffile-prefix-map=$PWD=."
"#;

const X86: &str = "gcc $FLAGS p.c -o out";
const OBJECT: &str = "gcc $FLAGS -c p.c -o out";
const ARM: &str = "clang $FLAGS -target aarch64-linux-gnu -fuse-ld=lld -nostdlib -static -e main p.c -o out";

#[test]
fn another_operand_is_named_with_its_source_line() {
    for compiler in [X86, OBJECT, ARM] {
        let comparison = built(&format!("{PROGRAM}{compiler}"), "x,n + 1000", "x,n + 2000");
        let root = comparison.roots().find(|root| root.cause == Code).unwrap();
        let code = root.code.as_ref().unwrap();
        assert_eq!(root.location.last().unwrap().name, "depth");
        assert_eq!(code.kind, CodeChangeKind::Operands);
        assert!(root.summary.contains("0x3e8") && root.summary.contains("0x7d0"), "{}", root.summary);
        assert!(code.source.as_ref().is_some_and(|source| source.ends_with("p.c:6")), "{compiler}: {:?}", code.source);
        assert_eq!(code.rows.iter().filter(|row| row.differs).count(), 1);
    }
}

#[test]
fn a_function_that_grew_is_the_only_changed_code() {
    for compiler in [X86, OBJECT, ARM] {
        let script = format!("{PROGRAM}FLAGS=-O1; {compiler}");
        let comparison = built(&script, "x,n + 1", "x,one(n) * two(n + 1) + low[n] - 77");
        let root = expect(&comparison, &[Code], ".text › depth");
        assert_eq!(root.code.as_ref().unwrap().kind, CodeChangeKind::Instructions);
        assert_eq!(comparison.roots().count(), 1, "{}", listing(&comparison));
    }
}

#[test]
fn another_callee_or_variable_comes_out_among_shifted_addresses() {
    let longer = format!("/srv/{}/x", "other".repeat(20));
    for compiler in [X86, OBJECT, ARM, "gcc $FLAGS -no-pie -fno-pic p.c -o out"] {
        for (a, b, names) in [("one(n) + 1", "two(n) + 1", ("one", "two")), ("low[n]", "high[n]", ("low", "high"))] {
            println!("{compiler}: {a}");
            let script = format!("{PROGRAM}FLAGS=-O1; {compiler}");
            let comparison = built(&script, &format!("/srv/a/x,{a}"), &format!("{longer},{b}"));
            let shown = values(expect(&comparison, &[Path, Code], ".text › depth"));
            assert!(shown.0.contains(names.0) && shown.1.contains(names.1), "{compiler}: {shown:?}");
            assert_eq!(comparison.roots().count(), 2, "{}", listing(&comparison));
        }
    }
}

#[test]
fn a_call_to_another_import_is_a_change_of_code() {
    let script = "echo \"int $V(int); int f(int n) { return $V(n) + 1; }\" >p.c; gcc -O1 -c p.c -o out";
    for (a, b) in [("grow", "trim"), ("step1", "step2")] {
        let comparison = built(script, a, b);
        assert!(expect(&comparison, &[Code, Content], ".text › f").b.shown().ends_with(b));
    }
}

#[test]
fn a_stripped_program_still_shows_its_instructions() {
    let comparison = built(&format!("{PROGRAM}gcc -O1 -s p.c -o out"), "x,n + 1000", "x,n + 2000");
    assert!(expect(&comparison, &[Code], ".text").a.shown().contains("0x3e8"));
}

#[test]
fn names_are_demangled() {
    let script = "echo \"namespace q { int depth(int n) { return n + $V; } }\" >p.cpp; g++ -O1 -c p.cpp -o out";
    expect(&built(script, "1", "2"), &[Code], "q::depth(int)");
    let script = "echo \"pub fn depth(n: u32) -> u32 { n ^ $V }\" >q.rs; rustc --crate-type=lib --emit=obj q.rs -o out";
    assert!(listing(&built(script, "1", "2")).contains("› q::depth "));
}

#[test]
fn a_wasm_function_is_named() {
    let script = format!("{PROGRAM}clang -O0 -target wasm32 -nostdlib -Wl,--no-entry,--export-all p.c -o out");
    expect(&built(&script, "x,n + 1000", "x,n + 2000"), &[Code], "CODE › depth");
}

#[test]
fn a_time_compiled_into_code_is_a_timestamp() {
    expect(&built(&format!("{PROGRAM}gcc -O1 p.c -o out"), "x,1700000000", "x,1700000900"), &[Timestamp], "depth");
}
