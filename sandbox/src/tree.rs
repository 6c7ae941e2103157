//! Walks and removes folders that a build has had its hands on. Links are never followed.

use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

const SCRATCH_PREFIX: &str = "samebits-scratch-";

/// A folder that is removed on drop, even if a build left parts of it read-only.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn inside(parent: &Path) -> Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix(SCRATCH_PREFIX)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent);
        Ok(Self(folder.with_context(|| format!("cannot make a folder in {}", parent.display()))?.keep()))
    }

    pub fn is_at(path: &Path) -> bool {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(SCRATCH_PREFIX.as_bytes()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Err(error) = remove(&self.0) {
            tracing::warn!("cannot remove {}: {error}", self.0.display());
        }
    }
}

pub fn remove(folder: &Path) -> io::Result<()> {
    fs::remove_dir_all(folder).or_else(|_| {
        walk::<anyhow::Error>(folder, &mut |_, _| Ok(())).map_err(io::Error::other)?;
        fs::remove_dir_all(folder)
    })
}

/// Visits all below `root`, by relative path and in order, each folder before its contents.
/// It opens folders to their owner on the way, so that nothing can hide behind a mode.
pub fn walk<E: From<io::Error> + From<anyhow::Error>>(
    root: &Path,
    visit: &mut dyn FnMut(&Path, &Metadata) -> Result<(), E>,
) -> Result<(), E> {
    let mut pending = vec![PathBuf::new()];
    while let Some(relative) = pending.pop() {
        let path = root.join(&relative);
        let metadata = path.symlink_metadata()?;
        if !relative.as_os_str().is_empty() {
            visit(&relative, &metadata)?;
        }
        if metadata.is_dir() {
            grant(&path, &metadata, 0o700)?;
            let mut entries = fs::read_dir(&path)?
                .map(|entry| Ok(relative.join(entry?.file_name())))
                .collect::<io::Result<Vec<_>>>()?;
            entries.sort_by(|a, b| b.cmp(a));
            pending.extend(entries);
        }
    }
    Ok(())
}

/// Adds permission bits to a file or folder.
pub fn grant(path: &Path, metadata: &Metadata, bits: u32) -> io::Result<()> {
    let mode = metadata.permissions().mode();
    if mode & bits == bits { Ok(()) } else { fs::set_permissions(path, Permissions::from_mode(mode | bits)) }
}

pub fn is_executable(metadata: &Metadata) -> bool {
    metadata.is_file() && metadata.permissions().mode() & 0o100 != 0
}
