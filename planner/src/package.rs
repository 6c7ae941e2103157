//! A check of a published package. It works out the recipes that may rebuild it, builds each once until one gives the very
//! bytes, and goes on as a plain check of the nearest.

use std::path::Path;

use samebits_model::against::{AgainstReport, MatchResult, Mismatch};
use samebits_model::digest::Digest;
use samebits_model::package::{Facts, PackageReport, Purl, Release, SourceKind, Try};
use samebits_model::recipe::{Origin, Recipe};
use samebits_model::report::{Report, State, Verdict};
use samebits_model::task::{Failure, Needs, Outcome, Task, Work};
use samebits_model::text::{clip, counted};
use samebits_packages::{BuildFiles, Candidate, Candidates};

use crate::build_spec::{BuildStop, fetch};
use crate::check::initial_runs;
use crate::check::reference::{self, Distance};
use crate::task_cache::{Pending, TaskCache};
use crate::{CheckState, Next, check};

const LOG_LINE_BYTES: usize = 200;

/// What is known so far, and the tasks that are wanted to know more.
struct Progress<'e> {
    state: &'e CheckState,
    package: PackageReport,
    wanted: Vec<Task>,
}

pub fn advance(state: &CheckState, recipe: &Recipe, purl: &Purl) -> Next {
    let mut progress = Progress { state, package: blank_package(purl), wanted: Vec::new() };
    let mut report = match progress.candidates(recipe, purl).and_then(|candidates| progress.check(&candidates)) {
        Ok(report) => match report.failure.clone().filter(|_| report.verdict == Some(Verdict::Failed)) {
            Some(failure) => unverified_report(report, purl, failure),
            None => report,
        },
        Err(BuildStop::Pending) => Report {
            state: if state.done.is_empty() { State::Queued } else { State::Running },
            summary: "No result yet.".into(),
            ..state.blank_report()
        },
        Err(BuildStop::Failed(failure)) => unverified_report(state.blank_report(), purl, failure),
    };
    let others = progress.package.unverified_files;
    if others > 0 && report.against.as_ref().is_some_and(AgainstReport::passes) {
        report.summary = format!(
            "Partly verified: this release has {} that pip may prefer; ?file_name=NAME or a pinned hash narrows it to one. {}",
            counted(others, "other file"),
            report.summary
        );
    }
    Next { tasks: progress.wanted, report: Report { package: Some(progress.package), ..report } }
}

/// Ends the report of a package that could not be rebuilt.
pub fn unverified_report(report: Report, purl: &Purl, failure: Failure) -> Report {
    // A table of packages shows no log.
    let last_line = failure.log_tail.lines().map(str::trim).rfind(|line| !line.is_empty());
    let ending = last_line.map(|line| format!(" Its log ends: {}", clip(line, LOG_LINE_BYTES)));
    let summary = format!("Not verified: {failure}.{}", ending.unwrap_or_default());
    Report {
        state: State::Finished,
        verdict: Some(Verdict::Failed),
        failure: Some(failure),
        against: Some(AgainstReport::undecided(summary.clone())),
        package: Some(blank_package(purl)),
        summary,
        ..report
    }
}

fn blank_package(purl: &Purl) -> PackageReport {
    PackageReport { purl: purl.clone(), rebuilt_from: None, recipe: None, tries: Vec::new(), unverified_files: 0 }
}

impl Progress<'_> {
    /// Runs one stage on the tasks of one try, and notes what it waits for.
    fn stage<T>(&mut self, recipe: &Recipe, try_number: usize, run: impl FnOnce(&TaskCache) -> T) -> T {
        let tasks = TaskCache::of_try(self.state, recipe, try_number);
        let outcome = run(&tasks);
        self.wanted = tasks.wanted();
        outcome
    }

    /// Even a whole recipe is looked up, or it could be another version's.
    fn candidates(&mut self, given: &Recipe, purl: &Purl) -> Result<Candidates, BuildStop> {
        let release = self.stage(given, 0, |tasks| look_up(tasks, purl))?;
        if let Facts::Wheel(facts) = &release.facts {
            self.package.unverified_files = facts.other_files;
        }
        let recipe = samebits_packages::with_source(given, purl, &release).map_err(failed)?;
        recipe.check().map_err(|error| failed(format!("the package says something that no recipe may: {error}")))?;
        self.package.rebuilt_from = source_kind(&recipe);

        let source = self.stage(&recipe, 0, |tasks| fetch(tasks).cloned())?;
        let is_users_choice = samebits_packages::is_rev_given(given, purl);
        if let Some(commit) = source.commit.as_ref().filter(|_| source.is_unreachable && !is_users_choice) {
            return Err(failed(samebits_packages::unreachable_commit(commit)));
        }
        if !recipe.build.is_empty() {
            return Ok(Candidates {
                all: vec![Candidate { name: "the given recipe", recipe }],
                ..Candidates::default()
            });
        }
        let files = match release.facts {
            Facts::Wheel(_) => self.stage(&recipe, 0, |tasks| build_files(tasks, source.sha256))?,
            Facts::Crate(_) => BuildFiles::default(),
        };
        samebits_packages::candidates(&recipe, purl, &release, &files).map_err(failed)
    }

    fn check(&mut self, candidates: &Candidates) -> Result<Report, BuildStop> {
        let number = self.nearest(&candidates.all)?;
        let recipe = &candidates.all[number].recipe;
        let mut report = self.stage(recipe, number, check::report);
        self.package.recipe = Some(Box::new(recipe.clone().at_commit(report.commit.clone())));
        if let Some(against) = &report.against {
            // A varied run may come nearer than the baseline did.
            self.package.tries[number].result = against.result;
            if against.result == Some(MatchResult::Different) {
                let is_packagers = against.contents.mismatches.iter().all(Mismatch::is_in_generated_file);
                let hints = candidates.packager_hint.iter().filter(|_| is_packagers).chain(&candidates.hints);
                report.warnings.splice(..0, hints.cloned());
            }
        }
        Ok(report)
    }

    /// The number of the candidate whose baseline comes nearest. If the first does not build, its check will say why.
    fn nearest(&mut self, candidates: &[Candidate]) -> Result<usize, BuildStop> {
        let mut distances = Vec::new();
        for (number, Candidate { name, recipe }) in candidates.iter().enumerate() {
            let distance = match self.stage(recipe, number, baseline_distance) {
                Err(BuildStop::Pending) => return Err(BuildStop::Pending),
                distance => distance.ok(),
            };
            let result = distance.map(|distance| distance.result);
            self.package.tries.push(Try { name: (*name).into(), result });
            distances.extend(distance.map(|distance| (distance, number)));
            if distances.is_empty() || result == Some(MatchResult::Identical) {
                break;
            }
        }
        // The later try wins a tie. For a wheel with many times that is the one with SOURCE_DATE_EPOCH, which is reproducible.
        Ok(distances.into_iter().rev().min_by_key(|(distance, _)| *distance).map_or(0, |(_, number)| number))
    }
}

fn look_up(tasks: &TaskCache, purl: &Purl) -> Result<Release, BuildStop> {
    let found = tasks.request("package".into(), || {
        let tag_search = samebits_packages::tag_search(tasks.recipe, purl);
        let work = Work::LookUpPackage { purl: purl.clone(), tag_search, timeout: tasks.recipe.timeout };
        (Needs { network: true, ..Needs::default() }, work)
    })?;
    match &found.result.outcome {
        Outcome::FoundPackage(release) => Ok((**release).clone()),
        _ => Err(BuildStop::Failed(found.failure().unwrap_or_else(|| Failure::new("the worker found no package")))),
    }
}

fn build_files(tasks: &TaskCache, snapshot: Digest) -> Result<BuildFiles, BuildStop> {
    let subdir = tasks.recipe.source.as_ref().and_then(|source| source.subdir.as_deref()).unwrap_or_default();
    let read = |name: &str| -> Result<_, Pending> {
        let path = Path::new(subdir).join(name).to_string_lossy().into();
        let done =
            tasks.request(format!("read-file/{name}"), || (Needs::default(), Work::ReadFile { snapshot, path }))?;
        Ok(if let Outcome::Read { text } = &done.result.outcome { Some(text.clone()) } else { None })
    };
    let [pyproject, setup_cfg, setup_py] = ["pyproject.toml", "setup.cfg", "setup.py"].map(read);
    Ok(BuildFiles { pyproject: pyproject?, setup_cfg: setup_cfg?, setup_py: setup_py? })
}

fn baseline_distance(tasks: &TaskCache) -> Result<Distance, BuildStop> {
    let runs: Vec<_> = initial_runs::baselines(tasks, fetch(tasks)?)?.into_iter().map(|(_, run)| run).collect();
    Ok(reference::nearest(tasks, &tasks.recipe.against.clone().unwrap_or_default(), &runs)?.distance())
}

fn source_kind(recipe: &Recipe) -> Option<SourceKind> {
    Some(match recipe.source.as_ref()?.origin()? {
        Origin::Git { .. } => SourceKind::Repository,
        Origin::Url { .. } => SourceKind::SourceArchive,
        Origin::Upload { .. } | Origin::Files { .. } => SourceKind::Upload,
    })
}

fn failed(message: String) -> BuildStop {
    BuildStop::Failed(Failure::new(message))
}
