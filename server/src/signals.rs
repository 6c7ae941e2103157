//! Wakes waiting requests, on every server, when Postgres has news for them.

use std::time::Duration;

use sqlx::postgres::PgListener;
use sqlx::{PgConnection, PgPool};
use strum::{EnumCount, EnumString, IntoStaticStr};
use tokio::sync::watch;

const CHANNEL: &str = "samebits";

#[derive(Clone, Copy, EnumCount, EnumString, IntoStaticStr)]
pub enum Signal {
    TaskQueued,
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

    pub async fn relay(&self, pool: &PgPool) {
        loop {
            if let Err(error) = self.listen(pool).await {
                tracing::warn!("cannot listen to Postgres: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }

    async fn listen(&self, pool: &PgPool) -> sqlx::Result<()> {
        let mut listener = PgListener::connect_with(pool).await?;
        listener.listen(CHANNEL).await?;
        // Anything may have happened while nobody listened.
        self.0.iter().for_each(|sender| sender.send_replace(()));
        while let Some(notification) = listener.try_recv().await? {
            if let Ok(signal) = notification.payload().parse::<Signal>() {
                self.0[signal as usize].send_replace(());
            }
        }
        Ok(())
    }
}
