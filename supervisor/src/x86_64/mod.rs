//! Follows every thread of the tree, and hands each stop to the module whose call it is.

mod calls;
mod clock;
mod exec;
mod filter;
mod listing;
mod random;
mod sys;
mod trace;
mod tracee;

use std::collections::{HashMap, HashSet};
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{self, Command};

use libc::{c_int, pid_t};

use self::calls::Unfinished;
use self::clock::Clock;
use self::listing::Listings;
use self::random::{Seeds, Stream};
use self::sys::Request;
use self::trace::{Pending, Tracer};
use self::tracee::Call;
use crate::Settings;

const OPTIONS: c_int = libc::PTRACE_O_TRACESECCOMP
    | libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_EXITKILL;
const END_OF_CALL: c_int = libc::SIGTRAP | 0x80;
/// The status of a build that we cannot follow. The inquiry runs a failed baseline again without us.
const GAVE_UP: i32 = 125;

struct Supervisor<'s> {
    settings: &'s Settings,
    clock: Clock,
    seeds: Seeds<'s>,
    listings: Listings,
    tracer: Option<Tracer<'s>>,
    threads: HashMap<pid_t, Thread>,
    /// New threads that stopped before their parent did. They wait until we know whose they are.
    unclaimed: HashSet<pid_t>,
    gave_up: bool,
}

struct Thread {
    random: Stream,
    compares_mtimes: bool,
    unfinished: Option<(Call, Unfinished)>,
    /// Its index in the trace.
    process: Option<usize>,
    pending: Option<Pending>,
}

pub fn run(mut command: Command, settings: &Settings) -> io::Result<i32> {
    let (mut gate, mut open_gate) = io::pipe()?;
    let Some(root) = sys::fork()? else {
        drop(open_gate);
        // In a group of its own, the build's `kill 0` spares us.
        let filter = filter::program(settings.trace.is_some());
        let started = gate.read_exact(&mut [0]).and_then(|()| sys::install_filter(&filter));
        let error = started.err().unwrap_or_else(|| command.process_group(0).exec());
        eprintln!("samebits: cannot start the build under the supervisor: {error}");
        process::exit(GAVE_UP);
    };
    sys::request(Request::Seize, root, OPTIONS)?;
    open_gate.write_all(&[0])?;

    let threads = HashMap::from([(root, Thread::new(Stream::root(settings.seed), false))]);
    let (clock, seeds) = (Clock::new(settings), Seeds::new(settings));
    let mut supervisor = Supervisor {
        settings,
        clock,
        seeds,
        listings: Listings::default(),
        tracer: settings.trace.as_ref().map(Tracer::new).transpose()?,
        threads,
        unclaimed: HashSet::new(),
        gave_up: false,
    };
    while !supervisor.gave_up {
        let (thread, status) = sys::wait_for_any()?;
        if libc::WIFSTOPPED(status) {
            supervisor.stopped(thread, status);
        } else if thread == root {
            // The build has ended well or badly by itself, whatever becomes of its trace.
            if let Some(Err(error)) = supervisor.tracer.map(Tracer::finish) {
                eprintln!("samebits: cannot write the trace: {error}");
            }
            return Ok(if libc::WIFEXITED(status) { libc::WEXITSTATUS(status) } else { 128 + libc::WTERMSIG(status) });
        } else {
            supervisor.ended(thread);
        }
    }
    Ok(GAVE_UP)
}

impl Supervisor<'_> {
    /// A thread can be killed at any moment, or pass a bad pointer. Either way its call is left to the kernel.
    fn stopped(&mut self, thread: pid_t, status: c_int) {
        let (event, signal) = (status >> 16, libc::WSTOPSIG(status));
        let (mut request, mut deliver) = (Request::Continue, 0);
        match event {
            libc::PTRACE_EVENT_SECCOMP => match self.begin_call(thread) {
                Ok(true) => request = Request::UntilCallEnds,
                Err(error) if error.raw_os_error() == Some(libc::EPERM) => {
                    self.give_up("it has closed its memory to us")
                }
                // A configure script would take its failure for an answer, and build something else.
                Err(error) if error.kind() == io::ErrorKind::Unsupported => self.give_up("it uses ptrace"),
                Ok(false) | Err(_) => {}
            },
            libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE => drop(self.spawned(thread)),
            libc::PTRACE_EVENT_EXEC => drop(self.executed(thread)),
            libc::PTRACE_EVENT_STOP if !self.threads.contains_key(&thread) => {
                self.unclaimed.insert(thread);
                return;
            }
            // Job control: it stays stopped until someone sends SIGCONT.
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => request = Request::Listen,
            libc::PTRACE_EVENT_STOP => {}
            _ if signal == END_OF_CALL => drop(self.end_call(thread)),
            _ => deliver = signal,
        }
        let _ = sys::request(request, thread, deliver);
    }

    fn spawned(&mut self, parent: pid_t) -> io::Result<()> {
        let child = sys::event_thread(parent)?;
        let parent = self.thread(parent)?;
        let state = Thread { process: parent.process, ..Thread::new(parent.random.child(), parent.compares_mtimes) };
        self.threads.insert(child, state);
        if self.unclaimed.remove(&child) { sys::request(Request::Continue, child, 0) } else { Ok(()) }
    }

    fn executed(&mut self, process: pid_t) -> io::Result<()> {
        let before = self.threads.remove(&sys::event_thread(process)?);
        let before = before.unwrap_or_else(|| Thread::new(Stream::root(0), false));
        let thread = Thread {
            process: self.tracer.as_mut().and_then(|tracer| tracer.executed(process, before.process)),
            ..Thread::new(
                self.seeds.for_program(&before.random, process),
                clock::compares_mtimes(process, self.settings),
            )
        };
        let thread = self.threads.entry(process).insert_entry(thread).into_mut();
        if let Err(error) = exec::prepare(process, &mut thread.random)
            && error.raw_os_error() != Some(libc::ESRCH)
        {
            self.give_up(error);
        }
        Ok(())
    }

    /// Going on would leave a program with the real clock, while the report said that time was tested.
    fn give_up(&mut self, why: impl std::fmt::Display) {
        eprintln!("samebits: the supervisor cannot follow a program: {why}");
        self.gave_up = true;
    }

    /// A parent that is killed in the middle of a fork never claims its child.
    fn ended(&mut self, thread: pid_t) {
        self.threads.remove(&thread);
        self.unclaimed.remove(&thread);
        let is_orphan = |child: &pid_t| {
            let status = std::fs::read_to_string(format!("/proc/{child}/status")).unwrap_or_default();
            status.contains("\nPPid:\t1\n") && status.contains(&format!("\nTgid:\t{child}\n"))
        };
        for orphan in self.unclaimed.extract_if(is_orphan) {
            self.threads.insert(orphan, Thread::new(Stream::root(orphan as u64), false));
            let _ = sys::request(Request::Continue, orphan, 0);
        }
    }

    fn thread(&mut self, thread: pid_t) -> io::Result<&mut Thread> {
        self.threads.get_mut(&thread).ok_or_else(|| io::Error::from_raw_os_error(libc::ESRCH))
    }
}

impl Thread {
    fn new(random: Stream, compares_mtimes: bool) -> Self {
        Self { random, compares_mtimes, unfinished: None, process: None, pending: None }
    }
}
