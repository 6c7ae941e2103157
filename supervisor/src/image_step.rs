//! One `RUN` of a Dockerfile, from the exec of its command to the end of that process.
//!
//! The builder itself is no step. It only moves files between layers, so it is not traced, and it sees their real status.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread;

use libc::pid_t;

use crate::heap;

/// The program of buildah's that starts each step.
pub const STARTER: &str = "buildah-chroot-exec";
const PID_STRIDE: u32 = 1024;

pub struct ImageStep {
    pub process: pid_t,
    /// Keeps the files within reach after the process has ended.
    root: File,
    has_preload_file: bool,
}

impl ImageStep {
    /// The file for the loader is there in every run, so that the layers do not depend on the plan.
    pub fn begin(process: pid_t) -> io::Result<Self> {
        let mut step = Self { process, root: File::open(root_of(process))?, has_preload_file: false };
        let written =
            File::create_new(step.preload_file()).and_then(|mut file| file.write_all(preload_line().as_bytes()));
        step.has_preload_file = written.is_ok();
        Ok(step)
    }

    pub fn root(&self) -> PathBuf {
        format!("/proc/self/fd/{}/", self.root.as_raw_fd()).into()
    }

    pub fn device(&self) -> io::Result<u64> {
        Ok(self.root.metadata()?.dev())
    }

    /// Whether the image has a file of its own in the place of ours.
    pub fn has_own_preload_file(&self) -> bool {
        !self.has_preload_file && self.preload_file().exists()
    }

    /// buildah mounts a file of its own there, so this changes no layer.
    pub fn fill_hostname_file(&self, hostname: &str) -> io::Result<()> {
        let file = self.root().join("etc/hostname");
        let is_empty = file.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() <= 1);
        if is_empty { fs::write(file, format!("{hostname}\n")) } else { Ok(()) }
    }

    fn preload_file(&self) -> PathBuf {
        self.root().join(heap::PRELOAD_FILE.trim_start_matches('/'))
    }
}

impl Drop for ImageStep {
    fn drop(&mut self) {
        let file = self.preload_file();
        let is_ours = self.has_preload_file && file.symlink_metadata().is_ok_and(|found| found.is_file());
        // The step may have added libraries of its own.
        let _ = match is_ours.then(|| fs::read_to_string(&file)).and_then(Result::ok) {
            Some(text) if text == preload_line() => fs::remove_file(file),
            Some(text) => fs::write(file, text.replace(&preload_line(), "")),
            None => Ok(()),
        };
    }
}

fn preload_line() -> String {
    format!("{}\n", heap::LIBRARY_IN_IMAGE)
}

pub fn root_of(process: pid_t) -> PathBuf {
    format!("/proc/{process}/root").into()
}

pub fn is_in_image(process: pid_t) -> bool {
    let identity = |folder: &Path| fs::metadata(folder).map(|folder| (folder.dev(), folder.ino())).ok();
    identity(&root_of(process)) != identity("/".as_ref())
}

/// The builder starts another number of threads in each run. So ids are used up until the next one depends on the plan alone,
/// which has set our own.
pub fn level_process_ids() {
    let next_id = || thread::spawn(|| nix::unistd::gettid().as_raw() as u32).join().unwrap_or_default();
    let _ = (0..2 * PID_STRIDE).any(|_| next_id() % PID_STRIDE == std::process::id() % PID_STRIDE);
}
