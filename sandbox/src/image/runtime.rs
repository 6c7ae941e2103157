//! The loader and libraries that this program needs, so that it can start in an image with another C library or none.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

const FOLDER_INSIDE: &str = "/.samebits/lib";

/// Empty for a static program.
pub struct Runtime {
    /// Each file, and where it lies inside.
    pub files: Vec<(PathBuf, PathBuf)>,
    /// The words that come before the program's path.
    pub launcher: Vec<PathBuf>,
}

impl Runtime {
    pub fn of(program: &Path) -> Result<Self> {
        let listing =
            Command::new("ldd").arg(program).env_remove("LD_PRELOAD").output().context("cannot start ldd")?.stdout;
        let mut runtime = Self { files: Vec::new(), launcher: Vec::new() };
        for line in
            String::from_utf8_lossy(&listing).lines().filter_map(|line| Some(line.trim().rsplit_once(" (0x")?.0))
        {
            let (name, file) = line.split_once(" => ").unwrap_or((line, line));
            let Some(short_name) = Path::new(name).file_name().filter(|_| file.starts_with('/')) else { continue };
            let inside = Path::new(FOLDER_INSIDE).join(short_name);
            // Only the loader is asked for by its whole path.
            if name.starts_with('/') {
                runtime.launcher = vec![inside.clone(), "--library-path".into(), FOLDER_INSIDE.into()];
            }
            runtime.files.push((file.into(), inside));
        }
        Ok(runtime)
    }
}
