//! Runs a recipe's command in a fresh copy of a snapshot.

use std::path::PathBuf;

use samebits_model::factor::Factor;
use samebits_model::task::{Script, Tracing};
use samebits_model::task_error::{Result, TaskError};
use samebits_sandbox::{Job, JobDirs};

use super::{Context, image_build};
use crate::snapshot;

pub fn lay_out(context: &Context, script: &Script) -> Result<JobDirs> {
    let dirs = context.dirs()?;
    snapshot::lay_out(script.snapshot, &dirs, context.store, &script.plan.on(context.machine), &mut |_, _| ())?;
    Ok(dirs)
}

pub fn run(context: &Context, dirs: &JobDirs, script: &Script, tracing: Tracing) -> Result<()> {
    working_folder(dirs, script)?;
    let image_build = script.base_images.as_ref().map(|bases| image_build::job(context, bases)).transpose()?;
    context
        .sandbox
        .run(dirs, &Job { tracing, image_build, ..job(context, script) }, context.task_io)?
        .ensure_success("the build")?;
    match script.base_images {
        Some(_) if !context.task_io.is_interactive() => image_build::name_parts(context, dirs, script.subdir.clone()),
        _ => Ok(()),
    }
}

pub fn job(context: &Context, script: &Script) -> Job {
    // Even where no locale loads, a build can copy the variable.
    let is_unloadable = script.plan.varies(Factor::Locale) && !context.machine.controls(Factor::Locale);
    let language = is_unloadable.then(|| ("LANG".into(), script.plan.locale().language.into()));
    // With two jobs at a time, one of them is held back.
    let timeout = script.timeout.0 * if script.plan.varies(Factor::Scheduling) { 2 } else { 1 };
    Job {
        env: language
            .into_iter()
            .chain(script.env.clone())
            .chain(context.task_io.secrets().variables().clone())
            .collect(),
        subdir: script.subdir.clone(),
        plan: script.plan.on(context.machine),
        network: script.network,
        image: context.image.clone(),
        is_interactive: context.task_io.is_interactive(),
        ..Job::shell(&script.command, timeout)
    }
}

/// We work in this folder from outside the sandbox, so no link may lead to it.
pub fn working_folder(dirs: &JobDirs, script: &Script) -> Result<PathBuf> {
    let subdir = script.subdir.as_deref().unwrap_or_default();
    let folder = dirs.source().join(subdir);
    let is_plain = folder.is_dir() && folder.canonicalize().is_ok_and(|real| real == folder);
    if !is_plain {
        let message =
            format!("`subdir` names `{subdir}`, which is not a folder of the source (links are not followed)");
        return Err(TaskError::failed(message));
    }
    Ok(folder)
}
