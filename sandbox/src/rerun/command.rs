//! Runs one recorded command.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, ExitCode, Stdio};
use std::thread;

use anyhow::{Context, Result, ensure};
use nix::sys::stat::{Mode, umask};
use samebits_model::coverage::Coverage;
use samebits_model::digest::Digest;
use samebits_model::limits::MIB;
use samebits_model::seeds::Seeds;
use samebits_model::slice::{Command, Input, Output, Recording};
use samebits_model::text::{escape, unescape};
use samebits_passes::Call;
use serde::{Deserialize, Serialize};

use super::files::{Store, Workspace};
use super::words::{Replacement, Rewriter};
use super::{Rerun, Settings};
use crate::SUBPROCESS_COMMAND;
use crate::inside::{Launch, this_program};

pub const SUPERVISE: &str = "supervise";

pub struct CommandRunner<'a> {
    settings: &'a Settings,
    supervision: samebits_supervisor::Settings,
    umask: u32,
    rewriter: Rewriter<'a>,
    store: Store,
    /// Of all the commands so far.
    pub coverage: Coverage,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct CommandInputs {
    /// For each of the command's `reads`.
    pub files: Vec<Digest>,
    pub piped: Vec<Digest>,
    pub replacements: Vec<Replacement>,
}

pub struct CommandOutputs {
    /// For each of the command's `writes`.
    pub files: Vec<Digest>,
    pub piped: Option<Digest>,
    /// If its captured output has changed.
    pub replacement: Option<Replacement>,
    pub took_replacement: bool,
}

/// All text is escaped.
#[derive(Serialize, Deserialize)]
pub struct CommandLaunch {
    pub executable: String,
    pub argv: Vec<String>,
    pub variables: Vec<String>,
    pub folder: String,
    pub umask: u32,
    pub supervision: samebits_supervisor::Settings,
}

impl CommandLaunch {
    /// `folder` takes the file through which the process is told what to run.
    pub fn process(&self, folder: &Path) -> Result<process::Command> {
        let file = folder.join("step.json");
        fs::write(&file, serde_json::to_vec(self)?)?;
        let mut process = this_program()?;
        process.args([SUBPROCESS_COMMAND, SUPERVISE]).arg(&file);
        Ok(process)
    }
}

impl<'a> CommandRunner<'a> {
    pub fn new(settings: &'a Settings, launch: &'a Launch, recording: &'a Recording, store: Store) -> Result<Self> {
        let mut supervision = launch.supervision.clone().context("steps are re-run only under the supervisor")?;
        supervision.coverage_file = settings.output.join("step-coverage.json");
        let rewriter = Rewriter::new(recording, &settings.folders, &launch.env);
        Ok(Self { settings, supervision, umask: launch.umask, rewriter, store, coverage: Coverage::default() })
    }

    pub fn set_seeds(&mut self, seeds: Seeds) {
        self.supervision.seeds = seeds;
    }

    pub fn run(&mut self, command: &Command, inputs: &CommandInputs) -> Result<CommandOutputs> {
        let mut workspace = Workspace::new(&self.store, &self.rewriter, self.umask, self.settings.plan.file_mtime());
        workspace.set_up(command, &inputs.files)?;
        let words =
            |replacements| (self.rewriter.argv(command, replacements), self.rewriter.variables(command, replacements));
        let (argv, mut variables) = words(&inputs.replacements);
        let took_replacement = !inputs.replacements.is_empty() && words(&[]) != (argv.clone(), variables.clone());
        if let Rerun::Slice { variable: Some((name, value)), .. } = &self.settings.kind {
            variables.push(escape(format!("{name}={value}").as_bytes()));
        }
        let printed = self.launch(command, &self.launch_of(command, argv, variables), &inputs.piped);
        let files = workspace.collect(command);
        workspace.put_back()?;
        let (printed, files) = (printed?, files?);

        let seen: Coverage = serde_json::from_slice(&fs::read(&self.supervision.coverage_file)?)?;
        self.coverage.ran_in_parallel |= seen.ran_in_parallel;
        self.coverage.clock_ran |= seen.clock_ran;
        seen.gaps.into_iter().for_each(|gap| self.coverage.add(gap));
        let replacement = match (&command.output, printed) {
            (Output::Captured(before), Some(now)) => Replacement::of(before, &escape(&fs::read(self.store.path(now))?)),
            _ => None,
        };
        Ok(CommandOutputs { files, piped: printed, replacement, took_replacement })
    }

    /// Runs a command on its recorded inputs, with other arguments and further variables. Returns the hashes of the
    /// recorded outputs that it wrote, or `None` if it failed.
    pub fn run_changed(&self, command: &Command, call: Call) -> Result<Option<Vec<Digest>>> {
        let mut workspace = Workspace::new(&self.store, &self.rewriter, self.umask, self.settings.plan.file_mtime());
        workspace.set_up(command, &Vec::from_iter(command.reads.iter().map(|file| file.sha256)))?;
        let variables = [self.rewriter.variables(command, &[]), call.variables].concat();
        let input = match &command.input {
            Input::File(path) => File::open(self.rewriter.path(path))?.into(),
            Input::Nothing | Input::Pipe(_) => Stdio::null(),
        };
        let mut process = self.launch_of(command, call.argv, variables).process(&self.settings.output)?;
        let status = process.stdin(input).stdout(call.stdout).stderr(call.stderr).status()?;
        let files = workspace.collect(command).unwrap_or_default();
        workspace.put_back()?;
        Ok(status.success().then_some(files))
    }

    pub fn argv(&self, command: &Command) -> Vec<String> {
        self.rewriter.argv(command, &[])
    }

    fn launch_of(&self, command: &Command, argv: Vec<String>, variables: Vec<String>) -> CommandLaunch {
        CommandLaunch {
            executable: self.rewriter.moved(&command.executable),
            argv,
            variables,
            folder: self.rewriter.moved(&command.folder),
            umask: command.umask.unwrap_or(self.umask),
            supervision: samebits_supervisor::Settings { identity: Some(command.identity), ..self.supervision.clone() },
        }
    }

    /// Returns what it wrote to a pipe.
    fn launch(&self, command: &Command, launch: &CommandLaunch, piped: &[Digest]) -> Result<Option<Digest>> {
        let mut process = launch.process(&self.settings.output)?;
        // A program can tell a pipe from a file: gzip stores the mtime of one and not of the other.
        process.stdin(match &command.input {
            Input::Nothing => Stdio::null(),
            Input::File(path) => File::open(self.rewriter.path(path))?.into(),
            Input::Pipe(_) => Stdio::piped(),
        });
        let (output, most_bytes): (Stdio, _) = match &command.output {
            Output::Log => (io::stderr().into(), 0),
            Output::File(path) => (File::create(self.rewriter.path(path))?.into(), 0),
            Output::Pipe { most_bytes, .. } => (Stdio::piped(), *most_bytes),
            Output::Captured(_) => (Stdio::piped(), MIB),
        };
        let mut child = process.stdout(output).spawn()?;
        let (input, output) = (child.stdin.take(), child.stdout.take());
        let printed = thread::scope(|scope| {
            if let Some(mut input) = input {
                scope.spawn(move || {
                    piped
                        .iter()
                        .try_for_each(|part| io::copy(&mut File::open(self.store.path(*part))?, &mut input).map(drop))
                });
            }
            output.map(|output| self.store.add(output.take(most_bytes))).transpose()
        });
        // A writer to a pipe fails when its reader has had enough.
        let may_fail = command.may_fail || matches!(command.output, Output::Pipe { .. });
        let status = child.wait()?;
        ensure!(status.success() || may_fail, "it ended with {status}");
        Ok(printed?)
    }
}

/// The process between a re-run and one of its commands. A supervisor needs a process to itself.
pub fn supervise(file: &Path) -> Result<ExitCode> {
    let launch: CommandLaunch = serde_json::from_slice(&fs::read(file)?)?;
    let bytes = |text: &str| OsString::from_vec(unescape(text));
    let mut argv = launch.argv.iter().map(|word| bytes(word));
    let mut command = process::Command::new(bytes(&launch.executable));
    command.arg0(argv.next().as_deref().unwrap_or(OsStr::new(""))).args(argv).env_clear();
    command.envs(
        launch
            .variables
            .iter()
            .filter_map(|variable| variable.split_once('='))
            .map(|(name, value)| (bytes(name), bytes(value))),
    );
    command.current_dir(PathBuf::from(bytes(&launch.folder)));
    umask(Mode::from_bits_truncate(launch.umask));
    Ok(ExitCode::from(samebits_supervisor::run(command, &launch.supervision)? as u8))
}
