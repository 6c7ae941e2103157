//! Reads a recipe, and says where a wrong one goes wrong.

use std::fmt;

use serde_json::Value;
use serde_path_to_error::Segment;

use super::Recipe;
use super::locate::{Key, line_at, line_of};
use super::validate::Place;
use crate::package::Purl;
use crate::text::escape;
use crate::{image_build, limits};

const REQUIRED: &str = "this key is required";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Toml,
    Json,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct RecipeError {
    /// Such as `toolchain[1].requires`.
    pub key: Option<String>,
    pub line: Option<usize>,
    pub message: String,
}

impl Syntax {
    /// No TOML document begins with a brace, so the text decides, whatever a client calls it.
    pub fn of(bytes: &[u8]) -> Self {
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        if text.trim_ascii_start().starts_with(b"{") { Self::Json } else { Self::Toml }
    }
}

impl Recipe {
    pub fn parse(bytes: &[u8], syntax: Syntax) -> Result<Self, RecipeError> {
        Self::parse_from(bytes, syntax, Place::Request, None)
    }

    /// For a file in a checkout, whose `source.git` may be a path. Workers must never get that path.
    pub fn parse_file(bytes: &[u8]) -> Result<Self, RecipeError> {
        Self::parse_from(bytes, Syntax::of(bytes), Place::File, None)
    }

    /// The recipe that verifies a package, with any further keys that a user gave.
    pub fn of_package(purl: &Purl, keys: &[u8]) -> Result<Self, RecipeError> {
        Self::parse_from(keys, Syntax::of(keys), Place::Request, Some(purl))
    }

    fn parse_from(bytes: &[u8], syntax: Syntax, place: Place, package: Option<&Purl>) -> Result<Self, RecipeError> {
        let text = decode(bytes)?;
        let mut document = match syntax {
            Syntax::Toml => read_toml(&text)?,
            Syntax::Json => serde_json::from_str(&text).map_err(|error| syntax_error(Some(error.line()), &error))?,
        };
        let located = |key: Key, message: String| RecipeError {
            line: line_of(&text, syntax, &key),
            key: Some(key.to_string()).filter(|key| !key.is_empty()),
            message: message.replace(char::is_control, "\u{fffd}"),
        };
        if !document.is_object() {
            return Err(syntax_error(None, "a recipe is an object with the keys `name`, `build` and `artifacts`"));
        }
        if let Some(purl) = package {
            document["package"] = purl.to_string().into();
            document["name"] = purl.project().into();
        }
        let has = |key: &str| document.get(key).is_some();
        let missing = ["build", "artifacts"].into_iter().find(|key| !has(key) && !has("dockerfile") && !has("package"));
        let mut recipe: Self = serde_path_to_error::deserialize(document).map_err(|error| {
            let (key, message) = explain(&error);
            located(key, message)
        })?;
        if let Some(key) = missing {
            return Err(located(Key::top(key), REQUIRED.into()));
        }
        if recipe.dockerfile.is_some() && recipe.artifacts.is_empty() {
            recipe.artifacts.push(image_build::FOLDER.into());
        }
        recipe.validate(place).map_err(|(key, message)| located(key, message))?;
        Ok(recipe)
    }

    /// For a recipe that was put together, not read.
    pub fn check(&self) -> Result<(), String> {
        self.validate(Place::Request).map_err(|(key, message)| format!("{key}: {message}"))
    }
}

fn decode(bytes: &[u8]) -> Result<String, RecipeError> {
    if bytes.len() as u64 > limits::BODY_BYTES {
        return Err(syntax_error(None, format!("a recipe may be at most {}", limits::size(limits::BODY_BYTES))));
    }
    let text = str::from_utf8(bytes).map_err(|error| {
        syntax_error(Some(line_at(bytes, error.valid_up_to())), "this is not UTF-8; save the recipe as UTF-8")
    })?;
    // A CR left inside a multi-line `build` would reach the shell as part of a word.
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

fn read_toml(text: &str) -> Result<Value, RecipeError> {
    let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        syntax_error(error.span().map(|span| line_at(text.as_bytes(), span.start)), error.message())
    })?;
    Ok(to_json(toml::Value::Table(table)))
}

fn to_json(value: toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) => number.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Datetime(date) => date.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(to_json).collect(),
        toml::Value::Table(table) => table.into_iter().map(|(key, value)| (key, to_json(value))).collect(),
    }
}

fn syntax_error(line: Option<usize>, message: impl fmt::Display) -> RecipeError {
    RecipeError { key: None, line, message: message.to_string() }
}

/// Rewords serde's message. It quotes the wrong name and then every right one, so no list of keys is kept here.
fn explain(error: &serde_path_to_error::Error<serde_json::Error>) -> (Key, String) {
    let key = error.path().iter().fold(Key::default(), |key, segment| match segment {
        Segment::Seq { index } => key.index(*index),
        Segment::Map { key: name } => key.field(name),
        Segment::Enum { .. } | Segment::Unknown => key,
    });
    let message = error.inner().to_string();
    if let Some(name) = message.strip_prefix("missing field `") {
        return (key.field(name.trim_end_matches('`')), REQUIRED.into());
    }
    let unknown = [("unknown field `", "key"), ("unknown variant `", "value")]
        .into_iter()
        .find_map(|(prefix, noun)| Some((noun, message.strip_prefix(prefix)?.rsplit_once("`, expected ")?)));
    let Some((noun, (given, expected))) = unknown else {
        let plain =
            [("a sequence", "a list"), (": sequence", ": a list"), (": map", ": a table"), ("u32", "a whole number")];
        let message = plain.iter().fold(message, |message, (from, to)| message.replace(from, to));
        return (
            key,
            message
                .split_once("expected struct")
                .map_or(message.clone(), |(start, _)| format!("{start}expected a table")),
        );
    };
    let given: String = given.chars().take(limits::NAME_CHARACTERS).collect();
    let likeness = |name: &&str| strsim::jaro_winkler(&given.to_lowercase(), name);
    let nearest = expected.split('`').skip(1).step_by(2).max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let hint = nearest.map(|name| format!("; the nearest valid {noun} is `{name}`")).unwrap_or_default();
    (key, format!("unknown {noun} `{}`{hint}", escape(given.as_bytes())))
}

impl fmt::Display for RecipeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        if let Some(key) = &self.key {
            write!(f, "{key}: ")?;
        }
        f.write_str(&self.message)
    }
}
