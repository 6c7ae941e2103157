//! Checks run while parts die. The seed fixes the checks and the order of the faults; their timing is the machine's.

mod client;
mod cluster;
mod inject;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use samebits_model::digest::Digest;
use serde_json::Value;

use self::client::{Client, DOOMED, Kind};
use self::cluster::{SERVERS, TestCluster, WORKERS};
use self::inject::{Fault, LINES};
use crate::support::{eventually, factors_with, items, text};

const CHECKS_AT_ONCE: usize = 10;

/// Notes every ending as Postgres commits it, and any change to what has ended.
const LEDGER: &str = "create table endings (id uuid);
    create function note() returns trigger language plpgsql as 'begin insert into endings values (new.id); return null; end';
    create trigger noted after update of state, report on checks for each row
        when (new.ended_at is not null or old.ended_at is not null) execute function note();
    create trigger noted after update of state, result on tasks for each row
        when ('done' in (old.state, new.state)) execute function note()";

pub struct Dice(Digest);

impl Dice {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = Digest::of(self.0.0);
        u32::from_le_bytes(*self.0.0.first_chunk().unwrap()) as usize % bound
    }
}

struct Ended {
    number: usize,
    kind: Kind,
    report: Value,
}

#[test]
#[ignore = "it needs Docker and the machine to itself; scripts/test-faults runs it"]
fn nothing_is_lost_when_parts_die() {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (count, seed) = (setting("FAULT_CHECKS", 500), setting("FAULT_SEED", 1));
    let dice = |purpose: &str| Dice(Digest::of(format!("{seed} {purpose}")));
    let cluster = TestCluster::start();
    eventually("the workers join", || {
        (cluster.sql("select count(*) from workers") == WORKERS.len().to_string()).then_some(())
    });
    cluster.sql(LEDGER);
    let (client, clock) = (Client::subscribe(&cluster), Instant::now());

    let (inflicted, ended) = (Mutex::new(BTreeMap::<Fault, u32>::new()), Mutex::new(Vec::new()));
    let (next, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    // However few checks are asked for, more follow until every fault has been met.
    let has_met_all = || inflicted.lock().unwrap().len() == LINES.concat().len();
    thread::scope(|scope| {
        let work = || {
            while !is_over.load(Ordering::Relaxed) {
                let number = next.fetch_add(1, Ordering::Relaxed);
                if number >= count && (has_met_all() || number >= count + 500) {
                    return;
                }
                let kinds = [Kind::Stamped, Kind::Broken, Kind::Uploaded];
                let lot = if number < kinds.len() { number } else { dice(&format!("check {number}")).below(8) };
                let kind = kinds.get(lot).copied().unwrap_or(Kind::Steady);
                let report = client.wait(&client.submit(number, kind));
                ended.lock().unwrap().push(Ended { number, kind, report });
            }
        };
        let users: Vec<_> = (0..CHECKS_AT_ONCE).map(|_| scope.spawn(work)).collect();
        let deleter = scope.spawn(|| {
            let (mut dice, mut count) = (dice("deletion"), 0);
            while !is_over.load(Ordering::Relaxed) {
                client.submit_and_delete(next.load(Ordering::Relaxed), count, &mut dice);
                count += 1;
            }
            count
        });
        for line in LINES {
            let (cluster, inflicted, is_over, mut dice) = (&cluster, &inflicted, &is_over, dice(&format!("{line:?}")));
            scope.spawn(move || {
                let mut deck = Vec::new();
                while !is_over.load(Ordering::Relaxed) {
                    if deck.is_empty() {
                        deck = line.to_vec();
                    }
                    let fault = deck.swap_remove(dice.below(deck.len()));
                    eprintln!("{:4} s: {fault:?}", clock.elapsed().as_secs());
                    if fault.inflict(cluster, &mut dice, || is_over.load(Ordering::Relaxed)) {
                        *inflicted.lock().unwrap().entry(fault).or_default() += 1;
                    }
                    // The first round is the short form, and has no time to lose.
                    let is_first_round = !line.iter().all(|fault| inflicted.lock().unwrap().contains_key(fault));
                    let until = Instant::now()
                        + Duration::from_secs(if is_first_round { 3 } else { 15 + dice.below(15) as u64 });
                    eventually("a respite", || {
                        (Instant::now() > until || is_over.load(Ordering::Relaxed)).then_some(())
                    });
                }
            });
        }
        let outcomes: Vec<_> = users.into_iter().map(|user| user.join()).collect();
        is_over.store(true, Ordering::Relaxed);
        assert!(outcomes.iter().all(Result::is_ok));
        println!("{} checks were deleted meanwhile", deleter.join().unwrap());
    });
    assert!(has_met_all());

    let ended = ended.into_inner().unwrap();
    ended.iter().for_each(|check| verify_report(&client, check));
    verify_ledger(&cluster, &ended);
    let events = verify_alerts(&cluster, &client, &ended);
    let blobs = cluster.inside(SERVERS[0], "/shared/samebits verify-blobs");
    assert_eq!(blobs, format!("{} sound, 0 damaged", cluster.sql("select count(*) from blobs")));
    let [runs, failed_attempts] = ["count(*) filter (where toolchain <> '')", "sum(cardinality(failed_attempt_hosts))"]
        .map(|sum| cluster.sql(&format!("select {sum} from tasks")));
    assert_ne!(failed_attempts, "0", "no fault hit a task");
    assert!(WORKERS.iter().any(|worker| cluster.log(worker).contains("disk is full")));
    println!(
        "seed {seed}: {} checks, {runs} runs, {failed_attempts} failed_attempts, {events} events, blobs {blobs}, {} s; {:?}",
        ended.len(),
        clock.elapsed().as_secs(),
        inflicted.into_inner().unwrap()
    );
}

fn verify_report(client: &Client, Ended { number, kind, report }: &Ended) {
    let check = text(&report["id"]);
    assert_eq!(client.get(&format!("checks/{check}"))["runs"], report["runs"]);
    let verdict = match kind {
        Kind::Steady | Kind::Uploaded => "reproducible",
        Kind::Stamped => "nondeterministic",
        Kind::Broken => "failed",
    };
    assert!(report["state"] == "finished" && report["verdict"] == verdict, "{kind:?} {check}: {}", report["summary"]);
    match kind {
        Kind::Stamped => assert_eq!(factors_with(report, "matters"), ["hostname"], "{check}"),
        Kind::Broken => assert!(text(&report["failure"]["log_tail"]).contains("no such header"), "{check}"),
        Kind::Steady | Kind::Uploaded => {
            let bytes = format!("check {number}\n").repeat(5000);
            let made: Vec<_> = items(&report["runs"]).map(|run| text(&run["artifacts"][0]["sha256"])).collect();
            assert_eq!(made, [&Digest::of(&bytes).to_string(); 2], "{check}");
            assert!(client.get(&format!("checks/{check}/artifacts/{}", made[0])) == bytes, "{check}");
        }
    }
}

fn verify_ledger(cluster: &TestCluster, ended: &[Ended]) {
    let sorted = |mut ids: Vec<&str>| {
        ids.sort();
        ids.join("\n")
    };
    let checks = sorted(ended.iter().map(|check| text(&check.report["id"])).collect());
    assert!(cluster.sql("select id from checks order by id") == checks, "a check was lost, made twice or not deleted");
    assert!(
        cluster.sql("select id from endings join checks using (id) order by id") == checks,
        "a check did not end once"
    );
    let runs =
        sorted(ended.iter().flat_map(|check| items(&check.report["runs"])).map(|run| text(&run["id"])).collect());
    let recorded =
        cluster.sql("select id from endings join tasks using (id) where work ->> 'kind' = 'build' order by id");
    assert!(recorded == runs, "a run was not counted once");
    assert_eq!(
        cluster
            .sql("select (select count(*) from ready_tasks) + count(*) from tasks where state in ('queued', 'leased')"),
        "0"
    );
}

/// An event may arrive again if its server died before noting the answer, but then under the same id.
fn verify_alerts(cluster: &TestCluster, client: &Client, ended: &[Ended]) -> usize {
    let undelivered = "select count(*) from deliveries where state <> 'delivered'";
    eventually("every alert arrives", || (cluster.sql(undelivered) == "0").then_some(()));
    let events: BTreeMap<_, _> = client.events.lock().unwrap().iter().cloned().collect();
    let mut told = BTreeMap::<_, Vec<_>>::new();
    for event in events.values().filter(|event| event["data"]["project"].as_str().is_some_and(|name| name != DOOMED)) {
        told.entry(text(&event["data"]["check"])).or_default().push(text(&event["type"]));
    }
    for Ended { kind, report, .. } in ended {
        let expected: &[&str] = match kind {
            Kind::Steady | Kind::Uploaded => &["check.finished"],
            Kind::Stamped => &["check.finished", "project.regressed"],
            Kind::Broken => &["check.failed", "check.finished"],
        };
        let mut types = told.remove(text(&report["id"])).unwrap_or_default();
        types.sort();
        assert_eq!(types, expected, "{}", report["id"]);
    }
    let kinds: BTreeSet<_> = events.values().map(|event| text(&event["type"])).collect();
    assert!(told.is_empty() && kinds.contains("worker.lost"), "{told:?} {kinds:?}");
    events.len()
}
