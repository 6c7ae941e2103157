//! What happens at the start, and for some at the end, of each call that the filter stops.

use std::io;
use std::rc::Rc;

use libc::pid_t;
use samebits_model::coverage::Gap;

use super::abi::Abi;
use super::stop;
use super::stop::Stop;
use super::vdso::{Clock, Vdso};
use super::{Resume, Supervisor};
use crate::call::Call;
use crate::clock::{self, Deadline, Reading, SECOND, monotonic_now};
use crate::image_step::{self, ImageStep};
use crate::mtimes::Stat;
use crate::open::Open;
use crate::program::Program;
use crate::sockets::{self, Address};
use crate::syscall::Syscall;
use crate::{heap, kernel, monotonic, processors, waits};

/// What is left to do once the kernel has made the call.
pub enum Unfinished {
    Stat(Stat),
    Uname,
    Affinity,
    /// The call was replaced, and this is to be its result.
    Answer(i64),
    RandomDevice {
        flags: i32,
    },
    /// It began at this monotonic time.
    Wait {
        since: i128,
    },
    Listen,
    Connect(Address),
}

impl Supervisor<'_> {
    pub(super) fn begin_call(&mut self, id: pid_t) -> io::Result<Resume> {
        let stop = Stop::of(id)?;
        let call = stop.call;
        if call.syscall == Syscall::Ptrace {
            return self.begin_attach(&stop);
        }
        let open = Open::of(&call)?;
        let mut pending = None;
        if let (Some(process), Some(tracer)) = (self.thread(id)?.process, &mut self.tracer) {
            match tracer.begin_call(process, &call, open.as_ref()) {
                Ok(begun) => pending = begun,
                Err(error) => self.coverage.note_trace_error(&error),
            }
        }
        let unfinished = self.answer(&stop, open).unwrap_or_else(|error| {
            self.coverage.note_error(id, Some(call.syscall), &error);
            None
        });
        if unfinished.is_none() && pending.is_none() {
            return Ok(Resume::Continue);
        }
        self.thread(id)?.in_call = Some((stop, unfinished, pending));
        Ok(Resume::UntilCallEnds)
    }

    pub(super) fn end_call(&mut self, id: pid_t) -> io::Result<()> {
        let thread = self.thread(id)?;
        let (Some((stop, unfinished, pending)), process) = (thread.in_call.take(), thread.process) else {
            return Ok(());
        };
        let result = stop::result(id, stop.abi)?;
        if let (Some(tracer), Some(process), Some(pending)) = (&mut self.tracer, process, pending)
            && let Err(error) = tracer.end_call(process, &stop.call, pending, result)
        {
            self.coverage.note_trace_error(&error);
        }
        if let Some(unfinished) = unfinished
            && let Err(error) = self.finish(&stop, unfinished, result)
        {
            self.coverage.note_error(id, Some(stop.call.syscall), &error);
        }
        Ok(())
    }

    fn answer(&mut self, stop: &Stop, open: Option<Open>) -> io::Result<Option<Unfinished>> {
        let call = &stop.call;
        if call.syscall == Syscall::Clone {
            if call.arguments[0] & libc::CLONE_THREAD as u64 == 0
                && self.thread(call.thread())?.program.name == image_step::STARTER
            {
                image_step::level_process_ids();
            }
            // LeakSanitizer's helper asks not to be traced, and all its stopped calls would then fail.
            return stop.change(0, call.arguments[0] & !(libc::CLONE_UNTRACED as u64)).map(|()| None);
        }
        if !self.settings.holds {
            return Ok(None);
        }
        let program = self.thread(call.thread())?.program.clone();
        if let Some(open) = open {
            return self.begin_open(stop, &program, &open);
        }
        if let Some(stat) = Stat::of(call) {
            if program.is_builder {
                return Ok(None);
            }
            if call.syscall == Syscall::Statx {
                // Every time is shown as the mtime, which the kernel leaves out unless it is asked for.
                stop.change(3, call.arguments[3] | u64::from(libc::STATX_MTIME))?;
            }
            return Ok(Some(Unfinished::Stat(stat)));
        }
        match call.syscall {
            _ if monotonic::is_read(call) => self.tell_monotonic_time(stop, &program).map(|()| None),
            _ if heap::asks_for_seed(call) => match self.settings.seeds.heap {
                Some(seed) => stop.answer(heap::tell_seed(call, seed)?).map(|()| None),
                None => Ok(None),
            },
            Syscall::SchedGetaffinity => Ok(self.settings.shown_cpus.as_ref().map(|_| Unfinished::Affinity)),
            Syscall::ClockGettime | Syscall::Gettimeofday | Syscall::Time => {
                self.tell_time(stop, &program).map(|()| None)
            }
            Syscall::Getrandom => stop.answer(self.thread(call.thread())?.random.serve(call)?).map(|()| None),
            Syscall::Getdents | Syscall::Getdents64 => self.list(stop),
            Syscall::Uname => Ok(Some(Unfinished::Uname)),
            Syscall::Bind | Syscall::Listen => Ok(Some(Unfinished::Listen)),
            Syscall::Connect => Ok(self.sockets.outside_peer(call)?.map(Unfinished::Connect)),
            Syscall::Futex
            | Syscall::Nanosleep
            | Syscall::ClockNanosleep
            | Syscall::TimerSettime
            | Syscall::TimerfdSettime
            | Syscall::Select
            | Syscall::Pselect6
            | Syscall::Poll
            | Syscall::Ppoll
            | Syscall::EpollWait
            | Syscall::EpollPwait => self.begin_wait(stop, &program),
            _ => Ok(None),
        }
    }

    fn begin_open(&mut self, stop: &Stop, program: &Program, open: &Open) -> io::Result<Option<Unfinished>> {
        let (id, seeds) = (stop.call.thread(), &self.settings.seeds);
        let is_shuffled = || seeds.heap.is_some() && stop.abi == Abi::X86_64 && heap::is_worth_shuffling(&program.name);
        let is_read = open.flags & libc::O_ACCMODE == libc::O_RDONLY;
        let is_the_images_own = || self.image_step.as_ref().is_some_and(ImageStep::has_own_preload_file);
        if is_read && heap::is_preload_file(&open.path) && !is_shuffled() && !is_the_images_own() {
            return stop.answer((-libc::ENOENT).into()).map(|()| None);
        }
        if open.path.as_os_str() == "/dev/null" && is_read {
            self.scheduler.opened_null_for_input(id);
        }
        if self.settings.certificate_time.is_some() && sockets::holds_certificates(&open.path) {
            self.note_certificate_use(program, &stop.call, &program.has_certificates)?;
        }
        let random = &mut self.threads.get_mut(&id).ok_or(io::ErrorKind::NotFound)?.random;
        let is_random = self.random_devices.begin_open(stop, open, random, seeds.random)?;
        Ok(is_random.then_some(Unfinished::RandomDevice { flags: open.flags }))
    }

    fn finish(&mut self, stop: &Stop, unfinished: Unfinished, result: i64) -> io::Result<()> {
        let call = &stop.call;
        let thread = self.threads.get_mut(&call.thread()).ok_or(io::ErrorKind::NotFound)?;
        if call.syscall == Syscall::Statx || matches!(unfinished, Unfinished::RandomDevice { .. }) {
            stop.restore(result)?;
        }
        match unfinished {
            Unfinished::Answer(answer) => stop.restore(if result < 0 { result } else { answer }),
            Unfinished::Wait { since } => {
                if waits::has_slept(call.syscall, result, since) {
                    thread.woke_at = monotonic_now();
                }
                stop.restore(result)
            }
            Unfinished::Connect(peer) if result == 0 || result == -i64::from(libc::EINPROGRESS) => {
                let program = thread.program.clone();
                self.connected(&program, call, &peer)
            }
            _ if result < 0 => Ok(()),
            Unfinished::Stat(stat) => {
                self.inodes.amend(call, &stat)?;
                let is_polling = waits::has_just_woken(thread.woke_at);
                self.mtimes.amend(call, &stat, thread.program.compares_mtimes, is_polling)
            }
            Unfinished::Affinity => processors::amend_affinity(
                call,
                result as usize,
                self.settings.shown_cpus.as_deref().unwrap_or_default(),
            ),
            Unfinished::Uname => kernel::amend_uname(call, self.settings),
            Unfinished::RandomDevice { flags } => {
                self.random_devices.replace(&mut self.events, stop, flags, result as u64, &mut thread.random)
            }
            Unfinished::Listen => self.sockets.note_server(call),
            Unfinished::Connect(_) => Ok(()),
        }
    }

    fn tell_time(&mut self, stop: &Stop, program: &Rc<Program>) -> io::Result<()> {
        let id = stop.call.thread();
        if !self.settings.clock_runs {
            let woke_at = self.thread(id)?.woke_at;
            self.waits.note_read(program, id, woke_at);
        }
        if program.checks_certificates() && !program.installs_packages && !sockets::is_downloader(&program.name) {
            self.coverage.lock().add(Gap::Certificates { program: program.name.clone() });
        }
        let reading = self.clock_of(program);
        stop.answer(clock::tell(&stop.call, reading.now())?)?;
        program.vdso_address.map_or(Ok(()), |address| Vdso(address).repeat(id, Clock::Wall, reading))
    }

    fn tell_monotonic_time(&self, stop: &Stop, program: &Program) -> io::Result<()> {
        if self.settings.clock_runs || program.children.last_sleep.get() > 0 {
            program.monotonic_clock.start();
        }
        let reading = program.monotonic_clock.read(stop.call.thread());
        self.coverage.lock().monotonic_clock_ran |= matches!(reading, Reading::Running { .. });
        stop.answer(clock::tell(&stop.call, reading.now())?)?;
        program
            .vdso_address
            .map_or(Ok(()), |address| Vdso(address).repeat(stop.call.thread(), Clock::Monotonic, reading))
    }

    fn clock_of(&self, program: &Program) -> Reading {
        let planned = match self.settings.certificate_time {
            Some(time) if program.checks_certificates() => {
                self.mtimes.clock(false).moved_by(i128::from(time - self.settings.time) * SECOND)
            }
            _ => self.mtimes.clock(program.compares_mtimes),
        };
        let Some(since) = self.waits.since(program) else { return planned };
        self.coverage.lock().clock_ran = true;
        planned.running_since(since)
    }

    fn begin_wait(&mut self, stop: &Stop, program: &Program) -> io::Result<Option<Unfinished>> {
        let wait = Unfinished::Wait { since: monotonic_now() };
        program.monotonic_clock.start();
        // The call gets a copy of its deadline, since the original may be read-only or in use.
        let deadline = match (Deadline::on_any_clock(&stop.call)?, program.monotonic_clock.lag()) {
            (Some(deadline), _) if deadline.is_on_wall_clock() => deadline,
            (Some(deadline), lag @ 1..) => {
                stop.change(deadline.argument, stop.lend(&deadline.moved_to(&stop.call, deadline.time + lag))?)?;
                return Ok(Some(wait));
            }
            _ => return Ok((!self.settings.clock_runs).then_some(wait)),
        };
        let copy = stop.lend(&deadline.on_real_clock(&stop.call, self.clock_of(program).now()))?;
        stop.change(deadline.argument, copy)?;
        let sets_timer = matches!(stop.call.syscall, Syscall::TimerSettime | Syscall::TimerfdSettime);
        if sets_timer && !self.settings.clock_runs {
            self.waits.start(program);
        }
        Ok(Some(wait))
    }

    /// The position lives in the kernel, so the call becomes a seek.
    fn list(&mut self, stop: &Stop) -> io::Result<Option<Unfinished>> {
        let inodes = (!self.thread(stop.call.thread())?.program.is_builder).then_some(&mut self.inodes);
        let served = self.listings.serve(&stop.call, self.settings.order, inodes)?;
        let Some(position) = served.position else { return stop.answer(served.result).map(|()| None) };
        stop.replace(Syscall::Lseek, &[stop.call.arguments[0], position, libc::SEEK_SET as u64])?;
        Ok(Some(Unfinished::Answer(served.result)))
    }

    fn connected(&mut self, program: &Program, call: &Call, peer: &Address) -> io::Result<()> {
        if let Some(address) = peer.as_daemon(call, &program.name, program.has_certificates.get()) {
            self.coverage.lock().add(Gap::Daemon { program: program.name.clone(), address });
        } else if self.settings.certificate_time.is_some() {
            program.has_certificates.update(|has| has || peer.is_https());
            self.note_certificate_use(program, call, &program.has_connected)?;
        }
        Ok(())
    }

    /// Sets one of the two signs that a program checks certificates.
    fn note_certificate_use(&self, program: &Program, call: &Call, sign: &std::cell::Cell<bool>) -> io::Result<()> {
        sign.set(true);
        match program.vdso_address {
            Some(address) if program.checks_certificates() => Vdso(address).forget_answer(call.thread()),
            _ => Ok(()),
        }
    }
}
