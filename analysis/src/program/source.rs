//! The source line of an instruction, from DWARF.

use std::sync::{Arc, Mutex, OnceLock};

use gimli::{Dwarf, EndianArcSlice, RunTimeEndian, SectionId};
use samebits_model::text::escape;

use super::image::Image;
use crate::format::Endian;

type Lines = addr2line::Context<EndianArcSlice<RunTimeEndian>>;

#[derive(Default)]
pub struct Sources(OnceLock<Option<Mutex<Lines>>>);

pub fn line_of(image: &Image, address: u64) -> Option<String> {
    let lines = image.sources.0.get_or_init(|| load(image).map(Mutex::new)).as_ref()?.lock().ok()?;
    let location = lines.find_location(address).ok()??;
    Some(format!("{}:{}", escape(location.file?.as_bytes()), location.line?))
}

fn load(image: &Image) -> Option<Lines> {
    let endian = if image.program.endian == Endian::Big { RunTimeEndian::Big } else { RunTimeEndian::Little };
    let section = |id: SectionId| {
        // The same section is `.debug_x` or `.zdebug_x` in ELF and PE, and `__debug_x` in Mach-O.
        let part = image.layout.parts.iter().position(|part| part.name.ends_with(&id.name().as_bytes()[1..]));
        let is_needed = !matches!(id, SectionId::DebugLoc | SectionId::DebugLocLists);
        let bytes = part.filter(|_| is_needed).map(|part| relocated(image, part)).unwrap_or_default();
        Ok::<_, gimli::Error>(EndianArcSlice::new(Arc::from(bytes), endian))
    };
    Lines::from_dwarf(Dwarf::load(section).ok()?).ok()
}

/// In an object file, the addresses and offsets of DWARF are still in its relocations.
fn relocated(image: &Image, part: usize) -> Vec<u8> {
    let mut bytes = image.side(part).bytes.to_vec();
    let relocations = (0..image.layout.parts.len()).flat_map(|table| image.relocations(table));
    for relocation in relocations.filter(|relocation| relocation.part == Some(part)) {
        let (Some(width), Some(target)) = (relocation.absolute_width, image.patch_of(relocation).target) else {
            continue;
        };
        // A made-up address has zeros in its low half, so its first four bytes are the offset into its section.
        if let Some(place) = bytes.get_mut(relocation.offset as usize..).and_then(|rest| rest.get_mut(..width)) {
            place.copy_from_slice(&target.to_le_bytes()[..width]);
        }
    }
    bytes
}
