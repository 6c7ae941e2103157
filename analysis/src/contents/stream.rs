//! Compressed streams, which must end where their data does.

use std::borrow::Cow;
use std::io::{self, Read};

use samebits_model::against::SetAsideKind;
use samebits_model::limits::size;

use super::Archive;
use super::fields::Fields;
use crate::Limits;
use crate::format::{Codec, Part};

/// The flags that say a gzip header has a checksum or a file name.
const HAS_CRC_OR_NAME: u8 = 2 | 8;
const ZSTD_FRAME: &[u8] = b"\x28\xb5\x2f\xfd";

/// `path` is the stream's own.
pub fn header(stream: &Archive, path: &str) -> Fields {
    let mut fields = Fields::default();
    for field in &stream.layout.parts[0].fields {
        let bytes = &stream.bytes[field.range.clone()];
        match &*field.name {
            "flags" => fields.keep("gzip flags", &[bytes[0] & !HAS_CRC_OR_NAME]),
            // Compressors sign their work with these.
            "level" | "operating system" | "header checksum" => fields.set_aside(SetAsideKind::Compression, bytes),
            "file name" if is_own_name(path, bytes) => fields.set_aside(SetAsideKind::Compression, bytes),
            _ => fields.add(stream.bytes, field),
        }
    }
    fields
}

/// `gunzip -N` writes to the stored name, so any other would matter.
fn is_own_name(path: &str, stored: &[u8]) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    [format!("{name}\0"), format!("{stem}\0"), format!("{stem}.tar\0")].iter().any(|own| own.as_bytes() == stored)
}

/// A second stream counts as bytes after the first, since many programs stop there. An error follows the part's name.
pub fn plain<'a>(file: &'a [u8], part: &Part, allowance: &mut usize) -> Result<Cow<'a, [u8]>, String> {
    let Some(codec) = part.codec else { return Ok(Cow::Borrowed(&file[part.data.clone()])) };
    let start = if let Codec::Gzip { header } = codec { part.data.start - header } else { part.data.start };
    let (mut rest, mut plain) = (&file[start..part.data.end], Vec::new());
    let most = Limits::default().stream_bytes.min(*allowance);
    let read = single_stream(codec, &mut rest).and_then(|reader| reader.take(most as u64 + 1).read_to_end(&mut plain));
    *allowance = allowance.saturating_sub(plain.len());
    match read {
        Err(error) => Err(format!("does not decompress ({error})")),
        Ok(length) if length > most => Err(format!("expands past {}, so it was not compared", size(most as u64))),
        Ok(_) if !rest.is_empty() => Err(format!("has {} after its compressed stream", size(rest.len() as u64))),
        Ok(_) => Ok(Cow::Owned(plain)),
    }
}

fn single_stream<'r>(codec: Codec, input: &'r mut &[u8]) -> io::Result<Box<dyn Read + 'r>> {
    Ok(match codec {
        Codec::Gzip { .. } => Box::new(flate2::bufread::GzDecoder::new(input)),
        Codec::Deflate { .. } => Box::new(flate2::bufread::DeflateDecoder::new(input)),
        Codec::Xz => Box::new(liblzma::bufread::XzDecoder::new(input)),
        Codec::Bzip2 => Box::new(bzip2::bufread::BzDecoder::new(input)),
        Codec::Zstd if input.starts_with(ZSTD_FRAME) => Box::new(zstd::Decoder::with_buffer(input)?.single_frame()),
        _ => return Err(io::Error::other("it does not begin with compressed data")),
    })
}
