//! Where a recipe's source comes from.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use super::locate::Key;
use super::validate::{Checked, Place, at, check_inner_path, require};
use crate::digest::Digest;

/// Exactly one of `git`, `url`, `upload` and `files`, unless the recipe has a `package`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// An `https`, `http` or `git` URL. In a recipe on disk, also the path of a repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git: Option<String>,
    /// A branch, tag or commit. Left out, the default branch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rev: Option<String>,
    /// A tar or zip archive. A single folder at its top becomes the source folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Of the archive at `url`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Digest>,
    /// The SHA-256 of an uploaded tar or zip archive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upload: Option<Digest>,
    /// Paths and their text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<BTreeMap<String, String>>,
    /// The folder of the source in which to build.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subdir: Option<String>,
    /// Set by `samebits check` and `submit`, for the folder that they upload.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<LocalFolder>,
}

/// What is known of an upload that was made from a folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LocalFolder {
    /// The time of its HEAD, if it is a git checkout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub committed_at: Option<DateTime<Utc>>,
    /// The escaped paths of files that an earlier build may have left.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub leftovers: Vec<String>,
}

/// A valid [`Source`], by kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Origin {
    Git { url: String, rev: Option<String> },
    Url { url: String, sha256: Digest },
    Upload { sha256: Digest },
    Files { files: BTreeMap<String, String> },
}

impl Source {
    pub fn uploaded(sha256: Digest) -> Self {
        Self { upload: Some(sha256), ..Self::default() }
    }

    /// `None` if it is left to a `package`.
    pub fn origin(&self) -> Option<Origin> {
        match self.clone() {
            Self { git: Some(url), rev, .. } => Some(Origin::Git { url, rev }),
            Self { url: Some(url), sha256: Some(sha256), .. } => Some(Origin::Url { url, sha256 }),
            Self { upload: Some(sha256), .. } => Some(Origin::Upload { sha256 }),
            Self { files, .. } => files.map(|files| Origin::Files { files }),
        }
    }

    /// The repository's path, if `git` is no URL.
    pub fn local_repository(&self) -> Option<&Path> {
        let git = self.git.as_deref()?;
        let has_no_scheme = !git.split('/').next().unwrap_or_default().contains(':');
        git.strip_prefix("file://").or((has_no_scheme && !git.is_empty()).then_some(git)).map(Path::new)
    }

    pub(super) fn validate(&self, key: &Key, place: Place, has_package: bool) -> Checked {
        let kinds = [self.git.is_some(), self.url.is_some(), self.upload.is_some(), self.files.is_some()];
        let count = kinds.iter().filter(|given| **given).count();
        let is_worked_out = has_package && count == 0;
        require(count == 1 || is_worked_out, key.clone(), "give exactly one of `git`, `url`, `upload` and `files`")?;
        require(self.rev.is_none() || self.git.is_some() || is_worked_out, key.field("rev"), "goes only with `git`")?;
        require(self.sha256.is_some() == self.url.is_some(), key.field("sha256"), "`url` and `sha256` go together")?;
        if place == Place::Request || self.local_repository().is_none() {
            at(key.field("git"), self.git.as_deref().map_or(Ok(()), check_git_url))?;
        }
        require(self.folder.is_none() || self.upload.is_some(), key.field("folder"), "goes only with `upload`")?;
        at(key.field("rev"), self.rev.as_deref().map_or(Ok(()), check_revision))?;
        at(key.field("url"), self.url.as_deref().map_or(Ok(()), check_http_url))?;
        at(
            key.field("subdir"),
            self.subdir.as_deref().filter(|subdir| *subdir != ".").map_or(Ok(()), check_inner_path),
        )?;
        self.files.as_ref().map_or(Ok(()), |files| validate_files(files, &key.field("files")))
    }
}

fn validate_files(files: &BTreeMap<String, String>, key: &Key) -> Checked {
    let mut paths = BTreeMap::new();
    for (name, text) in files {
        at(key.field(name), check_inner_path(name))?;
        require(!text.contains('\0'), key.field(name), "holds a NUL; send binary files in an upload")?;
        let path: PathBuf = Path::new(name).components().filter(|part| *part != Component::CurDir).collect();
        require(path.iter().all(|part| part.len() <= 255), key.field(name), "a file's name may be at most 255 bytes")?;
        require(paths.insert(path, name).is_none(), key.field(name), "this file is given twice")?;
    }
    for (path, name) in &paths {
        let lies_in_a_file = path.ancestors().skip(1).any(|folder| paths.contains_key(folder));
        require(!lies_in_a_file, key.field(name), "one of its folders is also given as a file")?;
    }
    Ok(())
}

/// Refuses local paths, transport subprocesses (`ext::`) and options, all of which git would take for a URL.
pub fn check_git_url(url: &str) -> Result<(), String> {
    check_url(url, &["https", "http", "git"])
}

pub fn check_http_url(url: &str) -> Result<(), String> {
    check_url(url, &["https", "http"])
}

fn check_url(text: &str, schemes: &[&str]) -> Result<(), String> {
    // The prefix is matched on the text as given, because that is what git sees; `Url` forgives more.
    let has_scheme = schemes.iter().any(|scheme| text.starts_with(&format!("{scheme}://")));
    let is_plain = text.len() <= 2048 && !text.contains(|c: char| c.is_whitespace() || c.is_control());
    let url = Url::parse(text).ok().filter(|url| url.host_str().is_some_and(|host| !host.starts_with('-')));
    match url {
        Some(url) if url.password().is_some() || !url.username().is_empty() => {
            Err("a URL is shown in reports and logs, so it may not hold a user name or password".into())
        }
        Some(_) if has_scheme && is_plain => Ok(()),
        _ => Err(format!("must be a URL that begins with {}://", schemes.join(":// or "))),
    }
}

pub fn check_revision(rev: &str) -> Result<(), String> {
    let is_special = |c: char| c.is_whitespace() || c.is_control() || "~^:?*[\\".contains(c);
    if rev.is_empty()
        || rev.len() > 255
        || rev.starts_with(['-', '+'])
        || rev.contains(is_special)
        || rev.contains("..")
    {
        return Err("must be the name of a branch, tag or commit".into());
    }
    Ok(())
}
