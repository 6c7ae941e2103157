//! A header's fields, sorted into those that must be equal and those that may be set aside.

use std::collections::{BTreeMap, BTreeSet};

use samebits_model::against::SetAsideKind;
use samebits_model::text::{clip, escape};

use crate::format::{Field, FieldKind};

const PERMISSION_BITS: u64 = 0o7777;
const VALUE_BYTES: usize = 60;

#[derive(Default)]
pub struct Fields {
    /// Several fields may share a name.
    kept: BTreeMap<String, Vec<Vec<u8>>>,
    aside: BTreeMap<SetAsideKind, Vec<Vec<u8>>>,
    /// Zero if the header has none.
    pub mode: u64,
    /// How the header contradicts itself or its data. Programs then disagree on what it says.
    pub fault: Option<&'static str>,
}

impl Fields {
    /// Sets aside times and owners, and keeps all else.
    pub fn by_kind(file: &[u8], all: &[Field]) -> Self {
        let mut fields = Self::default();
        all.iter().for_each(|field| fields.add(file, field));
        fields
    }

    pub fn add(&mut self, file: &[u8], field: &Field) {
        let bytes = &file[field.range.clone()];
        match (field.kind, field.number(file)) {
            (FieldKind::Time, _) => self.set_aside(SetAsideKind::Times, bytes),
            (FieldKind::Owner, _) => self.set_aside(SetAsideKind::Owners, bytes),
            (FieldKind::Mode, Some(mode)) if field.name == "mode" => {
                self.mode = mode;
                self.keep("mode", format!("{mode:o}").as_bytes());
            }
            _ => self.keep(&field.name, bytes),
        }
    }

    pub fn keep(&mut self, name: &str, value: &[u8]) {
        self.kept.entry(name.into()).or_default().push(value.into());
    }

    pub fn set_aside(&mut self, kind: SetAsideKind, value: &[u8]) {
        self.aside.entry(kind).or_default().push(value.into());
    }

    pub fn without(mut self, name: &str) -> Self {
        self.kept.remove(name);
        self
    }

    /// Makes what would be set aside count, under this name.
    pub fn keeping(mut self, kind: SetAsideKind, name: &str) -> Self {
        self.kept.extend(self.aside.remove(&kind).map(|values| (name.into(), values)));
        self
    }

    /// Each kept field that differs, such as `mode (100755, ours 100644)`.
    pub fn unequal(&self, theirs: &Self) -> Vec<String> {
        let names: BTreeSet<_> = self.kept.keys().chain(theirs.kept.keys()).collect();
        let describe = |name: &String| match [theirs, self].map(|side| as_text(side.kept.get(name))) {
            [Some(theirs), Some(ours)] if theirs != ours => format!("{name} ({theirs}, ours {ours})"),
            _ => name.clone(),
        };
        names.into_iter().filter(|name| self.kept.get(*name) != theirs.kept.get(*name)).map(describe).collect()
    }

    /// Whether their modes differ, and only in the bits that `chmod` sets.
    pub fn differ_in_permissions(&self, theirs: &Self) -> bool {
        (1..=PERMISSION_BITS).contains(&(self.mode ^ theirs.mode))
    }

    pub fn differing_kinds(&self, theirs: &Self) -> BTreeSet<SetAsideKind> {
        let kinds = self.aside.keys().chain(theirs.aside.keys());
        kinds.filter(|kind| self.aside.get(kind) != theirs.aside.get(kind)).copied().collect()
    }
}

/// `None` unless it is text.
fn as_text(values: Option<&Vec<Vec<u8>>>) -> Option<String> {
    let trimmed = values
        .into_iter()
        .flatten()
        .map(|value| &value[..value.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)]);
    let mut texts: Vec<_> = trimmed.filter(|text| !text.is_empty()).collect();
    texts.dedup();
    if texts.is_empty() {
        return Some("none".into());
    }
    let text = texts.join(&b" and "[..]);
    (!text.iter().any(u8::is_ascii_control)).then(|| clip(&escape(&text), VALUE_BYTES))
}
