//! PNG. Its chunks are sections, its text chunks are fields, and its pixels are one section however they are cut up.

use std::io::Read;

use anyhow::Result;
use chrono::NaiveDate;
use flate2::read::ZlibDecoder;
use samebits_model::text::escape;

use super::{Decoded, Format};
use crate::format::reader::until_nul;
use crate::format::{Endian, FieldKind, PartKind, Reader};

pub const FORMAT: Format = Format { name: "PNG", recognises: |bytes| bytes.starts_with(b"\x89PNG\r\n\x1a\n"), write };

const LONGEST_TEXT: u64 = 1 << 16;

fn write(bytes: &[u8], out: &mut Decoded) -> Result<()> {
    let (mut reader, mut pixels) = (Reader::new(bytes, 8, Endian::Big), Vec::new());
    while !reader.rest().is_empty() && out.room() > 0 {
        let (length, kind) = (reader.read(4)?, &bytes[reader.take(4)?]);
        let data = &bytes[reader.take(length)?];
        reader.take(4)?;
        match (kind, data) {
            (b"IEND", _) => break,
            (b"IDAT", _) => pixels.extend(data),
            (b"tIME", &[high, low, month, day, hour, minute, second]) => {
                let date = NaiveDate::from_ymd_opt(u16::from_be_bytes([high, low]).into(), month.into(), day.into());
                let time = date.and_then(|date| date.and_hms_opt(hour.into(), minute.into(), second.into()));
                out.number("tIME", time.map_or(0, |time| time.and_utc().timestamp() as u64), FieldKind::Time);
            }
            (b"tEXt" | b"zTXt" | b"iTXt", _) => {
                let keyword = until_nul(data);
                out.text(
                    format!("text {}", escape(keyword)),
                    &text(kind, data.get(keyword.len() + 1..).unwrap_or_default())?,
                    FieldKind::Other,
                );
            }
            _ => out.section(kind, PartKind::Data, data)?,
        }
        out.end_header();
    }
    // Compression alone is a cause too, so the pixels go in as they are stored.
    out.section("pixels", PartKind::Data, &pixels[..])?;
    out.layout.parts.last_mut().into_iter().for_each(|part| part.codec = Some(crate::format::Codec::Zlib { size: 0 }));
    Ok(())
}

/// `rest` is what follows the keyword.
fn text(kind: &[u8], rest: &[u8]) -> Result<Vec<u8>> {
    let (is_compressed, stored) = match (kind, rest) {
        (b"zTXt", [_, stored @ ..]) => (true, stored),
        // A language and a translated keyword come first.
        (b"iTXt", [flag, _, rest @ ..]) => (*flag == 1, rest.splitn(3, |byte| *byte == 0).last().unwrap_or_default()),
        _ => (false, rest),
    };
    let mut plain = Vec::new();
    if is_compressed {
        ZlibDecoder::new(stored).take(LONGEST_TEXT).read_to_end(&mut plain).map(|_| plain).map_err(Into::into)
    } else {
        Ok(stored.into())
    }
}
