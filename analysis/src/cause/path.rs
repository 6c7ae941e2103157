//! Paths, and lists of them. The path of a URL, a closing tag and a division are not paths.

use std::sync::LazyLock;

use regex::bytes::Regex;
use samebits_model::difference::Cause;

use super::{Change, Pattern, mentions, pattern, temp_name};
use crate::align::differing_core;
use crate::both::{Both, Ranges};

pub(super) static SEARCH_PATH: Pattern = Pattern {
    pattern: LazyLock::new(|| pattern(r"(?: /[\w.+@/-]+ : )+ /[\w.+@/-]+")),
    classify: |change| {
        change.words().all(|list| mentions(list, &["/bin"])).then_some(Cause::Environment).into_iter().collect()
    },
};

pub(super) static PATH: Pattern = Pattern {
    pattern: LazyLock::new(|| {
        pattern(
            r"(?: ^ | [^\w/<.:)}*-] | -[ILBo] | file:// | \w: ) ( (?: ~ | \.\.? )? / [\w.+@~\x80-\xff-] [\w.+@~/\x80-\xff-]* )
            | ( / (?: home | tmp | build | root | Users | var/tmp | var/folders | nix/store ) / [\w.+@~/-]+ )
            | \b ( [A-Za-z]: \\ [\w.+@~\\/-]+ )",
        )
    }),
    classify,
};

/// A folder in a relative path that ends in a file's name.
pub(super) fn classify_word(change: &Change) -> Option<Cause> {
    let is_path = change.names().all(|name| !name.starts_with(b"//"));
    let ends_in_file = change.lines.with(change.at.ends(), |line, end| {
        let rest = line[end..]
            .split(|byte| !byte.is_ascii_alphanumeric() && !b"_-./".contains(byte))
            .next()
            .unwrap_or_default();
        rest.contains(&b'/') && rest.rsplit(|&byte| byte == b'/').take(1).any(|file| file.contains(&b'.'))
    });
    let is_version = change.numbers().is_some();
    (is_path && !is_version && ends_in_file.all(|does| does)).then_some(Cause::Path)
}

/// nvcc names an anonymous namespace `_GLOBAL__N__` and a hash of the source file's path.
pub(super) fn classify_hash(change: &Change) -> Option<Cause> {
    static PREFIX: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?: _GLOBAL__N__ | _INTERNAL_ ) [0-9a-f]{0,8} $"));
    change.before(24).all(|before| PREFIX.is_match(before)).then_some(Cause::Path)
}

fn classify(change: &Change) -> Vec<Cause> {
    let paths = change.words();
    let is_separator = |byte: &u8| matches!(byte, b'/' | b'\\');
    let folders = paths.map(|path| path.iter().rposition(is_separator).unwrap_or(0));
    let same_folder = paths.with(folders, |path, folder| &path[..folder]).same();
    let is_whole_string = change.before(1).all(|before| matches!(before, [] | [b'"' | b'=' | b'\'']));

    let core = differing_core(paths);
    let in_word = |byte: &&u8| byte.is_ascii_alphanumeric();
    let word = |path: &[u8], core: std::ops::Range<usize>| {
        core.start - path[..core.start].iter().rev().take_while(in_word).count()
            ..core.end + path[core.end..].iter().take_while(in_word).count()
    };
    let at: Ranges = paths.with(core, word).moved_by(change.at.starts());
    if temp_name::classify_word(&Change { at, ..*change }).is_some() || has_only_temporary_changes(change) {
        return vec![Cause::TempName];
    }
    // Another file of one folder may be a date, a version or a real change: its words are judged instead.
    let names_file =
        paths.with(folders, |path, folder| &path[folder..]).all(|name| name.contains(&b'.') || name.len() > 32);
    if same_folder && (names_file || folders == Both::new(0, 0) && !is_whole_string) {
        return Vec::new();
    }
    vec![Cause::Path]
}

/// A driver may put a file with a random name in a folder with another.
fn has_only_temporary_changes(change: &Change) -> bool {
    let paths = change.words();
    let same_class = |a: &u8, b: &u8| a.is_ascii_alphanumeric() == b.is_ascii_alphanumeric();
    let (pieces, mut ends) = (paths.map(|path| path.chunk_by(same_class)), change.at.starts());
    pieces.clone().map(Iterator::count).same()
        && pieces.a.zip(pieces.b).all(|(a, b)| {
            let at = Both::new(0..a.len(), 0..b.len()).moved_by(ends);
            ends = at.ends();
            a == b || temp_name::classify_word(&Change { at, ..*change }).is_some()
        })
}
