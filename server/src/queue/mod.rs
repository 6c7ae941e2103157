//! The queue of tasks. A worker claims one for a short lease, and only the holder of that lease can act on it.

mod beat;
pub mod claim;
pub mod idle;
pub mod lease;
pub mod turns;
pub mod upkeep;
