//! Looks for a fix: writes a patch for all the known origins, rebuilds with it, and learns from what still differs.
//!
//! One fault hides another downstream of it, since a process that reads a differing file counts as a mere carrier. So
//! the runs of a fix are traced too, and their origins go into the next candidate.

mod drafts;
mod proof;

use std::collections::{BTreeMap, BTreeSet};

use samebits_fix_rules::{CandidatePatch, Change, Project};
use samebits_model::difference::{Cause, Difference};
use samebits_model::factor::Factor;
use samebits_model::fix::{Fix, FixKind};
use samebits_model::line::SourceLine;
use samebits_model::race::Race;
use samebits_model::recipe::SOURCE_DATE_EPOCH;
use samebits_model::section::breadcrumb;
use samebits_model::step::{Invocation, Step};
use samebits_model::task::Snapshot;
use samebits_model::text::list;

use self::proof::{Proof, ProofResult};
use crate::check::initial_runs::InitialRuns;
use crate::check::locate::{self, LocatedSteps};
use crate::diff_key::{DiffKey, DiffKeys, suspects};
use crate::slice;
use crate::task_cache::{Compared, Pending, TaskCache};

const ATTEMPTS: usize = 5;
const NAMED: usize = 3;

#[derive(Default)]
pub struct FixSearch {
    pub fix: Option<Fix>,
    /// Why the last candidate was no good, if there is no fix.
    pub rejection: Option<String>,
    pub is_first_verified: bool,
    /// The lines that a verified fix corrects, each with a factor that this cures.
    pub proved_lines: Vec<SourceLine>,
    /// Each change after which its step still differed, with that step.
    pub in_vain: Vec<(Invocation, String)>,
}

/// One factor at one origin, and the changes for it that are not yet ruled out.
struct FixTarget {
    origin: Invocation,
    factor: Factor,
    changes: Vec<Change>,
}

pub fn search_fix<'e>(
    tasks: &TaskCache<'e>,
    initial_runs: &InitialRuns<'e>,
    source: &'e Snapshot,
    located: &LocatedSteps,
    races: &[Race],
) -> Result<FixSearch, Pending> {
    let (recipe, mut scripts) = (tasks.recipe, located.scripts.clone());
    let mut targets = Vec::new();
    for (step, causes) in &located.steps {
        let project = Project { recipe, scripts: &scripts, races };
        targets.extend(step.factors.iter().filter_map(|factor| FixTarget::new(&project, step, *factor, causes)));
    }

    // Of two prefix maps the later wins, and the source may lie in HOME.
    targets.sort_by_key(|target| target.factor != Factor::Home);
    let rejection = drop_useless_variables(tasks, initial_runs, located, &mut targets)?;

    let steps: Vec<_> = located.steps.iter().map(|(step, _)| slice::name_of(step)).collect();
    let (mut search, mut most_fixed, mut tried) = (FixSearch { rejection, ..FixSearch::default() }, 0, Vec::new());
    while !targets.is_empty() && tried.len() < ATTEMPTS {
        let chosen: Vec<_> = targets.iter().map(|target| &target.changes[0]).collect();
        let candidate = samebits_fix_rules::candidate_patch(&Project { recipe, scripts: &scripts, races }, &chosen);
        if tried.contains(&candidate) {
            break;
        }
        let Proof { result, runs } = proof::prove(tasks, initial_runs, source, &candidate, &steps)?;
        let changes_behaviour = chosen.iter().any(|change| change.changes_behaviour);
        let fix = |verified, evidence| {
            Some(Fix { verified, changes_behaviour, runs: runs.clone(), ..describe(&candidate, evidence) })
        };
        let rejection = |why: &str| {
            Some(format!("A patch was tried and is not offered, because {why}. It was: {}", candidate.summary))
        };
        match result {
            ProofResult::Holds(evidence) => {
                return Ok(FixSearch {
                    fix: fix(true, evidence),
                    rejection: None,
                    in_vain: Vec::new(),
                    is_first_verified: tried.is_empty(),
                    proved_lines: targets.iter().flat_map(|target| target.proved_lines(&scripts, &candidate)).collect(),
                });
            }
            ProofResult::Unproven(why) => {
                let unproven = fix(false, format!("It is not proved, because {why}."));
                return Ok(FixSearch { fix: search.fix.or(unproven), ..FixSearch::default() });
            }
            ProofResult::Harms(why) => {
                search.rejection = rejection(&why);
                // Which change did the harm is unknown, so each may come round again.
                targets.iter_mut().for_each(|target| target.changes.rotate_left(1));
            }
            ProofResult::Differs(compared) => {
                let fixed = (&steady_diffs(initial_runs) - &DiffKey::all_in(compared.comparison)).len();
                if fixed > most_fixed {
                    (search.fix, most_fixed) =
                        (fix(false, format!("It is partial: {}.", what_is_left(&compared))), fixed);
                }
                search.rejection = rejection(&what_is_left(&compared));
                let mut left = LocatedSteps::default();
                left.add(&compared, locate::origins(tasks, &compared, source)?, |roots| suspected(initial_runs, roots));
                scripts.append(&mut left.scripts);
                let is_left = |target: &&FixTarget| {
                    left.steps
                        .iter()
                        .any(|(step, _)| step.invocation.is_like(&target.origin) && step.factors == [target.factor])
                };
                let in_vain = targets.iter().filter(is_left);
                search.in_vain.extend(in_vain.map(|target| (target.origin.clone(), target.changes[0].summary.clone())));
                reconsider(&mut targets, &Project { recipe, scripts: &scripts, races }, &left);
            }
        }
        tried.push(candidate);
    }
    Ok(FixSearch { rejection: search.rejection.filter(|_| search.fix.is_none()), ..search })
}

/// Step runs compare whole artifacts, so they can judge a draft only where its step is the factor's only one.
/// Returns what was dropped, in words.
fn drop_useless_variables<'e>(
    tasks: &TaskCache<'e>,
    initial_runs: &InitialRuns<'e>,
    located: &LocatedSteps,
    targets: &mut Vec<FixTarget>,
) -> Result<Option<String>, Pending> {
    let mut dropped = Vec::new();
    for target in targets.iter_mut() {
        if located.steps.iter().filter(|(step, _)| step.factors.contains(&target.factor)).count() > 1 {
            continue;
        }
        while let Some(variable) = target.changes.first().and_then(|change| change.variable.clone())
            && drafts::has_no_effect(tasks, initial_runs, target.factor, &variable)?
        {
            target.changes.retain(|change| change.variable.as_ref() != Some(&variable));
            dropped.push(format!("{} for {}", variable.0, target.origin.program));
        }
    }
    targets.retain(|target| !target.changes.is_empty());
    Ok((!dropped.is_empty()).then(|| format!("Setting {} was tried in step runs, and did not help.", list(dropped))))
}

/// An origin that is still there gets its next change, and a new one its first.
fn reconsider(targets: &mut Vec<FixTarget>, project: &Project, left: &LocatedSteps) {
    for (step, causes) in &left.steps {
        let is_about =
            |target: &FixTarget, factor: &Factor| target.factor == *factor && target.origin.is_like(&step.invocation);
        let unknown = step.factors.iter().filter(|factor| !targets.iter().any(|target| is_about(target, factor)));
        let new: Vec<_> = unknown.filter_map(|factor| FixTarget::new(project, step, *factor, causes)).collect();
        let is_left = |target: &&mut FixTarget| step.factors.iter().any(|factor| is_about(target, factor));
        let mut failed = targets.iter_mut().filter(is_left).filter(|target| target.changes.len() > 1).peekable();
        if failed.peek().is_some() {
            failed.for_each(|target| drop(target.changes.remove(0)));
        } else {
            targets.extend(new);
        }
    }
}

/// No experiment stands behind these, so they only choose changes, and are never reported.
fn suspected(initial_runs: &InitialRuns, roots: &[&Difference]) -> BTreeSet<Factor> {
    let blamed: BTreeSet<_> = initial_runs
        .toolchains
        .iter()
        .flat_map(|toolchain_runs| toolchain_runs.diagnosis.blamed.values())
        .flatten()
        .collect();
    let likeliest = |root: &&Difference| {
        let (known, others): (Vec<Factor>, _) = suspects(root).iter().partition(|factor| blamed.contains(factor));
        if known.is_empty() { others } else { known }
    };
    roots.iter().flat_map(likeliest).collect()
}

/// A difference that moves only now and then can seem fixed by luck.
fn steady_diffs(initial_runs: &InitialRuns) -> DiffKeys {
    let blamed = initial_runs.toolchains.iter().flat_map(|toolchain_runs| &toolchain_runs.diagnosis.blamed);
    blamed.filter(|(_, factors)| !factors.contains(&Factor::Aslr)).map(|(diff, _)| diff.clone()).collect()
}

fn what_is_left(compared: &Compared) -> String {
    let mut places: Vec<_> =
        compared.comparison.roots().map(|root| format!("{} ({})", breadcrumb(&root.location), root.cause)).collect();
    if places.len() > NAMED {
        let more = places.split_off(NAMED).len();
        places.push(format!("{more} more"));
    }
    format!("the build still differs in {}", list(places))
}

fn describe(candidate: &CandidatePatch, evidence: String) -> Fix {
    // Whoever builds a release sets that variable, with a recipe or without.
    let only_dates =
        candidate.change.build.is_none() && candidate.change.env.keys().all(|name| name == SOURCE_DATE_EPOCH);
    let is_in_source = only_dates && candidate.changes_source;
    Fix {
        summary: candidate.summary.clone(),
        kind: if is_in_source { FixKind::Source } else { FixKind::Recipe },
        patch: candidate.patch.clone(),
        recipe: Some(candidate.change.clone()).filter(|change| !change.is_empty() && !candidate.patch_has_change),
        verified: false,
        changes_behaviour: false,
        evidence,
        runs: Vec::new(),
    }
}

impl FixTarget {
    fn proved_lines(&self, scripts: &BTreeMap<String, String>, patch: &CandidatePatch) -> Vec<SourceLine> {
        let change = &self.changes[0];
        let proved = |(file, line): &(String, u32)| {
            let line = SourceLine::at(file, scripts.get(file)?, *line);
            Some(SourceLine { factors: vec![self.factor], proved: true, advice: "Apply the fix".into(), ..line })
        };
        // A change that overlaps another is left out of the patch.
        let is_applied =
            change.summary.to_lowercase().split("; ").all(|part| patch.summary.to_lowercase().contains(part));
        change.lines.iter().filter(|_| is_applied).filter_map(proved).collect()
    }

    fn new(project: &Project, step: &Step, factor: Factor, causes: &BTreeSet<Cause>) -> Option<Self> {
        let changes = samebits_fix_rules::changes(project, step, factor, causes);
        (!changes.is_empty()).then(|| Self { origin: step.invocation.clone(), factor, changes })
    }
}
