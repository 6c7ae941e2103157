//! The monotonic clock that a program sees while `time` is held. All times here are in nanoseconds.
//!
//! It stands still, so that a measured duration is zero in every held run. Its fraction of a second comes from the program's
//! seed, because `mkstemp` makes names from that. Timeouts rest on this clock too, so it starts to run, from where it stood,
//! at the first sign of a wait: a thread, a call with a time limit, a `sleep`, or a loop that only reads the clock.

use std::cell::Cell;

use libc::pid_t;

use crate::call::Call;
use crate::clock::{Reading, SECOND, monotonic_now};
use crate::syscall::Syscall;
use crate::waits::page_faults;

/// Our vDSO asks for the monotonic time under this id, which the kernel refuses.
pub const CLOCK_ID: i32 = 0x5342;

/// Reads count once in each few milliseconds. A program spins if it takes no new memory over this many.
const READS_PER_SAMPLE: u32 = 20;
/// A program that has read the clock that often, for this long, may be waiting between other work.
const LONG_WAIT: i128 = 60 * SECOND;

#[derive(Default)]
pub struct MonotonicClock {
    fraction: i128,
    /// Go seeds its maps from the whole time. Others get about the kernel's seconds, for any deadline that we do not see.
    has_fixed_seconds: bool,
    /// `None` before the first read.
    reading: Cell<Option<Reading>>,
    must_run: Cell<bool>,
    first_read: Cell<i128>,
    reads: Cell<u32>,
    page_faults: Cell<Option<u64>>,
}

pub fn is_read(call: &Call) -> bool {
    call.syscall == Syscall::ClockGettime && call.arguments[0] as i32 == CLOCK_ID
}

impl MonotonicClock {
    pub fn new(seed: u64, has_fixed_seconds: bool) -> Self {
        Self { fraction: i128::from(seed) % SECOND, has_fixed_seconds, ..Self::default() }
    }

    pub fn read(&self, thread: pid_t) -> Reading {
        let now = monotonic_now();
        let Some(reading) = self.reading.get() else {
            let seconds = if self.has_fixed_seconds { 1 } else { now / SECOND - 1 };
            let frozen = Reading::Frozen(seconds * SECOND + self.fraction);
            let reading = if self.must_run.get() { Reading::Running { offset: 0 } } else { frozen };
            self.first_read.set(now);
            self.reading.set(Some(reading));
            return reading;
        };
        self.reads.update(|count| count + 1);
        let is_sampled = self.reads.get().is_multiple_of(READS_PER_SAMPLE);
        let is_spinning = is_sampled && self.page_faults.replace(page_faults(thread)) == self.page_faults.get();
        if is_spinning || (self.reads.get() >= READS_PER_SAMPLE && now - self.first_read.get() >= LONG_WAIT) {
            self.start();
        }
        self.reading.get().unwrap_or(reading)
    }

    pub fn start(&self) {
        self.must_run.set(true);
        self.reading.update(|reading| reading.map(|reading| reading.running_since(monotonic_now())));
    }

    /// How far it is behind the kernel's, once it has been started.
    pub fn lag(&self) -> i128 {
        match self.reading.get() {
            Some(Reading::Running { offset }) => -offset,
            _ => 0,
        }
    }
}
