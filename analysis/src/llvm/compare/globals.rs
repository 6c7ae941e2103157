//! Which functions and variables are the same ones, whatever they are called and wherever they stand.

use foldhash::HashMap;
use samebits_model::difference::{Cause, Impact};
use samebits_model::section::Hashing;

use super::modules::Modules;
use super::strings;
use crate::align::names::Pairing;
use crate::both::Both;
use crate::cause::name_skeleton;
use crate::finding::{RawDifference, first_root};
use crate::llvm::text::hashes;
use crate::llvm::text::module::{Global, Linkage};
use crate::llvm::text::resolver::Resolver;
use crate::llvm::text::tokens::is_numeral;

pub fn pair(modules: &Modules) -> Pairing {
    let globals = modules.globals();
    let mut pairing = Pairing::new(globals.map(<[_]>::len));
    // `@.str.3` is whichever literal came fourth, so its content says more than its name.
    pairing.pair_by(globals, |global| (global.linkage != Linkage::Literal).then_some(global.name.text));
    let contents = modules.modules.with(pairing.unpaired(), |module, unpaired| {
        let mut resolver = Resolver::new(module, None);
        let local = unpaired.into_iter().filter(|&index| module.globals[index].linkage != Linkage::Visible);
        let content = |index| (index, hashes::of_global(&mut resolver, index, Hashing::default()).global);
        local.map(content).collect::<HashMap<_, _>>()
    });
    let named = |contents: &HashMap<_, _>, globals: &[Global], index: usize| {
        Some((*contents.get(&index)?, globals[index].name.text.to_vec()))
    };
    pairing.pair_by_keys(|a| named(&contents.a, globals.a, a), |b| named(&contents.b, globals.b, b));
    pairing.pair_by_keys(|a| contents.a.get(&a), |b| contents.b.get(&b));
    pairing.pair_by(globals, |global| Some(global.name.text));
    pairing.pair_by(globals, |global| Some((global.is_function, name_skeleton(global.name.text))));

    // `@log2` is not `@log10` under another name.
    let is_another = |&pair: &Both<usize>| {
        let globals = globals.at(pair);
        let is_unexplained = |found: &RawDifference| found.cause() == Cause::Content;
        globals.any(|global| global.linkage == Linkage::Visible)
            && renaming(modules, globals).iter().any(is_unexplained)
    };
    for pair in pairing.pairs().filter(is_another).collect::<Vec<_>>() {
        (pairing.partners.a[pair.a], pairing.partners.b[pair.b]) = (None, None);
    }
    pairing
}

/// Partners share side A's index.
pub fn shared_numbers(pairing: &Pairing) -> Both<Vec<usize>> {
    let count = pairing.partners.a.len();
    let of_b = pairing.partners.b.iter().zip(count..).map(|(partner, own)| partner.unwrap_or(own));
    Both::new((0..count).collect(), of_b.collect())
}

/// The globals that one side lacks, the order of the rest, and their names.
pub fn add_membership(modules: &Modules, pairing: &Pairing, findings: &mut Vec<RawDifference>) {
    let globals = modules.globals();
    let first_new = findings.len();
    for entry in pairing.entries().into_iter().filter(|entry| entry.complete().is_none()) {
        let found = globals.with(entry, |globals, index| Some(&globals[index?]));
        let values = modules.values(found.map(|global| global.map_or(&[][..], |global| global.header)));
        let summary = format!("Only side {} has it.", if entry.a.is_some() { 'A' } else { 'B' });
        findings.extend(
            found.first().map(|global| RawDifference::new(Cause::Code, &modules.location_of(global), summary, values)),
        );
    }
    // Comdats are printed in the order of their users.
    for (what, is_function, impact) in [("functions", true, Impact::Code), ("globals", false, Impact::Data)] {
        let is_listed = |global: &Global| global.is_function == is_function && !global.is_comdat();
        let pairs = pairing.pairs().filter(|pair| is_listed(&globals.a[pair.a]));
        let site = modules.site.field("order").touching(impact);
        findings.extend(modules.order(&site, what, pairs, |first| globals.at(first).map(|global| global.name.text)));
    }

    let renumbering = first_root(&findings[first_new..], |_| true);
    for globals in pairing.pairs().map(|pair| globals.at(pair)) {
        let stems = globals.map(|global| without_counter(global.symbol()));
        let is_counted = stems.same() && globals.all(|global| global.linkage != Linkage::Visible);
        for mut found in renaming(modules, globals) {
            if is_counted && renumbering.is_some() {
                found.follow(renumbering);
                found.difference.cause = Cause::Offset;
                found.difference.summary = "Its name counts the globals before it.".to_owned();
            }
            findings.push(found);
        }
    }
}

fn renaming(modules: &Modules, globals: Both<&Global>) -> Vec<RawDifference> {
    let names = globals.map(Global::symbol);
    if names.same() {
        return Vec::new();
    }
    let site = modules.location_of(globals.a).field("name");
    let findings = match globals.any(|global| global.linkage == Linkage::Visible) {
        true => strings::explain(modules.context, &site, names, Cause::Content),
        false => strings::explain(modules.context, &site, names, Cause::Naming),
    };
    modules.placed(findings, names)
}

fn without_counter(name: &[u8]) -> &[u8] {
    let last_dot = memchr::memrchr(b'.', name).unwrap_or(0);
    if is_numeral(name.get(last_dot + 1..).unwrap_or_default()) { &name[..last_dot] } else { name }
}
