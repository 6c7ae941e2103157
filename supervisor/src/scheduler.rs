//! Delays jobs and threads, so that those with no order between them finish in another order.
//!
//! A **job** is a child of any program but a shell, or a shell's background command. Each takes its parent's lowest free slot,
//! so the next line of a make rule takes the slot of the line before. A new job waits until its parent has started all that
//! it wants to. The schedule then ranks the slots, and the last quarter wait while the others are busy. So most of a
//! parallel build stays parallel, while its first job, often a generator, ends last.
//!
//! A new thread waits for its creator and for younger threads to sleep. Or, under the opposite order, the creator waits for it.
//!
//! Nothing waits for a job or thread that is asleep, since that may be waiting in turn. Every delay also has a limit, for a
//! program that spins. All times here are in nanoseconds, on the monotonic clock.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs;

use libc::pid_t;
use samebits_model::programs::is_shell;
use samebits_model::seeds::Schedule;

use crate::clock::{SECOND, monotonic_now};
use crate::random::mix;

const MILLISECOND: i128 = SECOND / 1000;
const LONGEST_THREAD_DELAY: i128 = 250 * MILLISECOND;
/// For all the threads of one process. Each delay counts as at least a hundredth of it.
const THREAD_DELAY_BUDGET: i128 = SECOND;
const LONGEST_JOB_DELAY: i128 = 10 * SECOND;
const LONGEST_CHOSEN_DELAY: i128 = 120 * SECOND;
/// A chosen job goes on when all others have slept this long: briefly if they only wait for children, and otherwise for
/// long enough to outlast a `sleep`.
const QUIET: i128 = 20 * MILLISECOND;
const LONG_QUIET: i128 = 3 * SECOND;
/// The pause between two looks at a delay doubles from the first to the last.
const FIRST_PAUSE: i128 = MILLISECOND / 10;
const LAST_PAUSE: i128 = 10 * MILLISECOND;
const REST_PER_LOOK: i128 = 5;
const LONGEST_REST: i128 = 20 * MILLISECOND;

#[derive(Clone, Copy, PartialEq)]
pub enum Birth {
    Thread,
    Fork,
    /// Its creator is blocked until it runs another program.
    Vfork,
}

pub struct Scheduler<'s> {
    schedule: Option<&'s Schedule>,
    /// By the id of each thread.
    threads: HashMap<pid_t, Thread>,
    processes: HashMap<pid_t, Process>,
    delays: HashMap<pid_t, Delay>,
    /// Whether each job is busy, as far as the present round of looks has asked.
    busy: RefCell<HashMap<pid_t, bool>>,
    /// Looking takes time from the build's system calls, so it must rest in between.
    rests_until: i128,
    pub has_run_in_parallel: bool,
}

struct Thread {
    process: pid_t,
    creator: pid_t,
}

#[derive(Default)]
struct Process {
    parent: pid_t,
    slot: usize,
    /// Both lists have the oldest first.
    threads: Vec<pid_t>,
    children: Vec<pid_t>,
    is_from_shell: bool,
    has_run_a_program: bool,
    /// A job can be delayed both at its fork and at its exec. One limit covers both.
    first_delayed: Option<i128>,
    threads_started: u64,
    spent_on_threads: i128,
}

struct Delay {
    until: Until,
    since: i128,
    /// When another thread was last seen awake. Only a chosen job needs it.
    quiet_since: i128,
    next_look: i128,
    pause: i128,
}

#[derive(Clone, Copy, PartialEq)]
enum Until {
    ItsTurnAsJob,
    YoungerThreadsSleep,
    ThreadSleeps(pid_t),
    AllOthersSleep,
}

impl<'s> Scheduler<'s> {
    pub fn new(schedule: Option<&'s Schedule>, root: pid_t) -> Self {
        Self {
            schedule,
            threads: HashMap::from([(root, Thread { process: root, creator: root })]),
            processes: HashMap::from([(
                root,
                Process { threads: vec![root], has_run_a_program: true, ..Process::default() },
            )]),
            delays: HashMap::new(),
            busy: RefCell::default(),
            rests_until: 0,
            has_run_in_parallel: false,
        }
    }

    /// `program` is the creator's.
    pub fn spawned(&mut self, creator: pid_t, program: &str, child: pid_t, birth: Birth) {
        let Some(parent) = self.threads.get(&creator).map(|thread| thread.process) else { return };
        let slot = self.free_slot(parent);
        let Some(process) = self.processes.get_mut(&parent) else { return };
        if birth == Birth::Thread {
            self.threads.insert(child, Thread { process: parent, creator });
            self.has_run_in_parallel = true;
            process.threads.push(child);
            process.threads_started += 1;
            let goes_first = match self.schedule {
                _ if process.spent_on_threads >= THREAD_DELAY_BUDGET => return,
                None | Some(Schedule::Delaying(_)) => return,
                Some(Schedule::NewestFirst) => false,
                Some(Schedule::OldestFirst) => true,
                Some(Schedule::Shuffled(seed)) => mix(*seed, &process.threads_started.to_ne_bytes()).is_multiple_of(2),
            };
            return match goes_first {
                true => self.delay(creator, Until::ThreadSleeps(child)),
                false => self.delay(child, Until::YoungerThreadsSleep),
            };
        }
        let is_from_shell = is_shell(program);
        self.has_run_in_parallel |= !is_from_shell && !process.children.is_empty();
        process.children.push(child);
        self.threads.insert(child, Thread { process: child, creator });
        self.processes
            .insert(child, Process { parent, slot, threads: vec![child], is_from_shell, ..Process::default() });
        if birth == Birth::Fork && !is_from_shell {
            self.delay_job(child);
        }
    }

    pub fn executed(&mut self, id: pid_t, short_identity: u32) {
        let Some(process) = self.processes.get_mut(&id) else { return };
        let is_new_job = !process.has_run_a_program && !process.is_from_shell;
        process.has_run_a_program = true;
        for other in std::mem::replace(&mut process.threads, vec![id]).into_iter().filter(|other| *other != id) {
            self.threads.remove(&other);
        }
        match self.schedule {
            Some(Schedule::Delaying(chosen)) if chosen.contains(&short_identity) => {
                self.delay(id, Until::AllOthersSleep)
            }
            _ if is_new_job => self.delay_job(id),
            _ => {}
        }
    }

    /// A shell does this for a background command, just after the fork. Nothing else sets `a & b` apart from `a | b`.
    pub fn opened_null_for_input(&mut self, thread: pid_t) {
        if self.processes.get(&thread).is_some_and(|process| process.is_from_shell && !process.has_run_a_program) {
            self.has_run_in_parallel = true;
            self.delay_job(thread);
        }
    }

    pub fn ended(&mut self, thread: pid_t) {
        self.delays.remove(&thread);
        let Some(Thread { process, .. }) = self.threads.remove(&thread) else { return };
        let parent =
            if process == thread { self.processes.remove(&process).map(|ended| ended.parent) } else { Some(process) };
        let Some(parent) = parent.and_then(|parent| self.processes.get_mut(&parent)) else { return };
        parent.threads.retain(|other| *other != thread);
        parent.children.retain(|other| *other != thread);
        let now = monotonic_now();
        for other in parent.threads.iter().chain(&parent.children) {
            if let Some(delay) = self.delays.get_mut(other) {
                delay.next_look = delay.next_look.min(now + 10 * FIRST_PAUSE);
            }
        }
    }

    pub fn is_delayed(&self, thread: pid_t) -> bool {
        self.delays.contains_key(&thread)
    }

    /// When to call [`Self::release`] next.
    pub fn next_look(&self) -> Option<i128> {
        self.delays.values().map(|delay| delay.next_look.max(self.rests_until)).min()
    }

    /// Ends the delays that are over, and returns their threads.
    pub fn release(&mut self) -> Vec<pid_t> {
        let now = monotonic_now();
        if self.next_look().is_none_or(|look| look > now) {
            return Vec::new();
        }
        self.busy.get_mut().clear();
        let due: Vec<_> = self.delays.iter().filter(|(_, delay)| delay.next_look <= now).map(|(id, _)| *id).collect();
        let released = due.into_iter().filter(|thread| self.look_at(*thread, now)).collect();
        self.rests_until = now + (REST_PER_LOOK * (monotonic_now() - now)).min(LONGEST_REST);
        released
    }

    /// Returns whether the delay has ended.
    fn look_at(&mut self, id: pid_t, now: i128) -> bool {
        let (Some(mut delay), Some(thread)) = (self.delays.remove(&id), self.threads.get(&id)) else { return true };
        let waited = now - delay.since;
        let is_over = match delay.until {
            Until::ItsTurnAsJob => {
                let may_start_more = waited < LONGEST_THREAD_DELAY && is_awake(thread.creator);
                waited >= LONGEST_JOB_DELAY || (!may_start_more && self.has_turn(id))
            }
            Until::YoungerThreadsSleep => {
                let threads = self.processes.get(&thread.process).into_iter().flat_map(|process| &process.threads);
                let younger = threads.copied().skip_while(|other| *other != id).skip(1);
                waited >= LONGEST_THREAD_DELAY || ![thread.creator].into_iter().chain(younger).any(is_awake)
            }
            Until::ThreadSleeps(other) => waited >= LONGEST_THREAD_DELAY || !is_awake(other),
            Until::AllOthersSleep => waited >= LONGEST_CHOSEN_DELAY || self.is_quiet(id, &mut delay, now),
        };
        if !is_over {
            delay.pause = (2 * delay.pause).min(LAST_PAUSE);
            self.delays.insert(id, Delay { next_look: now + delay.pause, ..delay });
        } else if matches!(delay.until, Until::YoungerThreadsSleep | Until::ThreadSleeps(_))
            && let Some(process) = self.processes.get_mut(&thread.process)
        {
            process.spent_on_threads += waited.max(THREAD_DELAY_BUDGET / 100);
        }
        is_over
    }

    fn has_turn(&self, id: pid_t) -> bool {
        let jobs = self.processes.get(&id).and_then(|job| self.processes.get(&job.parent));
        let jobs = jobs.map_or(&[][..], |parent| &parent.children);
        let rank = |job: &pid_t| {
            let slot = self.processes.get(job).map_or(0, |job| job.slot as u64);
            match self.schedule {
                Some(Schedule::NewestFirst) => u64::MAX - slot,
                Some(Schedule::Shuffled(seed)) => mix(*seed, &slot.to_ne_bytes()),
                _ => slot,
            }
        };
        let ahead: Vec<_> = jobs.iter().filter(|job| rank(job) < rank(&id)).collect();
        let places = (jobs.len() - jobs.len().div_ceil(4)).max(1);
        let is_busy = |job: &&pid_t| *self.busy.borrow_mut().entry(**job).or_insert_with(|| self.is_busy(**job));
        ahead.len() < places || ahead.into_iter().filter(is_busy).count() < places
    }

    /// Whether a thread of the process, or of a descendant, is awake.
    fn is_busy(&self, process: pid_t) -> bool {
        self.processes.get(&process).is_some_and(|process| {
            process.children.iter().rev().any(|child| self.is_busy(*child))
                || process.threads.iter().copied().any(is_awake)
        })
    }

    fn is_quiet(&self, id: pid_t, delay: &mut Delay, now: i128) -> bool {
        let others = || self.processes.iter().filter(|(other, _)| **other != id && !self.is_delayed(**other));
        if others().flat_map(|(_, process)| &process.threads).copied().any(is_awake) {
            delay.quiet_since = now;
        }
        let all_wait_for_children = others().all(|(_, process)| !process.children.is_empty());
        now - delay.quiet_since >= if all_wait_for_children { QUIET } else { LONG_QUIET }
    }

    fn free_slot(&self, parent: pid_t) -> usize {
        let children = self.processes.get(&parent).into_iter().flat_map(|parent| &parent.children);
        let mut taken: Vec<_> = children.filter_map(|child| Some(self.processes.get(child)?.slot)).collect();
        taken.sort_unstable();
        (0..).zip(&taken).take_while(|(slot, taken)| slot == *taken).count()
    }

    fn delay_job(&mut self, job: pid_t) {
        let Some(process) = self.processes.get_mut(&job) else { return };
        if !matches!(self.schedule, None | Some(Schedule::Delaying(_))) {
            let since = *process.first_delayed.get_or_insert_with(monotonic_now);
            self.delay(job, Until::ItsTurnAsJob);
            self.delays.entry(job).and_modify(|delay| delay.since = since);
        }
    }

    fn delay(&mut self, thread: pid_t, until: Until) {
        let now = monotonic_now();
        let delay = Delay { until, since: now, quiet_since: now, next_look: now + FIRST_PAUSE, pause: FIRST_PAUSE };
        self.delays.insert(thread, delay);
    }
}

/// A thread that is stopped for us counts as awake. So a job waits for a delayed one that ranks before it.
fn is_awake(thread: pid_t) -> bool {
    // procfs refuses a thread whose name is not UTF-8. The state follows the name, which is in brackets.
    let status = fs::read(format!("/proc/{thread}/task/{thread}/stat")).unwrap_or_default();
    let state = status.iter().rposition(|byte| *byte == b')').and_then(|end| status.get(end + 2));
    matches!(state, Some(b'R' | b'D' | b't'))
}
