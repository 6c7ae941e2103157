//! A package URL, such as `pkg:pypi/click@8.1.8`.

use std::fmt;
use std::str::FromStr;

use packageurl::PackageUrl;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::digest::Digest;
use crate::limits;
use crate::recipe::{check_git_url, check_http_url, check_revision};
use crate::text::escape;

const EXAMPLES: &str = "pkg:pypi/click@8.1.8 or pkg:cargo/itoa@1.0.18";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Purl {
    pub ecosystem: Ecosystem,
    pub name: String,
    pub version: String,
    /// `repository_url`: the index to ask, in place of the usual one.
    pub index: Option<String>,
    /// `vcs_url`, without its `git+`.
    pub repository: Option<String>,
    /// What follows the `@` of `vcs_url`.
    pub rev: Option<String>,
    /// `file_name`: which of a release's wheels is meant.
    pub file_name: Option<String>,
    /// `checksum`: if there are any, the file must have one of these.
    pub checksums: Vec<Digest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Ecosystem {
    Pypi,
    Cargo,
}

impl Purl {
    pub fn new(ecosystem: Ecosystem, name: &str, version: &str) -> Result<Self, String> {
        check_word("name", name, "-_.")?;
        check_word("version", version, "-_.+!")?;
        Ok(Self {
            ecosystem,
            name: if ecosystem == Ecosystem::Pypi { python_name(name) } else { name.into() },
            version: version.into(),
            index: None,
            repository: None,
            rev: None,
            file_name: None,
            checksums: Vec::new(),
        })
    }

    /// Without its qualifiers.
    pub fn short(&self) -> String {
        format!("pkg:{}/{}@{}", self.ecosystem, self.name, self.version)
    }

    /// The project that its checks join.
    pub fn project(&self) -> String {
        crate::text::clip(&self.short(), limits::NAME_CHARACTERS)
    }

    fn qualify(&mut self, key: &str, value: &str) -> Result<(), String> {
        match key {
            "repository_url" => {
                let url = value.trim_start_matches("sparse+");
                self.index = Some(check_http_url(url).map(|()| url.into())?);
            }
            "vcs_url" => {
                let location = value.trim_start_matches("git+");
                let (url, rev) = match location.rsplit_once('@') {
                    // An earlier `@` would end a user's name.
                    Some((url, rev)) if url.matches('/').count() > 2 => (url, Some(rev)),
                    _ => (location, None),
                };
                check_git_url(url).and(rev.map_or(Ok(()), check_revision))?;
                (self.repository, self.rev) = (Some(url.into()), rev.map(String::from));
            }
            "file_name" => self.file_name = Some(check_word("value", value, "-_.+!").map(|()| value.into())?),
            "checksum" => {
                let digest = |one: &str| one.strip_prefix("sha256:")?.to_lowercase().parse().ok();
                let digests: Option<_> = value.split(',').map(digest).collect();
                self.checksums = digests.ok_or("write each as sha256: and 64 hex digits")?;
            }
            _ => return Err("the qualifiers are repository_url, vcs_url, file_name and checksum".into()),
        }
        Ok(())
    }
}

/// The one spelling of a Python project's name, as PEP 503 defines it.
pub fn python_name(name: &str) -> String {
    name.to_lowercase().split(['-', '_', '.']).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-")
}

fn check_word(what: &str, word: &str, marks: &str) -> Result<(), String> {
    let is_plain = word.starts_with(|c: char| c.is_ascii_alphanumeric())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
    if is_plain && word.len() <= 255 {
        return Ok(());
    }
    Err(format!("the {what} must begin with a letter or digit, and hold at most 255 of those and `{marks}`"))
}

impl FromStr for Purl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = PackageUrl::from_str(text).map_err(|_| format!("this is not a package URL such as {EXAMPLES}"))?;
        let ecosystem = parsed.ty().parse().ok().filter(|_| parsed.namespace().is_none() && parsed.subpath().is_none());
        let ecosystem = ecosystem.ok_or(format!("only wheels and crates can be verified, as in {EXAMPLES}"))?;
        let version = parsed.version().ok_or(format!("give the version too, as in {EXAMPLES}"))?;
        let mut purl = Self::new(ecosystem, parsed.name(), version)?;
        for (key, value) in parsed.qualifiers() {
            purl.qualify(key, value).map_err(|message| format!("{}: {message}", escape(key.as_bytes())))?;
        }
        Ok(purl)
    }
}

impl fmt::Display for Purl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let checksums: Vec<_> = self.checksums.iter().map(|digest| format!("sha256:{digest}")).collect();
        let rev = self.rev.as_ref().map(|rev| format!("@{rev}")).unwrap_or_default();
        let qualifiers = [
            ("checksum", Some(checksums.join(",")).filter(|all| !all.is_empty())),
            ("file_name", self.file_name.clone()),
            ("repository_url", self.index.clone()),
            ("vcs_url", self.repository.as_ref().map(|url| format!("git+{url}{rev}"))),
        ];
        let mut purl = PackageUrl::new(self.ecosystem.to_string(), &self.name).map_err(|_| fmt::Error)?;
        purl.with_version(&self.version).map_err(|_| fmt::Error)?;
        for (key, value) in qualifiers.into_iter().filter_map(|(key, value)| Some((key, value?))) {
            purl.add_qualifier(key, value).map_err(|_| fmt::Error)?;
        }
        purl.fmt(f)
    }
}

impl TryFrom<String> for Purl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Purl> for String {
    fn from(purl: Purl) -> Self {
        purl.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_purl_survives_being_written_and_read() {
        let text = format!(
            "pkg:PyPI/Zope.Interface@1!2.0+local?vcs_url=git%2Bhttps://example.org/a.git%40release/2\
             &repository_url=https://example.org/simple/%3Fa%3D1&checksum=sha256:{},sha256:{}",
            Digest::of("a"),
            Digest::of("b")
        );
        let purl: Purl = text.parse().unwrap();
        assert_eq!(purl.short(), "pkg:pypi/zope-interface@1!2.0+local");
        assert_eq!(
            purl.repository.as_deref().zip(purl.rev.as_deref()),
            Some(("https://example.org/a.git", "release/2"))
        );
        assert_eq!(purl.checksums.len(), 2);
        assert_eq!(purl.to_string().parse(), Ok(purl));
    }

    #[test]
    fn a_wrong_purl_is_told_why() {
        for (text, cause) in [
            ("click==8", "not a package URL"),
            ("pkg:npm/left-pad@1.0.0", "only wheels and crates"),
            ("pkg:pypi/click", "give the version"),
            ("pkg:cargo/a%20%24(b)@1.0.0", "the name must"),
            ("pkg:cargo/a@1.0.0?colour=red", "the qualifiers are"),
            ("pkg:cargo/a@1.0.0?vcs_url=file:///etc", "must be a URL"),
            ("pkg:cargo/a@1.0.0?vcs_url=https://me:word@example.org/a", "password"),
        ] {
            let error = text.parse::<Purl>().unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
