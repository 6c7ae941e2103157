//! A worker's life: join a server, lease tasks while a slot is free, and hand them back on the way out.

mod lease;

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::{Method, StatusCode};
use samebits_model::protocol::{self, Lease, Registered, Registration};

use crate::client::{Call, CallError, Client};
use crate::executor::Executor;

const RETRY_PAUSE: Duration = Duration::from_secs(1);
const STOP_POLL: Duration = Duration::from_millis(100);

pub struct Daemon {
    pub client: Client,
    pub executor: Executor,
    pub name: String,
    pub slots: u32,
    pub stop: Arc<AtomicBool>,
}

impl Daemon {
    /// Returns once `stop` is set and the running tasks are handed back, or when the server turns us away for good.
    pub fn run(self) -> Result<()> {
        let Some(mut worker) = self.register()? else { return Ok(()) };
        let busy = AtomicU32::new(0);
        let served = thread::scope(|scope| {
            let (freed, slot_freed) = mpsc::channel();
            while !self.is_stopping() {
                if busy.load(Ordering::Relaxed) >= self.slots {
                    let _ = slot_freed.recv_timeout(STOP_POLL);
                    continue;
                }
                match self.ask_for_lease(&worker) {
                    Ok(None) => {}
                    Ok(Some(lease)) => {
                        busy.fetch_add(1, Ordering::Relaxed);
                        let (daemon, busy, freed) = (&self, &busy, freed.clone());
                        scope.spawn(move || {
                            lease::fulfil(daemon, &lease);
                            busy.fetch_sub(1, Ordering::Relaxed);
                            let _ = freed.send(());
                        });
                    }
                    Err(error) if error.is_passing() => self.pause(error),
                    // The server forgets a worker that has long been silent.
                    Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => {
                        worker = self.register()?.unwrap_or(worker.clone())
                    }
                    Err(error) => return Err(error).context("the server turned this worker away"),
                }
            }
            Ok(())
        });
        let _ = self.client.request(Method::DELETE, &format!("workers/{}", worker.id)).timeout(RETRY_PAUSE * 2).call();
        served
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
                    tracing::info!("{} joined on host {}", self.name, registration.machine.host);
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
        let request = self.client.post(&format!("workers/{}/leases", worker.id));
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

    fn pause(&self, error: CallError) {
        tracing::warn!("{:#}; trying again", anyhow::Error::from(error));
        thread::sleep(RETRY_PAUSE);
    }

    fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}
