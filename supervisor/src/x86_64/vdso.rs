//! Answers reads of the wall clock inside the process.
//!
//! The kernel's vDSO would tell the real time and give random bytes with no system call. Hiding it makes every read
//! stop for us, and Go's compiler reads the clock a hundred times for each function. So `vdso.s` is written over it.
//! That code repeats our last answer until the answer expires, and then makes the system call, which stops.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;

use libc::pid_t;

use super::sys;
use crate::clock::{Reading, monotonic_now};
use crate::syscall::Layout;
use crate::waits::FROZEN_ANSWER_LASTS;

/// Offsets of the words in `vdso.s`, which all count nanoseconds.
const EXPIRES: u64 = 176;
const FROZEN: u64 = 184;
/// From the monotonic clock to a running wall clock, or 0 for a frozen one.
const OFFSET: u64 = 192;

/// Where our library lies in a program.
#[derive(Clone, Copy)]
pub struct Vdso(pub u64);

impl Vdso {
    pub fn install(self, process: pid_t) -> io::Result<()> {
        // Unlike `process_vm_writev`, this file can write to pages that are read-only.
        File::options().write(true).open(format!("/proc/{process}/mem"))?.write_all_at(&sys::SAMEBITS_VDSO, self.0)
    }

    /// Other threads may be reading, so each step changes one word, and leaves a valid answer.
    pub fn repeat(self, thread: pid_t, reading: Reading) -> io::Result<()> {
        let (word, value, expires) = match reading {
            Reading::Frozen(time) => (FROZEN, time, monotonic_now() + FROZEN_ANSWER_LASTS.as_nanos() as i128),
            Reading::Running { offset } => (OFFSET, offset, i64::MAX.into()),
        };
        sys::write_word(thread, self.0 + word, value as i64)?;
        sys::write_word(thread, self.0 + EXPIRES, expires as i64)
    }

    pub fn forget_answer(self, thread: pid_t) -> io::Result<()> {
        sys::write_word(thread, self.0 + EXPIRES, 0)
    }
}

/// An entry of the auxiliary vector, as the kernel gave it to the program.
pub fn auxiliary_value(thread: pid_t, layout: Layout, key: u64) -> io::Result<Option<u64>> {
    let words = layout.decode(&fs::read(format!("/proc/{thread}/auxv"))?);
    Ok(words.as_chunks().0.iter().find(|[found, _]| *found as u64 == key).map(|[_, value]| *value as u64))
}
