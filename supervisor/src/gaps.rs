//! Records where we failed, so that the report does not claim a test that never happened.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use libc::pid_t;
use samebits_model::coverage::{Coverage, Gap};
use samebits_model::factor::Factor;

use crate::program;
use crate::syscall::Syscall;

#[derive(Clone, Default)]
pub struct SharedCoverage {
    coverage: Arc<Mutex<Coverage>>,
    is_trace_partial: Arc<AtomicBool>,
}

impl SharedCoverage {
    pub fn lock(&self) -> MutexGuard<'_, Coverage> {
        self.coverage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `call` is `None` for an error that may bear on any later call of the thread.
    pub fn note_error(&self, thread: pid_t, call: Option<Syscall>, error: &io::Error) {
        if is_the_programs_own(error) {
            return;
        }
        let Some(program) = program::name_of_living(thread) else { return };
        let factors: &[Factor] = match call {
            None | Some(Syscall::Ptrace | Syscall::Clone) => &Factor::supervised(),
            Some(Syscall::Getrandom | Syscall::Open | Syscall::Openat | Syscall::Openat2) => &[Factor::Random],
            Some(Syscall::Getdents | Syscall::Getdents64) => &[Factor::FileOrder],
            Some(Syscall::Uname) => &[Factor::Kernel],
            Some(_) => &[Factor::Time],
        };
        for factor in factors {
            self.lock().add(Gap::Unsupervised { factor: *factor, program: program.clone(), error: error.to_string() });
        }
    }

    pub fn note_trace_error(&self, error: &io::Error) {
        if !is_the_programs_own(error) {
            self.lose_trace();
        }
    }

    /// The trace can then no longer show that no step asked some question.
    pub fn lose_trace(&self) {
        self.is_trace_partial.store(true, Ordering::Relaxed);
    }

    pub fn is_trace_partial(&self) -> bool {
        self.is_trace_partial.load(Ordering::Relaxed)
    }
}

/// The thread was killed, or passed a bad pointer or descriptor. The kernel refuses such a call too.
fn is_the_programs_own(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ESRCH | libc::EFAULT | libc::ENOENT | libc::ENOTDIR | libc::EBADF))
}
