//! The OCI images that toolchains are built in.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::factor::Factor;

/// Every worker that allows some images has this label.
pub const LABEL: &str = "images";
const LONGEST_NAME: usize = 400;

/// An image that can no longer change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Image {
    /// As the recipe has it, with the registry and the tag filled in.
    pub name: String,
    /// The registry's digest, or the id of an image that is in no registry.
    pub digest: String,
}

/// What a worker found inside an image. For a task that ran there, it replaces what the worker says of itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct System {
    pub path: String,
    pub tools: BTreeMap<String, String>,
    pub untestable: BTreeMap<Factor, String>,
}

/// `gcc` is `docker.io/library/gcc:latest`. Operators' patterns are matched against this form.
pub fn full_name(name: &str) -> Result<String, String> {
    let full = with_registry(name);
    let Parts { repository, tag, digest } = Parts::of(&full);
    let is_word = |word: &str, marks: &str| {
        word.starts_with(|first: char| first.is_ascii_alphanumeric())
            && word.chars().all(|it| it.is_ascii_alphanumeric() || marks.contains(it))
    };
    let (registry, path) = repository.split_once('/').unwrap_or_default();
    // Podman would take `dir:` or `oci-archive:` for a way to read the worker's files.
    let (host, port) = registry.split_once(':').unwrap_or((registry, "443"));
    let is_valid = full.len() <= LONGEST_NAME
        && is_word(host, ".-")
        && port.parse::<u16>().is_ok()
        && path.split('/').all(|part| is_word(part, "._-") && part == part.to_lowercase())
        && tag.is_none_or(|tag| is_word(tag, "._-"))
        && digest.is_none_or(is_digest);
    if !is_valid {
        return Err(format!("{name:?} is not an image's name, such as \"gcc:14\" or \"ghcr.io/acme/tools@sha256:…\""));
    }
    Ok(if tag.or(digest).is_none() { format!("{full}:latest") } else { full })
}

/// A name, or the start of names and then `*`.
pub fn full_pattern(pattern: &str) -> Result<String, String> {
    match pattern.strip_suffix('*') {
        None => full_name(pattern),
        Some("") => Ok(pattern.into()),
        Some(start) if full_name(&format!("{start}x")).is_ok() => Ok(with_registry(pattern)),
        Some(_) => {
            Err(format!("{pattern:?} is not the start of an image's name and then `*`, such as \"ghcr.io/acme/*\""))
        }
    }
}

/// Both in their full forms.
pub fn is_allowed(name: &str, patterns: &[String]) -> bool {
    patterns.iter().any(|pattern| pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start)))
}

pub fn is_digest(text: &str) -> bool {
    let is_hex = |digits: &str| digits.len() == 64 && digits.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'));
    text.strip_prefix("sha256:").is_some_and(is_hex)
}

fn with_registry(name: &str) -> String {
    let is_host = |first: &str| first.contains(['.', ':']) || first == "localhost";
    let (registry, path) = name.split_once('/').filter(|(first, _)| is_host(first)).unwrap_or(("docker.io", name));
    let is_official = registry == "docker.io" && !path.contains('/') && path != "*";
    format!("{registry}/{}{path}", if is_official { "library/" } else { "" })
}

/// Of a name that begins with its registry.
pub struct Parts<'a> {
    pub repository: &'a str,
    pub tag: Option<&'a str>,
    pub digest: Option<&'a str>,
}

impl<'a> Parts<'a> {
    pub fn of(name: &'a str) -> Self {
        let (tagged, digest) = name.split_once('@').map_or((name, None), |(tagged, digest)| (tagged, Some(digest)));
        match tagged.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')) {
            Some((repository, tag)) => Self { repository, tag: Some(tag), digest },
            None => Self { repository: tagged, tag: None, digest },
        }
    }
}

impl Image {
    /// The name by which an engine pulls just this image.
    pub fn reference(&self) -> String {
        format!("{}@{}", Parts::of(&self.name).repository, self.digest)
    }
}

/// A name that a recipe could use to get this image again.
impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name.split('@').next().unwrap_or_default(), self.digest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_get_their_registry_and_tag() {
        let pinned = format!("ghcr.io/acme/cc@sha256:{}", "0a".repeat(32));
        for (name, full) in [
            ("gcc", "docker.io/library/gcc:latest"),
            ("docker.io/gcc:14.2", "docker.io/library/gcc:14.2"),
            ("acme/cc:v1", "docker.io/acme/cc:v1"),
            ("localhost/cc", "localhost/cc:latest"),
            ("mirror:5000/team/cc", "mirror:5000/team/cc:latest"),
            (&pinned, &pinned),
        ] {
            assert_eq!(full_name(name).as_deref(), Ok(full));
        }
        for bad in
            ["", "--help", "GCC", "a b", "gcc:", "gcc@sha256:12", "ghcr.io/acme/../cc", "oci-archive:/etc/x", "a//b"]
        {
            assert!(full_name(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_pattern_allows_its_own_names_and_no_look_alike() {
        for (pattern, allowed, refused) in [
            ("gcc:14", "docker.io/library/gcc:14", "gcc:14.1"),
            ("gcc:*", "gcc", "gccgo"),
            ("ghcr.io/acme/*", "ghcr.io/acme/tools/cc:1", "ghcr.io/acme-fork/cc"),
            ("acme/*", "acme/cc", "ghcr.io/acme/cc"),
            ("docker.io/*", "acme/cc", "docker.io.example/cc"),
        ] {
            let patterns = [full_pattern(pattern).unwrap()];
            assert_eq!([allowed, refused].map(|name| is_allowed(&full_name(name).unwrap(), &patterns)), [true, false]);
        }
        assert!(full_pattern("ghcr.io/*/cc").is_err() && full_pattern("*/cc:*").is_err());
    }
}
