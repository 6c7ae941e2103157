//! A recipe is someone else's code.

use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::unistd::Uid;
use serde_json::json;

use crate::support::http_server::HttpServer;
use crate::support::service::Service;
use crate::support::{Checked, PROGRAM, check, factors_with, folder, recipe, reported, samebits, stderr, text};

fn assert_builds(Checked { status, report }: Checked) {
    assert_eq!(status, 0, "{}\n{}", report["summary"], report["failure"]["log_tail"]);
}

#[test]
fn a_build_is_not_root_and_sees_only_the_system() {
    let private = folder(&[("secret", "mine")]);
    let build = format!(
        "set -x
        [ $(id -u) != 0 ]
        grep -q 'CapEff:.0000000000000000' /proc/self/status
        [ ! -e {} ]
        [ ! -e /etc/shadow ]
        [ -z \"$OUTER_SECRET\" ]
        if grep -qs OUTER_SECRET /proc/*/environ; then exit 1; fi
        if touch /usr/mine || touch /mine; then exit 1; fi
        [ $(ls /proc/self/fd | wc -l) = 4 ]
        touch out /tmp/mine /dev/shm/mine $HOME/mine",
        private.path().display()
    );
    let source = folder(&[("samebits.toml", &recipe(&build, ""))]);
    assert_builds(reported(samebits().env("OUTER_SECRET", "1").arg("check").arg(source.path())));
}

#[test]
fn a_folder_is_readable_only_when_it_is_exposed_and_never_writable() {
    let tools = folder(&[("open", "text")]);
    let build = format!("cd {}; cat open > $OLDPWD/out; if touch new; then exit 1; fi", tools.path().display());
    let source = folder(&[("samebits.toml", &recipe(&build, ""))]);
    assert_builds(reported(samebits().arg("check").arg(source.path()).arg("--expose").arg(tools.path())));
}

#[test]
fn links_never_lead_us_outside_the_run() {
    let private = folder(&[("secret", "mine")]);
    let (outside, secret) = (private.path().display(), private.path().join("secret"));
    let linked = check(&recipe(&format!("ln -s {} out", secret.display()), "")).report;
    assert_eq!(linked["runs"][0]["artifacts"][0]["link"], secret.to_str().unwrap());
    assert!(text(&linked["warnings"][0]).contains("only its text was compared"));

    // The link is in the snapshot, so that the removal of stale outputs meets it too.
    let through = format!("name = 'a'\nprepare = 'ln -s {outside} dist'\nbuild = 'true'\nartifacts = ['dist/secret']");
    assert_eq!(check(&through).status, 3);
    let swapped = recipe(
        &format!("cd ..; rm -r sub; ln -s {outside} sub"),
        "source = { files = { 'sub/a' = '' }, subdir = 'sub' }",
    );
    assert_eq!(check(&swapped.replace("\"out\"", "\"secret\"")).status, 3);
    assert!(secret.exists());
}

#[test]
fn only_prepare_and_a_build_that_asks_reach_the_network() {
    let served = folder(&[]);
    let http_server = HttpServer::of_folder(served.path());
    let connect = format!(
        "MIRROR={} bash -c ': < /dev/tcp/{}'",
        http_server.url,
        http_server.url["http://".len()..].replace(':', "/")
    );
    assert_builds(check(&recipe(
        &format!("if {connect}; then exit 1; fi; touch out"),
        &format!("prepare = \"{connect}\""),
    )));
    let open = check(&recipe(&format!("{connect}; touch out"), "network = true"));
    assert!(open.report["warnings"].to_string().contains("could reach the network"));
    assert_builds(open);
}

#[test]
fn a_shared_worker_keeps_its_token_its_data_and_its_machine_from_builds() {
    let service = Service::start();
    let _worker =
        service.worker("one", &["--expose", service.home.path().to_str().unwrap(), "--allow-network", "10.9.0.0/16"]);
    let has_network = service.get("/api/v1/workers")["items"][0]["network"] == true;
    assert!(has_network, "this test needs slirp4netns, and /dev/net/tun open to this user");
    let port = service.url.rsplit(':').next().unwrap();
    // `ip route get` only reads the routing table, so nothing is sent to those ranges.
    let build = format!(
        "set -x
        [ -z \"$(ls -A {}/one)\" ]
        if env | grep sbt_ || grep -s sbt_ /proc/*/environ; then exit 1; fi
        for own in 127.0.0.1 $(ip route | sed -n 's/^default via \\([^ ]*\\).*/\\1/p'); do
            if bash -c \": < /dev/tcp/$own/{port}\"; then exit 1; fi
        done
        for range in 10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 169.254.0.0/16; do ip route | grep \"^prohibit $range\"; done
        ip route get 10.9.1.1
        if ip route del prohibit 10.0.0.0/8; then exit 1; fi
        touch out",
        service.home.path().display()
    );
    let report = service.ended(&service.submit(&recipe(&build, "network = true\nsource.files = {}")));
    assert_eq!(report["verdict"], "reproducible", "{}", text(&report["failure"]["log_tail"]));
}

#[test]
fn a_machine_that_cannot_isolate_refuses_unless_its_operator_opts_in() {
    let source = folder(&[
        ("samebits.toml", &recipe("umask > out", "")),
        ("bin/bwrap", "#!/bin/sh\necho 'no namespaces here' >&2; exit 1"),
    ]);
    crate::support::shell(source.path(), "chmod +x bin/bwrap");
    let path = format!("{}/bin:/usr/bin:/bin", source.path().display());
    let refused = samebits()
        .env("PATH", &path)
        .args(["worker", "--server", "http://127.0.0.1:9", "--token", "unused"])
        .output()
        .unwrap();
    assert_eq!(refused.status.code(), Some(2));
    assert!(
        stderr(&refused).contains("--no-isolation") && stderr(&refused).contains("no namespaces here"),
        "{}",
        stderr(&refused)
    );

    let report = reported(samebits().env("PATH", &path).args(["check", "--no-isolation"]).arg(source.path())).report;
    assert_eq!(factors_with(&report, "matters"), ["umask"]);
    assert_eq!(
        report["factors"]["hostname"],
        json!({ "effect": "not-tested", "reason": "builds run without isolation here (leave out --no-isolation)" })
    );
}

#[test]
fn an_ordinary_user_can_run_it_all() {
    let home = folder(&[]);
    let program = home.path().join("samebits");
    // Not `fs::copy`: a fork in another test could keep its descriptor open, and then the copy would not run.
    assert!(Command::new("cp").arg(PROGRAM).arg(&program).status().unwrap().success());
    let mut command = Command::new(program);
    command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", home.path()).current_dir("/");
    if Uid::effective().is_root() {
        let user = nix::unistd::User::from_name("nobody").unwrap().unwrap().uid.as_raw();
        std::os::unix::fs::chown(home.path(), Some(user), Some(user)).unwrap();
        command.uid(user).gid(user);
    }
    let service = Service::up(home, command, &["--workers", "1"]);
    let build = "id -un > out; mkdir -p closed/inner; chmod 0 closed/inner closed out";
    let report = service.ended(&service.submit(&recipe(build, "source.files = {}")));
    assert_eq!(factors_with(&report, "matters"), ["user"], "{report:#}");
}
