//! Object files whose data or metadata differ, with everything that follows from it.

use samebits_model::difference::Cause::*;
use samebits_model::difference::impact_summary;

use crate::support::*;

/// A string that moves other strings, tables of pointers and the code that uses them.
const PROGRAM: &str = r#"cat >p.c <<END
const char about[] = "$V";
const char *const names[] = {"zero", "one", "two"};
int counter, table[4] = {1, 2, 3, 4};
__attribute__((noinline)) const char *pick(int n) {
    switch (n) { case 0: return about; case 1: counter++; case 2: counter *= 3; case 3: return "three"; case 4: counter--; case 5: table[1]++; }
    return names[n % 3];
}
int main(int n, char **v) { return pick(n)[table[n]]; }
END
"#;

const COMPILERS: &[&str] = &[
    "gcc -O2 p.c -o out",
    "gcc -O2 -no-pie -fno-pic p.c -o out",
    "gcc -O2 -s p.c -o out",
    "gcc -O2 -static p.c -o out",
    "gcc -O2 -shared -fPIC p.c -o out",
    "gcc -O2 -c p.c -o out",
    "gcc -O2 -c p.c; ar rcsD out p.o",
    "clang -O2 -fuse-ld=lld p.c -o out",
    "clang -O2 -target aarch64-linux-gnu -fuse-ld=lld -nostdlib -static -e main p.c -o out",
    "clang -O2 -target i386-linux-gnu -fno-pic -fuse-ld=lld -nostdlib -static -e main p.c -o out",
    "clang -O2 -target powerpc64-linux-gnu -c p.c -o out",
    "x86_64-w64-mingw32-gcc -O2 -Wl,--no-insert-timestamp p.c -o out.exe; mv out.exe out",
    "x86_64-w64-mingw32-gcc -O2 -c p.c -o out",
    "clang -O2 -target x86_64-apple-macos11 -c p.c -o out",
    "clang -O2 -target arm64-apple-macos11 -fuse-ld=lld -nostdlib p.c -o out",
];

#[test]
fn a_longer_string_is_the_only_root_whatever_it_shifts() {
    let longer = format!("built on birch{}", "-22".repeat(20));
    let wrong: Vec<_> = COMPILERS
        .iter()
        .map(|compiler| (compiler, built(&format!("{PROGRAM}{compiler}"), "built on alder", &longer)))
        .filter(|(_, comparison)| causes(comparison) != [Hostname] || !comparison.notes.is_empty())
        .map(|(compiler, comparison)| format!("{compiler}\n{}", listing(&comparison)))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn a_build_path_in_debug_information_leaves_the_code_identical() {
    let compilers = [
        "gcc -g -O1 p.c -o ../out",
        "gcc -gdwarf-4 -O1 p.c -o ../out",
        "gcc -g -gz -O1 p.c -o ../out",
        "gcc -g -O1 -c p.c -o ../out",
        "clang -g -O1 -c p.c -o ../out",
        "clang -g -O1 -fuse-ld=lld -Wl,-O2,--build-id p.c -o ../out",
        "clang -g -O1 -target wasm32 -nostdlib -Wl,--no-entry,--export-all p.c -o ../out",
        "clang -g -O1 -target arm64-apple-macos11 -c p.c -o ../out",
        "x86_64-w64-mingw32-gcc -g -O1 -Wl,--no-insert-timestamp p.c -o out.exe; mv out.exe ../out",
        "echo 'fn main() { println!(\"{:?}\", std::env::args()) }' >p.rs; rustc -g p.rs -o ../out",
    ];
    let wrong: Vec<_> = compilers
        .iter()
        .map(|compiler| {
            (compiler, built(&format!("mkdir $V; cd $V; V=x\n{PROGRAM}{compiler}"), "one", "another-place"))
        })
        .filter(|(_, comparison)| {
            causes(comparison) != [Path] || !impact_summary(&comparison.differences).contains("identical")
        })
        .map(|(compiler, comparison)| format!("{compiler}\n{}", listing(&comparison)))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn a_changed_literal_may_move_among_the_others_and_stop_sharing_its_type() {
    // "./one/a.c" is as long as "ten bytes".
    let sources = r#"mkdir $V
        echo 'int puts(const char *);
            void say(void) { puts(__FILE__); puts("ten bytes"); puts("a"); puts("second"); puts("a third one"); }' >$V/a.c
        echo 'void say(void); int main(void) { say(); say(); }' >main.c"#;
    // ThinLTO gives the literals names, and a recent clang describes their types.
    for compiler in ["clang -flto=thin -fuse-ld=lld", "clang-22"] {
        let script = format!("{sources}; {compiler} -O2 -g -fdebug-compilation-dir=. ./$V/a.c main.c -o out");
        for folder in ["a-third-place", "elsewhere"] {
            let comparison = built(&script, "one", folder);
            assert_eq!(causes(&comparison), [Path], "{compiler}\n{}", listing(&comparison));
        }
    }
}

#[test]
fn a_go_programs_path_moves_its_tables() {
    let script =
        "mkdir $V; cd $V; printf 'package main\\nfunc main() { println(1) }\\n' >m.go; go build -o ../out m.go";
    let comparison = built(script, "one", "another-place-that-is-a-good-deal-longer");
    expect(&comparison, &[Path], ".gopclntab");
    expect_derived(&comparison, BuildId, ".note.go.buildid");
}

#[test]
fn strings_are_found_in_their_symbols() {
    for (a, b, cause) in [
        ("tally (Dec 25 2026 13:01:12)", "tally (Jan  3 2028 02:40:00)", Timestamp),
        ("beacon (2026-12-25)", "beacon (2028-01-03)", Timestamp),
        ("x/0.3 (Linux 6.1.0-18-amd64)", "x/0.3 (Linux 2.6.78)", SystemInfo),
    ] {
        let comparison = built(&format!("{PROGRAM}gcc -O2 p.c -o out"), a, b);
        assert_eq!(values(expect(&comparison, &[cause], ".rodata › about")), (a, b));
        expect_derived(&comparison, BuildId, ".note.gnu.build-id");
    }
}

#[test]
fn a_literals_length_follows_the_literal() {
    let c = "echo \"#include <stdio.h>\nint main() { fputs(\\\"from $V\\\\n\\\", stderr); }\" >p.c; gcc -O2 p.c -o out";
    expect(&built(c, "/srv/one", "/srv/another/place"), &[Path], ".rodata");
    let rust = "echo 'fn main() { std::env::args().nth(1).unwrap(); }' >p.rs; rustc -O --remap-path-prefix=$PWD=$V $PWD/p.rs -o out";
    expect(&built(rust, "/home/ann/src", "/home/robert/other/src"), &[Path], ".rodata");
}

#[test]
fn a_path_among_other_constants_moves_no_code() {
    let source = r##"mkdir $V; echo '#include <iostream>
        #include <cassert>
        int main(int n, char **) { assert(n < 9); try { if (n) throw __FILE__; } catch (const char *e) { std::cout << e << " at " << 1.5 * n; } }' >$V/p.cpp"##;
    for compiler in ["g++ -O0", "clang++ -O2 -fuse-ld=lld"] {
        let script = format!("{source}\n{compiler} -g -fdebug-prefix-map=$PWD=. $PWD/$V/p.cpp -o out");
        expect(&built(&script, "one", "another-longer-place"), &[Path], ".rodata");
    }
}

#[test]
fn a_build_id_that_differs_alone_is_a_root() {
    let comparison = built(&format!("{PROGRAM}gcc -Wl,--build-id=uuid p.c -o out"), "x", "x");
    expect(&comparison, &[BuildId], "build id");
}

#[test]
fn a_stripped_program_follows_its_debug_file() {
    let script = format!(
        "mkdir $V; cd $V; V=x\n{PROGRAM}gcc -g p.c -o p; objcopy --only-keep-debug p p.debug
        objcopy -S --add-gnu-debuglink=p.debug p; tar --mtime=@0 -cf ../out p p.debug"
    );
    let comparison = built(&script, "one", "another");
    expect(&comparison, &[Path], "p.debug");
    expect_derived(&comparison, Checksum, ".gnu_debuglink");
}

#[test]
fn names_made_of_a_build_id_follow_from_it() {
    let script = format!(
        r#"mkdir $V; cd $V; V=x
        {PROGRAM}gcc -g -Wl,--build-id p.c -o p
        name=root/.build-id/$(readelf -n p | sed -n 's|.*Build ID: \(..\)|\1/|p').debug
        mkdir -p "${{name%/*}}"; objcopy --only-keep-debug p "$name"; objcopy -S --add-gnu-debuglink="$name" p root/p
        md5sum root/p "$name" >root/sums; tar --mtime=@0 --sort=name -cf ../out root"#
    );
    let comparison = built(&script, "one", "another");
    expect(&comparison, &[Path], ".debug");
    expect_derived(&comparison, BuildId, ".gnu_debuglink");
    expect_derived(&comparison, BuildId, "sums");
}

#[test]
fn link_order_is_one_reordering() {
    let script = r##"for n in add sub mul; do
            echo "#include <stdio.h>
            int ${n}_calls; int $n(int a) { ${n}_calls++; $([ $n = sub ] && echo 'putchar(a); a *= a;') puts(\"in $n\"); return a + 1; }" >$n.c
        done
        echo 'int add(int), sub(int), mul(int); int (*ops[])(int) = {add, sub, mul}; int main(int n) { return ops[n](n) + mul(2); }' >m.c"##;
    for linker in ["bfd", "lld", "bfd -g -ffile-prefix-map=$PWD=."] {
        let comparison = built(
            &format!("{script}\ngcc -O1 -fuse-ld={linker} m.c $V -o out"),
            "add.c sub.c mul.c",
            "mul.c add.c sub.c",
        );
        expect(&comparison, &[Ordering], ".text");
    }
}

#[test]
fn a_reordered_table_is_ordering() {
    for (table, place) in [("const char t[][8]", ".rodata › t"), ("const char *t[]", "out")] {
        let script =
            format!("echo \"{table} = {{$V}}; int main(int n) {{ return t[n][0]; }}\" >p.c; gcc -O1 p.c -o out");
        expect(&built(&script, r#""inch","mile","yards""#, r#""yards","inch","mile""#), &[Ordering], place);
    }
}

#[test]
fn a_temporary_source_name_is_found_among_the_symbols() {
    for compiler in ["gcc", "clang -g -ffile-prefix-map=$PWD=.", "x86_64-w64-mingw32-gcc -c"] {
        let script = format!("echo 'int main() {{}}' >$V; {compiler} $V -o out");
        expect(&built(&script, "unit-aB3xQz.c", "unit-Zk9pLm.c"), &[TempName], "out");
    }
}

#[test]
fn llvm_suffixes_follow_a_root_and_are_one_alone() {
    let script = r#"echo "int f() __asm__(\"f.llvm.${V#*,}\"); int f() { return 1; } char p[] = \"${V%,*}\";" >p.c; gcc -c p.c -o out"#;
    let comparison = built(script, "/srv/a/x,123456789", "/srv/b/x,9876543210");
    expect(&comparison, &[Path], ".data › p");
    expect_derived(&comparison, Checksum, ".strtab");
    expect(&built(script, "x,123456789", "x,9876543210"), &[Checksum], ".strtab");
}

#[test]
fn a_pe_file_holds_its_link_time_twice() {
    let script = "echo '__declspec(dllexport) int f() { return 1; }' >p.c
        SOURCE_DATE_EPOCH=$V x86_64-w64-mingw32-gcc -shared -Wl,--image-base=0x10000000 p.c -o p.dll; mv p.dll out";
    let comparison = built(script, "1700000000", "1800000000");
    expect(&comparison, &[Timestamp], "TimeDateStamp");
    expect_derived(&comparison, Checksum, "CheckSum");
}

#[test]
fn a_fat_file_is_opened_by_architecture() {
    let script = format!(
        "{PROGRAM}for a in x86_64 arm64; do clang -O2 -target $a-apple-macos11 -c p.c -o $a; done
        $(llvm-config --bindir)/llvm-lipo -create x86_64 arm64 -output out"
    );
    expect(&built(&script, "/srv/a/x", "/srv/other/x"), &[Path], "arm64 › __TEXT,__const › _about");
}

#[test]
fn bytes_after_an_elf_file_are_a_difference() {
    let program = build(&format!("{PROGRAM}gcc p.c -o out"), "x");
    expect(&diff(&program, &[&program[..], b"extra"].concat()), &[Content], "trailing bytes");
}

#[test]
fn a_class_shows_constants_and_methods() {
    let script = r#"echo "class A { String s = \"${V%,*}\"; int f(int x) { return x + ${V#*,}; } }" >A.java; javac A.java; mv A.class out"#;
    let classes = ["/srv/a/x,1", "/srv/other/x,1", "/srv/a/x,2"].map(|variant| build(script, variant));
    expect(&diff(&classes[0], &classes[1]), &[Path], "constant pool");
    expect(&diff(&classes[0], &classes[2]), &[Code], "methods › f(I)I");
}

#[test]
fn a_pyc_shows_its_path_time_and_functions() {
    let script = r#"IFS=, read -r path time op <<<"$V"; echo "def f(a, b): return a $op b" >m.py; touch -d @$time m.py
        python3 -c "import py_compile; py_compile.compile('m.py', 'out', '$path/m.py')""#;
    let a = build(script, "/srv/a,1700000000,+");
    expect(&diff(&a, &build(script, "/srv/other/place,1800000000,+")), &[Timestamp, Path], "module");
    expect(&compare(&[file("m", &a)], &[file("m", &build(script, "/srv/a,1700000000,-"))], &[]), &[Code], "module › f");
}
