//! Bounds on the work that foreign bytes can ask for.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How many containers and compressed streams may lie inside one another.
    pub depth: usize,
    /// How many bytes one compressed stream may expand to.
    pub stream_bytes: usize,
    /// A longer tar stream is read in passing, and only its members that differ count towards `stream_bytes`.
    pub whole_tar_bytes: usize,
    /// How many bytes all streams together may expand to.
    pub total_bytes: usize,
    /// After this, nothing more is opened.
    pub time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            depth: 16,
            stream_bytes: 1 << 30,
            whole_tar_bytes: 96 << 20,
            total_bytes: 16 << 30,
            time: Duration::from_secs(120),
        }
    }
}
