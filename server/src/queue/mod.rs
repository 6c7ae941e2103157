//! The queue of tasks. A worker claims one for a short lease, and only the holder of that lease can act on it.

pub mod claim;
pub mod completion_limiter;
pub mod jobs;
pub mod lease;
mod lease_clock;
pub mod waiters;
