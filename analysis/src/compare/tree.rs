//! JSON and XML, compared by the path to each value.

use samebits_model::difference::{Cause, Value as Shown};
use samebits_model::section::{Place, PlaceKind};
use samebits_model::text::{clip, escape};
use serde_json::{Map, Value};

use super::{Context, records};
use crate::align::names::Pairing;
use crate::align::order::reordering;
use crate::both::Both;
use crate::cause;
use crate::finding::{Location, RawDifference, Side, Sides};

/// A parsed document takes many times its size.
const LARGEST: usize = 32 << 20;
const DEEPEST: usize = 100;
const MOST_FINDINGS: usize = 10_000;
const SHOWN_BYTES: usize = 200;
/// The items of a list are paired, and named, by the first of these that they have.
const IDENTITIES: [&str; 8] = ["name", "id", "path", "SPDXID", "@name", "@id", "@android:name", "artifactId"];

/// `None` for other text, and where only the spacing or the order of keys differs.
pub fn compare(context: &Context, site: &Location, sides: Sides) -> Option<Vec<RawDifference>> {
    let documents = sides.bytes().map_in_parallel(parse).complete()?;
    let mut walk = Walk { context, site, findings: Vec::new() };
    walk.values("", documents.as_ref());
    walk.findings
        .iter_mut()
        .for_each(|found| (found.is_decoded, found.shifts) = (true, sides.a.bytes.len() != sides.b.bytes.len()));
    Some(walk.findings).filter(|findings| (1..MOST_FINDINGS).contains(&findings.len()))
}

fn parse(bytes: &[u8]) -> Option<Value> {
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start();
    match text.first().filter(|_| bytes.len() <= LARGEST)? {
        b'{' | b'[' => serde_json::from_slice(text).ok(),
        b'<' if depth_of_tags(text) <= DEEPEST => {
            Some(element(roxmltree::Document::parse(str::from_utf8(text).ok()?).ok()?.root()))
        }
        _ => None,
    }
}

/// The parser recurses, so this comes first. It can only be too high.
fn depth_of_tags(xml: &[u8]) -> usize {
    let depths = xml.windows(2).scan(0usize, |depth, pair| {
        match pair {
            b"</" | b"/>" => *depth = depth.saturating_sub(1),
            [b'<', next] if !b"!?".contains(next) => *depth += 1,
            _ => {}
        }
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

/// An element is an object of its attributes, its text and lists of its children.
fn element(node: roxmltree::Node) -> Value {
    let mut object: Map<_, _> = node.attributes().map(|it| (format!("@{}", it.name()), it.value().into())).collect();
    for child in node.children() {
        let (name, value) = match child.text().map(str::trim) {
            _ if child.is_element() => (child.tag_name().name(), element(child)),
            Some(text) if !text.is_empty() => (if child.is_comment() { "#comment" } else { "#text" }, text.into()),
            _ => continue,
        };
        object
            .entry(name)
            .or_insert(Value::Array(Vec::new()))
            .as_array_mut()
            .into_iter()
            .zip([value])
            .for_each(|(list, value)| list.push(value));
    }
    match object.get("#text").and_then(Value::as_array).map(Vec::as_slice) {
        Some([text]) if object.len() == 1 => text.clone(),
        _ => object.into(),
    }
}

struct Walk<'a> {
    context: &'a Context<'a>,
    site: &'a Location,
    findings: Vec<RawDifference>,
}

impl Walk<'_> {
    fn values(&mut self, path: &str, values: Both<&Value>) {
        match (values.a, values.b) {
            _ if values.same() || self.findings.len() >= MOST_FINDINGS => {}
            (Value::Object(a), Value::Object(b)) => self.objects(path, Both::new(a, b)),
            (Value::Array(a), Value::Array(b)) => self.lists(path, Both::new(a, b)),
            _ => {
                // The key tells what a value is, as `"built_by"` does.
                let key = path.rsplit('.').next().unwrap_or_default();
                self.texts(path, values.map(|value| format!("{key}: {}", plain(value))));
                if let (true, Some(found)) =
                    (key.ends_with("size") && values.all(Value::is_u64), self.findings.last_mut())
                {
                    found.words = Some(values.map(|size| plain(size).into()));
                }
            }
        }
    }

    fn objects(&mut self, path: &str, objects: Both<&Map<String, Value>>) {
        let entries = objects.map(Vec::from_iter);
        let mut pairing = Pairing::new(entries.as_ref().map(Vec::len));
        pairing.pair_by(entries.slices(), |(key, _)| Some(*key));
        // A key may be a path, or a temporary name.
        pairing.pair_by(entries.slices(), |(_, value)| Some(*value));
        pairing.pair_by(entries.slices(), |(key, _)| {
            Some(key.rsplit('/').next().map(|last| cause::name_skeleton(last.as_bytes())))
        });
        for entry in pairing.entries() {
            let found = entries.slices().with(entry, |entries, index| Some(entries[index?]));
            let Some((key, _)) = found.first() else { continue };
            let inner = format!("{path}{}{key}", if path.is_empty() { "" } else { "." });
            if let Some(keys) = found.map(|found| Some(found?.0.clone())).complete() {
                self.texts(&inner, keys);
            }
            self.entry(&inner, found.map(|found| Some(found?.1)));
        }
    }

    fn lists(&mut self, path: &str, lists: Both<&[Value]>) {
        let mut pairing = Pairing::new(lists.map(<[_]>::len));
        if lists.a.len() == lists.b.len() {
            (0..lists.a.len())
                .filter(|&index| lists.a[index] == lists.b[index])
                .for_each(|index| pairing.pair(Both::new(index, index)));
        }
        pairing.pair_by(lists, Some);
        let are_all_equal = pairing.unpaired().all(|left| left.is_empty());
        pairing.pair_by(lists, identity);
        // Among items that changed, a plain value that lies elsewhere may be a coincidence.
        let telling = pairing.pairs().filter(|pair| are_all_equal || identity(&lists.a[pair.a]).is_some());
        if let Some(order) = reordering(telling) {
            let first = lists.at(order.first.map(|first| first[0])).map(shown);
            self.findings.push(
                RawDifference::new(Cause::Ordering, &self.site_of(path), cause::summary(Cause::Ordering), first)
                    .counting(order.moved),
            );
        }
        pairing.pair_by(lists, |_| Some(()));
        for entry in pairing.entries() {
            let items = lists.with(entry, |list, index| Some(&list[index?]));
            let name =
                items.first().and_then(identity).map(String::from).or(entry.first().map(|index| index.to_string()));
            let is_alone = lists.all(|list| list.len() == 1);
            self.entry(&if is_alone { path.into() } else { format!("{path}[{}]", name.unwrap_or_default()) }, items);
        }
    }

    fn entry(&mut self, path: &str, values: Both<Option<&Value>>) {
        let Some(values) = values.complete() else {
            let summary = format!("Only side {} has it.", if values.a.is_some() { 'A' } else { 'B' });
            let values = values.map(|value| value.map(shown).unwrap_or_default());
            return self.findings.push(RawDifference::new(Cause::Content, &self.site_of(path), summary, values));
        };
        self.values(path, values);
    }

    fn texts(&mut self, path: &str, texts: Both<String>) {
        if !texts.same() {
            let found = records::string(
                self.context,
                &self.site_of(path),
                texts.as_ref().map(|text| Side::unplaced(text.as_bytes())),
            );
            self.findings.extend(found);
        }
    }

    fn site_of(&self, path: &str) -> Location {
        if path.is_empty() {
            self.site.clone()
        } else {
            self.site.inside(Place::new(PlaceKind::Field, clip(&escape(path.as_bytes()), SHOWN_BYTES)))
        }
    }
}

fn identity(item: &Value) -> Option<&str> {
    let value = IDENTITIES.iter().find_map(|key| item.get(key))?;
    value.as_str().or_else(|| value.get(0)?.as_str())
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn shown(value: &Value) -> Shown {
    Shown::from(&*clip(&escape(plain(value).as_bytes()), SHOWN_BYTES))
}
