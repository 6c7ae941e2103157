//! The calls that open a file by name.

use std::io;
use std::path::PathBuf;

use crate::call::Call;
use crate::syscall::Layout;
use crate::syscall::Syscall;

#[derive(Clone)]
pub struct Open {
    pub path: PathBuf,
    /// Which argument that is.
    pub path_index: usize,
    pub flags: i32,
}

impl Open {
    /// `None` for any other call.
    pub fn of(call: &Call) -> io::Result<Option<Self>> {
        let [_, second, third, ..] = call.arguments;
        let (path_index, flags) = match call.syscall {
            Syscall::Open => (0, second as i32),
            Syscall::Creat => (0, libc::O_WRONLY),
            Syscall::Openat => (1, third as i32),
            Syscall::Openat2 => (1, call.memory.words::<1>(third, Layout::Wide)?[0] as i32),
            _ => return Ok(None),
        };
        Ok(Some(Self { path: call.memory.path(call.arguments[path_index])?, path_index, flags }))
    }

    /// The descriptor from which a relative path starts.
    pub fn folder(&self, call: &Call) -> i32 {
        if self.path_index == 0 { libc::AT_FDCWD } else { call.arguments[0] as i32 }
    }
}
