//! Text as one word of a shell command.

/// Quoted only if it must be.
pub fn word(text: &str) -> String {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "_-+=/.,:@%".contains(character);
    if !text.is_empty() && text.chars().all(is_plain) { text.into() } else { quoted(text) }
}

pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "'\"'\"'"))
}

/// One word alone is shell text already, as in `-- 'make && make dist'`.
pub fn command(words: &[String]) -> String {
    match words {
        [text] => text.clone(),
        _ => Vec::from_iter(words.iter().map(|text| word(text))).join(" "),
    }
}
