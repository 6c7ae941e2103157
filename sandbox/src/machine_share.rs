//! The limits of a build where the operator gives none: its share of the machine, or of the container.

use std::fs;
use std::path::Path;

use anyhow::Result;
use nix::sys::statvfs::statvfs;
use nix::sys::sysinfo::sysinfo;
use procfs::process::Process;
use procfs::sys::kernel;
use samebits_model::limits::GIB;

use super::Limits;

const MOST_PROCESSES: u64 = 16_384;
/// A disk that is nearly full when the worker starts may be cleared later.
const LEAST_DISK: u64 = GIB;

impl Limits {
    /// A tenth of memory and disk, and half of the processes, are left for the worker and the system.
    pub(super) fn share_of_machine(slots: u32, scratch: &Path) -> Result<Self> {
        let slots = u64::from(slots.max(1));
        let memory = group_limits(["memory.max", "memory.limit_in_bytes"]).fold(sysinfo()?.ram_total(), u64::min);
        let of_kernel = [kernel::pid_max().map(|most| most as u64), kernel::threads_max().map(u64::from)];
        let processes = group_limits(["pids.max"]).chain(of_kernel.into_iter().flatten()).min();
        let disk = statvfs(scratch)?;
        let disk = disk.blocks_available() * disk.fragment_size();
        Ok(Self {
            memory: Some(memory / 10 * 9 / slots),
            processes: Some(processes.map_or(MOST_PROCESSES, |all| MOST_PROCESSES.min(all / 2 / slots))),
            disk: Some(LEAST_DISK.max(disk / 10 * 9 / slots)),
        })
    }
}

/// The limits in these files of our control groups and of those above them, in either version.
fn group_limits<const N: usize>(files: [&str; N]) -> impl Iterator<Item = u64> {
    let groups = Process::myself().and_then(|process| process.cgroups());
    let mut limits = Vec::new();
    for group in groups.into_iter().flatten() {
        let root = Path::new("/sys/fs/cgroup").join(group.controllers.join(","));
        for folder in Path::new(group.pathname.trim_start_matches('/')).ancestors() {
            limits.extend(files.iter().filter_map(|file| number(&root.join(folder).join(file))));
        }
    }
    limits.into_iter()
}

fn number(file: &Path) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}
