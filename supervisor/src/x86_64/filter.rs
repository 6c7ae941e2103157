//! The seccomp filter: which system calls stop for us. Each stop costs tens of microseconds, so the list is tight.

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter};

const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;
/// Offsets in the kernel's `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const ARGUMENTS: u32 = 16;

/// No known reader of `/dev/urandom` opens it with one of these, and compilers open every header with `O_NOCTTY`.
pub const NOT_FOR_RANDOM: i32 = libc::O_WRONLY | libc::O_DIRECTORY | libc::O_NOCTTY | libc::O_PATH;
const WALL_CLOCKS: [i32; 4] =
    [libc::CLOCK_REALTIME, libc::CLOCK_REALTIME_COARSE, libc::CLOCK_REALTIME_ALARM, libc::CLOCK_TAI];

/// When to stop, by the low half of an argument.
enum When {
    Always,
    OneOf(u32, &'static [i32]),
    AnyBit(u32, i32),
    NoBit(u32, i32),
    /// From standard input, unless byte by byte, as a shell's `read` does.
    BulkInput,
}

const STOPS: [(c_long, When); 18] = [
    (libc::SYS_newfstatat, When::Always),
    (libc::SYS_openat, When::NoBit(2, NOT_FOR_RANDOM)),
    (libc::SYS_futex, When::AnyBit(1, libc::FUTEX_CLOCK_REALTIME)),
    (libc::SYS_clock_gettime, When::OneOf(0, &WALL_CLOCKS)),
    (libc::SYS_statx, When::Always),
    (libc::SYS_fstat, When::Always),
    (libc::SYS_stat, When::Always),
    (libc::SYS_lstat, When::Always),
    (libc::SYS_open, When::NoBit(1, NOT_FOR_RANDOM)),
    (libc::SYS_gettimeofday, When::Always),
    (libc::SYS_time, When::Always),
    (libc::SYS_clock_nanosleep, When::AnyBit(1, libc::TIMER_ABSTIME)),
    (libc::SYS_timer_settime, When::AnyBit(1, libc::TIMER_ABSTIME)),
    (libc::SYS_timerfd_settime, When::AnyBit(1, libc::TFD_TIMER_ABSTIME)),
    (libc::SYS_getrandom, When::Always),
    (libc::SYS_getdents64, When::Always),
    (libc::SYS_uname, When::Always),
    (libc::SYS_ptrace, When::Always),
];

/// These come first, and so replace the rules above for the same call.
const STOPS_OF_A_TRACE: [(c_long, When); 15] = [
    (libc::SYS_read, When::BulkInput),
    (libc::SYS_openat, When::NoBit(2, libc::O_PATH)),
    (libc::SYS_write, When::OneOf(0, &OUTPUTS)),
    (libc::SYS_writev, When::OneOf(0, &OUTPUTS)),
    (libc::SYS_open, When::NoBit(1, libc::O_PATH)),
    (libc::SYS_openat2, When::Always),
    (libc::SYS_creat, When::Always),
    (libc::SYS_sendfile, When::OneOf(0, &OUTPUTS)),
    (libc::SYS_copy_file_range, When::OneOf(2, &OUTPUTS)),
    (libc::SYS_splice, When::OneOf(2, &OUTPUTS)),
    (libc::SYS_getcwd, When::Always),
    (libc::SYS_getpid, When::Always),
    (libc::SYS_getuid, When::Always),
    (libc::SYS_geteuid, When::Always),
    (libc::SYS_sched_getaffinity, When::Always),
];
const OUTPUTS: [i32; 2] = [libc::STDOUT_FILENO, libc::STDERR_FILENO];

pub fn program(traces: bool) -> Vec<sock_filter> {
    let (stop, allow) = (give(libc::SECCOMP_RET_TRACE), give(libc::SECCOMP_RET_ALLOW));
    let mut program = vec![load(ARCHITECTURE), jump(BPF_JEQ, AUDIT_ARCH_X86_64, 1, 0), allow, load(NUMBER)];
    // io_uring would do all this behind our back.
    program.extend([
        jump(BPF_JEQ, libc::SYS_io_uring_setup as u32, 0, 1),
        give(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    ]);
    for (number, when) in STOPS_OF_A_TRACE.into_iter().filter(|_| traces).chain(STOPS) {
        let argument = |index: u32| load(ARGUMENTS + 8 * index);
        let block = match when {
            When::Always => vec![stop],
            When::AnyBit(index, bits) => vec![argument(index), jump(BPF_JSET, bits as u32, 0, 1), stop, allow],
            When::NoBit(index, bits) => vec![argument(index), jump(BPF_JSET, bits as u32, 1, 0), stop, allow],
            When::BulkInput => {
                vec![argument(0), jump(BPF_JEQ, 0, 0, 3), argument(2), jump(BPF_JEQ, 1, 1, 0), stop, allow]
            }
            When::OneOf(index, values) => {
                let tests = values.iter().flat_map(|value| [jump(BPF_JEQ, *value as u32, 0, 1), stop]);
                [argument(index)].into_iter().chain(tests).chain([allow]).collect()
            }
        };
        program.push(jump(BPF_JEQ, number as u32, 0, block.len() as u8));
        program.extend(block);
    }
    program.push(allow);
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
