//! Notices a command that waits for the frozen clock, so that the clock can run for that command alone.
//!
//! Everything else must stay frozen, or held runs would stamp different times. So reading the clock twice is no
//! evidence: compilers do that to time themselves. A command is waiting if, since it last read the clock,
//!
//! - the reading thread has just slept to the end of a timeout, as a `java.util.Timer` does;
//! - it or its parent has run `sleep`, as in `while [ $(date +%s) -lt $end ]; do sleep 1; done`; or
//! - it has gone on reading, and done nothing else that we can see; or
//! - its parent has run it again and again, and no new command in between.

use std::collections::HashMap;
use std::rc::{Rc, Weak};
use std::time::Duration;

use libc::pid_t;
use procfs::process::Process;

use crate::clock::{SECOND, monotonic_now};
use crate::program::Program;
use crate::syscall::Syscall;

/// How long a frozen time is repeated. We must go on seeing some reads, to notice a program that waits for the clock.
pub const FROZEN_ANSWER_LASTS: Duration = Duration::from_millis(5);

/// A shorter wait is a poll.
const SHORTEST_SLEEP: i128 = SECOND / 1000;
/// A read that comes later than this after a sleep has nothing to do with it.
const JUST_WOKEN: i128 = SECOND / 10;
/// Reads count once in each [`FROZEN_ANSWER_LASTS`], so samples lie at least 0.2 s apart.
const READS_BEFORE_FIRST_SAMPLE: u32 = 8;
const READS_BETWEEN_SAMPLES: u32 = 40;
/// One process that reads the clock for ten seconds on end is waiting, even if it keeps taking memory.
const MOST_READS: u32 = 2000;

/// A parent is looping if it runs one command this often, for this long.
const LOOP_RUNS: u32 = 3;
const LOOP_LASTS: i128 = SECOND / 2;

/// By command. All times are on the monotonic clock.
#[derive(Default)]
pub struct Waits(HashMap<u64, Reader>);

#[derive(Default)]
struct Reader {
    last_read: i128,
    waits_since: Option<i128>,
    /// The run of the command that read last.
    program: Weak<Program>,
    reads: u32,
    /// When that run was last sampled, and its page faults then.
    sample: Option<(i128, Option<u64>)>,
    repeats: Repeats,
}

/// Runs of a command with no new command between them.
#[derive(Default)]
struct Repeats {
    since: i128,
    count: u32,
    new_commands: u64,
}

impl Waits {
    /// Since when the program's clock has been running, if it is.
    pub fn since(&self, program: &Program) -> Option<i128> {
        self.0.get(&program.command)?.waits_since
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
        let last_sleep = program.children.last_sleep.get().max(program.siblings.last_sleep.get());
        reader.waits_since = if (woke_at > reader.last_read && has_just_woken(woke_at)) || last_sleep > reader.last_read
        {
            Some(reader.last_read)
        } else if reader.program.ptr_eq(&Rc::downgrade(program)) {
            reader.read_again(thread, now)
        } else {
            reader.run_again(program, now)
        };
    }
}

/// These return since when the command has been waiting, if it has.
impl Reader {
    fn read_again(&mut self, thread: pid_t, now: i128) -> Option<i128> {
        if now - self.last_read < FROZEN_ANSWER_LASTS.as_nanos() as i128 {
            return None;
        }
        (self.last_read, self.reads) = (now, self.reads + 1);
        if self.reads % READS_BETWEEN_SAMPLES != READS_BEFORE_FIRST_SAMPLE {
            return None;
        }
        let faults = page_faults(thread);
        let (before, faults_before) = self.sample.replace((now, faults))?;
        (faults == faults_before || self.reads > MOST_READS).then_some(before)
    }

    fn run_again(&mut self, program: &Rc<Program>, now: i128) -> Option<i128> {
        let new_commands = program.siblings.new_commands.get();
        if new_commands == self.repeats.new_commands {
            self.repeats.count += 1;
        } else {
            self.repeats = Repeats { since: now, count: 1, new_commands };
        }
        (self.program, self.last_read, self.reads, self.sample) = (Rc::downgrade(program), now, 0, None);
        (self.repeats.count >= LOOP_RUNS && now - self.repeats.since >= LOOP_LASTS).then_some(self.repeats.since)
    }
}

pub fn has_just_woken(woke_at: i128) -> bool {
    monotonic_now() - woke_at < JUST_WOKEN
}

/// Whether a wait that began at `since` and gave `result` lasted to the end of its timeout.
pub fn has_slept(call: Syscall, result: i64, since: i128) -> bool {
    let timed_out = if call == Syscall::Futex { -i64::from(libc::ETIMEDOUT) } else { 0 };
    result == timed_out && monotonic_now() - since >= SHORTEST_SLEEP
}

/// Of the whole process. Real work touches new memory all the time.
pub fn page_faults(thread: pid_t) -> Option<u64> {
    Some(Process::new(thread).ok()?.stat().ok()?.minflt)
}
