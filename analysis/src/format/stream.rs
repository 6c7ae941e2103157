//! xz, zstd and bzip2, whose headers hold nothing but the compressor's settings.

use super::{Codec, Format, Layout};

pub const XZ: Format = Format {
    name: "xz",
    recognises: |bytes| bytes.starts_with(b"\xfd7zXZ\0"),
    split: |bytes| Ok(Layout::stream(0..bytes.len(), Codec::Xz, Vec::new())),
};

pub const ZSTD: Format = Format {
    name: "zstd",
    recognises: |bytes| matches!(bytes, [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..]),
    split: |bytes| Ok(Layout::stream(0..bytes.len(), Codec::Zstd, Vec::new())),
};

pub const BZIP2: Format = Format {
    name: "bzip2",
    recognises: |bytes| matches!(bytes, [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, ..]),
    split: |bytes| Ok(Layout::stream(0..bytes.len(), Codec::Bzip2, Vec::new())),
};

pub fn xz_settings(bytes: &[u8]) -> String {
    let check = match bytes.get(7) {
        Some(0) => "no check",
        Some(1) => "CRC32",
        Some(4) => "CRC64",
        Some(10) => "SHA-256",
        _ => "unknown check",
    };
    // Only the threaded encoder knows a block's sizes before it writes the block's header.
    let has_sizes = bytes.get(13).is_some_and(|flags| flags & 0xc0 != 0);
    format!("xz, {check}, {}", if has_sizes { "threaded" } else { "single-threaded" })
}

pub fn zstd_settings(bytes: &[u8]) -> String {
    let has_checksum = bytes.get(4).is_some_and(|flags| flags & 4 != 0);
    format!("zstd, {}", if has_checksum { "with a checksum" } else { "no checksum" })
}
