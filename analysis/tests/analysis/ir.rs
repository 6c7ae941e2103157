//! LLVM IR as text and as bitcode, alone and inside other files.

use samebits_analysis::no_disassembler;
use samebits_model::difference::Cause::*;
use samebits_model::difference::{Cause, CodeChangeKind, Comparison, Difference};

use crate::support::*;

pub const MODULE: &str = r#"source_filename = "gauge.c"

%pair = type { i32, i64 }

@.str = private unnamed_addr constant [4 x i8] c"low\00"
@.str.1 = private unnamed_addr constant [5 x i8] c"high\00"
@level = global i32 1

declare void @show(ptr, i64)
declare i32 @log2(i32)
declare i32 @log10(i32)

define i32 @gauge(i32 %n, ptr %p) #0 {
entry:
  %slot = getelementptr %pair, ptr %p, i64 0, i32 1
  %old = load i32, ptr %slot, align 4, !range !1, !alias.scope !5
  %sum = add i32 %old, 40
  store i32 %sum, ptr %p, align 4, !noalias !5
  switch i32 %n, label %done [
    i32 1, label %low
    i32 2, label %high
  ]
low:
  call void @show(ptr @.str, i64 3)
  br label %done
high:
  call void @show(ptr @.str.1, i64 4)
  br label %done
done:
  %pick = phi i32 [ %sum, %low ], [ %old, %high ], [ %n, %entry ]
  ret i32 %pick
}

define i32 @digits(i32 %n) {
  %count = call i32 @log2(i32 %n)
  ret i32 %count
}

attributes #0 = { nounwind }

!llvm.ident = !{!0}
!0 = !{!"clang version 14.0.6"}
!1 = !{i32 0, i32 100}
!2 = distinct !{!2}
!3 = distinct !{!3, !2}
!4 = distinct !{!4, !2}
!5 = !{!3}
!6 = !{!4}
"#;

pub const PHI_ORDER: (&str, &str) = ("[ %sum, %low ], [ %old, %high ]", "[ %old, %high ], [ %sum, %low ]");

pub fn edited(edits: &[(&str, &str)]) -> String {
    edits.iter().fold(MODULE.to_owned(), |text, (old, new)| {
        assert!(text.contains(old), "the sample lacks {old}");
        text.replace(old, new)
    })
}

/// Checks both forms, and gives the root of the bitcode.
#[track_caller]
fn expect_edit(edits: &[(&str, &str)], cause: Cause, place: &str) -> Difference {
    let changed = edited(edits);
    expect(&diff(MODULE.as_bytes(), changed.as_bytes()), &[cause], place);
    expect(&diff(&assemble(MODULE), &assemble(&changed)), &[cause], place).clone()
}

fn by_records(a: &[u8], b: &[u8]) -> Comparison {
    let mut comparison = samebits_analysis::compare(&[file("out", a)], &[file("out", b)], &[], &no_disassembler);
    assert!(comparison.notes.pop().unwrap().contains("no libLLVM was found; with its text"));
    comparison
}

#[test]
fn changed_operands_are_listed_by_instruction_and_index() {
    let root = expect_edit(&[("%old, 40", "%old, 41"), ("ret i32 %pick", "ret i32 %n")], Code, "gauge › entry");
    let code = root.code.unwrap();
    let operands: Vec<_> = code.operands.iter().map(|it| (it.instruction, it.operand, &*it.a, &*it.b)).collect();
    assert_eq!((code.kind, operands), (CodeChangeKind::Operands, vec![(2, 1, "40", "41"), (10, 0, "%pick", "%n")]));
}

#[test]
fn a_changed_instruction_is_named_before_the_attribute_that_was_inferred_from_it() {
    let inferred = ("define i32 @gauge", "define range(i32 0, 141) i32 @gauge");
    assert_eq!(expect_edit(&[inferred], Code, "gauge").summary, "Its signature or attributes differ.");
    expect_edit(&[inferred, ("%old, 40", "%old, 41")], Code, "gauge › entry");
}

#[test]
fn a_new_instruction_leaves_those_after_it_equal() {
    let root = expect_edit(&[("  %sum = add", "  %spare = mul i32 %n, %n\n  %sum = add")], Code, "gauge › entry");
    let rows = root.code.unwrap().rows;
    let differing: Vec<_> = rows.iter().filter(|row| row.differs).map(|row| (&row.a, &row.b)).collect();
    assert!(matches!(differing[..], [(None, Some(new))] if new.text == "%spare = mul i32 %n, %n"), "{rows:?}");
}

#[test]
fn a_change_behind_a_name_is_code_and_is_shown() {
    for edit in [("i32 100}", "i32 99}"), ("{ nounwind }", "{ cold }"), ("{ i32, i64 }", "{ i8, i64 }")] {
        let rows = expect_edit(&[edit], Code, "gauge").code.unwrap().rows;
        assert!(rows.iter().any(|row| row.differs && row.b.as_ref().unwrap().text.contains(edit.1)), "{rows:?}");
    }
}

#[test]
fn look_alikes_of_harmless_changes_are_code() {
    expect_edit(&[(PHI_ORDER.0, "[ %old, %low ], [ %sum, %high ]")], Code, "gauge › done");
    expect_edit(&[("1, label %low", "2, label %low"), ("2, label %high", "1, label %high")], Code, "gauge › entry");
    expect_edit(&[("call i32 @log2", "call i32 @log10")], Code, "digits");
    expect_edit(&[("@log2", "@log3")], Code, "digits");
    expect_edit(&[("!noalias !5", "!noalias !6")], Code, "gauge");
    expect_edit(&[("c\"low", "c\"owl")], Code, ".str");
    expect_edit(&[("(ptr @.str,", "(ptr @.str.1,")], Code, "gauge › low");
    expect_edit(&[("global i32 1", "global i32 2")], Code, "level");
}

#[test]
fn orders_that_mean_nothing_are_ordering() {
    expect_edit(&[PHI_ORDER], Ordering, "gauge › done");
    let cases = ("1, label %low\n    i32 2, label %high", "2, label %high\n    i32 1, label %low");
    expect_edit(&[cases], Ordering, "gauge");
    let digits = &MODULE[MODULE.find("define i32 @digits").unwrap()..MODULE.find("attributes").unwrap()];
    expect_edit(&[(digits, ""), ("define i32 @gauge", &format!("{digits}define i32 @gauge"))], Ordering, "order");
    let literals = [
        ("[4 x i8] c\"low", "LOW"),
        ("[5 x i8] c\"high", "[4 x i8] c\"low"),
        ("LOW", "[5 x i8] c\"high"),
        ("@.str, i64 3", "@.str.1, i64 3"),
        ("@.str.1, i64 4", "@.str, i64 4"),
    ];
    expect_edit(&literals, Ordering, "order");
}

#[test]
fn use_list_order_is_found_though_the_text_hides_it() {
    let changed = edited(&[("  ret i32 %pick\n", "  ret i32 %pick\n  uselistorder i32 %sum, { 1, 0 }\n")]);
    let [a, b] = [MODULE, &changed].map(assemble);
    for found in [diff(MODULE.as_bytes(), changed.as_bytes()), diff(&a, &b), by_records(&a, &b)] {
        assert!(expect(&found, &[Ordering], "gauge").summary.contains("uses of a value"));
    }
    expect(&diff(&a, &assemble(&changed.replace("gauge.c", "/srv/gauge.c"))), &[Path, Ordering], "gauge");
}

#[test]
fn names_are_naming_unless_they_are_addresses() {
    expect_edit(&[("%pair", "%pair.7")], Naming, "type");
    expect_edit(&[("@.str.1", "@anon.4")], Naming, ".str.1");
    let [a, b] = ["bb0x55d0c1a3f2c0", "bb0x5612e87712c0"]
        .map(|label| edited(&[("%high", &format!("%{label}")), ("high:", &format!("{label}:"))]));
    expect(&diff(a.as_bytes(), b.as_bytes()), &[Address], "gauge");
    expect(&diff(&assemble(&a), &assemble(&b)), &[Address], "gauge");
    expect(&by_records(&assemble(&a), &assemble(&b)), &[Address], "gauge");
}

#[test]
fn the_producer_is_the_toolchain_version() {
    expect_edit(&[("14.0.6", "15.0.7")], ToolchainVersion, "!llvm.ident");
    let found = built("echo 'define i32 @f() { ret i32 1 }' | llvm-as-$V > out", "14", "22");
    assert!(values(expect(&found, &[ToolchainVersion], "producer")).1.starts_with("LLVM22"));
}

#[test]
fn a_comment_is_reported_beside_another_root() {
    let [a, b] = [("2024-05-01", "%sum"), ("2025-06-02", "%total")]
        .map(|(date, name)| format!("; made on {date}\n{}", edited(&[("%sum", name)])));
    expect(&diff(a.as_bytes(), b.as_bytes()), &[Timestamp, Naming], "gauge");
}

#[test]
fn a_temporary_source_is_found_wherever_bitcode_lies() {
    let source = "echo 'int f(int n) { return n * 3; }' > $V.c; echo 'int g(void) { return 1; }' > g.c";
    for (making, place) in [
        ("clang -O2 -emit-llvm -S $V.c -o out", "out › source_filename"),
        ("clang -O2 -flto -c $V.c -o out", "out › source_filename"),
        ("clang -O2 -flto=thin -c $V.c -o out", "out › source_filename"),
        ("clang -O2 --target=arm64-apple-macos -emit-llvm -c $V.c -o out", "out › source_filename"),
        ("clang -O2 -flto -c $V.c -o f.o; llvm-ar-22 rcsD out f.o", "f.o › source_filename"),
        ("clang -O2 -fembed-bitcode -c $V.c -o out", ".llvmbc › source_filename"),
        ("clang -O2 -fembed-bitcode -c $V.c g.c; ld -r g.o $V.o -o out", ".llvmbc › module 2 › source_filename"),
        ("clang -emit-llvm -c $V.c g.c; llvm-cat-22 -b g.bc $V.bc -o out", "module 2 › source_filename"),
        ("clang -emit-llvm -c $V.c; clang -c g.c; objcopy --add-section .llvm.lto=$V.bc g.o out", ".llvm.lto › source"),
    ] {
        expect(&built(&format!("{source}; {making}"), "unit-x7Kq2ZpA", "unit-9fRtB0wL"), &[TempName], place);
    }
}

#[test]
fn a_thin_lto_hash_follows_the_code() {
    let found = built("echo \"int f(int n) { return n + $V; }\" > a.c; clang -O2 -flto=thin -c a.c -o out", "5", "6");
    expect(&found, &[Code], "f › entry");
    expect_derived(&found, Checksum, "module hash");
}

#[test]
fn a_debug_folder_is_a_path_and_changed_code_has_its_line() {
    let script = "printf 'int f(int n) {\\n return n + %s;\\n}' ${V#*,} > a.c
        clang -O1 -gdwarf-4 -fdebug-compilation-dir=${V%,*} -emit-llvm -c a.c -o out";
    let [a, b, c] = ["/srv/one,5", "/srv/another,5", "/srv/one,6"].map(|variant| build(script, variant));
    assert_eq!(values(expect(&diff(&a, &b), &[Path], "!DIFile")), ("/srv/one", "/srv/another"));
    expect(&by_records(&a, &b), &[Path], "METADATA_BLOCK");
    let found = diff(&a, &c);
    let code = found.roots().find_map(|root| root.code.as_ref()).unwrap();
    assert_eq!(code.source.as_deref(), Some("a.c:2"));
}

#[test]
fn the_length_of_a_path_in_rusts_bitcode_follows_from_the_path() {
    let script = r#"echo '#[no_mangle] pub fn at(all: &[u8]) -> &str { if all[9] > 0 { panic!() } file!() }' > a.rs
        rustc -O --crate-type lib -Clinker-plugin-lto --remap-path-prefix $PWD=$V --emit obj $PWD/a.rs -o a.o
        llvm-ar-22 rcD out a.o"#;
    let found = built(script, "/srv/one", "/srv/another");
    assert!(!causes(&found).contains(&Code) && causes(&found).contains(&Path), "{}", listing(&found));
    expect_derived(&found, Size, "at");
}

#[test]
fn without_a_printer_the_records_still_name_the_function() {
    let compare = |edit| by_records(&assemble(MODULE), &assemble(&edited(&[edit])));
    assert!(values(expect(&compare(PHI_ORDER), &[Ordering], "gauge")).0.starts_with("<INST_PHI "));
    assert!(values(expect(&compare(("add i32", "sub i32")), &[Content], "gauge")).0.starts_with("<INST_BINOP "));
    expect(&compare(("%count", "%total")), &[Naming], "digits");
    expect(&compare(("gauge.c", "/srv/gauge.c")), &[Path], "source_filename");
}

#[test]
fn damaged_ir_is_never_identical() {
    for whole in [assemble(MODULE), MODULE.into()] {
        for at in (0..whole.len()).step_by(7) {
            let mut flipped = whole.clone();
            flipped[at] ^= 1 << (at % 8);
            for other in [&flipped, &whole[..at]] {
                let found =
                    samebits_analysis::compare(&[file("a", &whole)], &[file("a", other)], &[], &no_disassembler);
                assert!(found.roots().next().is_some(), "byte {at}");
                assert!(!found.notes.iter().any(|note| note.contains("a bug in samebits")), "byte {at}");
            }
        }
    }
}

#[test]
fn other_languages_are_not_taken_for_ir() {
    for text in ["define build\n\tcc -o $@ $(X) N\nendef\n", "@count = N\n", "declare -a list=(N)\n", "%h = (N);\n"] {
        expect(&diff(text.as_bytes(), text.replace('N', "M").as_bytes()), &[Content], "out");
        assert_eq!(samebits_analysis::hashes(text.as_bytes(), Default::default(), &no_disassembler).sections.len(), 1);
    }
}

#[test]
fn swapped_calls_and_libraries_are_not_mere_ordering() {
    let calls = |x, y| {
        format!(
            "declare void @{x}()\ndeclare void @{y}()\ndefine void @f() {{\ncall void @{x}()\ncall void @{y}()\nret void\n}}"
        )
    };
    assert!(
        !causes(&by_records(&assemble(&calls("open", "shut")), &assemble(&calls("shut", "open")))).contains(&Ordering)
    );

    let libraries = |order| format!("!llvm.linker.options = !{{{order}}}\n!0 = !{{!\"-la\"}}\n!1 = !{{!\"-lb\"}}\n");
    assert_eq!(causes(&diff(libraries("!0, !1").as_bytes(), libraries("!1, !0").as_bytes())), [Code]);
}

#[test]
fn a_block_address_means_its_block_whatever_that_is_called() {
    let module = |first: &str, second: &str, taken: &str| {
        format!(
            "define i32 @jump(ptr %to) {{\nentry:\n  indirectbr ptr %to, [label %{first}, label %{second}]\n\
             {first}:\n  ret i32 1\n{second}:\n  ret i32 2\n}}\n\
             define ptr @target() {{\n  ret ptr blockaddress(@jump, %{taken})\n}}\n"
        )
    };
    let original = module("one", "two", "one");
    for (changed, causes, place) in
        [(module("two", "one", "one"), &[Naming, Code][..], "target"), (module("two", "one", "two"), &[Naming], "jump")]
    {
        expect(&diff(original.as_bytes(), changed.as_bytes()), causes, place);
        expect(&diff(&assemble(&original), &assemble(&changed)), causes, place);
    }
}

#[test]
fn renumbered_metadata_hides_no_change_and_is_none_itself() {
    let renumbering = [("!1", "!71"), ("!5", "!75"), ("#0", "#3"), ("%count", "%total")];
    let compare = |edit: &[(&str, &str)]| diff(MODULE.as_bytes(), edited(&[&renumbering, edit].concat()).as_bytes());
    let found = compare(&[]);
    expect(&found, &[Naming], "digits");
    assert_eq!(found.differences.len(), 1, "{}", listing(&found));
    for edit in [("i32 100}", "i32 99}"), ("{ nounwind }", "{ cold }"), ("!noalias !75", "!noalias !6")] {
        expect(&compare(&[edit]), &[Naming, Code], "gauge");
    }
    let assembly = |text| {
        format!("define void @f() {{\n  call void asm \"{text}\", \"\"()\n  ret void\n}}\n!0 = !{{}}\n!1 = !{{}}\n")
    };
    expect(&diff(assembly("nop !0").as_bytes(), assembly("nop !1").as_bytes()), &[Code], "f");
}

#[test]
fn ir_is_recognised_whatever_it_begins_with() {
    for start in
        ["module asm \"nop\"", "!0 = !{}", "attributes #0 = { nounwind }", "source_filename = \"a\"\n\x0c\n!0 = !{}"]
    {
        let module = |value| format!("{start}\ndefine i32 @answer() {{\n  ret i32 {value}\n}}\n");
        expect(&diff(module(1).as_bytes(), module(2).as_bytes()), &[Code], "answer");
    }
}
