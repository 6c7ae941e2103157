//! Decompression, within an allowance.

use std::io::{self, Read};
use std::ops::Range;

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
    Damaged(io::Error),
}

impl Codec {
    pub(super) fn decode(self, file: &[u8], data: Range<usize>, allowance: &mut usize) -> Result<Vec<u8>, Unopened> {
        /// Deflate cannot expand further, so a larger claim is a lie.
        const HIGHEST_RATIO: usize = 1032;
        let bytes = &file[data.clone()];
        let (decoder, claimed): (Box<dyn Read>, usize) = match self {
            Self::Gzip { header } => {
                let size = bytes.last_chunk().map_or(0, |size| u32::from_le_bytes(*size) as usize);
                (Box::new(flate2::bufread::MultiGzDecoder::new(&file[data.start - header..data.end])), size)
            }
            Self::Deflate { size } => (Box::new(flate2::bufread::DeflateDecoder::new(bytes)), size),
            Self::Zlib { size } => (Box::new(flate2::bufread::ZlibDecoder::new(bytes)), size),
            Self::Xz => (Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(bytes)), 0),
            Self::Zstd => (Box::new(zstd::Decoder::with_buffer(bytes).map_err(Unopened::Damaged)?), 0),
            Self::Lz4 { size } if size > *allowance => return Err(Unopened::TooLarge),
            Self::Lz4 { size } => {
                let plain = lz4_flex::decompress(bytes, size.min(bytes.len() * HIGHEST_RATIO));
                (Box::new(io::Cursor::new(plain.map_err(|error| Unopened::Damaged(io::Error::other(error)))?)), size)
            }
            Self::Bzip2 => (Box::new(bzip2::bufread::MultiBzDecoder::new(bytes)), 0),
        };
        let mut plain = Vec::with_capacity(claimed.min(bytes.len() * HIGHEST_RATIO).min(*allowance) + 1);
        let outcome = decoder.take(*allowance as u64 + 1).read_to_end(&mut plain);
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
            Self::Damaged(error) => write!(f, "it does not decompress ({error})"),
        }
    }
}
