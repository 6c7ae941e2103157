//! The folders and links that a build makes, and the names that it sees in listings. A step needs these to run again.
//!
//! Each name is recorded once, with when it was first and last seen. So a folder that every compiler lists costs no more
//! room than one that is listed once.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use samebits_model::text::escape_path;
use samebits_model::trace::{Entry, EntryKind, Seq};

use super::{Tracer, inode};
use crate::call::{Call, descriptor};
use crate::syscall::Syscall;

/// The path that a `mkdir` or a `symlink` is to make, as we can reach it.
pub fn made_by(call: &Call) -> io::Result<PathBuf> {
    let [first, second, third, ..] = call.arguments;
    let (folder, path) = match call.syscall {
        Syscall::Mkdir => (libc::AT_FDCWD, first),
        Syscall::Mkdirat => (first as i32, second),
        Syscall::Symlink => (libc::AT_FDCWD, second),
        _ => (second as i32, third),
    };
    Ok(call.path_from(folder, &call.memory.path(path)?))
}

impl Tracer<'_> {
    pub(super) fn made(&mut self, process: usize, path: &Path) -> io::Result<()> {
        let Some((folder, name)) = path.parent().zip(path.file_name()) else { return Ok(()) };
        let path = folder.canonicalize()?.join(name);
        if self.is_writable(path.as_os_str().as_bytes())
            && let Some(now) = self.tick()
        {
            self.add_entry(&path, now, Some(process));
        }
        Ok(())
    }

    pub(super) fn listed(&mut self, process: usize, call: &Call) -> io::Result<()> {
        let link = descriptor(call.thread(), call.arguments[0]);
        if !self.listings.insert((process, inode(&fs::metadata(&link)?))) {
            return Ok(());
        }
        let folder = fs::read_link(&link)?;
        if !self.is_writable(folder.as_os_str().as_bytes()) {
            return Ok(());
        }
        let Some(now) = self.tick() else { return Ok(()) };
        self.trace.processes[process].listed.push((escape_path(&folder), now));
        self.saw(&folder, now);
        for entry in fs::read_dir(&link).into_iter().flatten().flatten() {
            self.saw(&folder.join(entry.file_name()), now);
        }
        Ok(())
    }

    fn saw(&mut self, path: &Path, now: Seq) {
        let Some(&index) = self.known_entries.get(&escape_path(path)) else { return self.add_entry(path, now, None) };
        self.trace.entries[index].seen[1] = now;
        // A file's status is recorded when it is read. Nothing else tells of a folder's.
        if self.trace.entries[index].kind == EntryKind::Folder
            && let Ok(metadata) = path.symlink_metadata()
        {
            self.trace.entries[index].status = self.status(&metadata);
        }
    }

    fn add_entry(&mut self, path: &Path, now: Seq, maker: Option<usize>) {
        let Ok(metadata) = path.symlink_metadata() else { return };
        let kind = if metadata.is_dir() {
            EntryKind::Folder
        } else if metadata.is_symlink() {
            EntryKind::Link { target: escape_path(&path.read_link().unwrap_or_default()) }
        } else {
            EntryKind::File { size: metadata.len() }
        };
        self.entries += 1;
        self.known_entries.insert(escape_path(path), self.trace.entries.len());
        self.trace.entries.push(Entry {
            path: escape_path(path),
            kind,
            status: self.status(&metadata),
            seen: [now; 2],
            maker,
        });
    }
}
