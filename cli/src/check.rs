//! `samebits check`

use anyhow::{Result, ensure};
use clap::Args;
use samebits_executor::BlobStore;
use samebits_model::report::Report;

use crate::last_check::LastCheck;
use crate::local::LocalRunner;
use crate::recipe;
use crate::sandbox::SandboxOptions;
use crate::status::Status;
use crate::terminal::{Output, progress};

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
    options.output.report(&run_check(&options.recipe, &options.sandbox, Reuse::Never)?)
}

#[derive(PartialEq)]
pub enum Reuse {
    Never,
    IfUnchanged,
}

pub fn run_check(recipe: &recipe::RecipeArgs, sandbox: &SandboxOptions, reuse: Reuse) -> Result<Report> {
    let loaded = recipe.load()?;
    let is_upload = loaded.recipe.source.as_ref().is_some_and(|source| source.upload.is_some());
    ensure!(!is_upload, "source.upload names a blob on a server; use `samebits submit`, or leave the source out");
    let runner = LocalRunner::open(sandbox)?;
    let recipe = loaded.clone().with_uploads(runner.scratch(), |archive| runner.store.keep(archive))?;
    let last_check = LastCheck::of(&recipe, runner.executor.machine());
    if reuse == Reuse::IfUnchanged
        && let Some(report) = last_check.as_ref().and_then(LastCheck::load)
    {
        progress("nothing has changed since the last check, so its report is used; `samebits check` makes a new one");
        return Ok(report);
    }
    let report = loaded.explain_failure(runner.run_check(recipe, None)?)?;
    if let Some(Err(error)) = last_check.map(|last_check| last_check.save(&report)) {
        progress(format_args!("cannot keep this check for `samebits fix`: {error:#}"));
    }
    Ok(report)
}
