//! Takes in files that were built elsewhere, as if a run had made them.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use anyhow::anyhow;
use samebits_model::artifact::{Artifact, ArtifactGlobs};
use samebits_model::recipe::Origin;
use samebits_model::task_error::Result;

use super::{Context, artifacts};
use crate::subprocess::ARCHIVE_FILE;

pub fn receive(context: &Context, origin: &Origin, name: Option<&str>, timeout: Duration) -> Result<Vec<Artifact>> {
    let dirs = context.dirs()?;
    let file = dirs.source().join(name.unwrap_or(ARCHIVE_FILE).trim_end_matches('/'));
    fs::create_dir_all(file.parent().unwrap_or(&file))?;
    match origin {
        Origin::Upload { sha256 } if name.is_none() => context.unpack_upload(&dirs, *sha256, timeout)?,
        Origin::Upload { sha256 } => context.store.fetch(*sha256, &file)?,
        Origin::Url { url, sha256 } => {
            context.download(&dirs, url, *sha256, timeout)?;
            fs::rename(dirs.home().join(ARCHIVE_FILE), &file)?;
        }
        Origin::Git { .. } | Origin::Files { .. } => {
            return Err(anyhow!("files to match must be an upload or a URL").into());
        }
    }
    let found = artifacts::collect(&dirs.source(), &ArtifactGlobs::new(&["*".into()])?, 0, &BTreeSet::new())?;
    found.store(context.store)?;
    Ok(found.artifacts)
}
