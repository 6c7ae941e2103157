//! The monotonic clock that a program sees while `time` is held. All times here are in nanoseconds.
//!
//! It stands still, so that a measured duration is zero in every held run. Its fraction of a second comes from the program's
//! seed, because `mkstemp` makes names from that. Timeouts rest on this clock too, so it starts to run, from where it stood,
//! at the first sign of a wait: a thread, a call with a time limit, a `sleep`, or reading on and on.

use std::cell::Cell;

use crate::call::Call;
use crate::clock::{Reading, SECOND, monotonic_now};
use crate::syscall::Syscall;
use crate::waits::FROZEN_ANSWER_LASTS;

/// Our vDSO asks for the monotonic time under this id, which the kernel refuses.
pub const CLOCK_ID: i32 = 0x5342;

/// Reads count once in each [`FROZEN_ANSWER_LASTS`]. This many mean a wait, if they come on end or over this long.
const WAITING_READS: u32 = 20;
const LONG_WAIT: i128 = 10 * SECOND;

#[derive(Default)]
pub struct MonotonicClock {
    fraction: i128,
    /// `None` before the first read.
    reading: Cell<Option<Reading>>,
    must_run: Cell<bool>,
    first_read: Cell<i128>,
    last_read: Cell<i128>,
    reads: Cell<u32>,
    reads_on_end: Cell<u32>,
}

pub fn is_read(call: &Call) -> bool {
    call.syscall == Syscall::ClockGettime && call.arguments[0] as i32 == CLOCK_ID
}

impl MonotonicClock {
    pub fn new(seed: u64) -> Self {
        Self { fraction: i128::from(seed) % SECOND, ..Self::default() }
    }

    pub fn read(&self) -> Reading {
        let now = monotonic_now();
        let Some(reading) = self.reading.get() else {
            let frozen = Reading::Frozen(now - now % SECOND - SECOND + self.fraction);
            let reading = if self.must_run.get() { Reading::Running { offset: 0 } } else { frozen };
            self.first_read.set(now);
            self.reading.set(Some(reading));
            return reading;
        };
        let is_on_end = now - self.last_read.replace(now) < 3 * FROZEN_ANSWER_LASTS.as_nanos() as i128;
        self.reads_on_end.update(|count| if is_on_end { count + 1 } else { 0 });
        self.reads.update(|count| count + 1);
        let has_lasted = self.reads.get() >= WAITING_READS && now - self.first_read.get() >= LONG_WAIT;
        if has_lasted || self.reads_on_end.get() >= WAITING_READS {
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
