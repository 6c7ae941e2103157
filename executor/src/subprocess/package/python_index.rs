//! A Python index's simple API, in JSON (PEP 691) or HTML (PEP 503). Mirrors have no other.

use anyhow::{Context, Result, bail, ensure};
use chrono::{DateTime, Utc};
use html5gum::{Token, Tokenizer};
use pep440_rs::{Version, VersionSpecifier};
use percent_encoding::percent_decode_str;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use samebits_model::digest::Digest;
use samebits_model::package::{Purl, python_name};
use samebits_model::text::{list, without_login};
use serde::Deserialize;
use url::Url;

use super::{Listed, download, read_text};

const FORMATS: &str = "application/vnd.pypi.simple.v1+json, text/html;q=0.1";
const ARCHIVE_ENDINGS: [&str; 5] = [".tar.gz", ".zip", ".tar.bz2", ".tar.xz", ".tgz"];

#[derive(Deserialize)]
struct Page {
    files: Vec<File>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct File {
    filename: String,
    url: String,
    #[serde(default)]
    hashes: Hashes,
    upload_time: Option<DateTime<Utc>>,
}

#[derive(Default, Deserialize)]
struct Hashes {
    sha256: Option<Digest>,
}

/// What pip could install for a version.
pub struct ReleaseFiles {
    /// The main index's first.
    pub usable: Vec<Listed>,
    /// Those of a local version such as `1.0+x`, and wheels whose names no recipe could hold.
    unusable: Vec<Listed>,
}

/// From every index, since pip asks them all.
pub fn release_files(purl: &Purl) -> Result<ReleaseFiles> {
    let version: Version = purl.version.parse().with_context(|| format!("{} is no Python version", purl.version))?;
    let pin = VersionSpecifier::equals_version(version.clone());
    let (mut usable, mut unusable) = (Vec::new(), Vec::new());
    let (mut asked, mut has_project) = (Vec::new(), false);
    for index in purl.index.clone().map_or_else(download::python_indexes, |index| vec![index]) {
        let url = Url::parse(&format!("{}/", without_login(&index).trim_end_matches('/')))
            .ok()
            .filter(|url| url.scheme().starts_with("http"));
        let index = url.context("pip's index is not served over HTTP, so no worker could fetch from it")?;
        for file in project_files(&index.join(&format!("{}/", purl.name))?)? {
            has_project = true;
            match version_in(&file.name, &purl.name) {
                Some(found) if found == version && is_plain(&file.name) => usable.push(file),
                Some(found) if pin.contains(&found) && (found != version || is_wheel(&file)) => unusable.push(file),
                _ => {}
            }
        }
        asked.push(index);
    }
    if !usable.is_empty() {
        return Ok(ReleaseFiles { usable, unusable });
    }
    let missing =
        if has_project { format!("version {version} of {}", purl.name) } else { format!("project {}", purl.name) };
    bail!("there is no {missing} at {}", list(asked))
}

/// Of those that the purl allows, a pure one if there is one. Also returns how many other files pip may prefer.
pub fn choose_wheel<'f>(purl: &Purl, files: &'f ReleaseFiles) -> Result<(&'f Listed, usize)> {
    let wheels = files.usable.iter().filter(|file| is_wheel(file));
    ensure!(wheels.clone().next().is_some(), "this release has no wheel, so pip builds it from its source archive");
    let is_named = |file: &&Listed| purl.file_name.as_ref().is_none_or(|name| *name == file.name);
    let is_allowed = |wheel: &Listed| {
        let is_pinned = purl.checksums.is_empty() || wheel.sha256.is_none_or(|sha256| purl.checksums.contains(&sha256));
        is_pinned && !wheel.name.ends_with("-py2-none-any.whl")
    };
    let rank = |wheel: &&Listed| {
        let is_for_here = wheel.name.contains("manylinux") && wheel.name.contains(std::env::consts::ARCH);
        // Of six parts, the third is a build's number, and pip takes the highest.
        let build = wheel.name.split('-').nth(2).filter(|_| wheel.name.matches('-').count() == 5);
        let build = build.and_then(|tag| tag.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u64>().ok());
        (is_allowed(wheel), wheel.name.ends_with("-none-any.whl"), is_for_here, build)
    };
    // Reversed, so that the main index wins a tie.
    let chosen = wheels.clone().filter(is_named).rev().max_by_key(rank);
    let chosen = chosen.context("this release has no wheel of that `file_name`")?;
    let is_chosen = |file: &Listed| file.url == chosen.url || (file.sha256.is_some() && file.sha256 == chosen.sha256);
    let others = wheels.chain(&files.unusable).filter(is_named).filter(|file| is_allowed(file) && !is_chosen(file));
    Ok((chosen, others.count()))
}

pub fn source_archive(files: &[Listed]) -> Option<&Listed> {
    ARCHIVE_ENDINGS.iter().find_map(|ending| files.iter().find(|file| file.name.ends_with(ending)))
}

fn project_files(url: &Url) -> Result<Vec<Listed>> {
    let request = download::get(url.as_str())?.header(ACCEPT, FORMATS);
    let Some(response) = download::send_if_there(request)? else { return Ok(Vec::new()) };
    let base = response.url().clone();
    let is_json =
        response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.to_str().is_ok_and(|kind| kind.contains("json")));
    let text = read_text(response).with_context(|| format!("cannot read {url}"))?;
    if !is_json {
        return Ok(links(&text, &base));
    }
    let page: Page = serde_json::from_str(&text).with_context(|| format!("{url} is no page of a Python index"))?;
    let listed = |File { filename, url, hashes, upload_time }| {
        Some(Listed { name: filename, url: base.join(&url).ok()?, sha256: hashes.sha256, uploaded_at: upload_time })
    };
    Ok(page.files.into_iter().filter_map(listed).collect())
}

fn links(html: &str, base: &Url) -> Vec<Listed> {
    let link = |token| {
        let Token::StartTag(tag) = token else { return None };
        let href = tag.attributes.get(&b"href"[..]).filter(|_| *tag.name == b"a")?;
        let mut url = base.join(str::from_utf8(href).ok()?).ok()?;
        let sha256 = url.fragment().and_then(|fragment| fragment.strip_prefix("sha256=")?.parse().ok());
        url.set_fragment(None);
        let name = percent_decode_str(url.path_segments()?.next_back()?).decode_utf8_lossy().into();
        Some(Listed { name, url, sha256, uploaded_at: None })
    };
    Tokenizer::new(html).flatten().filter_map(link).collect()
}

fn is_wheel(file: &Listed) -> bool {
    file.name.ends_with(".whl")
}

/// It goes into a recipe's commands and globs.
fn is_plain(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+!".contains(c))
}

/// An old source archive keeps the dashes of its project's name.
fn version_in(file_name: &str, project: &str) -> Option<Version> {
    let stem = ARCHIVE_ENDINGS.iter().chain(&[".whl"]).find_map(|ending| file_name.strip_suffix(ending))?;
    let (at, _) = stem.match_indices('-').find(|(at, _)| python_name(&stem[..*at]) == project)?;
    let rest = &stem[at + 1..];
    if file_name.ends_with(".whl") { rest.split('-').next()? } else { rest }.parse().ok()
}
