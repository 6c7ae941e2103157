//! What weakens a verdict without changing it.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use samebits_dockerfile::builder_note;
use samebits_model::artifact::{Artifact, ArtifactGlobs};
use samebits_model::plan::Supervision;
use samebits_model::task::Purpose;
use samebits_model::text::{counted, list};

use crate::check::initial_runs::{InitialRuns, ToolchainRuns};
use crate::check_state::CompletedTask;
use crate::task_cache::TaskCache;

const MISSED_GIT: &str = "The build asked git about its repository, and this source has no .git. What it would do in a \
    checkout was not tested.";
const NAMED_FILES: usize = 5;

pub fn of(tasks: &TaskCache, initial_runs: &InitialRuns) -> BTreeSet<String> {
    let mut warnings = BTreeSet::new();
    if tasks.recipe.network {
        warnings.insert("The build could reach the network, so what it fetched may change between checks.".into());
    }
    for waiver in tasks.recipe.allow.iter().filter(|waiver| !waiver.holds_on(tasks.state.created_at.date_naive())) {
        warnings.insert(format!("A waiver has expired: {}", waiver.reason));
    }
    for toolchain_runs in &initial_runs.toolchains {
        if toolchain_runs
            .baseline
            .artifacts()
            .is_some_and(|all| !all.is_empty() && all.iter().all(|artifact| artifact.size == 0))
        {
            warnings.insert(
                "Every artifact is empty. A command that fails inside a pipeline does not fail the build.".into(),
            );
        }
        if toolchain_runs.baseline.plan().is_some_and(|plan| plan.supervision == Supervision::RunningClock) {
            warnings.insert(
                "The build hung or failed on a frozen clock, so the held clock ran too, from the same start in every run.".into(),
            );
        }
        if toolchain_runs.baseline.result.missed_git {
            warnings.insert(MISSED_GIT.into());
        }
        let failed = |run: &CompletedTask| run.purpose() == Some(Purpose::Baseline) && run.failure().is_some();
        if toolchain_runs.spec.held.supervision == Supervision::Full
            && tasks.runs_of(&toolchain_runs.spec.toolchain.name).any(failed)
        {
            warnings.insert("The baseline failed once, and built when it was repeated.".into());
        }
        if toolchain_runs.diagnosis.was_cut_short {
            warnings.insert("The diagnosis ended at its [budget], so it may have missed a factor.".into());
        }
        if let Some(why) = &toolchain_runs.diagnosis.why_full_builds {
            warnings.insert(format!("The diagnosis used full builds, because {why}."));
        }
        if let Some(host) = &toolchain_runs.diagnosis.failing_host {
            warnings
                .insert(format!("No factor was isolated: the baseline's host left, and the build fails on {host}."));
        }
        if let Some(trouble) = &toolchain_runs.stressed.trouble {
            warnings.insert(format!("The search for rare faults was cut short: {trouble}."));
        }
        let is_confirmed =
            toolchain_runs.varied.iter().any(|run| tasks.result(run) != tasks.result(toolchain_runs.baseline));
        if let Some(step) = toolchain_runs.stressed.steps.iter().find(|step| step.differed && !is_confirmed) {
            warnings.insert(format!(
                "Run alone, {} once gave another {}. A full build under the same plan gave the usual artifacts.",
                step.program, step.wrote
            ));
        }
        if let Some(dockerfile) = &toolchain_runs.spec.dockerfile {
            warnings.insert(builder_note(toolchain_runs.baseline.machine.tools.get("buildah").map(String::as_str)));
            warnings.extend(dockerfile.unpinned_note());
        }
        warnings.extend(compiled_inputs(toolchain_runs));
        warnings.extend(removed_leftovers(toolchain_runs));
        if let Some(link) = link_to_nothing(toolchain_runs.baseline.artifacts().unwrap_or_default()) {
            warnings.insert(format!(
                "{} is a link to something that is not an artifact, so only its text was compared.",
                link.path
            ));
        }
    }
    warnings
}

fn compiled_inputs(toolchain_runs: &ToolchainRuns) -> Option<String> {
    let snapshot = toolchain_runs.spec.snapshot;
    let is_removed = |path: &&str| {
        toolchain_runs
            .baseline
            .result
            .generated
            .iter()
            .flatten()
            .any(|generated| Path::new(path).starts_with(generated))
    };
    let (removed, kept): (Vec<_>, Vec<_>) = snapshot.compiled_examples.iter().map(String::as_str).partition(is_removed);
    let count = (snapshot.compiled_count as usize).checked_sub(removed.len()).filter(|count| *count > 0)?;
    let such_as = kept.first().map(|_| format!(", such as {}", list(kept.iter().take(3)))).unwrap_or_default();
    Some(format!(
        "Every run starts with {}{such_as}. What the build uses without rebuilding it goes untested.",
        counted(count, "compiled file")
    ))
}

/// That artifacts are built afresh goes without saying.
fn removed_leftovers(toolchain_runs: &ToolchainRuns) -> Option<String> {
    let (globs, script) =
        (ArtifactGlobs::new(&toolchain_runs.spec.recipe.artifacts).ok()?, toolchain_runs.baseline.script()?);
    let is_artifact = |path: &&String| script.relative(Path::new(path)).is_some_and(|path| globs.is_match(path));
    let removed: Vec<_> =
        toolchain_runs.baseline.result.generated.iter().flatten().filter(|path| !is_artifact(path)).collect();
    (!removed.is_empty()).then(|| {
        format!(
            "The runs started without {} that the build makes again, such as {}. Name any that is source in `include`.",
            counted(removed.len(), "file"),
            list(removed.iter().take(NAMED_FILES))
        )
    })
}

fn link_to_nothing(artifacts: &[Artifact]) -> Option<&Artifact> {
    let known: BTreeSet<_> = artifacts.iter().flat_map(|artifact| Path::new(&artifact.path).ancestors()).collect();
    artifacts.iter().find(|artifact| {
        artifact.link.as_ref().is_some_and(|target| {
            let mut resolved = PathBuf::new();
            for part in Path::new(&artifact.path).with_file_name(target).components() {
                if part != Component::ParentDir || !resolved.pop() {
                    resolved.push(part);
                }
            }
            !known.contains(resolved.as_path())
        })
    })
}
