//! An instruction whose bytes stayed, while another symbol moved to the address that it names, has changed too.

use foldhash::HashMap;
use rayon::prelude::*;
use samebits_model::section::{Place, PlaceKind};

use super::Pair;
use crate::both::{Both, Ranges};
use crate::finding::RawDifference;
use crate::program::image::{Image, Position};
use crate::program::{Changes, Programs};

/// The new address of each symbol that has one.
pub fn moved_symbols(programs: &Programs) -> HashMap<u64, u64> {
    let address = |image: &Image, index: usize| {
        let symbol = &image.symbols().all[index];
        Some(image.address(symbol.part.filter(|_| symbol.is_object)?, symbol.value as usize))
    };
    let addresses = programs.symbols.pairs().filter_map(|pair| programs.images.with(pair, address).complete());
    addresses.filter(|addresses| !addresses.same()).map(|addresses| (addresses.a, addresses.b)).collect()
}

/// Searches the functions of a part in which nothing else was found.
pub fn find(
    programs: &Programs,
    parts: Both<usize>,
    moved: &HashMap<u64, u64>,
    changes: &Changes,
) -> Vec<RawDifference> {
    let all = programs.images.map(|image| &image.symbols().all[..]);
    let in_function = |&a: &usize| {
        let symbols = all.at(Both::new(a, programs.symbols.partners.a[a]?));
        let extent = |symbol: &crate::format::Symbol, bytes: &[u8]| {
            let end = symbol.value.checked_add(symbol.size?).filter(|&end| end <= bytes.len() as u64)?;
            Some(symbol.value as usize..end as usize)
        };
        let at: Ranges = symbols.with(programs.sides(parts).bytes(), extent).complete()?;
        let position = Position { part: parts.a, offset: at.a.start };
        let is_first_name = programs.images.a.symbols_starting_at(position).first() == Some(&a);
        let is_unreported = changes.at(Both::new(Some(position), None)).is_none();
        let is_searched = is_first_name && is_unreported && at.lengths().same() && symbols.b.part == Some(parts.b);
        let pair =
            Pair::new(programs, parts, &at).filter(|_| is_searched && !programs.containers.context.is_out_of_time())?;
        let offset = pair.first_retarget(moved)?;
        let site = programs.site(parts).inside(Place::new(PlaceKind::Symbol, programs.images.a.readable_name(a)));
        Some(pair.explain(&site, &at, &[at.starts().map(|start| start + offset..start + offset + 1)], true))
    };
    programs.images.a.symbols().objects[parts.a].par_iter().filter_map(in_function).flatten().collect()
}

impl Pair<'_> {
    fn first_retarget(&self, moved: &HashMap<u64, u64>) -> Option<usize> {
        let has_moved = self.code.a.address != self.code.b.address;
        let mut suspects =
            self.code.a.referring().into_iter().filter(|(_, address)| has_moved || moved.contains_key(address));
        suspects.find(|&(offset, _)| self.is_retargeted(Both::new(offset, offset))).map(|(offset, _)| offset)
    }

    pub(super) fn is_retargeted(&self, offsets: Both<usize>) -> bool {
        let decoded = self.code.with(offsets, |code, offset| code.decode(offset));
        let mut addresses =
            decoded.a.addresses.into_iter().zip(decoded.b.addresses).filter_map(|(a, b)| Both::new(a, b).complete());
        // An object file's instructions say nothing of their targets: its relocations do.
        !self.code.a.image.program.is_object
            && addresses.any(|addresses| self.programs.map.are_other_symbols(addresses, self.programs.symbols))
    }
}
