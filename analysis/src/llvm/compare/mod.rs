//! Compares two files of IR.

mod code;
mod globals;
mod metadata;
mod modules;
mod records;
mod renumbering;
mod spelling;
mod strings;

use samebits_model::difference::{Cause, Value};
use samebits_model::section::{Place, PlaceKind};
use samebits_model::text::escape;

use super::text::tokens::Token;
use super::{Form, bitcode};
use crate::align::names::Pairing;
use crate::align::order::reordering;
use crate::both::Both;
use crate::compare::Context;
use crate::compare::container::one_sided;
use crate::finding::{Location, RawDifference, Side, Sides};
use crate::format::Malformed;

/// Empty where the files differ in nothing that is read here, such as white space or packing.
pub fn compare(context: &Context, site: &Location, sides: Sides, form: Form) -> Vec<RawDifference> {
    let mut findings = match form {
        Form::Text => modules::compare(context, site, sides),
        Form::Bitcode => bitcode_files(context, site, sides),
    };
    // Records are packed by the bit, so any change may alter a file's length.
    let is_resized = sides.a.bytes.len() != sides.b.bytes.len();
    findings.iter_mut().for_each(|found| (found.is_decoded, found.shifts) = (true, is_resized));
    findings
}

fn bitcode_files(context: &Context, site: &Location, sides: Sides) -> Vec<RawDifference> {
    let modules = match sides.bytes().map_in_parallel(bitcode::modules) {
        Both { a: Ok(a), b: Ok(b) } => Both::new(a, b),
        Both { a: Err(Malformed(reason)), .. } | Both { b: Err(Malformed(reason)), .. } => {
            context.note(site, &format!("compared as bytes: its bitcode cannot be read ({reason})"));
            return Vec::new();
        }
    };
    let modules = modules.slices();
    let mut pairing = Pairing::new(modules.map(<[_]>::len));
    pairing.pair_by(modules, bitcode::Module::source_filename);
    pairing.pair_by(modules, |_| Some(()));

    let order = reordering(pairing.pairs()).map(|order| {
        let values = modules.with(order.first, |modules, first| {
            let name = modules[first[0]].source_filename();
            Value::from(&*escape(&name.unwrap_or_default()))
        });
        RawDifference::new(Cause::Ordering, &site.field("order"), "The same modules are in another order.", values)
    });
    let mut findings = Vec::from_iter(order);
    for entry in pairing.entries() {
        let site = match entry.first().filter(|_| modules.any(|modules| modules.len() > 1)) {
            Some(index) => site.inside(module_place(index)),
            None => site.clone(),
        };
        match entry.complete() {
            Some(pair) => findings.extend(bitcode_modules(context, &site, modules.at(pair))),
            None => {
                let alone = modules.with(entry, |modules, index| Some(modules[index?].alone()));
                findings.push(one_sided(&site, alone.as_ref().map(|bytes| bytes.as_deref().map(Side::unplaced))));
            }
        }
    }
    findings
}

fn bitcode_modules(context: &Context, site: &Location, modules: Both<&bitcode::Module>) -> Vec<RawDifference> {
    let alone = modules.map(bitcode::Module::alone);
    if alone.same() {
        return records::compare(context, site, modules);
    }
    let print = |bitcode: &[u8]| match context.is_out_of_time() {
        true => Err("the time limit was reached".to_owned()),
        false => (context.disassembler)(bitcode),
    };
    match alone.slices().map_in_parallel(print) {
        Both { a: Ok(a), b: Ok(b) } => {
            let texts = Both::new(&a.text[..], &b.text[..]);
            let mut findings =
                if texts.same() { Vec::new() } else { modules::compare(context, site, texts.map(Side::unplaced)) };
            findings.extend(records::producer(context, site, modules));
            if findings.iter().any(RawDifference::is_root) {
                records::add_unprinted(site, modules, &mut findings);
                return findings;
            }
        }
        Both { a: Err(reason), .. } | Both { b: Err(reason), .. } => {
            let missed = "with its text, the report would show blocks and instructions, and tell code from renumbering";
            context.note(site, &format!("compared by its records alone, because {reason}; {missed}"));
        }
    }
    records::compare(context, site, modules)
}

pub fn module_place(index: usize) -> Place {
    Place::new(PlaceKind::Member, format!("module {}", index + 1))
}

pub fn block_place(label: Option<Token>) -> Place {
    Place::new(PlaceKind::Block, label.map_or_else(|| "entry".to_owned(), |label| escape(label.name())))
}
