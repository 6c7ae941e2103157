//! Amends what the kernel hands a new program, before its first instruction.

use std::io;

use libc::pid_t;

use super::random::Stream;
use super::sys;
use super::tracee::Memory;

const CODE_SEGMENT_64_BIT: u64 = 0x33;
const CHUNK_BYTES: usize = 4096;

/// Hides the vDSO, which would tell the time and give random bytes with no system call, and seeds `AT_RANDOM`.
pub fn prepare(process: pid_t, random: &mut Stream) -> io::Result<()> {
    let (registers, memory) = (sys::registers(process)?, Memory(process));
    if registers.cs != CODE_SEGMENT_64_BIT {
        return Err(io::Error::other("it is a 32-bit program"));
    }
    // The stack holds the count of arguments, then two lists of pointers that each end with a null, then the pairs.
    let mut words = StackWords { memory, address: registers.rsp + 8, ahead: Vec::new().into_iter() };
    for _list in 0..2 {
        while words.next()? != 0 {}
    }
    loop {
        let (address, key, value) = (words.address, words.next()?, words.next()?);
        match key {
            libc::AT_NULL => return Ok(()),
            libc::AT_SYSINFO_EHDR => memory.write_words(address, &[libc::AT_IGNORE as i64])?,
            libc::AT_RANDOM => memory.write(value, &random.bytes(16))?,
            _ => {}
        }
    }
}

struct StackWords {
    memory: Memory,
    address: u64,
    ahead: std::vec::IntoIter<u64>,
}

impl StackWords {
    fn next(&mut self) -> io::Result<u64> {
        if self.ahead.len() == 0 {
            let bytes = self.memory.read_some(self.address, CHUNK_BYTES)?;
            self.ahead =
                bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect::<Vec<_>>().into_iter();
        }
        self.address += 8;
        self.ahead.next().ok_or_else(|| io::Error::from_raw_os_error(libc::EFAULT))
    }
}
