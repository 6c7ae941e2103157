//! A slice is the part of a build that leads from some of its steps to its artifacts. It can run again without the rest.
//!
//! All text here has passed through [`crate::text::escape`], and every path is as the recorded run saw it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::artifact::Artifact;
use crate::digest::Digest;
use crate::step::Origins;
use crate::trace::Folders;

/// In a slice's archive. The files that it reads lie beside it, each under its hash.
pub const RECORDING_FILE: &str = "recording.json";
/// These lie beside the trace of a run: the archive that a re-run is given, and its [`RerunRecord`].
pub const ARCHIVE_FILE: &str = "slice";
pub const RECORD_FILE: &str = "rerun.json";

/// What the planner knows of a slice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Slice {
    /// A `.tar.zst` with the [`Recording`].
    pub archive: Digest,
    /// Its programs, each once, in the order in which they run.
    pub programs: Vec<String>,
    /// The steps that a step run may report as the start of a difference.
    pub origins: Origins,
    /// How many origins it leaves out, because it has others of their kind.
    pub omitted: usize,
    /// Two of its steps run in one command and leave one file, so a re-run cannot tell which of them changed.
    pub has_joined_steps: bool,
    /// The names of its steps are enough to cut the same slice out of another build: it is no sample, and no step takes
    /// its arguments from another command.
    pub can_be_named: bool,
    pub cpu_seconds: f64,
    /// Of the whole build.
    pub build_cpu_seconds: f64,
}

/// Names a step in another build of the same project.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct StepName {
    pub program: String,
    pub wrote: String,
}

/// How to run a slice again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Rerun {
    pub archive: Digest,
    pub programs: Vec<String>,
    /// Those of the recorded run. The ones that the slice does not make stay as they are.
    pub artifacts: Vec<Artifact>,
    pub repeats: Repeats,
    /// The name and the value of a variable that a draft fix gives every step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variable: Option<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Repeats {
    Exactly(u32),
    UntilDifferent { at_most: u32 },
}

/// What the repeats of a slice gave.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RerunTally {
    pub repeats: u32,
    /// How many gave other artifacts than the recorded run.
    pub differing: u32,
    /// In the first of those, the steps that wrote other bytes from the recorded inputs. They index [`Slice::origins`].
    pub origins: BTreeSet<usize>,
    /// Those of them whose feeders printed what they had printed before.
    pub with_unchanged_feeders: BTreeSet<usize>,
}

/// What a re-run leaves for the worker.
#[derive(Default, Serialize, Deserialize)]
pub struct RerunRecord {
    pub tally: RerunTally,
    /// The artifacts that changed in the first repeat that differed. Each lies beside this file, under its hash.
    pub changed: Vec<(String, Digest)>,
}

#[derive(Serialize, Deserialize)]
pub struct Recording {
    pub folders: Folders,
    /// Each `NAME=value` that the build started with.
    pub variables: Vec<String>,
    /// Each comes after those whose output it takes.
    pub commands: Vec<Command>,
    /// Each artifact that it makes, with its version.
    pub artifacts: Vec<(String, Version)>,
}

/// The index of a file's state in the recorded trace.
pub type Version = usize;

/// One process, which runs again with all its descendants.
#[derive(Serialize, Deserialize)]
pub struct Command {
    pub executable: String,
    pub argv: Vec<Word>,
    pub variables: Vec<Word>,
    /// The names of the variables that only a varied plan sets, and that reach this process.
    pub added_variables: Vec<String>,
    pub folder: String,
    /// `None` if it has the plan's.
    pub umask: Option<u32>,
    /// It seeds the random bytes that the process gets.
    pub identity: u64,
    /// It failed in the recorded run too.
    pub may_fail: bool,
    pub input: Input,
    pub output: Output,
    /// Folders and links, and the files that it lists. Each folder comes before its contents.
    pub required_entries: Vec<RequiredEntry>,
    pub reads: Vec<InputFile>,
    pub writes: Vec<OutputFile>,
    /// Every path that it makes.
    pub makes: Vec<String>,
    /// The source files that it changes in place.
    pub updates: Vec<String>,
    /// It is repeated even when its inputs are as before.
    pub is_suspect: bool,
    pub origins: Vec<PossibleOrigin>,
}

/// A step within a command.
#[derive(Serialize, Deserialize)]
pub struct PossibleOrigin {
    /// Into [`Slice::origins`].
    pub index: usize,
    /// `None` if its file does not outlast the command.
    pub wrote: Option<Version>,
    /// Its feeders are other commands, so a re-run shows whether they had a part.
    pub is_fed_from_outside: bool,
}

/// An argument or a variable.
#[derive(Serialize, Deserialize)]
pub struct Word {
    pub text: String,
    /// It differed in the varied run. Any other word stays as it is, such as a `TZ=UTC` that the build sets itself.
    pub varies: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Input {
    Nothing,
    File(String),
    Pipe(usize),
}

#[derive(Serialize, Deserialize)]
pub enum Output {
    Log,
    File(String),
    /// The hash is known if every byte was seen.
    Pipe {
        pipe: usize,
        sha256: Option<Digest>,
        most_bytes: u64,
    },
    /// A shell or make took this text, as with `$(…)`, and put it into the words of later commands.
    Captured(String),
}

#[derive(Serialize, Deserialize)]
pub struct RequiredEntry {
    pub path: String,
    pub kind: crate::trace::EntryKind,
    /// `None` for a folder of which only its existence is known.
    pub status: Option<Status>,
}

#[derive(Serialize, Deserialize)]
pub struct InputFile {
    pub version: Version,
    pub path: String,
    pub sha256: Digest,
    pub status: Status,
}

#[derive(Serialize, Deserialize)]
pub struct OutputFile {
    pub version: Version,
    /// Where it may lie when the command ends. A later process may have given it the first of these names.
    pub paths: Vec<String>,
    pub sha256: Digest,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub mode: u32,
    pub follows_umask: bool,
    pub mtime: Mtime,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Mtime {
    /// When the build made it.
    New,
    /// That of the source's files.
    Source,
    Fixed(i64),
}
