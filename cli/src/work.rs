//! `samebits worker`

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Result;
use clap::Args;
use samebits_executor::Executor;
use samebits_sandbox::Settings;
use samebits_sandbox::tree::{self, Scratch};
use samebits_worker::client::Client;
use samebits_worker::daemon::Daemon;

use crate::remote::Connection;
use crate::sandbox::{NetworkOptions, SandboxOptions};
use crate::{dirs, stop_flag};

#[derive(Args)]
pub struct Options {
    /// The folder for running builds, which no other worker may share [default: a new one in TMPDIR]
    #[arg(long, env = "SAMEBITS_WORKER_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// What the dashboard calls this worker [default: its host's name]
    #[arg(long, env = "SAMEBITS_WORKER_NAME")]
    name: Option<String>,
    /// How many tasks to run at once
    #[arg(long, env = "SAMEBITS_SLOTS", value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1024))]
    slots: u32,
    #[command(flatten)]
    sandbox: SandboxOptions,
    #[command(flatten)]
    network: NetworkOptions,
    #[command(flatten)]
    config: crate::daemon_options::DaemonOptions,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(options: Options) -> Result<()> {
    let (stop, client) = (stop_flag()?, options.connection.client()?);
    let temporary = Scratch::inside(&std::env::temp_dir())?;
    let data = dirs::data_folder(Some(options.data.as_deref().unwrap_or(temporary.path())))?;
    let (_claim, config) = (dirs::claim(&data)?, options.config.config(&data)?);
    let mut settings = options.sandbox.settings(&fresh_folder(&data.join("runs"))?, options.network.policy()?);
    settings.slots = options.slots;
    settings.hide.extend(options.connection.token_file.into_iter().chain([data]));
    daemon(settings, client, options.name, options.slots, stop)?.run(&config)
}

pub fn daemon(
    mut settings: Settings,
    client: Client,
    name: Option<String>,
    slots: u32,
    stop: Arc<AtomicBool>,
) -> Result<Daemon> {
    if !settings.isolate {
        tracing::warn!("builds are not isolated: a recipe can read this worker's token and do all that this user can");
    }
    // An image's name makes the engine call any address, with the operator's logins.
    settings.images.allowed.get_or_insert_default();
    let executor = Executor::start(settings)?;
    let name = name.unwrap_or_else(|| executor.machine().host.clone());
    if !executor.exposed().is_empty() {
        tracing::info!("builds on {name} can read the system and {:?}", executor.exposed());
    }
    Ok(Daemon { client, executor, name, slots, stop })
}

/// Clears what a killed worker left behind.
pub fn fresh_folder(folder: &Path) -> Result<PathBuf> {
    if folder.exists() {
        tree::remove(folder)?;
    }
    fs::create_dir_all(folder)?;
    Ok(folder.into())
}
