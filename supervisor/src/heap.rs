//! Shuffles the order of a program's small allocations, which address randomisation leaves alone.
//!
//! The sandbox names [`LIBRARY`] in [`PRELOAD_FILE`]. Unlike `LD_PRELOAD`, that is in no environment, and we can hide it from
//! a program by refusing its open. The library then asks us for its seed, with a `getrandom` that has flags of its own.

use std::io;
use std::path::Path;

use samebits_model::programs::is_plain_tool;

use crate::call::Call;
use crate::random::mix;
use crate::syscall::Syscall;

/// Built from `preload/shuffle_malloc.rs`.
pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libshuffle_malloc.so"));
/// A Dockerfile's steps see nothing of the sandbox but `/dev`, `/proc` and `/sys`.
pub const LIBRARY_IN_IMAGE: &str = "/dev/.libshuffle_malloc.so";
pub const PRELOAD_FILE: &str = "/etc/ld.so.preload";

const SEED_FLAGS: u64 = 0x5342_0000;

pub(crate) fn is_preload_file(path: &Path) -> bool {
    path.as_os_str() == PRELOAD_FILE
}

/// `ldd` runs the loader by name, and would list our library among the program's own.
pub(crate) fn is_worth_shuffling(program: &str) -> bool {
    !is_plain_tool(program) && !program.starts_with("ld-linux") && program != "ld.so"
}

pub(crate) fn asks_for_seed(call: &Call) -> bool {
    call.syscall == Syscall::Getrandom && call.arguments[2] == SEED_FLAGS
}

pub(crate) fn tell_seed(call: &Call, seed: u64) -> io::Result<i64> {
    let bytes = mix(seed, b"heap").to_ne_bytes();
    call.memory.write(call.arguments[0], &bytes).map(|()| bytes.len() as i64)
}
