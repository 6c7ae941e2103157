//! What each level of hash sees, and what it does not.

use samebits_analysis::{hashes, no_disassembler};
use samebits_model::section::{Hashing, Level, Section, breadcrumb};

use crate::ir::{MODULE, PHI_ORDER, edited};
use crate::support::*;

fn changed(a: &[Section], b: &[Section]) -> Vec<String> {
    let is_kept = |ours: &Section| b.iter().any(|it| (&it.location, it.sha256) == (&ours.location, ours.sha256));
    a.iter().filter(|section| !is_kept(section)).map(|section| breadcrumb(&section.location)).collect()
}

fn sees(hashing: Hashing, edit: (&str, &str), place: &str) -> bool {
    let [a, b] = [MODULE, &edited(&[edit])].map(|text| hashes(text.as_bytes(), hashing, &no_disassembler).sections);
    assert!(a.iter().any(|section| breadcrumb(&section.location) == place), "nothing is at {place}");
    changed(&a, &b).iter().any(|found| found == place)
}

#[test]
fn each_level_sees_more_than_the_one_before() {
    for (edit, expected) in [
        (("add i32", "sub i32"), [true, true, true]),
        (("i64 3)\n  br label %done", "i64 3)\n  br label %high"), [true, true, true]),
        (("add i32", "add future_flag i32"), [false, true, true]),
        (("%old, 40", "%old, 41"), [false, true, true]),
        (("i32 100}", "i32 99}"), [false, true, true]),
        (("c\"low", "c\"owl"), [false, true, true]),
        (("!noalias !5", "!noalias !6"), [false, true, true]),
        (("%sum", "%total"), [false, false, true]),
        (("@.str.1", "@.str.9"), [false, false, true]),
        (PHI_ORDER, [false, false, true]),
    ] {
        for place in ["IR", "IR › gauge"] {
            let levels = [Level::Shape, Level::Meaning, Level::Exact];
            let seen = levels.map(|level| sees(Hashing { level, ..Hashing::default() }, edit, place));
            assert_eq!(seen, expected, "{edit:?} at {place}");
        }
    }
}

#[test]
fn a_change_shows_in_its_own_block_alone() {
    let sees_at = |place| sees(Hashing::default(), ("i64 3)", "i64 2)"), place);
    assert_eq!(["IR › gauge › low", "IR › gauge › high", "IR › digits"].map(sees_at), [true, false, false]);
}

#[test]
fn constants_and_callees_can_be_left_out() {
    let edits = [("%old, 40", "%old, 41"), ("call i32 @log2", "call i32 @log10"), ("%p, align 4", "%p, align 2")];
    let seen = |hashing| edits.map(|edit| sees(hashing, edit, "IR"));
    assert_eq!(seen(Hashing { ignores_constants: true, ..Hashing::default() }), [false, true, true]);
    assert_eq!(seen(Hashing { ignores_callees: true, ..Hashing::default() }), [true, false, true]);
}

#[test]
fn debug_information_does_not_change_a_functions_meaning() {
    let script = "echo 'int g(int); int f(int n) { int s = 0; while (n--) s += g(n); return s; }' > a.c
        clang -O1 $V -emit-llvm -c a.c -o out";
    let at = |level| {
        let hashing = Hashing { level, ..Hashing::default() };
        let [a, b] = ["-g0", "-g"].map(|option| hashes(&build(script, option), hashing, &disassemble).sections);
        changed(&a, &b).contains(&"IR by LLVM 22 › f".to_owned())
    };
    assert_eq!([Level::Meaning, Level::Exact].map(at), [false, true]);
}

#[test]
fn an_outline_goes_down_to_the_function_that_changed() {
    let [a, b] = [MODULE, &edited(&[(", !range !1", "")])].map(assemble);
    assert_eq!(changed(&outline(&a), &outline(&b)), ["", "IR by LLVM 22 › gauge"]);
    let by_records = |text| samebits_analysis::outline(&assemble(text), &no_disassembler);
    assert_eq!(changed(&by_records(MODULE), &by_records(&edited(&[("add i32", "sub i32")]))), ["", "records › gauge"]);
}

#[test]
fn a_modules_meaning_ignores_the_flags_of_debug_information_and_the_order_of_attributes() {
    let meaning = |attributes: &str, flags: &str| {
        let text = format!(
            "declare void @f() #0\nattributes #0 = {{ {attributes} }}\n!llvm.module.flags = !{{{flags}}}\n\
             !0 = !{{i32 1, !\"wchar_size\", i32 4}}\n!1 = !{{i32 7, !\"Dwarf Version\", i32 5}}\n"
        );
        let sections = hashes(text.as_bytes(), Hashing::default(), &no_disassembler).sections;
        sections.into_iter().find(|section| breadcrumb(&section.location) == "IR").unwrap().sha256
    };
    let plain = meaning(r#"nounwind memory(read) "a"="x" "b"="y""#, "!0");
    assert_eq!(plain, meaning(r#""b"="y" memory(read) "a"="x" nounwind"#, "!1, !0"));
    assert_ne!(plain, meaning(r#"nounwind memory(read) "a"="y" "b"="x""#, "!0"));
    assert_ne!(plain, meaning(r#"nounwind memory(read) "a"="x" "b"="y""#, "!1"));
}
