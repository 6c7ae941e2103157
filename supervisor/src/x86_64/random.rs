//! Seeded randomness, for `getrandom`, `AT_RANDOM` and `/dev/urandom`.
//!
//! One stream for all would be handed out in whatever order parallel jobs ask. So each program has its own, seeded by
//! its parent program's seed, its command line, and how often that very command has been run.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::thread;

use libc::pid_t;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::stat::Mode;
use sha2::{Digest, Sha256};

use super::filter::NOT_FOR_RANDOM;
use super::tracee::Call;
use crate::Settings;

/// The most that the kernel itself gives in one call.
const MOST_AT_ONCE: usize = 1 << 25;
/// Within this many first bytes, no read from the device is cut short.
const PIPE_BYTES: i32 = 1 << 20;

pub struct Stream {
    /// Of the program. Its forks and threads share it, and pass it on to the programs that they start.
    lineage: u64,
    key: u64,
    children: u64,
    generator: fastrand::Rng,
}

pub struct Seeds<'s> {
    settings: &'s Settings,
    occurrences: HashMap<u64, u64>,
}

/// A named pipe that stands in for one opening of `/dev/urandom`.
pub struct Device {
    path: PathBuf,
    /// Keeps the first bytes in the pipe until the build has opened it.
    _both_ends: File,
    rest: Stream,
}

impl Stream {
    pub fn root(seed: u64) -> Self {
        Self::new(seed, seed)
    }

    fn new(lineage: u64, key: u64) -> Self {
        Self { lineage, key, children: 0, generator: fastrand::Rng::with_seed(key) }
    }

    pub fn child(&mut self) -> Self {
        self.children += 1;
        Self::new(self.lineage, mix(self.key, &self.children.to_ne_bytes()))
    }

    pub fn bytes(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.generator.fill(&mut bytes);
        bytes
    }

    pub fn serve(&mut self, call: &Call) -> io::Result<()> {
        let bytes = self.bytes((call.argument(1) as usize).min(MOST_AT_ONCE));
        call.memory.write(call.argument(0), &bytes)?;
        call.answer(bytes.len() as i64)
    }
}

impl<'s> Seeds<'s> {
    pub fn new(settings: &'s Settings) -> Self {
        Self { settings, occurrences: HashMap::new() }
    }

    pub fn for_program(&mut self, parent: &Stream, process: pid_t) -> Stream {
        let line = fs::read(format!("/proc/{process}/cmdline")).unwrap_or_default();
        let folder = fs::read_link(format!("/proc/{process}/cwd")).unwrap_or_default();
        let (line, folder) = (String::from_utf8_lossy(&line), folder.to_string_lossy());
        let words = line.split('\0').chain([&*folder]);
        let command = words.fold(parent.lineage, |key, word| mix(key, self.steady(word).as_bytes()));
        let occurrence = self.occurrences.entry(command).and_modify(|count| *count += 1).or_default();
        Stream::root(mix(command, &occurrence.to_ne_bytes()))
    }

    /// A word without what other factors, or chance, put into it.
    fn steady(&self, word: &str) -> String {
        let is_job_count =
            word.strip_prefix("-j").is_some_and(|count| count.bytes().all(|digit| digit.is_ascii_digit()));
        let temporary = self.settings.temporary_folders.iter().filter_map(|folder| word.find(folder)).min();
        let word = if is_job_count { "" } else { &word[..temporary.unwrap_or(word.len())] };
        self.settings.unseeded_texts.iter().fold(word.into(), |word: String, text| word.replace(text, ""))
    }
}

impl Device {
    /// Sends the call to a pipe if it opens a random device. `path` is the index of that argument.
    pub fn open(call: &Call, path: usize, random: &mut Stream) -> io::Result<Option<Self>> {
        // A trace stops at more opens, and must not change what they give.
        if call.argument(path + 1) as i32 & NOT_FOR_RANDOM != 0 {
            return Ok(None);
        }
        let opened = call.memory.read_some(call.argument(path), b"/dev/urandom\0".len())?;
        if !opened.starts_with(b"/dev/urandom\0") && !opened.starts_with(b"/dev/random\0") {
            return Ok(None);
        }
        let name = format!("/dev/shm/.samebits-random-{}", call.memory.0);
        nix::unistd::mkfifo(name.as_str(), Mode::S_IRUSR | Mode::S_IWUSR)?;
        let (mut both_ends, mut rest) = (File::options().read(true).write(true).open(&name)?, random.child());
        let capacity = fcntl(&both_ends, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES))
            .or_else(|_| fcntl(&both_ends, FcntlArg::F_GETPIPE_SZ))?;
        both_ends.write_all(&rest.bytes(capacity as usize))?;
        call.redirect(path, format!("{name}\0").as_bytes())?;
        Ok(Some(Self { path: name.into(), _both_ends: both_ends, rest }))
    }

    /// Goes on writing until the build closes its end.
    pub fn keep_filled(mut self) -> io::Result<()> {
        let mut pipe = File::options().write(true).custom_flags(libc::O_NONBLOCK).open(&self.path)?;
        fcntl(&pipe, FcntlArg::F_SETFL(OFlag::empty()))?;
        let mut rest = std::mem::replace(&mut self.rest, Stream::root(0));
        thread::Builder::new().spawn(move || while pipe.write_all(&rest.bytes(1 << 16)).is_ok() {}).map(drop)
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

pub fn mix(key: u64, bytes: &[u8]) -> u64 {
    let digest = Sha256::new().chain_update(key.to_ne_bytes()).chain_update(bytes).finalize();
    u64::from_ne_bytes(digest.as_chunks().0[0])
}
