//! `samebits up`: the demo, stopping, and starting again.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::service::Service;
use crate::support::{folder, items, recipe, samebits, stderr, text};

fn postgres_pid(service: &Service) -> i32 {
    std::fs::read_to_string(service.data().join("postgres/data/postmaster.pid"))
        .unwrap()
        .lines()
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn the_demo_builds_the_examples_and_ctrl_c_stops_everything() {
    let mut service = Service::up(folder(&[]), samebits(), &["--demo"]);
    assert_eq!(service.data().join("admin-token").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let checks = crate::support::eventually("five checks", || {
        Some(service.get("/api/v1/checks")).filter(|list| items(&list["items"]).count() == 5)
    });
    for check in items(&checks["items"]) {
        let expected = if check["project"] == "steady-tool" { "reproducible" } else { "nondeterministic" };
        assert_eq!(service.ended(text(&check["id"]))["verdict"], expected);
    }
    assert_eq!(items(&service.get("/api/v1/workers")["items"]).count(), 2);

    let second = samebits().args(["up", "--data"]).arg(service.data()).output().unwrap();
    assert!(stderr(&second).contains("another samebits is using"), "{}", stderr(&second));

    let postgres = postgres_pid(&service);
    assert_eq!(service.process.end_with(Signal::SIGINT), Some(0));
    assert!(!Path::new(&format!("/proc/{postgres}")).exists());
}

#[test]
fn the_next_start_finds_the_data_even_after_kill_9() {
    let mut service = Service::up(folder(&[]), samebits(), &["--workers", "0"]);
    let token = service.admin.clone();
    let mut checks = Vec::new();
    for (kills_postgres, workers) in [(false, "0"), (true, "1")] {
        checks.push(service.submit(&recipe("touch out", "source.files = {}")));
        if kills_postgres {
            kill(Pid::from_raw(postgres_pid(&service)), Signal::SIGKILL).unwrap();
        }
        service.process.end_with(Signal::SIGKILL);
        service = Service::up(service.home, samebits(), &["--workers", workers]);
    }
    assert_eq!(service.admin, token);
    for check in checks {
        assert_eq!(service.ended(&check)["verdict"], "reproducible");
    }
}
