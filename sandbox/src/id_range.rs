//! A user namespace with 65,536 users, in which the build of a Dockerfile is root. None of them is a user of the machine but the
//! one whom builds run as anyway.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::os::unix::process::parent_id;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::unistd::{Gid, Uid, setgid, setgroups, setuid};
use serde::{Deserialize, Serialize};

use crate::SUBPROCESS_COMMAND;
use crate::inside::this_program;

pub const MAP_IDS: &str = "map-ids";
/// With these, `unshare` gives an ordinary user the range that `/etc/subuid` grants.
pub const UNSHARE_OPTIONS: [&str; 2] = ["--map-auto", "--map-root-user"];

const FURTHER_IDS: u32 = 65_535;
/// Above the ranges that `useradd` and systemd hand out.
const FIRST_UNUSED_ID: u32 = 0x7000_0000;

/// The ids outside that stand for root, and for user 1.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct IdRange {
    root: u32,
    first: u32,
}

impl IdRange {
    /// `run_as` is as in the sandbox. Without it, bubblewrap starts in a namespace that has the range already.
    pub fn new(run_as: Option<u32>) -> Self {
        run_as.map_or(Self { root: 0, first: 1 }, |root| Self { root, first: FIRST_UNUSED_ID })
    }

    /// The mounts that bubblewrap made are locked in there, and the network and the host's name belong to the namespace above.
    pub fn enter(self) -> Result<()> {
        // Only a process that stays outside may map more than one id.
        let map = format!("0 {} 1\n1 {} {FURTHER_IDS}\n", self.root, self.first);
        let mut mapper = this_program()?.args([SUBPROCESS_COMMAND, MAP_IDS, &map]).stdin(Stdio::piped()).spawn()?;
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
        ensure!(mapper.wait()?.success(), "the ids could not be mapped");
        setgroups(&[])?;
        setgid(Gid::from_raw(0))?;
        setuid(Uid::from_raw(0))?;
        prctl::set_dumpable(true)?;
        remake_dev().context("cannot make /dev")
    }
}

/// buildah changes the flags of the mount at `/dev`, and those of bubblewrap's are locked.
fn remake_dev() -> Result<()> {
    let old = File::open("/dev")?;
    mount(Some("tmpfs"), "/dev", Some("tmpfs"), MsFlags::MS_NOSUID, Some("mode=755"))?;
    for entry in fs::read_dir(format!("/proc/self/fd/{}", old.as_raw_fd()))? {
        let entry = entry?;
        let (kind, new) = (entry.file_type()?, Path::new("/dev").join(entry.file_name()));
        if kind.is_symlink() {
            symlink(entry.path().read_link()?, new)?;
            continue;
        }
        if kind.is_dir() {
            fs::create_dir(&new)?
        } else {
            drop(File::create(&new)?)
        }
        mount(Some(&entry.path()), &new, None::<&str>, MsFlags::MS_BIND | MsFlags::MS_REC, None::<&str>)?;
    }
    Ok(())
}

/// Its parent closes its input once the namespace is made.
pub fn map_ids(map: &str) -> Result<ExitCode> {
    io::stdin().read_to_end(&mut Vec::new())?;
    for file in ["uid_map", "gid_map"] {
        fs::write(format!("/proc/{}/{file}", parent_id()), map).with_context(|| format!("cannot write {file}"))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// An ordinary user could not remove what the range's users own. Nothing may be running in the folder.
pub fn take_back(folder: &Path) -> Result<()> {
    let chown = ["chown", "--recursive", "--no-dereference", "0:0"];
    let output = Command::new("unshare")
        .args(UNSHARE_OPTIONS)
        .args(chown)
        .arg(folder)
        .output()
        .context("cannot start unshare")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}
