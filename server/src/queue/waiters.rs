//! The workers that wait at this server. A new task wakes one that can take it, and leaves the others asleep.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use samebits_model::ids::{TaskId, TeamId, WorkerId};
use samebits_model::machine::Machine;
use samebits_model::task::Needs;
use tokio::sync::oneshot;

use crate::app::App;
use crate::auth::Teams;
use crate::error::Result;

#[derive(Default)]
pub struct Waiters {
    registrations: Mutex<Registrations>,
    tickets: AtomicU64,
    announced: AtomicU64,
}

/// By ticket, so the longest waiting comes first.
type Registrations = BTreeMap<u64, (Arc<Waiter>, oneshot::Sender<WakeGuard>)>;

pub struct Waiter {
    pub worker: WorkerId,
    pub machine: Machine,
    pub teams: Teams,
}

/// A woken worker drops this once it has looked. If the task is still there, the next worker is woken.
pub type WakeGuard = oneshot::Sender<()>;

/// Given up when it is dropped.
pub struct Registration<'a> {
    waiters: &'a Waiters,
    ticket: u64,
    pub woken: oneshot::Receiver<WakeGuard>,
}

impl Waiters {
    pub fn register(&self, waiter: Arc<Waiter>) -> Registration<'_> {
        let (ticket, (wake, woken)) = (self.tickets.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        self.lock().insert(ticket, (waiter, wake));
        Registration { waiters: self, ticket, woken }
    }

    /// How many tasks this server has heard of. If it moves while a worker is not registered, the worker must look again.
    pub fn announced(&self) -> u64 {
        self.announced.load(Ordering::SeqCst)
    }

    pub fn count(&self) -> usize {
        self.lock().len()
    }

    fn wake(&self, fits: impl Fn(&Waiter) -> bool, turn: WakeGuard) -> Option<WorkerId> {
        let (_, (waiter, wake)) = self.lock().extract_if(.., |_, (waiter, _)| fits(waiter)).next()?;
        let _ = wake.send(turn);
        Some(waiter.worker)
    }

    fn lock(&self) -> MutexGuard<'_, Registrations> {
        self.registrations.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.waiters.lock().remove(&self.ticket);
    }
}

pub fn announce(app: &App, task: TaskId) {
    app.waiters.announced.fetch_add(1, Ordering::SeqCst);
    if app.waiters.count() > 0 {
        let app = app.clone();
        tokio::spawn(async move {
            if let Err(error) = find_taker(&app, task).await {
                tracing::warn!(%task, %error, "cannot wake a worker");
            }
        });
    }
}

/// A woken worker may be given an older task, or have left, so this goes on until the task is taken or nobody fits.
async fn find_taker(app: &App, task: TaskId) -> Result<()> {
    let mut woken = HashSet::new();
    loop {
        let row = sqlx::query!("select team_id, labels, hosts, network, state from tasks where id = $1", task.0);
        let Some(row) = row.fetch_optional(&app.pool).await?.filter(|row| row.state == "queued") else { return Ok(()) };
        let (team, needs) = (TeamId(row.team_id), Needs { labels: row.labels, hosts: row.hosts, network: row.network });
        let fits = |waiter: &Waiter| {
            waiter.teams.includes(team) && needs.met_by(&waiter.machine) && !woken.contains(&waiter.worker)
        };
        let (turn, has_looked) = oneshot::channel();
        let Some(worker) = app.waiters.wake(fits, turn) else { return Ok(()) };
        woken.insert(worker);
        let _ = has_looked.await;
    }
}
