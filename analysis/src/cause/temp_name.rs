//! Names made by `mktemp` or from a process id. Two real words of one length are not such names.

use samebits_model::difference::Cause;
use samebits_model::factor::Factor;

use super::{Change, clue_numbers, mentions};
use crate::align::common_prefix;
use crate::both::Both;

/// How many processes a build may have started before the one whose id is in the name.
const MOST_PROCESSES: i64 = 2_000;

pub(super) fn classify_word(change: &Change) -> Option<Cause> {
    let (words, names) = (change.words(), change.names());
    if !words.all(|word| !word.is_empty() && word.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')) {
        return None;
    }
    let says_temporary = names.all(|name| mentions(name, &["tmp", "temp.", "temp_", "temp-", "temp/"]));
    let in_longer_name = names.a.len() > words.a.len() + 1;
    let is_file_name = in_longer_name && names.all(|name| name.iter().any(|byte| b"./_".contains(byte)));
    let is_hex = words.all(|word| word.len() >= 6 && word.iter().all(u8::is_ascii_hexdigit));
    let are_short_hashes =
        words.a.len() == words.b.len() && words.a.len() <= 12 && words.any(|word| word.iter().any(u8::is_ascii_digit));

    let is_temporary = match change.numbers() {
        Some(_) if shown_pid(change).is_some() => in_longer_name || mentions(change.before(12).a, &["pid"]),
        Some(_) if change.clues_of(Factor::Pid).next().is_some() => says_temporary && words.all(|word| word.len() >= 4),
        Some(numbers) => numbers.all(|number| number > 99) && (says_temporary || names.a.starts_with(b"_binary_")),
        None if is_hex && (says_temporary || is_file_name && are_short_hashes) => true,
        None => (is_file_name || says_temporary) && are_random(words),
    };
    is_temporary.then_some(Cause::TempName)
}

pub(super) fn shown_pid(change: &Change) -> Option<Factor> {
    let numbers = change.numbers()?;
    let mut shells = change.clues_of(Factor::Pid).filter_map(clue_numbers).filter(|shells| !shells.same());
    let started_by = |shells: Both<i64>| {
        let later = numbers.with(shells, |number, shell| number - shell);
        later.all(|later| (0..MOST_PROCESSES).contains(&later))
            && (later.a - later.b).abs() * 4 < (shells.a - shells.b).abs()
    };
    shells.any(started_by).then_some(Factor::Pid)
}

fn are_random(words: Both<&[u8]>) -> bool {
    let differing = words.a.iter().zip(words.b).filter(|(a, b)| a != b).count();
    let tail = words.a.len() - common_prefix(words.a, words.b);
    words.a.len() == words.b.len()
        && words.a.len() >= 6
        && (4..=12).contains(&tail)
        && differing >= 4
        && words.any(looks_random)
}

/// Whether letters and digits alternate as in no `word`, `CamelCase`, `UPPER` or `word64`.
pub(super) fn looks_random(word: &[u8]) -> bool {
    let letters = &word[..word.len() - word.iter().rev().take_while(|byte| byte.is_ascii_digit()).count()];
    let mut humps = letters.chunk_by(|_, next| !next.is_ascii_uppercase());
    let is_camel_case = humps.all(|hump| hump.len() >= 3 && hump[1..].iter().all(u8::is_ascii_lowercase));
    word.len() >= 6 && !is_camel_case && !letters.iter().all(u8::is_ascii_uppercase)
}
