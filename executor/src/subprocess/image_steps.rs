//! Reads two images and their traces, for the search of the steps that made them differ.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use samebits_dockerfile::{Dockerfile, IGNORE_FILES};
use samebits_model::artifact::Artifact;
use samebits_model::digest::Digest;
use samebits_model::image_build::{CONFIG_FILE, FOLDER, ImageBuild, in_source, layer_name};
use samebits_model::step::Origins;
use samebits_model::task::TracedPair;
use samebits_model::text::escape_path;
use samebits_model::trace::Trace;
use samebits_provenance::image::{DifferingFile, Entry};
use serde::Deserialize;

use super::traces::{read_pair, script, scripts};
use crate::blob_store::{hash, hash_file};

#[derive(Deserialize)]
struct Config {
    history: Vec<History>,
}

#[derive(Deserialize)]
struct History {
    #[serde(default)]
    created_by: String,
    #[serde(default)]
    empty_layer: bool,
}

/// The traces and the parts lie in `home`, and the working folder is the source.
pub fn retrace(home: &Path, pair: &TracedPair, build: &ImageBuild, parts: &[Vec<Artifact>; 2]) -> Result<Origins> {
    let plain = |path: &Path| in_source(pair.subdir.as_deref(), path).unwrap_or_default();
    let name = plain(build.dockerfile.as_ref());
    let text = super::read_file(&name)?;
    let dockerfile =
        Dockerfile::parse(&text, build.target.as_deref(), &build.build_args).map_err(|error| anyhow!(error))?;
    let blob = |side: usize, name: &str| {
        let part = parts[side].iter().find(|part| part.path == format!("{FOLDER}/{name}"))?;
        Some(home.join(part.sha256.to_string()))
    };
    let config: Config =
        serde_json::from_slice(&fs::read(blob(0, CONFIG_FILE).context("the image has no configuration")?)?)?;
    let instructions =
        dockerfile.history_of(&Vec::from_iter(config.history.iter().map(|entry| entry.created_by.as_str())));
    let of_layers = config.history.iter().zip(instructions).filter(|(entry, _)| !entry.empty_layer);

    let mut files = Vec::new();
    for (layer, (_, instruction)) in (1..).map(layer_name).zip(of_layers) {
        let [Some(a), Some(b)] = [0, 1].map(|side| blob(side, &layer)) else { continue };
        let [a, b] = [entries(&a)?, entries(&b)?];
        let paths = BTreeSet::from_iter(a.keys().chain(b.keys()));
        files.extend(paths.into_iter().filter(|path| a.get(*path) != b.get(*path)).map(|path| DifferingFile {
            layer: format!("{FOLDER}/{layer}"),
            instruction,
            path: path.clone(),
            entries: [a.get(path).cloned(), b.get(path).cloned()],
        }));
    }

    let mut traces = read_pair(home, pair)?;
    name_source_files(&mut traces);
    let mut origins = samebits_provenance::image::origins(&mut traces, &files, &name, &dockerfile, scripts(pair));
    super::lines::add_candidates(&mut origins);
    let [other, usual] = IGNORE_FILES.map(|file| plain(&Path::new(&build.context).join(file)));
    let mut preferred = IGNORE_FILES.map(|file| format!("{name}{file}")).into_iter().chain([other]);
    let ignore_file = preferred.find(|file| Path::new(file).exists()).unwrap_or(usual);
    origins.scripts.insert(ignore_file.clone(), script(&ignore_file).unwrap_or_default());
    origins.scripts.insert(name, text);
    Ok(origins)
}

fn entries(layer: &Path) -> Result<BTreeMap<String, Entry>> {
    let mut entries = BTreeMap::new();
    for entry in tar::Archive::new(BufReader::new(File::open(layer)?)).entries()? {
        let mut entry = entry?;
        let sha256 = hash(BufReader::new(&mut entry))?;
        let header = entry.header();
        let described = Entry {
            sha256,
            mode: header.mode()? & 0o7777,
            owner: [header.uid()?, header.gid()?],
            link: entry.link_name()?.map(|target| escape_path(&target)),
        };
        entries.insert(escape_path(&entry.path()?).trim_end_matches('/').into(), described);
    }
    Ok(entries)
}

/// A file that was copied from the source gets its path there, so that its lines can be named.
fn name_source_files(traces: &mut [Trace; 2]) {
    let mut by_name = HashMap::<OsString, Vec<PathBuf>>::new();
    for entry in
        walkdir::WalkDir::new(".").sort_by_file_name().into_iter().flatten().filter(|entry| entry.file_type().is_file())
    {
        by_name.entry(entry.file_name().into()).or_default().push(entry.path().iter().skip(1).collect());
    }
    let mut hashed = HashMap::<PathBuf, Option<Digest>>::new();
    for Trace { files, folders, .. } in traces {
        for file in files.iter_mut().filter(|file| !file.is_generated() && file.sha256.is_some()) {
            let mut namesakes =
                Path::new(&file.path).file_name().and_then(|name| by_name.get(name)).into_iter().flatten();
            let is_same =
                |path: &&PathBuf| *hashed.entry(path.into()).or_insert_with(|| hash_file(path).ok()) == file.sha256;
            if let Some(path) = namesakes.find(is_same) {
                file.path = format!("{}/{}", folders.source, escape_path(path));
            }
        }
    }
}
