//! The files that git tracks in a checkout, which is only ever read.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};

use super::git::{git, records};

const SUBMODULE_MODE: &[u8] = b"160000";

pub struct Checkout {
    pub folder: PathBuf,
    /// As `git ls-files --stage -z` prints it.
    pub index: Vec<u8>,
}

/// The top of the checkout that tracks something in this folder, if one does.
pub fn top_of(folder: &Path) -> Result<Option<PathBuf>> {
    if !is_in_repository(folder) {
        return Ok(None);
    }
    let cannot_read = || format!("cannot read the git checkout around {}", folder.display());
    let top = git(folder, &["rev-parse", "--show-toplevel"]).path().with_context(cannot_read)?;
    let tracked = git(folder, &["ls-files", "-z"]).paths().with_context(cannot_read)?;
    Ok(if tracked.is_empty() { None } else { Some(top.canonicalize()?) })
}

pub fn is_in_repository(folder: &Path) -> bool {
    folder.ancestors().map(|above| above.join(".git")).any(|git| git.is_file() || git.join("HEAD").exists())
}

impl Checkout {
    pub fn read(folder: &Path) -> Result<Self> {
        let index = git(folder, &["ls-files", "--stage", "-z"]).bytes_for(&[]);
        Ok(Self { folder: folder.into(), index: index.with_context(|| format!("cannot read {}", folder.display()))? })
    }

    /// The user may have deleted some, or replaced their folder with a link.
    pub fn present_files(&self) -> Vec<PathBuf> {
        let mut real_folder = None;
        let mut is_present = |path: &PathBuf| {
            let folder = path.parent().map(Path::to_path_buf);
            if folder != real_folder && folder.as_ref().and_then(|folder| folder.canonicalize().ok()) == folder {
                real_folder.clone_from(&folder);
            }
            folder == real_folder && path.symlink_metadata().is_ok()
        };
        self.entries().map(|(_, path)| self.folder.join(path)).filter(|path| is_present(path)).collect()
    }

    pub fn populated_submodules(&self) -> Vec<PathBuf> {
        let folders = self.submodules().map(|(path, _)| self.folder.join(path));
        let mut populated: Vec<_> =
            folders.filter(|folder| !folder.is_symlink() && folder.join(".git").exists()).collect();
        populated.dedup();
        populated
    }

    /// Each with the commit that it should be at.
    pub fn submodules(&self) -> impl Iterator<Item = (&Path, String)> {
        self.entries().filter(|(details, _)| details.starts_with(SUBMODULE_MODE)).map(|(details, path)| {
            (path, String::from_utf8_lossy(details).split(' ').nth(1).unwrap_or_default().to_owned())
        })
    }

    pub fn committed_at(&self) -> Option<DateTime<Utc>> {
        let printed = git(&self.folder, &["rev-list", "--max-count=1", "--timestamp", "HEAD", "--"]).text().ok()?;
        DateTime::from_timestamp(printed.split(' ').next()?.parse().ok()?, 0)
    }

    /// The mode, object and stage, and then the path.
    fn entries(&self) -> impl Iterator<Item = (&[u8], &Path)> {
        records(&self.index).filter_map(|record| {
            let (details, path) = record.split_at(record.iter().position(|byte| *byte == b'\t')?);
            Some((details, Path::new(OsStr::from_bytes(&path[1..]))))
        })
    }
}
