//! Keeps each generated file that is read, since the build may delete or change it afterwards.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::linkat;
use samebits_model::digest::Digest;
use samebits_model::trace::{INPUTS_FILE, TraceSettings};

pub struct KeptInputs {
    /// It has no name until the build has ended, so the build cannot see it.
    file: File,
    room: u64,
    kept: Vec<(Digest, u64)>,
    known: HashSet<Digest>,
}

impl KeptInputs {
    /// `None` if none are wanted, or the file system has no nameless files.
    pub fn open(settings: &TraceSettings) -> Option<Self> {
        if settings.input_bytes == 0 {
            return None;
        }
        let file = File::options().write(true).custom_flags(libc::O_TMPFILE).open(settings.output.parent()?).ok()?;
        Some(Self { file, room: settings.input_bytes, kept: Vec::new(), known: HashSet::new() })
    }

    pub fn add(&mut self, link: &str, sha256: Digest, size: u64) {
        if size > self.room || !self.known.insert(sha256) {
            return;
        }
        match File::open(link).and_then(|input| io::copy(&mut input.take(size), &mut self.file)) {
            Ok(length) => {
                self.room -= length;
                self.kept.push((sha256, length));
            }
            // Part of it may have been written, and nothing can follow that.
            Err(_) => self.room = 0,
        }
    }

    pub fn save(self, folder: &Path) -> io::Result<Vec<(Digest, u64)>> {
        let link = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        linkat(AT_FDCWD, Path::new(&link), AT_FDCWD, &folder.join(INPUTS_FILE), AtFlags::AT_SYMLINK_FOLLOW)?;
        Ok(self.kept)
    }
}
