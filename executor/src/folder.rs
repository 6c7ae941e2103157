//! Packs a local folder as it is.

use std::fs::File;
use std::path::Path;

use anyhow::Result;
use samebits_model::task_error::TaskError;
use walkdir::WalkDir;

use crate::snapshot::Packer;

/// Writes all that is in the folder to `archive`, whatever git would ignore.
pub fn pack_whole(folder: &Path, archive: &Path) -> Result<()> {
    let mut packer = Packer::new(File::create(archive)?)?;
    for entry in WalkDir::new(folder).min_depth(1).sort_by_file_name() {
        let path = entry?.into_path();
        packer.add(path.strip_prefix(folder)?, &path, &path.symlink_metadata()?, 0).map_err(TaskError::into_anyhow)?;
    }
    packer.finish().map_err(TaskError::into_anyhow)
}
