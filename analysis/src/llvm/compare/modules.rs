//! Two modules as text. Whatever may behave differently is `code`; any other cause promises that it cannot.

use std::ops::Range;

use samebits_model::difference::{Cause, Impact, Value};
use samebits_model::section::{Place, PlaceKind};

use super::code::{self, Lengths};
use super::metadata::Walk;
use super::{globals, renumbering, spelling, strings};
use crate::align::names::Pairing;
use crate::align::order::reordering;
use crate::both::Both;
use crate::cause::readable_name;
use crate::compare::{Context, records, unopened};
use crate::finding::{Location, RawDifference, Sides, first_root};
use crate::format::Record;
use crate::llvm::text::body::Body;
use crate::llvm::text::module::{Global, Module};
use crate::llvm::text::resolver::Resolver;
use crate::llvm::text::tokens::{Kind, range_in, significant};

pub struct Modules<'a> {
    pub context: &'a Context<'a>,
    pub site: &'a Location,
    pub modules: Both<&'a Module<'a>>,
    /// Whether the name of each type and global stands for the same thing on both sides.
    names_agree: bool,
    /// Whether the number of each node does too, so that equal text needs no reading.
    pub numbers_agree: bool,
    sides: Sides<'a>,
}

pub fn compare(context: &Context, site: &Location, sides: Sides) -> Vec<RawDifference> {
    let parsed = sides.bytes().map_in_parallel(Module::parse);
    let mut modules =
        Modules { context, site, modules: parsed.as_ref(), names_agree: false, numbers_agree: false, sides };
    let pairing = globals::pair(&modules);
    let definitions = modules.modules.map(|module| module.definitions.iter().map(|found| found.statement));
    let is_namesake = |pair| modules.globals().at(pair).map(|global| global.name).same();
    let types = modules.modules.map(|module| {
        module.definitions.iter().filter(|found| found.name.kind == Kind::Local).map(|found| found.statement)
    });
    modules.names_agree = types.a.eq(types.b) && pairing.pairs().all(is_namesake);
    modules.numbers_agree = modules.names_agree && definitions.a.eq(definitions.b);
    let numbers = globals::shared_numbers(&pairing);
    let mut resolvers = modules.modules.with(numbers, |module, numbers| Resolver::new(module, Some(numbers)));

    let mut findings = modules.fields();
    let mut walk = Walk::new(&modules);
    findings.extend(modules.bodies(&pairing, &mut resolvers, &mut walk));
    globals::add_membership(&modules, &pairing, &mut findings);
    findings.extend(walk.finish(&mut resolvers));
    findings.extend(modules.type_names(&mut resolvers));
    modules.add_rest(&mut findings);
    findings
}

impl<'a> Modules<'a> {
    pub fn globals(&self) -> Both<&'a [Global<'a>]> {
        self.modules.map(|module| &module.globals[..])
    }

    pub fn location_of(&self, global: &Global) -> Location {
        let impact = if global.is_function { Impact::Code } else { Impact::Data };
        self.site.inside(Place::new(PlaceKind::Symbol, readable_name(global.symbol()))).touching(impact)
    }

    /// Two pieces of the modules' text.
    pub fn values(&self, pieces: Both<&[u8]>) -> Both<Value> {
        let core = crate::align::differing_core(pieces);
        let ranges = self.ranges(pieces);
        self.sides.text(&ranges, &core.moved_by(ranges.starts()))
    }

    /// Moves findings about two strings to where `pieces` lie in the text.
    pub fn placed(&self, mut findings: Vec<RawDifference>, pieces: Both<&[u8]>) -> Vec<RawDifference> {
        let places = self.values(pieces);
        for found in &mut findings {
            Both::new(&mut found.difference.a, &mut found.difference.b).with(places.clone(), |value, place| {
                *value = Value { text: value.text.take(), ..place };
            });
        }
        findings
    }

    fn ranges(&self, pieces: Both<&[u8]>) -> Both<Range<usize>> {
        self.sides.bytes().with(pieces, range_in)
    }

    fn fields(&self) -> Vec<RawDifference> {
        let fields = self.modules.map(|module| &module.fields[..]);
        let mut pairing = Pairing::new(fields.map(<[_]>::len));
        pairing.pair_by(fields, |(name, _)| Some(*name));
        let mut findings = Vec::new();
        for entry in pairing.entries() {
            let found = fields.with(entry, |fields, index| Some(fields[index?]));
            let Some((name, _)) = found.first() else { continue };
            let values = found.map(|field| field.map_or(&[][..], |(_, value)| value));
            let bare = values.map(|value| match value {
                [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => inner,
                _ => value,
            });
            let (site, otherwise) = match name {
                "source_filename" | "ModuleID" => (self.site.field(name), Cause::Path),
                _ => (self.site.field(name).touching(Impact::Code), Cause::Code),
            };
            findings.extend(self.placed(strings::explain(self.context, &site, bare, otherwise), bare));
        }
        findings
    }

    fn bodies(&self, pairing: &Pairing, resolvers: &mut Both<Resolver<'a>>, walk: &mut Walk<'a>) -> Vec<RawDifference> {
        let (mut findings, mut lengths) = (Vec::new(), Lengths::default());
        // Equal text can name another block, if the labels of the function that holds it were swapped.
        let block_address = memchr::memmem::Finder::new("blockaddress");
        let text_decides = |global: &Global| {
            let start = range_in(self.sides.bytes().a, global.header).start;
            self.names_agree
                && global.is_function
                && block_address.find(&self.sides.bytes().a[start..][..global.size]).is_none()
        };
        // Strings come first, since other globals may hold their lengths.
        let mut pairs: Vec<_> = pairing.pairs().collect();
        pairs.sort_by_cached_key(|pair| {
            let global = &self.globals().a[pair.a];
            global.is_function || significant(global.header).skip(1).any(|token| token.kind == Kind::Global)
        });
        for pair in pairs {
            if self.context.is_out_of_time() {
                findings.push(unopened(self.context, self.site, self.sides, "the time limit was reached"));
                break;
            }
            let globals = self.globals().at(pair);
            if text_decides(globals.a) {
                if self.numbers_agree && globals.map(|global| (global.header, &global.statements)).same() {
                    continue;
                }
                if let Some(nodes) = renumbering::paired_nodes(globals, resolvers) {
                    nodes.into_iter().for_each(|pair| walk.meet(pair, None));
                    continue;
                }
            }
            let bodies = Both::new(Body::of(&mut resolvers.a, pair.a), Body::of(&mut resolvers.b, pair.b));
            findings.extend(match bodies.a.means_the_same_as(&bodies.b) {
                true => spelling::compare(self, globals.a, bodies.as_ref(), walk),
                false => code::explain(self, pair.a, bodies.as_ref(), resolvers, &mut lengths),
            });
        }
        findings
    }

    fn type_names(&self, resolvers: &mut Both<Resolver<'a>>) -> Vec<RawDifference> {
        let types = Both::new(&mut resolvers.a, &mut resolvers.b).map(|resolver| {
            let all = resolver.module.definitions.iter().enumerate();
            let types = all.filter(|(_, found)| found.name.kind == Kind::Local);
            types.map(|(index, found)| (found.name.text, resolver.node(index))).collect::<Vec<_>>()
        });
        let types = types.slices();
        let mut pairing = Pairing::new(types.map(<[_]>::len));
        pairing.pair_by(types, Some);
        pairing.pair_by(types, |(_, content)| Some(content));
        let renamed = pairing.pairs().map(|pair| types.at(pair).map(|(name, _)| *name)).filter(|names| !names.same());
        let mut findings = Vec::new();
        for names in renamed {
            let found = Vec::from_iter(strings::label(self.context, &self.site.field("type"), names));
            self.placed(found, names).into_iter().for_each(|found| crate::finding::tally(&mut findings, found));
        }
        findings
    }

    /// Comments, use-list orders and summaries.
    fn add_rest(&self, findings: &mut Vec<RawDifference>) {
        let others = self.modules.map(|module| {
            module.others.iter().map(|other| Record::plain(range_in(module.text, other))).collect::<Vec<_>>()
        });
        if !self.modules.map(|module| &module.others).same() {
            let site = self.site.clone().touching(Impact::Metadata);
            findings.extend(records::compare(self.context, &site, self.sides, others.slices()));
        }
        let first_change = |lists: Both<&[&'a [u8]]>| {
            let index = lists.a.iter().zip(lists.b).take_while(|(a, b)| a == b).count();
            (!lists.same()).then(|| self.values(lists.map(|list| list.get(index).copied().unwrap_or_default())))
        };
        if let Some(values) = first_change(self.modules.map(|module| &module.use_lists[..])) {
            let found = spelling::use_list_order(&self.site.field("uselistorder"), values);
            findings.push(spelling::unless_uses_changed(found, findings));
        }
        if let Some(values) = first_change(self.modules.map(|module| &module.summaries[..]))
            && let Some(root) = first_root(findings, |_| true)
        {
            let summary = "The summary is computed from the module.";
            findings.push(
                RawDifference::new(Cause::Checksum, &self.site.field("summary"), summary, values).following(Some(root)),
            );
        }
    }

    /// One finding for all of `pairs` that are out of order, shown by the first on each side.
    pub fn order(
        &self,
        site: &Location,
        what: &str,
        pairs: impl Iterator<Item = Both<usize>>,
        text: impl Fn(Both<usize>) -> Both<&'a [u8]>,
    ) -> Option<RawDifference> {
        let order = reordering(pairs)?;
        let values = self.values(text(order.first.map(|first| first[0])));
        let summary = format!("The same {what} are in another order.");
        Some(RawDifference::new(Cause::Ordering, site, summary, values).counting(order.moved))
    }
}
