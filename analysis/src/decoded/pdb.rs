//! Microsoft's PDB: a small file system of numbered streams.

use anyhow::{Result, ensure};

use super::{Decoded, Format};
use crate::format::reader::within;
use crate::format::{Encoding, Endian, FieldKind, PartKind, Reader};

pub const FORMAT: Format =
    Format { name: "PDB", recognises: |bytes| bytes.starts_with(b"Microsoft C/C++ MSF 7.00\r\n"), write };

const NAMES: [&str; 5] = ["old directory", "PDB stream", "types", "debug information", "ids"];
const ABSENT: u64 = 0xffff_ffff;

fn write(bytes: &[u8], out: &mut Decoded) -> Result<()> {
    let mut header = Reader::new(bytes, 32, Endian::Little);
    let (block_size, _, directory_size, _, map) =
        (header.read(4)?, header.read(8)?, header.read(4)?, header.read(4)?, header.read(4)?);
    ensure!(block_size >= 512, "its blocks are too small");
    let stream = |blocks: &mut Reader, size: u64| -> Result<Vec<u8>> {
        ensure!(size <= bytes.len() as u64, "a stream is longer than the file");
        let mut stream = Vec::new();
        while (stream.len() as u64) < size {
            stream.extend(
                &bytes[within(bytes, blocks.read(4)? * block_size, block_size.min(size - stream.len() as u64))?],
            );
        }
        Ok(stream)
    };
    let directory =
        stream(&mut Reader::new(bytes, within(bytes, map * block_size, 0)?.start, Endian::Little), directory_size)?;
    let mut directory = Reader::new(&directory, 0, Endian::Little);
    let sizes = (0..directory.read(4)?).map(|_| directory.read(4)).collect::<Result<Vec<_>, _>>()?;
    for (number, size) in sizes.into_iter().enumerate().filter(|(_, size)| *size != ABSENT) {
        let content = stream(&mut directory, size)?;
        let mut rest = &content[..];
        if let (1, Some((identity, after))) = (number, content.split_at_checked(28)) {
            // A linker that is asked for a reproducible file writes a hash as the signature, so it is not called a time.
            out.field("signature", &identity[4..8], FieldKind::BuildId, Encoding::Bytes);
            out.number("age", Endian::Little.read(&identity[8..12]), FieldKind::Other);
            out.field("GUID", &identity[12..], FieldKind::BuildId, Encoding::Bytes);
            out.end_header();
            rest = after;
        }
        out.section(
            NAMES.get(number).map_or_else(|| format!("stream {number}"), |name| (*name).into()),
            PartKind::Undecoded,
            rest,
        )?;
    }
    Ok(())
}
