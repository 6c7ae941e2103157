//! zlib and zstd streams inside a file of no known format, such as firmware.

use std::io::{self, Read};

use super::{Codec, Layout, Part, PartKind};

/// Fewer bytes can decode by chance.
const SHORTEST_PLAIN: u64 = 32;
const MOST_PLAIN: u64 = 1 << 30;
const MOST_STREAMS: usize = 10_000;

/// `None` if it has none.
pub fn around_streams(bytes: &[u8]) -> Option<Layout> {
    let (mut parts, mut done, mut allowance) = (Vec::new(), 0, MOST_PLAIN);
    for start in memchr::memchr2_iter(0x78, 0x28, bytes) {
        if start < done || parts.len() >= 2 * MOST_STREAMS || allowance == 0 {
            continue;
        }
        let Some((codec, name, length)) = stream(&bytes[start..], &mut allowance) else { continue };
        let number = parts.len() / 2 + 1;
        parts.push(Part::section(format!("bytes before stream {number}"), done..start, PartKind::Data));
        done = start + length;
        parts.push(Part { codec: Some(codec), ..Part::member(format!("{name} stream {number}"), start..done) });
    }
    parts.push(Part::section("bytes after the streams", done..bytes.len(), PartKind::Data));
    (done > 0).then(|| Layout { format: "unknown", parts, ..Layout::default() })
}

/// The codec of a whole stream at the start of these bytes, its name and its length. Decoding comes off `allowance`.
fn stream(bytes: &[u8], allowance: &mut u64) -> Option<(Codec, &'static str, usize)> {
    let mut size = |decoder: &mut dyn Read| {
        let mut limited = decoder.take(*allowance);
        let copied = io::copy(&mut limited, &mut io::sink());
        *allowance = limited.limit();
        copied.ok().filter(|size| *size >= SHORTEST_PLAIN && *allowance > 0)
    };
    match bytes {
        [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => {
            let mut decoder = flate2::bufread::ZlibDecoder::new(bytes);
            Some((Codec::Zlib { size: size(&mut decoder)? as usize }, "zlib", decoder.total_in() as usize))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            let length = zstd::zstd_safe::find_frame_compressed_size(bytes).ok()?;
            size(&mut Codec::Zstd.reader(bytes, 0..length).ok()?).map(|_| (Codec::Zstd, "zstd", length))
        }
        _ => None,
    }
}
