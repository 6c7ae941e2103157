//! UUIDs and long tokens. A hash looks just as random, so one that is called a hash is left as `content`.

use std::sync::LazyLock;

use samebits_model::difference::Cause;

use super::{Change, Pattern, locale, mentions, pattern, temp_name};

pub(super) static UUID: Pattern = Pattern {
    pattern: LazyLock::new(|| pattern(r"[[:xdigit:]]{8} (?: -[[:xdigit:]]{4} ){3} - [[:xdigit:]]{12}")),
    classify: |change| {
        const VERSION_DIGIT: usize = 14;
        let are_hashes = change.words().all(|uuid| matches!(uuid[VERSION_DIGIT], b'3' | b'5'));
        vec![if are_hashes { Cause::Content } else { Cause::RandomBytes }]
    },
};

pub(super) static TOKEN: Pattern = Pattern {
    pattern: LazyLock::new(|| {
        pattern(
            r"(?i: sha\d+ (?: = | -digest: \x20 ) ) ( [\w+/-]{27,} =* ) | \b ( [[:xdigit:]]{16,} ) \b | ( [A-Za-z0-9+/]{22,} ={1,2} | \b [A-Za-z0-9]{20,} \b )",
        )
    }),
    classify: classify_token,
};

fn classify_token(change: &Change) -> Vec<Cause> {
    let tokens = change.words();
    let differing = tokens.a.iter().zip(tokens.b).filter(|(a, b)| a != b).count();
    let is_mangled = change.names().any(|name| name.starts_with(b"_Z") || name.starts_with(b"_R"));
    let look_random = tokens.all(temp_name::looks_random) && tokens.any(locale::has_digits);
    if tokens.a.len() != tokens.b.len() || differing * 10 < tokens.a.len() * 7 || is_mangled || !look_random {
        return Vec::new();
    }
    let hash_words = ["sha", "md5", "hash", "digest", "sum", "commit", "rev", "git", "anon.", "alloc_", "integrity"];
    let is_listed_sum = change.at.a.start == 0 && change.lines.a[change.at.a.end..].starts_with(b"  ");
    let is_hash = is_listed_sum || mentions(change.before(32).a, &hash_words);
    vec![if is_hash { Cause::Content } else { Cause::RandomBytes }]
}
