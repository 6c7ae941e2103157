//! A check of a published package. It works out the recipes that may rebuild it, builds each once until one gives the very
//! bytes, and goes on as a plain check of the nearest.

use std::path::Path;

use samebits_model::against::{AgainstReport, MatchResult, Mismatch};
use samebits_model::package::{Facts, PackageReport, Purl, SourceKind, Try};
use samebits_model::recipe::{Origin, Recipe, Source};
use samebits_model::report::{Report, State, Verdict};
use samebits_model::task::{Failure, Needs, Outcome, Task, Work};
use samebits_model::text::clip;
use samebits_packages::{BuildFiles, Candidate, Candidates};

use crate::build_spec::{BuildStop, fetch};
use crate::check::{initial_runs, reference};
use crate::task_cache::{TaskCache, request_all};
use crate::{CheckState, Next, check};

const LOG_LINE_BYTES: usize = 200;

/// What is known so far, and the tasks that are wanted to know more.
struct Progress {
    package: PackageReport,
    wanted: Vec<Task>,
    caveat: Option<String>,
}

pub fn advance(state: &CheckState, recipe: &Recipe, purl: &Purl) -> Next {
    let package = PackageReport { purl: purl.clone(), rebuilt_from: None, recipe: None, tries: Vec::new() };
    let mut progress = Progress { package, wanted: Vec::new(), caveat: None };
    let checked = progress.candidates(state, recipe, purl).and_then(|candidates| progress.check(state, &candidates));
    let mut report = match checked {
        Ok(report) => report,
        Err(BuildStop::Pending) => Report {
            state: if state.done.is_empty() { State::Queued } else { State::Running },
            summary: "No result yet.".into(),
            ..state.blank_report()
        },
        Err(BuildStop::Failed(failure)) => Report {
            state: State::Finished,
            verdict: Some(Verdict::Failed),
            failure: Some(failure),
            ..state.blank_report()
        },
    };
    if let Some(failure) = report.failure.as_ref().filter(|_| report.verdict == Some(Verdict::Failed)) {
        // A table of packages shows no log.
        let last_line = failure.log_tail.lines().map(str::trim).rfind(|line| !line.is_empty());
        let ending = last_line.map(|line| format!(" Its log ends: {}", clip(line, LOG_LINE_BYTES)));
        report.summary = format!("Not verified: {failure}.{}", ending.unwrap_or_default());
        report.against = Some(AgainstReport::undecided(report.summary.clone()));
    }
    report.warnings.extend(progress.caveat);
    Next { tasks: progress.wanted, report: Report { package: Some(progress.package), ..report } }
}

impl Progress {
    fn candidates(&mut self, state: &CheckState, recipe: &Recipe, purl: &Purl) -> Result<Candidates, BuildStop> {
        let own = |recipe: Recipe| Candidates {
            all: vec![Candidate { name: "the given recipe", recipe }],
            ..Candidates::default()
        };
        let has_files = recipe.source.as_ref().and_then(Source::origin).is_some()
            && recipe.against.as_ref().is_some_and(|against| against.origin().is_some() && against.accept.is_some());
        if has_files && !recipe.build.is_empty() {
            return Ok(own(recipe.clone()));
        }
        let tasks = TaskCache::new(state, recipe);
        let found = tasks.request("package".into(), || {
            let tag_search = samebits_packages::tag_search(recipe, purl);
            let work = Work::LookUpPackage { purl: purl.clone(), tag_search, timeout: recipe.timeout };
            (Needs { network: true, ..Needs::default() }, work)
        });
        self.wanted = tasks.wanted();
        let found = found?;
        let Outcome::FoundPackage(release) = &found.result.outcome else {
            return Err(BuildStop::Failed(
                found.failure().unwrap_or_else(|| Failure::new("the worker found no package")),
            ));
        };
        self.caveat = samebits_packages::caveat(release);

        let recipe = samebits_packages::with_source(recipe, purl, release).map_err(failed)?;
        if !recipe.build.is_empty() {
            recipe.check().map_err(failed)?;
            return Ok(own(recipe));
        }
        recipe.check().map_err(|error| failed(format!("the package says something that no recipe may: {error}")))?;
        self.package.rebuilt_from = source_kind(&recipe);
        let tasks = TaskCache::new(state, &recipe);
        let files =
            if matches!(release.facts, Facts::Wheel(_)) { build_files(&tasks) } else { Ok(BuildFiles::default()) };
        self.wanted = tasks.wanted();
        samebits_packages::candidates(&recipe, purl, release, &files?).map_err(failed)
    }

    fn check(&mut self, state: &CheckState, candidates: &Candidates) -> Result<Report, BuildStop> {
        let number = if candidates.all.len() > 1 { self.nearest(state, &candidates.all)? } else { 0 };
        let Candidate { name, recipe } = &candidates.all[number];
        let tasks = TaskCache::of_try(state, recipe, number);
        let mut report = check::report(&tasks);
        self.wanted = tasks.wanted();

        let result = report.against.as_ref().and_then(|against| against.result);
        self.package.tries.resize(self.package.tries.len().max(1), Try { name: (*name).into(), result });
        self.package.tries[number].result = result;
        self.package.rebuilt_from = source_kind(recipe);
        self.package.recipe = Some(Box::new(recipe.clone().at_commit(report.commit.clone())));
        if let Some(against) = report.against.as_ref().filter(|_| result == Some(MatchResult::Different)) {
            let is_packagers = against.contents.mismatches.iter().all(Mismatch::is_in_generated_file);
            let hints = candidates.packager_hint.iter().filter(|_| is_packagers).chain(&candidates.hints);
            report.warnings.splice(..0, hints.cloned());
        }
        Ok(report)
    }

    /// The number of the candidate whose baseline comes nearest. If the first does not build, the check will say why.
    fn nearest(&mut self, state: &CheckState, candidates: &[Candidate]) -> Result<usize, BuildStop> {
        let mut distances = Vec::new();
        for (number, Candidate { name, recipe }) in candidates.iter().enumerate() {
            let tasks = TaskCache::of_try(state, recipe, number);
            let compared =
                fetch(&tasks).and_then(|source| initial_runs::baselines(&tasks, source)).and_then(|baselines| {
                    let runs: Vec<_> = baselines.iter().map(|(_, run)| *run).collect();
                    reference::nearest(&tasks, &recipe.against.clone().unwrap_or_default(), &runs)
                });
            self.wanted = tasks.wanted();
            let compared = match compared {
                Err(BuildStop::Pending) => return Err(BuildStop::Pending),
                compared => compared.ok(),
            };
            let result = compared.as_ref().map(|compared| compared.result);
            self.package.tries.push(Try { name: (*name).into(), result });
            distances.extend(compared.map(|compared| (compared.distance(), number)));
            if distances.is_empty() || result == Some(MatchResult::Identical) {
                break;
            }
        }
        // The last of equals has the source date, if the first has not, and so gives the same bytes each time.
        Ok(distances.into_iter().rev().min_by_key(|(distance, _)| *distance).map_or(0, |(_, number)| number))
    }
}

fn build_files(tasks: &TaskCache) -> Result<BuildFiles, BuildStop> {
    let snapshot = fetch(tasks)?.sha256;
    let subdir = tasks.recipe.source.as_ref().and_then(|source| source.subdir.as_deref()).unwrap_or_default();
    let read = |name: &str| {
        let path = Path::new(subdir).join(name).to_string_lossy().into();
        tasks.request(format!("read-file/{name}"), || (Needs::default(), Work::ReadFile { snapshot, path }))
    };
    let mut files = BuildFiles::default();
    for (file, done) in files.0.iter_mut().zip(request_all(BuildFiles::NAMES.map(read))?) {
        if let Outcome::Read { text } = &done.result.outcome {
            *file = Some(text.clone());
        }
    }
    Ok(files)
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
