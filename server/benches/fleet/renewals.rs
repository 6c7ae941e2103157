//! 10,000 busy workers, each on a connection of its own, renew their leases.

use std::time::Instant;

use anyhow::Result;
use futures_util::stream::{self, StreamExt, TryStreamExt};

use crate::costs::{AGE_WORKERS, cost};
use crate::crowd::{self, Worker};
use crate::median;
use crate::stand::Stand;

const WORKERS: usize = 10_000;
const SLOTS: usize = 2;
const AT_ONCE: usize = 64;
const ROUNDS: usize = 3;

/// The stand's queue must have a task for each slot.
pub async fn measure(stand: &Stand, hosts: usize) -> Result<()> {
    let crowd = crowd::gather(stand, WORKERS, hosts).await?;
    let fill = async |worker: &Worker| stream::iter(0..SLOTS).then(|_| worker.lease()).try_collect::<Vec<_>>().await;
    let leases: Vec<_> = stream::iter(&crowd).map(fill).buffered(AT_ONCE).try_collect().await?;
    let mut rates = Vec::new();
    println!("\nCPU time in ms\n| Each | Server | Postgres |\n|---|--:|--:|");
    for _ in 0..ROUNDS {
        stand.execute(AGE_WORKERS).await?;
        let (clock, all) = (Instant::now(), stream::iter(crowd.iter().zip(&leases)).map(Ok));
        let round = all.try_for_each_concurrent(AT_ONCE, |(worker, leases)| worker.renew(leases));
        cost(stand, "Renewal of a worker's two leases", WORKERS, round).await?;
        rates.push(WORKERS as f64 / clock.elapsed().as_secs_f64());
    }
    println!("Of {WORKERS} workers, {:.0} renew in a second.", median(rates));
    Ok(())
}
