//! The registers of a thread that ptrace has stopped at a system call.

use std::io;

use libc::{c_long, pid_t, user_regs_struct};

use super::abi::Abi;
use super::sys;
use crate::call::Call;
use crate::syscall::Syscall;

/// Below the 128 bytes under the stack pointer that a function may use without moving it.
const SCRATCH_BELOW_STACK: u64 = 256;

/// A thread that ptrace has stopped at the start of a call.
pub struct Stop {
    pub call: Call,
    pub abi: Abi,
    pub registers: user_regs_struct,
}

impl Stop {
    pub fn of(thread: pid_t) -> io::Result<Self> {
        let (registers, abi) = (sys::registers(thread)?, Abi::ALL[sys::event_message(thread)? as usize & 1]);
        let user_regs_struct { rdi, rsi, rdx, r10, r8, r9, rbx, rcx, rbp, .. } = registers;
        let arguments = match abi {
            Abi::X86_64 => [rdi, rsi, rdx, r10, r8, r9],
            Abi::I386 => [rbx, rcx, rdx, rsi, rdi, rbp],
        };
        Ok(Self { call: abi.decode(thread, registers.orig_rax as c_long, arguments), abi, registers })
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
    pub fn replace(&self, call: Syscall, arguments: &[u64]) -> io::Result<()> {
        let orig_rax = self.abi.numbers(call)[0] as u64;
        self.set(user_regs_struct { orig_rax, ..with_arguments(self.registers, self.abi, arguments) })
    }

    /// As [`replace`](Self::replace), for one argument.
    pub fn change(&self, index: usize, value: u64) -> io::Result<()> {
        let mut arguments = self.call.arguments;
        arguments[index] = value;
        self.set(with_arguments(self.registers, self.abi, &arguments))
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
