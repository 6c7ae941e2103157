//! What the processes of one run read and wrote. All text here has passed through [`crate::text::escape`].
//!
//! Only files that a build can change are listed; the system and the toolchains count as its environment.
//! Lists refer to each other by index.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::programs::is_shell;
use crate::step::Question;

/// In the folder that a traced run leaves. Kept contents lie beside it, each under its hash.
pub const FILE_NAME: &str = "trace.json";

/// An empty file beside it, if the build asked git about a repository that the source lacks.
pub const MISSED_GIT: &str = "missed-git";

/// Beside it, the generated files that were read, one after another as [`Trace::kept`] lists them.
pub const INPUTS_FILE: &str = "inputs";

/// Counts the events of a run, so it orders them.
pub type Seq = u64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TraceSettings {
    /// Made when the run ends, or at once if contents are kept.
    pub output: PathBuf,
    pub folders: Folders,
    pub keeps_contents: bool,
    /// The room in [`INPUTS_FILE`].
    pub input_bytes: u64,
    pub source_mtime: i64,
    /// A later mtime is the moment at which the build wrote the file.
    pub new_files_after: i64,
    /// Whether [`Trace::left`] takes in HOME too.
    pub lists_home: bool,
}

/// As the build sees them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Folders {
    pub source: String,
    pub home: String,
    pub tmpdir: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Trace {
    pub folders: Folders,
    /// The recipe's shell first, and a parent before its children. Of a Dockerfile's build, only the `RUN`s, each with no parent.
    pub processes: Vec<Process>,
    /// Each `NAME=value` that any process had.
    pub variables: Vec<String>,
    pub environments: Vec<Vec<usize>>,
    pub files: Vec<FileState>,
    /// What was written to each pipe.
    pub pipes: Vec<Vec<WriteEvent>>,
    /// What the build wrote and left in the source folder, by relative path. A path in HOME begins with `~/`.
    pub left: BTreeMap<String, usize>,
    /// The folders and links that the build made, and all that it saw in listings.
    #[serde(default)]
    pub entries: Vec<Entry>,
    /// The hash and length of each file in [`INPUTS_FILE`].
    #[serde(default)]
    pub kept: Vec<(Digest, u64)>,
    #[serde(default)]
    pub source_mtime: i64,
    /// The last few times that a process looked in vain for a file which the build made later.
    #[serde(default)]
    pub misses: Vec<Miss>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Miss {
    pub path: String,
    pub process: usize,
}

/// One program, from its exec on, with its threads and the forks that run no other program.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    pub parent: Option<usize>,
    pub started: Seq,
    /// `None` if it outlived the build.
    pub ended: Option<Seq>,
    pub argv: Vec<String>,
    pub executable: String,
    pub environment: usize,
    pub folder: String,
    pub asked: BTreeSet<Question>,
    pub reads: Vec<Read>,
    /// The pipe that is its standard input.
    pub piped_in: Option<usize>,
    /// The pipes that it set up to read its descendants' output, as with `$(…)`.
    pub captured: Vec<usize>,
    /// The file that is its standard output.
    pub output_file: Option<String>,
    /// The folders that it listed, and when.
    pub listed: Vec<(String, Seq)>,
    pub umask: u32,
    /// It follows from its command line and those of its ancestors, whatever the plan. It seeds its random bytes.
    pub identity: u64,
    /// With that of its descendants.
    pub cpu_seconds: f64,
    pub failed: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Read {
    pub file: usize,
    pub at: Seq,
    pub is_standard_input: bool,
}

/// A file as it was when someone read it, or when the run ended.
#[derive(Debug, Serialize, Deserialize)]
pub struct FileState {
    pub path: String,
    /// The path under which it was opened for writing, if it was renamed since.
    pub written_as: Option<String>,
    /// Unknown if no other process read it.
    pub sha256: Option<Digest>,
    pub at: Seq,
    /// None for a file that the run started with, and several for one that was appended to.
    pub writers: Vec<WriteEvent>,
    /// An earlier version of a file with many writers, whose writers come before these.
    pub continues: Option<usize>,
    #[serde(default)]
    pub status: FileStatus,
    /// The process whose contents were overwritten by these.
    #[serde(default)]
    pub overwrote: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileStatus {
    pub mode: u32,
    /// `None` if it is the moment at which the build wrote the file.
    pub mtime: Option<i64>,
}

/// A name in a folder.
#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    pub path: String,
    pub kind: EntryKind,
    pub status: FileStatus,
    /// When it was first and last seen.
    pub seen: [Seq; 2],
    /// Known for a folder or a link.
    pub maker: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum EntryKind {
    Folder,
    Link { target: String },
    File { size: u64 },
}

/// One process's share of a file or pipe.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriteEvent {
    pub process: usize,
    /// Its last write. Unknown for a file that it opened itself.
    pub at: Option<Seq>,
    /// Known if it went through standard output or error, and was not copied within the kernel.
    pub bytes: Option<Bytes>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bytes {
    pub sha256: Digest,
    /// The first few thousand.
    pub start: String,
    #[serde(default)]
    pub length: u64,
}

impl Process {
    /// The half of its identity that plans hold. JSON readers would round the whole.
    pub fn short_identity(&self) -> u32 {
        self.identity as u32
    }

    /// As it was called, which for `cc` or `python3` says more than the file that the links lead to.
    pub fn program(&self) -> &str {
        let called = self.argv.first().filter(|name| !name.is_empty()).unwrap_or(&self.executable);
        called.rsplit('/').next().unwrap_or_default()
    }
}

impl FileState {
    pub fn is_generated(&self) -> bool {
        !self.writers.is_empty() || self.continues.is_some()
    }
}

impl Trace {
    pub fn writers<'t>(&'t self, file: &'t FileState) -> Vec<&'t WriteEvent> {
        let versions: Vec<_> = std::iter::successors(Some(file), |file| Some(&self.files[file.continues?])).collect();
        versions.into_iter().rev().flat_map(|file| &file.writers).collect()
    }

    pub fn environment(&self, process: &Process) -> impl Iterator<Item = &str> {
        self.environments[process.environment].iter().map(|variable| self.variables[*variable].as_str())
    }

    /// The process, and then its ancestors.
    pub fn lineage(&self, process: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(process), |process| self.processes[*process].parent)
    }

    /// The process that made the build fail: the last child that failed, then that one's, and so on.
    pub fn failed_step(&self) -> Option<usize> {
        let mut current = self.processes.iter().rposition(|process| process.parent.is_none())?;
        loop {
            let process = self.processes.get(current).filter(|process| process.failed)?;
            // make goes on to end its other jobs. A script that goes on has put up with the failure.
            let counts = |child: &Process| child.failed || is_shell(process.program());
            let children = self.processes.iter().enumerate().filter(|(_, child)| child.parent == Some(current));
            match children.filter(|(_, child)| counts(child)).max_by_key(|(_, child)| child.ended) {
                Some((index, child)) if child.failed => current = index,
                _ => return Some(current),
            }
        }
    }

    /// A build can tamper with its own trace, so every index is checked before any is followed.
    pub fn is_sound(&self) -> bool {
        let is_known = |write_event: &WriteEvent| write_event.process < self.processes.len();
        let is_sound = |(index, process): (usize, &Process)| {
            process.parent.is_none_or(|parent| parent < index)
                && process.environment < self.environments.len()
                && process.reads.iter().all(|read| read.file < self.files.len())
                && process.piped_in.iter().chain(&process.captured).all(|pipe| *pipe < self.pipes.len())
        };
        self.processes.iter().enumerate().all(is_sound)
            && self.environments.iter().flatten().all(|variable| *variable < self.variables.len())
            && self.files.iter().flat_map(|file| &file.writers).chain(self.pipes.iter().flatten()).all(is_known)
            && self.files.iter().enumerate().all(|(index, file)| file.continues < Some(index))
            && self.entries.iter().filter_map(|entry| entry.maker).all(|maker| maker < self.processes.len())
            && self.files.iter().filter_map(|file| file.overwrote).all(|writer| writer < self.processes.len())
            && self.misses.iter().all(|miss| miss.process < self.processes.len())
            && self.left.values().all(|file| *file < self.files.len())
    }
}
