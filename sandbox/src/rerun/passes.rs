//! Lets the search for a pass run the compiler of a slice.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use samebits_model::digest::Digest;
use samebits_model::pass::{Compiler, PASS_FILE};
use samebits_model::plan::Plan;
use samebits_model::slice::{Command, Recording};
use samebits_passes::{Call, Step};

use super::Settings;
use super::command::CommandRunner;
use super::files::Store;
use crate::inside::Launch;

struct RecordedStep<'a> {
    runner: CommandRunner<'a>,
    command: &'a Command,
    plan: &'a Plan,
}

pub fn run(settings: &Settings, launch: &Launch, recording: &Recording, seconds: f64) -> Result<()> {
    let runner = CommandRunner::new(settings, launch, recording, Store::new(&settings.output))?;
    let mut suspects = recording.commands.iter().filter(|command| command.is_suspect);
    let found = suspects.find_map(|command| Some((command, Compiler::of(&runner.argv(command))?)));
    let pass =
        found.context("the compiler cannot run apart from the rest of the build").and_then(|(command, compiler)| {
            let argv = runner.argv(command);
            let mut step = RecordedStep { runner, command, plan: &settings.plan };
            samebits_passes::find(&mut step, compiler, argv, &settings.output, Duration::try_from_secs_f64(seconds)?)
        });
    let pass = pass.map_err(|why| format!("{why:#}"));
    Ok(fs::write(settings.output.join(PASS_FILE), serde_json::to_vec(&pass)?)?)
}

impl Step for RecordedStep<'_> {
    fn run(&mut self, seed: u32, call: Call) -> Result<Option<Vec<Digest>>> {
        self.runner.set_seeds(Plan { round: self.plan.round + seed, ..self.plan.clone() }.seeds());
        self.runner.run_changed(self.command, call)
    }
}
