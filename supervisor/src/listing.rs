//! Serves folder listings in the plan's order.
//!
//! A listing is read whole when a program starts on it. Its cursor lives in the folder's own file position, so that
//! rewinding and seeking work as usual.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, FileType};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirEntryExt, FileTypeExt, MetadataExt};
use std::path::Path;

use samebits_model::plan::FileOrder;

use crate::call::Call;
use crate::call::descriptor;
use crate::inodes::Inodes;
use crate::random::mix;
use crate::syscall::Syscall;

/// The position after the last entry.
const END: u64 = i32::MAX as u64;

/// The listings that are part-way through, by device, inode, descriptor and position. Any thread may go on with one.
#[derive(Default)]
pub struct Listings(HashMap<(u64, u64, u32, u64), Vec<Entry>>);

struct Entry {
    name: Vec<u8>,
    inode: u64,
    kind: u8,
}

pub struct Served {
    pub result: i64,
    /// Where the caller must move the folder's file position.
    pub position: Option<u64>,
}

impl Listings {
    /// Fills the buffer of a `getdents` or `getdents64`.
    pub fn serve(&mut self, call: &Call, order: FileOrder, inodes: Option<&mut Inodes>) -> io::Result<Served> {
        let (thread, number, room) = (call.thread(), call.arguments[0] as u32, call.arguments[2] as u32 as usize);
        let details = fs::read_to_string(format!("/proc/{thread}/fdinfo/{number}"))?;
        let position: u64 = details
            .split_whitespace()
            .nth(1)
            .and_then(|position| position.parse().ok())
            .ok_or(io::ErrorKind::InvalidData)?;
        if position == END {
            return Ok(Served { result: 0, position: None });
        }
        let folder = descriptor(thread, number.into());
        let key = |position| fs::metadata(&folder).map(|found| (found.dev(), found.ino(), number, position));
        let begun = if position > 0 { self.0.remove(&key(position)?) } else { None };
        let entries = begun.map_or_else(|| list(&folder, order, inodes), Ok)?;

        let (mut records, mut next) = (Vec::new(), position as usize);
        while let Some(entry) = entries.get(next) {
            let record = entry.record(call, next as u64 + 1);
            if records.len() + record.len() > room {
                break;
            }
            records.extend(record);
            next += 1;
        }
        let is_finished = next >= entries.len();
        if !is_finished {
            self.0.insert(key(next as u64)?, entries);
            if records.is_empty() {
                return Ok(Served { result: (-libc::EINVAL).into(), position: None });
            }
        }
        call.memory.write(call.arguments[1], &records)?;
        Ok(Served { result: records.len() as i64, position: Some(if is_finished { END } else { next as u64 }) })
    }
}

fn list(folder: &str, order: FileOrder, inodes: Option<&mut Inodes>) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        entries.push(Entry {
            inode: entry.ino(),
            kind: entry.file_type().map_or(libc::DT_UNKNOWN, kind),
            name: entry.file_name().into_vec(),
        });
    }
    arrange(&mut entries, order);
    // The C library passes over an entry whose inode is 0.
    let inode = |name| fs::metadata(format!("{folder}/{name}")).map_or(1, |found| found.ino());
    entries.splice(..0, [".", ".."].map(|name| Entry { name: name.into(), inode: inode(name), kind: libc::DT_DIR }));
    if let Some(inodes) = inodes {
        let device = fs::metadata(folder)?.dev();
        for entry in &mut entries {
            entry.inode =
                inodes.of_entry(device, entry.inode, || Path::new(folder).join(OsStr::from_bytes(&entry.name)));
        }
    }
    Ok(entries)
}

fn arrange(entries: &mut [Entry], order: FileOrder) {
    match order {
        FileOrder::Sorted => entries.sort_unstable_by(|a, b| a.name.cmp(&b.name)),
        FileOrder::Reversed => entries.sort_unstable_by(|a, b| b.name.cmp(&a.name)),
        FileOrder::Shuffled(seed) => entries.sort_by_cached_key(|entry| mix(seed.into(), &entry.name)),
    }
}

fn kind(kind: FileType) -> u8 {
    let kinds = [
        (kind.is_file(), libc::DT_REG),
        (kind.is_dir(), libc::DT_DIR),
        (kind.is_symlink(), libc::DT_LNK),
        (kind.is_fifo(), libc::DT_FIFO),
        (kind.is_socket(), libc::DT_SOCK),
        (kind.is_char_device(), libc::DT_CHR),
        (kind.is_block_device(), libc::DT_BLK),
    ];
    kinds.into_iter().find(|(is_it, _)| *is_it).map_or(libc::DT_UNKNOWN, |(_, code)| code)
}

impl Entry {
    /// `getdents64` has the kind before the name, and `getdents` has it in the last byte.
    fn record(&self, call: &Call, next_position: u64) -> Vec<u8> {
        let mut record = call.layout.encode(&[self.inode as i64, next_position as i64]);
        let length = (record.len() + self.name.len() + 4).next_multiple_of(call.layout.word_bytes());
        record.extend((length as u16).to_ne_bytes());
        if call.syscall == Syscall::Getdents64 {
            record.push(self.kind);
        }
        record.extend(&self.name);
        record.resize(length, 0);
        if call.syscall == Syscall::Getdents {
            record[length - 1] = self.kind;
        }
        record
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reversing_changes_the_order_of_every_pair() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in 0..40 {
            let names: Vec<_> = (0..count).map(|_| random.u64(..).to_string().into_bytes()).collect();
            let [sorted, mut reversed] = [FileOrder::Sorted, FileOrder::Reversed].map(|order| {
                let mut entries =
                    Vec::from_iter(names.iter().map(|name| Entry { name: name.clone(), inode: 1, kind: 0 }));
                arrange(&mut entries, order);
                Vec::from_iter(entries.into_iter().map(|entry| entry.name))
            });
            reversed.reverse();
            assert_eq!(sorted, reversed);
        }
    }
}
