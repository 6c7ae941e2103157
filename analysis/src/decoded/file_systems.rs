//! squashfs, ext2 to ext4, and FAT.

use std::io::{self, Cursor, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, ensure};
use backhand::{FilesystemReader, InnerNode};
use chrono::NaiveDate;
use ext4_view::{Ext4, PathBuf};

use super::{Decoded, Format};
use crate::format::FieldKind::{Compression, Mode, Other, Owner, Time};
use crate::format::reader::within;
use crate::format::{Encoding, Endian};

pub const SQUASHFS: Format =
    Format { name: "squashfs", recognises: |bytes| bytes.starts_with(b"hsqs"), write: squashfs };
pub const EXT4: Format = Format { name: "ext4", recognises: is_ext4, write: ext4 };
pub const FAT: Format = Format { name: "FAT", recognises: is_fat, write: fat };

const SUPERBLOCK: usize = 1024;
const DEEPEST: usize = 100;

fn squashfs(bytes: &[u8], out: &mut Decoded) -> Result<()> {
    // The reader trusts these counts, and reserves memory by them.
    let counts = [4, 16].map(|at| Endian::Little.read_at(bytes, at, 4).unwrap_or(0) as usize);
    ensure!(counts.iter().all(|count| *count < out.room() / super::BYTES_PER_MEMBER), "it has too many files");
    let image = FilesystemReader::from_reader(Cursor::new(bytes))?;
    out.number("mkfs time", image.mod_time, Time);
    out.number("block size", image.block_size, Compression);
    out.text("compressor", format!("{:?} {:?}", image.compressor, image.compression_options).as_bytes(), Compression);
    out.end_header();
    for node in image.files() {
        let name = relative(node.fullpath.as_os_str().as_bytes());
        out.number("mtime", node.header.mtime, Time);
        out.number("mode", node.header.permissions, Mode);
        out.number("uid", node.header.uid, Owner);
        out.number("gid", node.header.gid, Owner);
        let kind = match &node.inner {
            InnerNode::File(file) => {
                out.member(name, image.file(file).reader_checked()?)?;
                continue;
            }
            InnerNode::Symlink(link) => format!("a link to {}", link.link.display()),
            InnerNode::Dir(_) => "a folder".into(),
            special => format!("{special:?}"),
        };
        out.text("type", kind.as_bytes(), Other);
        out.member(name, io::empty())?;
    }
    Ok(())
}

fn is_ext4(bytes: &[u8]) -> bool {
    let read = |at, width| Endian::Little.read_at(bytes, SUPERBLOCK + at, width);
    read(0x38, 2) == Some(0xef53) && read(0x18, 4).is_some_and(|block_size| block_size <= 6) && read(0x4c, 4) <= Some(1)
}

fn ext4(bytes: &[u8], out: &mut Decoded) -> Result<()> {
    // The reader must own the image.
    ensure!(bytes.len() < out.room(), "it is larger than the limit");
    let superblock = &bytes[within(bytes, SUPERBLOCK as u64, 1024)?];
    for (name, at) in [("mount time", 0x2c), ("write time", 0x30), ("last check", 0x40), ("mkfs time", 0x108)] {
        out.number(name, Endian::Little.read(&superblock[at..at + 4]), Time);
    }
    out.field("UUID", &superblock[0x68..0x78], Other, Encoding::Bytes);
    out.field("hash seed", &superblock[0xec..0xfc], Other, Encoding::Bytes);
    out.text("label", &superblock[0x78..0x88], Other);
    out.text("last mounted on", &superblock[0x88..0xc8], Other);
    out.end_header();

    let image = Ext4::load(Box::new(bytes.to_vec()))?;
    let mut pending = vec![(PathBuf::new("/"), image.metadata("/")?, 0)];
    while let Some((path, metadata, depth)) = pending.pop() {
        let times = [
            ("mtime", Some(metadata.modified())),
            ("atime", Some(metadata.accessed())),
            ("created", metadata.created()),
        ];
        times
            .into_iter()
            .filter_map(|(name, time)| Some((name, time?)))
            .for_each(|(name, time)| out.number(name, time.seconds() as u64, Time));
        out.number("mode", metadata.mode(), Mode);
        out.number("uid", metadata.uid(), Owner);
        out.number("gid", metadata.gid(), Owner);
        let name = relative(path.as_ref()).to_vec();
        if metadata.file_type().is_regular_file() {
            out.member(name, image.open(&path)?)?;
            continue;
        } else if metadata.is_symlink() {
            out.text("link target", image.read_link(&path)?.as_ref(), Other);
        } else if metadata.is_dir() {
            ensure!(depth < DEEPEST, "its folders form a loop");
            let entries =
                image.read_dir(&path)?.take(out.room() / super::BYTES_PER_MEMBER).collect::<Result<Vec<_>, _>>()?;
            for entry in entries.iter().rev().filter(|entry| entry.file_name() != "." && entry.file_name() != "..") {
                pending.push((entry.path(), entry.metadata()?, depth + 1));
            }
        }
        out.text("type", format!("{:?}", metadata.file_type()).as_bytes(), Other);
        out.member(name, io::empty())?;
    }
    Ok(())
}

fn is_fat(bytes: &[u8]) -> bool {
    let has = |at: usize, text: &[u8]| bytes.get(at..).is_some_and(|rest| rest.starts_with(text));
    has(510, b"\x55\xaa") && (has(54, b"FAT1") || has(82, b"FAT32"))
}

fn fat(bytes: &[u8], out: &mut Decoded) -> Result<()> {
    let disk = ReadOnly { bytes: Cursor::new(bytes), reads_left: 4 * bytes.len() };
    let image = fatfs::FileSystem::new(disk, fatfs::FsOptions::new())?;
    out.text("volume id", format!("{:08x}", image.volume_id()).as_bytes(), Other);
    out.text("label", image.volume_label_as_bytes(), Other);
    out.end_header();
    let seconds = |date: fatfs::Date, time: fatfs::Time| {
        let date = NaiveDate::from_ymd_opt(date.year.into(), date.month.into(), date.day.into());
        date.and_then(|date| date.and_hms_opt(time.hour.into(), time.min.into(), time.sec.into()))
            .map_or(0, |time| time.and_utc().timestamp() as u64)
    };
    let mut pending = vec![(image.root_dir(), String::new())];
    while let Some((folder, path)) = pending.pop() {
        ensure!(path.matches('/').count() < DEEPEST, "its folders form a loop");
        for entry in folder.iter() {
            let entry = entry?;
            let name = format!("{path}{}", entry.file_name());
            if [".", ".."].contains(&&*entry.file_name()) {
                continue;
            }
            out.number("mtime", seconds(entry.modified().date, entry.modified().time), Time);
            out.number("created", seconds(entry.created().date, entry.created().time), Time);
            out.number("attributes", entry.attributes().bits(), Mode);
            if entry.is_dir() {
                pending.push((entry.to_dir(), format!("{name}/")));
                out.member(name, io::empty())?;
            } else {
                out.member(name, entry.to_file())?;
            }
        }
    }
    Ok(())
}

fn relative(path: &[u8]) -> &[u8] {
    path.strip_prefix(b"/").filter(|rest| !rest.is_empty()).unwrap_or(b".")
}

/// The FAT reader wants a disk that it could write to, and follows a chain of clusters for ever if that is a loop.
struct ReadOnly<'a> {
    bytes: Cursor<&'a [u8]>,
    reads_left: usize,
}

impl Read for ReadOnly<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reads_left = self.reads_left.checked_sub(1).ok_or_else(|| io::Error::other("its clusters form a loop"))?;
        self.bytes.read(buffer)
    }
}

impl Seek for ReadOnly<'_> {
    fn seek(&mut self, position: io::SeekFrom) -> io::Result<u64> {
        self.bytes.seek(position)
    }
}

impl Write for ReadOnly<'_> {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        Ok(buffer.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
