//! Packs a local folder.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use ignore::WalkBuilder;

use crate::snapshot::{Packer, is_compiled};

/// Writes the folder to `archive`, less `.git` and what git ignores. The archive's own folder is left out too.
pub fn pack(folder: &Path, archive: &Path) -> Result<()> {
    let folder = folder.canonicalize().with_context(|| format!("cannot read {}", folder.display()))?;
    let mut packer = Packer::new(File::create(archive)?)?;
    let own_folder = archive.canonicalize()?.parent().map(Path::to_path_buf);
    let in_repository = folder.ancestors().any(|parent| parent.join(".git").exists());
    let walk = WalkBuilder::new(&folder)
        .hidden(false)
        .ignore(false)
        .parents(in_repository)
        .require_git(in_repository)
        .filter_entry(move |entry| entry.file_name() != ".git" && Some(entry.path()) != own_folder.as_deref())
        .build();
    let mut paths = walk.skip(1).map(|entry| Ok(entry?.into_path())).collect::<Result<BTreeSet<_>>>()?;
    if in_repository {
        paths.extend(tracked_files(&folder));
    }
    for path in paths {
        let metadata = path.symlink_metadata()?;
        // What an earlier build left must look stale, or make would skip the very steps that are to be tested.
        let is_left_over = metadata.is_file() && is_compiled(&path).unwrap_or(false);
        let mtime = if is_left_over { 0 } else { metadata.mtime().max(0) as u64 };
        packer.add(path.strip_prefix(&folder)?, &path, &metadata, mtime)?;
    }
    packer.finish()
}

/// Writes all that is in the folder to `archive`, whatever git would ignore.
pub fn pack_whole(folder: &Path, archive: &Path) -> Result<()> {
    let mut packer = Packer::new(File::create(archive)?)?;
    for entry in WalkBuilder::new(folder).standard_filters(false).sort_by_file_name(OsStr::cmp).build().skip(1) {
        let path = entry?.into_path();
        packer.add(path.strip_prefix(folder)?, &path, &path.symlink_metadata()?, 0)?;
    }
    packer.finish()
}

/// Git keeps a file that it tracks even if `.gitignore` matches it.
fn tracked_files(folder: &Path) -> Vec<PathBuf> {
    let listing = Command::new("git")
        .args(["-c", "core.fsmonitor=", "ls-files", "-z", "--recurse-submodules"])
        .current_dir(folder)
        .output();
    let names = listing.map(|output| output.stdout).unwrap_or_default();
    let paths =
        names.split(|byte| *byte == 0).filter(|name| !name.is_empty()).map(|name| folder.join(OsStr::from_bytes(name)));
    let is_really_inside =
        |path: &PathBuf| path.parent().is_some_and(|parent| parent.canonicalize().is_ok_and(|real| real == parent));
    paths.filter(|path| path.symlink_metadata().is_ok()).filter(is_really_inside).collect()
}
