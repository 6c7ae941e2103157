//! Signs that the machine ran short, so that a build's failure is not the build's.

use std::path::Path;

use samebits_model::limits;

/// With less room than this, a build may have failed, or written too little, for that reason.
const FULL_DISK_BYTES: u64 = 8 * limits::MIB;
const FEWEST_INODES: u64 = 100;

pub fn is_disk_full(folder: &Path) -> bool {
    nix::sys::statvfs::statvfs(folder).is_ok_and(|disk| {
        let lacks_inodes = disk.files() > 0 && disk.files_available() < FEWEST_INODES;
        lacks_inodes || disk.blocks_available() * disk.fragment_size() < FULL_DISK_BYTES
    })
}

/// How many processes the kernel has ended for want of memory, in any container. It does not say whose they were.
pub fn memory_kills() -> Option<i64> {
    procfs::vmstat().ok()?.remove("oom_kill")
}
