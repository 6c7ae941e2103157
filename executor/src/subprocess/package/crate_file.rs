//! What a `.crate` says of where it was packaged.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use flate2::read::GzDecoder;
use samebits_model::package::CrateFacts;
use serde::Deserialize;

use super::{printable, read_text};

#[derive(Deserialize)]
struct VcsInfo {
    git: Git,
    #[serde(default)]
    path_in_vcs: String,
}

#[derive(Deserialize)]
struct Git {
    sha1: String,
    #[serde(default)]
    dirty: bool,
}

pub fn facts(file: &Path, name: &str) -> Result<CrateFacts> {
    let mut facts = CrateFacts::default();
    for entry in tar::Archive::new(GzDecoder::new(File::open(file)?)).entries()? {
        let entry = entry?;
        let path = entry.path()?.into_owned();
        match path.strip_prefix(name.trim_end_matches(".crate")).ok().and_then(Path::to_str) {
            Some("Cargo.lock") => facts.has_lockfile = true,
            Some("Cargo.toml") => {
                let manifest: toml::Table = read_text(entry)?.parse().context("its Cargo.toml is malformed")?;
                facts.repository =
                    manifest.get("package").and_then(|package| package.get("repository")?.as_str()).map(printable);
            }
            Some("Cargo.toml.orig") => {
                let manifest = read_text(entry)?.parse().unwrap_or_default();
                facts.has_sibling_dependencies = has_sibling_dependencies(&manifest);
            }
            Some(".cargo_vcs_info.json") => {
                let VcsInfo { git, path_in_vcs } =
                    serde_json::from_str(&read_text(entry)?).context("its .cargo_vcs_info.json is malformed")?;
                // Anything else could name a branch, which its publisher can move.
                let is_commit =
                    matches!(git.sha1.len(), 40 | 64) && git.sha1.bytes().all(|digit| digit.is_ascii_hexdigit());
                facts.commit = is_commit.then_some(git.sha1);
                facts.folder = Some(printable(&path_in_vcs)).filter(|folder| !folder.is_empty());
                facts.is_dirty = git.dirty;
            }
            _ => {}
        }
    }
    Ok(facts)
}

/// For a manifest, or one of its `[target]` tables.
fn has_sibling_dependencies(table: &toml::Table) -> bool {
    let tables = |key: &str| table.get(key).and_then(toml::Value::as_table).into_iter().flat_map(toml::Table::values);
    let mut dependencies = ["dependencies", "dev-dependencies", "build-dependencies"].into_iter().flat_map(tables);
    dependencies.any(|dependency| dependency.get("path").or(dependency.get("workspace")).is_some())
        || tables("target").filter_map(toml::Value::as_table).any(has_sibling_dependencies)
}
