//! Hashes the input as LLVM IR, text or bitcode, at every level. `compare` covers what reads two of them.

#![no_main]

use samebits_analysis::{hashes, no_disassembler};
use samebits_model::section::{Hashing, Level};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // Any bytes reach the tokeniser after a first line of IR.
    let text = [b"source_filename = \"\"\n", input].concat();
    let bytes = if input.starts_with(b"BC\xc0\xde") { input } else { &text };
    for level in [Level::Shape, Level::Meaning, Level::Exact] {
        let hashing = Hashing { level, ignores_constants: input.len() % 2 == 0, ignores_callees: input.len() % 3 == 0 };
        assert_eq!(hashes(bytes, hashing, &no_disassembler).sections, hashes(bytes, hashing, &no_disassembler).sections);
    }
});
