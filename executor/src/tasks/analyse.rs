//! Has artifacts opened in the sandbox. If that crashes or runs out of time, the hashes still stand.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use samebits_model::artifact::Artifact;
use samebits_model::difference::{Cause, Comparison, Difference, Value};
use samebits_model::digest::Digest;
use samebits_model::factor::Clue;
use samebits_model::protocol::Outline;
use samebits_model::section::{Place, PlaceKind};
use samebits_model::task::Failure;
use samebits_model::task_error::{Result, TaskError};

use super::Context;
use crate::subprocess::Request;

pub const TIMEOUT: Duration = Duration::from_secs(15 * 60);

pub fn outline<'a>(context: &Context, files: impl Iterator<Item = (&'a Digest, &'a PathBuf)>) -> Result<Vec<Outline>> {
    let dirs = context.dirs()?;
    let mut artifacts = Vec::new();
    for (digest, path) in files {
        fs::hard_link(path, dirs.source().join(digest.to_string()))?;
        artifacts.push(*digest);
    }
    if artifacts.is_empty() {
        return Ok(Vec::new());
    }
    match context.ask_subprocess(&dirs, &Request::Outline { artifacts }, TIMEOUT) {
        Err(TaskError::Failed(failure)) => {
            context.task_io.note(&format!("{failure}, so each artifact counts as one section"));
            Ok(Vec::new())
        }
        answer => answer,
    }
}

pub fn compare(
    context: &Context,
    a: &[Artifact],
    b: &[Artifact],
    clues: &[Clue],
    blobs: &[Digest],
) -> Result<Comparison> {
    let dirs = context.dirs()?;
    context.fetch_into(&dirs, &dirs.source(), blobs)?;
    let request = Request::Compare { a: a.to_vec(), b: b.to_vec(), clues: clues.to_vec() };
    match context.ask_subprocess(&dirs, &request, TIMEOUT) {
        Err(TaskError::Failed(failure)) => Ok(by_hash_alone(a, b, &failure)),
        answer => answer,
    }
}

fn by_hash_alone(a: &[Artifact], b: &[Artifact], failure: &Failure) -> Comparison {
    let [a, b] = [a, b].map(|side| side.iter().map(|artifact| (&artifact.path, artifact)).collect::<BTreeMap<_, _>>());
    let value = |artifact: Option<&&Artifact>| Value {
        text: artifact.map(|artifact| format!("sha256 {}", artifact.sha256)),
        length: artifact.map_or(0, |artifact| artifact.size),
        ..Value::default()
    };
    let paths: BTreeSet<_> = a.keys().chain(b.keys()).collect();
    let differences = paths.into_iter().enumerate().map(|(index, path)| Difference {
        id: index.to_string(),
        ..Difference::root(
            Cause::Content,
            vec![Place::new(PlaceKind::Artifact, *path)],
            value(a.get(path)),
            value(b.get(path)),
        )
    });
    Comparison {
        differences: differences.collect(),
        notes: vec![format!("Only the hashes were compared, because {failure}.")],
    }
}
