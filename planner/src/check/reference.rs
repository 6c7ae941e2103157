//! Holds our runs against files that were built elsewhere.

use std::collections::HashMap;
use std::path::Path;

use samebits_model::artifact::{Artifact, result_digest};
use samebits_model::difference::Difference;
use samebits_model::recipe::{Against, Origin};
use samebits_model::report::Rebuild;
use samebits_model::task::{Needs, Outcome, Work};
use samebits_model::text::{counted, list};

use crate::check::initial_runs::ToolchainRuns;
use crate::check_state::CompletedTask;
use crate::task_cache::{Pending, TaskCache};

const NAMES_SHOWN: usize = 3;

/// The given files that one run did not make, under the names of its own artifacts.
#[derive(Default)]
struct Mismatch {
    ours: Vec<Artifact>,
    theirs: Vec<Artifact>,
}

pub fn compare(tasks: &TaskCache, against: &Against, toolchain_runs: &[ToolchainRuns]) -> Result<Rebuild, Pending> {
    let unusable = |why: &str| Rebuild {
        matches: false,
        summary: format!("The given files cannot be matched: {why}."),
        run: None,
        differences: Vec::new(),
    };
    let Some(origin) = against.origin() else { return Ok(unusable("the recipe does not say where they are")) };
    let needs = Needs { network: matches!(origin, Origin::Url { .. }), ..Needs::default() };
    let received = tasks.request("receive".into(), || {
        (needs, Work::Receive { origin, timeout: tasks.recipe.timeout, name: against.file_name() })
    })?;
    let given = match (received.artifacts(), received.failure()) {
        (Some(given @ [_, ..]), _) => given,
        (_, failure) => return Ok(unusable(&failure.map_or("there are none".into(), |failure| failure.message))),
    };

    let runs = toolchain_runs.iter().flat_map(ToolchainRuns::initial);
    let nearest = runs.map(|run| (run, mismatch(run, given))).min_by_key(|(_, mismatch)| mismatch.theirs.len());
    let Some((run, Mismatch { ours, theirs })) = nearest else { return Ok(unusable("nothing was built")) };
    if theirs.is_empty() {
        let summary = format!("The rebuild matches the {} given.", counted(given.len(), "file"));
        return Ok(Rebuild { matches: true, summary, run: Some(run.id), differences: Vec::new() });
    }
    let more = (theirs.len() > NAMES_SHOWN).then(|| format!("{} more", theirs.len() - NAMES_SHOWN));
    let summary = format!(
        "The rebuild does not match {}.",
        list(theirs.iter().take(NAMES_SHOWN).map(|file| file.path.clone()).chain(more))
    );
    let key = format!("compare-given/{}", result_digest(&ours));
    let differences = match &tasks
        .request(key, || (Needs::default(), Work::Compare { a: ours, b: theirs, clues: Vec::new() }))?
        .result
        .outcome
    {
        Outcome::Compared(comparison) => comparison.differences.iter().map(set_apart).collect(),
        _ => Vec::new(),
    };
    Ok(Rebuild { matches: false, summary, run: Some(run.id), differences })
}

/// Keeps its id from clashing with those of the check's own differences.
fn set_apart(difference: &Difference) -> Difference {
    let renamed = |id: &String| format!("given-{id}");
    Difference { id: renamed(&difference.id), follows: difference.follows.as_ref().map(renamed), ..difference.clone() }
}

/// A given file stands for the artifact of its path, or else the only one whose path ends with it.
/// Executable bits are ignored, because downloads and CI systems lose them.
fn mismatch(run: &CompletedTask, given: &[Artifact]) -> Mismatch {
    let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
    for artifact in run.artifacts().unwrap_or_default() {
        by_name.entry(Path::new(&artifact.path).file_name()).or_default().push(artifact);
    }
    let mut mismatch = Mismatch::default();
    for theirs in given {
        let namesakes = by_name.get(&Path::new(&theirs.path).file_name()).into_iter().flatten();
        let candidates: Vec<_> = namesakes.filter(|ours| Path::new(&ours.path).ends_with(&theirs.path)).collect();
        match candidates.iter().find(|ours| ours.path == theirs.path || candidates.len() == 1) {
            Some(ours) if (ours.sha256, &ours.link) == (theirs.sha256, &theirs.link) => {}
            Some(ours) => {
                mismatch.theirs.push(Artifact {
                    path: ours.path.clone(),
                    executable: ours.executable,
                    ..theirs.clone()
                });
                mismatch.ours.push((**ours).clone());
            }
            None => mismatch.theirs.push(theirs.clone()),
        }
    }
    mismatch
}
