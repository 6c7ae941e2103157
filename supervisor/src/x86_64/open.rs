//! The calls that open a file by name.

use std::io;
use std::path::PathBuf;

use super::abi::Layout;
use super::tracee::Call;

pub struct Open {
    pub path: PathBuf,
    pub flags: i32,
}

impl Open {
    /// `None` for any other call.
    pub fn of(call: &Call) -> io::Result<Option<Self>> {
        let [first, second, third, ..] = call.arguments;
        let (path, flags) = match call.number {
            libc::SYS_open => (first, second as i32),
            libc::SYS_creat => (first, libc::O_WRONLY),
            libc::SYS_openat => (second, third as i32),
            libc::SYS_openat2 => (second, call.memory.words::<1>(third, Layout::Wide)?[0] as i32),
            _ => return Ok(None),
        };
        Ok(Some(Self { path: call.memory.path(path)?, flags }))
    }
}
