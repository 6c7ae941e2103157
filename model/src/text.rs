//! Text that Postgres, JSON and terminals accept, from a build's bytes and from counts and lists.

use std::ffi::OsString;
use std::fmt::{Display, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex_lite::Regex;

/// Keeps printable UTF-8, doubles `\`, and writes every other byte as `\xNN`. [`unescape`] reverses it.
pub fn escape(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\\' => text.push_str("\\\\"),
                _ if is_unprintable(character) => push_hex(&mut text, character.encode_utf8(&mut [0; 4]).as_bytes()),
                _ => text.push(character),
            }
        }
        push_hex(&mut text, chunk.invalid());
    }
    text
}

/// `1 run`, `2 runs`.
pub fn counted(count: impl ToString, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// The bytes that [`escape`] was given.
pub fn unescape(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    let mut rest = text.as_bytes();
    while let [first, tail @ ..] = rest {
        let (byte, after) = match (first, tail) {
            (b'\\', [b'\\', after @ ..]) => (b'\\', after),
            (b'\\', [b'x', high, low, after @ ..]) => match hex::decode([*high, *low]) {
                Ok(decoded) => (decoded[0], after),
                Err(_) => (*first, tail),
            },
            _ => (*first, tail),
        };
        bytes.push(byte);
        rest = after;
    }
    bytes
}

pub fn escape_path(path: &Path) -> String {
    escape(path.as_os_str().as_bytes())
}

pub fn unescape_path(text: &str) -> PathBuf {
    OsString::from_vec(unescape(text)).into()
}

/// A log as people read it: lines, tabs and backslashes stay, and colours and what could steer a terminal do not.
pub fn readable(bytes: &[u8]) -> String {
    static COLOUR: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\x1b\[[0-9;]*[mK]").expect("the pattern is valid"));
    let text = COLOUR.replace_all(&String::from_utf8_lossy(bytes), "").replace("\r\n", "\n").replace('\r', "\n");
    text.replace(|character| is_unprintable(character) && !matches!(character, '\n' | '\t'), "\u{fffd}")
}

/// The text with the user's name and password taken out of each URL in it.
pub fn without_login(text: &str) -> String {
    static LOGIN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"://[^/\s]*@").expect("the pattern is valid"));
    LOGIN.replace_all(text, "://").into()
}

/// At most `bytes` bytes, with an ellipsis where something was cut.
pub fn clip(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        text.into()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(bytes - '…'.len_utf8())])
    }
}

/// `a`, `a and b`, `a, b and c`.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let names: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match names.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => names.concat(),
    }
}

/// Control characters, the marks that reorder text on a screen, and the two code points that XML forbids.
fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

fn push_hex(text: &mut String, bytes: &[u8]) {
    for byte in bytes {
        let _ = write!(text, "\\x{byte:02x}");
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn only_what_is_unprintable_is_escaped() {
        assert_eq!(escape(b"caf\xc3\xa9 \\x41\0\xff\x1b"), r"café \\x41\x00\xff\x1b");
    }

    #[test]
    fn a_log_keeps_its_lines_but_no_terminal_codes() {
        assert_eq!(readable(b"a\\b\r\n\tc\x1b[2J\0"), "a\\b\n\tc\u{fffd}[2J\u{fffd}");
        assert_eq!(readable(b"\x1b[01;31m\x1b[Kerror:\x1b[m\x1b[K no"), "error: no");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn escaping_is_reversible(bytes in prop::collection::vec(prop_oneof![any::<u8>(), Just(b'\\'), Just(b'x')], 0..40)) {
            let text = escape(&bytes);
            prop_assert!(!text.contains(char::is_control));
            prop_assert_eq!(unescape(&text), bytes);
        }
    }
}
