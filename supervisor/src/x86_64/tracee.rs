//! A stopped thread: its registers and its memory.

use std::io::{self, IoSlice, IoSliceMut};

use libc::{c_long, pid_t, user_regs_struct};
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;

use super::sys;

/// Below the 128 bytes under the stack pointer that a function may use without moving it.
const SCRATCH_BELOW_STACK: u64 = 256;

#[derive(Clone, Copy)]
pub struct Memory(pub pid_t);

/// A thread that is stopped at the start of a system call.
pub struct Call {
    pub memory: Memory,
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

    pub fn words<const N: usize>(self, address: u64) -> io::Result<[i64; N]> {
        let words: Vec<_> =
            self.read_some(address, 8 * N)?.as_chunks().0.iter().map(|word| i64::from_ne_bytes(*word)).collect();
        words.try_into().map_err(|_| io::Error::from_raw_os_error(libc::EFAULT))
    }

    pub fn write(self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let remote = [RemoteIoVec { base: address as usize, len: bytes.len() }];
        let count = process_vm_writev(Pid::from_raw(self.0), &[IoSlice::new(bytes)], &remote)?;
        if count == bytes.len() { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::EFAULT)) }
    }

    pub fn write_words(self, address: u64, words: &[i64]) -> io::Result<()> {
        self.write(address, &words.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>())
    }
}

impl Call {
    pub fn of(thread: pid_t) -> io::Result<Self> {
        Ok(Self { memory: Memory(thread), registers: sys::registers(thread)? })
    }

    pub fn number(&self) -> c_long {
        self.registers.orig_rax as c_long
    }

    pub fn argument(&self, index: usize) -> u64 {
        let registers = &self.registers;
        [registers.rdi, registers.rsi, registers.rdx, registers.r10][index]
    }

    /// Skips the call, and gives this as its result.
    pub fn answer(&self, result: i64) -> io::Result<()> {
        sys::set_registers(
            self.memory.0,
            &user_regs_struct { orig_rax: u64::MAX, rax: result as u64, ..self.registers },
        )
    }

    /// Makes another call instead. The caller must [`restore`](Self::restore) the registers when that ends.
    pub fn replace(&self, number: c_long, [rdi, rsi, rdx, r10]: [u64; 4]) -> io::Result<()> {
        sys::set_registers(
            self.memory.0,
            &user_regs_struct { orig_rax: number as u64, rdi, rsi, rdx, r10, ..self.registers },
        )
    }

    /// Points one argument at a copy of these bytes, since the original may be read-only or in use.
    pub fn redirect(&self, index: usize, bytes: &[u8]) -> io::Result<()> {
        let copy = (self.registers.rsp - SCRATCH_BELOW_STACK) & !15;
        self.memory.write(copy, bytes)?;
        self.replace(
            self.number(),
            std::array::from_fn(|other| if other == index { copy } else { self.argument(other) }),
        )
    }

    /// At the end of the call, puts back the arguments, which the program expects to find unchanged.
    pub fn restore(&self, result: i64) -> io::Result<()> {
        sys::set_registers(self.memory.0, &user_regs_struct { rax: result as u64, ..self.registers })
    }
}
