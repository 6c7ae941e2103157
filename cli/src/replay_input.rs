//! Gets the work of a run that a report lists, so that this machine can do it again.

use std::fs::File;
use std::ops::ControlFlow;

use anyhow::{Result, bail, ensure};
use samebits_executor::BlobStore;
use samebits_model::report::{Report, Run};
use samebits_model::task::{Purpose, Tracing, Work};
use samebits_worker::client::{Call, Client, TRANSFER_TIMEOUT};

use crate::local::LocalRunner;
use crate::recipe::RecipeArgs;

pub fn from_server(runner: &LocalRunner, client: &Client, report: &Report, run: &Run) -> Result<Work> {
    let task = format!("checks/{}/tasks/{}", report.id, run.id);
    let (work, file): (Work, _) = (client.get(&format!("{task}/work")).call_for()?, runner.scratch().join("download"));
    client.get(&format!("{task}/snapshot")).timeout(TRANSFER_TIMEOUT).call()?.copy_to(&mut File::create_new(&file)?)?;
    ensure!(work.inputs() == [runner.store.keep(&file)?], "the snapshot does not match its hash");
    Ok(with_plan_of(run, work))
}

/// A local check keeps no snapshot, so the source is fetched and prepared again.
pub fn from_recipe(runner: &LocalRunner, choice: &RecipeArgs, report: &Report, run: &Run) -> Result<Work> {
    let is_of_the_source = run.purpose != Purpose::Fix && report.experiment.is_none() && report.bisection.is_none();
    ensure!(is_of_the_source, "that run is of a changed source, which only a server keeps");
    let mut recipe = choice.load()?.with_uploads(runner.scratch(), |file| runner.store.keep(file))?;
    let (project, name) = (&report.project, &recipe.name);
    ensure!(name == project, "the report is of {project}, but the recipe here is {name}; name another with --recipe");
    recipe.toolchains.retain(|toolchain| toolchain.name == run.toolchain);
    let toolchain = &run.toolchain;
    ensure!(recipe.effective_toolchains()[0].name == *toolchain, "the recipe has no toolchain called {toolchain}");
    for toolchain in &mut recipe.toolchains {
        toolchain.image = run.image.as_ref().map(ToString::to_string);
    }
    match runner.drive(recipe.at_commit(report.commit.clone()), None, |work| matches!(work, Work::Build { .. }))? {
        ControlFlow::Break(work) => Ok(with_plan_of(run, work)),
        ControlFlow::Continue(report) => bail!("{}", report.summary),
    }
}

fn with_plan_of(run: &Run, mut work: Work) -> Work {
    if let Work::Build { script, .. } = &mut work {
        (script.plan, script.tracing) = (run.plan.clone(), if run.traced { Tracing::Hashes } else { Tracing::Off });
    }
    work
}
