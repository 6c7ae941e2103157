//! Puts a command's files in place, and takes them away again.

use std::collections::HashSet;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use samebits_model::digest::Digest;
use samebits_model::slice::{Command, Mtime, RequiredEntry, Status};
use samebits_model::trace::EntryKind;
use sha2::{Digest as _, Sha256};

use super::words::Rewriter;
use crate::tree;

/// A folder of files, each under its hash.
pub struct Store(PathBuf);

/// The changes that were made to the folders for one command.
pub struct Workspace<'a> {
    store: &'a Store,
    rewriter: &'a Rewriter<'a>,
    umask: u32,
    source_mtime: i64,
    /// In order, each with the source file that was there.
    changed: Vec<(PathBuf, Option<(Digest, Metadata)>)>,
    noted: HashSet<PathBuf>,
}

impl Store {
    pub fn new(folder: &Path) -> Self {
        Self(folder.into())
    }

    pub fn path(&self, sha256: Digest) -> PathBuf {
        self.0.join(sha256.to_string())
    }

    pub fn add(&self, contents: impl Read) -> io::Result<Digest> {
        let (mut reader, mut hasher) = (BufReader::with_capacity(1 << 16, contents), Sha256::new());
        let mut copy = tempfile::NamedTempFile::new_in(&self.0)?;
        while let chunk @ [_, ..] = reader.fill_buf()? {
            hasher.update(chunk);
            copy.write_all(chunk)?;
            let length = chunk.len();
            reader.consume(length);
        }
        let sha256 = Digest::from(hasher);
        copy.persist(self.path(sha256))?;
        Ok(sha256)
    }

    fn copy_to(&self, sha256: Digest, path: &Path) -> io::Result<()> {
        remove(path)?;
        fs::copy(self.path(sha256), path).map(drop)
    }
}

impl<'a> Workspace<'a> {
    pub fn new(store: &'a Store, rewriter: &'a Rewriter, umask: u32, source_mtime: i64) -> Self {
        Self { store, rewriter, umask, source_mtime, changed: Vec::new(), noted: HashSet::new() }
    }

    /// `contents` are for each of the command's `reads`.
    pub fn set_up(&mut self, command: &Command, contents: &[Digest]) -> Result<()> {
        let mut stamps = Vec::new();
        for RequiredEntry { path, kind, status } in &command.required_entries {
            let path = self.rewriter.path(path);
            let is_new = path.symlink_metadata().is_err();
            if is_new {
                self.note(&path)?;
                self.make(&path, kind).with_context(|| format!("cannot make {}", path.display()))?;
            }
            // A source file is as it should be. A source folder's time may have moved, if the build wrote into it.
            stamps.extend(status.filter(|_| is_new || *kind == EntryKind::Folder).map(|status| (path, status)));
        }
        for name in &command.makes {
            let path = self.rewriter.path(name);
            if !path.is_dir() {
                self.note(&path)?;
                if !command.updates.contains(name) {
                    remove(&path)?;
                }
            }
        }
        for (file, sha256) in command.reads.iter().zip(contents) {
            let path = self.rewriter.path(&file.path);
            self.note(&path)?;
            self.store.copy_to(*sha256, &path).with_context(|| format!("cannot write {}", path.display()))?;
            stamps.push((path, file.status));
        }
        // Last, because each new file changes its folder's time. A folder such as /tmp may not be ours to change.
        stamps.iter().for_each(|(path, status)| drop(self.stamp(path, *status)));
        Ok(())
    }

    /// The contents of each of the command's `writes`.
    pub fn collect(&self, command: &Command) -> Result<Vec<Digest>> {
        let mut contents = Vec::new();
        for file in &command.writes {
            let written = file.paths.iter().find_map(|path| File::open(self.rewriter.path(path)).ok());
            contents.push(
                self.store.add(written.with_context(|| format!("it did not write {}", file.paths.join(" or ")))?)?,
            );
        }
        Ok(contents)
    }

    pub fn put_back(self) -> Result<()> {
        for (path, original) in self.changed.iter().rev() {
            remove(path)?;
            if let Some((sha256, metadata)) = original {
                self.store.copy_to(*sha256, path)?;
                fs::set_permissions(path, metadata.permissions())?;
                set_mtime(path, TimeSpec::new(metadata.mtime(), metadata.mtime_nsec()))?;
            }
        }
        Ok(())
    }

    /// To be called before a path is changed.
    fn note(&mut self, path: &Path) -> io::Result<()> {
        if self.noted.insert(path.into()) {
            let original = match path.symlink_metadata() {
                Ok(metadata) if metadata.is_file() => Some((self.store.add(File::open(path)?)?, metadata)),
                _ => None,
            };
            self.changed.push((path.into(), original));
        }
        Ok(())
    }

    /// A file that the command lists and does not read gets only its size.
    fn make(&self, path: &Path, kind: &EntryKind) -> io::Result<()> {
        match kind {
            EntryKind::Folder => fs::create_dir(path),
            EntryKind::Link { target } => symlink(self.rewriter.path(target), path),
            EntryKind::File { size } => File::create_new(path)?.set_len(*size),
        }
    }

    fn stamp(&self, path: &Path, status: Status) -> io::Result<()> {
        let widest = if status.mode & 0o100 == 0 { 0o666 } else { 0o777 };
        let mode = if status.follows_umask { widest & !self.umask } else { status.mode };
        if !path.is_symlink() {
            fs::set_permissions(path, Permissions::from_mode(mode))?;
        }
        let mtime = match status.mtime {
            Mtime::New => TimeSpec::UTIME_NOW,
            Mtime::Source => TimeSpec::new(self.source_mtime, 0),
            Mtime::Fixed(seconds) => TimeSpec::new(seconds, 0),
        };
        set_mtime(path, mtime)
    }
}

fn set_mtime(path: &Path, time: TimeSpec) -> io::Result<()> {
    Ok(utimensat(AT_FDCWD, path, &time, &time, UtimensatFlags::NoFollowSymlink)?)
}

fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => tree::remove(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}
