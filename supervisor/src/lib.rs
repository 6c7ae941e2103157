//! Holds or varies what a process tree gets from the kernel: clocks, randomness, the order of folder listings, inode numbers,
//! the kernel's release, addresses and the order of parallel jobs. It can also trace which process read and wrote what.
//!
//! A seccomp filter stops a process at just the system calls that could tell it, and we answer or amend them through
//! ptrace. That needs no privilege, and reaches static and Go programs, which `LD_PRELOAD` does not.
//!
//! The top-level modules decide what answer a call gets, and know no processor. `x86_64` stops threads and changes their
//! registers. A port to another processor is one more such folder.

#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "only a processor's own module calls the others"))]

mod call;
mod clock;
mod cpu_model;
mod gaps;
pub mod heap;
mod image_step;
mod inodes;
mod kernel;
mod listing;
mod monotonic;
mod mtimes;
mod open;
mod processors;
mod program;
mod random;
mod scheduler;
mod sockets;
mod syscall;
mod trace;
mod waits;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use std::io;
use std::path::PathBuf;
use std::process::Command;

use samebits_model::plan::FileOrder;
use samebits_model::seeds::Seeds;
use samebits_model::trace::{Folders, TraceSettings};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    /// If false, the tree is only traced, and gets the kernel's own answers.
    pub holds: bool,
    /// The wall clock at the start, in Unix seconds.
    pub time: i64,
    pub clock_runs: bool,
    /// What a program that checks certificates sees instead of `time`. `None` if there is no network.
    pub certificate_time: Option<i64>,
    /// A real mtime after this second is the build's own doing, and is shown on the build's clock.
    pub new_files_after: i64,
    pub seeds: Seeds,
    pub folders: Folders,
    /// The minor number of the device that holds those folders.
    pub device: u8,
    /// The processors that the tree sees, if not all.
    pub shown_cpus: Option<Vec<usize>>,
    /// For a command that is a recorded step, the identity that it had in its build.
    pub identity: Option<u64>,
    /// Texts that must not sway a process's seed when they stand in its arguments, such as the build path.
    pub unseeded_texts: Vec<String>,
    /// Folders whose files have names that we cannot hold. No path below one sways a seed.
    pub temporary_folders: Vec<String>,
    pub order: FileOrder,
    pub kernel_release: String,
    pub kernel_version: String,
    /// What compilers get in place of `native`.
    pub cpu_model: Option<String>,
    /// Further programs that must see which of two new files is the newer.
    pub mtime_comparers: Vec<String>,
    /// The command builds a Dockerfile, so the steps are the processes that have another root folder.
    pub builds_image: bool,
    /// Where the coverage goes when the command has ended.
    pub coverage_file: PathBuf,
    pub trace: Option<TraceSettings>,
}

/// Runs the command to its end and returns its status as a shell would. This process must have one thread.
pub fn run(command: Command, settings: &Settings) -> io::Result<i32> {
    #[cfg(target_arch = "x86_64")]
    return x86_64::run(command, settings);
    #[cfg(not(target_arch = "x86_64"))]
    {
        let _ = (command, settings);
        Err(io::Error::new(io::ErrorKind::Unsupported, "the supervisor runs on x86-64 only"))
    }
}
