//! Compares the input with an edited copy, so that any file of a format is a useful seed.

#![no_main]

use std::hash::{DefaultHasher, Hasher};

use samebits_analysis::{Content, File, Limits, compare_within, no_disassembler};

libfuzzer_sys::fuzz_target!(|original: &[u8]| {
    if original.is_empty() {
        return;
    }
    let edited = edit(original);
    let file = |bytes| [File { path: "file", content: Content::Regular { bytes, executable: false } }];
    let limits = Limits { stream_bytes: 1 << 20, total_bytes: 1 << 24, ..Limits::default() };
    let comparison = compare_within(&file(original), &file(&edited), &[], limits, &no_disassembler);
    assert_eq!(comparison.roots().next().is_some(), original != edited);
});

/// The edits follow from the input's hash, so each mutation by the fuzzer tries others.
fn edit(original: &[u8]) -> Vec<u8> {
    let mut hasher = DefaultHasher::new();
    hasher.write(original);
    let mut below = |bound: usize| {
        hasher.write_u8(0);
        hasher.finish() as usize % bound
    };
    let mut edited = original.to_vec();
    for _ in 0..=below(12) {
        edited[below(original.len())] = below(256) as u8;
    }
    if below(8) == 0 {
        edited.insert(below(original.len()), below(256) as u8);
    }
    edited
}
