//! Follows every thread of the tree, and hands each stop to the module whose call it is.

mod abi;
mod calls;
mod counter;
mod detach;
mod events;
mod exec;
mod filter;
mod inject;
mod notified;
mod random_device;
mod stop;
mod sys;
mod vdso;

use std::collections::{HashMap, HashSet};
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Command};
use std::rc::Rc;
use std::{fs, mem};

use libc::{c_int, pid_t};
use nix::sys::personality::{self, Persona};
use nix::sys::signal::{SigSet, Signal};
use samebits_model::coverage::Gap;
use samebits_model::factor::Factor;

use self::calls::Unfinished;
use self::events::{CALL_STOP, Events};
use self::exec::Startup;
use self::random_device::RandomDevices;
use self::stop::Stop;
use self::sys::{Event, Request};
use crate::call::status_field;
use crate::gaps::SharedCoverage;
use crate::image_step::{self, ImageStep};
use crate::inodes::Inodes;
use crate::listing::Listings;
use crate::monotonic::MonotonicClock;
use crate::mtimes::Mtimes;
use crate::program::Program;
use crate::random::{Seeder, Stream};
use crate::scheduler::{Birth, Scheduler};
use crate::sockets::Sockets;
use crate::trace::{Pending, Tracer};
use crate::waits::Waits;
use crate::{Settings, clock, cpu_model, mtimes, program};

const OPTIONS: c_int = libc::PTRACE_O_TRACESECCOMP
    | libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_EXITKILL;
const CANNOT_START: i32 = 125;

struct Supervisor<'s> {
    settings: &'s Settings,
    events: Events,
    mtimes: Mtimes,
    waits: Waits,
    seeder: Seeder<'s>,
    inodes: Inodes<'s>,
    image_step: Option<ImageStep>,
    scheduler: Scheduler<'s>,
    /// The stopped threads that the scheduler delays, each with how it goes on.
    delayed: HashMap<pid_t, Resume>,
    listings: Listings,
    sockets: Sockets,
    random_devices: RandomDevices,
    tracer: Option<Tracer<'s>>,
    coverage: SharedCoverage,
    holds_addresses: bool,
    threads: HashMap<pid_t, Thread>,
    /// New threads that stopped before their parent did. They wait until we know whose they are.
    unclaimed: HashSet<pid_t>,
    /// Threads that we are to detach from, each with the threads that wait to attach to it.
    detaching: HashMap<pid_t, Vec<pid_t>>,
}

struct Thread {
    program: Rc<Program>,
    random: Stream,
    /// Its program's index in the trace.
    process: Option<usize>,
    /// A call whose end we wait for, with what is then left to amend and to trace.
    in_call: Option<(Stop, Option<Unfinished>, Option<Pending>)>,
    /// When it last came out of a sleep, on the monotonic clock.
    woke_at: i128,
    cannot_detach: bool,
}

/// How a stopped thread goes on.
enum Resume {
    Continue,
    UntilCallEnds,
    WithSignal(c_int),
    /// Job control: it stays stopped until someone sends SIGCONT.
    Listen,
    /// Another event will resume it.
    Later,
}

pub fn run(mut command: Command, settings: &Settings) -> io::Result<i32> {
    let (mut gate, mut open_gate) = io::pipe()?;
    let Some(root) = sys::fork()? else {
        drop(open_gate);
        let filter = filter::for_ptrace(settings);
        let started = gate.read_exact(&mut [0]).and_then(|()| sys::install_filter(&filter));
        // In a group of its own, the build's `kill 0` spares us.
        let error = started.err().unwrap_or_else(|| command.process_group(0).exec());
        eprintln!("samebits: cannot start the build under the supervisor: {error}");
        process::exit(CANNOT_START);
    };
    sys::request(Request::Seize, root, OPTIONS)?;
    open_gate.write_all(&[0])?;
    SigSet::from(Signal::SIGCHLD).thread_block()?;

    let mut supervisor = Supervisor {
        settings,
        events: Events::default(),
        mtimes: Mtimes::new(settings),
        waits: Waits::default(),
        seeder: Seeder::new(settings),
        inodes: Inodes::new(settings),
        image_step: None,
        scheduler: Scheduler::new(settings.seeds.schedule.as_ref().filter(|_| settings.holds), root),
        delayed: HashMap::new(),
        listings: Listings::default(),
        sockets: Sockets::new(),
        random_devices: RandomDevices::default(),
        tracer: settings.trace.as_ref().map(Tracer::new).transpose()?,
        coverage: SharedCoverage::default(),
        holds_addresses: personality::get()?.contains(Persona::ADDR_NO_RANDOMIZE),
        threads: HashMap::from([(root, Thread::new(Rc::default(), Stream::root(0, settings.seeds.random), None))]),
        unclaimed: HashSet::new(),
        detaching: HashMap::new(),
    };
    loop {
        for thread in supervisor.scheduler.release() {
            if let Some(resume) = supervisor.delayed.remove(&thread) {
                supervisor.resume(thread, resume);
            }
        }
        let Some(Event { thread, status, cpu_seconds }) = supervisor.events.next(supervisor.scheduler.next_look())?
        else {
            continue;
        };
        if let Some(tracer) = supervisor.tracer.as_mut().filter(|_| !libc::WIFSTOPPED(status)) {
            tracer.ended(thread, cpu_seconds, status != 0);
        }
        if libc::WIFSTOPPED(status) {
            supervisor.stopped(thread, status);
        } else if thread == root {
            supervisor.write_results();
            return Ok(if libc::WIFEXITED(status) { libc::WEXITSTATUS(status) } else { 128 + libc::WTERMSIG(status) });
        } else {
            supervisor.ended(thread);
        }
    }
}

impl Supervisor<'_> {
    fn stopped(&mut self, thread: pid_t, status: c_int) {
        let (event, signal) = (status >> 16, libc::WSTOPSIG(status));
        let handled = match event {
            libc::PTRACE_EVENT_SECCOMP => self.begin_call(thread),
            libc::PTRACE_EVENT_FORK => self.spawned(thread, Birth::Fork),
            libc::PTRACE_EVENT_VFORK => self.spawned(thread, Birth::Vfork),
            libc::PTRACE_EVENT_CLONE => self.spawned(thread, Birth::Thread),
            libc::PTRACE_EVENT_EXEC => self.executed(thread),
            libc::PTRACE_EVENT_STOP if !self.threads.contains_key(&thread) => {
                self.unclaimed.insert(thread);
                Ok(Resume::Later)
            }
            libc::PTRACE_EVENT_STOP if self.detaching.contains_key(&thread) => {
                let detached = self.detach(thread);
                self.end_attach(thread);
                detached.map(|()| Resume::Later)
            }
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => Ok(Resume::Listen),
            libc::PTRACE_EVENT_STOP => Ok(Resume::Continue),
            _ if signal == CALL_STOP => self.end_call(thread).map(|()| Resume::Continue),
            _ if signal == libc::SIGSEGV => self.faulted(thread),
            _ => Ok(Resume::WithSignal(signal)),
        };
        let resume = handled.unwrap_or_else(|error| {
            self.coverage.note_error(thread, None, &error);
            Resume::Continue
        });
        self.resume(thread, resume);
    }

    /// These requests fail only for a thread that has been killed meanwhile.
    fn resume(&mut self, thread: pid_t, resume: Resume) {
        let (request, signal) = match resume {
            Resume::Continue | Resume::UntilCallEnds if self.scheduler.is_delayed(thread) => {
                self.delayed.insert(thread, resume);
                return;
            }
            Resume::Continue => (Request::Continue, 0),
            Resume::UntilCallEnds => (Request::UntilCallEnds, 0),
            Resume::WithSignal(signal) => (Request::Continue, signal),
            Resume::Listen => (Request::Listen, 0),
            Resume::Later => return,
        };
        // Any other stop uses up the interrupt that was asked for.
        if self.detaching.contains_key(&thread) {
            let _ = sys::request(Request::Interrupt, thread, 0);
        }
        let _ = sys::request(request, thread, signal);
    }

    fn faulted(&mut self, id: pid_t) -> io::Result<Resume> {
        let is_answered = match self.threads.get_mut(&id) {
            Some(thread) if thread.program.traps_counter => counter::answer(id, &mut thread.random)?,
            _ => false,
        };
        Ok(if is_answered { Resume::Continue } else { Resume::WithSignal(libc::SIGSEGV) })
    }

    fn spawned(&mut self, creator: pid_t, birth: Birth) -> io::Result<Resume> {
        let child = sys::event_message(creator)? as pid_t;
        let parent = self.thread(creator)?;
        let state = Thread::new(parent.program.clone(), parent.random.child(), parent.process);
        if birth == Birth::Thread {
            state.program.monotonic_clock.start();
        }
        self.scheduler.spawned(creator, &state.program.name, child, birth);
        self.threads.insert(child, state);
        if self.unclaimed.remove(&child) {
            self.resume(child, Resume::Continue);
        }
        Ok(Resume::Continue)
    }

    fn executed(&mut self, process: pid_t) -> io::Result<Resume> {
        let former_id = sys::event_message(process)? as pid_t;
        if former_id != process {
            self.end_attach(former_id);
        }
        let before = self.threads.remove(&former_id);
        let before =
            before.unwrap_or_else(|| Thread::new(Rc::default(), Stream::root(0, self.settings.seeds.random), None));
        let command_line = fs::read(format!("/proc/{process}/cmdline")).unwrap_or_default();
        let mut seed = self.seeder.for_program(&before.random, process, &command_line);
        let executable = program::executable(process);
        let is_builder = self.settings.builds_image && !image_step::is_in_image(process);
        if before.program.is_builder && !is_builder {
            self.begin_image_step(process)?;
        }
        let traps_counter =
            self.settings.holds && !is_builder && self.is_built(&executable) && counter::is_go_program(process);
        let startup = Startup {
            holds_addresses: self.holds_addresses,
            address_seed: self.settings.seeds.addresses,
            traps_counter: (traps_counter != before.program.traps_counter).then_some(traps_counter),
        };
        let vdso = if self.settings.holds { exec::prepare(process, &mut seed.random, &startup) } else { Ok(None) };
        let program = Program {
            command: seed.command,
            name: program::name(&command_line),
            compares_mtimes: mtimes::is_comparer(&executable, self.settings),
            monotonic_clock: MonotonicClock::new(seed.random.seed_for(b"monotonic"), traps_counter),
            // A 32-bit program has no startup code, so it goes on as its parent did.
            traps_counter: if matches!(vdso, Ok(Some(_))) { traps_counter } else { before.program.traps_counter },
            vdso_address: vdso.as_ref().ok().copied().flatten(),
            is_builder,
            // A Dockerfile cannot move its downloads to `prepare`.
            installs_packages: self.settings.builds_image && program::is_installer(&command_line),
            siblings: before.program.children.clone(),
            ..Program::default()
        };
        if let Some(model) = &self.settings.cpu_model {
            cpu_model::rewrite_options(process, &program.name, &command_line, model).unwrap_or_else(|error| {
                let (program, error) = (program.name.clone(), error.to_string());
                self.coverage.lock().add(Gap::Unsupervised { factor: Factor::CpuModel, program, error });
            });
        }
        if program.name == "sleep" {
            program.siblings.last_sleep.set(clock::monotonic_now());
        } else if seed.is_first {
            program.siblings.new_commands.update(|count| count + 1);
        }
        let traced = self
            .tracer
            .as_mut()
            .filter(|_| !is_builder)
            .and_then(|tracer| tracer.executed(process, before.process, &command_line, seed.random.identity));
        self.delayed.remove(&process);
        self.scheduler.executed(process, seed.random.identity as u32);
        self.threads.insert(process, Thread::new(Rc::new(program), seed.random, traced));
        vdso.map(|_| Resume::Continue)
    }

    fn begin_image_step(&mut self, process: pid_t) -> io::Result<()> {
        let step = self.image_step.insert(ImageStep::begin(process)?);
        self.inodes.enter_image(step.device()?);
        // buildah leaves these two empty when a step shares our hostname.
        let hostname = nix::sys::utsname::uname()?.nodename().to_string_lossy().into_owned();
        step.fill_hostname_file(&hostname)?;
        exec::fill_variable(process, "HOSTNAME", &hostname)?;
        if step.has_own_preload_file() {
            let (program, error) = ("RUN".into(), "the image has its own /etc/ld.so.preload".into());
            self.coverage.lock().add(Gap::Unsupervised { factor: Factor::Heap, program, error });
        }
        self.tracer.as_mut().map_or(Ok(()), |tracer| tracer.begin_image_step(process))
    }

    fn is_built(&self, executable: &Path) -> bool {
        if self.settings.builds_image {
            return !executable.ends_with("bin/go") && !executable.to_string_lossy().contains("/pkg/tool/");
        }
        let folders = &self.settings.folders;
        [&*folders.source, &folders.home, &folders.tmpdir, "/tmp"].iter().any(|folder| executable.starts_with(folder))
    }

    /// A parent that is killed in the middle of a fork never claims its child.
    fn ended(&mut self, thread: pid_t) {
        if let (Some(step), Some(tracer)) = (self.image_step.take_if(|step| step.process == thread), &mut self.tracer) {
            tracer.end_image_step(&step.root());
        }
        self.threads.remove(&thread);
        self.unclaimed.remove(&thread);
        self.delayed.remove(&thread);
        self.scheduler.ended(thread);
        self.end_attach(thread);
        let is_orphan = |child: &pid_t| {
            status_field(*child, "PPid").ok() == Some(1) && status_field(*child, "Tgid").ok() == Some(*child)
        };
        for orphan in self.unclaimed.extract_if(is_orphan).collect::<Vec<_>>() {
            self.threads.insert(
                orphan,
                Thread::new(Rc::default(), Stream::root(orphan as u64, self.settings.seeds.random), None),
            );
            self.resume(orphan, Resume::Continue);
        }
    }

    /// The build has ended well or badly by itself, whatever becomes of these files.
    fn write_results(self) {
        let mut coverage = mem::take(&mut *self.coverage.lock());
        coverage.ran_in_parallel = self.scheduler.has_run_in_parallel;
        coverage.failed_step = self.tracer.as_ref().and_then(Tracer::failed_step);
        coverage.packages = self.tracer.as_ref().map(Tracer::packages).unwrap_or_default();
        match self.tracer.map(Tracer::finish) {
            Some(Ok(asked)) if !self.coverage.is_trace_partial() => coverage.asked = asked,
            Some(Err(error)) => eprintln!("samebits: cannot write the trace: {error}"),
            _ => {}
        }
        let file = &self.settings.coverage_file;
        let written = fs::create_dir_all(file.with_file_name(""))
            .and_then(|()| Ok(serde_json::to_vec(&coverage)?))
            .and_then(|json| fs::write(file, json));
        if let Err(error) = written {
            eprintln!("samebits: cannot write {}: {error}", file.display());
        }
    }

    fn thread(&mut self, thread: pid_t) -> io::Result<&mut Thread> {
        self.threads.get_mut(&thread).ok_or_else(|| io::Error::other("its start was not seen"))
    }
}

impl Thread {
    fn new(program: Rc<Program>, random: Stream, process: Option<usize>) -> Self {
        Self { program, random, process, in_call: None, woke_at: 0, cannot_detach: false }
    }
}
