//! The seccomp filters: which system calls stop for us. Each stop costs tens of microseconds, so the lists are tight.

use libc::{BPF_ABS, BPF_JA, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};

use self::Test::{AnyBit, Is, IsNot, NoBit};
use super::abi::Abi;
use crate::syscall::Syscall;
use crate::{Settings, monotonic};

/// Offsets in the kernel's `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const ARGUMENTS: u32 = 16;

const NOT_FOR_READING: i32 = libc::O_WRONLY | libc::O_DIRECTORY | libc::O_PATH;
const NEGATIVE: i32 = i32::MIN;

/// A test of the low half of the argument with this index.
#[derive(Clone, Copy)]
enum Test {
    Is(u32, i32),
    IsNot(u32, i32),
    AnyBit(u32, i32),
    NoBit(u32, i32),
}

/// Matches a call that passes all the tests.
type Rule = (Syscall, &'static [Test]);

/// Calls whose answer a plan decides.
const ANSWERED: &[Rule] = &[
    (Syscall::Newfstatat, &[]),
    (Syscall::Statx, &[]),
    (Syscall::Fstat, &[]),
    (Syscall::Stat, &[]),
    (Syscall::Lstat, &[]),
    (Syscall::Futex, &[AnyBit(1, libc::FUTEX_CLOCK_REALTIME), IsNot(3, 0)]),
    (Syscall::ClockGettime, &[Is(0, libc::CLOCK_REALTIME)]),
    (Syscall::ClockGettime, &[Is(0, libc::CLOCK_REALTIME_COARSE)]),
    (Syscall::ClockGettime, &[Is(0, libc::CLOCK_REALTIME_ALARM)]),
    (Syscall::ClockGettime, &[Is(0, libc::CLOCK_TAI)]),
    (Syscall::ClockGettime, &[Is(0, monotonic::CLOCK_ID)]),
    (Syscall::Gettimeofday, &[]),
    (Syscall::Time, &[]),
    (Syscall::ClockNanosleep, &[AnyBit(1, libc::TIMER_ABSTIME)]),
    (Syscall::TimerSettime, &[AnyBit(1, libc::TIMER_ABSTIME)]),
    (Syscall::TimerfdSettime, &[AnyBit(1, libc::TFD_TIMER_ABSTIME)]),
    (Syscall::Getrandom, &[]),
    (Syscall::Getdents64, &[]),
    (Syscall::Getdents, &[]),
    (Syscall::Uname, &[]),
];

/// Calls that may lead to a random device or a daemon.
const OPENING: &[Rule] = &[
    (Syscall::Openat, &[NoBit(2, NOT_FOR_READING)]),
    (Syscall::Open, &[NoBit(1, NOT_FOR_READING)]),
    (Syscall::Openat2, &[]),
    (Syscall::Connect, &[]),
    (Syscall::Bind, &[]),
    (Syscall::Listen, &[]),
];

/// Waits with a time limit. Go's runtime naps thousands of times a second, with a `nanosleep` that asks for no
/// remainder and a plain `FUTEX_WAIT`, so those are left out. Its timers use `epoll_pwait`.
const TIMED_WAITS: &[Rule] = &[
    (Syscall::ClockNanosleep, &[]),
    (Syscall::Nanosleep, &[IsNot(1, 0)]),
    (Syscall::Futex, &[Is(1, libc::FUTEX_WAIT_BITSET | libc::FUTEX_PRIVATE_FLAG), IsNot(3, 0)]),
    (Syscall::Futex, &[Is(1, libc::FUTEX_WAIT_BITSET), IsNot(3, 0)]),
    (Syscall::Select, &[IsNot(4, 0)]),
    (Syscall::Pselect6, &[IsNot(4, 0)]),
    (Syscall::Poll, &[IsNot(2, 0), NoBit(2, NEGATIVE)]),
    (Syscall::Ppoll, &[IsNot(2, 0)]),
    (Syscall::EpollWait, &[IsNot(3, 0), NoBit(3, NEGATIVE)]),
    (Syscall::EpollPwait, &[IsNot(3, 0), NoBit(3, NEGATIVE)]),
];

/// Calls by which a thread gets another tracer, or none.
const DEBUGGING: &[Rule] = &[
    (Syscall::Ptrace, &[Is(0, libc::PTRACE_TRACEME as i32)]),
    (Syscall::Ptrace, &[Is(0, libc::PTRACE_ATTACH as i32)]),
    (Syscall::Ptrace, &[Is(0, libc::PTRACE_SEIZE as i32)]),
    (Syscall::Clone, &[AnyBit(0, libc::CLONE_UNTRACED)]),
];

const TRACED: &[Rule] = &[
    // From standard input, unless byte by byte, as a shell's `read` does.
    (Syscall::Read, &[Is(0, libc::STDIN_FILENO), IsNot(2, 1)]),
    (Syscall::Write, &[Is(0, libc::STDOUT_FILENO)]),
    (Syscall::Write, &[Is(0, libc::STDERR_FILENO)]),
    (Syscall::Writev, &[Is(0, libc::STDOUT_FILENO)]),
    (Syscall::Writev, &[Is(0, libc::STDERR_FILENO)]),
    (Syscall::Openat, &[NoBit(2, libc::O_PATH)]),
    (Syscall::Open, &[NoBit(1, libc::O_PATH)]),
    (Syscall::Openat2, &[]),
    (Syscall::Creat, &[]),
    (Syscall::Sendfile, &[Is(0, libc::STDOUT_FILENO)]),
    (Syscall::Sendfile, &[Is(0, libc::STDERR_FILENO)]),
    (Syscall::CopyFileRange, &[Is(2, libc::STDOUT_FILENO)]),
    (Syscall::CopyFileRange, &[Is(2, libc::STDERR_FILENO)]),
    (Syscall::Splice, &[Is(2, libc::STDOUT_FILENO)]),
    (Syscall::Splice, &[Is(2, libc::STDERR_FILENO)]),
    (Syscall::Mkdir, &[]),
    (Syscall::Mkdirat, &[]),
    (Syscall::Symlink, &[]),
    (Syscall::Symlinkat, &[]),
    (Syscall::Getcwd, &[]),
    (Syscall::Getpid, &[]),
    (Syscall::Getuid, &[]),
    (Syscall::Geteuid, &[]),
    (Syscall::SchedGetaffinity, &[]),
];

/// Every C library and Go makes one of these calls before it looks at the vDSO.
const STARTING: &[Rule] = &[(Syscall::Brk, &[Is(0, 0)]), (Syscall::ArchPrctl, &[])];

/// io_uring would do all this behind our back.
const REFUSED: &[Rule] = &[(Syscall::IoUringSetup, &[])];
/// This would close the program's memory to us. It succeeds, and does nothing.
const IGNORED: &[Rule] = &[(Syscall::Prctl, &[Is(0, libc::PR_SET_DUMPABLE), Is(1, 0)])];

/// The filter of the whole tree. A stop's message is the index of its ABI.
pub fn for_ptrace(settings: &Settings) -> Vec<sock_filter> {
    let stops = stops(settings);
    program(|abi| {
        let stop = libc::SECCOMP_RET_TRACE | u32::from(abi == Abi::I386);
        let refuse = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;
        [compile(&stops, abi, stop), compile(REFUSED, abi, refuse), compile(IGNORED, abi, libc::SECCOMP_RET_ERRNO)]
            .concat()
    })
}

/// The second filter of a thread that we have detached from. A notification outranks the first filter's stop.
pub fn for_notification(settings: &Settings) -> Vec<sock_filter> {
    let stops = [&stops(settings), STARTING].concat();
    program(|abi| compile(&stops, abi, libc::SECCOMP_RET_USER_NOTIF))
}

fn stops(settings: &Settings) -> Vec<Rule> {
    let mut rules = Vec::new();
    if settings.trace.is_some() {
        rules.extend(TRACED);
    }
    if settings.holds {
        rules.extend([ANSWERED, OPENING].concat());
    }
    if settings.builds_image {
        rules.push((Syscall::Clone, &[NoBit(0, libc::CLONE_THREAD)]));
    }
    if settings.shown_cpus.is_some() {
        rules.push((Syscall::SchedGetaffinity, &[]));
    }
    if settings.holds && !settings.clock_runs {
        rules.extend(TIMED_WAITS);
    }
    rules.extend(DEBUGGING);
    rules
}

fn program(rules_for: impl Fn(Abi) -> Vec<sock_filter>) -> Vec<sock_filter> {
    let allow = give(libc::SECCOMP_RET_ALLOW);
    let mut program = Vec::new();
    for abi in Abi::ALL {
        let rules = [vec![load(NUMBER)], rules_for(abi), vec![allow]].concat();
        let skip_rules = jump(BPF_JA, rules.len() as u32, 0, 0);
        program.extend([load(ARCHITECTURE), jump(BPF_JEQ, abi.audit_code(), 1, 0), skip_rules]);
        program.extend(rules);
    }
    program.push(allow);
    program
}

/// Expects the call's number in the accumulator, and leaves it there.
fn compile(rules: &[Rule], abi: Abi, action: u32) -> Vec<sock_filter> {
    let mut program = Vec::new();
    for (call, tests) in rules {
        let mut block = Vec::new();
        for (done, test) in tests.iter().enumerate() {
            let fail = (2 * (tests.len() - done) - 1) as u8;
            let (index, comparison) = match *test {
                Is(index, value) => (index, jump(BPF_JEQ, value as u32, 0, fail)),
                IsNot(index, value) => (index, jump(BPF_JEQ, value as u32, fail, 0)),
                AnyBit(index, bits) => (index, jump(BPF_JSET, bits as u32, 0, fail)),
                NoBit(index, bits) => (index, jump(BPF_JSET, bits as u32, fail, 0)),
            };
            block.extend([load(ARGUMENTS + 8 * index), comparison]);
        }
        block.push(give(action));
        if !tests.is_empty() {
            block.push(load(NUMBER));
        }
        for number in abi.numbers(*call) {
            program.push(jump(BPF_JEQ, number as u32, 0, block.len() as u8));
            program.extend(&block);
        }
    }
    program
}

fn load(offset: u32) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset }
}

fn jump(test: u32, value: u32, skip_if_true: u8, skip_if_false: u8) -> sock_filter {
    sock_filter { code: (BPF_JMP | test | BPF_K) as u16, jt: skip_if_true, jf: skip_if_false, k: value }
}

fn give(action: u32) -> sock_filter {
    sock_filter { code: (BPF_RET | BPF_K) as u16, jt: 0, jf: 0, k: action }
}
