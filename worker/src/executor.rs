//! Performs one task at a time per caller, for the daemon and for a local check alike.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Instant;
use std::{fs, io};

use anyhow::{Result, anyhow, ensure};
use chrono::Utc;
use samebits_model::machine::Machine;
use samebits_model::protocol::Completion;
use samebits_model::task::{Failure, Outcome, TaskResult, Work};

use crate::blob_store::BlobStore;
use crate::sandbox::{ImagePolicy, Limits, NetworkPolicy, Sandbox};
use crate::task_io::TaskIo;
use crate::tasks::{self, Context, TaskOutput};
use crate::toolchains::Toolchains;
use crate::tree::Scratch;
use crate::{probe, resource_pressure};

/// What the operator, or the local user, decides.
pub struct Settings {
    /// Holds the folders of the running tasks.
    pub scratch: PathBuf,
    /// Holds compiled locales and unpacked images between starts.
    pub cache: PathBuf,
    /// Shown to builds read-only, beside the system and the toolchains on PATH.
    pub expose: Vec<PathBuf>,
    /// Never shown to builds, even where they lie inside something that is.
    pub hide: Vec<PathBuf>,
    pub host: Option<String>,
    pub labels: BTreeSet<String>,
    pub network: NetworkPolicy,
    pub isolate: bool,
    /// Each that is left out is derived from the machine and `slots`.
    pub limits: Limits,
    /// How many builds may run on this machine at once.
    pub slots: u32,
    /// Whether to run each tool for its version. That costs half a second, and few local checks compare them.
    pub reports_versions: bool,
    pub images: ImagePolicy,
}

pub struct Executor {
    sandbox: Sandbox,
    toolchains: Toolchains,
    machine: Machine,
    scratch: PathBuf,
}

impl Executor {
    /// Tries the sandbox, and finds out what this machine has and can vary.
    pub fn start(settings: Settings) -> Result<Self> {
        let (mut sandbox, toolchains) = (Sandbox::new(&settings)?, Toolchains::new(&settings)?);
        let machine = probe::examine(&mut sandbox, &settings, &toolchains.images.allowed)?;
        Ok(Self { sandbox, toolchains, machine, scratch: settings.scratch })
    }

    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// With the tools' versions, whatever [`Settings::reports_versions`] says.
    pub fn machine_with_versions(&self) -> Result<Machine> {
        Ok(Machine { tools: probe::tool_versions(&self.sandbox, &self.scratch)?, ..self.machine.clone() })
    }

    /// The folders that builds can read beyond the system's own.
    pub fn exposed(&self) -> &[PathBuf] {
        self.sandbox.exposed()
    }

    pub fn limits(&self) -> Limits {
        self.sandbox.limits()
    }

    pub(crate) fn drop_idle_images(&self) -> io::Result<()> {
        self.toolchains.images.drop_idle()
    }

    /// An error is our own trouble. What is wrong with the recipe or its build comes back as an outcome.
    pub fn perform(&self, work: &Work, store: &dyn BlobStore, task_io: &TaskIo) -> Result<Completion> {
        let (started_at, clock, kills) = (Utc::now(), Instant::now(), resource_pressure::memory_kills());
        let scratch = Scratch::inside(&self.scratch)?;
        let (sandbox, toolchains, machine) = (&self.sandbox, &self.toolchains, &self.machine);
        let on_host = Context { sandbox, toolchains, machine, image: None, scratch: scratch.path(), store, task_io };
        // The image was sound when it was resolved, so to lack it now is our trouble, and no failure of the build.
        let entered = work.image().map(|image| toolchains.enter(&on_host, image)).transpose();
        let (image, system) = entered.map_err(|error| anyhow!("{error:#}"))?.unzip();
        let context = Context { machine: &machine.clone().within(system.clone()), image, ..on_host };
        let TaskOutput { outcome, outlines, trace, missed_git, coverage, generated } =
            match tasks::perform(&context, work).map_err(anyhow::Error::downcast::<Failure>) {
                Ok(done) => done,
                Err(Ok(failure)) => {
                    let is_starved = failure.exceeded.is_none() && resource_pressure::memory_kills() != kills;
                    ensure!(!is_starved, "the machine ran out of memory, and {failure}");
                    Outcome::Failed(failure).into()
                }
                Err(Err(trouble)) => return Err(trouble),
            };
        // A build may ignore a failed write, so even one that ended well is no evidence.
        ensure!(!resource_pressure::is_disk_full(scratch.path()), "the worker's disk is full");
        let log = match task_io.whole_log() {
            log if log.is_empty() => None,
            log => {
                let file = scratch.path().join("log");
                fs::write(&file, log)?;
                Some(store.keep(&file)?)
            }
        };
        let seconds = clock.elapsed().as_millis() as f64 / 1000.0;
        Ok(Completion {
            result: TaskResult {
                outcome,
                started_at,
                seconds,
                log,
                log_tail: task_io.log_tail(),
                trace,
                missed_git,
                coverage,
                generated,
                system,
            },
            outlines,
        })
    }
}
