//! Runs a recipe's `prepare` or `build` in a fresh copy of a snapshot.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use samebits_model::artifact::ArtifactGlobs;
use samebits_model::task::{Failure, Outcome, Script, Snapshot};

use super::{Context, Product, analyse, artifacts, trace};
use crate::sandbox::{Job, Stage};
use crate::snapshot;

pub fn prepare(context: &Context, script: &Script) -> Result<Snapshot> {
    let stage = run(context, script, "`prepare`", |_| false)?;
    snapshot::pack(&stage, context.depot, context.monitor)
}

pub fn build(context: &Context, script: &Script, patterns: &[String]) -> Result<Product> {
    let globs = ArtifactGlobs::new(patterns)?;
    let stage =
        run(context, script, "the build", |path| script.relative(path).is_some_and(|path| globs.is_match(path)))?;
    let found =
        artifacts::collect(&working_folder(&stage, script)?, &globs, script.plan.on(context.machine).file_mtime())?;
    if let Some(pattern) = found.unmatched(patterns).filter(|_| !context.monitor.is_interactive()) {
        context.monitor.note(&format!("nothing matches `{pattern}`; {}", found.describe_others()));
    }
    let lacking = found.store(context.depot)?;
    let outlines =
        analyse::outline(context, lacking.outlines.iter().filter_map(|digest| found.files.get_key_value(digest)))?;
    let trace = trace::keep(context, &stage, script.tracing)?;
    let missed_git = trace.is_some() && trace::missed_git(&stage);
    Ok(Product { outcome: Outcome::Built { artifacts: found.artifacts }, outlines, trace, missed_git })
}

fn run(context: &Context, script: &Script, what: &str, is_stale: impl Fn(&Path) -> bool) -> Result<Stage> {
    let (stage, plan) = (context.stage()?, script.plan.on(context.machine));
    snapshot::lay_out(script.snapshot, &stage, context.depot, &plan, is_stale)?;
    working_folder(&stage, script)?;
    let job = Job {
        env: script.env.clone().into_iter().chain(context.monitor.secrets().variables().clone()).collect(),
        subdir: script.subdir.clone(),
        plan,
        network: script.network,
        tracing: script.tracing,
        image: context.image.clone(),
        is_interactive: context.monitor.is_interactive(),
        ..Job::shell(&script.command, script.timeout.0)
    };
    context.sandbox.run(&stage, &job, context.monitor)?.ensure_success(what)?;
    Ok(stage)
}

/// We work in this folder from outside the sandbox, so no link may lead to it.
fn working_folder(stage: &Stage, script: &Script) -> Result<PathBuf> {
    let subdir = script.subdir.as_deref().unwrap_or_default();
    let folder = stage.source().join(subdir);
    let is_plain = folder.is_dir() && folder.canonicalize().is_ok_and(|real| real == folder);
    ensure!(
        is_plain,
        Failure::new(format!(
            "`subdir` names `{subdir}`, which is not a folder of the source (links are not followed)"
        ))
    );
    Ok(folder)
}
