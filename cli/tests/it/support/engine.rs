//! Podman with a store of its own, and a real registry on the loopback.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::{Process, eventually, folder, shell};

/// Gives the folder `root` a shell and the usual commands, with no C library.
pub const BUSYBOX: &str = "mkdir -p root/bin; cp /bin/busybox root/bin
    for name in $(busybox --list); do [ $name = busybox ] || ln -s busybox root/bin/$name; done";

const PODMAN: &str = r#"#!/bin/sh
here=$(dirname "$0")
echo "$*" >> "$here/calls"
CONTAINERS_REGISTRIES_CONF=$here/registries.conf exec podman --root "$here/store" --runroot "$here/run" --tmpdir "$here/tmp" \
    --storage-driver vfs --events-backend none --cgroup-manager cgroupfs "$@"
"#;

pub struct Engine {
    home: TempDir,
}

pub struct Registry {
    pub address: String,
    _process: Process,
    _home: TempDir,
}

impl Engine {
    pub fn new() -> Self {
        let trusted = "[[registry]]\nlocation = '127.0.0.1'\ninsecure = true";
        let home = folder(&[("engine", PODMAN), ("registries.conf", trusted), ("calls", "")]);
        shell(home.path(), "chmod +x engine");
        Self { home }
    }

    /// Runs a script in which `engine` is this one.
    pub fn shell(&self, script: &str) -> String {
        shell(folder(&[]).path(), &format!("engine() {{ {}/engine \"$@\"; }}\n{script}", self.home.path().display()))
    }

    /// Makes an image of the folder `root` that `script` fills.
    pub fn import(&self, name: &str, script: &str, variables: &[&str]) {
        let changes: String = variables.iter().map(|variable| format!("--change 'ENV {variable}' ")).collect();
        self.shell(&format!("{script}\ntar -C root -c . | engine import {changes} - {name}"));
    }

    /// Has our program use this engine, and keep unpacked images beside it.
    pub fn given_to(&self, mut command: Command) -> Command {
        command.env("SAMEBITS_ENGINE", self.home.path().join("engine")).env("XDG_CACHE_HOME", self.home.path());
        command
    }

    pub fn pulls(&self) -> Vec<String> {
        let calls = fs::read_to_string(self.home.path().join("calls")).unwrap();
        calls.lines().filter_map(|call| call.strip_prefix("pull --quiet ")).map(String::from).collect()
    }
}

impl Registry {
    pub fn start() -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let settings = format!("version: 0.1\nstorage:\n  inmemory: {{}}\nhttp:\n  addr: {address}\n");
        let (home, mut command) = (folder(&[("settings.yml", &settings)]), Command::new("docker-registry"));
        command.args(["serve", "settings.yml"]).current_dir(&home).stdout(Stdio::null()).stderr(Stdio::null());
        let process = Process(command.spawn().expect("this test needs Debian's docker-registry"));
        eventually("the registry answers", || TcpStream::connect(&address).ok());
        Self { address, _process: process, _home: home }
    }

    /// Pushes an image whose `/version` holds `version`, and gives its digest.
    pub fn publish(&self, name: &str, version: &str) -> String {
        let engine = Engine::new();
        engine.import(name, &format!("{BUSYBOX}; echo {version} > root/version"), &[]);
        engine.shell(&format!("engine push --quiet --digestfile digest {name}; cat digest"))
    }
}
