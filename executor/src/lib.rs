//! Does the planner's tasks, for a worker and for a local check alike: fetches a source, runs a plan, compares two results.

mod blob_store;
pub mod folder;
mod git_index;
mod probe;
pub mod resource_pressure;
mod snapshot;
pub mod subprocess;
mod tasks;
mod toolchains;

use std::path::PathBuf;
use std::time::Instant;
use std::{fs, io};

use anyhow::{Result, ensure};
use chrono::Utc;
use samebits_model::machine::Machine;
use samebits_model::protocol::Completion;
use samebits_model::task::{Outcome, TaskResult, Work};
use samebits_model::task_error::TaskError;
use samebits_sandbox::tree::Scratch;
use samebits_sandbox::{Limits, Sandbox, Settings, TaskIo};

pub use self::blob_store::{BlobStore, FolderBlobStore, hash_file};
pub use self::snapshot::{Packer, is_compiled};
use crate::tasks::{Context, TaskOutput};
use crate::toolchains::Toolchains;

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

    pub fn drop_idle_images(&self) -> io::Result<()> {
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
        let (image, system) = entered.map_err(TaskError::into_anyhow)?.unzip();
        let context = Context { machine: &machine.clone().within(system.clone()), image, ..on_host };
        let TaskOutput { outcome, outlines, trace, inputs, missed_git, coverage, generated } =
            match tasks::perform(&context, work) {
                Ok(done) => done,
                Err(TaskError::Failed(failure)) => Outcome::Failed(failure).into(),
                Err(TaskError::Trouble(trouble)) => return Err(trouble),
            };
        if let Outcome::Failed(failure) = &outcome {
            let is_starved = failure.exceeded.is_none() && resource_pressure::memory_kills() != kills;
            ensure!(!is_starved, "the machine ran out of memory, and {failure}");
        }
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
                cpu_seconds: task_io.cpu_seconds(),
                log,
                log_tail: task_io.log_tail(),
                trace,
                inputs,
                missed_git,
                coverage,
                generated,
                system,
            },
            outlines,
        })
    }
}
