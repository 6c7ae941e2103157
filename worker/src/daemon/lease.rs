//! Does one leased task, while renewing the lease and streaming the log.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use reqwest::blocking::RequestBuilder;
use reqwest::{Method, StatusCode};
use samebits_model::limits;
use samebits_model::protocol::{Lease, Release};
use samebits_sandbox::{Secrets, TaskIo};

use super::{DaemonState, RETRY_PAUSE, SHORT_CALL};
use crate::client::{Call, CallError};

const HEARTBEAT: Duration = Duration::from_millis(300);
/// How long a finished build waits for a server, or its blob store, to come back.
const PATIENCE: Duration = Duration::from_mins(15);

pub struct LeaseClient<'a> {
    pub(super) state: &'a DaemonState<'a>,
    pub lease: &'a Lease,
    task_io: TaskIo,
    saw_full_disk: AtomicBool,
    /// The server said that the task is no longer ours.
    has_ended: AtomicBool,
    /// Why the server would not renew a lease that had not ended.
    refusal: OnceLock<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum TransferError {
    #[error(transparent)]
    Call(#[from] CallError),
    #[error(transparent)]
    File(#[from] io::Error),
}

pub fn run_task(state: &DaemonState, lease: &Lease) {
    let task = lease.task;
    tracing::debug!(%task, work = %lease.work, "leased");
    let task_io = TaskIo::guarding(Secrets::new(lease.secrets.clone()));
    let client = LeaseClient {
        state,
        lease,
        task_io,
        saw_full_disk: AtomicBool::new(false),
        has_ended: AtomicBool::new(false),
        refusal: OnceLock::new(),
    };
    state.renewals.add(lease.id);
    let finished = thread::scope(|scope| {
        let (_running, ended) = mpsc::channel::<()>();
        scope.spawn(|| client.keep_alive(ended));
        let completion = panic_as_error(|| state.daemon.executor.perform(&lease.work, &client, &client.task_io));
        // The executor sees only how the disk is at the end.
        ensure!(!client.saw_full_disk.load(Ordering::Relaxed), "the worker's disk is full");
        let completion = completion?;
        client.retry(|| Ok(client.request(Method::POST, "completion").json(&completion).call().map(drop)?))
    });
    state.renewals.remove(lease.id);
    let Err(error) = finished else { return };
    if client.has_ended.load(Ordering::Relaxed) {
        return tracing::info!(%task, "the lease has ended");
    }
    let trouble = client.refusal.get().cloned().or((!client.task_io.is_stopped()).then(|| format!("{error:#}")));
    if let Some(trouble) = &trouble {
        tracing::warn!(%task, work = %lease.work, trouble, "the task goes back to the queue");
    }
    // If this fails too, the lease runs out by itself.
    let _ = client.request(Method::POST, "release").json(&Release { trouble }).timeout(SHORT_CALL).call();
}

/// The task then goes back to the queue like any other that met trouble, and its slot is free again.
fn panic_as_error<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("the worker broke down; its log says where")))
}

impl LeaseClient<'_> {
    fn keep_alive(&self, ended: Receiver<()>) {
        // This is also how soon a cancelled check stops its builds.
        let renew_after = SHORT_CALL.min(Duration::from_secs(self.lease.seconds.into()) / 8);
        let mut sent = 0;
        while ended.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
            if self.state.is_over.load(Ordering::Relaxed) {
                return self.task_io.stop();
            }
            self.watch_disk();
            let renew = |()| self.state.renewals.renew(&self.state.daemon.client, self.lease.id, renew_after);
            match self.send_log(&mut sent).and_then(renew) {
                Ok(true) => {}
                Ok(false) => return self.task_io.stop(),
                Err(error) if error.is_passing() => {}
                Err(error) => {
                    if error.status() != Some(StatusCode::CONFLICT) {
                        let _ = self.refusal.set(format!("a heartbeat was refused: {error}"));
                    }
                    return self.task_io.stop();
                }
            }
        }
    }

    fn send_log(&self, sent: &mut usize) -> Result<(), CallError> {
        let news = self.task_io.log_from(*sent, limits::BODY_BYTES as usize);
        let length = news.len();
        if length > 0 {
            self.request(Method::POST, &format!("heartbeat?offset={sent}")).body(news).timeout(SHORT_CALL).call()?;
        }
        *sent += length;
        Ok(())
    }

    pub fn watch_disk(&self) {
        self.saw_full_disk.fetch_or(self.state.config.is_disk_full(), Ordering::Relaxed);
    }

    /// Makes a call again while the trouble may pass and the lease may still hold.
    pub fn retry<T>(&self, call: impl Fn() -> Result<T, TransferError>) -> Result<T> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let error = match call() {
                Err(TransferError::Call(error)) => error,
                answer => return Ok(answer?),
            };
            self.has_ended.fetch_or(error.status() == Some(StatusCode::CONFLICT), Ordering::Relaxed);
            if !error.is_passing() || self.task_io.is_stopped() || Instant::now() >= deadline {
                return Err(error.into());
            }
            thread::sleep(RETRY_PAUSE);
        }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.state.daemon.client.request(method, &format!("leases/{}/{path}", self.lease.id))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_panic_in_a_task_is_an_error() {
        let error = super::panic_as_error::<()>(|| panic!("a bug")).unwrap_err();
        assert!(error.to_string().contains("broke down"));
    }
}
