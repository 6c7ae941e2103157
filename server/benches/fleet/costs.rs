//! What each thing that a fleet does costs in CPU time, and how soon an idle worker starts, on 1,000 separate hosts.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use futures_util::stream::{self, FuturesUnordered, StreamExt, TryStreamExt};
use samebits_model::task::Work;

use crate::crowd::{self, WORKERS, Worker};
use crate::median;
use crate::stand::Stand;

const WAKINGS: usize = 51;
const CHECKS: usize = 1000;
const OPEN: &str = "select count(*) from checks where ended_at is null";
/// So that each request writes its worker down, as it does when seconds lie between them.
pub const AGE_WORKERS: &str = "update workers set last_seen_at = now() - interval '1 hour'";

pub async fn measure() -> Result<()> {
    let stand = Stand::start().await?;
    let crowd = crowd::gather(&stand, WORKERS, WORKERS).await?;
    println!("CPU time in ms\n| Each | Server | Postgres |\n|---|--:|--:|");

    // The first round warms connections and plans.
    whole_checks(&stand, &crowd, "warm", CHECKS / 5).await?;
    stand.execute("vacuum analyze").await?;
    let size = async || stand.count("select pg_database_size(current_database())").await;
    let before = size().await?;
    cost(&stand, "Check of two runs", CHECKS, whole_checks(&stand, &crowd, "cost", CHECKS)).await?;
    let grown = size().await? - before;

    stand.execute(AGE_WORKERS).await?;
    let mut asking: FuturesUnordered<_> = crowd.iter().map(Worker::ask).collect();
    tokio::select! {
        _ = asking.next() => anyhow::bail!("a worker stopped waiting"),
        waited = cost(&stand, "Idle worker's request", WORKERS, until_waiting(&stand, WORKERS)) => waited?,
    }
    let mut in_use = usize::MAX;
    for _ in 0..5 {
        in_use = in_use.min(stand.metric("busy_connections").await?);
    }
    let (mut accepted, mut leased, mut leases) = (Vec::new(), Vec::new(), Vec::new());
    for number in 0..WAKINGS {
        let (clock, name) = (Instant::now(), format!("wake-{number}"));
        let timed = || clock.elapsed().as_secs_f64() * 1000.0;
        let submit = async { stand.submit("default", &name, 2).await.map(|_| timed()) };
        let (submitted, (lease, waited)) = tokio::join!(submit, async { (asking.next().await, timed()) });
        accepted.push(submitted?);
        leased.push(waited);
        leases.extend(lease.transpose()?.flatten());
    }
    ensure!(leases.len() == WAKINGS, "a worker was not woken");
    drop(asking);

    println!("The database grows by {} KB a check.", grown / CHECKS / 1000);
    println!("Connections in use with {WORKERS} workers waiting: {in_use}.");
    println!(
        "A submission is answered after {:.1} ms, and a worker has its task after {:.1} ms.",
        median(accepted),
        median(leased)
    );
    // One listens, and the pool may not yet have taken back the one that the scrape used.
    ensure!(in_use <= 2, "idle workers must hold no connection");
    Ok(())
}

/// From submission to verdict, each with a new source and a new artifact, while all the workers ask for tasks.
async fn whole_checks(stand: &Stand, crowd: &[Worker], name: &str, count: usize) -> Result<()> {
    let work = async |worker: &Worker| -> Result<()> {
        loop {
            let Some(lease) = worker.ask().await? else { continue };
            let bytes = match &lease.work {
                Work::Build { script, .. } => format!("built from {}", script.snapshot),
                _ => lease.task.to_string(),
            };
            worker.finish(&lease, &bytes).await?;
        }
    };
    let submit = async {
        let one = async |number| stand.submit("default", &format!("{name}-{number}"), 2).await.map(drop);
        stream::iter(0..count).map(Ok).try_for_each_concurrent(4, one).await?;
        stand.until_none(OPEN).await
    };
    tokio::select! {
        failed = try_join_all(crowd.iter().map(work)) => failed.map(drop)?,
        submitted = submit => submitted?,
    }
    ensure!(stand.count("select count(*) from checks where verdict is distinct from 'reproducible'").await? == 0);
    until_waiting(stand, 0).await
}

async fn until_waiting(stand: &Stand, count: usize) -> Result<()> {
    while stand.metric("waiting_workers").await? != count {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    Ok(())
}

pub async fn cost(stand: &Stand, what: &str, count: usize, doing: impl Future<Output = Result<()>>) -> Result<()> {
    let before = stand.cpu()?;
    doing.await?;
    let (after, each) = (stand.cpu()?, 1000.0 / count as f64);
    println!(
        "| {what} | {:.2} | {:.2} |",
        (after.server - before.server) * each,
        (after.postgres - before.postgres) * each
    );
    Ok(())
}
