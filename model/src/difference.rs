//! How two artifacts differ. All text here has passed through [`crate::text::escape`].

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};
use utoipa::ToSchema;

use crate::factor::Factor;
use crate::ids::TaskId;
use crate::section::Place;

/// Everything that sets two sets of files apart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Comparison {
    pub differences: Vec<Difference>,
    /// What could not be opened or explained, and why.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    /// Unique within its report.
    pub id: String,
    pub role: Role,
    pub cause: Cause,
    /// For a derived difference, the id of its root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows: Option<String>,
    /// From the artifact inwards.
    pub location: Vec<Place>,
    pub impact: Impact,
    /// One sentence on what differs.
    pub summary: String,
    /// One sentence on what usually fixes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
    /// How many places differ in this same way.
    pub count: u64,
    pub a: Value,
    pub b: Value,
    /// In a text, the line of `a`, counted from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    /// The first few of the other places that `count` includes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub more: Vec<Example>,
    /// For code, the instructions that differ.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<CodeChange>,
    /// The factors whose two planned values can be read in the two sides.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shows: Vec<Factor>,
    /// The factors that were shown by experiment to move it.
    #[serde(default)]
    pub factors: Vec<Factor>,
    /// The runs that gave `a` and `b`.
    #[serde(default)]
    pub runs: Vec<TaskId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    Root,
    Derived,
}

/// What a difference touches, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Impact {
    Metadata,
    Data,
    /// Bytes that samebits cannot decode, and that may hold code.
    Undecoded,
    Code,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema, Display, VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Cause {
    Timestamp,
    Path,
    TempName,
    Address,
    Ordering,
    Naming,
    Hostname,
    Username,
    SystemInfo,
    Environment,
    LocaleText,
    Permissions,
    Ownership,
    RandomBytes,
    ToolchainVersion,
    Compression,
    Code,
    Content,
    BuildId,
    Checksum,
    Offset,
    Size,
}

impl Cause {
    /// Those that a root difference can have.
    pub fn of_roots() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied().take_while(|cause| *cause != Self::BuildId)
    }
}

/// One side of a difference. It has neither `text` nor `hex` where that side lacks the place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Value {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hex: Option<String>,
    /// Where the bytes begin, within the innermost place of the location.
    pub offset: u64,
    pub length: u64,
    /// Where the bytes begin in the artifact. Absent inside compressed data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file_offset: Option<u64>,
}

/// A value's text, with the part that differs set apart.
pub struct Marked<'a> {
    pub before: &'a str,
    pub changed: &'a str,
    pub after: &'a str,
}

/// One of the places that a difference counts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Example {
    /// From just inside the difference's location inwards.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub within: Vec<Place>,
    pub a: Value,
    pub b: Value,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct CodeChange {
    pub kind: CodeChangeKind,
    /// The file and line of side A's first differing instruction, where DWARF has them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The differing instructions, with a few around them.
    pub rows: Vec<InstructionRow>,
    /// In LLVM IR where nothing else differs, the first of the operands that do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub operands: Vec<OperandChange>,
    /// Whether it is LLVM IR, where an instruction's `offset` counts the instructions before it.
    #[serde(default)]
    pub is_ir: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct OperandChange {
    /// Within side A's function, counted from 0.
    pub instruction: u64,
    /// Among the instruction's values and labels as they are written, counted from 0.
    pub operand: u64,
    pub a: String,
    pub b: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CodeChangeKind {
    /// The same opcodes in the same order.
    Operands,
    Instructions,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct InstructionRow {
    pub a: Option<Instruction>,
    pub b: Option<Instruction>,
    /// False also where the two differ only by a shifted address.
    pub differs: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Instruction {
    /// Within the innermost place of the location.
    pub offset: u64,
    pub text: String,
}

impl Comparison {
    pub fn roots(&self) -> impl Iterator<Item = &Difference> {
        self.differences.iter().filter(|difference| difference.is_root())
    }
}

/// One sentence on whether code, data or only metadata changed.
pub fn impact_summary(differences: &[Difference]) -> &'static str {
    let touches = |impact| differences.iter().any(|difference| difference.is_root() && difference.impact == impact);
    let addresses_moved =
        differences.iter().any(|difference| !difference.is_root() && difference.impact == Impact::Code);
    match (touches(Impact::Code), touches(Impact::Data)) {
        _ if differences.is_empty() => "Nothing differs.",
        (false, _) if touches(Impact::Undecoded) => "Bytes differ that samebits cannot decode, and they may hold code.",
        (true, true) => "Code and data differ.",
        (true, false) => "Code differs.",
        (false, true) if addresses_moved => "Data differs; code differs only by shifted addresses.",
        (false, true) => "Data differs; no code was found to differ.",
        (false, false) if addresses_moved => "Only metadata and shifted addresses differ.",
        (false, false) => "Only metadata differs; code and data are identical.",
    }
}

impl Difference {
    /// A root difference in data, with no id or summary yet.
    pub fn root(cause: Cause, location: Vec<Place>, a: impl Into<Value>, b: impl Into<Value>) -> Self {
        Self {
            id: String::new(),
            role: Role::Root,
            cause,
            follows: None,
            location,
            impact: Impact::Data,
            summary: String::new(),
            remedy: None,
            count: 1,
            a: a.into(),
            b: b.into(),
            line: None,
            more: Vec::new(),
            code: None,
            shows: Vec::new(),
            factors: Vec::new(),
            runs: Vec::new(),
        }
    }

    pub fn is_root(&self) -> bool {
        self.role == Role::Root
    }
}

impl CodeChange {
    /// An offset in hex, or the number of an IR instruction in decimal.
    pub fn position(&self, instruction: &Instruction) -> String {
        if self.is_ir { instruction.offset.to_string() } else { format!("{:x}", instruction.offset) }
    }
}

impl Value {
    /// The value as people read it.
    pub fn shown(&self) -> &str {
        self.text.as_deref().or(self.hex.as_deref()).unwrap_or("(absent)")
    }

    /// Cuts the text around the words that the other side lacks.
    pub fn marked_against(&self, other: &Self) -> Marked<'_> {
        fn shared(ours: impl Iterator<Item = char>, theirs: impl Iterator<Item = char>) -> usize {
            ours.zip(theirs).take_while(|(ours, theirs)| ours == theirs).map(|(ours, _)| ours.len_utf8()).sum()
        }
        let (text, other) = (self.shown(), other.shown());
        let prefix = shared(text.chars(), other.chars());
        let suffix = shared(text[prefix..].chars().rev(), other[prefix..].chars().rev());
        let in_word = |character: char| self.text.is_some() && character.is_alphanumeric();
        let before = text[..prefix].trim_end_matches(in_word);
        let after = text[text.len() - suffix..].trim_start_matches(in_word);
        Marked { before, changed: &text[before.len()..text.len() - after.len()], after }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self { text: Some(text.to_owned()), length: text.len() as u64, ..Self::default() }
    }
}
