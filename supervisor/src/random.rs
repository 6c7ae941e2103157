//! Seeded randomness, for `getrandom`, `AT_RANDOM` and `/dev/urandom`.
//!
//! One stream for all would be handed out in whatever order parallel jobs ask. So each program has its own, seeded by
//! the plan's seed and its identity. That follows from its parent's identity, its command line, and how often that very
//! command has been run. So a step that runs again alone gets the bytes that it would get in a build under the same plan.

use std::collections::HashMap;
use std::{fs, io};

use libc::pid_t;
use sha2::{Digest, Sha256};

use crate::Settings;
use crate::call::Call;

/// The most that the kernel itself gives in one call.
const MOST_AT_ONCE: usize = 1 << 25;

/// Odd, so that no two seeds give one key.
const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

pub struct Stream {
    /// Of the program. Its forks and threads share it.
    pub identity: u64,
    key: u64,
    children: u64,
    ticks: u64,
    generator: fastrand::Rng,
}

pub struct Seeder<'s> {
    settings: &'s Settings,
    occurrences: HashMap<u64, u64>,
}

pub struct Seed {
    /// The same for each time that one parent runs one command line.
    pub command: u64,
    pub is_first: bool,
    pub random: Stream,
}

impl Stream {
    pub fn root(identity: u64, seed: u64) -> Self {
        Self::new(identity, identity ^ seed.wrapping_mul(SPREAD))
    }

    fn new(identity: u64, key: u64) -> Self {
        Self { identity, key, children: 0, ticks: 0, generator: fastrand::Rng::with_seed(key) }
    }

    pub fn child(&mut self) -> Self {
        self.children += 1;
        Self::new(self.identity, mix(self.key, &self.children.to_ne_bytes()))
    }

    pub fn bytes(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.generator.fill(&mut bytes);
        bytes
    }

    /// A further seed, which takes none of the stream's bytes.
    pub fn seed_for(&self, purpose: &[u8]) -> u64 {
        mix(self.key, purpose)
    }

    /// A reading of a counter that only rises.
    pub fn next_tick(&mut self) -> u64 {
        self.ticks += 1;
        (self.key >> 16) + self.ticks
    }

    /// Fills the buffer of a `getrandom`, and returns the call's result.
    pub fn serve(&mut self, call: &Call) -> io::Result<i64> {
        let bytes = self.bytes((call.arguments[1] as usize).min(MOST_AT_ONCE));
        call.memory.write(call.arguments[0], &bytes)?;
        Ok(bytes.len() as i64)
    }
}

impl<'s> Seeder<'s> {
    pub fn new(settings: &'s Settings) -> Self {
        Self { settings, occurrences: HashMap::new() }
    }

    pub fn for_program(&mut self, parent: &Stream, process: pid_t, command_line: &[u8]) -> Seed {
        let folder = fs::read_link(format!("/proc/{process}/cwd")).unwrap_or_default();
        let (line, folder) = (String::from_utf8_lossy(command_line), folder.to_string_lossy());
        let words = line.split('\0').chain([&*folder]);
        let command = words.fold(parent.identity, |key, word| mix(key, self.steady(word).as_bytes()));
        let recorded = self.settings.identity.filter(|_| self.occurrences.is_empty());
        let occurrence = self.occurrences.entry(command).and_modify(|count| *count += 1).or_default();
        let identity = recorded.unwrap_or_else(|| mix(command, &occurrence.to_ne_bytes()));
        Seed { command, is_first: *occurrence == 0, random: Stream::root(identity, self.settings.seeds.random) }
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

pub fn mix(key: u64, bytes: &[u8]) -> u64 {
    let digest = Sha256::new().chain_update(key.to_ne_bytes()).chain_update(bytes).finalize();
    u64::from_ne_bytes(digest.as_chunks().0[0])
}
