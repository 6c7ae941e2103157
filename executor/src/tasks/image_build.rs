//! What a Dockerfile's build needs beyond any other.

use samebits_dockerfile::{export_command, import_command};
use samebits_model::artifact::Artifact;
use samebits_model::image::Image;
use samebits_model::image_build::ImageBuild;
use samebits_model::step::Origins;
use samebits_model::task::TracedPair;
use samebits_model::task_error::{Result, TaskError};
use samebits_sandbox::{ImageJob, JobDirs};

use super::Context;
use super::analyse::TIMEOUT;
use crate::subprocess::Request;

/// The bases were sound when they were resolved, so to lack one now is our trouble, and no failure of the build.
pub fn job(context: &Context, bases: &[Image]) -> anyhow::Result<ImageJob> {
    let save = |image| context.toolchains.images.save(image, context.sandbox, context.task_io);
    Ok(ImageJob {
        bases: bases.iter().map(save).collect::<Result<_>>().map_err(TaskError::into_anyhow)?,
        import: import_command(bases.len()),
        export: export_command(),
    })
}

pub fn name_parts(context: &Context, dirs: &JobDirs, subdir: Option<String>) -> Result<()> {
    context.ask_subprocess(dirs, &Request::NameImageParts { subdir }, TIMEOUT)
}

pub fn retrace(
    context: &Context,
    pair: &TracedPair,
    build: &ImageBuild,
    parts: &[Vec<Artifact>; 2],
) -> Result<Origins> {
    let dirs = context.dirs_with(pair.source)?;
    let blobs: Vec<_> = parts.iter().flatten().map(|part| part.sha256).chain(pair.traces).collect();
    context.fetch_into(&dirs, &dirs.home(), &blobs)?;
    let request = Request::RetraceImage { pair: pair.clone(), build: build.clone(), parts: parts.clone() };
    context.ask_subprocess(&dirs, &request, TIMEOUT)
}
