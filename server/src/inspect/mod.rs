//! Closer looks at what runs made. They rest on stored hashes and offsets: no artifact is parsed here.

pub mod artifacts;
pub mod difference;
pub mod levels;
pub mod map;
pub mod pair;

use samebits_model::artifact::Artifact;
use samebits_model::difference::Difference;
use samebits_model::report::Report;

/// The files in which side A and side B of a difference lie.
fn sides<'r>(report: &'r Report, difference: &Difference) -> [Option<&'r Artifact>; 2] {
    [0, 1].map(|side| {
        let (run, path) = (difference.runs.get(side)?, &difference.location.first()?.name);
        let artifacts = &report.runs.iter().find(|candidate| candidate.id == *run)?.artifacts;
        artifacts.iter().find(|artifact| artifact.path == *path && artifact.link.is_none())
    })
}
