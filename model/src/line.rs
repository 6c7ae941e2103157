//! The lines of a project's source that a maintainer must edit.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::factor::Factor;
use crate::text::{clip, readable};

const TEXT_BYTES: usize = 400;
const CONTEXT_LINES: usize = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SourceLine {
    /// Relative to the source folder. It is never a file that the build generates.
    pub file: String,
    /// From 1.
    pub line: u32,
    pub text: String,
    /// Up to two lines on either side.
    pub before: Vec<String>,
    pub after: Vec<String>,
    pub factors: Vec<Factor>,
    /// A verified fix changes this line, or adds a line here. Otherwise it is a guess.
    pub proved: bool,
    /// What to change in it.
    pub advice: String,
}

/// A line at which a step's code could ask about a factor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Candidate {
    pub line: SourceLine,
    /// Empty where no rewrite is safe. They are for that line's file.
    pub splices: Vec<Splice>,
}

/// Replaces the bytes from `start` to `end`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Splice {
    pub start: usize,
    pub end: usize,
    pub text: String,
}

/// A file of the source that had a part in a step.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct CodeFile {
    pub path: String,
    pub role: CodeRole,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CodeRole {
    /// This program read it, and so may have compiled or interpreted it.
    ReadBy(String),
    /// This interpreter was given it as its script.
    ScriptOf(String),
    /// The step's own program was built from it.
    BuiltInto,
    /// It describes the build, as `CMakeLists.txt` does.
    Describes,
}

impl SourceLine {
    /// A guess with no factors and no advice. `source` is the whole text of the file.
    pub fn at(file: &str, source: &str, line: u32) -> Self {
        let index = (line as usize).saturating_sub(1);
        let first = index.saturating_sub(CONTEXT_LINES);
        let mut lines = source.lines().skip(first).map(|line| clip(&readable(line.trim_end().as_bytes()), TEXT_BYTES));
        Self {
            file: file.into(),
            line,
            before: lines.by_ref().take(index - first).collect(),
            text: lines.next().unwrap_or_default(),
            after: lines.take(CONTEXT_LINES).collect(),
            factors: Vec::new(),
            proved: false,
            advice: String::new(),
        }
    }

    /// Such as `tools/about.py:7`.
    pub fn place(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }

    pub fn standing(&self) -> &'static str {
        if self.proved { "proved" } else { "a guess" }
    }

    /// Such as "tools/about.py:7 (proved): year = datetime.now().year".
    pub fn sentence(&self) -> String {
        format!("{} ({}): {}", self.place(), self.standing(), self.text.trim())
    }

    /// The line and those around it, each with its number.
    pub fn numbered(&self) -> impl Iterator<Item = (u32, &String)> {
        (self.line.saturating_sub(self.before.len() as u32)..)
            .zip(self.before.iter().chain([&self.text]).chain(&self.after))
    }
}

/// The number of the line that holds this byte.
pub fn line_number(source: &str, offset: usize) -> u32 {
    1 + source.bytes().take(offset).filter(|byte| *byte == b'\n').count() as u32
}
