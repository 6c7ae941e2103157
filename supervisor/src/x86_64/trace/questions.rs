//! Tells what a process wants to know from the call that it makes, or the file that it opens.

use samebits_model::step::Question;
use samebits_model::trace::Process;

use crate::x86_64::tracee::Call;

const FILES: [(&str, Question); 13] = [
    ("/etc/localtime", Question::Timezone),
    ("/etc/timezone", Question::Timezone),
    ("/usr/share/zoneinfo/", Question::Timezone),
    ("/usr/lib/locale/", Question::Locale),
    ("/etc/passwd", Question::User),
    ("/etc/group", Question::User),
    ("/etc/hostname", Question::Uname),
    ("/proc/version", Question::Uname),
    ("/proc/sys/kernel/", Question::Uname),
    ("/proc/cpuinfo", Question::Processors),
    ("/sys/devices/system/cpu", Question::Processors),
    ("/dev/urandom", Question::Randomness),
    ("/dev/random", Question::Randomness),
];

pub fn of_call(call: &Call) -> Option<Question> {
    Some(match call.number {
        libc::SYS_clock_gettime | libc::SYS_gettimeofday | libc::SYS_time => Question::Clock,
        // glibc's allocator asks for just this in every program.
        libc::SYS_getrandom if (call.arguments[1], call.arguments[2]) == (8, libc::GRND_NONBLOCK.into()) => {
            return None;
        }
        libc::SYS_getrandom => Question::Randomness,
        libc::SYS_getdents | libc::SYS_getdents64 => Question::Listing,
        libc::SYS_uname => Question::Uname,
        libc::SYS_getcwd => Question::WorkingFolder,
        libc::SYS_getpid => Question::ProcessId,
        libc::SYS_getuid | libc::SYS_geteuid => Question::User,
        libc::SYS_sched_getaffinity => Question::Processors,
        libc::SYS_stat | libc::SYS_lstat | libc::SYS_fstat | libc::SYS_newfstatat | libc::SYS_statx => {
            Question::FileStatus
        }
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
