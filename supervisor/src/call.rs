//! A system call that a thread is about to make, and that thread's memory and descriptors.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use libc::{c_int, pid_t};
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;
use rustix::process::{PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::syscall::{Layout, Syscall};

/// Nearly every path is shorter, and reading less is quicker.
const SHORT_PATH_BYTES: usize = 256;

#[derive(Clone, Copy)]
pub struct Memory(pub pid_t);

#[derive(Clone, Copy)]
pub struct Call {
    pub memory: Memory,
    pub syscall: Syscall,
    pub layout: Layout,
    pub arguments: [u64; 6],
}

impl Memory {
    /// Fewer bytes if the memory ends first.
    pub fn read_some(self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let remote = [RemoteIoVec { base: address as usize, len: length }];
        let count = process_vm_readv(Pid::from_raw(self.0), &mut [IoSliceMut::new(&mut bytes)], &remote)?;
        bytes.truncate(count);
        Ok(bytes)
    }

    pub fn read(self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let bytes = self.read_some(address, length)?;
        if bytes.len() == length { Ok(bytes) } else { Err(bad_address()) }
    }

    pub fn words<const N: usize>(self, address: u64, layout: Layout) -> io::Result<[i64; N]> {
        layout.decode(&self.read(address, layout.word_bytes() * N)?).try_into().map_err(|_| bad_address())
    }

    pub fn path(self, address: u64) -> io::Result<PathBuf> {
        for length in [SHORT_PATH_BYTES, libc::PATH_MAX as usize] {
            let bytes = self.read_some(address, length)?;
            if let Some(end) = bytes.iter().position(|byte| *byte == 0) {
                return Ok(OsStr::from_bytes(&bytes[..end]).into());
            }
        }
        Err(bad_address())
    }

    pub fn write(self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let remote = [RemoteIoVec { base: address as usize, len: bytes.len() }];
        let count = process_vm_writev(Pid::from_raw(self.0), &[IoSlice::new(bytes)], &remote)?;
        if count == bytes.len() { Ok(()) } else { Err(bad_address()) }
    }

    /// Slower than [`Self::write`], but it writes to read-only pages too, and grows the stack.
    pub fn force_write(self, address: u64, bytes: &[u8]) -> io::Result<()> {
        File::options().write(true).open(format!("/proc/{}/mem", self.0))?.write_all_at(bytes, address)
    }
}

impl Call {
    pub fn thread(&self) -> pid_t {
        self.memory.0
    }

    /// A path by which we can reach what the thread means by `path` from the descriptor `folder`.
    pub fn path_from(&self, folder: i32, path: &Path) -> PathBuf {
        let start = match folder {
            libc::AT_FDCWD => PathBuf::from(format!("/proc/{}/cwd", self.thread())),
            _ => descriptor(self.thread(), folder as u64).into(),
        };
        if path.as_os_str().is_empty() { start } else { start.join(path) }
    }
}

/// Our own descriptor for what a thread has open. The two share their file position.
pub fn copy_descriptor(thread: pid_t, number: c_int) -> io::Result<OwnedFd> {
    let process = rustix::process::Pid::from_raw(status_field(thread, "Tgid")?).ok_or(io::ErrorKind::InvalidData)?;
    Ok(pidfd_getfd(pidfd_open(process, PidfdFlags::empty())?, number, PidfdGetfdFlags::empty())?)
}

/// The link in `/proc` to what a thread has open.
pub fn descriptor(thread: pid_t, number: u64) -> String {
    format!("/proc/{thread}/fd/{}", number as u32)
}

/// A decimal number from a thread's status in `/proc`, such as `Tgid`.
pub fn status_field(thread: pid_t, name: &str) -> io::Result<pid_t> {
    status_number(thread, name, 10).map(|number| number as pid_t)
}

pub fn umask(thread: pid_t) -> io::Result<u32> {
    status_number(thread, "Umask", 8)
}

/// procfs refuses the status of a thread whose name is not UTF-8.
fn status_number(thread: pid_t, name: &str, radix: u32) -> io::Result<u32> {
    let status = std::fs::read(format!("/proc/{thread}/status"))?;
    let status = String::from_utf8_lossy(&status);
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value
        .and_then(|value| u32::from_str_radix(value.trim(), radix).ok())
        .ok_or_else(|| io::ErrorKind::InvalidData.into())
}

fn bad_address() -> io::Error {
    io::Error::from_raw_os_error(libc::EFAULT)
}
