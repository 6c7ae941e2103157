//! Runs someone else's code under a plan, where it can see the system and its own folders and nothing else.
//!
//! bubblewrap makes the namespaces and mounts, and starts this program again as process 1 (see [`inside`]).

mod allowlist;
mod environment;
mod id_range;
mod image;
pub mod inside;
mod job_dirs;
mod limits;
pub mod locales;
mod machine_share;
mod mounts;
mod network;
mod process;
mod processors;
mod registries;
mod rerun;
mod secrets;
mod settings;
mod shell;
mod supervision;
mod task_io;
mod terminal;
pub mod tree;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use chrono::Utc;
use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::{Pid, Uid};
use samebits_model::factor::Factor;
use samebits_model::plan::{Plan, Supervision};
use samebits_model::recipe::Variables;
use samebits_model::task::Tracing;

use self::allowlist::MountAllowlist;
use self::id_range::IdRange;
pub use self::image::{ImagePolicy, Images, Root, SavedImage};
use self::inside::{Input, Launch};
pub use self::job_dirs::JobDirs;
pub use self::limits::Limits;
use self::limits::Watch;
use self::locales::Locales;
use self::network::Network;
pub use self::network::NetworkPolicy;
pub use self::process::Exit;
use self::registries::Registries;
pub use self::registries::{CRATES_INDEX, PathTokens};
pub use self::rerun::Rerun;
pub use self::secrets::Secrets;
pub use self::settings::Settings;
pub use self::supervision::TRACE_FOLDER;
pub use self::task_io::{LogSink, TaskIo};

/// The first argument with which this program is started again, inside the sandbox.
pub const SUBPROCESS_COMMAND: &str = "__sandboxed";

/// Whom a root worker's builds really run as. Debian reserves this number and gives it to nobody.
const UNPRIVILEGED_ID: u32 = 65_533;
const PROGRAM_INSIDE: &str = "/.samebits/samebits";

pub struct Sandbox {
    program: PathBuf,
    isolate: bool,
    /// Set when we are root, because a user namespace alone would leave root's files open to the build.
    run_as: Option<u32>,
    allowlist: MountAllowlist,
    network: NetworkPolicy,
    registries: Registries,
    /// Why those could not be read. Only a job that downloads minds.
    registries_error: Option<String>,
    limits: Limits,
    cpus: Vec<usize>,
    pub locales: Result<Locales, String>,
    pub can_hold_aslr: bool,
}

pub struct Job {
    pub argv: Vec<String>,
    /// Wins over the plan's variables.
    pub env: Variables,
    pub subdir: Option<String>,
    pub plan: Plan,
    pub network: bool,
    /// It gets this machine's mirrors and certificates. A build never does, since its trace is stored.
    pub downloads: bool,
    pub timeout: Duration,
    /// It reads our standard input.
    pub is_interactive: bool,
    pub tracing: Tracing,
    /// Runs the recorded steps in [`TRACE_FOLDER`], in place of `argv`.
    pub rerun: Option<Rerun>,
    /// Its system, in place of this machine's.
    pub image: Option<Arc<Root>>,
    /// Set if it builds a Dockerfile. It is then root in a user namespace.
    pub image_build: Option<ImageJob>,
    /// The operator's limits apply. Our own subprocesses have limits of their own.
    pub is_limited: bool,
}

#[derive(Default)]
pub struct ImageJob {
    pub bases: Vec<SavedImage>,
    /// Shell commands for before and after the job. They only move layers, so they are spared the supervisor's cost.
    pub import: String,
    pub export: String,
}

impl Sandbox {
    pub fn new(settings: &Settings) -> Result<Self> {
        settings.limits.ensure_measurable()?;
        let share = Limits::share_of_machine(settings.slots, &settings.scratch)?;
        let affinity = sched_getaffinity(Pid::from_raw(0))?;
        let registries = Registries::read(settings);
        Ok(Self {
            program: std::env::current_exe().context("cannot find this program's own file")?,
            isolate: settings.isolate,
            run_as: (settings.isolate && Uid::effective().is_root()).then_some(UNPRIVILEGED_ID),
            allowlist: MountAllowlist::new(settings)?,
            network: settings.network.clone(),
            registries_error: registries.as_ref().err().map(|error| format!("{error:#}")),
            registries: registries.unwrap_or_default(),
            limits: settings.limits.or(share),
            cpus: (0..CpuSet::count()).filter(|cpu| affinity.is_set(*cpu) == Ok(true)).collect(),
            locales: Locales::new(&settings.cache).map_err(|error| format!("{error:#}")),
            can_hold_aslr: inside::can_hold_aslr(),
        })
    }

    pub fn dirs(&self, parent: &Path) -> Result<JobDirs> {
        JobDirs::new(parent, self.run_as)
    }

    pub fn run(&self, dirs: &JobDirs, job: &Job, task_io: &TaskIo) -> Result<Exit> {
        if let Some(error) = self.registries_error.as_ref().filter(|_| job.downloads) {
            bail!("{error}");
        }
        let cpus = &self.cpus[..job.plan.cpus(self.cpu_count()) as usize];
        let limits = if job.is_limited { self.limits } else { Limits::default() };
        let needs_subordinate_ids = job.image_build.is_some() && self.run_as.is_none();
        let network = match &self.network {
            NetworkPolicy::Public { allowed } if job.network && self.isolate => {
                Some(Network::open(allowed, needs_subordinate_ids)?)
            }
            _ => None,
        };
        let mut command = if self.isolate {
            let mut command = bubblewrap(network.as_ref(), needs_subordinate_ids);
            command.args(mounts::arguments(self, dirs, job, cpus)?);
            command.args(job.image.iter().flat_map(|image| &image.runtime.launcher)).arg(PROGRAM_INSIDE);
            command
        } else {
            Command::new(&self.program)
        };
        command.args([SUBPROCESS_COMMAND, inside::INIT, &job.plan.pid_offset().to_string()]);

        let folders = environment::Folders::new(dirs, &job.plan, self.isolate);
        let launch = Launch {
            argv: job.argv.clone(),
            env: environment::variables(self, job, &folders),
            folder: folders.source.join(job.subdir.as_deref().unwrap_or_default()),
            umask: job.plan.umask(),
            // The supervisor hides the other processors, and leaves them in use.
            cpus: if job.plan.supervision == Supervision::Off { cpus.to_vec() } else { self.cpus.clone() },
            // Outside a user namespace, the kernel would count all of this user's processes.
            process_ceiling: limits.process_ceiling().filter(|_| self.isolate),
            supervision: supervision::settings(job, &folders, limits, cpus),
            rerun: job.rerun.clone().map(|kind| rerun::Settings {
                kind,
                folders: supervision::folders(job, &folders),
                output: folders.var_tmp.join(TRACE_FOLDER),
                plan: job.plan.clone(),
            }),
            input: if job.is_interactive { Input::of_user() } else { Input::Nothing },
            swaps_shell: job.plan.varies(Factor::Shell),
            hold_aslr: self.can_hold_aslr && !job.plan.has_random_addresses(),
            image_build: job.image_build.as_ref().map(|build| inside::ImageLaunch {
                ids: IdRange::new(self.run_as),
                import: build.import.clone(),
                export: build.export.clone(),
            }),
            identity: self.run_as.map(|real| inside::Identity { real, shown: job.plan.user().id }),
        };
        let exit = process::run_and_watch(
            command,
            &launch,
            job.timeout,
            |root| Watch::start(&limits, root, dirs.root()),
            task_io,
            &self.masked_in_output(task_io),
        );
        if needs_subordinate_ids {
            id_range::take_back(dirs.root())?;
        }
        exit
    }

    /// The task's secrets, and the tokens of this machine's mirrors.
    pub fn masked_in_output(&self, task_io: &TaskIo) -> Secrets {
        let tokens = PathTokens::of(|name| self.registries.variables.get(name).cloned());
        let named = tokens.values().zip(1..).map(|(token, number)| (format!("mirror token {number}"), token.into()));
        Secrets::new(task_io.secrets().variables().clone().into_iter().chain(named).collect())
    }

    pub fn subprocess_job(&self, timeout: Duration) -> Job {
        let program = if self.isolate { PROGRAM_INSIDE.into() } else { self.program.to_string_lossy() };
        let argv = vec![program.into(), SUBPROCESS_COMMAND.into()];
        let mut job = Job { argv, is_limited: false, ..Job::shell("", timeout) };
        job.plan.varied.insert(Factor::Aslr);
        job
    }

    /// The mirror and the registries that cargo is set to use here, as the text of a `config.toml`.
    pub fn cargo_config(&self) -> Option<&str> {
        self.registries.cargo_config.as_deref()
    }

    pub fn exposed(&self) -> &[PathBuf] {
        &self.allowlist.toolchains
    }

    pub fn path(&self) -> &str {
        &self.allowlist.path
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    pub fn cpu_count(&self) -> u32 {
        self.cpus.len() as u32
    }
}

fn bubblewrap(network: Option<&Network>, needs_subordinate_ids: bool) -> Command {
    match network {
        Some(network) => network.command("bwrap"),
        None if needs_subordinate_ids => {
            let mut unshare = Command::new("unshare");
            unshare.args(id_range::UNSHARE_OPTIONS).arg("bwrap");
            unshare
        }
        None => Command::new("bwrap"),
    }
}

impl Job {
    /// A shell command with no network and no supervisor.
    pub fn shell(command: &str, timeout: Duration) -> Self {
        Self {
            argv: ["/bin/sh", "-ec", command].map(String::from).into(),
            env: Variables::new(),
            subdir: None,
            plan: Plan::held(Utc::now(), Supervision::Off),
            network: false,
            downloads: false,
            is_interactive: false,
            tracing: Tracing::Off,
            rerun: None,
            image: None,
            image_build: None,
            is_limited: true,
            timeout,
        }
    }
}
