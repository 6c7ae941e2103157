//! What every handler shares. It holds no state of its own, so any number of servers can run side by side.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use ipnet::IpNet;
use samebits_model::api::DEFAULT_TEAM;
use samebits_model::ids::CheckId;
use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::auth::rate::RateLimiter;
use crate::blobs::Blobs;
use crate::notify::outbound::Outbound;
use crate::signals::Signals;
use crate::teams;
use crate::vault::Vault;

const CONNECTIONS: u32 = 16;

pub struct Config {
    pub database_url: String,
    pub blob_folder: PathBuf,
    /// Where users reach the server, for links.
    pub public_url: Url,
    /// How long a worker may be silent before its tasks go to another.
    pub lease: Duration,
    /// Holds the key that secrets are encrypted with.
    pub secret_key_file: PathBuf,
    /// The private ranges that webhooks and commit statuses may go to.
    pub outbound_allow: Vec<IpNet>,
    pub requests_per_minute: u32,
    pub queued_runs_per_team: u32,
}

#[derive(Clone)]
pub struct App(Arc<Shared>);

pub struct Shared {
    pub config: Config,
    pub pool: PgPool,
    pub blobs: Blobs,
    pub signals: Signals,
    pub stopping: CancellationToken,
    pub vault: Vault,
    pub outbound: Outbound,
    pub rate_limiter: RateLimiter,
    /// Reports on one check queue for its lock, and must leave connections for everyone else.
    pub reporting: Semaphore,
}

impl App {
    pub async fn open(config: Config) -> Result<Self> {
        let pool = PgPoolOptions::new()
            .max_connections(CONNECTIONS)
            .connect(&config.database_url)
            .await
            .context("cannot connect to Postgres")?;
        sqlx::migrate!().run(&pool).await.context("cannot migrate the database")?;
        teams::create(&pool, DEFAULT_TEAM).await?;
        let blobs = Blobs::in_folder(&config.blob_folder, pool.clone())?;
        Ok(Self(Arc::new(Shared {
            vault: Vault::with_key_in(&config.secret_key_file)?,
            outbound: Outbound::new(&config.outbound_allow)?,
            rate_limiter: RateLimiter::default(),
            reporting: Semaphore::new(CONNECTIONS as usize / 2),
            signals: Signals::default(),
            stopping: CancellationToken::new(),
            config,
            pool,
            blobs,
        })))
    }

    pub fn link(&self, path: &str) -> String {
        format!("{}{path}", self.config.public_url.as_str().trim_end_matches('/'))
    }

    pub fn check_link(&self, check: CheckId) -> String {
        self.link(&format!("/checks/{check}"))
    }

    pub fn lease_seconds(&self) -> f64 {
        self.config.lease.as_secs_f64()
    }
}

impl Deref for App {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}
