//! Decompression, within an allowance.

use std::io::{self, Read};
use std::ops::Range;

use flate2::bufread::GzDecoder;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    /// The data follow a header of this length, which the decoder needs too.
    Gzip {
        header: usize,
    },
    Deflate {
        size: usize,
    },
    Zlib {
        size: usize,
    },
    Xz,
    Zstd,
    Bzip2,
    /// One block, without a frame.
    Lz4 {
        size: usize,
    },
}

#[derive(Debug)]
pub enum Unopened {
    TooLarge,
    OutOfTime,
    Damaged(io::Error),
}

/// Deflate cannot expand further, so a larger claim is a lie.
const HIGHEST_RATIO: usize = 1032;
/// That of `zstd --long=31`. Only what a stream uses of its window is ever touched.
const LARGEST_WINDOW_LOG: u32 = 31;

/// Concatenated gzip streams. Zeros may follow them, as when tar has filled a pipe's last block.
struct GzipMembers<'a>(GzDecoder<&'a [u8]>);

impl Read for GzipMembers<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (count, rest) = (self.0.read(buffer)?, *self.0.get_ref());
            if count > 0 || buffer.is_empty() || rest.iter().all(|byte| *byte == 0) {
                return Ok(count);
            }
            self.0 = GzDecoder::new(rest);
        }
    }
}

impl Codec {
    pub fn reader<'a>(self, file: &'a [u8], data: Range<usize>) -> io::Result<Box<dyn Read + 'a>> {
        let bytes = &file[data.clone()];
        Ok(match self {
            Self::Gzip { header } => Box::new(GzipMembers(GzDecoder::new(&file[data.start - header..data.end]))),
            Self::Deflate { .. } => Box::new(flate2::bufread::DeflateDecoder::new(bytes)),
            Self::Zlib { .. } => Box::new(flate2::bufread::ZlibDecoder::new(bytes)),
            Self::Xz => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(bytes)),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(bytes)?;
                decoder.window_log_max(LARGEST_WINDOW_LOG)?;
                Box::new(decoder)
            }
            Self::Lz4 { size } => Box::new(io::Cursor::new(
                lz4_flex::decompress(bytes, size.min(bytes.len() * HIGHEST_RATIO)).map_err(io::Error::other)?,
            )),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(bytes)),
        })
    }

    pub(super) fn decode(self, file: &[u8], data: Range<usize>, allowance: &mut usize) -> Result<Vec<u8>, Unopened> {
        let claimed = match self {
            Self::Gzip { .. } => file[data.clone()].last_chunk().map_or(0, |size| u32::from_le_bytes(*size) as usize),
            Self::Lz4 { size } if size > *allowance => return Err(Unopened::TooLarge),
            Self::Deflate { size } | Self::Zlib { size } | Self::Lz4 { size } => size,
            Self::Xz | Self::Zstd | Self::Bzip2 => 0,
        };
        let mut plain = Vec::with_capacity(claimed.min(data.len() * HIGHEST_RATIO).min(*allowance) + 1);
        let outcome =
            self.reader(file, data).and_then(|reader| reader.take(*allowance as u64 + 1).read_to_end(&mut plain));
        let fits = plain.len() <= *allowance;
        *allowance = allowance.saturating_sub(plain.len());
        outcome.map_err(Unopened::Damaged)?;
        if fits { Ok(plain) } else { Err(Unopened::TooLarge) }
    }

    /// The settings that the compressed bytes give away.
    pub fn describe(self, bytes: &[u8]) -> String {
        let settings = match self {
            Self::Gzip { .. } | Self::Deflate { .. } => "deflate".to_owned(),
            Self::Zlib { .. } => "zlib".to_owned(),
            Self::Lz4 { .. } => "LZ4".to_owned(),
            Self::Xz => super::stream::xz_settings(bytes),
            Self::Zstd => super::stream::zstd_settings(bytes),
            Self::Bzip2 => format!("bzip2 -{}", bytes.get(3).map_or(0, |level| level & 0xf)),
        };
        format!("{settings}, {} bytes", bytes.len())
    }
}

impl std::fmt::Display for Unopened {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::TooLarge => f.write_str("it expands past the limit"),
            Self::OutOfTime => f.write_str("the time limit was reached"),
            Self::Damaged(error) => write!(f, "it does not decompress ({error})"),
        }
    }
}
