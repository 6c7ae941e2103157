//! Starts and stops the parts that the tests drive.

pub mod browser;
pub mod database;
pub mod engine;
pub mod fake_worker;
pub mod forge;
pub mod forge_api;
pub mod gitea;
pub mod http_server;
pub mod issuer;
pub mod receiver;
pub mod registry;
pub mod seaweed;
pub mod service;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use samebits_model::digest::Digest;
use serde_json::Value;
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_samebits");

/// Our program, free of the settings of whoever runs the tests.
pub fn samebits() -> Command {
    let mut command = Command::new(PROGRAM);
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("SAMEBITS_")) {
        command.env_remove(name);
    }
    command.env_remove("DATABASE_URL").stdin(Stdio::null());
    command
}

pub fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o755)).tempdir().unwrap();
    write_files(folder.path(), files);
    folder
}

pub fn write_files(folder: &Path, files: &[(&str, &str)]) {
    for (name, text) in files {
        fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        fs::write(folder.join(name), text).unwrap();
    }
}

/// A recipe whose build writes `out`.
pub fn recipe(build: &str, extra: &str) -> String {
    format!("name = \"sample\"\nartifacts = [\"out\"]\nbuild = '''\n{build}\n'''\n{extra}\n")
}

pub struct Checked {
    pub status: i32,
    pub report: Value,
}

pub fn check(recipe: &str) -> Checked {
    check_folder(folder(&[("samebits.toml", recipe)]).path())
}

pub fn check_folder(folder: &Path) -> Checked {
    reported(samebits().arg("check").arg(folder))
}

pub fn reported(command: &mut Command) -> Checked {
    let output = command.arg("--json").output().unwrap();
    let report = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("no report: {}", stderr(&output)));
    Checked { status: output.status.code().unwrap(), report }
}

/// The build reproduces, and its one artifact has this text.
#[track_caller]
pub fn assert_out(report: &Value, expected: &str) {
    assert_eq!(report["verdict"], "reproducible", "{}\n{}", report["summary"], report["failure"]["log_tail"]);
    assert_eq!(report["runs"][0]["artifacts"][0]["sha256"], Digest::of(expected).to_string(), "{expected}");
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

pub fn shell(folder: &Path, script: &str) -> String {
    let mut command = Command::new("sh");
    for role in ["AUTHOR", "COMMITTER"] {
        command.env(format!("GIT_{role}_NAME"), "test").env(format!("GIT_{role}_EMAIL"), "test@example.org");
    }
    let output =
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}: {}", stderr(&output));
    String::from_utf8_lossy(&output.stdout).trim().into()
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap_or_else(|| panic!("not a list: {list}")).iter()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}"))
}

pub fn factors_with<'a>(report: &'a Value, effect: &str) -> Vec<&'a str> {
    let factors = report["factors"].as_object().unwrap().iter();
    factors.filter(|(_, finding)| finding["effect"] == effect).map(|(name, _)| name.as_str()).collect()
}

/// The deadline only keeps a broken test from hanging; nothing is timed by it.
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(180);
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Whether any process has this word among its arguments.
pub fn is_running(argument: &str) -> bool {
    let lines = fs::read_dir("/proc").unwrap().filter_map(|entry| fs::read(entry.ok()?.path().join("cmdline")).ok());
    lines.into_iter().any(|line| line.split(|byte| *byte == 0).any(|word| word == argument.as_bytes()))
}

/// A child that is asked to stop when the test ends.
pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id() as i32), signal).unwrap();
    }

    pub fn end_with(&mut self, signal: Signal) -> Option<i32> {
        self.signal(signal);
        self.0.wait().unwrap().code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            self.signal(Signal::SIGCONT);
            self.end_with(Signal::SIGTERM);
        }
    }
}
