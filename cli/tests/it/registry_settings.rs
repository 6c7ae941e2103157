//! pip's and cargo's mirrors and certificates reach `prepare`, and their passwords reach no other team.

use std::process::Command;

use tempfile::TempDir;

use crate::support::service::Service;
use crate::support::{assert_out, folder, recipe, reported, samebits};

const PREPARE: &str = "prepare = '{ echo $PIP_INDEX_URL $PIP_EXTRA_INDEX_URL; cat $PIP_CERT $CARGO_HTTP_CAINFO ~/.cargo/config.toml; } > seen'";
const BUILD: &str = "cp seen out; env | grep -e PIP_ -e CAINFO >> out || true";
const CARGO: &str = "[source.crates-io]\nreplace-with = \"near\"\n\n[registries.near]\nindex = \"sparse+https://example.org/crates/\"\n";

fn set_up(command: &mut Command) -> TempDir {
    let home = folder(&[
        (
            "pip.conf",
            "[global]\nindex-url = https://me:hunter2@example.org/simple\nextra-index-url =\n    https://example.org/a\n    https://example.org/b@Release\n",
        ),
        ("pip.pem", "for pip\n"),
        ("cargo.pem", "for cargo\n"),
        ("cargo/config.toml", &format!("{CARGO}token = 'hunter3'\n[http]\ncainfo = 'cargo.pem'\n")),
    ]);
    command.env("PIP_CONFIG_FILE", home.path().join("pip.conf")).env("PIP_CERT", home.path().join("pip.pem"));
    command.env("CARGO_HOME", home.path().join("cargo")).current_dir(home.path());
    command.env_remove("PIP_INDEX_URL").env_remove("PIP_EXTRA_INDEX_URL").env_remove("CARGO_HTTP_CAINFO");
    home
}

fn expected(login: &str) -> String {
    format!(
        "https://{login}example.org/simple https://example.org/a https://example.org/b@Release\nfor pip\nfor cargo\n{CARGO}"
    )
}

#[test]
fn prepare_gets_this_machines_settings_and_the_build_does_not() {
    let (mut command, source) = (samebits(), folder(&[("samebits.toml", &recipe(BUILD, PREPARE))]));
    let _home = set_up(&mut command);
    assert_out(&reported(command.arg("check").arg(source.path())).report, &expected("me:hunter2@"));
}

#[test]
fn a_shared_worker_keeps_its_password() {
    let mut command = samebits();
    let _home = set_up(&mut command);
    let service = Service::start_in(folder(&[]), command, &["--workers", "1"]);
    let check = service.submit(&recipe(BUILD, &format!("{PREPARE}\nsource.files.a = ''")));
    assert_out(&service.ended(&check), &expected(""));
}
