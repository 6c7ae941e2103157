//! Damaged and oversized input gives a partial report that says so.

use std::time::Duration;

use samebits_analysis::{Limits, compare_within};
use samebits_model::difference::Cause::{Content, Timestamp};
use samebits_model::difference::Comparison;

use crate::support::*;

const NESTED: &str = "{ seq 50000; echo $V; } | gzip -n | xz | zstd >out";

fn within(limits: Limits) -> Comparison {
    let [a, b] = ["10:00:00", "11:00:00"].map(|time| build(NESTED, time));
    compare_within(&[file("out", &a)], &[file("out", &b)], &[], limits, &samebits_analysis::no_disassembler)
}

#[test]
fn each_limit_leaves_a_difference_and_a_note() {
    expect(&within(Limits::default()), &[Timestamp], "out");
    for (limits, note) in [
        (Limits { depth: 2, ..Limits::default() }, "nested too deeply"),
        (Limits { stream_bytes: 200_000, ..Limits::default() }, "expands past the limit"),
        (Limits { total_bytes: 1_000, ..Limits::default() }, "expands past the limit"),
        (Limits { time: Duration::ZERO, ..Limits::default() }, "time limit"),
    ] {
        let comparison = within(limits);
        assert_eq!(causes(&comparison), [Content]);
        assert!(comparison.notes[0].contains(note), "{:?}", comparison.notes);
    }
}

#[test]
fn a_truncated_file_is_compared_as_bytes() {
    let object = build("echo 'int f;' | gcc -xc -c - -o out", "");
    let comparison = diff(&object, &object[..object.len() - 9]);
    assert_eq!(
        comparison.notes,
        ["out was compared as bytes: side B is not a well-formed ELF file (something lies past its end)."]
    );
    assert_eq!(comparison.roots().next().unwrap().a.length, 9);
}

#[test]
fn thousands_of_members_fold_into_one_finding_and_a_bounded_outline() {
    let script = "python3 -c \"
import tarfile
with tarfile.open('out', 'w') as tar:
    for n in range(20100):
        member = tarfile.TarInfo(str(n)); member.mtime = $V; tar.addfile(member)\"";
    let [a, b] = ["1700000000", "1800000000"].map(|time| build(script, time));
    let comparison = diff(&a, &b);
    assert_eq!(expect(&comparison, &[Timestamp], "out › mtime").count, 20_100);
    assert_eq!(comparison.differences.len(), 2);
    assert!(outline(&a).len() <= 20_000);
    assert_ne!(outline(&a), outline(&b));
}
