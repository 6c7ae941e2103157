//! Cuts steps out of a run, and runs them again.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::Path;

use samebits_model::artifact::Artifact;
use samebits_model::digest::Digest;
use samebits_model::limits;
use samebits_model::pass::{PASS_FILE, Pass};
use samebits_model::slice::{self, RECORD_FILE, Rerun, RerunRecord, Slice, StepName};
use samebits_model::stress::{StepTally, StressSet, TALLIES_FILE};
use samebits_model::task::{Leftovers, Outcome, Script, TracedPair};
use samebits_model::task_error::{Result, TaskError};
use samebits_model::text::unescape_path;
use samebits_sandbox::{Job, JobDirs, TRACE_FOLDER};
use serde::de::DeserializeOwned;

use super::analyse::TIMEOUT;
use super::{Context, TaskOutput, open_untrusted, script, trace};
use crate::snapshot;
use crate::subprocess::{ARCHIVE_FILE, Request};

pub fn slice(
    context: &Context,
    pair: &TracedPair,
    inputs: Digest,
    artifacts: &[Artifact],
    steps: &[StepName],
) -> Result<Slice> {
    let dirs = context.dirs_with(pair.source)?;
    context.fetch_into(&dirs, &dirs.home(), &[pair.traces[0], pair.traces[1], inputs])?;
    let request = Request::Slice { pair: pair.clone(), inputs, artifacts: artifacts.to_vec(), steps: steps.to_vec() };
    let slice: Slice = context.ask_subprocess(&dirs, &request, TIMEOUT)?;
    let (archive, _) = keep(context, open_untrusted(&dirs.home().join(ARCHIVE_FILE))?, &dirs.private(ARCHIVE_FILE))?;
    Ok(Slice { archive, ..slice })
}

pub fn rerun(context: &Context, script: &Script, rerun: &Rerun) -> Result<TaskOutput> {
    let dirs = lay_out(context, script, rerun.archive)?;
    let kind = samebits_sandbox::Rerun::Slice { repeats: rerun.repeats, variable: rerun.variable.clone() };
    let job = Job { rerun: Some(kind), ..script::job(context, script) };
    context.sandbox.run(&dirs, &job, context.task_io)?.ensure_success("re-running the steps")?;

    let open = |name: &str| trace::open_result(&dirs, name).ok_or_else(damaged);
    let record: RerunRecord = read_record(&dirs, RECORD_FILE)?;
    let changed: HashMap<_, _> = record.changed.into_iter().collect();
    let mut artifacts = rerun.artifacts.clone();
    for (index, artifact) in artifacts.iter_mut().enumerate() {
        if let Some(claimed) = changed.get(&artifact.path) {
            let copy = dirs.private(&format!("artifact-{index}"));
            (artifact.sha256, artifact.size) = keep(context, open(&claimed.to_string())?, &copy)?;
        }
    }
    if record.tally.differing > record.tally.repeats {
        return Err(damaged());
    }
    Ok(TaskOutput { coverage: trace::coverage(&dirs), ..Outcome::Reran { artifacts, tally: record.tally }.into() })
}

pub fn choose_steps(context: &Context, pair: &TracedPair, inputs: Digest, artifacts: &[Artifact]) -> Result<StressSet> {
    let dirs = context.dirs()?;
    context.fetch_into(&dirs, &dirs.home(), &[pair.traces[0], pair.traces[1], inputs])?;
    let request = Request::ChooseSteps { pair: pair.clone(), inputs, artifacts: artifacts.to_vec() };
    let set: StressSet = context.ask_subprocess(&dirs, &request, TIMEOUT)?;
    let (archive, _) = keep(context, open_untrusted(&dirs.home().join(ARCHIVE_FILE))?, &dirs.private(ARCHIVE_FILE))?;
    Ok(StressSet { archive, ..set })
}

pub fn stress(context: &Context, script: &Script, archive: Digest, seconds: f64) -> Result<Vec<StepTally>> {
    let dirs = lay_out(context, script, archive)?;
    let job = Job { rerun: Some(samebits_sandbox::Rerun::Stress { seconds }), ..script::job(context, script) };
    context.sandbox.run(&dirs, &job, context.task_io)?.ensure_success("repeating the steps")?;
    read_record(&dirs, TALLIES_FILE)
}

pub fn find_pass(context: &Context, script: &Script, archive: Digest, seconds: f64) -> Result<Pass> {
    let dirs = lay_out(context, script, archive)?;
    let job = Job { rerun: Some(samebits_sandbox::Rerun::FindPass { seconds }), ..script::job(context, script) };
    context.sandbox.run(&dirs, &job, context.task_io)?.ensure_success("the search")?;
    read_record::<Result<Pass, String>>(&dirs, PASS_FILE)?.map_err(TaskError::failed)
}

pub fn try_rounds(context: &Context, script: &Script, output: &str, rounds: &[u32]) -> Result<Option<u32>> {
    let dirs = script::lay_out(context, script)?;
    let kind = samebits_sandbox::Rerun::Rounds { output: output.into(), rounds: rounds.into() };
    context
        .sandbox
        .run(&dirs, &Job { rerun: Some(kind), ..script::job(context, script) }, context.task_io)?
        .ensure_success("the step")?;
    read_record(&dirs, RECORD_FILE)
}

fn read_record<T: DeserializeOwned>(dirs: &JobDirs, name: &str) -> Result<T> {
    let file = trace::open_result(dirs, name).ok_or_else(damaged)?;
    serde_json::from_reader(BufReader::new(file.take(limits::REPORT_BYTES))).map_err(|_| damaged())
}

fn damaged() -> TaskError {
    TaskError::failed("the steps damaged our record of them")
}

fn lay_out(context: &Context, script: &Script, archive: Digest) -> Result<JobDirs> {
    let dirs = script::lay_out(context, script)?;
    if let Leftovers::Known { generated, .. } = &script.leftovers {
        let generated = generated.iter().map(|path| unescape_path(path)).collect();
        snapshot::remove_files(&dirs, &generated, &script.plan.on(context.machine))?;
    }
    let folder = dirs.var_tmp().join(TRACE_FOLDER);
    fs::create_dir(&folder)?;
    context.store.fetch(archive, &folder.join(slice::ARCHIVE_FILE))?;
    for path in [folder.join(slice::ARCHIVE_FILE), folder] {
        dirs.give_to_job(&path)?;
    }
    Ok(dirs)
}

/// Stores what a sandboxed process wrote, by way of a copy of our own. Returns its hash and size.
fn keep(context: &Context, file: File, copy: &Path) -> Result<(Digest, u64)> {
    let size = io::copy(&mut file.take(limits::BLOB_BYTES), &mut File::create_new(copy)?)?;
    Ok((context.store.keep(copy)?, size))
}
