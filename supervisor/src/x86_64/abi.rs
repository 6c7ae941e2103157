//! The two sets of system calls that this processor has, and their numbers.

use libc::{c_long, pid_t};

use crate::call::{Call, Memory};
use crate::syscall::{Layout, Syscall};

#[derive(Clone, Copy, PartialEq)]
pub enum Abi {
    X86_64,
    I386,
}

const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;
const AUDIT_ARCH_I386: u32 = 0x4000_0003;
const CODE_SEGMENT_32_BIT: u64 = 0x23;

const X86_64_CALLS: &[(c_long, Syscall)] = &[
    (libc::SYS_arch_prctl, Syscall::ArchPrctl),
    (libc::SYS_bind, Syscall::Bind),
    (libc::SYS_brk, Syscall::Brk),
    (libc::SYS_clock_gettime, Syscall::ClockGettime),
    (libc::SYS_clock_nanosleep, Syscall::ClockNanosleep),
    (libc::SYS_clone, Syscall::Clone),
    (libc::SYS_close, Syscall::Close),
    (libc::SYS_connect, Syscall::Connect),
    (libc::SYS_copy_file_range, Syscall::CopyFileRange),
    (libc::SYS_creat, Syscall::Creat),
    (libc::SYS_dup3, Syscall::Dup3),
    (libc::SYS_epoll_pwait, Syscall::EpollPwait),
    (libc::SYS_epoll_wait, Syscall::EpollWait),
    (libc::SYS_fstat, Syscall::Fstat),
    (libc::SYS_futex, Syscall::Futex),
    (libc::SYS_getcwd, Syscall::Getcwd),
    (libc::SYS_getdents, Syscall::Getdents),
    (libc::SYS_getdents64, Syscall::Getdents64),
    (libc::SYS_geteuid, Syscall::Geteuid),
    (libc::SYS_getpid, Syscall::Getpid),
    (libc::SYS_getrandom, Syscall::Getrandom),
    (libc::SYS_gettimeofday, Syscall::Gettimeofday),
    (libc::SYS_getuid, Syscall::Getuid),
    (libc::SYS_io_uring_setup, Syscall::IoUringSetup),
    (libc::SYS_listen, Syscall::Listen),
    (libc::SYS_lseek, Syscall::Lseek),
    (libc::SYS_lstat, Syscall::Lstat),
    (libc::SYS_mkdir, Syscall::Mkdir),
    (libc::SYS_mkdirat, Syscall::Mkdirat),
    (libc::SYS_mmap, Syscall::Mmap),
    (libc::SYS_munmap, Syscall::Munmap),
    (libc::SYS_nanosleep, Syscall::Nanosleep),
    (libc::SYS_newfstatat, Syscall::Newfstatat),
    (libc::SYS_open, Syscall::Open),
    (libc::SYS_openat, Syscall::Openat),
    (libc::SYS_openat2, Syscall::Openat2),
    (libc::SYS_poll, Syscall::Poll),
    (libc::SYS_ppoll, Syscall::Ppoll),
    (libc::SYS_prctl, Syscall::Prctl),
    (libc::SYS_pselect6, Syscall::Pselect6),
    (libc::SYS_ptrace, Syscall::Ptrace),
    (libc::SYS_read, Syscall::Read),
    (libc::SYS_sched_getaffinity, Syscall::SchedGetaffinity),
    (libc::SYS_seccomp, Syscall::Seccomp),
    (libc::SYS_select, Syscall::Select),
    (libc::SYS_sendfile, Syscall::Sendfile),
    (libc::SYS_setsockopt, Syscall::Setsockopt),
    (libc::SYS_socket, Syscall::Socket),
    (libc::SYS_splice, Syscall::Splice),
    (libc::SYS_stat, Syscall::Stat),
    (libc::SYS_statx, Syscall::Statx),
    (libc::SYS_symlink, Syscall::Symlink),
    (libc::SYS_symlinkat, Syscall::Symlinkat),
    (libc::SYS_time, Syscall::Time),
    (libc::SYS_timer_settime, Syscall::TimerSettime),
    (libc::SYS_timerfd_settime, Syscall::TimerfdSettime),
    (libc::SYS_uname, Syscall::Uname),
    (libc::SYS_write, Syscall::Write),
    (libc::SYS_writev, Syscall::Writev),
];

const I386_CALLS: [(c_long, Syscall, Layout); 70] = {
    use Layout::{Narrow, Stat64, Wide};
    [
        (3, Syscall::Read, Wide),
        (4, Syscall::Write, Wide),
        (5, Syscall::Open, Wide),
        (6, Syscall::Close, Wide),
        (8, Syscall::Creat, Wide),
        (13, Syscall::Time, Narrow),
        (19, Syscall::Lseek, Wide),
        (20, Syscall::Getpid, Wide),
        (26, Syscall::Ptrace, Wide),
        (39, Syscall::Mkdir, Wide),
        (45, Syscall::Brk, Wide),
        (78, Syscall::Gettimeofday, Narrow),
        (83, Syscall::Symlink, Wide),
        (91, Syscall::Munmap, Wide),
        (106, Syscall::Stat, Narrow),
        (107, Syscall::Lstat, Narrow),
        (108, Syscall::Fstat, Narrow),
        (120, Syscall::Clone, Wide),
        (122, Syscall::Uname, Wide),
        (141, Syscall::Getdents, Narrow),
        (142, Syscall::Select, Narrow),
        (146, Syscall::Writev, Narrow),
        (162, Syscall::Nanosleep, Narrow),
        (168, Syscall::Poll, Wide),
        (172, Syscall::Prctl, Wide),
        (183, Syscall::Getcwd, Wide),
        (187, Syscall::Sendfile, Narrow),
        (192, Syscall::Mmap, Wide),
        (195, Syscall::Stat, Stat64),
        (196, Syscall::Lstat, Stat64),
        (197, Syscall::Fstat, Stat64),
        (199, Syscall::Getuid, Wide),
        (201, Syscall::Geteuid, Wide),
        (220, Syscall::Getdents64, Wide),
        (239, Syscall::Sendfile, Wide),
        (240, Syscall::Futex, Narrow),
        (242, Syscall::SchedGetaffinity, Wide),
        (243, Syscall::ArchPrctl, Narrow),
        (256, Syscall::EpollWait, Wide),
        (260, Syscall::TimerSettime, Narrow),
        (265, Syscall::ClockGettime, Narrow),
        (267, Syscall::ClockNanosleep, Narrow),
        (295, Syscall::Openat, Wide),
        (296, Syscall::Mkdirat, Wide),
        (300, Syscall::Newfstatat, Stat64),
        (304, Syscall::Symlinkat, Wide),
        (308, Syscall::Pselect6, Narrow),
        (309, Syscall::Ppoll, Narrow),
        (313, Syscall::Splice, Wide),
        (319, Syscall::EpollPwait, Wide),
        (325, Syscall::TimerfdSettime, Narrow),
        (330, Syscall::Dup3, Wide),
        (354, Syscall::Seccomp, Narrow),
        (355, Syscall::Getrandom, Wide),
        (359, Syscall::Socket, Wide),
        (361, Syscall::Bind, Wide),
        (362, Syscall::Connect, Wide),
        (363, Syscall::Listen, Wide),
        (366, Syscall::Setsockopt, Wide),
        (377, Syscall::CopyFileRange, Wide),
        (383, Syscall::Statx, Wide),
        (403, Syscall::ClockGettime, Wide),
        (407, Syscall::ClockNanosleep, Wide),
        (409, Syscall::TimerSettime, Wide),
        (411, Syscall::TimerfdSettime, Wide),
        (413, Syscall::Pselect6, Wide),
        (414, Syscall::Ppoll, Wide),
        (422, Syscall::Futex, Wide),
        (425, Syscall::IoUringSetup, Wide),
        (437, Syscall::Openat2, Wide),
    ]
};

impl Abi {
    pub const ALL: [Self; 2] = [Self::X86_64, Self::I386];

    /// The ABI of the code that a stopped thread is running.
    pub fn of_code(registers: &libc::user_regs_struct) -> Self {
        if registers.cs == CODE_SEGMENT_32_BIT { Self::I386 } else { Self::X86_64 }
    }

    pub fn of_audit_code(code: u32) -> Self {
        if code == AUDIT_ARCH_I386 { Self::I386 } else { Self::X86_64 }
    }

    /// As seccomp names it.
    pub fn audit_code(self) -> u32 {
        match self {
            Self::X86_64 => AUDIT_ARCH_X86_64,
            Self::I386 => AUDIT_ARCH_I386,
        }
    }

    pub fn pointer_layout(self) -> Layout {
        match self {
            Self::X86_64 => Layout::Wide,
            Self::I386 => Layout::Narrow,
        }
    }

    pub fn system_call_instruction(self) -> [u8; 2] {
        match self {
            Self::X86_64 => [0x0f, 0x05],
            Self::I386 => [0xcd, 0x80],
        }
    }

    pub fn numbers(self, syscall: Syscall) -> Vec<c_long> {
        match self {
            Self::X86_64 => X86_64_CALLS.iter().filter(|row| row.1 == syscall).map(|row| row.0).collect(),
            Self::I386 => I386_CALLS.iter().filter(|row| row.1 == syscall).map(|row| row.0).collect(),
        }
    }

    pub fn decode(self, thread: pid_t, number: c_long, arguments: [u64; 6]) -> Call {
        let known = match self {
            Self::X86_64 => X86_64_CALLS.iter().find(|row| row.0 == number).map(|row| (row.1, Layout::Wide)),
            Self::I386 => I386_CALLS.iter().find(|row| row.0 == number).map(|row| (row.1, row.2)),
        };
        let (syscall, layout) = known.unwrap_or((Syscall::Other, Layout::Wide));
        let mask = if self == Self::I386 { u32::MAX.into() } else { u64::MAX };
        Call { memory: Memory(thread), syscall, layout, arguments: arguments.map(|argument| argument & mask) }
    }
}
