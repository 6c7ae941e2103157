//! Shows a build fewer processors without confining it to them.

use std::io;

use crate::call::Call;

/// Amends the answer of a `sched_getaffinity`, which is this many bytes long.
pub fn amend_affinity(call: &Call, length: usize, shown: &[usize]) -> io::Result<()> {
    let real = call.memory.read(call.arguments[2], length)?;
    let mut mask = vec![0u8; length];
    for cpu in shown.iter().filter(|cpu| **cpu < 8 * length) {
        mask[cpu / 8] |= real[cpu / 8] & (1 << (cpu % 8));
    }
    // A program that has moved itself to another processor must still see one.
    if mask.iter().all(|byte| *byte == 0) { Ok(()) } else { call.memory.write(call.arguments[2], &mask) }
}
