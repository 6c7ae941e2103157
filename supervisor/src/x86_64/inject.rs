//! Has a stopped thread make system calls of our choosing, and then puts it back as it was.

use std::io;

use libc::{c_int, pid_t, user_regs_struct};

use super::abi::Abi;
use super::events::{CALL_STOP, Events};
use super::stop;
use super::stop::with_arguments;
use super::sys::{self, Request};
use crate::syscall::Syscall;

pub struct Injector<'e> {
    events: &'e mut Events,
    thread: pid_t,
    abi: Abi,
    /// The address of a system call instruction.
    instruction: u64,
    saved: user_regs_struct,
    /// A stop signal cannot be blocked, so it is held back until the end.
    was_stopped: bool,
}

/// The thread must not be stopped at the start of a call. It is left at a stop from which it can be resumed or detached.
pub fn inject<T>(
    events: &mut Events,
    thread: pid_t,
    abi: Abi,
    instruction: u64,
    calls: impl FnOnce(&mut Injector) -> io::Result<T>,
) -> io::Result<T> {
    let (saved, blocked) = (sys::registers(thread)?, sys::blocked_signals(thread)?);
    sys::block_signals(thread, u64::MAX)?;
    let mut injector = Injector { events, thread, abi, instruction, saved, was_stopped: false };
    let made = calls(&mut injector);
    // Only from this kind of stop does the kernel restart a call that was interrupted.
    sys::request(Request::Interrupt, thread, 0)?;
    injector.run_until(Request::Continue, |status| status >> 16 == libc::PTRACE_EVENT_STOP)?;
    sys::set_registers(thread, &saved)?;
    sys::block_signals(thread, blocked)?;
    if injector.was_stopped {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(thread), nix::sys::signal::SIGSTOP)?;
    }
    made
}

impl Injector<'_> {
    pub fn call(&mut self, call: Syscall, arguments: &[u64]) -> io::Result<u64> {
        let registers = user_regs_struct {
            rip: self.instruction,
            rax: self.abi.numbers(call)[0] as u64,
            orig_rax: u64::MAX,
            ..with_arguments(self.saved, self.abi, arguments)
        };
        sys::set_registers(self.thread, &registers)?;
        for _start_and_end in 0..2 {
            self.run_until(Request::UntilCallEnds, |status| libc::WSTOPSIG(status) == CALL_STOP)?;
        }
        match stop::result(self.thread, self.abi)? {
            error @ -4095..0 => Err(io::Error::other(io::Error::from_raw_os_error(-error as i32))),
            result => Ok(result as u64),
        }
    }

    fn run_until(&mut self, request: Request, is_wanted: impl Fn(c_int) -> bool) -> io::Result<()> {
        loop {
            sys::request(request, self.thread, 0)?;
            let status = self.events.next_stop_of(self.thread)?;
            match (status >> 16, libc::WSTOPSIG(status)) {
                _ if is_wanted(status) => return Ok(()),
                (0, libc::SIGSTOP) => self.was_stopped = true,
                (0, signal) => return Err(io::Error::other(format!("it got signal {signal}"))),
                _ => {}
            }
        }
    }
}
