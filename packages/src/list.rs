//! Lists of packages: a `Cargo.lock`, a pinned requirements file, or package URLs on a line each.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;
use samebits_model::digest::Digest;
use samebits_model::limits;
use samebits_model::package::{Ecosystem, Purl};
use samebits_model::recipe::check_http_url;
use samebits_model::text::{clip, escape, without_login};
use serde::Deserialize;

const CRATES_IO_SOURCES: [&str; 2] =
    ["registry+https://github.com/rust-lang/crates.io-index", "sparse+https://index.crates.io/"];
const ENTRY_BYTES: usize = 200;
/// pip ends a line at each, so a requirement could follow one inside a comment.
const PYTHON_LINE_BREAKS: [char; 9] = ['\r', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}'];
const NOT_FROM_AN_INDEX: &str = "it is a folder, a URL or a repository, so no published file stands for it";

#[derive(Debug, PartialEq)]
pub enum Entry {
    Package(Purl),
    /// Something that would be installed, and that cannot be verified. It keeps the list from passing.
    Unverifiable {
        entry: String,
        why: String,
    },
}

#[derive(Deserialize)]
struct Lockfile {
    package: Vec<Locked>,
}

#[derive(Deserialize)]
struct Locked {
    name: String,
    version: String,
    source: Option<toml::Value>,
    checksum: Option<Digest>,
}

/// Each entry stands once, in the list's order. At least one is a package.
pub fn parse(text: &str) -> Result<Vec<Entry>, String> {
    let text = text.trim_start_matches('\u{feff}');
    let is_lockfile = text.lines().any(|line| line.trim() == "[[package]]");
    let mut entries = if is_lockfile { cargo_lock(text)? } else { lines(text)? };
    let mut seen = BTreeSet::new();
    entries.retain(|entry| seen.insert(format!("{entry:?}")));
    if entries.len() > limits::PACKAGES {
        return Err(format!("it names {} packages, and the limit is {}", entries.len(), limits::PACKAGES));
    }
    match &entries[..] {
        all if all.iter().any(|entry| matches!(entry, Entry::Package(_))) => Ok(entries),
        [Entry::Unverifiable { entry, why }, ..] => Err(format!("it names no package to verify. {entry}: {why}")),
        _ => Err("it names no package from a registry".into()),
    }
}

fn cargo_lock(text: &str) -> Result<Vec<Entry>, String> {
    let lockfile: Lockfile =
        toml::from_str(text).map_err(|error| format!("this is no Cargo.lock: {}", error.message()))?;
    let is_cargos = |locked: &Locked| locked.source.as_ref().is_none_or(toml::Value::is_str);
    if !lockfile.package.iter().all(is_cargos) || text.contains("\npython-versions = ") {
        return Err("this is no Cargo.lock; export a Python lock file as pinned requirements".into());
    }
    let entry = |locked: Locked| {
        // One with no source is the workspace's own.
        let source = locked.source.as_ref()?.as_str()?;
        let index = match source.strip_prefix("sparse+") {
            _ if CRATES_IO_SOURCES.contains(&source) => Ok(None),
            Some(url) => check_http_url(url).map(|()| Some(url.to_owned())),
            None if source.starts_with("git+") => Err("it comes from git, so no published file stands for it".into()),
            None => Err("its registry has no sparse index".into()),
        };
        let purl = index.and_then(|index| {
            let purl = Purl::new(Ecosystem::Cargo, &locked.name, &locked.version)?;
            Ok(Purl { index, checksums: Vec::from_iter(locked.checksum), ..purl })
        });
        Some(purl.map_or_else(|why| unverifiable(&format!("{} {}", locked.name, locked.version), &why), Entry::Package))
    };
    Ok(lockfile.package.into_iter().filter_map(entry).collect())
}

fn lines(text: &str) -> Result<Vec<Entry>, String> {
    let (mut entries, mut index) = (Vec::new(), None);
    entries.extend(other_encoding(text).map(|line| unverifiable(line, "pip would read this file in another encoding")));
    for line in &joined_lines(text) {
        if line.starts_with("pkg:") {
            entries.push(Entry::Package(line.parse().map_err(|why| format!("{}: {why}", excerpt(line)))?));
            continue;
        }
        if !line.starts_with('-') {
            entries.push(requirement(line).map_or_else(|why| unverifiable(line, &why), Entry::Package));
            continue;
        }
        let spaced = line.replacen('=', " ", 1);
        match Vec::from_iter(spaced.split_whitespace())[..] {
            ["-i" | "--index-url", url] => index = Some(without_login(url)),
            ["--require-hashes" | "--pre" | "--prefer-binary"] => {}
            ["--only-binary" | "--trusted-host" | "--use-feature", _] => {}
            ["-r" | "--requirement" | "-c" | "--constraint", ..] => {
                entries.push(unverifiable(line, "it includes another file; verify that one too"))
            }
            ["-e" | "--editable", ..] => entries.push(unverifiable(line, NOT_FROM_AN_INDEX)),
            _ => entries.push(unverifiable(line, "this option can make pip install other files than those verified")),
        }
    }
    if let Some(index) = index {
        check_http_url(&index).map_err(|why| format!("--index-url {why}"))?;
        for entry in &mut entries {
            if let Entry::Package(purl @ Purl { ecosystem: Ecosystem::Pypi, index: None, .. }) = entry {
                purl.index = Some(index.clone());
            }
        }
    }
    Ok(entries)
}

/// A comment in the first two lines that names an encoding in which ASCII may mean something else.
fn other_encoding(text: &str) -> Option<&str> {
    static CODING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^#.*?coding[:=]\s*([-\w.]+)").expect("the pattern is valid"));
    let is_harmless = |name: &str| ["utf8", "ascii", "latin1"].contains(&&*name.to_lowercase().replace(['-', '_'], ""));
    text.lines().take(2).find(|line| CODING.captures(line).is_some_and(|found| !is_harmless(&found[1])))
}

/// As pip does it: first a backslash joins two lines, and then comments go.
fn joined_lines(text: &str) -> Vec<String> {
    let is_space = |character: char| character.is_whitespace() || character == '\x1f';
    let (mut joined, mut current) = (Vec::new(), String::new());
    for line in text.replace("\r\n", "\n").replace(PYTHON_LINE_BREAKS, "\n").lines().chain([""]) {
        let is_comment = line.trim_start_matches(is_space).starts_with('#');
        if line.ends_with('\\') && !is_comment {
            current += line.trim_matches('\\');
            continue;
        }
        let whole = std::mem::take(&mut current) + if is_comment { "" } else { line };
        let comment =
            whole.match_indices('#').map(|(at, _)| at).find(|at| whole[..*at].chars().last().is_none_or(is_space));
        let content = whole[..comment.unwrap_or(whole.len())].trim_matches(is_space);
        joined.extend((!content.is_empty()).then(|| content.to_owned()));
    }
    joined
}

fn requirement(line: &str) -> Result<Purl, String> {
    static PINNED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^([\w.-]+)\s*(?:\[[^\]]*\])?\s*\(?\s*===?\s*([\w.+!-]+)\s*\)?(?:\s*;|\s+--|$)")
            .expect("the pattern is valid")
    });
    if line.starts_with('.') || line.split(';').next().is_some_and(|wanted| wanted.contains('/')) {
        return Err(NOT_FROM_AN_INDEX.into());
    }
    let pinned = PINNED.captures(line).ok_or("it is not pinned to one version, as in click==8.1.8")?;
    let words = line.split_whitespace().skip_while(|word| !word.starts_with('-'));
    let options: Vec<_> = words.flat_map(|word| word.splitn(2, '=')).collect();
    let checksum = |option: &[&str]| match option {
        ["--hash", hash] => hash.strip_prefix("sha256:")?.parse().ok(),
        _ => None,
    };
    let checksums: Option<_> = options.chunks(2).map(checksum).collect();
    let checksums = checksums.ok_or("each of its options must be --hash=sha256: and 64 hex digits")?;
    Ok(Purl { checksums, ..Purl::new(Ecosystem::Pypi, &pinned[1], &pinned[2])? })
}

fn unverifiable(entry: &str, why: &str) -> Entry {
    Entry::Unverifiable { entry: excerpt(entry), why: format!("Not verified: {why}.") }
}

/// A list is stored and shown, and may hold a URL with a password.
fn excerpt(line: &str) -> String {
    clip(&escape(without_login(line).as_bytes()), ENTRY_BYTES)
}
