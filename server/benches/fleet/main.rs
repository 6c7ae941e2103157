//! Simulated workers against a real server and Postgres on loopback. docs/benchmarks.md explains the figures.

mod costs;
mod crowd;
mod floor;
mod renewals;
mod stand;

use std::time::Instant;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use serde_json::json;

use self::crowd::{WORKERS, Worker};
use self::stand::{CONNECTIONS, Stand};

const TEAMS: usize = 8;
const ROUNDS: usize = 9;
const BYTES: &str = "the same in every run";

/// A stand whose queue holds the varied runs of checks that ask for 200 runs each.
struct Backlog {
    stand: Stand,
    crowd: Vec<Worker>,
}

fn main() -> Result<()> {
    #[expect(deprecated, reason = "the program itself uses ring")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
    let runtime = tokio::runtime::Runtime::new()?;
    match &Vec::from_iter(std::env::args())[1..] {
        [command, database_url, home] if command == "serve" => {
            runtime.block_on(stand::serve(database_url, home.as_ref()))
        }
        _ => runtime.block_on(measure()),
    }
}

async fn measure() -> Result<()> {
    costs::measure().await?;
    let (short, long) = (Backlog::of(8).await?, Backlog::of(512).await?);
    let (mut to_floor, mut to_short) = (Vec::new(), Vec::new());
    println!("\nTasks a second\n| Server | pgbench | 1,000 queued | 100,000 queued | Load |\n|--:|--:|--:|--:|--:|");
    for _ in 0..ROUNDS {
        let rates = [long.serve(4).await?, long.floor(4).await?, short.serve(1).await?, long.serve(1).await?];
        let load = <procfs::LoadAverage as procfs::Current>::current()?.one;
        println!("| {} | {} |", rates.map(|rate| format!("{rate:.0}")).join(" | "), load);
        to_floor.push(rates[0] / rates[1]);
        to_short.push(rates[3] / rates[2]);
    }
    let (to_floor, to_short) = (median(to_floor), median(to_short));
    println!("Median ratios: server to pgbench {to_floor:.2}; long queue to short {to_short:.2}");
    renewals::measure(&long.stand, CONNECTIONS as usize).await?;
    ensure!(to_floor >= 0.5, "the server must reach half the rate of pgbench");
    ensure!(to_short >= 0.8, "a long queue may cost a fifth at most");
    Ok(())
}

impl Backlog {
    async fn of(checks: usize) -> Result<Self> {
        let stand = Stand::start().await?;
        let crowd = crowd::gather(&stand, WORKERS, CONNECTIONS as usize).await?;
        for team in 0..TEAMS {
            stand.post("teams", json!({ "name": format!("team-{team}") })).await?;
        }
        for check in 0..checks {
            stand.submit(&format!("team-{}", check % TEAMS), &format!("project-{check}"), 200).await?;
        }
        for _fetches_then_baselines in 0..2 {
            let leases = try_join_all(crowd[..checks].iter().map(Worker::lease)).await?;
            for (worker, lease) in crowd.iter().zip(&leases) {
                worker.finish(lease, BYTES).await?;
            }
        }
        stand.execute("vacuum analyze").await?;
        ensure!(stand.count("select count(*) from tasks where state = 'queued'").await? == checks * 199);
        Ok(Self { stand, crowd })
    }

    /// Every worker leases and reports so many tasks.
    async fn serve(&self, each: usize) -> Result<f64> {
        let clock = Instant::now();
        let work = async |worker: &Worker| {
            for _ in 0..each {
                worker.finish(&worker.lease().await?, BYTES).await?;
            }
            anyhow::Ok(())
        };
        try_join_all(self.crowd.iter().map(work)).await?;
        let rate = (WORKERS * each) as f64 / clock.elapsed().as_secs_f64();
        self.refill(WORKERS * each).await.map(|()| rate)
    }

    /// The server is frozen meanwhile, so that its upkeep takes nothing from pgbench.
    async fn floor(&self, each: usize) -> Result<f64> {
        self.stand.signal(Signal::SIGSTOP)?;
        let rate = floor::rate(&self.stand, WORKERS * each, BYTES)?;
        self.stand.signal(Signal::SIGCONT)?;
        self.refill(WORKERS * each).await.map(|()| rate)
    }

    async fn refill(&self, done: usize) -> Result<()> {
        const DONE: &str = "state = 'done' and key like '%/vary/%'";
        ensure!(self.stand.count(&format!("select count(*) from tasks where {DONE}")).await? == done);
        let undo = format!(
            "update checks set state = 'running', ended_at = null, processed_tasks = 2, wanted_tasks = 199, unprocessed_tasks = 0, catch_up_at = null
             where id in (select check_id from tasks where {DONE});
             delete from artifacts using tasks where id = run_id and {DONE};
             update tasks set state = 'queued', lease_id = null, result = null, ended_at = null where {DONE}"
        );
        self.stand.execute(&undo).await?;
        self.stand.execute("vacuum tasks, ready_tasks, checks, artifacts").await?;
        self.stand.execute("checkpoint").await
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
