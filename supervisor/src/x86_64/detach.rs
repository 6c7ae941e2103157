//! Gives a thread up to another tracer: strace, gdb or LeakSanitizer. A thread can have only one.
//!
//! The seccomp filter outlives us, and with no tracer of ours its stops would fail with `ENOSYS`. So the thread first
//! installs a second filter that turns them into notifications, which [`notified`](super::notified) answers.

use std::io;
use std::os::fd::OwnedFd;

use libc::{pid_t, sock_filter};

use super::abi::Abi;
use super::inject::{Injector, inject};
use super::stop::Stop;
use super::sys::{self, Request};
use super::{Resume, Supervisor, filter, notified, vdso};
use crate::call::Memory;
use crate::call::copy_descriptor;
use crate::program;
use crate::syscall::Syscall;

/// Room for the filter, after a header of two words.
const MAPPED_BYTES: u64 = 16 * 1024;
const HEADER_BYTES: u64 = 16;
const PAGE_BYTES: usize = 4096;

impl Supervisor<'_> {
    /// At the start of a `ptrace` call that would give some thread a tracer.
    pub(super) fn begin_attach(&mut self, stop: &Stop) -> io::Result<Resume> {
        let (caller, asks_for_itself) = (stop.call.thread(), stop.call.arguments[0] == u64::from(libc::PTRACE_TRACEME));
        let target = if asks_for_itself { caller } else { stop.call.arguments[1] as pid_t };
        let is_ours = self.threads.get(&target).is_some_and(|thread| !thread.cannot_detach);
        // A main thread that has ended before its process would never stop.
        if !is_ours || program::name_of_living(target).is_none() || (target == caller && !asks_for_itself) {
            return Ok(Resume::Continue);
        }
        sys::request(Request::Interrupt, target, 0)?;
        let waiting = self.detaching.entry(target).or_default();
        if asks_for_itself {
            stop.postpone()?;
            return Ok(Resume::Continue);
        }
        waiting.push(caller);
        Ok(Resume::Later)
    }

    /// The thread is at the stop that [`begin_attach`](Self::begin_attach) asked for.
    pub(super) fn detach(&mut self, id: pid_t) -> io::Result<()> {
        self.thread(id)?.cannot_detach = true;
        // If we could not take the listener, every call that the filter stops would fail.
        if let Err(error) = copy_descriptor(id, i32::MAX)
            && error.raw_os_error() != Some(libc::EBADF)
        {
            return Err(error);
        }
        let abi = Abi::of_code(&sys::registers(id)?);
        let filter = filter::for_notification(self.settings);
        let listener = inject(&mut self.events, id, abi, find_instruction(id, abi)?, |injector| {
            install_filter(injector, id, abi, &filter)
        })?;
        let random = self.thread(id)?.random.child();
        notified::serve(
            listener,
            self.settings.clone(),
            self.mtimes.clone(),
            random,
            self.sockets.clone(),
            self.coverage.clone(),
        )?;
        self.threads.remove(&id);
        self.scheduler.ended(id);
        sys::request(Request::Detach, id, 0)
    }

    /// Lets those who wait to attach to the thread go on.
    pub(super) fn end_attach(&mut self, target: pid_t) {
        for caller in self.detaching.remove(&target).unwrap_or_default() {
            self.resume(caller, Resume::Continue);
        }
    }
}

fn install_filter(injector: &mut Injector, thread: pid_t, abi: Abi, filter: &[sock_filter]) -> io::Result<OwnedFd> {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    let mapped = injector.call(Syscall::Mmap, &[0, MAPPED_BYTES, access as u64, kind as u64, u64::MAX, 0])?;
    let mut bytes = abi.pointer_layout().encode(&[filter.len() as i64, (mapped + HEADER_BYTES) as i64]);
    bytes.resize(HEADER_BYTES as usize, 0);
    for sock_filter { code, jt, jf, k } in filter {
        bytes.extend([&code.to_le_bytes()[..], &[*jt, *jf], &k.to_le_bytes()].concat());
    }
    Memory(thread).write(mapped, &bytes)?;

    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    let mut install = |flags| injector.call(Syscall::Seccomp, &[libc::SECCOMP_SET_MODE_FILTER.into(), flags, mapped]);
    // Since Linux 5.19, this keeps a signal from interrupting a call that we are answering.
    let listener = install(flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(flags))?;
    let ours = copy_descriptor(thread, listener as i32);
    injector.call(Syscall::Close, &[listener])?;
    injector.call(Syscall::Munmap, &[mapped, MAPPED_BYTES])?;
    ours
}

/// The thread may be stopped anywhere, but every vDSO has a system call instruction.
fn find_instruction(thread: pid_t, abi: Abi) -> io::Result<u64> {
    let missing = || io::Error::other("it has no vDSO");
    let start = vdso::auxiliary_value(thread, abi.pointer_layout(), libc::AT_SYSINFO_EHDR)?.ok_or_else(missing)?;
    let code = Memory(thread).read_some(start, 2 * PAGE_BYTES)?;
    let offset = code.windows(2).position(|bytes| bytes == abi.system_call_instruction()).ok_or_else(missing)?;
    Ok(start + offset as u64)
}
