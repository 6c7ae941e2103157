//! Keeps a run's trace, and has traces and fixes examined in the sandbox.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::Path;

use samebits_model::coverage::{self, Coverage, Gap};
use samebits_model::digest::Digest;
use samebits_model::limits;
use samebits_model::race::TracedRace;
use samebits_model::step::Origins;
use samebits_model::task::{TracedPair, Tracing, Yield};
use samebits_model::task_error::{Result, TaskError};
use samebits_model::trace::{FILE_NAME, INPUTS_FILE, MISSED_GIT};
use samebits_sandbox::{JobDirs, TRACE_FOLDER};
use serde::de::DeserializeOwned;

use super::analyse::TIMEOUT;
use super::{Context, open_untrusted};
use crate::subprocess::Request;

/// `None` for a run that left none.
pub fn keep(context: &Context, dirs: &JobDirs, tracing: Tracing) -> Result<Option<Digest>> {
    let Some(trace) = open_result(dirs, FILE_NAME).filter(|_| tracing != Tracing::Off) else { return Ok(None) };
    if tracing == Tracing::Contents {
        for entry in fs::read_dir(dirs.var_tmp().join(TRACE_FOLDER))? {
            let entry = entry?;
            if entry.file_type()?.is_file() {
                context.store.keep(&entry.path())?;
            }
        }
    }
    keep_compressed(context, trace.take(limits::BLOB_BYTES), &dirs.private(FILE_NAME)).map(Some)
}

pub fn keep_inputs(context: &Context, dirs: &JobDirs, tracing: Tracing) -> Result<Option<Digest>> {
    let Some(inputs) = open_result(dirs, INPUTS_FILE).filter(|_| tracing == Tracing::Inputs) else { return Ok(None) };
    keep_compressed(context, inputs.take(limits::KEPT_INPUT_BYTES), &dirs.private(INPUTS_FILE)).map(Some)
}

fn keep_compressed(context: &Context, contents: impl Read, packed: &Path) -> Result<Digest> {
    zstd::stream::copy_encode(contents, File::create_new(packed)?, 1)?;
    Ok(context.store.keep(packed)?)
}

/// Puts a question about a run's trace to a subprocess. `None` if there is no trace, or it cannot be read.
pub fn ask<T: DeserializeOwned>(context: &Context, run: &JobDirs, request: &Request) -> Result<Option<T>> {
    let Some(trace) = open_result(run, FILE_NAME) else { return Ok(None) };
    let dirs = context.dirs()?;
    let copy = dirs.home().join(FILE_NAME);
    zstd::stream::copy_encode(trace.take(limits::BLOB_BYTES), File::create_new(&copy)?, 1)?;
    dirs.give_to_job(&copy)?;
    match context.ask_subprocess(&dirs, request, TIMEOUT) {
        Err(TaskError::Failed(_)) => Ok(None),
        answer => answer.map(Some),
    }
}

/// What the supervisor says of a run.
pub fn coverage(dirs: &JobDirs) -> Coverage {
    let file = open_result(dirs, coverage::FILE_NAME);
    let written = file.and_then(|file| serde_json::from_reader(BufReader::new(file.take(limits::BODY_BYTES))).ok());
    written.unwrap_or_else(|| Coverage { gaps: [Gap::Unrecorded].into(), ..Coverage::default() })
}

/// A file of the supervisor's. The build could have made it, or its folder, something else.
pub fn open_result(dirs: &JobDirs, name: &str) -> Option<File> {
    let folder = dirs.var_tmp().join(TRACE_FOLDER);
    if !folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        return None;
    }
    open_untrusted(&folder.join(name)).ok().filter(|file| file.metadata().is_ok_and(|found| found.is_file()))
}

pub fn missed_git(dirs: &JobDirs) -> bool {
    dirs.var_tmp().join(TRACE_FOLDER).join(MISSED_GIT).symlink_metadata().is_ok()
}

pub fn retrace(context: &Context, pair: &TracedPair, artifacts: &[String], ignores_programs: bool) -> Result<Origins> {
    let dirs = context.dirs_with(pair.source)?;
    context.fetch_into(&dirs, &dirs.home(), &pair.traces)?;
    let request = Request::Retrace { pair: pair.clone(), artifacts: artifacts.to_vec(), ignores_programs };
    context.ask_subprocess(&dirs, &request, TIMEOUT)
}

pub fn find_races(context: &Context, pair: &TracedPair, artifacts: &[String]) -> Result<Vec<TracedRace>> {
    let dirs = context.dirs()?;
    context.fetch_into(&dirs, &dirs.home(), &pair.traces)?;
    context.ask_subprocess(&dirs, &Request::FindRaces { pair: pair.clone(), artifacts: artifacts.to_vec() }, TIMEOUT)
}

pub fn audit(context: &Context, originals: &[Yield; 2], patched: &Yield, blobs: &[Digest]) -> Result<Vec<String>> {
    let dirs = context.dirs()?;
    context.fetch_into(&dirs, &dirs.source(), blobs)?;
    context.ask_subprocess(&dirs, &Request::Audit { originals: originals.clone(), patched: patched.clone() }, TIMEOUT)
}
