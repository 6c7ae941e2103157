//! The two steps between bubblewrap and the job: an init process, and its child, which becomes the job or
//! its supervisor.
//!
//! Standard input carries the [`Launch`], standard error is the log, and standard output says whether the job was
//! reached, which tells a broken sandbox from a failed build.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::{env, thread};

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, CpuSet, sched_setaffinity, unshare};
use nix::sys::personality::{self, Persona};
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::{Mode, umask};
use nix::sys::wait::{WaitStatus, wait};
use nix::unistd::{Gid, Pid, Uid, setgid, setgroups, setuid};
use samebits_model::recipe::Variables;
use serde::{Deserialize, Serialize};

use super::id_range::IdRange;
pub use super::id_range::{MAP_IDS, map_ids};
pub use super::rerun::{SUPERVISE, supervise};
use super::{process, rerun, shell, terminal};
use crate::SUBPROCESS_COMMAND;

pub const INIT: &str = "init";
pub const ENTER: &str = "enter";
pub(super) const REACHED: &[u8] = b"reached\n";

#[derive(Serialize, Deserialize)]
pub(super) struct Launch {
    pub argv: Vec<String>,
    pub env: Variables,
    pub folder: PathBuf,
    pub umask: u32,
    pub cpus: Vec<usize>,
    pub process_ceiling: Option<u64>,
    pub hold_aslr: bool,
    pub swaps_shell: bool,
    pub supervision: Option<samebits_supervisor::Settings>,
    pub rerun: Option<rerun::Settings>,
    pub input: Input,
    pub identity: Option<Identity>,
    pub image_build: Option<ImageLaunch>,
}

/// The commands are those of an `ImageJob`.
#[derive(Serialize, Deserialize)]
pub(super) struct ImageLaunch {
    pub ids: IdRange,
    pub import: String,
    pub export: String,
}

/// What the job reads.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Input {
    Nothing,
    /// Our own standard input, which follows the [`Launch`].
    Piped,
    /// The terminal that is its standard error.
    Terminal,
}

impl Input {
    pub fn of_user() -> Self {
        if io::stdin().is_terminal() && io::stderr().is_terminal() { Self::Terminal } else { Self::Piped }
    }
}

/// For a sandbox that root made: the user to become, and the one to seem.
#[derive(Serialize, Deserialize)]
pub(super) struct Identity {
    pub real: u32,
    pub shown: u32,
}

/// Starts the job, reaps its orphans, and ends with its status.
pub fn init(pid_offset: u32) -> Result<ExitCode> {
    close_inherited_descriptors()?;
    prctl::set_child_subreaper(true)?;
    for _ in 0..pid_offset {
        // A thread uses up a process id, at a fraction of the cost of a process.
        let _ = thread::spawn(|| ()).join();
    }
    let job = Pid::from_raw(this_program()?.args([SUBPROCESS_COMMAND, ENTER]).spawn()?.id() as i32);
    let status = loop {
        match wait() {
            Ok(WaitStatus::Exited(pid, code)) if pid == job => break code,
            Ok(WaitStatus::Signaled(pid, signal, _)) if pid == job => break 128 + signal as i32,
            // nix has no name for real-time signals, and gives this error for a child that one of them ended.
            Ok(_) | Err(nix::Error::EINVAL) => {}
            Err(error) => return Err(error.into()),
        }
    };
    // With a namespace of its own, the kernel does this when we exit.
    if std::process::id() != 1 {
        process::kill_descendants(Pid::this());
    }
    Ok(ExitCode::from(status as u8))
}

/// In an image, that is our loader with its arguments, which only the kernel's copy of the command line still has.
pub(super) fn this_program() -> Result<Command> {
    let line = fs::read("/proc/self/cmdline")?;
    let mut words = line.split(|&byte| byte == 0).map(OsStr::from_bytes).take_while(|word| *word != SUBPROCESS_COMMAND);
    let mut command = Command::new(words.next().context("the command line is empty")?);
    command.args(words);
    Ok(command)
}

/// Whoever started the worker may have left files open, and bubblewrap passes them on.
fn close_inherited_descriptors() -> io::Result<()> {
    let names = fs::read_dir("/proc/self/fd")?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    for descriptor in
        names.iter().filter_map(|name| name.to_str()?.parse::<i32>().ok()).filter(|descriptor| *descriptor > 2)
    {
        // One of them was the listing itself, which is closed by now.
        let _ = nix::unistd::close(descriptor);
    }
    Ok(())
}

pub fn enter() -> Result<ExitCode> {
    let launch = read_launch()?;
    // When memory runs out, the kernel then ends a process of the job before the worker.
    fs::write("/proc/self/oom_score_adj", "1000").context("cannot set oom_score_adj")?;
    if let Some(build) = &launch.image_build {
        build.ids.enter().context("cannot make a user namespace with a range of ids")?;
    } else if let Some(identity) = &launch.identity {
        give_up_root(identity).context("cannot give up root")?;
    } else if launch.swaps_shell {
        let id = Uid::current().as_raw();
        enter_user_namespace(&Identity { real: id, shown: id })?;
    }
    if launch.swaps_shell {
        shell::swap().context("cannot replace /bin/sh")?;
    }
    umask(Mode::from_bits_truncate(launch.umask));
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    if let Some(ceiling) = launch.process_ceiling {
        let ceiling = ceiling.min(getrlimit(Resource::RLIMIT_NPROC)?.1);
        setrlimit(Resource::RLIMIT_NPROC, ceiling, ceiling)?;
    }
    let mut cpus = CpuSet::new();
    launch.cpus.iter().try_for_each(|cpu| cpus.set(*cpu))?;
    sched_setaffinity(Pid::from_raw(0), &cpus)?;
    if launch.hold_aslr {
        personality::set(personality::get()? | Persona::ADDR_NO_RANDOMIZE)?;
    }
    if let Some(settings) = &launch.rerun {
        io::stdout().write_all(REACHED)?;
        return rerun::run(settings, &launch).map(|()| ExitCode::SUCCESS);
    }
    env::set_current_dir(&launch.folder).with_context(|| format!("cannot enter {}", launch.folder.display()))?;

    let (program, arguments) = launch.argv.split_first().context("there is no command")?;
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(&launch.env).stdout(io::stderr());
    match launch.input {
        Input::Nothing => _ = command.stdin(Stdio::null()),
        Input::Piped => {}
        Input::Terminal => terminal::give_to(&mut command).context("cannot take the terminal")?,
    }
    io::stdout().write_all(REACHED)?;
    let run_supervised =
        |command, settings| samebits_supervisor::run(command, settings).context("the supervisor failed");
    let Some(ImageLaunch { import, export, .. }) = &launch.image_build else {
        return match &launch.supervision {
            Some(settings) => Ok(ExitCode::from(run_supervised(command, settings)? as u8)),
            None => Err(command.exec()).with_context(|| format!("cannot start {program}")),
        };
    };
    let run_plainly = |command: &mut Command| Ok::<_, io::Error>(command.status()?.code().unwrap_or(1));
    let run_script = |script| {
        run_plainly(
            Command::new("/bin/sh").args(["-ec", script]).envs(&launch.env).stdin(Stdio::null()).stdout(io::stderr()),
        )
    };
    let mut status = run_script(import)?;
    if status == 0 {
        status = match &launch.supervision {
            Some(settings) => run_supervised(command, settings)?,
            None => run_plainly(&mut command)?,
        };
    }
    Ok(ExitCode::from(if status == 0 { run_script(export)? } else { status } as u8))
}

/// Its length comes first, so that we read none of what follows for an interactive job.
fn read_launch() -> Result<Launch> {
    let (mut input, mut length) = (File::from(io::stdin().as_fd().try_clone_to_owned()?), [0; 8]);
    input.read_exact(&mut length)?;
    let mut json = Vec::new();
    input.take(u64::from_ne_bytes(length)).read_to_end(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
}

fn give_up_root(identity: &Identity) -> Result<()> {
    setgroups(&[])?;
    setgid(Gid::from_raw(identity.real))?;
    setuid(Uid::from_raw(identity.real))?;
    // Changing user closes our own /proc files to us.
    prctl::set_dumpable(true)?;
    enter_user_namespace(identity)
}

/// The capabilities that it grants are gone again at exec, because the shown user is not root.
fn enter_user_namespace(Identity { real, shown }: &Identity) -> Result<()> {
    unshare(CloneFlags::CLONE_NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{shown} {real} 1"))?;
    Ok(fs::write("/proc/self/gid_map", format!("{shown} {real} 1"))?)
}

/// A container's seccomp profile may forbid it. The setting belongs to a thread, so a spare one tries it.
pub(super) fn can_hold_aslr() -> bool {
    thread::spawn(|| personality::set(Persona::ADDR_NO_RANDOMIZE).is_ok()).join().unwrap_or(false)
}
