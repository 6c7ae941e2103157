//! Makes `/bin/sh` bash where it is dash, and dash where it is bash.
//!
//! bubblewrap would follow the link and cover the shell that it leads to, which must stay as it is for scripts that name it.
//! So the mount goes on the link itself, from inside the sandbox.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;

use anyhow::Result;
use nix::libc::{O_NOFOLLOW, O_PATH};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};

/// The caller must have just made a user namespace, whose capabilities this needs.
pub fn swap() -> Result<()> {
    let other = if fs::canonicalize("/bin/sh")?.ends_with("bash") { "/bin/dash" } else { "/bin/bash" };
    unshare(CloneFlags::CLONE_NEWNS)?;
    let link = File::options().read(true).custom_flags(O_PATH | O_NOFOLLOW).open("/bin/sh")?;
    let target = format!("/proc/self/fd/{}", link.as_raw_fd());
    Ok(mount(Some(other), target.as_str(), None::<&str>, MsFlags::MS_BIND, None::<&str>)?)
}
