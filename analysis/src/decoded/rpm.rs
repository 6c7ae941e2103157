//! An rpm of version 6, or with a file of 4 GiB. Its archive has only a number for each file, and the header has the rest.

use std::io::Read;

use anyhow::{Context, Result, ensure};

use super::{Decoded, Format};
use crate::format::reader::{digits, until_nul};
use crate::format::{self, Endian, Layout, Reader};

pub const FORMAT: Format = Format { name: "rpm", recognises, write };

const MAGIC: &[u8] = b"07070X";

fn recognises(bytes: &[u8]) -> bool {
    let mut start = [0; MAGIC.len()];
    bytes.starts_with(format::rpm::MAGIC)
        && open(bytes).is_some_and(|(_, mut payload)| payload.read_exact(&mut start).is_ok() && start == MAGIC)
}

fn open(bytes: &[u8]) -> Option<(Layout, Box<dyn Read + '_>)> {
    let layout = format::split(bytes)?.ok()?;
    let payload = &bytes[layout.parts.first()?.data.clone()];
    let stream = format::split(payload).and_then(Result::ok).filter(Layout::is_stream);
    let reader = stream.and_then(|stream| stream.parts[0].codec?.reader(payload, stream.parts[0].data.clone()).ok());
    Some((layout, reader.unwrap_or(Box::new(payload))))
}

fn write(bytes: &[u8], out: &mut Decoded) -> Result<()> {
    let (layout, payload) = open(bytes).context("its payload is missing")?;
    let mut archive = Vec::new();
    payload.take(out.room() as u64).read_to_end(&mut archive)?;
    let tag = |name: &str| {
        Vec::from_iter(layout.fields.iter().filter(|field| field.name == name).map(|field| &bytes[field.range.clone()]))
    };
    let [names, folders, folder_numbers, sizes, modes] =
        ["BASENAMES", "DIRNAMES", "DIRINDEXES", "LONGFILESIZES", "FILEMODES"].map(tag);
    out.bytes.extend(&bytes[..layout.parts[0].data.start]);
    out.layout.fields.clone_from(&layout.fields);

    let mut reader = Reader::new(&archive, 0, Endian::Big);
    while reader.rest().starts_with(MAGIC) {
        let file = digits(&archive[reader.take(16)?][MAGIC.len()..14], 16).context("a file has no number")? as usize;
        let number =
            |tag: &[&[u8]]| tag.get(file).map(|value| Endian::Big.read(value)).context("the header lacks a file");
        let name = [
            *folders.get(number(&folder_numbers)? as usize).context("the header lacks a folder")?,
            names.get(file).copied().unwrap_or_default(),
        ]
        .map(until_nul)
        .concat();
        // Only files and links have contents, and of several names for one file only the last.
        let has_content = matches!(number(&modes)? >> 12, 0o10 | 0o12)
            && !(reader.rest().starts_with(b"07070")
                && reader.rest().len() > 16
                && digits(&reader.rest()[6..14], 16).is_some());
        out.member(name, &archive[reader.take(if has_content { number(&sizes)? } else { 0 })?])?;
        reader.at = reader.at.next_multiple_of(4);
    }
    ensure!(reader.rest().starts_with(b"07070"), "it has no trailer");
    Ok(())
}
