//! What goes through the standard streams, and who is at the other end of each pipe.

use std::fs;
use std::io;

use libc::pid_t;
use samebits_model::digest::Digest;
use samebits_model::text::escape;
use samebits_model::trace::{Bytes, Seq, WriteEvent};
use sha2::{Digest as _, Sha256};

use super::{Inode, Pending, Tracer, descriptor, inode, is_pipe};
use crate::call::{Call, Memory};
use crate::syscall::Layout;
use crate::syscall::Syscall;

const START_BYTES: usize = 4096;
const MOST_VECTORS: usize = 1024;

#[derive(Default)]
pub struct Pipe {
    shares: Vec<Share>,
    pub readers: Vec<usize>,
    /// What came out of it while we saw nothing go in, as when tar feeds gzip through a descriptor of its own.
    received: Option<Share>,
}

/// Writes by one process, with none by another between them.
pub struct Share {
    process: usize,
    at: Option<Seq>,
    /// The hash so far, and the bytes that are kept.
    bytes: Option<(Sha256, Vec<u8>)>,
    length: u64,
}

/// Where the bytes of a call lie.
pub enum Source {
    Buffer(u64),
    Vectors { address: u64, count: usize, layout: Layout },
    Kernel,
}

impl Tracer<'_> {
    pub(super) fn begin_write(&mut self, call: &Call) -> io::Result<Option<Pending>> {
        let (to, from) = match call.syscall {
            Syscall::Write => (0, Source::Buffer(call.arguments[1])),
            Syscall::Writev => (
                0,
                Source::Vectors { address: call.arguments[1], count: call.arguments[2] as usize, layout: call.layout },
            ),
            Syscall::Sendfile => (0, Source::Kernel),
            Syscall::CopyFileRange | Syscall::Splice => (2, Source::Kernel),
            _ => return Ok(None),
        };
        let metadata = fs::metadata(descriptor(call.thread(), call.arguments[to]))?;
        let (to, is_pipe) = (inode(&metadata), is_pipe(&metadata));
        self.now += 1;
        let is_followed = if is_pipe { Some(to) != self.log } else { self.files.contains_key(&to) };
        Ok(is_followed.then_some(Pending::Write { to, is_pipe, from, at: self.now }))
    }

    pub(super) fn begin_read(&mut self, call: &Call) -> io::Result<Option<Pending>> {
        let from = inode(&fs::metadata(descriptor(call.thread(), 0))?);
        let is_unseen = self.pipes.get(&from).is_some_and(|pipe| pipe.shares.is_empty());
        Ok(is_unseen.then_some(Pending::Read { from, into: Source::Buffer(call.arguments[1]) }))
    }

    pub(super) fn received(&mut self, process: usize, from: Inode, pieces: Option<Vec<Vec<u8>>>) {
        let room = self.room_for_a_pipe();
        self.pipes
            .entry(from)
            .or_default()
            .received
            .get_or_insert_with(|| Share::new(process))
            .add(self.now, pieces, room);
    }

    fn room_for_a_pipe(&self) -> usize {
        if self.settings.keeps_contents { usize::MAX } else { START_BYTES }
    }

    pub(super) fn wrote(
        &mut self,
        process: usize,
        to: Inode,
        is_pipe: bool,
        at: Seq,
        pieces: Option<Vec<Vec<u8>>>,
    ) -> io::Result<()> {
        let room = if is_pipe { self.room_for_a_pipe() } else { START_BYTES };
        let shares = if is_pipe {
            &mut self.pipes.entry(to).or_default().shares
        } else {
            let file = self.files.entry(to).or_default();
            (file.opener, file.hashed) = (None, None);
            &mut file.shares
        };
        if shares.last().is_none_or(|last| last.process != process || last.at.is_none()) {
            shares.push(Share::new(process));
            self.entries += 1;
        }
        shares.last_mut().ok_or(io::ErrorKind::NotFound)?.add(at, pieces, room);
        Ok(())
    }

    /// The end of a pipe that is nobody's standard stream belongs to whoever set the pipe up.
    pub(super) fn connect_pipes(&mut self) -> io::Result<()> {
        let mut pipes: Vec<_> = self.pipes.drain().collect();
        for (inode, pipe) in pipes.iter_mut().filter(|(_, pipe)| pipe.shares.is_empty()) {
            let credit = |share: Share| Some(Share { process: self.maker(*inode, share.process)?, ..share });
            pipe.shares.extend(pipe.received.take().and_then(credit));
        }
        pipes.retain(|(_, pipe)| !pipe.shares.is_empty());
        pipes.sort_by_key(|(_, pipe)| pipe.shares[0].at);
        for (inode, Pipe { shares, readers, .. }) in pipes {
            let (index, maker) = (self.trace.pipes.len(), self.maker(inode, shares[0].process));
            let processes = &mut self.trace.processes;
            match maker {
                Some(maker) if readers.is_empty() => processes[maker].captured.push(index),
                _ => readers.iter().for_each(|reader| processes[*reader].piped_in = Some(index)),
            }
            self.trace.pipes.push(shares.iter().map(Share::write_event).collect());
            for (hasher, kept) in shares.into_iter().filter_map(|share| share.bytes) {
                if self.settings.keeps_contents {
                    fs::write(self.settings.output.join(Digest::from(hasher).to_string()), kept)
                        .or_else(already_kept)?;
                }
            }
        }
        Ok(())
    }

    /// The nearest of a user's lineage that did not start with the pipe in hand.
    fn maker(&self, pipe: Inode, user: usize) -> Option<usize> {
        let mut lineage = std::iter::successors(Some(user), |process| self.trace.processes[*process].parent);
        lineage.find(|process| !self.streams[*process].contains(&Some(pipe)))
    }
}

/// As the copy of a read-only file with the same bytes.
fn already_kept(error: io::Error) -> io::Result<()> {
    if error.kind() == io::ErrorKind::PermissionDenied { Ok(()) } else { Err(error) }
}

impl Share {
    fn new(process: usize) -> Self {
        Self { process, at: None, bytes: Some(Default::default()), length: 0 }
    }

    fn add(&mut self, at: Seq, pieces: Option<Vec<Vec<u8>>>, room: usize) {
        self.at = Some(at);
        self.length += pieces.iter().flatten().map(|piece| piece.len() as u64).sum::<u64>();
        self.bytes = self.bytes.take().zip(pieces).map(|((mut hasher, mut kept), pieces)| {
            for piece in pieces {
                hasher.update(&piece);
                kept.extend(&piece[..piece.len().min(room - kept.len())]);
            }
            (hasher, kept)
        });
    }

    pub fn unseen(process: usize) -> Self {
        Self { process, at: None, bytes: None, length: 0 }
    }

    pub fn write_event(&self) -> WriteEvent {
        let bytes = self.bytes.as_ref().map(|(hasher, kept)| Bytes {
            sha256: hasher.clone().into(),
            start: escape(&kept[..kept.len().min(START_BYTES)]),
            length: self.length,
        });
        WriteEvent { process: self.process, at: self.at, bytes }
    }
}

impl Source {
    /// The first `count` bytes, unless they never were in the process's memory.
    pub fn pieces(self, thread: pid_t, mut count: usize) -> io::Result<Option<Vec<Vec<u8>>>> {
        let memory = Memory(thread);
        let spans = match self {
            Self::Kernel => return Ok((count == 0).then(Vec::new)),
            Self::Buffer(address) => vec![(address, count)],
            Self::Vectors { address, count, layout } => {
                let words =
                    layout.decode(&memory.read_some(address, 2 * layout.word_bytes() * count.min(MOST_VECTORS))?);
                words.as_chunks().0.iter().map(|[address, length]| (*address as u64, *length as usize)).collect()
            }
        };
        let read = |(address, length): (u64, usize)| {
            let length = length.min(count);
            count -= length;
            memory.read_some(address, length)
        };
        spans.into_iter().map(read).collect::<io::Result<_>>().map(Some)
    }
}
