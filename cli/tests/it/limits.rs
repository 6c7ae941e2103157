//! A build that passes a limit of memory, processes or disk is ended, and told which.

use serde_json::Value;

use crate::support::service::Service;
use crate::support::{assert_out, folder, items, recipe, reported, samebits, text};

const LIMITS: [&str; 6] = ["--memory-gib", "0.125", "--processes", "40", "--disk-gib", "0.03125"];

fn limited(recipe: &str, arguments: &[&str]) -> Value {
    let source = folder(&[("samebits.toml", recipe)]);
    reported(samebits().arg("check").arg(source.path()).args(LIMITS).args(arguments)).report
}

#[test]
fn each_way_to_pass_a_limit_is_named() {
    let [memory, processes, disk] =
        [("memory", "128 MiB of memory"), ("processes", "40 processes and threads"), ("disk", "32 MiB of disk")];
    for (build, (resource, message), arguments) in [
        ("for _ in 1 2 3 4; do perl -e '$a = q(x); $a x= 5e7; sleep 600' & done; wait", memory, &[][..]),
        ("perl -e '$a = q(x); $a x= 2e8; sleep 600'", memory, &["--no-isolation"]),
        ("head -c 200M /dev/zero > /dev/shm/file; sleep 600", memory, &[]),
        ("for _ in $(seq 60); do (sleep 600 &); done; sleep 600", processes, &[]),
        ("perl -Mthreads -e 'async { sleep 600 } for 1 .. 45; sleep 600'", processes, &["--no-isolation"]),
        ("head -c 40M /dev/zero > $HOME/file; touch out", disk, &[]),
        ("exec 3> /tmp/file; rm /tmp/file; head -c 40M /dev/zero >&3; sleep 600", disk, &[]),
    ] {
        let report = limited(&recipe(build, "timeout = '3m'"), arguments);
        let failure = &report["failure"];
        assert!(report["verdict"] == "failed" && failure["exceeded"] == resource, "{build}: {}", report["summary"]);
        assert!(text(&report["summary"]).contains(message) && text(&failure["log_tail"]).contains(message));
        assert_eq!(items(&report["runs"]).count(), 1, "it was tried again without the supervisor");
    }
}

#[test]
fn prepare_has_the_same_limits() {
    let report = limited(&recipe("touch out", "prepare = 'head -c 40M /dev/zero > file'"), &[]);
    assert!(text(&report["summary"]).contains("`prepare` passed the worker's limit of 32 MiB of disk"));
}

#[test]
fn what_is_shared_counts_once_and_what_has_ended_not_at_all() {
    let build = "perl -e '$a = q(x); $a x= 5e7; fork or last for 1 .. 5; sleep 1; 1 until wait < 0'
        head -c 20M /dev/zero > file; ln file other; truncate -s 1G sparse; for _ in $(seq 100); do /bin/true; done; touch out";
    let report = limited(&recipe(build, ""), &[]);
    assert_eq!(report["verdict"], "reproducible", "{}", report["summary"]);
}

#[test]
fn by_default_a_build_gets_its_slots_share_and_is_ended_before_the_worker() {
    let printed = String::from_utf8(samebits().arg("doctor").output().unwrap().stdout).unwrap();
    let limits = printed.lines().find(|line| line.starts_with("Limits of a build")).unwrap();
    assert!(["of memory", "processes and threads", "of disk"].iter().all(|limit| limits.contains(limit)), "{limits}");

    // With this many slots, each has less than a thousandth of the machine's memory.
    let service = Service::start();
    let _worker = service.worker("crowded", &["--slots", "1024", "--processes", "100"]);
    let greedy = "perl -e '$a = q(x); $a x= 1e7; push @all, $a . $_ for 1 .. 100; sleep 600'";
    let report = service.ended(&service.submit(&recipe(greedy, "source.files = {}\ntimeout = '2m'")));
    assert_eq!(report["failure"]["exceeded"], "memory", "{}", report["summary"]);

    assert_out(&limited(&recipe("cat /proc/self/oom_score_adj > out", ""), &[]), "1000\n");
}
