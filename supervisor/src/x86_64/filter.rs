//! The seccomp filters: which system calls stop for us. Each stop costs tens of microseconds, so the lists are tight.

use libc::{BPF_ABS, BPF_JA, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter};

use self::Test::{AnyBit, Is, IsNot, NoBit};
use super::abi::Abi;
use crate::Settings;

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
type Rule = (c_long, &'static [Test]);

/// Calls whose answer a plan decides.
const ANSWERED: &[Rule] = &[
    (libc::SYS_newfstatat, &[]),
    (libc::SYS_statx, &[]),
    (libc::SYS_fstat, &[]),
    (libc::SYS_stat, &[]),
    (libc::SYS_lstat, &[]),
    (libc::SYS_futex, &[AnyBit(1, libc::FUTEX_CLOCK_REALTIME), IsNot(3, 0)]),
    (libc::SYS_clock_gettime, &[Is(0, libc::CLOCK_REALTIME)]),
    (libc::SYS_clock_gettime, &[Is(0, libc::CLOCK_REALTIME_COARSE)]),
    (libc::SYS_clock_gettime, &[Is(0, libc::CLOCK_REALTIME_ALARM)]),
    (libc::SYS_clock_gettime, &[Is(0, libc::CLOCK_TAI)]),
    (libc::SYS_gettimeofday, &[]),
    (libc::SYS_time, &[]),
    (libc::SYS_clock_nanosleep, &[AnyBit(1, libc::TIMER_ABSTIME)]),
    (libc::SYS_timer_settime, &[AnyBit(1, libc::TIMER_ABSTIME)]),
    (libc::SYS_timerfd_settime, &[AnyBit(1, libc::TFD_TIMER_ABSTIME)]),
    (libc::SYS_getrandom, &[]),
    (libc::SYS_getdents64, &[]),
    (libc::SYS_getdents, &[]),
    (libc::SYS_uname, &[]),
];

/// Calls that may lead to a random device or a daemon.
const OPENING: &[Rule] = &[
    (libc::SYS_openat, &[NoBit(2, NOT_FOR_READING)]),
    (libc::SYS_open, &[NoBit(1, NOT_FOR_READING)]),
    (libc::SYS_openat2, &[]),
    (libc::SYS_connect, &[]),
    (libc::SYS_bind, &[]),
    (libc::SYS_listen, &[]),
];

/// Waits with a time limit. Go's runtime naps thousands of times a second, with a `nanosleep` that asks for no
/// remainder and a plain `FUTEX_WAIT`, so those are left out. Its timers use `epoll_pwait`.
const TIMED_WAITS: &[Rule] = &[
    (libc::SYS_clock_nanosleep, &[]),
    (libc::SYS_nanosleep, &[IsNot(1, 0)]),
    (libc::SYS_futex, &[Is(1, libc::FUTEX_WAIT_BITSET | libc::FUTEX_PRIVATE_FLAG), IsNot(3, 0)]),
    (libc::SYS_select, &[IsNot(4, 0)]),
    (libc::SYS_pselect6, &[IsNot(4, 0)]),
    (libc::SYS_poll, &[IsNot(2, 0), NoBit(2, NEGATIVE)]),
    (libc::SYS_ppoll, &[IsNot(2, 0)]),
    (libc::SYS_epoll_wait, &[IsNot(3, 0), NoBit(3, NEGATIVE)]),
    (libc::SYS_epoll_pwait, &[IsNot(3, 0), NoBit(3, NEGATIVE)]),
];

/// Calls by which a thread gets another tracer, or none.
const DEBUGGING: &[Rule] = &[
    (libc::SYS_ptrace, &[Is(0, libc::PTRACE_TRACEME as i32)]),
    (libc::SYS_ptrace, &[Is(0, libc::PTRACE_ATTACH as i32)]),
    (libc::SYS_ptrace, &[Is(0, libc::PTRACE_SEIZE as i32)]),
    (libc::SYS_clone, &[AnyBit(0, libc::CLONE_UNTRACED)]),
];

const TRACED: &[Rule] = &[
    // From standard input, unless byte by byte, as a shell's `read` does.
    (libc::SYS_read, &[Is(0, libc::STDIN_FILENO), IsNot(2, 1)]),
    (libc::SYS_write, &[Is(0, libc::STDOUT_FILENO)]),
    (libc::SYS_write, &[Is(0, libc::STDERR_FILENO)]),
    (libc::SYS_writev, &[Is(0, libc::STDOUT_FILENO)]),
    (libc::SYS_writev, &[Is(0, libc::STDERR_FILENO)]),
    (libc::SYS_openat, &[NoBit(2, libc::O_PATH)]),
    (libc::SYS_open, &[NoBit(1, libc::O_PATH)]),
    (libc::SYS_openat2, &[]),
    (libc::SYS_creat, &[]),
    (libc::SYS_sendfile, &[Is(0, libc::STDOUT_FILENO)]),
    (libc::SYS_sendfile, &[Is(0, libc::STDERR_FILENO)]),
    (libc::SYS_copy_file_range, &[Is(2, libc::STDOUT_FILENO)]),
    (libc::SYS_copy_file_range, &[Is(2, libc::STDERR_FILENO)]),
    (libc::SYS_splice, &[Is(2, libc::STDOUT_FILENO)]),
    (libc::SYS_splice, &[Is(2, libc::STDERR_FILENO)]),
    (libc::SYS_getcwd, &[]),
    (libc::SYS_getpid, &[]),
    (libc::SYS_getuid, &[]),
    (libc::SYS_geteuid, &[]),
    (libc::SYS_sched_getaffinity, &[]),
];

/// Every C library and Go makes one of these calls before it looks at the vDSO.
const STARTING: &[Rule] = &[(libc::SYS_brk, &[Is(0, 0)]), (libc::SYS_arch_prctl, &[])];

/// io_uring would do all this behind our back.
const REFUSED: &[Rule] = &[(libc::SYS_io_uring_setup, &[])];
/// This would close the program's memory to us. It succeeds, and does nothing.
const IGNORED: &[Rule] = &[(libc::SYS_prctl, &[Is(0, libc::PR_SET_DUMPABLE), Is(1, 0)])];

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
