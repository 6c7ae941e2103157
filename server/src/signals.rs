//! Wakes waiting requests, on every server, when Postgres has news for them.

use std::time::Duration;

use samebits_model::ids::CheckId;
use sqlx::PgConnection;
use sqlx::postgres::PgListener;
use strum::{EnumCount, EnumString, IntoStaticStr};
use tokio::sync::watch;

use crate::app::App;
use crate::availability;
use crate::queue::waiters;

/// It carries the names of signals, the endings of checks, and the ids of tasks as the queue's trigger announces them.
const CHANNEL: &str = "samebits";
const ENDED: &str = "ended ";
/// With no beat for this long, the connection counts as dead.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, EnumCount, EnumString, IntoStaticStr)]
pub enum Signal {
    Beat,
    WorkerResumed,
    DeliveryDue,
}

#[derive(Default)]
pub struct Signals {
    named: [watch::Sender<()>; Signal::COUNT],
    /// By the last byte of a check's id, so that one ending does not send every waiting client to the database.
    endings: [[watch::Sender<()>; 16]; 16],
}

impl Signal {
    /// Takes effect when the transaction commits.
    pub async fn send(self, connection: &mut PgConnection) -> sqlx::Result<()> {
        notify(connection, self.into()).await
    }
}

pub async fn send_ending(connection: &mut PgConnection, check: CheckId) -> sqlx::Result<()> {
    notify(connection, &format!("{ENDED}{check}")).await
}

async fn notify(connection: &mut PgConnection, payload: &str) -> sqlx::Result<()> {
    sqlx::query!("select pg_notify($1, $2)", CHANNEL, payload).execute(connection).await.map(drop)
}

impl Signals {
    /// Subscribe before looking, so that news between the look and the wait is not lost.
    pub fn subscribe(&self, signal: Signal) -> watch::Receiver<()> {
        self.named[signal as usize].subscribe()
    }

    pub fn ending(&self, check: CheckId) -> &watch::Sender<()> {
        &self.endings.as_flattened()[usize::from(check.0.as_bytes()[15])]
    }
}

pub async fn relay(app: &App) {
    loop {
        if let Err(error) = listen(app).await {
            tracing::warn!(%error, "cannot listen to Postgres");
            tokio::time::sleep(RETRY_PAUSE).await;
        }
        availability::wait_for_database(app).await;
    }
}

async fn listen(app: &App) -> anyhow::Result<()> {
    let mut listener = PgListener::connect_with(&app.pool).await?;
    listener.eager_reconnect(false);
    listener.listen(CHANNEL).await?;
    // Anything may have happened while nobody listened.
    app.signals.named.iter().chain(app.signals.endings.as_flattened()).for_each(|sender| sender.send_replace(()));
    while let Some(notification) = tokio::time::timeout(LONGEST_SILENCE, listener.try_recv()).await?? {
        if let Ok(task) = notification.payload().parse() {
            waiters::announce(app, task);
        } else if let Ok(signal) = notification.payload().parse::<Signal>() {
            app.signals.named[signal as usize].send_replace(());
        } else if let Some(Ok(check)) = notification.payload().strip_prefix(ENDED).map(str::parse) {
            app.signals.ending(check).send_replace(());
        }
    }
    Ok(())
}
