//! Seeds the processor's time stamp counter for the Go programs that a build makes. Before Go 1.22, the order of a map follows it.
//!
//! The kernel can make each read of the counter fault. We then answer in the instruction's place.

use std::fs::File;
use std::io::{self, Read};

use libc::{pid_t, user_regs_struct};

use super::sys;
use crate::call::Memory;
use crate::random::Stream;

/// The note with a Go program's build id lies in its first page.
const HEADER_BYTES: u64 = 4096;
const GO_NOTE: &[u8] = b"\x04\0\0\0Go\0\0";

const RDTSC: &[u8] = &[0x0f, 0x31];
const RDTSCP: &[u8] = &[0x0f, 0x01, 0xf9];

pub fn is_go_program(process: pid_t) -> bool {
    let mut header = Vec::new();
    File::open(format!("/proc/{process}/exe")).and_then(|file| file.take(HEADER_BYTES).read_to_end(&mut header)).is_ok()
        && header.windows(GO_NOTE.len()).any(|bytes| bytes == GO_NOTE)
}

/// For a thread that has faulted. Returns whether it did so by reading the counter.
pub fn answer(thread: pid_t, random: &mut Stream) -> io::Result<bool> {
    let registers = sys::registers(thread)?;
    let code = Memory(thread).read_some(registers.rip, RDTSCP.len()).unwrap_or_default();
    let Some(instruction) = [RDTSC, RDTSCP].into_iter().find(|instruction| code.starts_with(instruction)) else {
        return Ok(false);
    };
    let (ticks, rip) = (random.next_tick(), registers.rip + instruction.len() as u64);
    let rcx = if instruction == RDTSCP { 0 } else { registers.rcx };
    let answered = user_regs_struct { rax: ticks & u64::from(u32::MAX), rdx: ticks >> 32, rcx, rip, ..registers };
    sys::set_registers(thread, &answered).map(|()| true)
}
