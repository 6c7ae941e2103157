//! Amends what the kernel hands a new program, before its first instruction.

use std::io;

use libc::pid_t;

use super::abi::Abi;
use super::sys;
use super::vdso::Vdso;
use crate::call::Memory;
use crate::random::Stream;
use crate::syscall::Layout;

const CHUNK_BYTES: usize = 4096;

/// Seeds `AT_RANDOM`, replaces the vDSO, and returns its address. Where ours cannot stand in, the kernel's is hidden.
pub fn prepare(process: pid_t, random: &mut Stream) -> io::Result<Option<u64>> {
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
            libc::AT_NULL => return Ok(vdso),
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
