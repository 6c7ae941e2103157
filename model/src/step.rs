//! The processes at which differences begin. All text here has passed through [`crate::text::escape`].

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use crate::difference::Difference;
use crate::factor::Factor;
use crate::ids::TaskId;
use crate::image_build::InImage;
use crate::line::{Candidate, CodeFile};
use crate::pass::Pass;

/// An origin: it wrote a differing file though the files that it read were equal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Step {
    #[serde(flatten)]
    pub invocation: Invocation,
    /// Relative to the source folder, if it lies there.
    pub wrote: String,
    /// When it wrote that, as a count of the run's events. It only orders the steps.
    pub moment: u64,
    /// The processes that gave it differing arguments or variables, earliest first.
    pub fed_by: Vec<Invocation>,
    /// The processes that carried the difference from here to an artifact.
    pub chain: Vec<Carrier>,
    /// The artifacts that it reaches.
    pub artifacts: Vec<String>,
    /// How many more origins are this program on this line, such as a compiler in a pattern rule.
    pub similar: u32,
    /// The factors that were shown by experiment to move what it wrote.
    pub factors: Vec<Factor>,
    /// The held run, and the run or step run in which it wrote other bytes.
    pub runs: Vec<TaskId>,
    /// What to change in it.
    pub advice: String,
    /// For a compiler, the first pass after which its runs differ.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pass: Option<Pass>,
    /// For a step of a Dockerfile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<InImage>,
    /// The files to look for `candidates` in. Both are for the planner, and empty in a report.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub code_files: Vec<CodeFile>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<Candidate>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Invocation {
    pub program: String,
    pub argv: Vec<String>,
    /// What it asked of the system, as far as the two runs could get different answers.
    pub asked: Vec<Question>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ran_by: Option<Caller>,
    /// For a process that fed another, the first line of its output that differs, in each run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub printed: Vec<String>,
}

/// The script or Makefile that ran a process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Caller {
    /// Null for the recipe's own `build`. For a generated script it is the template, if that spells the command out.
    pub file: Option<String>,
    pub language: Language,
    /// The program that it started: `cc`, where the process is `cc1`.
    pub command: String,
    /// Null where no line spells the command out.
    pub line: Option<Line>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Language {
    #[default]
    Shell,
    Make,
    /// With the shell text of autoconf.
    M4,
    Cmake,
    Meson,
    /// The shell text of a `RUN`.
    Dockerfile,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Line {
    /// From 1.
    pub number: u32,
    pub text: String,
    /// Where the command stands in the whole script, in bytes.
    pub offset: usize,
    pub length: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Carrier {
    pub program: String,
    pub argv: Vec<String>,
    /// Null if it passed the difference on through a pipe.
    pub wrote: Option<String>,
}

/// Something that a process can ask of the system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "kebab-case")]
pub enum Question {
    #[strum(to_string = "the clock")]
    Clock,
    #[strum(to_string = "the time zone")]
    Timezone,
    #[strum(to_string = "the locale")]
    Locale,
    #[strum(to_string = "its working folder")]
    WorkingFolder,
    #[strum(to_string = "the user")]
    User,
    #[strum(to_string = "the machine's name and kernel")]
    Uname,
    #[strum(to_string = "a folder's listing")]
    Listing,
    #[strum(to_string = "a file's time, owner and mode")]
    FileStatus,
    #[strum(to_string = "the number of processors")]
    Processors,
    #[strum(to_string = "its process id")]
    ProcessId,
    #[strum(to_string = "random bytes")]
    Randomness,
}

/// What two traces show.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Origins {
    /// Earliest first.
    pub steps: Vec<Step>,
    /// The text, not escaped, of the source's files that the steps name, and of its recipe.
    pub scripts: BTreeMap<String, String>,
    pub notes: Vec<String>,
}

impl Step {
    /// Such as "cc1 (Makefile:7) wrote about.s, fed by `uname -n`."
    pub fn sentence(&self) -> String {
        let place = self.invocation.ran_by.as_ref().map(|caller| format!(" ({})", caller.place())).unwrap_or_default();
        let fed = self.fed_by.first().map(|feeder| format!(", fed by `{}`", feeder.command_line())).unwrap_or_default();
        let pass =
            self.pass.as_ref().map(|pass| format!(" It first differs after {}.", pass.place())).unwrap_or_default();
        format!("{}{place} wrote {}{fed}.{pass}", self.invocation.program, self.wrote)
    }

    /// Whether what it wrote went into the artifact in which this lies.
    pub fn reaches(&self, difference: &Difference) -> bool {
        difference.location.first().is_some_and(|artifact| self.artifacts.contains(&artifact.name))
    }

    /// The differences that it accounts for. In an image, where those of its own files are listed, just these.
    pub fn reached<'d>(&self, differences: impl Iterator<Item = &'d Difference>) -> Vec<&'d Difference> {
        let in_artifacts: Vec<_> = differences.filter(|difference| self.reaches(difference)).collect();
        let is_own = |name: &str| {
            self.image.iter().flat_map(|image| &image.files).any(|file| file == name.trim_end_matches('/'))
        };
        let own: Vec<_> = in_artifacts
            .iter()
            .copied()
            .filter(|it| it.location.get(1).is_some_and(|member| is_own(&member.name)))
            .collect();
        if own.is_empty() { in_artifacts } else { own }
    }

    /// The processes that fed it, and then itself.
    pub fn invocations(&self) -> impl Iterator<Item = &Invocation> {
        self.fed_by.iter().chain([&self.invocation])
    }
}

impl Invocation {
    /// The same program, run from the same place.
    pub fn is_like(&self, other: &Self) -> bool {
        self.program == other.program && self.ran_by == other.ran_by
    }

    pub fn command_line(&self) -> String {
        let shown =
            |word: &String| if word.is_empty() || word.contains(' ') { format!("'{word}'") } else { word.clone() };
        self.argv.iter().map(shown).collect::<Vec<_>>().join(" ")
    }
}

impl Caller {
    /// Such as `Makefile:12`.
    pub fn place(&self) -> String {
        match (&self.file, &self.line) {
            (Some(file), Some(line)) => format!("{file}:{}", line.number),
            (Some(file), None) => file.clone(),
            (None, _) => "the recipe's build".into(),
        }
    }
}

impl Question {
    pub fn depends_on(self, factor: Factor) -> bool {
        factor.traits().questions.contains(&self)
    }
}
