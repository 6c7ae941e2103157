//! What every handler shares. It holds no state of its own, so any number of servers can run side by side.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use samebits_model::api::DEFAULT_TEAM;
use samebits_model::ids::CheckId;
use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::blobs::Blobs;
use crate::signals::Signals;
use crate::teams;

pub struct Config {
    pub database_url: String,
    pub blob_folder: PathBuf,
    /// Where users reach the server, for links.
    pub public_url: Url,
    /// How long a worker may be silent before its tasks go to another.
    pub lease: Duration,
}

#[derive(Clone)]
pub struct App(Arc<Shared>);

pub struct Shared {
    pub config: Config,
    pub pool: PgPool,
    pub blobs: Blobs,
    pub signals: Signals,
    pub stopping: CancellationToken,
}

impl App {
    pub async fn open(config: Config) -> Result<Self> {
        let pool = PgPoolOptions::new()
            .max_connections(16)
            .connect(&config.database_url)
            .await
            .context("cannot connect to Postgres")?;
        sqlx::migrate!().run(&pool).await.context("cannot migrate the database")?;
        teams::create(&pool, DEFAULT_TEAM).await?;
        let blobs = Blobs::in_folder(&config.blob_folder, pool.clone())?;
        Ok(Self(Arc::new(Shared {
            config,
            pool,
            blobs,
            signals: Signals::default(),
            stopping: CancellationToken::new(),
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
