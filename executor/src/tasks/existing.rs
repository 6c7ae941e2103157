//! The files that an artifact glob matches before the build has run. Each is a stale output or source.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use samebits_sandbox::JobDirs;

use super::generated::Paths;
use crate::snapshot;

const SNIFFED_BYTES: u64 = 8000;

/// Paths are relative to the source folder.
#[derive(Default)]
pub struct Existing {
    /// Compiled, named exactly in `artifacts`, or suspected by whoever sent the source.
    pub likely_outputs: Paths,
    pub others: Paths,
    /// Those of `others` that are text.
    pub text: Paths,
    /// Those in a `.git`, which are never artifacts.
    pub of_git: Paths,
}

impl Existing {
    /// `dirs` is a fresh copy of the source.
    pub fn sort(dirs: &JobDirs, matching: Vec<PathBuf>, is_suspected: impl Fn(&Path) -> bool) -> Self {
        let mut existing = Self::default();
        for path in matching {
            let file = dirs.source().join(&path);
            if path.iter().any(|part| part == ".git") {
                existing.of_git.insert(path);
            } else if is_suspected(&path) || snapshot::is_compiled(&file) {
                existing.likely_outputs.insert(path);
            } else {
                existing.text.extend(is_text(&file).then(|| path.clone()));
                existing.others.insert(path);
            }
        }
        existing
    }
}

fn is_text(file: &Path) -> bool {
    let mut start = Vec::new();
    !file.is_symlink()
        && File::open(file).and_then(|file| file.take(SNIFFED_BYTES).read_to_end(&mut start)).is_ok()
        && !start.contains(&0)
}
