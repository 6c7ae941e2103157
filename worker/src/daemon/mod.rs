//! A worker's life: join a server, lease tasks while a slot is free, and drain on the way out.

mod cache;
mod lease;
mod renewals;
mod transfers;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use reqwest::{Method, StatusCode};
use samebits_executor::{Executor, resource_pressure};
use samebits_model::protocol::{self, Lease, Registered, Registration};

pub use self::cache::Cache;
use self::renewals::Renewals;
use self::transfers::Bucket;
use crate::client::{Call, CallError, Client};

const RETRY_PAUSE: Duration = Duration::from_secs(1);
const SHORT_CALL: Duration = Duration::from_secs(10);
const STOP_POLL: Duration = Duration::from_millis(100);

pub struct Daemon {
    pub client: Client,
    pub executor: Executor,
    pub name: String,
    pub slots: u32,
    pub stop: Arc<AtomicBool>,
}

pub struct DaemonConfig {
    pub cache: Cache,
    /// The executor's scratch folder, whose disk is watched.
    pub runs: PathBuf,
    /// How long running tasks may go on once the worker is stopped.
    pub drain: Duration,
}

/// What the running tasks share.
struct DaemonState<'a> {
    daemon: &'a Daemon,
    config: &'a DaemonConfig,
    busy: AtomicU32,
    is_over: AtomicBool,
    renewals: Renewals,
    bucket: Bucket,
}

impl Daemon {
    /// Returns once `stop` is set and the running tasks have drained, or when the server turns us away for good.
    pub fn run(self, config: &DaemonConfig) -> Result<()> {
        let Some(mut worker) = self.register()? else { return Ok(()) };
        let state = DaemonState {
            daemon: &self,
            config,
            busy: AtomicU32::new(0),
            is_over: AtomicBool::new(false),
            renewals: Renewals::default(),
            bucket: Bucket::new()?,
        };
        let served = thread::scope(|scope| {
            let served = self.take_tasks(&mut worker, &state, scope);
            if served.is_ok() {
                self.drain(&worker, &state);
            }
            state.is_over.store(true, Ordering::Relaxed);
            served
        });
        let _ = self.client.request(Method::DELETE, &format!("workers/{}", worker.id)).timeout(RETRY_PAUSE * 5).call();
        served
    }

    fn take_tasks<'s>(
        &self,
        worker: &mut Registered,
        state: &'s DaemonState,
        scope: &'s thread::Scope<'s, '_>,
    ) -> Result<()> {
        let ((freed, slot_freed), mut was_full) = (mpsc::channel(), false);
        while !self.is_stopping() {
            let is_full = state.config.is_disk_full() && !self.make_room(state.config);
            if is_full && !was_full {
                tracing::error!(folder = %state.config.runs.display(), "the disk is full; taking no task until there is room");
            }
            was_full = is_full;
            if is_full || state.busy.load(Ordering::Relaxed) >= self.slots {
                let _ = slot_freed.recv_timeout(STOP_POLL);
                continue;
            }
            match self.ask_for_lease(worker) {
                Ok(None) => {}
                Ok(Some(lease)) => {
                    slot_freed.try_iter().for_each(drop);
                    state.busy.fetch_add(1, Ordering::Relaxed);
                    let freed = freed.clone();
                    scope.spawn(move || {
                        lease::run_task(state, &lease);
                        state.busy.fetch_sub(1, Ordering::Relaxed);
                        let _ = freed.send(());
                    });
                }
                Err(error) if error.is_passing() => self.pause(error),
                // The server forgets a worker that has long been silent.
                Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => {
                    *worker = self.register()?.unwrap_or(worker.clone())
                }
                Err(error) => return Err(error).context("the server turned this worker away"),
            }
        }
        Ok(())
    }

    /// Gives notice, so that no run is placed here, and waits for the running tasks.
    fn drain(&self, worker: &Registered, state: &DaemonState) {
        let (deadline, mut has_told) = (Instant::now() + state.config.drain, false);
        while state.busy.load(Ordering::Relaxed) > 0 && Instant::now() < deadline {
            if !has_told {
                let notice = self.client.post(&format!("workers/{}/notice", worker.id)).timeout(RETRY_PAUSE * 5).call();
                has_told = !notice.is_err_and(|error| error.is_passing());
                tracing::info!(seconds = (deadline - Instant::now()).as_secs(), "draining: running tasks may finish");
            }
            thread::sleep(if has_told { STOP_POLL } else { RETRY_PAUSE });
        }
    }

    /// `None` if we were stopped before the server answered.
    fn register(&self) -> Result<Option<Registered>> {
        let registration = Registration {
            protocol: protocol::VERSION,
            version: env!("CARGO_PKG_VERSION").into(),
            analysis: samebits_analysis::VERSION,
            name: self.name.clone(),
            slots: self.slots,
            machine: self.executor.machine().clone(),
        };
        while !self.is_stopping() {
            match self.client.post("workers").json(&registration).call_for() {
                Ok(registered) => {
                    tracing::info!(name = self.name, host = registration.machine.host, "joined the server");
                    return Ok(Some(registered));
                }
                Err(error) if error.is_passing() => self.pause(error),
                Err(error) => return Err(error).context("the server turned this worker away"),
            }
        }
        Ok(None)
    }

    /// The server holds this call until it has a task. A blocking call cannot be broken off, so a thread makes it.
    fn ask_for_lease(&self, worker: &Registered) -> Result<Option<Lease>, CallError> {
        let request = self.client.post(&format!("workers/{}/leases", worker.id)).timeout(protocol::LONGEST_WAIT * 2);
        let (answered, answer) = mpsc::channel();
        thread::spawn(move || {
            let lease = request.call().and_then(|response| match response.status() {
                StatusCode::NO_CONTENT => Ok(None),
                _ => Ok(Some(response.json()?)),
            });
            let _ = answered.send(lease);
        });
        loop {
            match answer.recv_timeout(STOP_POLL) {
                Ok(lease) => return lease,
                Err(mpsc::RecvTimeoutError::Timeout) if !self.is_stopping() => {}
                Err(_) => return Ok(None),
            }
        }
    }

    /// Sources go first, since they are quicker to get again than images.
    fn make_room(&self, config: &DaemonConfig) -> bool {
        (config.cache.clear().is_ok() && !config.is_disk_full())
            || (self.executor.drop_idle_images().is_ok() && !config.is_disk_full())
    }

    fn pause(&self, error: CallError) {
        tracing::warn!("{:#}; trying again", anyhow::Error::from(error));
        thread::sleep(RETRY_PAUSE);
    }

    fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}

impl DaemonConfig {
    fn is_disk_full(&self) -> bool {
        resource_pressure::is_disk_full(&self.runs)
    }
}
