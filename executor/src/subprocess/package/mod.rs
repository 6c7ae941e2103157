//! Finds a package in its registry, downloads it, and reads what it says of how it was made.

mod crate_file;
mod crates_index;
mod python_index;
mod wheel_file;

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use samebits_model::digest::Digest;
use samebits_model::limits;
use samebits_model::package::{Ecosystem, Facts, PublishedFile, Purl, Release, WheelFacts};
use samebits_model::task::TagSearch;
use samebits_model::text::{clip, escape, without_login};
use url::Url;

use super::download;

/// An index's page for one package, or a file of metadata.
const TEXT_BYTES: u64 = 64 * limits::MIB;
const SHOWN_BYTES: usize = 500;

/// A file as an index lists it.
#[derive(Clone)]
struct Listed {
    name: String,
    url: Url,
    sha256: Option<Digest>,
    uploaded_at: Option<DateTime<Utc>>,
}

/// The published file is left at `file`.
pub fn look_up(purl: &Purl, tag_search: &TagSearch, file: &Path) -> Result<Release> {
    let mut release = match purl.ecosystem {
        Ecosystem::Pypi => wheel(purl, file)?,
        Ecosystem::Cargo => {
            let listed = crates_index::find(purl)?;
            let published = fetch(&listed, file)?;
            ensure_pinned(purl, &published)?;
            let facts =
                crate_file::facts(file, &listed.name).with_context(|| format!("cannot read {}", listed.name))?;
            Release { file: published, uploaded_at: listed.uploaded_at, facts: Facts::Crate(facts), tag: None }
        }
    };
    let repository = match (&release.facts, tag_search) {
        (Facts::Crate(facts), _) if facts.commit.is_some() => None,
        (Facts::Crate(facts), TagSearch::OwnRepository) => {
            facts.repository.as_deref().and_then(|link| samebits_packages::repository_url(link).ok())
        }
        (_, TagSearch::Repository(url)) => Some(url.clone()),
        _ => None,
    };
    if let Some(url) = repository {
        release.tag = tag_in(&url, purl)?;
    }
    Ok(release)
}

fn wheel(purl: &Purl, file: &Path) -> Result<Release> {
    let files = python_index::release_files(purl)?;
    let (listed, other_files) = python_index::choose_wheel(purl, &files)?;
    let source_archive = python_index::source_archive(&files.usable).map(|archive| match archive.sha256 {
        Some(sha256) => Ok(archive.published(sha256)),
        None => fetch(archive, file),
    });
    let source_archive = source_archive.transpose()?;
    let published = fetch(listed, file)?;
    ensure_pinned(purl, &published)?;
    let facts = wheel_file::facts(file).with_context(|| format!("cannot read {}", listed.name))?;
    Ok(Release {
        file: published,
        // No file of this very release may then be installed to build it.
        uploaded_at: files.usable.iter().filter_map(|file| file.uploaded_at).min(),
        facts: Facts::Wheel(WheelFacts { source_archive, other_files, ..facts }),
        tag: None,
    })
}

fn fetch(listed: &Listed, to: &Path) -> Result<PublishedFile> {
    let actual = download::save(download::send(download::get(listed.url.as_str())?)?, to)?;
    let expected = listed.sha256.unwrap_or(actual);
    ensure!(actual == expected, "{} has the sha256 {actual}, but its index says {expected}", listed.name);
    Ok(listed.published(actual))
}

fn ensure_pinned(purl: &Purl, file: &PublishedFile) -> Result<()> {
    ensure!(
        purl.checksums.is_empty() || purl.checksums.contains(&file.sha256),
        "the registry's {} has the sha256 {}, which is not the one that was pinned",
        file.name,
        file.sha256
    );
    Ok(())
}

fn tag_in(repository: &str, purl: &Purl) -> Result<Option<String>> {
    let mut git = Command::new("git");
    git.args(["ls-remote", "--tags", "--refs", "--", repository]).env("GIT_TERMINAL_PROMPT", "0").stdin(Stdio::null());
    let output = git.output().context("cannot start git")?;
    ensure!(
        output.status.success(),
        "cannot list the tags of {repository}: {}",
        printable(&String::from_utf8_lossy(&output.stderr))
    );
    let listing = String::from_utf8_lossy(&output.stdout);
    let tags = listing.lines().filter_map(|line| Some(line.split_once("\trefs/tags/")?.1));
    Ok(samebits_packages::release_tag(purl, tags).map(String::from))
}

fn read_text(from: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    from.take(TEXT_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= TEXT_BYTES, "its text is over the limit of {}", limits::size(TEXT_BYTES));
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// A publisher's words, fit for a report.
fn printable(text: &str) -> String {
    clip(&escape(text.trim().as_bytes()), SHOWN_BYTES)
}

impl Listed {
    fn published(&self, sha256: Digest) -> PublishedFile {
        let url = without_login(download::path_tokens().hide(&self.url).as_str());
        PublishedFile { name: self.name.clone(), url, sha256 }
    }
}
