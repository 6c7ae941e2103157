//! Where a task's blobs come from and go to.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use samebits_model::digest::Digest;
use samebits_model::protocol::Lacking;
use samebits_model::section::Section;
use sha2::{Digest as _, Sha256};

pub trait BlobStore {
    /// Makes a new file at `to` that holds the blob.
    fn fetch(&self, digest: Digest, to: &Path) -> Result<()>;
    fn lacking(&self, digests: &[Digest]) -> Result<Lacking>;
    fn store(&self, digest: Digest, file: &Path) -> Result<()>;

    fn store_all(&self, files: &[(Digest, &Path)]) -> Result<()> {
        files.iter().try_for_each(|(digest, file)| self.store(*digest, file))
    }

    /// Stores a file unless it is there already.
    fn keep(&self, file: &Path) -> Result<Digest> {
        let digest = hash_file(file)?;
        if !self.lacking(&[digest])?.blobs.is_empty() {
            self.store(digest, file)?;
        }
        Ok(digest)
    }
}

/// The blob store of a check with no server. It must be on the same file system as the executor's scratch folder.
pub struct FolderBlobStore {
    folder: PathBuf,
    /// The sections of each artifact that has been opened.
    pub outlines: RefCell<HashMap<Digest, Vec<Section>>>,
}

impl FolderBlobStore {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, outlines: RefCell::default() }
    }

    pub fn path(&self, digest: Digest) -> PathBuf {
        self.folder.join(digest.to_string())
    }
}

impl BlobStore for FolderBlobStore {
    fn fetch(&self, digest: Digest, to: &Path) -> Result<()> {
        fs::hard_link(self.path(digest), to).with_context(|| format!("cannot read the blob {digest}"))
    }

    fn lacking(&self, digests: &[Digest]) -> Result<Lacking> {
        let (digests, outlines) = (digests.iter().copied(), self.outlines.borrow());
        Ok(Lacking {
            outlines: digests.clone().filter(|digest| !outlines.contains_key(digest)).collect(),
            blobs: digests.filter(|digest| !self.path(*digest).exists()).collect(),
        })
    }

    fn store(&self, digest: Digest, file: &Path) -> Result<()> {
        fs::hard_link(file, self.path(digest)).with_context(|| format!("cannot keep the blob {digest}"))
    }
}

pub fn hash_file(path: &Path) -> Result<Digest> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    hash(BufReader::with_capacity(1 << 18, file))
}

pub(crate) fn hash(mut reader: impl BufRead) -> Result<Digest> {
    let mut hasher = Sha256::new();
    loop {
        let chunk = reader.fill_buf()?;
        if chunk.is_empty() {
            return Ok(hasher.into());
        }
        hasher.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
}
