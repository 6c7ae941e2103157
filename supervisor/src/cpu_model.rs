//! Tells compilers that the machine's processor is another one.
//!
//! CPUID can be made to trap only on some processors. So `-march=native` is rewritten instead, before the compiler reads it.

use std::io;

use libc::pid_t;
use procfs::process::Process;

use crate::call::Memory;

const NATIVE: &[u8] = b"native";
const OPTIONS: [&[u8]; 7] =
    [b"-march=", b"--march=", b"-mtune=", b"-mcpu=", b"--mcpu=", b"target-cpu=", b"-Ctarget-cpu="];
const COMPILERS: [&str; 11] = ["cc", "c++", "gcc", "g++", "cpp", "gfortran", "clang", "clang++", "rustc", "llc", "opt"];

/// For a program that has not yet begun. `model` must be as long as `native`.
pub fn rewrite_options(process: pid_t, program: &str, command_line: &[u8], model: &str) -> io::Result<()> {
    for offset in native_offsets(program, command_line) {
        let status = Process::new(process).and_then(|process| process.stat()).map_err(io::Error::other)?;
        let start = status.arg_start.ok_or(io::ErrorKind::Unsupported)?;
        Memory(process).write(start + offset as u64, model.as_bytes())?;
    }
    Ok(())
}

fn native_offsets(program: &str, command_line: &[u8]) -> Vec<usize> {
    if !program.split('-').any(|part| COMPILERS.contains(&part)) {
        return Vec::new();
    }
    let (mut offsets, mut start) = (Vec::new(), 0);
    for word in command_line.split(|byte| *byte == 0) {
        if let Some(option) = word.strip_suffix(NATIVE).filter(|option| OPTIONS.contains(option)) {
            offsets.push(start + option.len());
        }
        start += word.len() + 1;
    }
    offsets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_options_of_compilers_are_found() {
        let line = b"cc\0-march=native\0-DFLAGS=-march=native\0-C\0target-cpu=native\0";
        assert_eq!(native_offsets("x86_64-linux-gnu-gcc-12", line), [10, 53]);
        assert_eq!(native_offsets("echo", line), [0; 0]);
    }
}
