//! Finds a run's artifacts, from outside the sandbox and once nothing runs in it any more.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use samebits_model::artifact::{Artifact, ArtifactGlobs};
use samebits_model::digest::Digest;
use samebits_model::limits;
use samebits_model::protocol::Lacking;
use samebits_model::task_error::{Result, TaskError};
use samebits_model::text::escape_path;
use samebits_sandbox::tree;

use crate::blob_store::{BlobStore, hash_file};

const OTHERS_SHOWN: usize = 12;

#[derive(Default)]
pub struct Found {
    pub artifacts: Vec<Artifact>,
    /// One file for each distinct content.
    pub files: BTreeMap<Digest, PathBuf>,
    matched_globs: BTreeSet<usize>,
    /// What else the build wrote, for whoever has to fix a glob.
    others: Vec<String>,
}

pub fn collect(folder: &Path, globs: &ArtifactGlobs, source_mtime: i64, except: &BTreeSet<PathBuf>) -> Result<Found> {
    let mut found = Found::default();
    let (mut matches, mut bytes) = (Vec::new(), 0);
    tree::walk::<TaskError>(folder, &mut |relative, metadata| {
        if (!metadata.is_file() && !metadata.is_symlink()) || except.contains(relative) {
            return Ok(());
        }
        let name = escape_path(relative);
        if !globs.is_match(relative) {
            found.others.extend((metadata.mtime() != source_mtime && !relative.starts_with(".git")).then_some(name));
            return Ok(());
        }
        bytes += metadata.len();
        check_limits(&name, metadata.len(), matches.len(), bytes)?;
        found.matched_globs.extend(globs.matching(relative));
        matches.push((name, folder.join(relative), metadata.clone()));
        Ok(())
    })?;

    for (path, file, metadata) in matches {
        let (sha256, link) = if metadata.is_symlink() {
            let target = file.read_link()?;
            (Digest::of(target.as_os_str().as_bytes()), Some(escape_path(&target)))
        } else {
            tree::grant(&file, &metadata, 0o400)?;
            let sha256 = hash_file(&file)?;
            found.files.insert(sha256, file);
            (sha256, None)
        };
        found.artifacts.push(Artifact {
            path,
            sha256,
            size: metadata.len(),
            executable: tree::is_executable(&metadata),
            link,
        });
    }
    Ok(found)
}

fn check_limits(name: &str, size: u64, earlier_files: usize, total_bytes: u64) -> Result<()> {
    let message = if earlier_files >= limits::ARTIFACTS {
        format!("there are over {} artifacts; pack them into an archive", limits::ARTIFACTS)
    } else if size > limits::BLOB_BYTES {
        format!("{name} is over the limit of {} for one artifact", limits::size(limits::BLOB_BYTES))
    } else if total_bytes > limits::RESULT_BYTES {
        format!("the artifacts are over the limit of {} in all", limits::size(limits::RESULT_BYTES))
    } else {
        return Ok(());
    };
    Err(TaskError::failed(message))
}

impl Found {
    /// Returns what the blob store lacked before.
    pub fn store(&self, store: &dyn BlobStore) -> Result<Lacking> {
        let lacking = store.lacking(&self.files.keys().copied().collect::<Vec<_>>())?;
        let files = lacking.blobs.iter().filter_map(|digest| Some((*digest, self.files.get(digest)?.as_path())));
        store.store_all(&files.collect::<Vec<_>>())?;
        Ok(lacking)
    }

    pub fn unmatched<'a>(&self, patterns: &'a [String]) -> Option<&'a String> {
        patterns.iter().enumerate().find(|(index, _)| !self.matched_globs.contains(index)).map(|(_, pattern)| pattern)
    }

    pub fn describe_others(&self) -> String {
        let mut nearest: Vec<_> = self.others.iter().map(String::as_str).collect();
        nearest.sort_by_key(|path| path.matches('/').count());
        match nearest.len() {
            0 => "the build wrote no other file".into(),
            count if count <= OTHERS_SHOWN => format!("the build wrote {}", nearest.join(", ")),
            count => {
                format!("the build wrote {} and {} more", nearest[..OTHERS_SHOWN].join(", "), count - OTHERS_SHOWN)
            }
        }
    }
}
