//! Applies a patch to a snapshot, with the very command that a user would.

use std::fs;
use std::time::Duration;

use samebits_model::digest::Digest;
use samebits_model::task::Snapshot;
use samebits_model::task_error::{Result, TaskError};
use samebits_sandbox::Job;

use super::Context;
use crate::snapshot;

const TIMEOUT: Duration = Duration::from_secs(300);

pub fn apply(context: &Context, source: Digest, patch: &str) -> Result<Snapshot> {
    let dirs = context.dirs_with(source)?;
    let file = dirs.tmpdir().join("patch");
    fs::write(&file, patch)?;
    dirs.give_to_job(&file)?;
    let job = Job::shell(include_str!("patch.sh"), TIMEOUT);
    if context.sandbox.run(&dirs, &job, context.task_io)?.ensure_success("git").is_err() {
        let said = context.task_io.log_tail().trim().replace("error: ", "").replace('\n', "; ");
        return Err(TaskError::failed(format!("the patch does not apply ({said})")));
    }
    snapshot::pack(&dirs, context.store, context.task_io)
}
