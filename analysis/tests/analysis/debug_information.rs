//! One change to a program with debug information gives one kind of root.

use samebits_model::difference::Cause::{Code, Content, Ordering, Path, TempName};
use samebits_model::difference::impact_summary;

use crate::support::*;

/// Literals, a jump table and exception tables, in two units.
const SOURCES: &str = r#"
cat >first.cc <<'END'
#include <cassert>
#include <cstdio>
int second(int);
int main(int count, char **) { assert(count < 9); try { return second(count); } catch (int) { return puts("caught"); } }
END
cat >second.cc <<END
#include <cassert>
#include <cstdio>
int second(int kind) {
    assert(kind);
    try {
        switch (kind) { case 1: puts("one"); case 2: puts("two"); case 3: putchar(3); case 4: puts("four"); case 5: throw 'a'; }
    } catch (char) { return ${LIMIT:-1000}; }
    return 0;
}
END
"#;

fn program(compiler: &str, folder: &str, order: &str, limit: u32) -> Vec<u8> {
    let build = format!(
        r#"{compiler} -O2 -g -fdebug-prefix-map=$PWD=/{folder} -fmacro-prefix-map=$PWD=/{folder} -c "$PWD"/*.cc"#
    );
    build_with_source(&format!("{build}; {compiler} -O2 -g -ffile-prefix-map=$PWD=/{folder} {order} -o out"), limit)
}

fn build_with_source(commands: &str, limit: u32) -> Vec<u8> {
    build(&format!("LIMIT={limit}\n{SOURCES}{commands}"), "")
}

#[test]
fn a_path_an_order_and_a_constant_each_give_their_own_cause() {
    for compiler in ["g++", "clang++ -gdwarf-4", "clang++ -gsplit-dwarf"] {
        let base = program(compiler, "a", "first.o second.o", 1000);
        expect(&diff(&base, &program(compiler, "a-much-longer-name", "first.o second.o", 1000)), &[Path], "DW_AT_");
        let relinked = diff(&base, &program(compiler, "a", "second.o first.o", 1000));
        expect(&relinked, &[Ordering], ".text");
        assert_eq!(relinked.roots().count(), 1, "{}", listing(&relinked));
        expect(&diff(&base, &program(compiler, "a", "first.o second.o", 2000)), &[Code], "second");
    }
}

#[test]
fn statics_of_one_name_vtables_and_constructors_follow_their_units_into_another_order() {
    let script = r#"for unit in a b c; do
        echo "int start(const char *); static int state = start(\"$unit\"); struct T$unit { virtual int f(); }; int T$unit::f() { return state; }" >$unit.cc
    done
    g++ -O1 -g -ffile-prefix-map=$PWD=. -fPIC -c ?.cc; g++ -shared $V -o out"#;
    let comparison = built(script, "a.o b.o c.o", "c.o a.o b.o");
    assert!(comparison.roots().all(|root| root.cause == Ordering), "{}", listing(&comparison));
}

#[test]
fn a_temporary_name_in_two_string_tables_keeps_its_sections() {
    let script = r#"echo "int main() {}" >unit-$V.c; clang -g -ffile-prefix-map=$PWD=. unit-$V.c -o out"#;
    expect(&built(script, "41oK18", "x9Qr2Z"), &[TempName], ".debug_str");
}

#[test]
fn a_change_in_debug_information_alone_is_named_by_its_attribute() {
    let script = r#"echo "enum { LIMIT = $V } limit;" | gcc -g -fdebug-prefix-map=$PWD=. -xc -c - -o out"#;
    let comparison = built(script, "1700000000", "1700000060");
    assert_eq!(values(expect(&comparison, &[Content], "DW_AT_const_value of LIMIT")), ("1700000000", "1700000060"));
}

#[test]
fn what_is_not_decoded_is_never_called_metadata() {
    let lto =
        r#"echo "int f(void) { return $V; }" >f.c; PWD=/proc/self/cwd gcc -O2 -flto -frandom-seed=1 -c f.c -o out"#;
    let rlib =
        r#"echo "pub fn f() -> u32 { $V }" >f.rs; rustc -O --crate-type rlib --remap-path-prefix $PWD=. f.rs -o out"#;
    for script in [lto, rlib] {
        let summary = impact_summary(&built(script, "1000", "2000").differences);
        assert!(summary.contains("may hold code"), "{summary}");
    }
    let unseeded =
        built(r#"mkdir $V; cd $V; echo "int f(void) { return 1; }" >f.c; gcc -O2 -flto -c f.c -o ../out"#, "a", "bb");
    expect(&unseeded, &[Path, TempName], ".gnu.lto_");
}

#[test]
fn two_versions_of_a_program_get_a_summary() {
    let script = r#"seq 400 | sed "s/.*/int f&(int x) { return $V; }/" | gcc -shared -xc - -o out"#;
    let comparison = built(script, "x", "x * x + x");
    assert!(expect(&comparison, &[Code], "out").summary.contains("other versions"));
    assert_eq!(comparison.roots().count(), 1);
}
