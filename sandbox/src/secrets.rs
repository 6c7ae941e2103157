//! A project's secrets, and keeping them out of all that a task leaves behind.
//!
//! This guards against accidents, such as `set -x` or a token saved in `.npmrc`. A `prepare` that means to leak a secret
//! can always disguise it, which is why pull requests from forks get none.

use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use samebits_model::project::SOURCE_TOKEN;
use samebits_model::recipe::Variables;

const SHORTEST_PATTERN: usize = 4;
/// base64 is matched in pieces of this many bytes, because tools wrap it into lines.
const PIECE_BYTES: usize = 12;
const MASK: &str = "[secret]";

#[derive(Default)]
pub struct Secrets {
    variables: Variables,
    /// `None` if there are no secrets.
    finder: Option<AhoCorasick>,
}

impl Secrets {
    pub fn new(variables: Variables) -> Self {
        let mut patterns: Vec<_> = variables.values().flat_map(|value| spellings(value)).collect();
        // The first match to end wins, so where one secret holds another, the rest of it must match by itself.
        for (outer, inner) in variables.values().flat_map(|outer| variables.values().map(move |inner| (outer, inner))) {
            patterns.extend(outer.split(inner).filter(|rest| rest != outer).map(String::from));
        }
        patterns.retain(|pattern| pattern.len() >= SHORTEST_PATTERN);
        let finder = (!patterns.is_empty())
            .then(|| AhoCorasick::new(patterns).expect("secrets are far too small to overflow the automaton"));
        Self { variables, finder }
    }

    pub fn variables(&self) -> &Variables {
        &self.variables
    }

    /// The one secret that a fetch needs.
    pub fn for_source(&self) -> Variables {
        self.variables.clone().into_iter().filter(|(name, _)| name == SOURCE_TOKEN).collect()
    }

    pub fn mask(&self, bytes: &[u8]) -> Vec<u8> {
        self.finder
            .as_ref()
            .map_or_else(|| bytes.into(), |finder| finder.replace_all_bytes(bytes, &vec![MASK; finder.patterns_len()]))
    }

    /// Finds a secret even where it is split between two reads.
    pub fn copy_masked(&self, mut from: impl Read, mut to: impl Write) -> io::Result<()> {
        match &self.finder {
            Some(finder) => finder.try_stream_replace_all(from, to, &vec![MASK; finder.patterns_len()]),
            None => io::copy(&mut from, &mut to).map(drop),
        }
    }

    /// In the name, the contents or the target.
    pub fn appear_in(&self, name: &Path, path: &Path, metadata: &Metadata) -> io::Result<bool> {
        let Some(finder) = &self.finder else { return Ok(false) };
        let in_path = |path: &Path| finder.is_match(path.as_os_str().as_bytes());
        Ok(in_path(name)
            || (metadata.is_symlink() && in_path(&path.read_link()?))
            || (metadata.is_file() && finder.stream_find_iter(File::open(path)?).next().transpose()?.is_some()))
    }
}

/// As it is, in a URL, and at each of the three places where it can begin inside base64, as in a saved login.
fn spellings(value: &str) -> Vec<String> {
    let in_base64 = (0..3).flat_map(|skipped| {
        let whole_groups = value.as_bytes().get(skipped..).unwrap_or_default().as_chunks::<3>().0.as_flattened();
        whole_groups
            .chunks(PIECE_BYTES)
            .filter(|piece| piece.len() == PIECE_BYTES.min(whole_groups.len()))
            .map(|piece| BASE64_STANDARD_NO_PAD.encode(piece))
    });
    [value.into(), url::form_urlencoded::byte_serialize(value.as_bytes()).collect()]
        .into_iter()
        .chain(in_base64)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_across_reads_and_inside_base64() {
        let secrets = Secrets::new([("TOKEN".into(), "hunter2/hunter3".into())].into());
        let mut masked = Vec::new();
        secrets.copy_masked(b"got hunter2/".chain(&b"hunter3 and hunter2%2Fhunter3."[..]), &mut masked).unwrap();
        assert_eq!(masked, b"got [secret] and [secret].");
        let nested = Secrets::new([("A".into(), "deployer".into()), ("B".into(), "deployer:hunter2".into())].into());
        assert_eq!(nested.mask(b"deployer:hunter2"), b"[secret][secret]");
        for user in ["a:", "ab:", "abc:"] {
            let login = BASE64_STANDARD_NO_PAD.encode(format!("{user}hunter2/hunter3"));
            assert!(String::from_utf8(secrets.mask(login.as_bytes())).unwrap().contains(MASK), "{user}");
        }
    }
}
