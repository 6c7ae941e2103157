//! All of the crate's unsafe code: thin wrappers around fork, seccomp, wait and ptrace.
//!
//! nix's own do not serve for waiting and resuming, because its `Signal` cannot name the real-time signals that threads use.

#![expect(unsafe_code, reason = "these system calls have no safe wrapper that fits")]

use std::io;

use libc::{c_int, c_uint, pid_t, sock_filter, user_regs_struct};
use nix::sys::ptrace;
use nix::unistd::Pid;

/// `None` in the child. The process must have one thread.
pub fn fork() -> io::Result<Option<pid_t>> {
    if std::fs::read_dir("/proc/self/task")?.count() != 1 {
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

/// The next thread to stop or end, and its wait status.
pub fn wait_for_any() -> io::Result<(pid_t, c_int)> {
    let mut status = 0;
    // SAFETY: `status` is a valid place for the kernel to write one int.
    let pid = checked(unsafe { libc::waitpid(-1, &raw mut status, libc::__WALL) }.into())?;
    Ok((pid as pid_t, status))
}

/// The requests that take a number and touch none of our memory.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Request {
    Seize = libc::PTRACE_SEIZE as _,
    Continue = libc::PTRACE_CONT as _,
    UntilCallEnds = libc::PTRACE_SYSCALL as _,
    Listen = libc::PTRACE_LISTEN as _,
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

/// The new thread of a fork or clone, or the former id of a thread that called exec.
pub fn event_thread(thread: pid_t) -> io::Result<pid_t> {
    Ok(ptrace::getevent(Pid::from_raw(thread))? as pid_t)
}

fn checked(result: libc::c_long) -> io::Result<libc::c_long> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
