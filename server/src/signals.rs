//! Wakes waiting requests, on every server, when Postgres has news for them.

use std::time::Duration;

use sqlx::PgConnection;
use sqlx::postgres::PgListener;
use strum::{EnumCount, EnumString, IntoStaticStr};
use tokio::sync::watch;

use crate::app::App;
use crate::queue::idle;

/// It carries the names of signals, and the ids of tasks as the queue's trigger announces them.
const CHANNEL: &str = "samebits";
/// With no beat for this long, the connection counts as dead.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, EnumCount, EnumString, IntoStaticStr)]
pub enum Signal {
    Beat,
    WorkerResumed,
    CheckEnded,
    DeliveryDue,
}

#[derive(Default)]
pub struct Signals([watch::Sender<()>; Signal::COUNT]);

impl Signal {
    /// Takes effect when the transaction commits.
    pub async fn send(self, connection: &mut PgConnection) -> sqlx::Result<()> {
        sqlx::query!("select pg_notify($1, $2)", CHANNEL, <&str>::from(self)).execute(connection).await.map(drop)
    }
}

impl Signals {
    /// Subscribe before looking, so that news between the look and the wait is not lost.
    pub fn subscribe(&self, signal: Signal) -> watch::Receiver<()> {
        self.0[signal as usize].subscribe()
    }
}

pub async fn relay(app: &App) {
    loop {
        if let Err(error) = listen(app).await {
            tracing::warn!(%error, "cannot listen to Postgres");
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

async fn listen(app: &App) -> anyhow::Result<()> {
    let mut listener = PgListener::connect_with(&app.pool).await?;
    listener.listen(CHANNEL).await?;
    // Anything may have happened while nobody listened.
    app.signals.0.iter().for_each(|sender| sender.send_replace(()));
    while let Some(notification) = tokio::time::timeout(LONGEST_SILENCE, listener.try_recv()).await?? {
        if let Ok(task) = notification.payload().parse() {
            idle::announce(app, task);
        } else if let Ok(signal) = notification.payload().parse::<Signal>() {
            app.signals.0[signal as usize].send_replace(());
        }
    }
    Ok(())
}
