//! Gives the files on the build's device planned inode and device numbers.
//!
//! A file's number is a hash of the path at which it is first seen, so it does not depend on the order of parallel jobs. The
//! file keeps it through renames and links. The kernel reuses a deleted file's inode, and the time of birth tells us when it has.

use std::collections::{HashMap, HashSet};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{AtFlags, Mode, OFlags, StatxFlags, open, statx};

use crate::Settings;
use crate::call::Call;
use crate::image_step::root_of;
use crate::mtimes::Stat;
use crate::random::mix;
use crate::syscall::{Layout, Syscall};

/// Linux reserves this major number for local use.
const MAJOR: u32 = 120;
/// Every number fits a signed 32-bit field, and none is special.
const NUMBERS: std::ops::Range<u64> = 1 << 16..1 << 31;

/// Offsets in a `statx`.
const STATX_INODE: usize = 32;
const STATX_CHANGED: usize = 96;
const STATX_DEVICE: usize = 136;

pub struct Inodes<'s> {
    settings: &'s Settings,
    real_device: Option<u64>,
    /// By real inode.
    known: HashMap<u64, Known>,
    taken: HashSet<u64>,
    /// How many files each hashed path has had.
    uses: HashMap<u64, u64>,
}

struct Known {
    number: u64,
    born: Option<(i64, u32)>,
    /// The bytes of its ctime. While they stay, it is the same file.
    changed: Option<[u64; 2]>,
    /// The build cannot delete it.
    is_of_system: bool,
}

impl<'s> Inodes<'s> {
    pub fn new(settings: &'s Settings) -> Self {
        let real_device = fs::metadata(&settings.folders.source).ok().map(|source| source.dev());
        Self { settings, real_device, known: HashMap::new(), taken: HashSet::new(), uses: HashMap::new() }
    }

    /// From now on, the build's device is that of a Dockerfile's step. Each step has its own copy of the files.
    pub fn enter_image(&mut self, device: u64) {
        self.real_device = Some(device);
        self.known.clear();
    }

    /// Amends an answer that the kernel has given, before its times are amended.
    pub fn amend(&mut self, call: &Call, stat: &Stat) -> io::Result<()> {
        let (inode_at, changed_at, device_at) = match call.layout {
            _ if call.syscall == Syscall::Statx => (STATX_INODE, STATX_CHANGED, STATX_DEVICE),
            Layout::Wide => (8, 104, 0),
            Layout::Stat64 => (88, 80, 0),
            Layout::Narrow => return Ok(()),
        };
        let mut answer = call.memory.read(stat.answer, (inode_at + 8).max(changed_at + 16).max(device_at + 8))?;
        let word = |at: usize| u64::from_le_bytes(answer[at..].as_chunks().0[0]);
        let minor = u32::from(self.settings.device);
        let (real_device, device) = match (call.syscall, word(device_at)) {
            (Syscall::Statx, both) => {
                (libc::makedev(both as u32, (both >> 32) as u32), u64::from(MAJOR) | u64::from(minor) << 32)
            }
            (_, real) => (real, libc::makedev(MAJOR, minor)),
        };
        if Some(real_device) != self.real_device {
            return Ok(());
        }
        let path = || {
            let path = stat.read_path(call).ok()?;
            let in_image = path.strip_prefix("/").ok().filter(|_| self.settings.builds_image);
            Some(in_image.map_or_else(|| call.path_from(stat.folder, &path), |path| root_of(call.thread()).join(path)))
        };
        let number = self.number(word(inode_at), Some([word(changed_at), word(changed_at + 8)]), path);
        answer[inode_at..][..8].copy_from_slice(&number.to_le_bytes());
        answer[device_at..][..8].copy_from_slice(&device.to_le_bytes());
        if call.layout == Layout::Stat64 {
            answer[12..16].copy_from_slice(&(number as u32).to_le_bytes());
        }
        call.memory.write(stat.answer, &answer)
    }

    /// The number for a listing of a folder on this device.
    pub fn of_entry(&mut self, device: u64, inode: u64, path: impl FnOnce() -> PathBuf) -> u64 {
        if Some(device) == self.real_device { self.number(inode, None, || Some(path())) } else { inode }
    }

    fn number(&mut self, inode: u64, changed: Option<[u64; 2]>, path: impl FnOnce() -> Option<PathBuf>) -> u64 {
        let is_unchanged = |known: &&Known| known.is_of_system || (changed.is_some() && known.changed == changed);
        if let Some(known) = self.known.get(&inode).filter(is_unchanged) {
            return known.number;
        }
        let found = path().and_then(|path| identify(&path, inode));
        if let Some(known) = self.known.get_mut(&inode)
            && found.as_ref().is_none_or(|(_, born)| *born == known.born)
        {
            known.changed = changed;
            return known.number;
        }
        let (path, born) = found.unwrap_or_default();
        let own = self.in_own_folder(&path);
        let name = mix(self.settings.device.into(), own.as_deref().unwrap_or(&path).as_os_str().as_bytes());
        let uses = self.uses.entry(name).or_default();
        let number = loop {
            *uses += 1;
            let hash = mix(name, &uses.to_ne_bytes());
            let number = NUMBERS.start + hash % (NUMBERS.end - NUMBERS.start);
            if self.taken.insert(number) {
                break number;
            }
        };
        let is_of_system = own.is_none() && path.has_root() && !self.settings.builds_image;
        self.known.insert(inode, Known { number, born, changed, is_of_system });
        number
    }

    /// The path without what other factors put into it: the folder's own name, and a temporary name just below it.
    fn in_own_folder(&self, path: &Path) -> Option<PathBuf> {
        let folders = &self.settings.folders;
        if let Some((_, in_image)) =
            path.to_str().filter(|_| self.settings.builds_image).and_then(|path| path.split_once("/rootfs"))
        {
            return Some(in_image.into());
        }
        let own = [(&*folders.source, "source", 0), (&folders.home, "home", 0), (&folders.tmpdir, "temporary", 1)];
        own.into_iter().chain([("/tmp", "temporary", 1), ("/var/tmp", "temporary", 1)]).find_map(
            |(folder, name, skipped)| {
                let below = path.strip_prefix(folder).ok()?.iter().skip(skipped);
                Some([name.as_ref()].into_iter().chain(below).collect())
            },
        )
    }
}

/// The real path and the time of birth, if the path still leads to this inode, with or without following a last link.
fn identify(path: &Path, inode: u64) -> Option<(PathBuf, Option<(i64, u32)>)> {
    [OFlags::empty(), OFlags::NOFOLLOW].into_iter().find_map(|follow| {
        let file = open(path, OFlags::PATH | OFlags::CLOEXEC | follow, Mode::empty()).ok()?;
        let status = statx(&file, "", AtFlags::EMPTY_PATH, StatxFlags::INO | StatxFlags::BTIME).ok()?;
        let has_birth = status.stx_mask & StatxFlags::BTIME.bits() != 0;
        let born = has_birth.then_some((status.stx_btime.tv_sec, status.stx_btime.tv_nsec));
        (status.stx_ino == inode).then_some((fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?, born))
    })
}
