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
const APT_PROGRAMS: [&str; 4] = ["apt", "apt-get", "gpgv", "sqv"];
/// `https` is the program that fetches for apt.
const INSTALLERS: [&str; 12] =
    ["https", "pip", "pip3", "uv", "npm", "yarn", "pnpm", "apk", "dnf", "microdnf", "yum", "gem"];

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
    /// It belongs to the builder of a Dockerfile, and to none of its steps.
    pub is_builder: bool,
    /// It is a package manager with a network, or checks signatures for one.
    pub installs_packages: bool,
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
        self.is_apt() || (self.has_connected.get() && self.has_certificates.get())
    }

    /// It leaves its connections to other processes, and then checks the dates of what they fetched.
    fn is_apt(&self) -> bool {
        self.installs_packages && APT_PROGRAMS.contains(&self.name.as_str())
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

/// Also as `python3 -m pip`, or behind a script's interpreter.
pub fn is_installer(command_line: &[u8]) -> bool {
    let words: Vec<_> = command_line.split(|byte| *byte == 0).take(3).collect();
    let behind_interpreter = match words[..] {
        [_, b"-m", module] => Some(module),
        [_, script, ..] if script.starts_with(b"/") => Some(script),
        _ => None,
    };
    let mut names = words.first().copied().into_iter().chain(behind_interpreter).map(name);
    names.any(|name| INSTALLERS.contains(&name.as_str()) || APT_PROGRAMS.contains(&name.as_str()))
}
