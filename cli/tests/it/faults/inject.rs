//! What is done to the cluster. Each fault is undone before the next of its line.

use std::thread::sleep;
use std::time::Duration;

use super::Dice;
use super::cluster::{LEASE_SECONDS, SERVERS, TestCluster, WORKERS};
use crate::support::eventually;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillWorker,
    PauseWorker,
    CutOffWorker,
    FillDisk,
    KillServer,
    KillPostgres,
    KillStore,
}

/// The two lines run side by side, so their faults overlap.
pub const LINES: [&[Fault]; 2] = [
    &[Fault::KillWorker, Fault::PauseWorker, Fault::CutOffWorker, Fault::FillDisk],
    &[Fault::KillServer, Fault::KillPostgres, Fault::KillStore],
];

const PAST_A_LEASE: Duration = Duration::from_secs(LEASE_SECONDS + 2);

impl Fault {
    /// False if there was no work left to disturb.
    pub fn inflict(self, cluster: &TestCluster, dice: &mut Dice, is_over: impl Fn() -> bool) -> bool {
        let busy = || {
            cluster.try_sql("select distinct machine ->> 'host' from tasks where state = 'leased' and toolchain <> ''")
        };
        let find = || busy().ok().filter(|hosts| !hosts.is_empty()).map(Some).or_else(|| is_over().then_some(None));
        let Some(busy) = eventually("a worker builds", find) else { return false };
        let first_choice = dice.below(WORKERS.len());
        let worker = *WORKERS.iter().cycle().skip(first_choice).find(|worker| busy.contains(*worker)).unwrap();
        let a_while = Duration::from_millis(1000 + dice.below(4000) as u64);
        let restart = |part, down| {
            cluster.order("kill", part);
            sleep(down);
            cluster.order("start", part);
        };
        match self {
            Self::KillWorker => restart(worker, a_while),
            Self::KillServer => restart(SERVERS[dice.below(SERVERS.len())], a_while),
            Self::KillPostgres => {
                restart("postgres", PAST_A_LEASE);
                cluster.wait_for_postgres();
            }
            Self::KillStore => {
                restart("store", a_while);
                cluster.wait_for_store();
            }
            Self::PauseWorker => {
                cluster.order("pause", worker);
                wait_until_lost(cluster, worker);
                cluster.order("unpause", worker);
            }
            Self::CutOffWorker => {
                cluster.disconnect(worker);
                wait_until_lost(cluster, worker);
                cluster.connect(worker);
            }
            Self::FillDisk => {
                cluster.inside(
                    worker,
                    "for try in 1 2 3 4 5 6 7 8; do cat /dev/zero >> /data/ballast; sleep 0.3; done; rm /data/ballast",
                );
            }
        }
        true
    }
}

/// An outage of Postgres stops the clock of leases, so no fixed time would do.
fn wait_until_lost(cluster: &TestCluster, worker: &str) {
    let query = format!(
        "select not exists (select from available_workers where host = '{worker}')
            and not exists (select from tasks where state = 'leased' and machine ->> 'host' = '{worker}')"
    );
    eventually("the worker's leases lapse", || {
        sleep(Duration::from_millis(500));
        cluster.try_sql(&query).ok().filter(|is_lost| is_lost == "t")
    });
}
