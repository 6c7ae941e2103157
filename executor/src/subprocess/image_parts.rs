//! Names the parts of a built image by their place in it, so that two runs' parts can be paired.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use samebits_model::image_build::{CONFIG_FILE, FOLDER, layer_name};
use serde::Deserialize;
use serde_json::json;

const MANIFEST_FILE: &str = "manifest.json";

#[derive(Deserialize)]
struct Manifest {
    config: Part,
    layers: Vec<Part>,
}

#[derive(Deserialize)]
struct Part {
    digest: String,
}

pub fn name(build_folder: &Path) -> Result<()> {
    let folder = build_folder.join(FOLDER);
    let by_hash: Vec<_> = fs::read_dir(&folder)?.collect::<Result<_, _>>()?;
    let manifest: Manifest =
        serde_json::from_slice(&fs::read(folder.join(MANIFEST_FILE))?).context("cannot read the image's manifest")?;
    let layers: Vec<_> = (1..=manifest.layers.len()).map(layer_name).collect();
    let names = layers.iter().map(String::as_str).chain([CONFIG_FILE]);
    for (part, name) in manifest.layers.iter().chain([&manifest.config]).zip(names) {
        // Two layers may be the same file.
        fs::hard_link(folder.join(part.digest.trim_start_matches("sha256:")), folder.join(name))?;
    }
    by_hash.iter().try_for_each(|entry| fs::remove_file(entry.path()))?;
    Ok(fs::write(folder.join(MANIFEST_FILE), json!([{ "Config": CONFIG_FILE, "Layers": layers }]).to_string())?)
}
