//! All of the crate's unsafe code: thin wrappers around fork, seccomp, wait and ptrace, and our vDSO.
//!
//! nix's own do not serve for waiting and resuming, because its `Signal` cannot name the real-time signals that threads use.

#![expect(unsafe_code, reason = "these system calls have no safe wrapper that fits")]

use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::{c_int, c_uint, pid_t, sock_filter, user_regs_struct};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::ptrace;
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::Pid;
use procfs::process::Process;

use crate::clock;

const PTRACE_GETSIGMASK: c_uint = 0x420a;
const PTRACE_SETSIGMASK: c_uint = 0x420b;

std::arch::global_asm!(include_str!("vdso.s"), options(raw));

// SAFETY: `vdso.s` defines this symbol as 1088 bytes of read-only data.
unsafe extern "C" {
    pub safe static SAMEBITS_VDSO: [u8; 1088];
}

/// `None` in the child. The process must have one thread.
pub fn fork() -> io::Result<Option<pid_t>> {
    if Process::myself().and_then(|process| process.stat()).map_err(io::Error::other)?.num_threads != 1 {
        return Err(io::Error::other("the supervisor must start in a process with one thread"));
    }
    // SAFETY: with no other thread, no lock can be held, so the child may do all that the parent may.
    let pid = checked(unsafe { libc::fork() }.into())? as pid_t;
    Ok((pid != 0).then_some(pid))
}

pub fn install_filter(filter: &[sock_filter]) -> io::Result<()> {
    nix::sys::prctl::set_no_new_privs()?;
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
    // A filter must not switch on the slow defences against speculation; it is not what confines the build.
    let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: the kernel only reads `program` and the slice that it points to, and both outlive the call.
    checked(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) })
        .map(drop)
}

/// A thread that has stopped or ended.
#[derive(Clone, Copy)]
pub struct Event {
    pub thread: pid_t,
    pub status: c_int,
    /// Of its process, with the children that it has waited for.
    pub cpu_seconds: f64,
}

pub fn wait_for_any() -> io::Result<Event> {
    wait(0)
}

/// `None` if nothing happens within that time. `SIGCHLD` must be blocked.
pub fn wait_for_any_within(nanoseconds: i128) -> io::Result<Option<Event>> {
    let poll = || wait(libc::WNOHANG).map(|event| (event.thread != 0).then_some(event));
    if let Some(event) = poll()? {
        return Ok(Some(event));
    }
    let ([tv_sec, tv_nsec], signals) = (clock::split(nanoseconds), SigSet::from(Signal::SIGCHLD));
    // SAFETY: the kernel only reads the set and the time. Whatever ends this wait, we poll next.
    unsafe { libc::sigtimedwait(signals.as_ref(), std::ptr::null_mut(), &libc::timespec { tv_sec, tv_nsec }) };
    poll()
}

fn wait(flags: c_int) -> io::Result<Event> {
    // SAFETY: `rusage` holds only integers, so zeros are a valid one.
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    // SAFETY: both are valid places for the kernel to write to.
    let thread =
        checked(unsafe { libc::wait4(-1, &raw mut status, libc::__WALL | flags, &raw mut usage) }.into())? as pid_t;
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Ok(Event { thread, status, cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime) })
}

/// The requests that take a number and touch none of our memory.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Request {
    Seize = libc::PTRACE_SEIZE as _,
    Continue = libc::PTRACE_CONT as _,
    UntilCallEnds = libc::PTRACE_SYSCALL as _,
    Listen = libc::PTRACE_LISTEN as _,
    Interrupt = libc::PTRACE_INTERRUPT as _,
    Detach = libc::PTRACE_DETACH as _,
}

pub fn request(request: Request, thread: pid_t, number: c_int) -> io::Result<()> {
    // SAFETY: none of these requests reads or writes through its arguments.
    checked(unsafe { libc::ptrace(request as c_uint as _, thread, 0usize, number as usize) }).map(drop)
}

pub fn registers(thread: pid_t) -> io::Result<user_regs_struct> {
    Ok(ptrace::getregs(Pid::from_raw(thread))?)
}

pub fn set_registers(thread: pid_t, registers: &user_regs_struct) -> io::Result<()> {
    Ok(ptrace::setregs(Pid::from_raw(thread), *registers)?)
}

/// The new thread of a fork or clone, the former id of a thread that called exec, or the data of a seccomp stop.
pub fn event_message(thread: pid_t) -> io::Result<libc::c_long> {
    Ok(ptrace::getevent(Pid::from_raw(thread))?)
}

/// It writes to read-only pages too.
pub fn write_word(thread: pid_t, address: u64, word: i64) -> io::Result<()> {
    Ok(ptrace::write(Pid::from_raw(thread), address as ptrace::AddressType, word)?)
}

pub fn blocked_signals(thread: pid_t) -> io::Result<u64> {
    let mut mask = 0u64;
    // SAFETY: the kernel writes as many bytes as we say that `mask` has.
    checked(unsafe { libc::ptrace(PTRACE_GETSIGMASK as _, thread, size_of::<u64>(), &raw mut mask) }).map(|_| mask)
}

pub fn block_signals(thread: pid_t, mask: u64) -> io::Result<()> {
    // SAFETY: the kernel reads as many bytes as we say that `mask` has.
    checked(unsafe { libc::ptrace(PTRACE_SETSIGMASK as _, thread, size_of::<u64>(), &raw const mask) }).map(drop)
}

/// `None` once no thread has the listener's filter.
pub fn receive_notification(listener: BorrowedFd) -> io::Result<Option<libc::seccomp_notif>> {
    loop {
        let mut polled = [PollFd::new(listener, PollFlags::POLLIN)];
        match poll(&mut polled, PollTimeout::NONE) {
            Err(nix::Error::EINTR) => continue,
            polled => polled?,
        };
        if polled[0].revents().is_some_and(|events| !events.contains(PollFlags::POLLIN)) {
            return Ok(None);
        }
        let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
        let mut notice = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
        // SAFETY: this request writes one `seccomp_notif`.
        let received = unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notice) };
        match checked(received.into()) {
            // A signal has interrupted the call, or us.
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINTR)) => {}
            received => return received.map(|_| Some(notice)),
        }
    }
}

/// `None` lets the kernel make the call. A negative result is an error.
pub fn answer_notification(listener: BorrowedFd, id: u64, result: Option<i64>) -> io::Result<()> {
    let (val, error, flags) = match result {
        None => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        Some(error @ ..0) => (0, error as i32, 0),
        Some(value) => (value, 0, 0),
    };
    let answer = libc::seccomp_notif_resp { id, val, error, flags };
    // SAFETY: this request reads one `seccomp_notif_resp`.
    let sent = unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const answer) };
    checked(sent.into()).map(drop)
}

/// The bytes of a `stat`, or of a `statx` with the wanted fields.
pub fn stat(path: &Path, flags: c_int, statx_fields: Option<u32>) -> io::Result<Vec<u8>> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    let mut answer = vec![0u8; if statx_fields.is_some() { size_of::<libc::statx>() } else { size_of::<libc::stat>() }];
    let (folder, path, place) = (libc::AT_FDCWD, path.as_ptr(), answer.as_mut_ptr());
    // SAFETY: the path ends with a NUL, and `answer` has the size of what each call writes.
    checked(unsafe {
        match statx_fields {
            Some(fields) => libc::syscall(libc::SYS_statx, folder, path, flags, fields, place),
            None => libc::syscall(libc::SYS_newfstatat, folder, path, place, flags),
        }
    })?;
    Ok(answer)
}

/// The bytes of a `utsname`.
pub fn uname() -> io::Result<Vec<u8>> {
    let mut answer = vec![0u8; size_of::<libc::utsname>()];
    // SAFETY: `answer` has the size of what the call writes.
    checked(unsafe { libc::syscall(libc::SYS_uname, answer.as_mut_ptr()) })?;
    Ok(answer)
}

fn checked(result: libc::c_long) -> io::Result<libc::c_long> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
