//! Where samebits keeps things by default.

use std::env;
use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

pub fn data_folder(given: Option<&Path>) -> Result<PathBuf> {
    let folder = given.map(PathBuf::from).or_else(|| own_folder("XDG_DATA_HOME", ".local/share"));
    let folder = folder.context("there is no home folder; name a data folder with --data")?;
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&folder)
        .with_context(|| format!("cannot make {}", folder.display()))?;
    Ok(folder.canonicalize()?)
}

/// `None` if this user has nowhere to keep one.
pub fn cache_folder() -> Option<PathBuf> {
    own_folder("XDG_CACHE_HOME", ".cache").filter(|folder| std::fs::create_dir_all(folder).is_ok())
}

/// Keeps other processes out of a folder until the result is dropped, or we die.
pub fn claim(folder: &Path) -> Result<File> {
    let lock = File::create(folder.join("lock")).with_context(|| format!("cannot write to {}", folder.display()))?;
    lock.try_lock().map_err(|_| {
        anyhow!("another samebits is using {}; stop it, or name another folder with --data", folder.display())
    })?;
    Ok(lock)
}

fn own_folder(variable: &str, in_home: &str) -> Option<PathBuf> {
    let chosen = env::var_os(variable).map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(chosen.or_else(|| Some(env::home_dir()?.join(in_home)))?.join("samebits"))
}
