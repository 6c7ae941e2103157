//! The wall clock, and the mtimes of new files. Monotonic clocks stay real.
//!
//! On a frozen clock, one mtime for all new files would make make and cargo silently skip rebuilds, while their real
//! order would differ between runs and end up in archives. So there are two views. Most programs see the frozen second
//! exactly. Those that compare or copy mtimes see the real order, squeezed into that one second.

use std::io;
use std::time::{SystemTime, UNIX_EPOCH};

use libc::pid_t;

use super::calls::Unfinished;
use super::tracee::{Call, Memory};
use crate::Settings;

const SECOND: i128 = 1_000_000_000;
/// A day, the longest that a build may take, fits into a second at this scale.
const SQUEEZE: i128 = 86_400;
/// A smaller deadline is on a monotonic clock, which counts from boot.
const EARLIEST_WALL_SECONDS: i64 = 1_000_000_000;

const MTIME_COMPARERS: [&str; 24] = [
    "make", "gmake", "bmake", "ninja", "samu", "cmake", "cargo", "sh", "dash", "bash", "zsh", "ksh", "mksh", "busybox",
    "test", "[", "find", "ls", "cp", "mv", "touch", "install", "rsync", "ccache",
];

/// Where the times lie in what a stat call returns.
pub struct StatLayout {
    first_time: u64,
    count: usize,
    mtime_index: usize,
}

pub const STAT: StatLayout = StatLayout { first_time: 72, count: 3, mtime_index: 1 };
pub const STATX: StatLayout = StatLayout { first_time: 64, count: 4, mtime_index: 3 };

/// All in nanoseconds since 1970.
#[derive(Clone, Copy)]
pub struct Clock {
    start: i128,
    real_start: i128,
    new_files_after: i128,
    runs: bool,
}

impl Clock {
    pub fn new(settings: &Settings) -> Self {
        let (start, new_files_after) =
            (i128::from(settings.time) * SECOND, i128::from(settings.new_files_after + 1) * SECOND);
        Self { start, real_start: real_now(), new_files_after, runs: settings.clock_runs }
    }

    pub fn now(&self, compares_mtimes: bool) -> i128 {
        match (self.runs, compares_mtimes) {
            (true, _) => self.start + (real_now() - self.real_start),
            // Or make would take every new file to be from the future.
            (false, true) => self.start + SECOND - 1,
            (false, false) => self.start,
        }
    }

    /// Shows every time of a file as its mtime.
    pub fn amend_stat(
        &self,
        memory: Memory,
        address: u64,
        layout: &StatLayout,
        compares_mtimes: bool,
    ) -> io::Result<()> {
        let times = address + layout.first_time;
        let [seconds, nanoseconds] = memory.words(times + 16 * layout.mtime_index as u64)?;
        let shown = self.mtime(join(seconds, nanoseconds & 0xffff_ffff), compares_mtimes);
        memory.write_words(times, &split(shown).repeat(layout.count))
    }

    fn mtime(&self, real: i128, compares_mtimes: bool) -> i128 {
        let is_new = real >= self.new_files_after && real <= real_now() + SECOND;
        let elapsed = real - self.real_start;
        match (self.runs, is_new, compares_mtimes) {
            // File systems read a coarser clock, so a new file can seem older than the run.
            (true, true, _) => self.start + elapsed.max(0),
            (false, true, true) => self.start + (1 + elapsed / SQUEEZE).clamp(1, SECOND - 1),
            (false, true, false) => self.start,
            // `cp -p` has copied a squeezed time.
            (false, false, false) if (self.start..self.start + SECOND).contains(&real) => self.start,
            _ => real,
        }
    }
}

pub fn compares_mtimes(process: pid_t, settings: &Settings) -> bool {
    let program = std::fs::read_link(format!("/proc/{process}/exe")).unwrap_or_default();
    let mut names = MTIME_COMPARERS.into_iter().chain(settings.mtime_comparers.iter().map(String::as_str));
    names.any(|name| program.ends_with(name))
}

/// Answers `clock_gettime`, `gettimeofday` or `time`.
pub fn tell(call: &Call, now: i128) -> io::Result<()> {
    let [seconds, nanoseconds] = split(now);
    let write = |index, words: &[i64]| {
        if call.argument(index) == 0 { Ok(()) } else { call.memory.write_words(call.argument(index), words) }
    };
    match call.number() {
        libc::SYS_time => write(0, &[seconds]).and_then(|()| call.answer(seconds)),
        libc::SYS_gettimeofday => {
            write(0, &[seconds, nanoseconds / 1000]).and_then(|()| write(1, &[0])).and_then(|()| call.answer(0))
        }
        _ => write(1, &[seconds, nanoseconds]).and_then(|()| call.answer(0)),
    }
}

/// Moves a deadline from the build's clock to the real one, or the wait would end at once or never.
/// It lies `words_before` words into what the argument points to.
pub fn move_deadline(call: &Call, argument: usize, words_before: usize, now: i128) -> io::Result<Option<Unfinished>> {
    let address = call.argument(argument);
    if address == 0 {
        return Ok(None);
    }
    let [seconds, nanoseconds] = call.memory.words(address + 8 * words_before as u64)?;
    if seconds < EARLIEST_WALL_SECONDS {
        return Ok(None);
    }
    let mut moved = call.memory.read_some(address, 8 * words_before).unwrap_or_default();
    moved.extend(
        split(real_now() + (join(seconds, nanoseconds) - now).max(0)).iter().flat_map(|word| word.to_ne_bytes()),
    );
    call.redirect(argument, &moved).map(|()| Some(Unfinished::Restore))
}

fn real_now() -> i128 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i128)
}

fn join(seconds: i64, nanoseconds: i64) -> i128 {
    i128::from(seconds) * SECOND + i128::from(nanoseconds)
}

fn split(time: i128) -> [i64; 2] {
    [time.div_euclid(SECOND).min(i64::MAX.into()) as i64, time.rem_euclid(SECOND) as i64]
}
