//! The snapshots that runs have started from, so that the next run need not download its own.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use anyhow::{Context, Result};
use samebits_executor::hash_file;
use samebits_model::digest::Digest;

const MOST_FILES: usize = 1000;

/// The folder is all of its state: a file is named by its hash, and its mtime is its last use.
pub struct Cache {
    folder: PathBuf,
    bytes: u64,
    changing: Mutex<()>,
}

impl Cache {
    pub fn open(folder: PathBuf, bytes: u64) -> Result<Self> {
        let cache = Self { folder, bytes, changing: Mutex::default() };
        let opened = fs::create_dir_all(&cache.folder).and_then(|()| cache.shrink_to(bytes));
        opened.with_context(|| format!("cannot use {}", cache.folder.display()))?;
        Ok(cache)
    }

    /// Whether `to` now holds the blob. The copy is hashed, so a torn or rotten file is only a miss.
    pub(super) fn copy_out(&self, digest: Digest, to: &Path) -> bool {
        let file = self.folder.join(digest.to_string());
        fs::copy(&file, to).is_ok()
            && hash_file(to).is_ok_and(|found| found == digest)
            && File::open(&file).and_then(|file| file.set_modified(SystemTime::now())).is_ok()
    }

    pub(super) fn copy_in(&self, digest: Digest, from: &Path) -> io::Result<()> {
        let Some(room_for_others) = self.bytes.checked_sub(from.metadata()?.len()) else { return Ok(()) };
        let _changing = self.changing.lock().unwrap_or_else(PoisonError::into_inner);
        self.shrink_to(room_for_others)?;
        fs::copy(from, self.folder.join(digest.to_string())).map(drop)
    }

    pub(super) fn clear(&self) -> io::Result<()> {
        let _changing = self.changing.lock().unwrap_or_else(PoisonError::into_inner);
        self.shrink_to(0)
    }

    fn shrink_to(&self, bytes: u64) -> io::Result<()> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let metadata = entry.metadata()?;
            files.push((Reverse(metadata.modified()?), metadata.len(), entry.path()));
        }
        files.sort();
        let mut bytes_so_far = 0;
        for (rank, (_, size, path)) in files.into_iter().enumerate() {
            bytes_so_far += size;
            if bytes_so_far > bytes || rank + 1 >= MOST_FILES {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_least_recently_used_go_and_wrong_bytes_are_a_miss() {
        let home = tempfile::tempdir().unwrap();
        let (cache, file) = (Cache::open(home.path().join("cache"), 8).unwrap(), home.path().join("file"));
        let cached = |text: &str| cache.folder.join(Digest::of(text).to_string());
        let add = |text: &str, second| {
            fs::write(&file, text).unwrap();
            cache.copy_in(Digest::of(text), &file).unwrap();
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(second);
            File::open(cached(text)).and_then(|file| file.set_modified(time)).is_ok()
        };
        let has = |text: &str| cache.copy_out(Digest::of(text), &file) && fs::read(&file).unwrap() == text.as_bytes();
        assert!(add("aaaa", 1) && add("bbbb", 2) && has("aaaa") && add("cccc", 3));
        assert!(!add("too large", 4));
        assert_eq!(["aaaa", "bbbb", "cccc"].map(has), [true, false, true]);
        fs::write(cached("aaaa"), "aaab").unwrap();
        assert!(!has("aaaa"));
    }
}
