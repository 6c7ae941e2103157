//! The unpacked images of this machine, which its workers share. Those that were used longest ago make room.
//!
//! Each has a folder, where `ready` appears by one rename. Its users hold a shared lock on `in-use`.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use samebits_model::digest::Digest;
use samebits_model::task_error::TaskError;

use crate::tree;

pub struct ImageCache {
    pub folder: PathBuf,
    pub most_bytes: u64,
}

/// Keeps an image from being removed.
pub struct ImageGuard {
    pub folder: PathBuf,
    _lock: File,
}

impl ImageCache {
    /// If the image is not here, `fill` puts it in an empty folder and gives its size.
    pub fn lend(
        &self,
        reference: &str,
        fill: impl FnOnce(&Path) -> Result<u64, TaskError>,
    ) -> Result<ImageGuard, TaskError> {
        let place = self.folder.join(Digest::of(reference).to_string());
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&place);
        made.with_context(|| format!("cannot keep images in {}", self.folder.display()))?;
        let (in_use, filling) = (File::create(place.join("in-use"))?, File::create(place.join("filling"))?);
        in_use.lock_shared()?;
        in_use.set_modified(SystemTime::now())?;
        filling.lock()?;

        let (ready, draft) = (place.join("ready"), place.join("draft"));
        if !ready.exists() {
            discard(&draft)?;
            fs::create_dir(&draft)?;
            let bytes = fill(&draft).inspect_err(|_| drop(discard(&draft)))?;
            fs::write(draft.join("bytes"), bytes.to_string())?;
            // After a power cut, a half-written compiler would be blamed on the build.
            nix::unistd::syncfs(&filling)?;
            fs::rename(&draft, &ready)?;
            self.shrink_to(self.most_bytes)?;
        }
        Ok(ImageGuard { folder: ready, _lock: in_use })
    }

    pub fn shrink_to(&self, most_bytes: u64) -> io::Result<()> {
        let described = |place: PathBuf| {
            let bytes: u64 = fs::read_to_string(place.join("ready/bytes")).ok()?.parse().ok()?;
            Some((place.join("in-use").metadata().ok()?.modified().ok()?, bytes, place))
        };
        let mut images: Vec<_> =
            fs::read_dir(&self.folder)?.filter_map(|entry| described(entry.ok()?.path())).collect();
        images.sort();
        let mut total: u64 = images.iter().map(|(_, bytes, _)| bytes).sum();
        for (_, bytes, place) in images {
            let in_use = File::open(place.join("in-use"))?;
            if total > most_bytes && in_use.try_lock().is_ok() {
                // Another worker may have been quicker.
                let _ = fs::rename(place.join("ready"), place.join("draft"));
                discard(&place.join("draft"))?;
                total -= bytes;
            }
        }
        Ok(())
    }
}

fn discard(folder: &Path) -> io::Result<()> {
    if folder.exists() { tree::remove(folder) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_image_used_longest_ago_goes_first_unless_it_is_in_use() {
        let folder = tempfile::tempdir().unwrap();
        let cache = ImageCache { folder: folder.path().into(), most_bytes: 30 };
        let lend = |name| cache.lend(name, |_| Ok(10)).unwrap();
        let (busy, [old, recent]) = (lend("busy"), ["old", "recent"].map(|name| lend(name).folder));
        let new = lend("new");
        assert_eq!([&busy.folder, &old, &recent, &new.folder].map(|folder| folder.exists()), [true, false, true, true]);

        assert!(cache.lend("recent", |_| Err(TaskError::failed("it is filled twice"))).is_ok());
        assert!(
            cache
                .lend("old", |draft| Ok(fs::write(draft.join("half"), "").and(Err(io::Error::other("cut")))?))
                .is_err()
        );
        assert!(!lend("old").folder.join("half").exists());
    }
}
