use std::io::{Seek, Write};
use std::process::Command;

use samebits_analysis::{Content, File, Listing};
use samebits_model::difference::{Cause, Comparison, Difference};
use samebits_model::factor::{Clue, Factor};
use samebits_model::section::{Section, breadcrumb};

/// Runs a script in an empty folder, with `$V` set to `variant`, and reads the file `out`.
pub fn build(script: &str, variant: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-euc", &format!("umask 022\n{script}")]).current_dir(&folder);
    shell.env("V", variant).env("TZ", "UTC").env("LC_ALL", "C.UTF-8").env_remove("SOURCE_DATE_EPOCH");
    let output = shell.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert_ne!(output.status.code(), Some(127), "a tool is missing; docs/differences.md lists the packages:\n{errors}");
    assert!(output.status.success(), "the sample did not build:\n{script}\n{errors}");
    std::fs::read(folder.path().join("out")).unwrap()
}

/// Builds a script twice and compares the two results.
pub fn built(script: &str, a: &str, b: &str) -> Comparison {
    diff(&build(script, a), &build(script, b))
}

pub fn diff(a: &[u8], b: &[u8]) -> Comparison {
    let comparison = compare(&[file("out", a)], &[file("out", b)], &[]);
    assert!(!comparison.notes.iter().any(|note| note.contains("a bug in samebits")), "the comparison panicked");
    comparison
}

pub fn compare(a: &[File], b: &[File], clues: &[Clue]) -> Comparison {
    samebits_analysis::compare(a, b, clues, &disassemble)
}

pub fn outline(bytes: &[u8]) -> Vec<Section> {
    samebits_analysis::outline(bytes, &disassemble)
}

/// Stands in for the process that loads libLLVM, which the command's own tests cover.
pub fn disassemble(bitcode: &[u8]) -> Result<Listing, String> {
    let text = pipe("llvm-dis-22", &[], bitcode)?;
    Ok(Listing { text, printed_by: "LLVM 22".to_owned() })
}

pub fn pipe(program: &str, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>, String> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input).and_then(|()| file.rewind()).unwrap();
    let output = Command::new(program).args(arguments).stdin(file).output();
    let output = output.unwrap_or_else(|_| panic!("{program} is missing; docs/llvm.md lists the packages"));
    if output.status.success() { Ok(output.stdout) } else { Err(String::from_utf8_lossy(&output.stderr).into_owned()) }
}

pub fn file<'a>(path: &'a str, bytes: &'a [u8]) -> File<'a> {
    File { path, content: Content::Regular { bytes, executable: false } }
}

pub fn clue(factor: Factor, a: &str, b: &str) -> Clue {
    Clue { factor, a: a.into(), b: b.into() }
}

pub fn causes(comparison: &Comparison) -> Vec<Cause> {
    let mut causes: Vec<_> = comparison.roots().map(|root| root.cause).collect();
    causes.sort();
    causes.dedup();
    causes
}

/// Asserts that the roots have exactly these causes and that one lies at `place`, and gives that one.
#[track_caller]
pub fn expect<'a>(comparison: &'a Comparison, expected: &[Cause], place: &str) -> &'a Difference {
    let found = comparison.roots().find(|root| breadcrumb(&root.location).contains(place));
    let is_right = causes(comparison) == expected && comparison.notes.is_empty();
    found
        .filter(|_| is_right)
        .unwrap_or_else(|| panic!("expected {expected:?} at {place}, got:\n{}", listing(comparison)))
}

#[track_caller]
pub fn expect_derived(comparison: &Comparison, cause: Cause, place: &str) {
    let is_it =
        |found: &Difference| !found.is_root() && found.cause == cause && breadcrumb(&found.location).contains(place);
    assert!(comparison.differences.iter().any(is_it), "no derived {cause} at {place} in:\n{}", listing(comparison));
}

pub fn values(difference: &Difference) -> (&str, &str) {
    (difference.a.shown(), difference.b.shown())
}

pub fn listing(comparison: &Comparison) -> String {
    let line = |found: &Difference| {
        let place = breadcrumb(&found.location);
        format!(
            "{} {} ×{} {place} @{} {:?} {}",
            found.role,
            found.cause,
            found.count,
            found.a.offset,
            values(found),
            found.summary
        )
    };
    comparison.differences.iter().map(line).chain(comparison.notes.clone()).collect::<Vec<_>>().join("\n")
}

pub fn assemble(text: &str) -> Vec<u8> {
    pipe("llvm-as-22", &[], text.as_bytes()).unwrap()
}
