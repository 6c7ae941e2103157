//! What every handler shares. It holds no state of its own, so any number of servers can run side by side.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use ipnet::IpNet;
use samebits_model::api::DEFAULT_TEAM;
use samebits_model::ids::CheckId;
use sqlx::migrate::Migrator;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{Connection, PgPool};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::auth::ci::IssuerKeys;
use crate::auth::oidc::OidcConfig;
use crate::auth::rate::RateLimiter;
use crate::blobs::Blobs;
use crate::blobs::retention::Retention;
use crate::blobs::store::Storage;
use crate::checks::matrix::MatrixTurns;
use crate::metrics::Metrics;
use crate::notify::outbound::Outbound;
use crate::queue::completion_limiter::CompletionLimiter;
use crate::queue::waiters::Waiters;
use crate::signals::Signals;
use crate::vault::Vault;
use crate::{attestation, installation, teams};

pub static MIGRATOR: Migrator = sqlx::migrate!();

pub struct Config {
    pub database_url: String,
    pub connections: u32,
    pub storage: Storage,
    pub retention: Retention,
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
    /// The provider through which people sign in.
    pub oidc: Option<OidcConfig>,
}

#[derive(Clone)]
pub struct App(Arc<Shared>);

pub struct Shared {
    pub config: Config,
    pub pool: PgPool,
    pub blobs: Blobs,
    pub signals: Signals,
    pub waiters: Waiters,
    pub metrics: Metrics,
    pub stopping: CancellationToken,
    pub vault: Vault,
    pub outbound: Outbound,
    pub rate_limiter: RateLimiter,
    pub reporting: CompletionLimiter,
    pub matrix_turns: MatrixTurns,
    pub issuer_keys: IssuerKeys,
    pub is_database_down: watch::Sender<bool>,
}

impl App {
    pub async fn open(config: Config) -> Result<Self> {
        let pool = connect(&config.database_url, config.connections).await?;
        MIGRATOR.run(&pool).await.context("cannot migrate the database")?;
        teams::create(&pool, DEFAULT_TEAM).await?;
        let (blobs, vault) =
            (Blobs::open(&config.storage, pool.clone())?, Vault::with_key_in(&config.secret_key_file)?);
        installation::join(&pool, &vault, &blobs).await?;
        attestation::keys::ensure_one(&pool, &vault).await?;
        Ok(Self(Arc::new(Shared {
            vault,
            outbound: Outbound::new(&config.outbound_allow)?,
            rate_limiter: RateLimiter::default(),
            reporting: CompletionLimiter::new(config.connections as usize / 2),
            matrix_turns: MatrixTurns::default(),
            issuer_keys: IssuerKeys::default(),
            is_database_down: watch::Sender::default(),
            waiters: Waiters::default(),
            metrics: Metrics::default(),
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

pub async fn connect(database_url: &str, connections: u32) -> Result<PgPool> {
    let options = PgPoolOptions::new()
        .max_connections(connections)
        .after_connect(|connection, _| {
            // A server that freezes must not keep a check locked, and our statements are too short to be worth compiling.
            let settings = sqlx::raw_sql("set idle_in_transaction_session_timeout = '60s'; set jit = off");
            Box::pin(async move { sqlx::Executor::execute(connection, settings).await.map(drop) })
        })
        // The pool tries each connection as it comes back, so one that has only just done so needs no second try.
        .test_before_acquire(false)
        .before_acquire(|connection, state| {
            Box::pin(async move {
                if state.idle_for > Duration::from_millis(500) {
                    connection.ping().await?;
                }
                Ok(true)
            })
        });
    let target: PgConnectOptions = database_url.parse().context("the database's URL is malformed")?;
    // PgBouncer refuses this parameter, and floats travel in binary anyway.
    options.connect_with(target.extra_float_digits(None)).await.context("cannot connect to Postgres")
}

impl Deref for App {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}
