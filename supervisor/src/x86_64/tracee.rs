//! A stopped thread: its call, its registers and its memory.

use std::ffi::OsStr;
use std::io::{self, IoSlice, IoSliceMut};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::{c_long, pid_t, user_regs_struct};
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;

use super::abi::{Abi, Layout};
use super::sys;

/// Below the 128 bytes under the stack pointer that a function may use without moving it.
const SCRATCH_BELOW_STACK: u64 = 256;
/// Nearly every path is shorter, and reading less is quicker.
const SHORT_PATH_BYTES: usize = 256;

#[derive(Clone, Copy)]
pub struct Memory(pub pid_t);

/// A system call that a thread is about to make.
#[derive(Clone, Copy)]
pub struct Call {
    pub memory: Memory,
    pub abi: Abi,
    /// As on x86-64.
    pub number: c_long,
    pub layout: Layout,
    pub arguments: [u64; 6],
}

/// A thread that ptrace has stopped at the start of a call.
pub struct Stop {
    pub call: Call,
    pub registers: user_regs_struct,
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
}

impl Call {
    pub fn new(thread: pid_t, abi: Abi, number: c_long, arguments: [u64; 6]) -> Self {
        let (number, layout) = abi.call(number);
        let mask = if abi == Abi::I386 { u32::MAX.into() } else { u64::MAX };
        Self { memory: Memory(thread), abi, number, layout, arguments: arguments.map(|argument| argument & mask) }
    }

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

impl Stop {
    pub fn of(thread: pid_t) -> io::Result<Self> {
        let (registers, abi) = (sys::registers(thread)?, Abi::ALL[sys::event_message(thread)? as usize & 1]);
        let user_regs_struct { rdi, rsi, rdx, r10, r8, r9, rbx, rcx, rbp, .. } = registers;
        let arguments = match abi {
            Abi::X86_64 => [rdi, rsi, rdx, r10, r8, r9],
            Abi::I386 => [rbx, rcx, rdx, rsi, rdi, rbp],
        };
        Ok(Self { call: Call::new(thread, abi, registers.orig_rax as c_long, arguments), registers })
    }

    /// Skips the call, and gives this as its result.
    pub fn answer(&self, result: i64) -> io::Result<()> {
        self.set(user_regs_struct { orig_rax: u64::MAX, rax: result as u64, ..self.registers })
    }

    /// Skips the call for now. The thread makes it again when it next runs.
    pub fn postpone(&self) -> io::Result<()> {
        let (rax, rip) = (self.registers.orig_rax, self.registers.rip - 2);
        self.set(user_regs_struct { orig_rax: u64::MAX, rax, rip, ..self.registers })
    }

    /// Makes another call instead. The caller must [`restore`](Self::restore) the registers when that ends.
    pub fn replace(&self, call: c_long, arguments: &[u64]) -> io::Result<()> {
        let orig_rax = self.call.abi.numbers(call)[0] as u64;
        self.set(user_regs_struct { orig_rax, ..with_arguments(self.registers, self.call.abi, arguments) })
    }

    /// As [`replace`](Self::replace), for one argument.
    pub fn change(&self, index: usize, value: u64) -> io::Result<()> {
        let mut arguments = self.call.arguments;
        arguments[index] = value;
        self.set(with_arguments(self.registers, self.call.abi, &arguments))
    }

    /// Copies up to 128 bytes to the thread's stack, and returns their address.
    pub fn lend(&self, bytes: &[u8]) -> io::Result<u64> {
        let copy = (self.registers.rsp - SCRATCH_BELOW_STACK) & !15;
        // This bad address would be ours, and must not pass for the program's.
        self.call
            .memory
            .write(copy, bytes)
            .map_err(|error| io::Error::other(format!("its stack is full ({error})")))?;
        Ok(copy)
    }

    /// At the end of the call, puts back the arguments, which the program expects to find unchanged.
    pub fn restore(&self, result: i64) -> io::Result<()> {
        self.set(user_regs_struct { rax: result as u64, ..self.registers })
    }

    fn set(&self, registers: user_regs_struct) -> io::Result<()> {
        sys::set_registers(self.call.thread(), &registers)
    }
}

pub fn with_arguments(mut registers: user_regs_struct, abi: Abi, arguments: &[u64]) -> user_regs_struct {
    let user_regs_struct { rdi, rsi, rdx, r10, r8, r9, rbx, rcx, rbp, .. } = &mut registers;
    let places = match abi {
        Abi::X86_64 => [rdi, rsi, rdx, r10, r8, r9],
        Abi::I386 => [rbx, rcx, rdx, rsi, rdi, rbp],
    };
    for (place, argument) in places.into_iter().zip(arguments) {
        *place = *argument;
    }
    registers
}

/// The result of the call that a thread has just ended. An error is negative.
pub fn result(thread: pid_t, abi: Abi) -> io::Result<i64> {
    let rax = sys::registers(thread)?.rax;
    Ok(match abi {
        Abi::I386 if (-4095..0).contains(&(rax as i32)) => (rax as i32).into(),
        Abi::I386 => (rax as u32).into(),
        Abi::X86_64 => rax as i64,
    })
}

/// The link in `/proc` to what a thread has open.
pub fn descriptor(thread: pid_t, number: u64) -> String {
    format!("/proc/{thread}/fd/{}", number as u32)
}

/// A number from a thread's status in `/proc`, such as `Tgid`.
pub fn status_field(thread: pid_t, name: &str) -> io::Result<pid_t> {
    let status = std::fs::read(format!("/proc/{thread}/status"))?;
    let status = String::from_utf8_lossy(&status);
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.trim().parse().ok());
    value.ok_or_else(|| io::ErrorKind::InvalidData.into())
}

fn bad_address() -> io::Error {
    io::Error::from_raw_os_error(libc::EFAULT)
}
