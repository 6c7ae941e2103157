//! Answers the calls of a thread that has another tracer, and those of its descendants, by seccomp notification.
//!
//! A notification cannot amend a call's result, so we make each such call ourselves. These threads are not traced, and
//! their `/dev/urandom` is the real one, which we record as a gap. We cannot tell when they wait for the clock, so it runs from their first read.
//! Their monotonic clock, inode numbers, affinity and scheduling are the kernel's.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use nix::unistd::{Whence, lseek};
use rustix::time::{Itimerspec, TimerfdTimerFlags, Timespec, timerfd_settime};
use samebits_model::coverage::Gap;

use super::abi::Abi;
use super::vdso::{self, Vdso};
use super::{random_device, sys};
use crate::Settings;
use crate::call::Call;
use crate::call::copy_descriptor;
use crate::clock::{self, Deadline, Reading};
use crate::gaps::SharedCoverage;
use crate::listing::Listings;
use crate::mtimes::{self, Mtimes, Stat};
use crate::open::Open;
use crate::random::Stream;
use crate::sockets::Sockets;
use crate::syscall::Syscall;
use crate::{heap, kernel, monotonic, program};

/// A wait on a futex ends early this often, which its caller must allow for anyway.
const WAIT_STEP: Duration = Duration::from_millis(1);

struct Server {
    settings: Settings,
    mtimes: Mtimes,
    random: Stream,
    listings: Listings,
    sockets: Sockets,
    first_read: Option<i128>,
    coverage: SharedCoverage,
}

pub fn serve(
    listener: OwnedFd,
    settings: Settings,
    mtimes: Mtimes,
    random: Stream,
    sockets: Sockets,
    coverage: SharedCoverage,
) -> io::Result<()> {
    coverage.lose_trace();
    let mut server =
        Server { settings, mtimes, random, listings: Listings::default(), sockets, first_read: None, coverage };
    let listener = Arc::new(listener);
    let serve = move || {
        while let Ok(Some(notice)) = sys::receive_notification(listener.as_fd()) {
            let abi = Abi::of_audit_code(notice.data.arch);
            let call = abi.decode(notice.pid as i32, notice.data.nr.into(), notice.data.args);
            if let Some(sleep) = server.sleep_until_deadline(&call) {
                // Other threads must have their answers meanwhile.
                let listener = listener.clone();
                thread::spawn(move || {
                    thread::sleep(sleep);
                    sys::answer_notification(listener.as_fd(), notice.id, Some(0))
                });
                continue;
            }
            let answer = server.answer(&call, abi).unwrap_or_else(|error| {
                server.coverage.note_error(call.thread(), Some(call.syscall), &error);
                None
            });
            // This fails only if a signal has interrupted the call.
            let _ = sys::answer_notification(listener.as_fd(), notice.id, answer);
        }
    };
    thread::Builder::new().spawn(serve).map(drop)
}

impl Server {
    /// `None` leaves the call to the kernel.
    fn answer(&mut self, call: &Call, abi: Abi) -> io::Result<Option<i64>> {
        if !self.settings.holds || monotonic::is_read(call) {
            return Ok(None);
        }
        if heap::asks_for_seed(call) {
            return self.settings.seeds.heap.map(|seed| heap::tell_seed(call, seed)).transpose();
        }
        if let Some(stat) = Stat::of(call) {
            return self.stat(call, abi, &stat);
        }
        let open = Open::of(call)?;
        if open.as_ref().is_some_and(|open| heap::is_preload_file(&open.path)) && abi == Abi::I386 {
            return Ok(Some((-libc::ENOENT).into()));
        }
        if open.is_some_and(|open| random_device::is_at(&call.path_from(libc::AT_FDCWD, &open.path))) {
            return Err(io::Error::other("it opens /dev/urandom under a debugger"));
        }
        if let Some(deadline) = Deadline::of(call)? {
            return self.wait(call, &deadline);
        }
        Ok(Some(match call.syscall {
            Syscall::ClockGettime | Syscall::Gettimeofday | Syscall::Time => clock::tell(call, self.now(call))?,
            Syscall::Getrandom => self.random.serve(call)?,
            Syscall::Uname => {
                call.memory.write(call.arguments[0], &sys::uname()?)?;
                kernel::amend_uname(call, &self.settings).map(|()| 0)?
            }
            Syscall::Getdents | Syscall::Getdents64 => {
                let folder = copy_descriptor(call.thread(), call.arguments[0] as i32)?;
                let served = self.listings.serve(call, self.settings.order, None)?;
                if let Some(position) = served.position {
                    lseek(&folder, position as i64, Whence::SeekSet)?;
                }
                served.result
            }
            Syscall::Bind | Syscall::Listen => return self.sockets.note_server(call).map(|()| None),
            Syscall::Connect => return self.connect(call).map(|()| None),
            Syscall::Brk | Syscall::ArchPrctl => return replace_vdso(call, abi).map(|()| None),
            _ => return Ok(None),
        }))
    }

    fn now(&mut self, call: &Call) -> i128 {
        let reading = self.mtimes.clock(self.compares_mtimes(call));
        if matches!(reading, Reading::Frozen(_)) {
            self.coverage.lock().clock_ran = true;
        }
        reading.running_since(*self.first_read.get_or_insert_with(clock::monotonic_now)).now()
    }

    fn stat(&mut self, call: &Call, abi: Abi, stat: &Stat) -> io::Result<Option<i64>> {
        let path = stat.read_path(call)?;
        let is_of_descriptor = path.as_os_str().is_empty();
        // `/proc/self` would be ours.
        let means_something_else = path.starts_with("/proc") || path.starts_with("/dev");
        if means_something_else || (is_of_descriptor && stat.flags & libc::AT_EMPTY_PATH == 0) {
            return Ok(None);
        }
        if abi == Abi::I386 && call.syscall != Syscall::Statx {
            return Err(is_32_bit());
        }
        let flags = if is_of_descriptor { 0 } else { stat.flags };
        let wanted = (call.syscall == Syscall::Statx).then_some(call.arguments[3] as u32 | libc::STATX_MTIME);
        // The kernel gives the program the same error.
        let Ok(answer) = sys::stat(&call.path_from(stat.folder, &path), flags, wanted) else { return Ok(None) };
        call.memory.write(stat.answer, &answer)?;
        self.mtimes.amend(call, stat, self.compares_mtimes(call), false).map(|()| Some(0))
    }

    fn sleep_until_deadline(&mut self, call: &Call) -> Option<Duration> {
        if !self.settings.holds || call.syscall != Syscall::ClockNanosleep {
            return None;
        }
        let deadline = Deadline::of(call).ok()??;
        Some(self.time_until(call, &deadline))
    }

    fn wait(&mut self, call: &Call, deadline: &Deadline) -> io::Result<Option<i64>> {
        let left = self.time_until(call, deadline);
        match call.syscall {
            Syscall::Futex if left.is_zero() => Ok(Some((-libc::ETIMEDOUT).into())),
            Syscall::Futex => {
                thread::sleep(WAIT_STEP);
                Ok(Some(0))
            }
            Syscall::TimerfdSettime => set_timer(call, left).map(|()| Some(0)),
            _ => Err(io::Error::other("it sets a POSIX timer under a debugger")),
        }
    }

    fn time_until(&mut self, call: &Call, deadline: &Deadline) -> Duration {
        Duration::from_nanos((deadline.time - self.now(call)).clamp(0, i64::MAX.into()) as u64)
    }

    /// We never learn whether it succeeds, so an attempt counts.
    fn connect(&self, call: &Call) -> io::Result<()> {
        let program = program::name_of_living(call.thread()).unwrap_or_default();
        if let Some(address) = self.sockets.outside_peer(call)?.and_then(|peer| peer.as_daemon(call, &program, false)) {
            self.coverage.lock().add(Gap::Daemon { program, address });
        }
        Ok(())
    }

    fn compares_mtimes(&self, call: &Call) -> bool {
        mtimes::is_comparer(&program::executable(call.thread()), &self.settings)
    }
}

/// Makes a `timerfd_settime` for the thread, with its deadline as a delay.
fn set_timer(call: &Call, delay: Duration) -> io::Result<()> {
    let timer = copy_descriptor(call.thread(), call.arguments[0] as i32)?;
    let [tv_sec, tv_nsec] = call.memory.words(call.arguments[2], call.layout)?;
    // A delay of zero would disarm it.
    let it_value = Timespec { tv_sec: delay.as_secs() as i64, tv_nsec: delay.subsec_nanos().max(1).into() };
    let old = timerfd_settime(
        timer,
        TimerfdTimerFlags::empty(),
        &Itimerspec { it_interval: Timespec { tv_sec, tv_nsec }, it_value },
    )?;
    let words = [old.it_interval.tv_sec, old.it_interval.tv_nsec, old.it_value.tv_sec, old.it_value.tv_nsec];
    match call.arguments[3] {
        0 => Ok(()),
        address => call.memory.write(address, &call.layout.encode(&words)),
    }
}

/// We see no exec here, so this is done at a call that comes early in every program.
fn replace_vdso(call: &Call, abi: Abi) -> io::Result<()> {
    if abi == Abi::I386 {
        return Err(is_32_bit());
    }
    match vdso::auxiliary_value(call.thread(), abi.pointer_layout(), libc::AT_SYSINFO_EHDR)? {
        Some(address) => Vdso(address).install(call.thread()),
        None => Ok(()),
    }
}

fn is_32_bit() -> io::Error {
    io::Error::other("it is a 32-bit program under a debugger")
}
