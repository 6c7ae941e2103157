//! Finds the line on which a key stands.

use std::fmt;

use toml::de::{DeTable, DeValue};

use super::Syntax;
use crate::text::escape;

/// The way to one value of a recipe, such as `toolchain[1].env.CC`.
#[derive(Clone, Debug, Default)]
pub struct Key(Vec<Step>);

#[derive(Clone, Debug)]
enum Step {
    Field(String),
    Index(usize),
}

/// The line of the key or, where the key is missing, of the table that should hold it.
pub fn line_of(text: &str, syntax: Syntax, key: &Key) -> Option<usize> {
    let offset = match syntax {
        Syntax::Toml => offset_in_toml(text, key),
        Syntax::Json => offset_in_json(text, key),
    };
    offset.map(|offset| line_at(text.as_bytes(), offset))
}

pub fn line_at(text: &[u8], offset: usize) -> usize {
    text.iter().take(offset).filter(|byte| **byte == b'\n').count() + 1
}

fn offset_in_toml(text: &str, key: &Key) -> Option<usize> {
    let root = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
    let (mut value, mut offset) = (&root, None);
    for step in &key.0 {
        let inner = match step {
            Step::Field(name) => value.get(name.as_str()),
            Step::Index(index) => value.get(*index),
        };
        let Some(inner) = inner else { break };
        (value, offset) = (inner.get_ref(), Some(inner.span().start));
    }
    offset
}

fn offset_in_json(text: &str, key: &Key) -> Option<usize> {
    use serde_json::value::RawValue;
    type Object<'a> = std::collections::BTreeMap<String, &'a RawValue>;

    let (mut value, mut offset) = (text, None);
    for step in &key.0 {
        let inner = match step {
            Step::Field(name) => serde_json::from_str::<Object>(value).ok().and_then(|mut object| object.remove(name)),
            Step::Index(index) => {
                serde_json::from_str::<Vec<&RawValue>>(value).ok().and_then(|list| list.get(*index).copied())
            }
        };
        let Some(inner) = inner else { break };
        value = inner.get();
        offset = Some(value.as_ptr().addr() - text.as_ptr().addr());
    }
    offset
}

impl Key {
    pub fn top(name: &str) -> Self {
        Self::default().field(name)
    }

    pub fn field(&self, name: &str) -> Self {
        Self([&self.0[..], &[Step::Field(name.into())]].concat())
    }

    pub fn index(&self, index: usize) -> Self {
        Self([&self.0[..], &[Step::Index(index)]].concat())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Step::Field(name) => write!(f, "{}{}", if position == 0 { "" } else { "." }, escape(name.as_bytes()))?,
                Step::Index(index) => write!(f, "[{index}]")?,
            }
        }
        Ok(())
    }
}
