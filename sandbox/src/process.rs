//! Runs a sandbox within its limits, and ends all of it if need be.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::os::unix::fs::fchown;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;
use samebits_model::recipe::Timeout;
use samebits_model::task::Failure;
use samebits_model::text::escape;

use super::inside::{Input, Launch, REACHED};
use super::limits::{Limit, Watch};
use super::terminal::Terminal;
use crate::secrets::Secrets;
use crate::task_io::TaskIo;

const POLL: Duration = Duration::from_millis(100);
const NAMED_PROCESSES: usize = 3;
const COMMAND_LINE_BYTES: usize = 200;

pub enum Exit {
    Status(i32),
    TimedOut { after: Duration, running: Vec<String> },
    OverLimit { limit: Limit, running: Vec<String> },
}

pub(super) fn run_and_watch(
    mut command: Command,
    launch: &Launch,
    timeout: Duration,
    watch: impl FnOnce(Pid) -> Watch,
    task_io: &TaskIo,
    masked: &Secrets,
) -> Result<Exit> {
    let (mut log, log_writer) = io::pipe()?;
    let (terminal, log_writer) = match launch.input {
        Input::Terminal => Terminal::open().map(|(terminal, jobs_end)| (Some(terminal), jobs_end))?,
        _ => (None, log_writer.into()),
    };
    if let Some(identity) = &launch.identity {
        // Opening /dev/stderr checks who owns the pipe.
        fchown(&log_writer, Some(identity.real), None)?;
    }
    // In a group of its own, a Ctrl-C that is meant for us cannot pass for a failed build.
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log_writer).process_group(0);
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    let mut child = command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))?;
    drop(command);
    let root = Pid::from_raw(child.id() as i32);
    let (mut input, mut status_pipe) =
        child.stdin.take().zip(child.stdout.take()).context("the sandbox has no pipes")?;
    let (json, is_piped) = (serde_json::to_vec(launch)?, launch.input == Input::Piped);
    // A sandbox that never reads this shows as one that never reached the job. Nobody waits for this thread, because
    // it may be waiting for a line from the user.
    thread::spawn(move || {
        input.write_all(&[&(json.len() as u64).to_ne_bytes(), &json[..]].concat())?;
        if is_piped { io::copy(&mut io::stdin(), &mut input).map(drop) } else { Ok(()) }
    });

    let (deadline, watch) = (Instant::now() + timeout, watch(root));
    let cut_short = thread::scope(|scope| {
        let (log_open, log_closed) = mpsc::channel::<()>();
        scope.spawn(|| {
            match &terminal {
                Some(terminal) => terminal.show(),
                None => drop(masked.copy_masked(&mut log, task_io)),
            }
            drop(log_open);
        });
        while log_closed.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
            terminal.iter().for_each(Terminal::follow_size);
            if task_io.is_stopped() || Instant::now() >= deadline || watch.passed().is_some() {
                let running = innermost_commands(root, masked);
                task_io.add_cpu_ticks(descendants(root).into_iter().map(|(pid, _)| cpu_ticks(pid)).sum());
                kill_descendants(root);
                let _ = child.kill();
                return Some(running);
            }
        }
        None
    });

    // Until it is reaped, an ended process still shows the time of all that it waited for.
    if cut_short.is_none() && waitid(Id::Pid(root), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT).is_ok() {
        task_io.add_cpu_ticks(cpu_ticks(root));
    }
    let (passed, status) = (watch.finish(), child.wait()?);
    let mut reached = Vec::new();
    (&mut status_pipe).take(REACHED.len() as u64).read_to_end(&mut reached)?;
    match (cut_short, status.code()) {
        _ if task_io.is_stopped() => bail!("the task was stopped"),
        (running, _) if let Some(limit) = passed => {
            task_io.note(&format!("this passed the worker's limit of {limit}"));
            Ok(Exit::OverLimit { limit, running: running.unwrap_or_default() })
        }
        (Some(running), _) => Ok(Exit::TimedOut { after: timeout, running }),
        _ if reached != REACHED => bail!("the sandbox did not start: {}", task_io.log_tail()),
        (None, Some(code)) => Ok(Exit::Status(code)),
        (None, None) => bail!("the sandbox was ended from outside ({status})"),
    }
}

impl Exit {
    pub fn ensure_success(self, what: &str) -> Result<(), Failure> {
        match self {
            Self::Status(0) => Ok(()),
            Self::Status(code) => Err(Failure::new(match Signal::try_from(code - 128) {
                Ok(signal) => format!("{what} exited with status {code} ({signal})"),
                Err(_) => format!("{what} exited with status {code}"),
            })),
            Self::TimedOut { after, running } => {
                let message = format!("{what} ran out of time after {}, in `{}`", Timeout(after), running.join("`, `"));
                Err(Failure { timed_out: true, ..Failure::new(message) })
            }
            Self::OverLimit { limit, running } => {
                let place = if running.is_empty() { String::new() } else { format!(", in `{}`", running.join("`, `")) };
                let message = format!("{what} passed the worker's limit of {limit}{place}");
                Err(Failure { exceeded: Some(limit.resource), ..Failure::new(message) })
            }
        }
    }
}

pub(super) fn kill_descendants(root: Pid) {
    for (pid, _) in descendants(root) {
        let _ = kill(pid, Signal::SIGKILL);
    }
}

/// With that of the children that it has reaped.
fn cpu_ticks(pid: Pid) -> u64 {
    let stat = procfs::process::Process::new(pid.as_raw()).and_then(|process| process.stat());
    stat.map_or(0, |stat| (stat.utime + stat.stime).saturating_add_signed(stat.cutime + stat.cstime))
}

/// The processes that wait for no other are the ones that hang.
fn innermost_commands(root: Pid, masked: &Secrets) -> Vec<String> {
    let leaves = descendants(root).into_iter().filter(|(_, is_leaf)| *is_leaf);
    let lines = leaves.filter_map(|(pid, _)| fs::read(format!("/proc/{pid}/cmdline")).ok()).map(|line| {
        let line = masked.mask(&line);
        let spaced: Vec<_> =
            line.iter().take(COMMAND_LINE_BYTES).map(|byte| if *byte == 0 { b' ' } else { *byte }).collect();
        escape(spaced.trim_ascii())
    });
    lines.take(NAMED_PROCESSES).collect()
}

/// Each living descendant, parents first, and whether it is childless.
fn descendants(root: Pid) -> Vec<(Pid, bool)> {
    let mut children: HashMap<i32, Vec<i32>> = HashMap::new();
    let processes = procfs::process::all_processes().into_iter().flatten().flatten();
    for stat in processes.filter_map(|process| process.stat().ok()).filter(|stat| stat.state != 'Z') {
        children.entry(stat.ppid).or_default().push(stat.pid);
    }
    let (mut found, mut pending) = (Vec::new(), children.remove(&root.as_raw()).unwrap_or_default());
    while let Some(pid) = pending.pop() {
        found.push((Pid::from_raw(pid), !children.contains_key(&pid)));
        pending.extend(children.remove(&pid).unwrap_or_default());
    }
    found
}
