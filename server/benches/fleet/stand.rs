//! A server in a process of its own, with a Postgres of its own.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::Process;
use samebits_model::api::Role;
use samebits_server::postgres::Cluster;
use samebits_server::{Config, Retention, Server, Storage};
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, PgPool};
use tempfile::TempDir;

/// For requests. One more listens.
pub const CONNECTIONS: u32 = 20;

pub struct Stand {
    pub url: String,
    pub worker_token: String,
    pub cluster: Cluster,
    admin_token: String,
    server: Child,
    pool: PgPool,
    http: reqwest::Client,
    home: TempDir,
}

/// In seconds.
#[derive(Clone, Copy)]
pub struct Cpu {
    pub server: f64,
    pub postgres: f64,
}

/// What the child process does. Leases are long, so that workers stay online between rounds.
pub async fn serve(database_url: &str, home: &Path) -> Result<()> {
    let (listener, day) = (tokio::net::TcpSocket::new_v4()?, Duration::from_hours(24));
    listener.bind("127.0.0.1:0".parse()?)?;
    let listener = listener.listen(4096)?;
    let url = format!("http://{}", listener.local_addr()?);
    let server = Server::open(Config {
        database_url: database_url.into(),
        connections: CONNECTIONS + 1,
        storage: Storage::Folder(home.join("blobs")),
        retention: Retention { age: day, bytes_per_team: None, check_age: None, interval: day, removal_delay: day },
        public_url: url.parse()?,
        lease: Duration::from_hours(1),
        secret_key_file: home.join("secret-key"),
        outbound_allow: Vec::new(),
        requests_per_minute: 1_000_000,
        queued_runs_per_team: 1_000_000,
        oidc: None,
    });
    let server = server.await?;
    server.keep_token(&home.join("admin"), "admin", Role::Admin).await?;
    server.keep_token(&home.join("worker"), "workers", Role::Worker).await?;
    println!("{url}");
    server.serve(listener, std::future::pending()).await
}

impl Stand {
    pub async fn start() -> Result<Self> {
        let home = tempfile::tempdir()?;
        let cluster = Cluster::start(&home.path().join("postgres"))?;
        let mut command = Command::new(std::env::current_exe()?);
        let mut server = command.args(["serve", &cluster.url()]).arg(home.path()).stdout(Stdio::piped()).spawn()?;
        let url = BufReader::new(server.stdout.take().context("no pipe")?).lines().next().context("no server")??;
        let token = |name| fs::read_to_string(home.path().join(name)).map(|token| token.trim().to_owned());
        let (pool, http) = (PgPool::connect(&cluster.url()).await?, reqwest::Client::builder().no_proxy().build()?);
        Ok(Self {
            url,
            worker_token: token("worker")?,
            admin_token: token("admin")?,
            cluster,
            server,
            pool,
            http,
            home,
        })
    }

    pub async fn post(&self, path: &str, body: Value) -> Result<Value> {
        let request = self.http.post(format!("{}/api/v1/{path}", self.url)).bearer_auth(&self.admin_token);
        Ok(request.json(&body).send().await?.error_for_status()?.json().await?)
    }

    pub async fn submit(&self, team: &str, name: &str, runs: u32) -> Result<Value> {
        let recipe = json!({ "name": name, "build": "make", "artifacts": ["out"], "runs": runs, "source": { "files": { "name": name } } });
        self.post(&format!("checks?team={team}"), recipe).await
    }

    pub async fn metric(&self, name: &str) -> Result<usize> {
        let text =
            self.http.get(format!("{}/metrics", self.url)).bearer_auth(&self.admin_token).send().await?.text().await?;
        let value = text.lines().find_map(|line| line.strip_prefix("samebits_")?.strip_prefix(name));
        Ok(value.with_context(|| format!("no metric {name}"))?.trim().parse()?)
    }

    pub async fn execute(&self, statements: &str) -> Result<()> {
        Ok(sqlx::raw_sql(AssertSqlSafe(statements)).execute(&self.pool).await.map(drop)?)
    }

    pub async fn count(&self, query: &str) -> Result<usize> {
        Ok(sqlx::query_scalar::<_, i64>(AssertSqlSafe(query)).fetch_one(&self.pool).await? as usize)
    }

    pub async fn until_none(&self, query: &str) -> Result<()> {
        for _ in 0..6000 {
            if self.count(query).await? == 0 {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        anyhow::bail!("never came to 0: {query}")
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(Pid::from_raw(self.server.id() as i32), signal)?)
    }

    pub fn cpu(&self) -> Result<Cpu> {
        let state = fs::read_to_string(self.home.path().join("postgres/data/postmaster.pid"))?;
        let leader = state.lines().next().unwrap_or_default().parse()?;
        let children = Process::new(leader)?.task_main_thread()?.children()?;
        ensure!(!children.is_empty(), "Postgres has no processes");
        let postgres = children.into_iter().chain([leader as u32]).map(cpu_seconds).sum();
        Ok(Cpu { server: cpu_seconds(self.server.id()), postgres })
    }
}

impl Drop for Stand {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

/// With that of the children that it has reaped.
fn cpu_seconds(process: u32) -> f64 {
    let Ok(stat) = Process::new(process as i32).and_then(|process| process.stat()) else { return 0.0 };
    ((stat.utime + stat.stime) as f64 + (stat.cutime + stat.cstime) as f64) / procfs::ticks_per_second() as f64
}
