//! Runs git on this machine.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;

use anyhow::{Context, Result, ensure};

/// A hook sets these, and they would point every command at its repository.
const PLACES: [&str; 6] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_PREFIX"];

pub struct Git(Command);

pub fn git(folder: &Path, arguments: &[&str]) -> Git {
    let mut command = Command::new("git");
    command.args(arguments).current_dir(folder).env("GIT_NO_REPLACE_OBJECTS", "1").env("GIT_OPTIONAL_LOCKS", "0");
    for variable in PLACES {
        command.env_remove(variable);
    }
    Git(command)
}

impl Git {
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.0.arg(argument);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// As a build will run it: with the settings of `repository` and no others.
    pub fn in_copy(self, repository: &Path) -> Self {
        self.env("GIT_DIR", repository)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_CONFIG_COUNT", "0")
            .env("GIT_CONFIG_PARAMETERS", "")
            .env("XDG_CONFIG_HOME", repository)
    }

    pub fn bytes_for(mut self, input: &[u8]) -> Result<Vec<u8>> {
        let spawned = self.0.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.context("cannot run git, which a git checkout needs")?;
        let mut pipe = child.stdin.take().context("git has no input")?;
        let output = thread::scope(|scope| {
            scope.spawn(move || pipe.write_all(input));
            child.wait_with_output()
        })?;
        let command = self.0.get_args().next().unwrap_or_default().display();
        ensure!(output.status.success(), "git {command}: {}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(output.stdout)
    }

    pub fn run(self) -> Result<()> {
        self.bytes_for(&[]).map(drop)
    }

    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes_for(&[])?).trim_end_matches('\n').into())
    }

    /// For a command that prints one path.
    pub fn path(self) -> Result<PathBuf> {
        let line = self.bytes_for(&[])?;
        Ok(OsStr::from_bytes(line.strip_suffix(b"\n").unwrap_or(&line)).into())
    }

    /// For a command with `-z`.
    pub fn paths(self) -> Result<Vec<PathBuf>> {
        Ok(records(&self.bytes_for(&[])?).map(|path| OsStr::from_bytes(path).into()).collect())
    }
}

pub fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}

/// The full name of the commit that `rev` stands for, which may be anything that git understands, such as `HEAD~20`.
pub fn resolve(folder: &Path, rev: &str) -> Result<String> {
    let commit =
        git(folder, &["rev-parse", "--quiet", "--verify", "--end-of-options", &format!("{rev}^{{commit}}")]).text();
    commit.ok().with_context(|| format!("{} has no commit called {rev}", folder.display()))
}
