//! `samebits server`

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use ipnet::IpNet;
use samebits_model::api::Role;
use samebits_server::{Config, Server};
use tokio::runtime::Runtime;
use url::Url;

use crate::sign_in::OidcOptions;
use crate::storage::{RetentionOptions, StoreOptions};
use crate::{dirs, stop_flag};

pub const ADMIN_TOKEN_FILE: &str = "admin-token";

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    server: ServerOptions,
    #[arg(long, env = "DATABASE_URL", value_name = "URL", hide_env_values = true)]
    database_url: String,
    /// Keep a token for workers of all teams in this file, making one if it is missing
    #[arg(long, env = "SAMEBITS_WORKER_TOKEN_FILE", value_name = "FILE")]
    worker_token_file: Option<PathBuf>,
}

#[derive(Args)]
pub struct ServerOptions {
    /// The folder for all that is kept [default: ~/.local/share/samebits]
    #[arg(long, env = "SAMEBITS_DATA", value_name = "DIR")]
    pub data: Option<PathBuf>,
    #[arg(long, env = "SAMEBITS_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7878")]
    listen: String,
    /// Where users reach the server, for links [default: the address that it listens on]
    #[arg(long, env = "SAMEBITS_PUBLIC_URL", value_name = "URL")]
    public_url: Option<Url>,
    /// How long a worker may be silent before its tasks go to another
    #[arg(long, env = "SAMEBITS_LEASE_SECONDS", value_name = "N", default_value_t = 30, value_parser = clap::value_parser!(u64).range(2..=3600))]
    lease_seconds: u64,
    /// The key that projects' secrets are encrypted with, made if it is missing [default: DIR/secret-key]
    #[arg(long, env = "SAMEBITS_SECRET_KEY_FILE", value_name = "FILE")]
    secret_key_file: Option<PathBuf>,
    /// Let calls to webhooks and forges go to these private ranges
    #[arg(long, env = "SAMEBITS_WEBHOOK_ALLOW", value_name = "CIDRS", value_parser = ranges, default_value = "", hide_default_value = true)]
    webhook_allow: Ranges,
    /// How many requests each token may make in a minute
    #[arg(long, env = "SAMEBITS_RATE_LIMIT", value_name = "N", default_value_t = 3000, value_parser = clap::value_parser!(u32).range(1..))]
    rate_limit: u32,
    /// How many runs a team's unfinished checks may ask for in all
    #[arg(long, env = "SAMEBITS_QUEUE_LIMIT", value_name = "N", default_value_t = 20_000)]
    queue_limit: u32,
    /// How many connections to Postgres this server may hold
    #[arg(long, env = "SAMEBITS_DATABASE_CONNECTIONS", value_name = "N", default_value_t = 16, value_parser = clap::value_parser!(u32).range(4..=1000))]
    database_connections: u32,
    #[command(flatten)]
    store: StoreOptions,
    #[command(flatten)]
    retention: RetentionOptions,
    #[command(flatten)]
    oidc: OidcOptions,
}

/// Under a name of its own, clap takes the list as one value.
type Ranges = Vec<IpNet>;

/// A server that is ready to answer.
pub struct Opened {
    pub runtime: Runtime,
    pub server: Server,
    pub admin_token: String,
    /// How this machine reaches it.
    pub local_url: Url,
    listener: TcpListener,
}

pub fn run(options: &Options) -> Result<()> {
    let (stop, data) = (stop_flag()?, dirs::data_folder(options.server.data.as_deref())?);
    let opened = options.server.open(options.server.bind()?, &data, options.database_url.clone())?;
    if let Some(file) = &options.worker_token_file {
        opened.runtime.block_on(opened.server.keep_token(&std::path::absolute(file)?, "workers", Role::Worker))?;
    }
    tracing::info!(
        "listening on {}; the admin token is in {}",
        opened.listener.local_addr()?,
        data.join(ADMIN_TOKEN_FILE).display()
    );
    opened.serve(stop)
}

impl ServerOptions {
    pub fn bind(&self) -> Result<TcpListener> {
        TcpListener::bind(&self.listen)
            .with_context(|| format!("cannot listen on {}; name another address with --listen", self.listen))
    }

    pub fn open(&self, listener: TcpListener, data: &Path, database_url: String) -> Result<Opened> {
        let local_url = local_url(listener.local_addr()?)?;
        let config = Config {
            database_url,
            connections: self.database_connections,
            storage: self.store.storage(data),
            retention: self.retention.retention(),
            public_url: self.public_url.clone().unwrap_or_else(|| local_url.clone()),
            lease: Duration::from_secs(self.lease_seconds),
            secret_key_file: std::path::absolute(
                self.secret_key_file.clone().unwrap_or_else(|| data.join("secret-key")),
            )?,
            outbound_allow: self.webhook_allow.clone(),
            requests_per_minute: self.rate_limit,
            queued_runs_per_team: self.queue_limit,
            oidc: self.oidc.config(),
        };
        let runtime = Runtime::new()?;
        let server = runtime.block_on(Server::open(config))?;
        let admin_token = runtime.block_on(server.keep_token(&data.join(ADMIN_TOKEN_FILE), "admin", Role::Admin))?;
        Ok(Opened { runtime, server, admin_token, local_url, listener })
    }
}

impl Opened {
    pub fn serve(self, stop: Arc<AtomicBool>) -> Result<()> {
        let stopped = async move {
            while !stop.load(Ordering::Relaxed) {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        self.listener.set_nonblocking(true)?;
        self.runtime
            .block_on(async { self.server.serve(tokio::net::TcpListener::from_std(self.listener)?, stopped).await })
    }
}

fn ranges(list: &str) -> Result<Ranges, String> {
    let range = |text: &str| {
        text.parse()
            .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
            .map_err(|_| format!("{text} is not a range such as 10.0.0.0/8"))
    };
    list.split([',', ' ']).filter(|text| !text.is_empty()).map(range).collect()
}

fn local_url(address: SocketAddr) -> Result<Url> {
    let host =
        if address.ip().is_unspecified() { format!("localhost:{}", address.port()) } else { address.to_string() };
    Ok(format!("http://{host}").parse()?)
}
