//! Tries a download again when it fails for a reason that may pass. If that goes on, the trouble is ours.
//!
//! git and package managers give one exit status for every failure, so the end of their log must tell.

use std::thread;
use std::time::Duration;

use anyhow::anyhow;
use samebits_model::task::Failure;
use samebits_model::task_error::{Result, TaskError};
use samebits_sandbox::TaskIo;

use crate::subprocess::UNAVAILABLE;

const PAUSES: [Duration; 3] = [Duration::from_millis(500), Duration::from_secs(2), Duration::from_secs(5)];
/// Further back, a tool may have complained and then recovered by itself.
const LAST_LINES: usize = 8;

const BROKEN_CONNECTION: [&str; 17] = [
    "connection reset",
    "connection timed out",
    "operation timed out",
    "read timed out",
    "i/o timeout",
    "timeout was reached",
    "temporary failure in name resolution",
    "empty reply from server",
    "unexpected disconnect",
    "early eof",
    "transfer closed with",
    "econnreset",
    "etimedout",
    "eai_again",
    "service unavailable",
    "bad gateway",
    "too many requests",
];
const STATUS_PREFIXES: [&str; 5] = ["error: ", "error ", "http ", "got ", "too many "];
const PASSING_STATUSES: [u16; 6] = [408, 429, 500, 502, 503, 504];
/// From git. In `prepare`, these more likely mean a wrong address.
const NO_CONNECTION: [&str; 3] = ["failed to connect to", "could not resolve host", "unable to connect to"];

#[derive(Clone, Copy, PartialEq)]
pub enum Download {
    Source,
    Prepare,
}

pub fn retrying<T>(task_io: &TaskIo, download: Download, attempt: impl Fn() -> Result<T>) -> Result<T> {
    let mut pauses = PAUSES.into_iter();
    loop {
        let outcome = attempt();
        let Err(TaskError::Failed(failure)) = &outcome else { return outcome };
        let Some(cause) = passing_cause(failure, &task_io.latest_log(), download) else { return outcome };
        let Some(pause) = pauses.next() else {
            return Err(anyhow!("a download failed {} times: {cause}", PAUSES.len() + 1).into());
        };
        task_io.begin_attempt(&format!("a download failed, and is tried again: {cause}"));
        thread::sleep(pause);
    }
}

fn passing_cause(failure: &Failure, log: &str, download: Download) -> Option<String> {
    if failure.timed_out || failure.exceeded.is_some() {
        return None;
    }
    if failure.message.starts_with(UNAVAILABLE) {
        return Some(failure.message.clone());
    }
    let may_pass = |line: &&str| {
        let line = line.to_lowercase();
        let has_status = |prefix: &&str| {
            PASSING_STATUSES.iter().any(|status| {
                line.split(&format!("{prefix}{status}"))
                    .skip(1)
                    .any(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
            })
        };
        BROKEN_CONNECTION.iter().any(|sign| line.contains(sign))
            || STATUS_PREFIXES.iter().any(has_status)
            || (download == Download::Source && NO_CONNECTION.iter().any(|sign| line.contains(sign)))
    };
    log.lines().rev().take(LAST_LINES).find(may_pass).map(|line| line.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_failure_that_may_pass_is_tried_again() {
        for (log, download, may_pass) in [
            ("fatal: unable to access 'x': The requested URL returned error: 503", Download::Source, true),
            ("fatal: unable to access 'x': The requested URL returned error: 403", Download::Source, false),
            ("fatal: unable to access 'x': Failed to connect to h port 1", Download::Source, true),
            ("curl: (7) Failed to connect to h port 1", Download::Prepare, false),
            ("failed to get successful HTTP response from `x`, got 502", Download::Prepare, true),
            ("expected 3, got 5000", Download::Prepare, false),
            ("npm ERR! code ECONNRESET", Download::Prepare, true),
            ("ERROR: No matching distribution found for nothing", Download::Prepare, false),
        ] {
            assert_eq!(passing_cause(&Failure::new("it failed"), log, download).is_some(), may_pass, "{log}");
        }
    }
}
