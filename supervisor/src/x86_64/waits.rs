//! Notices a command that waits for the frozen clock, so that the clock can run for that command alone.
//!
//! Everything else must stay frozen, or held runs would stamp different times. So reading the clock twice is no
//! evidence: compilers do that to time themselves. A command is waiting if, since it last read the clock,
//!
//! - the reading thread has just slept to the end of a timeout, as a `java.util.Timer` does;
//! - it or its parent has run `sleep`, as in `while [ $(date +%s) -lt $end ]; do sleep 1; done`; or
//! - it has gone on reading, and done nothing else that we can see.

use std::collections::HashMap;
use std::fs;
use std::rc::{Rc, Weak};

use libc::pid_t;

use super::clock::{SECOND, monotonic_now};
use super::program::Program;
use super::vdso::FROZEN_ANSWER_LASTS;

/// A shorter wait is a poll.
const SHORTEST_SLEEP: i128 = SECOND / 1000;
/// A read that comes later than this after a sleep has nothing to do with it.
const JUST_WOKEN: i128 = SECOND / 10;
/// Reads count once in each [`FROZEN_ANSWER_LASTS`], so samples lie at least 0.2 s apart.
const READS_BEFORE_FIRST_SAMPLE: u32 = 8;
const READS_BETWEEN_SAMPLES: u32 = 40;
/// One process that reads the clock for ten seconds on end is waiting, even if it keeps taking memory.
const MOST_SAMPLES: u32 = 50;

/// By command. All times are on the monotonic clock.
#[derive(Default)]
pub struct Waits(HashMap<u64, Reader>);

#[derive(Default)]
struct Reader {
    last_read: i128,
    reads: u32,
    sample: Option<Sample>,
    waits_since: Option<i128>,
}

struct Sample {
    at: i128,
    program: Weak<Program>,
    /// How many samples in a row were of this program.
    count: u32,
    page_faults: Option<u64>,
    new_commands: u64,
}

impl Waits {
    /// Since when the program's clock has been running, if it is.
    pub fn since(&self, program: &Program) -> Option<i128> {
        self.0.get(&program.command)?.waits_since
    }

    /// Whether a sleep of this program could tell us anything.
    pub fn is_undecided(&self, program: &Program) -> bool {
        self.0.get(&program.command).is_some_and(|reader| reader.waits_since.is_none())
    }

    /// For a program that sets a timer on the wall clock.
    pub fn start(&mut self, program: &Program) {
        self.0.entry(program.command).or_default().waits_since.get_or_insert_with(monotonic_now);
    }

    /// `woke_at` is when the thread last came out of a sleep.
    pub fn note_read(&mut self, program: &Rc<Program>, thread: pid_t, woke_at: i128) {
        let now = monotonic_now();
        let reader = self.0.entry(program.command).or_insert(Reader { last_read: now, ..Reader::default() });
        if reader.waits_since.is_some() {
            return;
        }
        let has_just_woken = woke_at > reader.last_read && now - woke_at < JUST_WOKEN;
        let last_sleep = program.children.last_sleep.get().max(program.siblings.last_sleep.get());
        if has_just_woken || last_sleep > reader.last_read {
            reader.waits_since = Some(reader.last_read);
        } else if now - reader.last_read >= FROZEN_ANSWER_LASTS.as_nanos() as i128 {
            (reader.last_read, reader.reads) = (now, reader.reads + 1);
            if reader.reads % READS_BETWEEN_SAMPLES == READS_BEFORE_FIRST_SAMPLE {
                reader.take_sample(program, thread);
            }
        }
    }
}

impl Reader {
    fn take_sample(&mut self, program: &Rc<Program>, thread: pid_t) {
        let mut sample = Sample {
            at: self.last_read,
            program: Rc::downgrade(program),
            count: 1,
            page_faults: page_faults(thread),
            new_commands: program.siblings.new_commands.get(),
        };
        if let Some(before) = &self.sample {
            let is_idle = if before.program.ptr_eq(&sample.program) {
                sample.count = before.count + 1;
                before.page_faults == sample.page_faults || sample.count > MOST_SAMPLES
            } else {
                before.new_commands == sample.new_commands
            };
            if is_idle {
                self.waits_since = Some(before.at);
            }
        }
        self.sample = Some(sample);
    }
}

/// Whether a wait that began at `since` and gave `result` lasted to the end of its timeout.
pub fn has_slept(call: libc::c_long, result: i64, since: i128) -> bool {
    let timed_out = if call == libc::SYS_futex { -i64::from(libc::ETIMEDOUT) } else { 0 };
    result == timed_out && monotonic_now() - since >= SHORTEST_SLEEP
}

/// Of the whole process. Real work touches new memory all the time.
fn page_faults(thread: pid_t) -> Option<u64> {
    let stat = fs::read(format!("/proc/{thread}/stat")).ok()?;
    let after_name = stat.rsplit(|byte| *byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split_whitespace().nth(7)?.parse().ok()
}
