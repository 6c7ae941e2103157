//! The source line of an instruction, from DWARF.

use std::sync::{Arc, Mutex, OnceLock};

use gimli::{Dwarf, EndianArcSlice, RunTimeEndian, SectionId};
use samebits_model::text::escape;

use super::dwarf::sections::{endian, relocated, section};
use super::image::Image;

type Lines = addr2line::Context<EndianArcSlice<RunTimeEndian>>;

#[derive(Default)]
pub struct Sources(OnceLock<Option<Mutex<Lines>>>);

pub fn line_of(image: &Image, address: u64) -> Option<String> {
    let lines = image.sources.0.get_or_init(|| load(image).map(Mutex::new)).as_ref()?.lock().ok()?;
    let location = lines.find_location(address).ok()??;
    Some(format!("{}:{}", escape(location.file?.as_bytes()), location.line?))
}

fn load(image: &Image) -> Option<Lines> {
    let load = |id: SectionId| {
        let part = section(image, id.name());
        let is_needed = !matches!(id, SectionId::DebugLoc | SectionId::DebugLocLists);
        let bytes = part.filter(|_| is_needed).map(|part| relocated(image, part)).unwrap_or_default();
        Ok::<_, gimli::Error>(EndianArcSlice::new(Arc::from(&*bytes), endian(image)))
    };
    Lines::from_dwarf(Dwarf::load(load).ok()?).ok()
}
