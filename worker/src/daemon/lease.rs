//! Does one leased task, while renewing the lease and streaming the log.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use reqwest::blocking::RequestBuilder;
use reqwest::{Method, StatusCode};
use samebits_model::digest::Digest;
use samebits_model::limits;
use samebits_model::protocol::{Lacking, Lease, Release};
use samebits_model::task::Work;

use super::{RETRY_PAUSE, Shift};
use crate::client::{Call, CallError, TRANSFER_TIMEOUT};
use crate::depot::{Depot, hash_file};
use crate::monitor::Monitor;
use crate::secrets::Secrets;

const HEARTBEAT: Duration = Duration::from_millis(300);
const SHORT_CALL: Duration = Duration::from_secs(10);
/// How long a finished build waits for a server, or its blob store, to come back.
const PATIENCE: Duration = Duration::from_mins(15);

struct Holder<'a> {
    shift: &'a Shift<'a>,
    lease: &'a Lease,
    monitor: Monitor,
    saw_full_disk: AtomicBool,
    /// Why the server would not renew a lease that had not ended.
    refusal: OnceLock<String>,
}

pub fn fulfil(shift: &Shift, lease: &Lease) {
    let task = lease.task;
    tracing::debug!(%task, work = %lease.work, "leased");
    let monitor = Monitor::guarding(Secrets::new(lease.secrets.clone()));
    let holder = Holder { shift, lease, monitor, saw_full_disk: AtomicBool::new(false), refusal: OnceLock::new() };
    let fulfilled = thread::scope(|scope| {
        let (_running, ended) = mpsc::channel::<()>();
        scope.spawn(|| holder.keep_alive(ended));
        let completion = shift.daemon.executor.perform(&lease.work, &holder, &holder.monitor);
        // The executor sees only how the disk is at the end.
        ensure!(!holder.saw_full_disk.load(Ordering::Relaxed), "the worker's disk is full");
        let completion = completion?;
        holder.insist(|| Ok(holder.request(Method::POST, "completion").json(&completion).call().map(drop)?))
    });
    let Err(error) = fulfilled else { return };
    if error.downcast_ref().and_then(CallError::status) == Some(StatusCode::CONFLICT) {
        return tracing::info!(%task, "the lease has ended");
    }
    let trouble = holder.refusal.get().cloned().or((!holder.monitor.is_stopped()).then(|| format!("{error:#}")));
    if let Some(trouble) = &trouble {
        tracing::warn!(%task, work = %lease.work, trouble, "the task goes back to the queue");
    }
    // If this fails too, the lease runs out by itself.
    let _ = holder.request(Method::POST, "release").json(&Release { trouble }).timeout(SHORT_CALL).call();
}

impl Holder<'_> {
    fn keep_alive(&self, ended: Receiver<()>) {
        // This is also how soon a cancelled check stops its builds.
        let renew_after = SHORT_CALL.min(Duration::from_secs(self.lease.seconds.into()) / 8);
        let (mut sent, mut renewed_at) = (0, Instant::now());
        while ended.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
            if self.shift.is_over.load(Ordering::Relaxed) {
                return self.monitor.stop();
            }
            self.watch_disk();
            let news = self.monitor.log_from(sent, limits::BODY_BYTES as usize);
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
                    return self.monitor.stop();
                }
            }
        }
    }

    fn watch_disk(&self) {
        self.saw_full_disk.fetch_or(self.shift.tenure.is_disk_full(), Ordering::Relaxed);
    }

    /// Makes a call again while the trouble may pass and the lease may still hold.
    fn insist<T>(&self, call: impl Fn() -> Result<T>) -> Result<T> {
        let deadline = Instant::now() + PATIENCE;
        let may_retry = |error: &anyhow::Error| {
            error.downcast_ref().is_some_and(CallError::is_passing)
                && !self.monitor.is_stopped()
                && Instant::now() < deadline
        };
        loop {
            match call() {
                Err(error) if may_retry(&error) => thread::sleep(RETRY_PAUSE),
                answer => return answer,
            }
        }
    }

    /// A download that breaks off is the server's trouble, and a write that fails is ours.
    fn download(&self, digest: Digest, to: &Path) -> Result<()> {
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
        self.shift.daemon.client.request(method, &format!("leases/{}/{path}", self.lease.id))
    }

    fn blob(&self, method: Method, digest: Digest) -> RequestBuilder {
        self.request(method, &format!("blobs/{digest}")).timeout(TRANSFER_TIMEOUT)
    }
}

impl Depot for Holder<'_> {
    fn fetch(&self, digest: Digest, to: &Path) -> Result<()> {
        let is_source = matches!(&self.lease.work, Work::Build { script, .. } if script.snapshot == digest);
        let cache = &self.shift.tenure.cache;
        if is_source && cache.copy_out(digest, to) {
            return Ok(());
        }
        self.insist(|| self.download(digest, to))?;
        ensure!(hash_file(to)? == digest, "the blob {digest} does not match its hash");
        if is_source && let Err(error) = cache.copy_in(digest, to) {
            tracing::warn!(%error, "cannot cache a source");
        }
        Ok(())
    }

    fn lacking(&self, digests: &[Digest]) -> Result<Lacking> {
        // All that the task wrote is still on the disk now.
        self.watch_disk();
        self.insist(|| Ok(self.request(Method::POST, "lacking").json(digests).call_for()?))
    }

    fn store(&self, digest: Digest, file: &Path) -> Result<()> {
        self.insist(|| Ok(self.blob(Method::PUT, digest).body(File::open(file)?).call().map(drop)?))
    }
}
