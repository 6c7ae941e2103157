//! What a worker keeps between tasks, and how it leaves.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use samebits_worker::daemon::{Cache, DaemonConfig};

use crate::storage::gibibytes;

#[derive(Args)]
#[command(next_help_heading = "Workers")]
pub struct CacheOptions {
    /// How much of the sources that runs start from to keep for further runs
    #[arg(long, env = "SAMEBITS_CACHE_GIB", value_name = "GIB", default_value = "5", value_parser = gibibytes)]
    cache_gib: u64,
}

#[derive(Args)]
#[command(next_help_heading = "Workers")]
pub struct DaemonOptions {
    #[command(flatten)]
    cache: CacheOptions,
    /// How long running tasks may go on after SIGTERM, before they are handed back
    #[arg(long, env = "SAMEBITS_DRAIN_SECONDS", value_name = "N", default_value_t = 300)]
    drain_seconds: u32,
}

impl CacheOptions {
    /// For workers that hand their tasks back as soon as they are stopped.
    pub fn config(&self, data: &Path) -> Result<DaemonConfig> {
        Ok(DaemonConfig {
            cache: Cache::open(data.join("sources"), self.cache_gib)?,
            runs: data.join("runs"),
            drain: Duration::ZERO,
        })
    }
}

impl DaemonOptions {
    pub fn config(&self, data: &Path) -> Result<DaemonConfig> {
        Ok(DaemonConfig { drain: Duration::from_secs(self.drain_seconds.into()), ..self.cache.config(data)? })
    }
}
