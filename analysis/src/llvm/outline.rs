//! The hashes of a module and of what it holds.

use samebits_model::digest::Digest;
use samebits_model::section::{Hashing, Level, Place, PlaceKind, Section};
use samebits_model::text::escape;

use super::Form;
use super::bitcode::{self, number_namesakes};
use super::text::hashes;
use super::text::module::Module;
use crate::Disassembler;
use crate::format::Malformed;

/// Each module costs a process, and an outline may not depend on the clock.
const MOST_PRINTED_MODULES: usize = 1_000;
const MOST_PRINTED_BYTES: usize = 512 << 20;

#[derive(Clone, Copy)]
pub enum Detail {
    /// Exact hashes of the functions that have a body, for the matrix of runs.
    Functions,
    /// Modules, globals and blocks.
    Everything(Hashing),
}

pub struct Outliner<'a> {
    pub detail: Detail,
    /// Why modules were hashed by their records, or not at all.
    pub troubles: Vec<String>,
    disassembler: Disassembler<'a>,
    printed_modules: usize,
    printed_bytes: usize,
}

impl<'a> Outliner<'a> {
    pub fn new(detail: Detail, disassembler: Disassembler<'a>) -> Self {
        Self { detail, troubles: Vec::new(), disassembler, printed_modules: 0, printed_bytes: 0 }
    }

    /// Locations count from the file. Those of bitcode begin with how it was read, since only hashes that were made
    /// in one way can be compared.
    pub fn sections(&mut self, bytes: &[u8], form: Form) -> Vec<Section> {
        if form == Form::Text {
            return self.of_text(bytes, &[Place::new(PlaceKind::Section, "IR")]);
        }
        let modules = bitcode::modules(bytes).unwrap_or_else(|Malformed(reason)| {
            self.troubles.push(format!("the bitcode is not well-formed ({reason})"));
            Vec::new()
        });
        let mut sections = Vec::new();
        for (index, module) in modules.iter().enumerate() {
            let member = (modules.len() > 1).then(|| super::compare::module_place(index));
            let within = |name: &str| member.iter().cloned().chain([Place::new(PlaceKind::Section, name)]).collect();
            let alone = module.alone();
            (self.printed_modules, self.printed_bytes) = (self.printed_modules + 1, self.printed_bytes + alone.len());
            let listing = match self.printed_modules <= MOST_PRINTED_MODULES && self.printed_bytes <= MOST_PRINTED_BYTES
            {
                true => (self.disassembler)(&alone),
                false => Err("the file holds too much bitcode".to_owned()),
            };
            let location: Vec<_> =
                within(&listing.as_ref().map_or("records".into(), |it| format!("IR by {}", it.printed_by)));
            match listing {
                Ok(listing) => sections.extend(self.of_text(&listing.text, &location)),
                Err(reason) => {
                    self.troubles.push(reason);
                    sections.extend(self.of_records(module, &location));
                }
            }
        }
        sections
    }

    fn of_text(&self, text: &[u8], location: &[Place]) -> Vec<Section> {
        let (hashing, is_full) = match self.detail {
            Detail::Functions => (Hashing { level: Level::Exact, ..Hashing::default() }, false),
            Detail::Everything(hashing) => (hashing, true),
        };
        let module = Module::parse(text);
        let hashes = hashes::of_module(&module, hashing);
        let mut sections = Vec::from_iter(is_full.then(|| section(location, [], text.len(), hashes.module)));
        let mut symbols: Vec<_> =
            module.globals.iter().map(|global| Place::new(PlaceKind::Symbol, escape(global.symbol()))).collect();
        number_namesakes(symbols.iter_mut());
        for ((global, hashes), symbol) in module.globals.iter().zip(hashes.globals).zip(symbols) {
            if !hashes.blocks.is_empty() || is_full && hashing.level != Level::Shape {
                sections.push(section(location, [&symbol], global.size, hashes.global));
            }
            for (label, size, digest) in hashes.blocks.into_iter().filter(|_| is_full) {
                sections.push(section(location, [&symbol, &super::compare::block_place(label)], size, digest));
            }
        }
        sections
    }

    fn of_records(&self, module: &bitcode::Module, location: &[Place]) -> Vec<Section> {
        let is_full = matches!(self.detail, Detail::Everything(_));
        let groups = module.groups.iter().filter(|group| is_full || group.has_body());
        groups.map(|group| section(location, [&group.place], group.size, group.digest())).collect()
    }
}

fn section<const N: usize>(outer: &[Place], inner: [&Place; N], size: usize, sha256: Digest) -> Section {
    Section { location: outer.iter().chain(inner).cloned().collect(), size: size as u64, sha256 }
}
