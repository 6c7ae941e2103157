//! The two sets of system calls that this processor has. The rest of the crate knows a call by its 64-bit number.

use libc::c_long;

#[derive(Clone, Copy, PartialEq)]
pub enum Abi {
    X86_64,
    I386,
}

/// How a call lays out the structures that it takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// As on x86-64.
    Wide,
    /// With a `long` and a `time_t` of 32 bits.
    Narrow,
    /// i386's `stat64`.
    Stat64,
}

const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;
const AUDIT_ARCH_I386: u32 = 0x4000_0003;
const CODE_SEGMENT_32_BIT: u64 = 0x23;

/// The i386 number, the x86-64 call that does the same, and the layout.
const I386_CALLS: [(c_long, c_long, Layout); 66] = {
    use Layout::{Narrow, Stat64, Wide};
    [
        (3, libc::SYS_read, Wide),
        (4, libc::SYS_write, Wide),
        (5, libc::SYS_open, Wide),
        (6, libc::SYS_close, Wide),
        (8, libc::SYS_creat, Wide),
        (13, libc::SYS_time, Narrow),
        (19, libc::SYS_lseek, Wide),
        (20, libc::SYS_getpid, Wide),
        (26, libc::SYS_ptrace, Wide),
        (45, libc::SYS_brk, Wide),
        (78, libc::SYS_gettimeofday, Narrow),
        (91, libc::SYS_munmap, Wide),
        (106, libc::SYS_stat, Narrow),
        (107, libc::SYS_lstat, Narrow),
        (108, libc::SYS_fstat, Narrow),
        (120, libc::SYS_clone, Wide),
        (122, libc::SYS_uname, Wide),
        (141, libc::SYS_getdents, Narrow),
        (142, libc::SYS_select, Narrow),
        (146, libc::SYS_writev, Narrow),
        (162, libc::SYS_nanosleep, Narrow),
        (168, libc::SYS_poll, Wide),
        (172, libc::SYS_prctl, Wide),
        (183, libc::SYS_getcwd, Wide),
        (187, libc::SYS_sendfile, Narrow),
        (192, libc::SYS_mmap, Wide),
        (195, libc::SYS_stat, Stat64),
        (196, libc::SYS_lstat, Stat64),
        (197, libc::SYS_fstat, Stat64),
        (199, libc::SYS_getuid, Wide),
        (201, libc::SYS_geteuid, Wide),
        (220, libc::SYS_getdents64, Wide),
        (239, libc::SYS_sendfile, Wide),
        (240, libc::SYS_futex, Narrow),
        (242, libc::SYS_sched_getaffinity, Wide),
        (243, libc::SYS_arch_prctl, Narrow),
        (256, libc::SYS_epoll_wait, Wide),
        (260, libc::SYS_timer_settime, Narrow),
        (265, libc::SYS_clock_gettime, Narrow),
        (267, libc::SYS_clock_nanosleep, Narrow),
        (295, libc::SYS_openat, Wide),
        (300, libc::SYS_newfstatat, Stat64),
        (308, libc::SYS_pselect6, Narrow),
        (309, libc::SYS_ppoll, Narrow),
        (313, libc::SYS_splice, Wide),
        (319, libc::SYS_epoll_pwait, Wide),
        (325, libc::SYS_timerfd_settime, Narrow),
        (330, libc::SYS_dup3, Wide),
        (354, libc::SYS_seccomp, Narrow),
        (355, libc::SYS_getrandom, Wide),
        (359, libc::SYS_socket, Wide),
        (361, libc::SYS_bind, Wide),
        (362, libc::SYS_connect, Wide),
        (363, libc::SYS_listen, Wide),
        (366, libc::SYS_setsockopt, Wide),
        (377, libc::SYS_copy_file_range, Wide),
        (383, libc::SYS_statx, Wide),
        (403, libc::SYS_clock_gettime, Wide),
        (407, libc::SYS_clock_nanosleep, Wide),
        (409, libc::SYS_timer_settime, Wide),
        (411, libc::SYS_timerfd_settime, Wide),
        (413, libc::SYS_pselect6, Wide),
        (414, libc::SYS_ppoll, Wide),
        (422, libc::SYS_futex, Wide),
        (425, libc::SYS_io_uring_setup, Wide),
        (437, libc::SYS_openat2, Wide),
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

    /// This ABI's numbers for an x86-64 call.
    pub fn numbers(self, call: c_long) -> Vec<c_long> {
        match self {
            Self::X86_64 => vec![call],
            Self::I386 => I386_CALLS.iter().filter(|(_, same, _)| *same == call).map(|(number, ..)| *number).collect(),
        }
    }

    /// The x86-64 call for one of this ABI's numbers, or -1.
    pub fn call(self, number: c_long) -> (c_long, Layout) {
        match self {
            Self::X86_64 => (number, Layout::Wide),
            Self::I386 => {
                let known = I386_CALLS.iter().find(|(known, ..)| *known == number);
                known.map_or((-1, Layout::Wide), |(_, call, layout)| (*call, *layout))
            }
        }
    }
}

impl Layout {
    pub fn word_bytes(self) -> usize {
        if self == Self::Wide { 8 } else { 4 }
    }

    pub fn encode(self, words: &[i64]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes().into_iter().take(self.word_bytes())).collect()
    }

    /// Narrow words are read as unsigned.
    pub fn decode(self, bytes: &[u8]) -> Vec<i64> {
        match self {
            Self::Wide => bytes.as_chunks().0.iter().map(|word| i64::from_le_bytes(*word)).collect(),
            _ => bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word).into()).collect(),
        }
    }
}
