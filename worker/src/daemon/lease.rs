//! Does one leased task, while renewing the lease and streaming the log.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use reqwest::blocking::RequestBuilder;
use reqwest::{Method, StatusCode};
use samebits_executor::{BlobStore, hash_file};
use samebits_model::digest::Digest;
use samebits_model::limits;
use samebits_model::protocol::{Lacking, Lease, Release};
use samebits_sandbox::{Secrets, TaskIo};

use super::{DaemonState, RETRY_PAUSE};
use crate::client::{Call, CallError, TRANSFER_TIMEOUT};

const HEARTBEAT: Duration = Duration::from_millis(300);
const SHORT_CALL: Duration = Duration::from_secs(10);
/// How long a finished build waits for a server, or its blob store, to come back.
const PATIENCE: Duration = Duration::from_mins(15);

struct LeaseClient<'a> {
    state: &'a DaemonState<'a>,
    lease: &'a Lease,
    task_io: TaskIo,
    saw_full_disk: AtomicBool,
    /// The server said that the task is no longer ours.
    has_ended: AtomicBool,
    /// Why the server would not renew a lease that had not ended.
    refusal: OnceLock<String>,
}

#[derive(Debug, thiserror::Error)]
enum TransferError {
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
    let finished = thread::scope(|scope| {
        let (_running, ended) = mpsc::channel::<()>();
        scope.spawn(|| client.keep_alive(ended));
        let completion = state.daemon.executor.perform(&lease.work, &client, &client.task_io);
        // The executor sees only how the disk is at the end.
        ensure!(!client.saw_full_disk.load(Ordering::Relaxed), "the worker's disk is full");
        let completion = completion?;
        client.retry(|| Ok(client.request(Method::POST, "completion").json(&completion).call().map(drop)?))
    });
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

impl LeaseClient<'_> {
    fn keep_alive(&self, ended: Receiver<()>) {
        // This is also how soon a cancelled check stops its builds.
        let renew_after = SHORT_CALL.min(Duration::from_secs(self.lease.seconds.into()) / 8);
        let (mut sent, mut renewed_at) = (0, Instant::now());
        while ended.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
            if self.state.is_over.load(Ordering::Relaxed) {
                return self.task_io.stop();
            }
            self.watch_disk();
            let news = self.task_io.log_from(sent, limits::BODY_BYTES as usize);
            if news.is_empty() && renewed_at.elapsed() < renew_after {
                continue;
            }
            let length = news.len();
            match self.request(Method::POST, &format!("heartbeat?offset={sent}")).body(news).timeout(SHORT_CALL).call()
            {
                Ok(_) => (sent, renewed_at) = (sent + length, Instant::now()),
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

    fn watch_disk(&self) {
        self.saw_full_disk.fetch_or(self.state.config.is_disk_full(), Ordering::Relaxed);
    }

    /// Makes a call again while the trouble may pass and the lease may still hold.
    fn retry<T>(&self, call: impl Fn() -> Result<T, TransferError>) -> Result<T> {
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

    /// A download that breaks off is the server's trouble, and a write that fails is ours.
    fn download(&self, digest: Digest, to: &Path) -> Result<(), TransferError> {
        let (mut response, mut file) = (self.blob(Method::GET, digest).call()?, File::create(to)?);
        let mut chunk = vec![0; 1 << 16];
        loop {
            match response.read(&mut chunk).map_err(CallError::BrokenOff)? {
                0 => return Ok(()),
                length => file.write_all(&chunk[..length])?,
            }
        }
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.state.daemon.client.request(method, &format!("leases/{}/{path}", self.lease.id))
    }

    fn blob(&self, method: Method, digest: Digest) -> RequestBuilder {
        self.request(method, &format!("blobs/{digest}")).timeout(TRANSFER_TIMEOUT)
    }
}

impl BlobStore for LeaseClient<'_> {
    fn fetch(&self, digest: Digest, to: &Path) -> Result<()> {
        let is_source = self.lease.work.build_script().is_some_and(|script| script.snapshot == digest);
        let cache = &self.state.config.cache;
        if is_source && cache.copy_out(digest, to) {
            return Ok(());
        }
        self.retry(|| self.download(digest, to))?;
        ensure!(hash_file(to)? == digest, "the blob {digest} does not match its hash");
        if is_source && let Err(error) = cache.copy_in(digest, to) {
            tracing::warn!(%error, "cannot cache a source");
        }
        Ok(())
    }

    fn lacking(&self, digests: &[Digest]) -> Result<Lacking> {
        // All that the task wrote is still on the disk now.
        self.watch_disk();
        self.retry(|| Ok(self.request(Method::POST, "lacking").json(digests).call_for()?))
    }

    fn store(&self, digest: Digest, file: &Path) -> Result<()> {
        self.retry(|| Ok(self.blob(Method::PUT, digest).body(File::open(file)?).call().map(drop)?))
    }
}
