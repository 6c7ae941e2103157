//! What happens at the start, and for some at the end, of each call that the filter stops.

use std::io;

use libc::pid_t;

use super::clock::{self, StatLayout};
use super::random::Device;
use super::tracee::Call;
use super::{Supervisor, sys};

/// The length of each field of `utsname`.
const NAME_BYTES: usize = 65;

/// What is left to do once the kernel has made the call.
pub enum Unfinished {
    Stat {
        address: u64,
        layout: &'static StatLayout,
    },
    Uname,
    Restore,
    /// The call was replaced, and this is to be its result.
    Answer(i64),
    Open(Device),
}

impl Supervisor<'_> {
    /// Returns whether we must see the call's end.
    pub(super) fn begin_call(&mut self, id: pid_t) -> io::Result<bool> {
        let (call, clock, order) = (Call::of(id)?, self.clock, self.settings.order);
        let thread = self.threads.get_mut(&id).ok_or(io::ErrorKind::NotFound)?;
        if let Some((tracer, process)) = self.tracer.as_mut().zip(thread.process) {
            thread.pending = tracer.begin_call(process, &call).ok().flatten();
        }
        let now = || clock.now(thread.compares_mtimes);
        let stat = |index, layout| Some(Unfinished::Stat { address: call.argument(index), layout });
        let unfinished = match call.number() {
            libc::SYS_stat | libc::SYS_lstat | libc::SYS_fstat => stat(1, &clock::STAT),
            libc::SYS_newfstatat => stat(2, &clock::STAT),
            libc::SYS_statx => {
                // Every time is shown as the mtime, which the kernel leaves out unless it is asked for.
                let [folder, path, flags, wanted] = std::array::from_fn(|index| call.argument(index));
                call.replace(libc::SYS_statx, [folder, path, flags, wanted | u64::from(libc::STATX_MTIME)])?;
                Some(Unfinished::Stat { address: call.registers.r8, layout: &clock::STATX })
            }
            libc::SYS_clock_gettime | libc::SYS_gettimeofday | libc::SYS_time => {
                clock::tell(&call, now()).map(|()| None)?
            }
            libc::SYS_futex => clock::move_deadline(&call, 3, 0, now())?,
            libc::SYS_clock_nanosleep => clock::move_deadline(&call, 2, 0, now())?,
            libc::SYS_timer_settime | libc::SYS_timerfd_settime => clock::move_deadline(&call, 2, 2, now())?,
            libc::SYS_getrandom => thread.random.serve(&call).map(|()| None)?,
            libc::SYS_open => Device::open(&call, 0, &mut thread.random)?.map(Unfinished::Open),
            libc::SYS_openat => Device::open(&call, 1, &mut thread.random)?.map(Unfinished::Open),
            libc::SYS_getdents64 => self.listings.serve(&call, order)?.map(Unfinished::Answer),
            libc::SYS_uname => Some(Unfinished::Uname),
            libc::SYS_ptrace => return Err(io::ErrorKind::Unsupported.into()),
            _ => None,
        };
        thread.unfinished = unfinished.map(|unfinished| (call, unfinished));
        Ok(thread.unfinished.is_some() || thread.pending.is_some())
    }

    pub(super) fn end_call(&mut self, id: pid_t) -> io::Result<()> {
        let thread = self.threads.get_mut(&id).ok_or(io::ErrorKind::NotFound)?;
        let result = sys::registers(id)?.rax as i64;
        if let (Some(tracer), Some(process), Some(pending)) = (&mut self.tracer, thread.process, thread.pending.take())
        {
            let _ = tracer.end_call(process, id, pending, result);
        }
        let (Some((call, unfinished)), compares_mtimes) = (thread.unfinished.take(), thread.compares_mtimes) else {
            return Ok(());
        };
        if call.number() == libc::SYS_statx {
            call.restore(result)?;
        }
        match unfinished {
            Unfinished::Stat { .. } | Unfinished::Uname if result != 0 => Ok(()),
            Unfinished::Stat { address, layout } => {
                self.clock.amend_stat(call.memory, address, layout, compares_mtimes)
            }
            Unfinished::Uname => {
                let mut fields = [[0; NAME_BYTES]; 2];
                for (field, text) in
                    fields.iter_mut().zip([&self.settings.kernel_release, &self.settings.kernel_version])
                {
                    field.iter_mut().zip(text.bytes().take(NAME_BYTES - 1)).for_each(|(slot, byte)| *slot = byte);
                }
                call.memory.write(call.argument(0) + 2 * NAME_BYTES as u64, fields.as_flattened())
            }
            Unfinished::Restore => call.restore(result),
            Unfinished::Answer(answer) => call.restore(if result < 0 { result } else { answer }),
            Unfinished::Open(device) => call.restore(result).and(device.keep_filled()),
        }
    }
}
