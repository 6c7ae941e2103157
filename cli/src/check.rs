//! `samebits check`

use anyhow::{Result, ensure};
use clap::Args;
use samebits_executor::BlobStore;
use samebits_model::report::Report;

use crate::local::LocalRunner;
use crate::recipe;
use crate::sandbox::SandboxOptions;
use crate::status::Status;
use crate::terminal::Output;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    recipe: recipe::RecipeArgs,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    sandbox: SandboxOptions,
}

pub fn run(options: &Options) -> Result<Status> {
    options.output.report(&run_check(&options.recipe, &options.sandbox)?)
}

pub fn run_check(recipe: &recipe::RecipeArgs, sandbox: &SandboxOptions) -> Result<Report> {
    let loaded = recipe.load()?;
    let is_upload = loaded.recipe.source.as_ref().is_some_and(|source| source.upload.is_some());
    ensure!(!is_upload, "source.upload names a blob on a server; use `samebits submit`, or leave the source out");
    let runner = LocalRunner::open(sandbox)?;
    let recipe = loaded.clone().with_uploads(runner.scratch(), |archive| runner.store.keep(archive))?;
    loaded.explain_failure(runner.run_check(recipe, None)?)
}
