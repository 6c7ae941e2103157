//! The keys by which a replay finds its tasks again. They are stored, so their text must not depend on a compiler or a library.
//!
//! Every key carries the planner's version. After an upgrade, the tasks of a check in flight have another version and are
//! ignored, so the check starts again. Mixing them could compare a run of one `prepare` with a run of another.

use samebits_model::digest::Digest;
use serde::Serialize;

/// Raise it when a key comes to mean another task.
const PREFIX: &str = "v3/";

/// It has no version, so that a check which starts again keeps its commit.
pub const FETCH: &str = "fetch";

/// How the keys begin that all the tries of a package share.
const SHARED_BY_TRIES: [&str; 6] = [FETCH, "package", "read-file/", "receive", "image/", "prepare/"];

/// Keeps each try after the first apart from the others.
pub fn in_try(number: usize, name: &str) -> String {
    let is_shared = SHARED_BY_TRIES.iter().any(|start| name.starts_with(start));
    if number == 0 || is_shared { name.into() } else { format!("try-{number}/{name}") }
}

pub fn versioned(name: &str) -> String {
    if name == FETCH { name.into() } else { format!("{PREFIX}{name}") }
}

/// Without its version and its try. `None` for a key of another version.
pub fn name_in(key: &str) -> Option<&str> {
    let name = if key == FETCH { key } else { key.strip_prefix(PREFIX)? };
    Some(name.strip_prefix("try-").and_then(|rest| rest.split_once('/')).map_or(name, |(_, name)| name))
}

/// A part of a key for a user's text, which may hold slashes.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('%', "%25").replace('/', "%2f").replace('"', "%22"))
}

/// A part of a key for a larger value.
pub fn digest(value: &impl Serialize) -> Digest {
    Digest::of(serde_json::to_vec(value).expect("keys are made of text and maps with text keys"))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn the_encoding_is_fixed() {
        assert_eq!(versioned(&format!("run/{}", quoted("a/\"b%"))), r#"v3/run/"a%2f%22b%25""#);
        assert_eq!(digest(&("text", BTreeMap::from([("A", "1")]))), Digest::of(r#"["text",{"A":"1"}]"#));
        assert_eq!(["fetch", "v3/run", "run"].map(name_in), [Some("fetch"), Some("run"), None]);
    }
}
