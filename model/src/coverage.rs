//! The parts of a build that a run did not test.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::factor::Factor;
use crate::step::Question;

/// The supervisor writes a [`Coverage`] to this file, beside the trace.
pub const FILE_NAME: &str = "coverage.json";

const MOST_GAPS: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Coverage {
    pub gaps: BTreeSet<Gap>,
    /// A program waited for the frozen clock, which therefore ran for that program.
    pub clock_ran: bool,
    /// All that any process asked of the system. Null without a complete trace.
    pub asked: Option<BTreeSet<Question>>,
    /// A program read the monotonic clock while that ran, so it could measure a duration.
    #[serde(default)]
    pub monotonic_clock_ran: bool,
    /// A program started a thread, or two jobs at once.
    #[serde(default)]
    pub ran_in_parallel: bool,
    /// The command line of the step that made a traced build fail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_step: Option<String>,
    /// For a Dockerfile, the versions of each package that its steps downloaded.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub packages: BTreeMap<String, BTreeSet<String>>,
}

/// A part of a build that was not tested.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Gap {
    /// The supervisor failed, and the program got the kernel's own answer.
    Unsupervised { factor: Factor, program: String, error: String },
    /// The program saw the real date, because certificates are not valid at the varied one.
    Certificates { program: String },
    /// The program handed work to a process outside the build.
    Daemon { program: String, address: String },
    /// `prepare` compiled this file from the project's own code, and it went into an artifact.
    Prepared { file: String },
    /// An earlier build may have left this file, and the trials that would tell ran out.
    Leftover { file: String },
    /// The supervisor could not write its record of the run.
    Unrecorded,
}

impl Coverage {
    pub fn add(&mut self, gap: Gap) {
        // A long list must not crowd out the first gap of another factor.
        if self.gaps.len() < MOST_GAPS || self.gaps.iter().all(|known| known.factor() != gap.factor()) {
            self.gaps.insert(gap);
        }
    }

    pub fn gap_in(&self, factor: Factor) -> Option<&Gap> {
        self.gaps.iter().find(|gap| gap.factor() == Some(factor))
    }

    pub fn daemon(&self) -> Option<&Gap> {
        self.gaps.iter().find(|gap| matches!(gap, Gap::Daemon { .. }))
    }
}

impl Gap {
    /// `None` where no factor at all was tested.
    pub fn factor(&self) -> Option<Factor> {
        match self {
            Self::Unsupervised { factor, .. } => Some(*factor),
            Self::Certificates { .. } => Some(Factor::Time),
            Self::Daemon { .. } | Self::Prepared { .. } | Self::Leftover { .. } | Self::Unrecorded => None,
        }
    }
}

/// What happened, and how to get it tested.
impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsupervised { program, error, .. } => {
                write!(f, "the supervisor could not answer `{program}`: {error}; leave that program out of `build`")
            }
            Self::Certificates { program } => {
                write!(f, "`{program}` needed the real date to check certificates; move its downloads to `prepare`")
            }
            Self::Daemon { program, address } => write!(
                f,
                "`{program}` handed work to a daemon outside the build, at {address}; do that work in `build` itself"
            ),
            Self::Prepared { file } => write!(
                f,
                "`prepare` compiled the project's own code into {file}, which reaches an artifact; compile it in `build`"
            ),
            Self::Unrecorded => f.write_str(
                "the supervisor could not write its record of a run; the build must leave /var/tmp writable",
            ),
            Self::Leftover { file } => write!(
                f,
                "too many files may be left from an earlier build, such as {file}; clean the folder, or name each that is source in `include`"
            ),
        }
    }
}
