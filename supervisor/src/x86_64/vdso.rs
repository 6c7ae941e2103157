//! Answers reads of the clocks inside the process.
//!
//! The kernel's vDSO would tell the real time and give random bytes with no system call. Hiding it makes every read
//! stop for us, and Go's compiler reads the clock a hundred times for each function. So `vdso.s` is written over it.
//! That code repeats our last answer until the answer expires, and then makes the system call, which stops.

use std::{fs, io};

use libc::pid_t;

use super::sys;
use crate::call::Memory;
use crate::clock::{Reading, monotonic_now};
use crate::syscall::Layout;
use crate::waits::FROZEN_ANSWER_LASTS;

/// Each clock has three words in `vdso.s`, at this offset. They all count nanoseconds.
#[derive(Clone, Copy)]
pub enum Clock {
    Wall = 176,
    Monotonic = 200,
}

const EXPIRES: u64 = 0;
const FROZEN: u64 = 8;
/// From the kernel's monotonic clock to a running one, or 0 for a frozen one.
const OFFSET: u64 = 16;

const STARTUP_CODE: u64 = 1024;

/// Where our library lies in a program.
#[derive(Clone, Copy)]
pub struct Vdso(pub u64);

impl Vdso {
    pub fn install(self, process: pid_t) -> io::Result<()> {
        Memory(process).force_write(self.0, &sys::SAMEBITS_VDSO)
    }

    pub fn startup_code(self) -> u64 {
        self.0 + STARTUP_CODE
    }

    /// Other threads may be reading, so each step changes one word, and leaves a valid answer.
    pub fn repeat(self, thread: pid_t, clock: Clock, reading: Reading) -> io::Result<()> {
        let (word, value, expires) = match reading {
            Reading::Frozen(time) => (FROZEN, time, monotonic_now() + FROZEN_ANSWER_LASTS.as_nanos() as i128),
            Reading::Running { offset } => (OFFSET, offset | 1, i64::MAX.into()),
        };
        sys::write_word(thread, self.0 + clock as u64 + word, value as i64)?;
        sys::write_word(thread, self.0 + clock as u64 + EXPIRES, expires as i64)
    }

    pub fn forget_answer(self, thread: pid_t) -> io::Result<()> {
        sys::write_word(thread, self.0 + Clock::Wall as u64 + EXPIRES, 0)
    }
}

/// An entry of the auxiliary vector, as the kernel gave it to the program.
pub fn auxiliary_value(thread: pid_t, layout: Layout, key: u64) -> io::Result<Option<u64>> {
    let words = layout.decode(&fs::read(format!("/proc/{thread}/auxv"))?);
    Ok(words.as_chunks().0.iter().find(|[found, _]| *found as u64 == key).map(|[_, value]| *value as u64))
}
