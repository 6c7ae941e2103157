//! The wall clock that a build sees, and deadlines on any clock. All times here are in nanoseconds.

use std::io;
use std::time::{SystemTime, UNIX_EPOCH};

use nix::time::ClockId;

use crate::call::Call;
use crate::syscall::Syscall;

pub const SECOND: i128 = 1_000_000_000;
/// A smaller deadline is on a monotonic clock, which counts from boot.
const EARLIEST_WALL_SECONDS: i64 = 1_000_000_000;

#[derive(Clone, Copy)]
pub enum Reading {
    Frozen(i128),
    /// The monotonic clock, plus this.
    Running {
        offset: i128,
    },
}

/// An absolute time that a call waits for.
pub struct Deadline {
    pub time: i128,
    /// The index of the argument that points to it.
    pub argument: usize,
    /// What comes before it in the structure that the argument points to.
    prefix: Vec<u8>,
}

impl Reading {
    pub fn now(self) -> i128 {
        match self {
            Self::Frozen(time) => time,
            Self::Running { offset } => monotonic_now() + offset,
        }
    }

    pub fn moved_by(self, shift: i128) -> Self {
        match self {
            Self::Frozen(time) => Self::Frozen(time + shift),
            Self::Running { offset } => Self::Running { offset: offset + shift },
        }
    }

    /// This clock, as if it had been running since that monotonic time.
    pub fn running_since(self, since: i128) -> Self {
        match self {
            Self::Frozen(time) => Self::Running { offset: time - since },
            running => running,
        }
    }
}

/// Fills in the structure of a `clock_gettime`, `gettimeofday` or `time`, and returns the call's result.
pub fn tell(call: &Call, now: i128) -> io::Result<i64> {
    let [seconds, nanoseconds] = split(now);
    let write = |index: usize, bytes: &[u8]| match call.arguments[index] {
        0 => Ok(()),
        address => call.memory.write(address, bytes),
    };
    match call.syscall {
        Syscall::Time => write(0, &call.layout.encode(&[seconds])).map(|()| seconds),
        Syscall::Gettimeofday => {
            write(0, &call.layout.encode(&[seconds, nanoseconds / 1000]))?;
            write(1, &[0; 8]).map(|()| 0)
        }
        _ => write(1, &call.layout.encode(&[seconds, nanoseconds])).map(|()| 0),
    }
}

impl Deadline {
    /// `None` unless it is on the wall clock.
    pub fn of(call: &Call) -> io::Result<Option<Self>> {
        Ok(Self::on_any_clock(call)?.filter(Self::is_on_wall_clock))
    }

    pub fn is_on_wall_clock(&self) -> bool {
        self.time >= i128::from(EARLIEST_WALL_SECONDS) * SECOND
    }

    pub fn on_any_clock(call: &Call) -> io::Result<Option<Self>> {
        let has_flag = |flag: i32| call.arguments[1] as i32 & flag != 0;
        let (argument, words_before) = match call.syscall {
            Syscall::Futex => (3, 0),
            Syscall::ClockNanosleep if has_flag(libc::TIMER_ABSTIME) => (2, 0),
            Syscall::TimerSettime | Syscall::TimerfdSettime => (2, 2),
            _ => return Ok(None),
        };
        let (address, prefix_bytes) = (call.arguments[argument], words_before * call.layout.word_bytes());
        let [seconds, nanoseconds] = call.memory.words(address + prefix_bytes as u64, call.layout)?;
        // That disarms a timer.
        if [seconds, nanoseconds] == [0, 0] {
            return Ok(None);
        }
        let prefix = if prefix_bytes == 0 { Vec::new() } else { call.memory.read(address, prefix_bytes)? };
        Ok(Some(Self { time: join(seconds, nanoseconds), argument, prefix }))
    }

    /// The argument's structure, with the time moved from the build's clock to the real one. Otherwise the wait would end at
    /// once or never.
    pub fn on_real_clock(&self, call: &Call, now: i128) -> Vec<u8> {
        self.moved_to(call, real_now() + (self.time - now).max(0))
    }

    pub fn moved_to(&self, call: &Call, time: i128) -> Vec<u8> {
        [&self.prefix[..], &call.layout.encode(&split(time))].concat()
    }
}

pub fn real_now() -> i128 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i128)
}

pub fn monotonic_now() -> i128 {
    ClockId::CLOCK_MONOTONIC.now().map_or(0, |now| join(now.tv_sec(), now.tv_nsec()))
}

/// Some structures keep padding in the high half of the nanoseconds.
pub fn join(seconds: i64, nanoseconds: i64) -> i128 {
    i128::from(seconds) * SECOND + i128::from(nanoseconds as u32)
}

pub fn split(time: i128) -> [i64; 2] {
    [time.div_euclid(SECOND).min(i64::MAX.into()) as i64, time.rem_euclid(SECOND) as i64]
}
