//! Amends what the kernel hands a new program, before its first instruction.

use std::io;

use libc::{c_long, pid_t, user_regs_struct};
use procfs::process::Process;

use super::abi::Abi;
use super::sys;
use super::vdso::Vdso;
use crate::call::Memory;
use crate::random::{Stream, mix};
use crate::syscall::Layout;

const CHUNK_BYTES: usize = 4096;

const PAGE_BYTES: u64 = 4096;
/// Untouched memory costs nothing, but counts towards a limit that the build may set itself.
const MOST_HEAP_PAGES: u64 = 1 << 12;
const MOST_MAPPED_PAGES: u64 = 1 << 16;
const MOST_STACK_BYTES: u64 = 1 << 16;
/// A program's stack starts at a multiple of this, so that a longer variable or argument moves no address on it.
const STACK_STEP: u64 = 1 << 15;

/// A system call's number and arguments.
type StartupCall = (c_long, [u64; 6]);

/// What a program does before its first instruction.
pub struct Startup {
    /// The kernel does not randomise them.
    pub holds_addresses: bool,
    /// Moves its heap, its stack, and all that it maps, which takes in its libraries and any allocator of its own.
    pub address_seed: Option<u64>,
    /// Set if reads of the time stamp counter are to fault from now on, or to stop faulting.
    pub traps_counter: Option<bool>,
}

/// Seeds `AT_RANDOM`, replaces the vDSO, and returns its address. Where ours cannot stand in, the kernel's is hidden.
pub fn prepare(process: pid_t, random: &mut Stream, startup: &Startup) -> io::Result<Option<u64>> {
    let (registers, memory) = (sys::registers(process)?, Memory(process));
    let abi = Abi::of_code(&registers);
    let layout = abi.pointer_layout();
    // The stack holds the count of arguments, then two lists of pointers that each end with a null, then the pairs.
    let mut words = StackWords { memory, layout, address: registers.rsp, ahead: Vec::new().into_iter() };
    words.next()?;
    for _list in 0..2 {
        while words.next()? != 0 {}
    }
    let mut vdso = None;
    loop {
        let (address, key, value) = (words.address, words.next()?, words.next()?);
        match key {
            libc::AT_NULL => {
                vdso.map_or(Ok(()), |vdso| startup.arrange(process, registers, words.address, Vdso(vdso)))?;
                return Ok(vdso);
            }
            libc::AT_SYSINFO_EHDR => {
                if abi == Abi::X86_64 {
                    vdso = Vdso(value).install(process).is_ok().then_some(value);
                }
                if vdso.is_none() {
                    memory.write(address, &layout.encode(&[libc::AT_IGNORE as i64]))?;
                }
            }
            libc::AT_RANDOM => memory.write(value, &random.bytes(16))?,
            _ => {}
        }
    }
}

/// Gives a variable that is there, but empty, this value. The pointers move down the stack to make room for it.
pub fn fill_variable(process: pid_t, name: &str, value: &str) -> io::Result<()> {
    let (registers, memory) = (sys::registers(process)?, Memory(process));
    let layout = Abi::of_code(&registers).pointer_layout();
    let mut words = StackWords { memory, layout, address: registers.rsp, ahead: Vec::new().into_iter() };
    words.next()?;
    while words.next()? != 0 {}
    let (empty, mut place) = (format!("{name}=\0"), None);
    while let (address, pointer @ 1..) = (words.address, words.next()?) {
        place = place.or((memory.read_some(pointer, empty.len())? == empty.as_bytes()).then_some(address));
    }
    let Some(place) = place else { return Ok(()) };
    while [words.next()?, words.next()?][0] != libc::AT_NULL {}

    let variable = format!("{name}={value}\0");
    let room = variable.len().next_multiple_of(16) as u64;
    memory.write(place, &layout.encode(&[(words.address - room) as i64]))?;
    let pointers = memory.read(registers.rsp, (words.address - registers.rsp) as usize)?;
    memory.force_write(registers.rsp - room, &[&pointers, variable.as_bytes()].concat())?;
    sys::set_registers(process, &user_regs_struct { rsp: registers.rsp - room, ..registers })
}

impl Startup {
    /// Has the program begin in our vDSO, which makes the calls that it finds on the stack. That takes no further stop.
    fn arrange(&self, process: pid_t, registers: user_regs_struct, pointers_end: u64, vdso: Vdso) -> io::Result<()> {
        let (mut calls, mut stack) = (Vec::<StartupCall>::new(), registers.rsp);
        if self.holds_addresses {
            stack -= stack % STACK_STEP;
        }
        if let Some(traps) = self.traps_counter {
            let mode = if traps { libc::PR_TSC_SIGSEGV } else { libc::PR_TSC_ENABLE };
            calls.push((libc::SYS_prctl, [libc::PR_SET_TSC as u64, mode as u64, 0, 0, 0, 0]));
        }
        if let Some(seed) = self.address_seed {
            let shift = |name: &[u8], most: u64| 1 + mix(seed, name) % most;
            let heap = Process::new(process).and_then(|process| process.stat()).map_err(io::Error::other)?.start_brk;
            let heap = heap.ok_or(io::ErrorKind::Unsupported)? + PAGE_BYTES * shift(b"heap", MOST_HEAP_PAGES);
            let mapped = PAGE_BYTES * shift(b"mapped", MOST_MAPPED_PAGES);
            let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE) as u64;
            calls.push((libc::SYS_brk, [heap, 0, 0, 0, 0, 0]));
            calls.push((libc::SYS_mmap, [0, mapped, libc::PROT_NONE as u64, flags, u64::MAX, 0]));
            stack -= 16 * shift(b"stack", MOST_STACK_BYTES / 16);
        }
        if calls.is_empty() && stack == registers.rsp {
            return Ok(());
        }
        let words = calls.iter().flat_map(|(number, arguments)| [*number as u64].into_iter().chain(*arguments));
        let list: Vec<_> = words.chain([u64::MAX, registers.rip]).flat_map(u64::to_le_bytes).collect();
        let (memory, rsp) = (Memory(process), stack - list.len() as u64);
        let pointers = memory.read(registers.rsp, (pointers_end - registers.rsp) as usize)?;
        memory.force_write(rsp, &[list, pointers].concat())?;
        sys::set_registers(process, &user_regs_struct { rip: vdso.startup_code(), rsp, ..registers })
    }
}

struct StackWords {
    memory: Memory,
    layout: Layout,
    address: u64,
    ahead: std::vec::IntoIter<i64>,
}

impl StackWords {
    fn next(&mut self) -> io::Result<u64> {
        if self.ahead.len() == 0 {
            let bytes = self.memory.read_some(self.address, CHUNK_BYTES).map_err(io::Error::other)?;
            self.ahead = self.layout.decode(&bytes).into_iter();
        }
        self.address += self.layout.word_bytes() as u64;
        self.ahead.next().map(|word| word as u64).ok_or_else(|| io::Error::other("its stack has an unknown layout"))
    }
}
