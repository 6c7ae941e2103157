//! Who wrote each file, and what it held when it was read.

use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use libc::pid_t;
use samebits_model::digest::Digest;
use samebits_model::text::{escape, escape_path};
use samebits_model::trace::{FileState, Read, WriteEvent};
use sha2::{Digest as _, Sha256};

use super::streams::Share;
use super::{Inode, Tracer, descriptor, inode, is_pipe};

/// A shell opens a command's input just before it starts the command.
const RECENT_READS: usize = 4;
/// A file that is appended to and read by turns must not repeat all its writers in every version.
const REPEATED_WRITERS: usize = 8;

#[derive(Default)]
pub struct Written {
    pub opened_as: Option<String>,
    /// The version that holds the writers before `shares`.
    continues: Option<usize>,
    pub shares: Vec<Share>,
    /// It counts as the writer until someone is seen to write.
    pub opener: Option<usize>,
    has_changed_hands: bool,
    overwrote: Option<usize>,
    /// The last version, with the size and mtime that it had.
    pub hashed: Option<(usize, (u64, i64, i64))>,
}

impl Tracer<'_> {
    /// `link` is the new descriptor, in `/proc`.
    pub(super) fn opened(&mut self, process: usize, link: &str, flags: i32) -> io::Result<()> {
        let (metadata, reads_only) = (fs::metadata(link)?, flags & libc::O_ACCMODE == libc::O_RDONLY);
        if is_pipe(&metadata) && reads_only {
            self.pipes.entry(inode(&metadata)).or_default().readers.push(process);
        }
        let path = if metadata.is_file() { self.target(link)? } else { return Ok(()) };
        if !self.is_writable(path.as_bytes()) || is_git_index(&path) {
            return Ok(());
        }
        let keeps_bytes = metadata.len() > 0;
        let appends = keeps_bytes && flags & libc::O_APPEND != 0;
        if reads_only || (keeps_bytes && !appends) {
            self.read(process, link, &path, &metadata, false);
        }
        if !reads_only {
            let file = self.files.entry(inode(&metadata)).or_default();
            let mut shares = if appends { std::mem::take(&mut file.shares) } else { Vec::new() };
            shares.extend(file.opener.filter(|_| appends).map(Share::unseen));
            let continues = file.continues.filter(|_| appends);
            // Under another path, it is a new file that has a deleted one's inode.
            let last_writer = file.opener.or(file.shares.last().map(|share| share.write_event().process));
            let overwrote = last_writer.filter(|_| !appends && file.opened_as.as_ref() == Some(&path));
            *file = Written {
                opened_as: Some(path),
                continues,
                shares,
                opener: Some(process),
                overwrote,
                ..Written::default()
            };
        }
        Ok(())
    }

    /// After `command > file` the command is the likelier writer, even if it writes through a copy of the descriptor.
    pub(super) fn inherited(&mut self, output: Inode, process: usize) {
        if let Some(file) = self.files.get_mut(&output).filter(|file| file.opener.is_some() && !file.has_changed_hands)
        {
            (file.opener, file.has_changed_hands) = (Some(process), true);
        }
    }

    pub(super) fn take_standard_input(&mut self, thread: pid_t, process: usize) -> io::Result<()> {
        let link = descriptor(thread, 0);
        let metadata = fs::metadata(&link)?;
        if is_pipe(&metadata) {
            self.pipes.entry(inode(&metadata)).or_default().readers.push(process);
        }
        let version =
            if metadata.is_file() { self.read(process, &link, &self.target(&link)?, &metadata, true) } else { None };
        // A shell that opened it for `command < file` has read none of it.
        if let Some((version, parent)) = version.zip(self.trace.processes[process].parent)
            && fs::read_to_string(format!("/proc/{thread}/fdinfo/0"))?.starts_with("pos:\t0\n")
        {
            let reads = &mut self.trace.processes[parent].reads;
            let is_it = |read: &Read| read.file == version && !read.is_standard_input;
            if let Some(back) = reads.iter().rev().take(RECENT_READS).position(is_it) {
                reads.remove(reads.len() - 1 - back);
                self.seen.remove(&(parent, version));
            }
        }
        Ok(())
    }

    pub(super) fn note_what_is_left(&mut self, folder: &Path, prefix: &str) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let (Ok(metadata), name) = (entry.metadata(), escape(entry.file_name().as_bytes())) else { continue };
            if metadata.is_dir() {
                self.note_what_is_left(&entry.path(), &format!("{prefix}{name}/"));
            } else if metadata.is_file()
                && self.files.get(&inode(&metadata)).is_some_and(|file| file.opened_as.is_some())
            {
                let path = escape_path(&entry.path());
                let version = self.version(&path, &metadata, |_| None);
                self.trace.left.extend(version.map(|version| (format!("{prefix}{name}"), version)));
            }
        }
    }

    fn read(
        &mut self,
        process: usize,
        link: &str,
        path: &str,
        metadata: &Metadata,
        is_standard_input: bool,
    ) -> Option<usize> {
        let is_own =
            |file: &Written| file.opener == Some(process) && file.shares.is_empty() && file.continues.is_none();
        if self.files.get(&inode(metadata)).is_some_and(is_own) {
            return None;
        }
        let file = self.version(path, metadata, |tracer| tracer.hash(link).ok())?;
        let state = &self.trace.files[file];
        if let (Some(inputs), Some(sha256), true) = (&mut self.inputs, state.sha256, state.is_generated()) {
            inputs.add(link, sha256, metadata.len());
        }
        if self.seen.insert((process, file)) {
            let at = self.tick()?;
            self.trace.processes[process].reads.push(Read { file, at, is_standard_input });
        }
        Some(file)
    }

    pub(super) fn version(
        &mut self,
        path: &str,
        metadata: &Metadata,
        hash: impl Fn(&Self) -> Option<Digest>,
    ) -> Option<usize> {
        let status = self.status(metadata);
        let state = (metadata.len(), metadata.mtime(), metadata.mtime_nsec());
        let file = self.files.entry(inode(metadata)).or_default();
        let unchanged = file.hashed.filter(|(_, before)| *before == state).map(|(version, _)| version);
        let is_current = |known: &FileState| known.path == path && known.status.mode == status.mode;
        if unchanged.is_some_and(|version| is_current(&self.trace.files[version])) {
            return unchanged;
        }
        let opener = file.opener.map(|process| WriteEvent { process, at: None, bytes: None });
        let writers: Vec<_> = file.shares.iter().map(Share::write_event).chain(opener).collect();
        let written_as = file.opened_as.clone().filter(|opened| opened != path);
        let (continues, overwrote) = (file.continues, file.overwrote);
        if file.shares.len() > REPEATED_WRITERS {
            (file.shares, file.continues) = (Vec::new(), Some(self.trace.files.len()));
        }
        file.hashed = Some((self.trace.files.len(), state));
        self.entries += writers.len();
        let Some(at) = self.tick() else {
            self.files.clear();
            return None;
        };
        let sha256 = unchanged.map_or_else(|| hash(self), |version| self.trace.files[version].sha256);
        let of_earlier_step = || {
            self.image.as_ref().filter(|_| writers.is_empty() && metadata.len() > 0)?.by_content.get(&sha256?).copied()
        };
        let continues = continues.or_else(of_earlier_step);
        self.trace.files.push(FileState {
            path: path.into(),
            written_as,
            sha256,
            at,
            writers,
            continues,
            status,
            overwrote,
        });
        Some(self.trace.files.len() - 1)
    }

    pub(super) fn hash(&self, link: impl AsRef<Path>) -> io::Result<Digest> {
        let (mut reader, mut hasher) = (BufReader::with_capacity(1 << 16, File::open(&link)?), Sha256::new());
        while let chunk @ [_, ..] = reader.fill_buf()? {
            hasher.update(chunk);
            let length = chunk.len();
            reader.consume(length);
        }
        let digest = Digest::from(hasher);
        if self.settings.keeps_contents {
            let copy = self.settings.output.join(digest.to_string());
            copy.try_exists().and_then(|exists| if exists { Ok(0) } else { fs::copy(link, copy) })?;
        }
        Ok(digest)
    }
}

/// It holds the plan's mtimes, so it differs in every run. `git describe --dirty` would seem only to pass that on.
fn is_git_index(path: &str) -> bool {
    path.contains("/.git/") && path.trim_end_matches(".lock").ends_with("/index")
}
