//! Holds our runs against files that were built elsewhere.

mod explanation;
mod summary;
mod waivers;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use samebits_model::against::{AgainstReport, ContentsComparison, MatchResult, Mismatch, MismatchKind};
use samebits_model::artifact::{Artifact, result_digest};
use samebits_model::difference::Difference;
use samebits_model::recipe::{Against, Origin};
use samebits_model::section::{Place, PlaceKind};
use samebits_model::task::{ArchiveMembers, Failure, Needs, Outcome, Work};

use crate::build_spec::BuildStop;
use crate::check_state::CompletedTask;
use crate::task_cache::{Pending, TaskCache, request_all};

/// Of the distinct results that the runs gave.
const MOST_OPENED: usize = 8;

/// How one run compares with the given files.
pub struct RunComparison<'e> {
    result: MatchResult,
    contents: ContentsComparison,
    run: &'e CompletedTask,
    unequal: Unequal,
}

/// Less is nearer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Distance {
    pub result: MatchResult,
    mismatches: usize,
    set_aside: usize,
}

/// The given files that one run did not make, under the names of its own artifacts.
#[derive(Default)]
struct Unequal {
    ours: Vec<Artifact>,
    theirs: Vec<Artifact>,
}

pub fn report<'e>(
    tasks: &TaskCache<'e>,
    against: &Against,
    runs: &[&'e CompletedTask],
) -> Result<AgainstReport, Pending> {
    let RunComparison { result, contents, run, unequal } = match nearest(tasks, against, runs) {
        Ok(nearest) => nearest,
        Err(BuildStop::Pending) => return Err(Pending),
        Err(BuildStop::Failed(why)) => {
            return Ok(AgainstReport::undecided(format!("The given files cannot be matched: {why}.")));
        }
    };
    let mut report = AgainstReport {
        result: Some(result),
        matches: result == MatchResult::Identical,
        accepted: result <= against.accept.unwrap_or(MatchResult::Identical),
        run: Some(run.id),
        contents,
        differences: differences(tasks, &unequal)?,
        ..AgainstReport::default()
    };
    explanation::arrange(&mut report);
    let today = tasks.state.created_at.date_naive();
    waivers::apply(tasks.recipe.allow.iter().filter(|waiver| waiver.holds_on(today)), against, &mut report);
    let named = if report.matches { given(tasks, against).unwrap_or_default() } else { &unequal.theirs };
    report.summary = summary::of(&report, result, named, against);
    Ok(report)
}

/// Of these runs, the one with the best result. The first wins a tie.
pub fn nearest<'e>(
    tasks: &TaskCache<'e>,
    against: &Against,
    runs: &[&'e CompletedTask],
) -> Result<RunComparison<'e>, BuildStop> {
    let (given, mut seen) = (given(tasks, against)?, HashSet::new());
    let distinct = runs.iter().filter(|run| tasks.result(run).is_some_and(|result| seen.insert(result)));
    let mut runs: Vec<_> = distinct.map(|run| (*run, unequal(run, given))).collect();
    runs.sort_by_key(|(_, unequal)| unequal.theirs.len());
    runs.truncate(if runs.first().is_some_and(|(_, unequal)| unequal.theirs.is_empty()) { 1 } else { MOST_OPENED });
    let compared = request_all(runs.into_iter().map(|(run, unequal)| compare(tasks, run, unequal)))?;
    compared
        .into_iter()
        .min_by_key(RunComparison::distance)
        .ok_or_else(|| BuildStop::Failed(Failure::new("nothing was built")))
}

/// What `prepare` gets of the given file.
pub fn inputs(tasks: &TaskCache) -> Result<Option<ArchiveMembers>, BuildStop> {
    let Some(against) = tasks.recipe.against.as_ref().filter(|against| !against.inputs.is_empty()) else {
        return Ok(None);
    };
    Ok(Some(ArchiveMembers { archive: given(tasks, against)?[0].sha256, paths: against.inputs.clone() }))
}

/// There is at least one.
fn given<'e>(tasks: &TaskCache<'e>, against: &Against) -> Result<&'e [Artifact], BuildStop> {
    let origin =
        against.origin().ok_or_else(|| BuildStop::Failed(Failure::new("the recipe does not say where they are")))?;
    let needs = Needs { network: matches!(origin, Origin::Url { .. }), ..Needs::default() };
    let received = tasks.request("receive".into(), || {
        (needs, Work::Receive { origin, timeout: tasks.recipe.timeout, name: against.file_name() })
    })?;
    match received.artifacts() {
        Some(given @ [_, ..]) => Ok(given),
        _ => Err(BuildStop::Failed(received.failure().unwrap_or_else(|| Failure::new("there are none")))),
    }
}

fn compare<'e>(tasks: &TaskCache<'e>, run: &'e CompletedTask, unequal: Unequal) -> Result<RunComparison<'e>, Pending> {
    if unequal.theirs.is_empty() {
        return Ok(RunComparison {
            result: MatchResult::Identical,
            contents: ContentsComparison::default(),
            run,
            unequal,
        });
    }
    let done = tasks.request(format!("compare-contents/{}", unequal.key()), || {
        (Needs::default(), Work::CompareContents { rebuilt: unequal.ours.clone(), given: unequal.theirs.clone() })
    })?;
    let contents = match &done.result.outcome {
        Outcome::ComparedContents(contents) => contents.clone(),
        _ => {
            let why = done.failure().map(|failure| format!(", because {failure}")).unwrap_or_default();
            let unopened = |file: &Artifact| Mismatch {
                kind: MismatchKind::Structure,
                location: vec![Place::new(PlaceKind::Artifact, &file.path)],
                summary: format!("has another hash than ours, and was not opened{why}"),
                waived: None,
            };
            ContentsComparison { mismatches: unequal.theirs.iter().map(unopened).collect(), ..Default::default() }
        }
    };
    Ok(RunComparison { result: contents.result(), contents, run, unequal })
}

fn differences(tasks: &TaskCache, unequal: &Unequal) -> Result<Vec<Difference>, Pending> {
    if unequal.theirs.is_empty() {
        return Ok(Vec::new());
    }
    let done = tasks.request(format!("compare-given/{}", unequal.key()), || {
        (Needs::default(), Work::Compare { a: unequal.ours.clone(), b: unequal.theirs.clone(), clues: Vec::new() })
    })?;
    let Outcome::Compared(comparison) = &done.result.outcome else { return Ok(Vec::new()) };
    Ok(comparison.differences.iter().map(set_apart).collect())
}

/// Keeps its id from clashing with those of the check's own differences.
fn set_apart(difference: &Difference) -> Difference {
    let renamed = |id: &String| format!("given-{id}");
    Difference { id: renamed(&difference.id), follows: difference.follows.as_ref().map(renamed), ..difference.clone() }
}

/// A given file stands for the artifact of its path, or else the only one whose path ends with it.
/// Executable bits are ignored, because downloads and CI systems lose them.
fn unequal(run: &CompletedTask, given: &[Artifact]) -> Unequal {
    let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
    for artifact in run.artifacts().unwrap_or_default() {
        by_name.entry(Path::new(&artifact.path).file_name()).or_default().push(artifact);
    }
    let mut unequal = Unequal::default();
    for theirs in given {
        let namesakes = by_name.get(&Path::new(&theirs.path).file_name()).into_iter().flatten();
        let candidates: Vec<_> = namesakes.filter(|ours| Path::new(&ours.path).ends_with(&theirs.path)).collect();
        match candidates.iter().find(|ours| ours.path == theirs.path || candidates.len() == 1) {
            Some(ours) if (ours.sha256, &ours.link) == (theirs.sha256, &theirs.link) => {}
            Some(ours) => {
                unequal.theirs.push(Artifact {
                    path: ours.path.clone(),
                    executable: ours.executable,
                    ..theirs.clone()
                });
                unequal.ours.push((**ours).clone());
            }
            None => unequal.theirs.push(theirs.clone()),
        }
    }
    unequal
}

impl RunComparison<'_> {
    pub fn distance(&self) -> Distance {
        Distance {
            result: self.result,
            mismatches: self.contents.mismatch_count(),
            set_aside: self.contents.set_aside.len(),
        }
    }
}

impl Unequal {
    fn key(&self) -> String {
        format!("{}/{}", result_digest(&self.ours), result_digest(&self.theirs))
    }
}
