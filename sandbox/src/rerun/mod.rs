//! Runs a slice again, from inside the sandbox, in place of a build.
//!
//! Its commands run one after another, each under a supervisor of its own. Before a command, the files that it read are put
//! in place: as the recorded run had them, or as an earlier command of this repeat has just made them. Afterwards its outputs
//! are stored, and the folders are put back. So each command sees only what it needs, and any number of repeats share one sandbox.

mod command;
mod files;
mod passes;
mod rounds;
mod stress;
mod words;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Context, Result};
use samebits_model::coverage;
use samebits_model::digest::Digest;
use samebits_model::plan::Plan;
use samebits_model::slice::{
    ARCHIVE_FILE, Command, Input, Output, RECORD_FILE, RECORDING_FILE, Recording, Repeats, RerunRecord, Version,
};
use samebits_model::trace::Folders;
use serde::{Deserialize, Serialize};

use self::command::{CommandInputs, CommandOutputs, CommandRunner};
pub use self::command::{SUPERVISE, supervise};
use self::files::Store;
use self::words::Replacement;
use crate::inside::Launch;

#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub kind: Rerun,
    pub folders: Folders,
    /// It holds the slice, and takes the results.
    pub output: PathBuf,
    pub plan: Plan,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Rerun {
    /// Every command also gets `variable`.
    Slice { repeats: Repeats, variable: Option<(String, String)> },
    /// The archive holds the steps of a stress set, which may take this long.
    Stress { seconds: f64 },
    /// The slice starts with a compiler.
    FindPass { seconds: f64 },
    /// There is no archive. The job's own command runs once for each round.
    Rounds { output: String, rounds: Vec<u32> },
}

/// What the commands of one repeat have made so far.
#[derive(Default)]
struct Repeat {
    files: BTreeMap<Version, Digest>,
    pipes: HashMap<usize, Vec<Digest>>,
    /// The pipes that carry other bytes than were recorded.
    changed_pipes: HashSet<usize>,
    replacements: Vec<Replacement>,
    /// One of the replacements follows from a changed input.
    has_carried_words: bool,
    origins: BTreeSet<usize>,
    with_unchanged_feeders: BTreeSet<usize>,
}

pub fn run(settings: &Settings, launch: &Launch) -> Result<()> {
    let folder = &settings.output;
    let unpack = || -> Result<()> {
        tar::Archive::new(zstd::Decoder::new(File::open(folder.join(ARCHIVE_FILE))?)?).unpack(folder)?;
        // It may be a hard link to the blob, which no step may write to.
        Ok(fs::remove_file(folder.join(ARCHIVE_FILE))?)
    };
    let recording = || -> Result<Recording> {
        unpack()?;
        Ok(serde_json::from_slice(&fs::read(folder.join(RECORDING_FILE))?)?)
    };
    match &settings.kind {
        Rerun::Slice { repeats, .. } => repeat_slice(settings, launch, &recording()?, *repeats),
        Rerun::Stress { seconds } => unpack().and_then(|()| stress::run(settings, launch, *seconds)),
        Rerun::FindPass { seconds } => passes::run(settings, launch, &recording()?, *seconds),
        Rerun::Rounds { output, rounds } => rounds::run(settings, launch, output, rounds),
    }
}

fn repeat_slice(settings: &Settings, launch: &Launch, recording: &Recording, repeats: Repeats) -> Result<()> {
    let folder = &settings.output;
    let mut runner = CommandRunner::new(settings, launch, recording, Store::new(folder))?;

    let (Repeats::Exactly(most) | Repeats::UntilDifferent { at_most: most }) = repeats;
    // A statistic needs every repeat to be a fresh trial.
    let is_counted = matches!(repeats, Repeats::Exactly(_));
    let (mut record, mut known) = (RerunRecord::default(), HashMap::<_, CommandOutputs>::new());
    while record.tally.repeats < most {
        let mut repeat = Repeat::default();
        for (index, command) in recording.commands.iter().enumerate() {
            let key = (index, repeat.inputs_of(command));
            if command.is_suspect || is_counted || !known.contains_key(&key) {
                let outputs =
                    runner.run(command, &key.1).with_context(|| format!("cannot re-run {}", command.executable))?;
                known.insert(key.clone(), outputs);
            }
            repeat.take(command, &key.1, &known[&key]);
        }
        record.tally.repeats += 1;
        let changed = repeat.changed_artifacts(recording);
        if changed.is_empty() {
            continue;
        }
        record.tally.differing += 1;
        if record.changed.is_empty() {
            record.changed = changed;
            (record.tally.origins, record.tally.with_unchanged_feeders) =
                (repeat.origins, repeat.with_unchanged_feeders);
        }
        if matches!(repeats, Repeats::UntilDifferent { .. }) {
            break;
        }
    }
    fs::write(folder.join(coverage::FILE_NAME), serde_json::to_vec(&runner.coverage)?)?;
    Ok(fs::write(folder.join(RECORD_FILE), serde_json::to_vec(&record)?)?)
}

impl Repeat {
    /// Those that have other bytes than were recorded, with their hashes now.
    fn changed_artifacts(&self, recording: &Recording) -> Vec<(String, Digest)> {
        let written = recording.commands.iter().flat_map(|command| &command.writes);
        let recorded: HashMap<_, _> = written.map(|file| (file.version, file.sha256)).collect();
        let changed = |(path, version): &(String, Version)| {
            let now = self.files.get(version)?;
            (now != recorded.get(version)?).then(|| (path.clone(), *now))
        };
        recording.artifacts.iter().filter_map(changed).collect()
    }

    fn inputs_of(&self, command: &Command) -> CommandInputs {
        CommandInputs {
            files: command.reads.iter().map(|file| *self.files.get(&file.version).unwrap_or(&file.sha256)).collect(),
            piped: match command.input {
                Input::Pipe(pipe) => self.pipes.get(&pipe).cloned().unwrap_or_default(),
                Input::Nothing | Input::File(_) => Vec::new(),
            },
            replacements: self.replacements.clone(),
        }
    }

    fn take(&mut self, command: &Command, inputs: &CommandInputs, outputs: &CommandOutputs) {
        let is_carrier = command.reads.iter().zip(&inputs.files).any(|(file, now)| file.sha256 != *now)
            || matches!(command.input, Input::Pipe(pipe) if self.changed_pipes.contains(&pipe))
            || (outputs.took_replacement && self.has_carried_words);
        let mut changed = HashSet::new();
        for (file, now) in command.writes.iter().zip(&outputs.files) {
            self.files.insert(file.version, *now);
            if file.sha256 != *now {
                changed.insert(file.version);
            }
        }
        let mut has_changed = !changed.is_empty();
        if let (Output::Pipe { pipe, sha256, .. }, Some(now)) = (&command.output, outputs.piped) {
            self.pipes.entry(*pipe).or_default().push(now);
            if sha256.map_or(is_carrier, |before| before != now) {
                self.changed_pipes.insert(*pipe);
                has_changed = true;
            }
        }
        if let Some(replacement) = &outputs.replacement {
            self.replacements.push(replacement.clone());
            self.has_carried_words |= is_carrier;
        }
        for origin in &command.origins {
            if !is_carrier && origin.wrote.map_or(has_changed, |version| changed.contains(&version)) {
                self.origins.insert(origin.index);
                if origin.is_fed_from_outside && !outputs.took_replacement {
                    self.with_unchanged_feeders.insert(origin.index);
                }
            }
        }
    }
}
