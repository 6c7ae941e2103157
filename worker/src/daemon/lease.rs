//! Does one leased task, while renewing the lease and streaming the log.

use std::fs::File;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use reqwest::Method;
use reqwest::blocking::{RequestBuilder, Response};
use samebits_model::digest::Digest;
use samebits_model::limits;
use samebits_model::protocol::{Lacking, Lease, Release};

use super::{Daemon, RETRY_PAUSE};
use crate::client::{Call, CallError, TRANSFER_TIMEOUT};
use crate::depot::{Depot, hash_file};
use crate::monitor::Monitor;
use crate::secrets::Secrets;

const HEARTBEAT: Duration = Duration::from_millis(300);
/// A cancelled check stops its builds within this time.
const LONGEST_SILENCE: Duration = Duration::from_secs(3);
/// How long a finished build waits for a server that is restarting.
const PATIENCE: Duration = Duration::from_secs(300);

struct Holder<'a> {
    daemon: &'a Daemon,
    lease: &'a Lease,
    monitor: Monitor,
}

pub fn fulfil(daemon: &Daemon, lease: &Lease) {
    tracing::debug!("task {}: {}", lease.task, lease.work);
    let holder = Holder { daemon, lease, monitor: Monitor::guarding(Secrets::new(lease.secrets.clone())) };
    let fulfilled = thread::scope(|scope| {
        let (_running, ended) = mpsc::channel::<()>();
        scope.spawn(|| holder.keep_alive(ended));
        let completion = daemon.executor.perform(&lease.work, &holder, &holder.monitor)?;
        holder.insist(|| Ok(holder.request(Method::POST, "completion").json(&completion)))
    });
    if let Err(error) = fulfilled {
        let trouble = (!holder.monitor.is_stopped()).then(|| format!("{error:#}"));
        if let Some(trouble) = &trouble {
            tracing::warn!("task {} ({}) goes back to the queue: {trouble}", lease.task, lease.work);
        }
        // If this fails too, the lease runs out by itself.
        let _ = holder.request(Method::POST, "release").json(&Release { trouble }).timeout(LONGEST_SILENCE).call();
    }
}

impl Holder<'_> {
    fn keep_alive(&self, ended: Receiver<()>) {
        let renew_after = LONGEST_SILENCE.min(Duration::from_secs(self.lease.seconds.into()) / 4);
        let (mut sent, mut renewed_at) = (0, Instant::now());
        while ended.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
            if self.daemon.is_stopping() {
                return self.monitor.stop();
            }
            let news = self.monitor.log_from(sent, limits::BODY_BYTES as usize);
            if news.is_empty() && renewed_at.elapsed() < renew_after {
                continue;
            }
            let length = news.len();
            match self
                .request(Method::POST, &format!("heartbeat?offset={sent}"))
                .body(news)
                .timeout(LONGEST_SILENCE * 3)
                .call()
            {
                Ok(_) => (sent, renewed_at) = (sent + length, Instant::now()),
                Err(error) if error.is_passing() => {}
                Err(_) => return self.monitor.stop(),
            }
        }
    }

    /// Makes a call again while the trouble may pass and the lease may still hold.
    fn insist(&self, request: impl Fn() -> Result<RequestBuilder>) -> Result<Response> {
        let deadline = Instant::now() + PATIENCE;
        let may_retry =
            |error: &CallError| error.is_passing() && !self.monitor.is_stopped() && Instant::now() < deadline;
        loop {
            match request()?.call() {
                Err(error) if may_retry(&error) => thread::sleep(RETRY_PAUSE),
                answer => return Ok(answer?),
            }
        }
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.daemon.client.request(method, &format!("leases/{}/{path}", self.lease.id))
    }

    fn blob(&self, method: Method, digest: Digest) -> RequestBuilder {
        self.request(method, &format!("blobs/{digest}")).timeout(TRANSFER_TIMEOUT)
    }
}

impl Depot for Holder<'_> {
    fn fetch(&self, digest: Digest, to: &Path) -> Result<()> {
        self.insist(|| Ok(self.blob(Method::GET, digest)))?.copy_to(&mut File::create_new(to)?)?;
        ensure!(hash_file(to)? == digest, "the blob {digest} does not match its hash");
        Ok(())
    }

    fn lacking(&self, digests: &[Digest]) -> Result<Lacking> {
        Ok(self.insist(|| Ok(self.request(Method::POST, "lacking").json(digests)))?.json()?)
    }

    fn store(&self, digest: Digest, file: &Path) -> Result<()> {
        self.insist(|| Ok(self.blob(Method::PUT, digest).body(File::open(file)?))).map(drop)
    }
}
