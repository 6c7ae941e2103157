//! Tells what a process wants to know from the call that it makes, or the file that it opens.

use samebits_model::step::Question;
use samebits_model::trace::Process;

use crate::call::Call;
use crate::syscall::Syscall;
use crate::{heap, monotonic};

const FILES: [(&str, Question); 14] = [
    ("/etc/localtime", Question::Timezone),
    ("/etc/timezone", Question::Timezone),
    ("/usr/share/zoneinfo/", Question::Timezone),
    ("/usr/lib/locale/", Question::Locale),
    ("/etc/passwd", Question::User),
    ("/etc/group", Question::User),
    ("/etc/hostname", Question::Uname),
    ("/proc/version", Question::Uname),
    ("/proc/sys/kernel/random/", Question::Randomness),
    ("/proc/sys/kernel/", Question::Uname),
    ("/proc/cpuinfo", Question::Processors),
    ("/sys/devices/system/cpu", Question::Processors),
    ("/dev/urandom", Question::Randomness),
    ("/dev/random", Question::Randomness),
];

pub fn of_call(call: &Call) -> Option<Question> {
    Some(match call.syscall {
        _ if monotonic::is_read(call) || heap::asks_for_seed(call) => return None,
        Syscall::ClockGettime | Syscall::Gettimeofday | Syscall::Time => Question::Clock,
        // glibc's allocator asks for just this in every program.
        Syscall::Getrandom if (call.arguments[1], call.arguments[2]) == (8, libc::GRND_NONBLOCK.into()) => {
            return None;
        }
        Syscall::Getrandom => Question::Randomness,
        Syscall::Getdents | Syscall::Getdents64 => Question::Listing,
        Syscall::Uname => Question::Uname,
        Syscall::Getcwd => Question::WorkingFolder,
        Syscall::Getpid => Question::ProcessId,
        Syscall::Getuid | Syscall::Geteuid => Question::User,
        Syscall::SchedGetaffinity => Question::Processors,
        Syscall::Stat | Syscall::Lstat | Syscall::Fstat | Syscall::Newfstatat | Syscall::Statx => Question::FileStatus,
        _ => return None,
    })
}

pub fn of_path(path: &[u8]) -> Option<Question> {
    FILES.iter().find(|(start, _)| path.starts_with(start.as_bytes())).map(|(_, question)| *question)
}

pub fn is_about_a_repository(process: &Process) -> bool {
    let enquiries =
        ["branch", "describe", "log", "ls-files", "rev-list", "rev-parse", "show", "status", "symbolic-ref", "tag"];
    process.program() == "git" && process.argv.iter().any(|word| enquiries.contains(&word.as_str()))
}
