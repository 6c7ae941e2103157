//! The mtimes of the files that a build makes. All times here are in nanoseconds since 1970.
//!
//! On a frozen clock, one mtime for all new files would make make and cargo silently skip rebuilds, while their real
//! order would differ between runs and end up in archives. So there are two views. Most programs see the frozen second
//! exactly. Those that compare or copy mtimes see the real order, squeezed into that one second.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::Settings;
use crate::call::Call;
use crate::clock::{Reading, SECOND, join, monotonic_now, real_now, split};
use crate::syscall::Layout;
use crate::syscall::Syscall;

/// A day, the longest that a build may take, fits into a second at this scale.
const SQUEEZE: i128 = 86_400;

const COMPARERS: [&str; 24] = [
    "make", "gmake", "bmake", "ninja", "samu", "cmake", "cargo", "sh", "dash", "bash", "zsh", "ksh", "mksh", "busybox",
    "test", "[", "find", "ls", "cp", "mv", "touch", "install", "rsync", "ccache",
];

#[derive(Clone)]
pub struct Mtimes {
    start: i128,
    real_start: i128,
    monotonic_start: i128,
    new_files_after: i128,
    clock_runs: bool,
    /// For each path and size of a file whose edits count: its last real mtime, and how often that has changed.
    edits: HashMap<(PathBuf, u64), (i128, i128)>,
}

/// What a call of the stat family asks about, and where its answer goes.
pub struct Stat {
    pub folder: i32,
    /// The address of the path, or 0.
    pub path: u64,
    pub flags: i32,
    pub answer: u64,
    /// Of the first of the times in the answer.
    offset: u64,
    times: usize,
    mtime_index: usize,
}

impl Stat {
    pub fn of(call: &Call) -> Option<Self> {
        let [first, second, third, fourth, fifth, _] = call.arguments;
        let (folder, path, flags, answer) = match call.syscall {
            Syscall::Stat => (libc::AT_FDCWD, first, 0, second),
            Syscall::Lstat => (libc::AT_FDCWD, first, libc::AT_SYMLINK_NOFOLLOW, second),
            Syscall::Fstat => (first as i32, 0, libc::AT_EMPTY_PATH, second),
            Syscall::Newfstatat => (first as i32, second, fourth as i32, third),
            Syscall::Statx => (first as i32, second, third as i32, fifth),
            _ => return None,
        };
        let (offset, times, mtime_index) = match call.layout {
            _ if call.syscall == Syscall::Statx => (64, 4, 3),
            Layout::Wide => (72, 3, 1),
            Layout::Narrow => (32, 3, 1),
            Layout::Stat64 => (64, 3, 1),
        };
        Some(Self { folder, path, flags, answer, offset, times, mtime_index })
    }

    /// Empty if the call is about the descriptor itself.
    pub fn read_path(&self, call: &Call) -> io::Result<PathBuf> {
        if self.path == 0 { Ok(PathBuf::new()) } else { call.memory.path(self.path) }
    }
}

impl Mtimes {
    pub fn new(settings: &Settings) -> Self {
        Self {
            start: i128::from(settings.time) * SECOND,
            real_start: real_now(),
            monotonic_start: monotonic_now(),
            new_files_after: i128::from(settings.new_files_after + 1) * SECOND,
            clock_runs: settings.clock_runs,
            edits: HashMap::new(),
        }
    }

    /// The clock that goes with a program's view of mtimes.
    pub fn clock(&self, compares_mtimes: bool) -> Reading {
        match (self.clock_runs, compares_mtimes) {
            (true, _) => Reading::Frozen(self.start).running_since(self.monotonic_start),
            // Or make would take every new file to be from the future.
            (false, true) => Reading::Frozen(self.start + SECOND - 1),
            (false, false) => Reading::Frozen(self.start),
        }
    }

    /// Shows every time of a file as its mtime, in an answer that the kernel has given. A thread is polling if it has
    /// just slept.
    pub fn amend(&mut self, call: &Call, stat: &Stat, compares_mtimes: bool, is_polling: bool) -> io::Result<()> {
        let (times, time_bytes) = (stat.answer + stat.offset, 2 * call.layout.word_bytes());
        let [seconds, nanoseconds] = call.memory.words(times + (time_bytes * stat.mtime_index) as u64, call.layout)?;
        let real = join(seconds, nanoseconds);
        let is_new = real >= self.new_files_after && real <= real_now() + SECOND;
        let elapsed = real - self.real_start;
        let shown = match (self.clock_runs, is_new, compares_mtimes) {
            // File systems read a coarser clock, so a new file can seem older than the run.
            (true, true, _) => self.start + elapsed.max(0),
            (false, true, true) => self.start + (1 + elapsed / SQUEEZE).clamp(1, SECOND - 1),
            (false, true, false) => self.start + self.count_edits(call, stat, real, is_polling).unwrap_or(0) * SECOND,
            // `cp -p` has copied a squeezed time.
            (false, false, false) if (self.start..self.start + SECOND).contains(&real) => self.start,
            _ => real,
        };
        call.memory.write(times, &call.layout.encode(&split(shown).repeat(stat.times)))
    }

    /// Python trusts a `.pyc` while its module has the same size and the same second of mtime. So a module gets one
    /// second newer each time that it is seen rewritten at one size. That count is the same in every run. The same
    /// goes for any file that a thread polls, since it may be waiting for the mtime to change.
    fn count_edits(&mut self, call: &Call, stat: &Stat, real: i128, is_polling: bool) -> Option<i128> {
        let path = stat.read_path(call).ok()?;
        if path.as_os_str().is_empty() || !(is_polling || path.extension() == Some(OsStr::new("py"))) {
            return None;
        }
        let path = fs::canonicalize(call.path_from(stat.folder, &path)).ok()?;
        let size = path.metadata().ok().filter(fs::Metadata::is_file)?.len();
        let (last, edits) = self.edits.entry((path, size)).or_insert((real, 0));
        if *last != real {
            (*last, *edits) = (real, *edits + 1);
        }
        Some(*edits)
    }
}

pub fn is_comparer(executable: &Path, settings: &Settings) -> bool {
    let mut names = COMPARERS.into_iter().chain(settings.mtime_comparers.iter().map(String::as_str));
    names.any(|name| executable.ends_with(name))
}
