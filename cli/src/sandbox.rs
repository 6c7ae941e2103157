//! The options of every command that builds.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use ipnet::Ipv4Net;
use samebits_model::image;
use samebits_sandbox::{ImagePolicy, Limits, NetworkPolicy, Settings};

use crate::storage::gibibytes;
use crate::{dirs, shell};

#[derive(Args)]
#[command(next_help_heading = "Builds")]
pub struct SandboxOptions {
    /// A label for recipes' `requires`, beside the architecture and the tools that are found
    #[arg(long = "label", env = "SAMEBITS_LABELS", value_name = "LABEL", value_delimiter = ',')]
    labels: Vec<String>,
    /// Let builds read this folder, beside the system and the toolchains on PATH
    #[arg(long, env = "SAMEBITS_EXPOSE", value_name = "DIR", value_delimiter = ':')]
    expose: Vec<PathBuf>,
    /// The name of this machine [default: made from its hostname and machine id]
    #[arg(long, env = "SAMEBITS_HOST", value_name = "NAME")]
    host: Option<String>,
    /// Build with no sandbox: recipes can then do all that this user can, and fewer factors are tested
    #[arg(long, env = "SAMEBITS_NO_ISOLATION")]
    no_isolation: bool,
    /// End a build that uses more memory than this [default: its slot's share of the machine]
    #[arg(long, env = "SAMEBITS_MEMORY_GIB", value_name = "GIB", value_parser = gibibytes)]
    memory_gib: Option<u64>,
    /// End a build that has more processes and threads than this at once [default: its slot's share]
    #[arg(long, env = "SAMEBITS_PROCESSES", value_name = "N", value_parser = clap::value_parser!(u64).range(8..))]
    processes: Option<u64>,
    /// End a build whose source, HOME and temporary files take more than this [default: its slot's share]
    #[arg(long, env = "SAMEBITS_DISK_GIB", value_name = "GIB", value_parser = gibibytes)]
    disk_gib: Option<u64>,
    /// Build in this image, or in all whose names begin so if it ends in * [default: none on a worker, and else all]
    #[arg(long, env = "SAMEBITS_ALLOW_IMAGE", value_name = "PATTERN", value_delimiter = ',', value_parser = image::full_pattern)]
    allow_image: Option<Vec<String>>,
    /// What pulls images [default: docker if it is installed, and else podman]
    #[arg(long, env = "SAMEBITS_ENGINE", value_name = "PROGRAM")]
    engine: Option<PathBuf>,
    /// How much of unpacked images to keep
    #[arg(long, env = "SAMEBITS_IMAGES_GIB", value_name = "GIB", default_value = "30", value_parser = gibibytes)]
    images_gib: u64,
}

#[derive(Args)]
#[command(next_help_heading = "Builds")]
pub struct NetworkOptions {
    /// Let fetches, `prepare` and `network = true` reach this private IPv4 range
    #[arg(long, env = "SAMEBITS_ALLOW_NETWORK", value_name = "CIDR", value_delimiter = ',')]
    allow_network: Vec<Ipv4Net>,
    /// Give them this machine's own network instead, with its loopback and its proxy variables
    #[arg(long, env = "SAMEBITS_HOST_NETWORK", conflicts_with = "allow_network")]
    host_network: bool,
}

impl SandboxOptions {
    /// Those that a later command needs, to see the same tools. They are shell words.
    pub fn exposing_words(&self) -> Result<Vec<String>> {
        let word = |folder| Ok(shell::word(&format!("--expose={}", std::path::absolute(folder)?.display())));
        self.expose.iter().map(word).collect()
    }

    pub fn settings(&self, scratch: &Path, network: NetworkPolicy) -> Settings {
        Settings {
            scratch: scratch.into(),
            cache: dirs::cache_folder().unwrap_or_else(|| scratch.into()),
            expose: self.expose.clone(),
            hide: Vec::new(),
            host: self.host.clone(),
            labels: self.labels.iter().cloned().collect(),
            network,
            isolate: !self.no_isolation,
            limits: Limits { memory: self.memory_gib, processes: self.processes, disk: self.disk_gib },
            slots: 1,
            reports_versions: true,
            images: ImagePolicy {
                engine: self.engine.clone(),
                allowed: self.allow_image.clone(),
                cache_bytes: self.images_gib,
            },
        }
    }
}

impl NetworkOptions {
    pub fn policy(&self) -> Result<NetworkPolicy> {
        let is_loopback = self.allow_network.iter().any(|range| range.addr().is_loopback());
        ensure!(!is_loopback, "a build has a loopback of its own; to give it this machine's, pass --host-network");
        Ok(if self.host_network {
            NetworkPolicy::Host
        } else {
            NetworkPolicy::Public { allowed: self.allow_network.clone() }
        })
    }
}
