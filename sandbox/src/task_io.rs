//! What a running task shares with whoever watches it: its log, its CPU time, its secrets, and the order to stop.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use samebits_model::limits;
use samebits_model::text::readable;

use crate::secrets::Secrets;

const TAIL_LINES: usize = 25;
const TAIL_BYTES: usize = 4000;

#[derive(Default)]
pub struct TaskIo {
    log: Mutex<Log>,
    stop: Arc<AtomicBool>,
    secrets: Secrets,
    log_sink: LogSink,
    cpu_ticks: AtomicU64,
}

/// Who follows a task as it runs, beyond its log.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum LogSink {
    #[default]
    Nobody,
    /// The log goes to standard error too.
    Watching,
    /// As `Watching`, and the script reads our standard input.
    Typing,
}

/// The start and the end of a log, in bounded memory.
#[derive(Default)]
struct Log {
    start: Vec<u8>,
    end: VecDeque<u8>,
    dropped: u64,
    /// How much has come since the last attempt began.
    latest_bytes: usize,
}

impl TaskIo {
    pub fn stopped_by(stop: Arc<AtomicBool>) -> Self {
        Self { stop, ..Self::default() }
    }

    pub fn with(self, log_sink: LogSink) -> Self {
        Self { log_sink, ..self }
    }

    pub fn is_interactive(&self) -> bool {
        self.log_sink == LogSink::Typing
    }

    pub fn guarding(secrets: Secrets) -> Self {
        Self { secrets, ..Self::default() }
    }

    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    pub(crate) fn add_cpu_ticks(&self, ticks: u64) {
        self.cpu_ticks.fetch_add(ticks, Ordering::Relaxed);
    }

    pub fn cpu_seconds(&self) -> f64 {
        self.cpu_ticks.load(Ordering::Relaxed) as f64 / procfs::ticks_per_second() as f64
    }

    pub fn stop(&self) {
        self.stop.store(true, Ordering::Relaxed);
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// Adds a line of our own to the log.
    pub fn note(&self, message: &str) {
        self.append(&self.secrets.mask(format!("samebits: {message}\n").as_bytes()));
    }

    /// As [`note`](Self::note), and what follows is the [latest log](Self::latest_log).
    pub fn begin_attempt(&self, message: &str) {
        self.note(message);
        self.lock().latest_bytes = 0;
    }

    /// The end of what was printed since the last attempt began.
    pub fn latest_log(&self) -> String {
        let (whole, latest) = (self.whole_log(), self.lock().latest_bytes);
        readable(&whole[whole.len().saturating_sub(latest.min(TAIL_BYTES))..])
    }

    /// At most `limit` bytes from `offset` on, of the part of the log that will never be cut.
    pub fn log_from(&self, offset: usize, limit: usize) -> Vec<u8> {
        self.lock().start.iter().skip(offset).take(limit).copied().collect()
    }

    pub fn whole_log(&self) -> Vec<u8> {
        let log = self.lock();
        let mut whole = log.start.clone();
        if log.dropped > 0 {
            let (dropped, limit) = (limits::size(log.dropped), limits::size(limits::LOG_BYTES));
            whole.extend(format!("\nsamebits: {dropped} left out, because the log passed {limit}\n").bytes());
        }
        whole.extend(&log.end);
        whole
    }

    pub fn log_tail(&self) -> String {
        let text = self.latest_log();
        let lines: Vec<_> = text.lines().collect();
        lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
    }

    fn append(&self, bytes: &[u8]) {
        if self.log_sink != LogSink::Nobody {
            let _ = io::stderr().write_all(readable(bytes).as_bytes());
        }
        let mut log = self.lock();
        log.latest_bytes += bytes.len();
        let room = limits::LOG_BYTES as usize - log.start.len();
        let (start, end) = bytes.split_at(room.min(bytes.len()));
        log.start.extend(start);
        log.end.extend(end);
        let excess = log.end.len().saturating_sub(limits::LOG_END_BYTES as usize);
        log.end.drain(..excess);
        log.dropped += excess as u64;
    }

    fn lock(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Write for &TaskIo {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.append(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_log_keeps_its_start_and_its_end() {
        let task_io = TaskIo::default();
        task_io.append(b"first\n");
        for _ in 0..6 * 1024 {
            task_io.append(&[b'x'; 1024]);
        }
        task_io.append(b"\nlast\n");
        let log = String::from_utf8(task_io.whole_log()).unwrap();
        assert!(log.starts_with("first\n") && log.contains("1.9 MiB left out") && log.ends_with("\nlast\n"));
        assert!(log.len() as u64 <= limits::LOG_BYTES + limits::LOG_END_BYTES + 100);
        assert!(task_io.log_tail().ends_with("x\nlast"));
    }
}
