//! `samebits check`

use anyhow::{Result, ensure};
use clap::Args;
use samebits_model::report::Report;
use samebits_worker::Depot;

use crate::local::Workshop;
use crate::recipe;
use crate::sandbox::SandboxOptions;
use crate::status::Status;
use crate::terminal::Output;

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
    options.output.report(&inquire(&options.recipe, &options.sandbox)?)
}

pub fn inquire(recipe: &recipe::Choice, sandbox: &SandboxOptions) -> Result<Report> {
    let loaded = recipe.load()?;
    let is_upload = loaded.recipe.source.as_ref().is_some_and(|source| source.upload.is_some());
    ensure!(!is_upload, "source.upload names a blob on a server; use `samebits submit`, or leave the source out");
    let workshop = Workshop::open(sandbox)?;
    let recipe = loaded.clone().with_uploads(workshop.scratch(), |archive| workshop.depot.keep(archive))?;
    loaded.explain_failure(workshop.inquire(recipe, None)?)
}
