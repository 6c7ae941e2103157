//! Repeats a job's own command under the seeds of several rounds, for a reproducer.

use std::{fs, io};

use anyhow::{Context, Result, ensure};
use samebits_model::plan::Plan;
use samebits_model::slice::RECORD_FILE;
use samebits_model::text::{escape, escape_path};

use super::Settings;
use super::command::CommandLaunch;
use crate::inside::Launch;

/// Leaves the first round in which `output` has other bytes than in the first of all.
pub fn run(settings: &Settings, launch: &Launch, output: &str, rounds: &[u32]) -> Result<()> {
    fs::create_dir_all(&settings.output)?;
    let mut command = CommandLaunch {
        executable: launch.argv.first().cloned().unwrap_or_default(),
        argv: launch.argv.iter().map(|word| escape(word.as_bytes())).collect(),
        variables: launch.env.iter().map(|(name, value)| escape(format!("{name}={value}").as_bytes())).collect(),
        folder: escape_path(&launch.folder),
        umask: launch.umask,
        supervision: launch.supervision.clone().context("seeds take the supervisor")?,
    };
    let (mut first, mut differing) = (None, None);
    for &round in rounds {
        command.supervision.seeds = Plan { round, ..settings.plan.clone() }.seeds();
        let status = command.process(&settings.output)?.stdout(io::stderr()).status()?;
        ensure!(status.success(), "it ended with {status}");
        let bytes = fs::read(launch.folder.join(output))?;
        fs::remove_file(launch.folder.join(output))?;
        if *first.get_or_insert_with(|| bytes.clone()) != bytes {
            differing = Some(round);
            break;
        }
    }
    Ok(fs::write(settings.output.join(RECORD_FILE), serde_json::to_vec(&differing)?)?)
}
