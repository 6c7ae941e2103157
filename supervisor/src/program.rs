//! One program, from its exec on. Its threads share this, and so do the forks that run no other program.

use std::cell::Cell;
use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::rc::Rc;

use libc::pid_t;
use samebits_model::text::{clip, escape};

use crate::monotonic::MonotonicClock;

const NAME_BYTES: usize = 100;

#[derive(Default)]
pub struct Program {
    /// The same for each time that one parent runs one command line.
    pub command: u64,
    pub name: String,
    pub compares_mtimes: bool,
    /// Where our stand-in for the vDSO lies, if the program has one.
    pub vdso_address: Option<u64>,
    pub children: Rc<Children>,
    /// Its parent's children.
    pub siblings: Rc<Children>,
    pub has_connected: Cell<bool>,
    pub has_certificates: Cell<bool>,
    pub monotonic_clock: MonotonicClock,
    /// Its reads of the time stamp counter fault.
    pub traps_counter: bool,
}

/// What a program has started.
#[derive(Default)]
pub struct Children {
    /// How many command lines it has run for the first time.
    pub new_commands: Cell<u64>,
    /// When it last started `sleep`, on the monotonic clock.
    pub last_sleep: Cell<i128>,
}

impl Program {
    /// Certificates are not valid at the varied date, so such a program must see the real one.
    pub fn checks_certificates(&self) -> bool {
        self.has_connected.get() && self.has_certificates.get()
    }
}

pub fn executable(thread: pid_t) -> PathBuf {
    fs::read_link(format!("/proc/{thread}/exe")).unwrap_or_default()
}

/// As it was called, without its folder.
pub fn name(command_line: &[u8]) -> String {
    let called = command_line.split(|byte| *byte == 0).next().unwrap_or_default();
    clip(&escape(called.rsplit(|byte| *byte == b'/').next().unwrap_or_default()), NAME_BYTES)
}

/// `None` for a thread that is ending, or has ended.
pub fn name_of_living(thread: pid_t) -> Option<String> {
    if fs::read_link(format!("/proc/{thread}/exe")).is_err_and(|error| error.kind() != ErrorKind::PermissionDenied) {
        return None;
    }
    Some(name(fs::read(format!("/proc/{thread}/comm")).ok()?.trim_ascii_end()))
}
