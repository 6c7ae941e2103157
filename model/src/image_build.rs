//! A build whose product is the OCI image of a Dockerfile.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::recipe::Variables;

/// Every worker that can build a Dockerfile has this label.
pub const LABEL: &str = "dockerfile";
/// The artifact: [`CONFIG_FILE`], `layer-1.tar` and so on, and the list of them that `docker load` reads.
pub const FOLDER: &str = "samebits-image";
pub const CONFIG_FILE: &str = "config.json";
/// In the sandbox, where the base images lie as `0.tar`, `1.tar` and so on.
pub const BASE_FOLDER: &str = "/.samebits/bases";

/// The recipe's keys for it. Paths count from the build's folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ImageBuild {
    pub dockerfile: String,
    pub context: String,
    pub target: Option<String>,
    pub build_args: Variables,
}

/// Where a step stands in a Dockerfile, and what it changes in the image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct InImage {
    /// Relative to the source folder.
    pub dockerfile: String,
    /// The first line of the instruction that ran it. Null for a base image's `ONBUILD`.
    pub line: Option<u32>,
    /// The first hundred differing files that it reaches, from the image's root.
    pub files: Vec<String>,
    /// The modes that the held run gave those, if it only copied them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub modes: BTreeSet<u32>,
}

/// Layers count from 1, with those of the base image.
pub fn layer_name(number: usize) -> String {
    format!("layer-{number}.tar")
}

/// The path from the source folder, for one from the build's folder. `None` if it leads out of the source.
pub fn in_source(subdir: Option<&str>, path: &Path) -> Option<String> {
    let mut plain = PathBuf::new();
    for part in Path::new(subdir.unwrap_or_default()).join(path).components() {
        match part {
            Component::Normal(name) => plain.push(name),
            Component::CurDir => {}
            Component::ParentDir if plain.pop() => {}
            _ => return None,
        }
    }
    Some(plain.to_string_lossy().into_owned())
}
