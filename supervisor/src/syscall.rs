//! System calls and their structures, named alike on every processor.

/// The calls that we stop, or that we have a thread make.
#[derive(Clone, Copy, PartialEq)]
pub enum Syscall {
    ArchPrctl,
    Bind,
    Brk,
    ClockGettime,
    ClockNanosleep,
    Clone,
    Close,
    Connect,
    CopyFileRange,
    Creat,
    Dup3,
    EpollPwait,
    EpollWait,
    Fstat,
    Futex,
    Getcwd,
    Getdents,
    Getdents64,
    Geteuid,
    Getpid,
    Getrandom,
    Gettimeofday,
    Getuid,
    IoUringSetup,
    Listen,
    Lseek,
    Lstat,
    Mkdir,
    Mkdirat,
    Mmap,
    Munmap,
    Nanosleep,
    Newfstatat,
    Open,
    Openat,
    Openat2,
    Poll,
    Ppoll,
    Prctl,
    Pselect6,
    Ptrace,
    Read,
    SchedGetaffinity,
    Seccomp,
    Select,
    Sendfile,
    Setsockopt,
    Socket,
    Splice,
    Stat,
    Statx,
    Symlink,
    Symlinkat,
    Time,
    TimerSettime,
    TimerfdSettime,
    Uname,
    Write,
    Writev,
    /// One that a filter of the build's own has stopped.
    Other,
}

/// How a call lays out the structures that it takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// With a `long` of 64 bits.
    Wide,
    /// With a `long` and a `time_t` of 32 bits.
    Narrow,
    /// i386's `stat64`.
    Stat64,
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
