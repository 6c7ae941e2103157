//! Makes a copied git repository agree with the copied files, so that a clean checkout counts as clean.
//!
//! git takes a file for changed if its inode, owner or times differ from those in the index, and plumbing such as
//! `git diff-index` looks no further. So we tell git to compare only sizes and seconds, and write the plan's mtime into
//! every entry. The index itself gets that mtime too, which makes git distrust it and compare contents. So an edit
//! still shows.

use std::ffi::OsStr;
use std::path::Path;

use sha1::Sha1;
use sha2::{Digest, Sha256};

const SETTINGS: &[u8] = b"\n[core]\n\tcheckStat = minimal\n\ttrustctime = false\n";

const HEADER_BYTES: usize = 12;
/// An entry begins with ten 32-bit fields: two each for ctime and mtime, then device, inode, mode, user, group and size.
const STAT_BYTES: usize = 40;
const TIMES_AND_INODE: std::ops::Range<usize> = 0..24;
const MTIME_SECONDS: std::ops::Range<usize> = 8..12;
const OWNERS: std::ops::Range<usize> = 28..36;
const HAS_MORE_FLAGS: u8 = 0x40;

pub enum GitFile {
    Index,
    Config,
}

impl GitFile {
    pub fn at(path: &Path) -> Option<Self> {
        let folder = path.parent()?;
        let is_of_submodule = folder.ancestors().any(|above| above.ends_with(".git/modules"));
        match path.file_name().and_then(OsStr::to_str)? {
            "index" if folder.ends_with(".git") || is_of_submodule => Some(Self::Index),
            // A branch may be called so too. A snapshot is sorted by name, so a repository's HEAD is there by now.
            "config"
                if (folder.ends_with(".git") || is_of_submodule) && folder.join("HEAD").symlink_metadata().is_ok() =>
            {
                Some(Self::Config)
            }
            _ => None,
        }
    }

    /// An index that we cannot read stays as it is.
    pub fn adapt(&self, mut bytes: Vec<u8>, mtime: i64) -> Vec<u8> {
        match self {
            Self::Config if bytes.ends_with(SETTINGS) || !bytes.trim_ascii_start().starts_with(b"[") => bytes,
            Self::Config => {
                bytes.extend(SETTINGS);
                bytes
            }
            Self::Index => {
                with_mtime::<Sha1>(&bytes, mtime).or_else(|| with_mtime::<Sha256>(&bytes, mtime)).unwrap_or(bytes)
            }
        }
    }
}

/// For versions 2 and 3 of the format. Only the checksum at its end tells which hash the repository uses.
fn with_mtime<Hash: Digest>(index: &[u8], mtime: i64) -> Option<Vec<u8>> {
    let hash_bytes = <Hash as Digest>::output_size();
    let (body, checksum) = index.split_at_checked(index.len().checked_sub(hash_bytes)?)?;
    let [b'D', b'I', b'R', b'C', 0, 0, 0, 2 | 3, a, b, c, d, ..] = *body else { return None };
    if Hash::digest(body)[..] != *checksum {
        return None;
    }
    let (mut body, mut start) = (body.to_vec(), HEADER_BYTES);
    for _ in 0..u32::from_be_bytes([a, b, c, d]) {
        let entry = body.get_mut(start..)?;
        let flags = STAT_BYTES + hash_bytes;
        let name = flags + if *entry.get(flags)? & HAS_MORE_FLAGS == 0 { 2 } else { 4 };
        let name_end = name + entry.get(name..)?.iter().position(|byte| *byte == 0)?;
        entry[TIMES_AND_INODE].fill(0);
        entry[OWNERS].fill(0);
        entry[MTIME_SECONDS].copy_from_slice(&(mtime as u32).to_be_bytes());
        start += (name_end + 1).next_multiple_of(8);
    }
    let checksum = Hash::digest(&body);
    body.extend(checksum);
    Some(body)
}
