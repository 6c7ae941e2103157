//! Keeps a run's trace, and has traces and fixes examined in the sandbox.

use std::fs::{self, File};
use std::io::Read;

use anyhow::Result;
use samebits_model::digest::Digest;
use samebits_model::limits;
use samebits_model::step::Origins;
use samebits_model::task::{Tracing, Yield};
use samebits_model::trace::{FILE_NAME, MISSED_GIT};

use super::analyse::TIMEOUT;
use super::{Context, open_untrusted};
use crate::helper::Request;
use crate::sandbox::{Stage, TRACE_FOLDER};

/// `None` for a run that left none.
pub fn keep(context: &Context, stage: &Stage, tracing: Tracing) -> Result<Option<Digest>> {
    let folder = stage.var_tmp().join(TRACE_FOLDER);
    let is_plain = tracing != Tracing::Off && folder.symlink_metadata().is_ok_and(|found| found.is_dir());
    let Some(trace) = is_plain.then(|| open_untrusted(&folder.join(FILE_NAME)).ok()).flatten() else { return Ok(None) };
    if !trace.metadata()?.is_file() {
        return Ok(None);
    }
    if tracing == Tracing::Contents {
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            if entry.file_type()?.is_file() {
                context.depot.keep(&entry.path())?;
            }
        }
    }
    let packed = stage.private("trace");
    zstd::stream::copy_encode(trace.take(limits::BLOB_BYTES), File::create_new(&packed)?, 1)?;
    context.depot.keep(&packed).map(Some)
}

pub fn missed_git(stage: &Stage) -> bool {
    stage.var_tmp().join(TRACE_FOLDER).join(MISSED_GIT).symlink_metadata().is_ok()
}

pub fn retrace(
    context: &Context,
    traces: [Digest; 2],
    artifacts: &[String],
    source: Digest,
    build: &str,
    subdir: Option<&str>,
) -> Result<Origins> {
    let stage = context.stage_with(source)?;
    context.fetch_into(&stage, &stage.home(), &traces)?;
    let (artifacts, build, subdir) = (artifacts.to_vec(), build.into(), subdir.unwrap_or_default().into());
    context.ask_helper(&stage, &Request::Retrace { traces, artifacts, build, subdir }, TIMEOUT)
}

pub fn audit(context: &Context, originals: &[Yield; 2], patched: &Yield, blobs: &[Digest]) -> Result<Vec<String>> {
    let stage = context.stage()?;
    context.fetch_into(&stage, &stage.source(), blobs)?;
    context.ask_helper(&stage, &Request::Audit { originals: originals.clone(), patched: patched.clone() }, TIMEOUT)
}
