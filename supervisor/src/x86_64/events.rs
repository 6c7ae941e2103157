//! The stops and exits of all traced threads, in order.

use std::collections::VecDeque;
use std::io;

use libc::{c_int, pid_t};

use super::sys::{self, Event};
use crate::clock::monotonic_now;

/// The signal of a stop at the start or end of a system call.
pub const CALL_STOP: c_int = libc::SIGTRAP | 0x80;

/// Holds the events that came while we waited for one thread.
#[derive(Default)]
pub struct Events(VecDeque<Event>);

impl Events {
    /// `None` if the monotonic clock reaches the deadline first.
    pub fn next(&mut self, deadline: Option<i128>) -> io::Result<Option<Event>> {
        match (self.0.pop_front(), deadline) {
            (Some(event), _) => Ok(Some(event)),
            (None, Some(deadline)) => sys::wait_for_any_within((deadline - monotonic_now()).max(0)),
            (None, None) => sys::wait_for_any().map(Some),
        }
    }

    /// Fails if the thread is gone, and leaves that news for [`next`](Self::next).
    ///
    /// Waiting for this thread alone could hang: the kernel reports a killed process only after all its other threads.
    pub fn next_stop_of(&mut self, thread: pid_t) -> io::Result<c_int> {
        loop {
            let event @ Event { thread: stopped, status, .. } = sys::wait_for_any()?;
            if stopped == thread && libc::WIFSTOPPED(status) && status >> 16 != libc::PTRACE_EVENT_EXEC {
                return Ok(status);
            }
            self.0.push_back(event);
            if stopped == thread {
                return Err(io::Error::from_raw_os_error(libc::ESRCH));
            }
        }
    }
}
