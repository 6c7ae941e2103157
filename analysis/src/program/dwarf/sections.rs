//! The sections of DWARF, as gimli needs them.

use std::borrow::Cow;

use gimli::RunTimeEndian;

use crate::format::Endian;
use crate::program::image::Image;

pub fn endian(image: &Image) -> RunTimeEndian {
    if image.program.endian == Endian::Big { RunTimeEndian::Big } else { RunTimeEndian::Little }
}

/// The same section is `.debug_x` or `.zdebug_x` in ELF and PE, and `__debug_x` in Mach-O.
pub fn section(image: &Image, name: &str) -> Option<usize> {
    let is_named = |own: &[u8]| own.ends_with(&name.as_bytes()[1..]) && !own.starts_with(b".rel");
    image.layout.parts.iter().position(|part| is_named(&part.name))
}

/// In an object file, the addresses and offsets of DWARF are still in its relocations.
pub fn relocated<'a>(image: &'a Image, part: usize) -> Cow<'a, [u8]> {
    let mut bytes = Cow::Borrowed(image.side(part).bytes);
    let relocations =
        (0..image.layout.parts.len()).filter(|_| image.program.is_object).flat_map(|table| image.relocations(table));
    for relocation in relocations.filter(|relocation| relocation.part == Some(part)) {
        let (Some(width), Some(target)) = (relocation.absolute_width, image.patch_of(relocation).target) else {
            continue;
        };
        // A made-up address has zeros in its low half, so its first four bytes are the offset into its section.
        if let Some(place) = bytes.to_mut().get_mut(relocation.offset as usize..).and_then(|rest| rest.get_mut(..width))
        {
            place.copy_from_slice(&target.to_le_bytes()[..width]);
        }
    }
    bytes
}
