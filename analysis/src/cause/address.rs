//! Addresses of the tool that wrote the file, as Linux and macOS lay out a 64-bit process.

use std::sync::LazyLock;

use samebits_model::difference::Cause;

use super::{Change, Pattern, pattern};

pub(super) static POINTER: Pattern = Pattern {
    pattern: LazyLock::new(|| pattern(r"0x[0-9a-fA-F]{6,16}\b")),
    classify: |change| {
        let values = change.words().map(|word| hexadecimal(&word[2..]));
        let introduced = change.before(4).all(|before| before.ends_with(b" at ") || before.ends_with(b"@"));
        let are_pointers = values.all(|value| value.is_some_and(is_pointer));
        (introduced || are_pointers).then_some(Cause::Address).into_iter().collect()
    },
};

/// A pointer in decimal, or in hex without `0x`, perhaps at the end of a label.
pub(super) fn classify_word(change: &Change) -> Option<Cause> {
    let ends_in_pointer = |word: &[u8]| {
        let decimal = &word[word.len() - word.iter().rev().take_while(|byte| byte.is_ascii_digit()).count()..];
        let hex = word.last_chunk::<12>().filter(|_| word.len() < 32).and_then(|digits| hexadecimal(digits));
        super::number(decimal).is_some_and(|value| is_pointer(value.unsigned_abs())) || hex.is_some_and(is_pointer)
    };
    change.words().all(ends_in_pointer).then_some(Cause::Address)
}

pub(super) fn is_pointer(value: u64) -> bool {
    matches!(value >> 40, 0x55..=0x65 | 0x70..=0x7f | 0xaa | 0xff) && value.is_multiple_of(4)
}

fn hexadecimal(digits: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}
