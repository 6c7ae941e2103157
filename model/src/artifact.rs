//! What a run leaves behind, and the globs that pick it out.

use std::path::Path;

use globset::{Glob, GlobBuilder, GlobSet};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::digest::Digest;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct Artifact {
    /// Escaped, and relative to the folder in which the build ran.
    pub path: String,
    /// Of the contents, or of a link's target.
    pub sha256: Digest,
    pub size: u64,
    #[serde(default)]
    pub executable: bool,
    /// The escaped target of a symbolic link, which is never followed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
}

/// Names a run's whole result. Two runs gave the same bytes exactly when these are equal.
pub fn result_digest(artifacts: &[Artifact]) -> Digest {
    let mut lines: Vec<_> = artifacts
        .iter()
        .map(|artifact| {
            format!("{} {} {} {}\n", artifact.sha256, artifact.executable, artifact.link.is_some(), artifact.path)
        })
        .collect();
    lines.sort();
    Digest::of(lines.concat())
}

/// A recipe's `artifacts`. A glob that matches a folder takes in all that lies below it.
pub struct ArtifactGlobs(GlobSet);

impl ArtifactGlobs {
    pub fn new(patterns: &[String]) -> Result<Self, globset::Error> {
        let globs = patterns.iter().map(|pattern| artifact_glob(pattern)).collect::<Result<Vec<_>, _>>()?;
        GlobSet::new(globs).map(Self)
    }

    /// The indices of the globs that take in this path.
    pub fn matching(&self, path: &Path) -> impl Iterator<Item = usize> {
        path.ancestors().filter(|folder| !folder.as_os_str().is_empty()).flat_map(|folder| self.0.matches(folder))
    }

    pub fn is_match(&self, path: &Path) -> bool {
        self.matching(path).next().is_some()
    }
}

pub(crate) fn artifact_glob(pattern: &str) -> Result<Glob, globset::Error> {
    let parts: Vec<_> = pattern.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    GlobBuilder::new(&parts.join("/")).literal_separator(true).build()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stays_in_its_folder_and_a_folder_takes_in_all_below() {
        let globs = ArtifactGlobs::new(&["*.so".into(), "./dist/".into(), "out/**/*.a".into()]).unwrap();
        let matching = |path| globs.matching(Path::new(path)).collect::<Vec<_>>();
        assert_eq!(matching("lib.so"), [0]);
        assert_eq!(matching("dist/a/b.txt"), [1]);
        assert_eq!(matching("out/x/y/z.a"), [2]);
        assert!(matching("src/lib.so").is_empty());
        assert!(matching("distant").is_empty());
    }

    #[test]
    fn names_bits_and_links_are_part_of_a_result() {
        let file = Artifact { path: "a".into(), sha256: Digest::of("x"), size: 1, executable: false, link: None };
        let others = [
            Artifact { path: "b".into(), ..file.clone() },
            Artifact { executable: true, ..file.clone() },
            Artifact { link: Some("x".into()), ..file.clone() },
            Artifact { sha256: Digest::of("y"), ..file.clone() },
        ];
        for other in others {
            assert_ne!(result_digest(std::slice::from_ref(&file)), result_digest(&[other]));
        }
    }
}
