//! Parallel jobs that touch one file. All text here has passed through [`crate::text::escape`].

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::step::Step;

/// Two jobs that ran at the same time, and a file that they share on its way to an artifact.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Race {
    /// Relative to the source folder, if it lies there.
    pub file: String,
    /// The command of a job that writes the file.
    pub writer: String,
    /// The other job: what it makes, such as `main.o`, or else its command.
    pub other: String,
    /// The other job writes the file too. Otherwise it reads the file, or looks for it.
    pub both_write: bool,
}

/// A race, as two traces show it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TracedRace {
    pub race: Race,
    /// The job that reached the file first in both runs. `None` if each job was first once.
    pub always_first: Option<u32>,
}

impl Race {
    /// Whether the step makes the file or the other job's target, or leads to one.
    pub fn involves(&self, step: &Step) -> bool {
        let mut files = [&step.wrote].into_iter().chain(step.chain.iter().filter_map(|carrier| carrier.wrote.as_ref()));
        files.any(|file| *file == self.other || *file == self.file)
    }

    pub fn sentence(&self) -> String {
        let Self { file, writer, other, both_write } = self;
        if *both_write {
            format!("{other} and `{writer}` both write {file}, and nothing orders them.")
        } else {
            format!("{other} reads {file} but does not depend on it; `{writer}` writes it at the same time.")
        }
    }

    pub fn advice(&self) -> String {
        let Self { file, other, .. } = self;
        if self.both_write {
            format!("Give each job a file of its own in place of {file}, and join those in a fixed order.")
        } else {
            format!("Make {other} depend on {file}.")
        }
    }
}
