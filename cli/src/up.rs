//! `samebits up`

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::{Context, Result};
use clap::Args;
use samebits_model::api::Role;
use samebits_server::postgres::Cluster;
use samebits_worker::client::Client;
use samebits_worker::daemon::Daemon;

use crate::daemon_options::CacheOptions;
use crate::sandbox::{NetworkOptions, SandboxOptions};
use crate::serve::{ADMIN_TOKEN_FILE, Opened, ServerOptions};
use crate::terminal::print_line;
use crate::work;
use crate::{demo, dirs, stop_flag};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    server: ServerOptions,
    /// Use this Postgres instead of a private one
    #[arg(long, env = "DATABASE_URL", value_name = "URL", hide_env_values = true)]
    database_url: Option<String>,
    /// How many workers to run on this machine
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u32).range(0..=256))]
    workers: u32,
    /// Check the example recipes that have no project yet
    #[arg(long)]
    demo: bool,
    #[command(flatten)]
    sandbox: SandboxOptions,
    #[command(flatten)]
    network: NetworkOptions,
    #[command(flatten)]
    cache: CacheOptions,
}

pub fn run(options: &Options) -> Result<()> {
    let (stop, data) = (stop_flag()?, dirs::data_folder(options.server.data.as_deref())?);
    let (_claim, listener) = (dirs::claim(&data)?, options.server.bind()?);
    let cluster = options.database_url.is_none().then(|| Cluster::start(&data.join("postgres"))).transpose()?;
    let database_url =
        cluster.as_ref().map(Cluster::url).or(options.database_url.clone()).context("there is no database")?;
    let opened = options.server.open(listener, &data, database_url)?;
    let (daemons, config) = (daemons(options, &opened, &data, &stop)?, options.cache.config(&data)?);
    let admin = Client::new(&opened.local_url, &opened.admin_token, None)?;

    let link = opened.runtime.block_on(opened.server.sign_in_link(&opened.admin_token))?;
    print_line(format_args!("samebits is up. Sign in: {link}"))?;
    let (url, token_file) = (opened.local_url.as_str().trim_end_matches('/'), data.join(ADMIN_TOKEN_FILE));
    print_line(format_args!("For `samebits submit`: export SAMEBITS_URL={url} SAMEBITS_TOKEN_FILE={token_file:?}"))?;

    let stop_server = Arc::new(AtomicBool::new(false));
    thread::scope(|scope| {
        let workers: Vec<_> = daemons
            .into_iter()
            .map(|daemon| scope.spawn(|| complain("a worker stopped", daemon.run(&config))))
            .collect();
        if options.demo {
            scope.spawn(|| complain("the demo is incomplete", demo::submit_examples(&admin)));
        }
        // The server outlasts the workers, so that they can hand their tasks back.
        scope.spawn(|| {
            while !stop.load(Ordering::Relaxed) {
                thread::sleep(std::time::Duration::from_millis(50));
            }
            workers.into_iter().for_each(|worker| drop(worker.join()));
            stop_server.store(true, Ordering::Relaxed);
        });
        let served = opened.serve(stop_server.clone());
        stop.store(true, Ordering::Relaxed);
        served
    })
}

fn daemons(options: &Options, opened: &Opened, data: &Path, stop: &Arc<AtomicBool>) -> Result<Vec<Daemon>> {
    let token =
        opened.runtime.block_on(opened.server.keep_token(&data.join("worker-token"), "workers", Role::Worker))?;
    let runs = work::fresh_folder(&data.join("runs"))?;
    let daemon = |number| {
        let mut settings = options.sandbox.settings(&runs, options.network.policy()?);
        settings.slots = options.workers;
        settings.hide.push(data.into());
        work::daemon(
            settings,
            Client::new(&opened.local_url, &token, None)?,
            Some(format!("local-{number}")),
            1,
            stop.clone(),
        )
    };
    (1..=options.workers).map(daemon).collect()
}

fn complain(what: &str, outcome: Result<()>) {
    if let Err(error) = outcome {
        tracing::error!("{what}: {error:#}");
    }
}
