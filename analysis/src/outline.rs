//! Section hashes. They depend on the bytes and the printer alone, so no limit here involves the clock.

use samebits_model::digest::Digest;
use samebits_model::section::{Place, PlaceKind, Section};
use sha2::{Digest as _, Sha256};

use crate::format::{self, Layout, PartKind};
use crate::limits::Limits;
use crate::llvm::{self, Detail};
use crate::{Disassembler, Hashes};

const MOST_SECTIONS: usize = 20_000;
/// `headers`, `compressed bytes` and `other parts`.
const OWN_SECTIONS: usize = 3;

pub fn outline(bytes: &[u8], detail: Detail, disassembler: Disassembler) -> Hashes {
    let limits = Limits::default();
    let mut outliner = Outliner {
        sections: Vec::new(),
        limits,
        expandable: limits.total_bytes,
        ir: llvm::Outliner::new(detail, disassembler),
    };
    let is_stored = matches!(detail, Detail::Functions);
    outliner.file(bytes, &[], if is_stored { MOST_SECTIONS } else { usize::MAX }, 0);
    outliner.ir.troubles.dedup();
    Hashes { sections: outliner.sections, troubles: outliner.ir.troubles }
}

struct Outliner<'a> {
    ir: llvm::Outliner<'a>,
    sections: Vec<Section>,
    limits: Limits,
    expandable: usize,
}

impl Outliner<'_> {
    /// Adds at least one section and at most `room`.
    fn file(&mut self, bytes: &[u8], location: &[Place], room: usize, depth: usize) {
        let may_open = room > OWN_SECTIONS && depth < self.limits.depth;
        match may_open.then(|| format::split(bytes)).flatten() {
            Some(Ok(layout)) => self.parts(bytes, &layout, location, room, depth),
            _ => {
                self.whole(bytes, location.to_vec());
                let inner = llvm::form(bytes).filter(|_| may_open).map(|form| self.ir.sections(bytes, form));
                let placed = |inner: Section| Section { location: [location, &inner.location].concat(), ..inner };
                self.sections.extend(inner.into_iter().flatten().take(room - 1).map(placed));
            }
        }
    }

    fn parts(&mut self, bytes: &[u8], layout: &Layout, location: &[Place], room: usize, depth: usize) {
        let end = self.sections.len() + room;
        let listed = layout.parts.len().min(room - OWN_SECTIONS);
        let data = |part: &format::Part| &bytes[part.data.clone()];
        // A stream adds no level to a location, so the names of its own sections say whose they are.
        let mut own = |name: &str, pieces: Vec<&[u8]>| {
            let name = if layout.is_stream() { format!("{} {name}", layout.format) } else { name.to_owned() };
            self.joined(location, name, pieces);
        };
        own("headers", layout.outside_parts(bytes.len()).into_iter().map(|range| &bytes[range]).collect());
        own("compressed bytes", layout.parts[..listed].iter().filter(|part| part.codec.is_some()).map(data).collect());
        own("other parts", layout.parts[listed..].iter().map(data).collect());

        for (index, (part, place)) in layout.parts.iter().zip(layout.places()).take(listed).enumerate() {
            let location: Vec<Place> = location.iter().cloned().chain(place).collect();
            let mut allowance = self.limits.stream_bytes.min(self.expandable);
            let granted = allowance;
            let plain = part.plain(bytes, &mut allowance);
            self.expandable -= granted - allowance;
            match (plain, &part.kind) {
                (Ok(plain), PartKind::File) => {
                    let room = end - self.sections.len() - (listed - index - 1);
                    self.file(&plain, &location, room, depth + 1);
                }
                (Ok(plain), _) => self.whole(&plain, location),
                (Err(_), _) => self.whole(data(part), location),
            }
        }
    }

    fn whole(&mut self, bytes: &[u8], location: Vec<Place>) {
        self.sections.push(Section { location, size: bytes.len() as u64, sha256: Digest::of(bytes) });
    }

    fn joined(&mut self, location: &[Place], name: String, pieces: Vec<&[u8]>) {
        if pieces.is_empty() {
            return;
        }
        let mut hasher = Sha256::new();
        for piece in &pieces {
            hasher.update((piece.len() as u64).to_le_bytes());
            hasher.update(piece);
        }
        // A stream directly inside a stream of its kind would repeat the name.
        let namesakes = self.sections.iter().rev().map_while(|section| section.location.split_last());
        let repeats = namesakes
            .take_while(|(last, outer)| *outer == location && last.kind == PlaceKind::Field)
            .filter(|(last, _)| last.name == name)
            .count() as u32;
        let place = Place { kind: PlaceKind::Field, name, occurrence: (repeats > 0).then_some(repeats + 1) };
        let size = pieces.iter().map(|piece| piece.len() as u64).sum();
        self.sections.push(Section { location: [location, &[place]].concat(), size, sha256: hasher.into() });
    }
}
