//! `samebits check`

use anyhow::{Result, ensure};
use clap::Args;
use samebits_worker::tree::Scratch;
use samebits_worker::{Depot, Executor, FolderDepot, NetworkPolicy};

use crate::status::Status;
use crate::terminal::Output;
use crate::work::SandboxOptions;
use crate::{local, recipe, stop_flag};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    recipe: recipe::Choice,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    sandbox: SandboxOptions,
}

pub fn run(options: &Options) -> Result<Status> {
    let loaded = options.recipe.load()?;
    let is_upload = loaded.recipe.source.as_ref().is_some_and(|source| source.upload.is_some());
    ensure!(!is_upload, "source.upload names a blob on a server; use `samebits submit`, or leave the source out");

    let stop = stop_flag()?;
    let scratch = Scratch::inside(&std::env::temp_dir())?;
    let depot = FolderDepot(scratch.path().into());
    let recipe = loaded.with_uploads(scratch.path(), |archive| depot.keep(archive))?;
    let executor = Executor::start(options.sandbox.settings(scratch.path(), NetworkPolicy::Host))?;
    options.output.report(&local::inquire(recipe, &executor, &depot, &stop)?)
}
