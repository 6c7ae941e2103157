//! Finds the first commit that is nondeterministic, or that changed an artifact.
//!
//! The next runs are chosen anew from all that have ended, so any number of workers can share the search.

use std::path::Path;

use chrono::TimeDelta;
use samebits_model::artifact::{ArtifactGlobs, result_digest};
use samebits_model::digest::Digest;
use samebits_model::limits;
use samebits_model::recipe::Toolchain;
use samebits_model::report::Report;
use samebits_model::study::{Bisection, BisectionAnswer, BisectionReport, Commit, CommitReport, CommitStanding};
use samebits_model::task::{Failure, Outcome, Purpose, Tracing, Work};
use samebits_model::text::{counted, list};

use super::posterior::{Posterior, Sample};
use super::steps::Turns;
use super::{HostRotation, checkout_key, deviating, needs_for, percent, repository, spec_at, toolchain, turn_name};
use crate::build_spec::{BuildSpec, BuildStop};
use crate::check_state::CompletedTask;
use crate::rates::runs_to_catch;
use crate::task_cache::TaskCache;

const MOST_AT_ONCE: usize = 16;
/// In a longer range, a report lists only the commits that were built.
const LISTED: usize = 256;
/// A commit that fails this often with factors varied counts as one that does not build.
const FAILURES: usize = 3;

struct Search<'l, 'e> {
    tasks: &'l TaskCache<'e>,
    bisection: &'l Bisection,
    commits: &'e [Commit],
    toolchain: Toolchain,
    turns: Turns<'l, 'e>,
    changed: Option<ArtifactGlobs>,
}

/// What is known of one commit.
#[derive(Default)]
struct Record<'e> {
    is_open: bool,
    runs: Vec<&'e CompletedTask>,
    failure: Option<Failure>,
}

pub fn plan(tasks: &TaskCache, bisection: &Bisection, report: &mut Report) {
    let mut result = BisectionReport::default();
    let search = history(tasks, bisection).map(|commits| {
        let toolchain = toolchain(tasks, bisection.toolchain.as_deref());
        let changed = bisection.changed.as_ref().and_then(|glob| ArtifactGlobs::new(std::slice::from_ref(glob)).ok());
        let turns = Turns { tasks, rotation: HostRotation::new(tasks, [&toolchain]), guilty: Vec::new() };
        Search { tasks, bisection, commits, turns, toolchain, changed }
    });
    (result.answer, report.summary) = match search.and_then(|mut search| search.narrow(&mut result)) {
        Ok((answer, summary)) => (Some(answer), summary),
        Err(BuildStop::Pending) => (None, "No answer yet.".into()),
        Err(BuildStop::Failed(failure)) => {
            let summary = format!("Failed: {failure}.");
            report.failure = Some(failure);
            (Some(BisectionAnswer::Failed), summary)
        }
    };
    report.bisection = Some(result);
}

fn history<'e>(tasks: &TaskCache<'e>, bisection: &Bisection) -> Result<&'e [Commit], BuildStop> {
    let ((repository, _), timeout) = (repository(tasks)?, tasks.recipe.timeout);
    let (good, bad) = (bisection.good.clone(), bisection.bad.clone());
    let done = tasks
        .request("history".into(), || (needs_for(&repository), Work::History { repository, good, bad, timeout }))?;
    match &done.result.outcome {
        Outcome::Listed { commits } if commits.len() > 1 => Ok(commits),
        _ => Err(BuildStop::Failed(done.failure().unwrap_or_else(|| Failure::new("the range has no commits")))),
    }
}

impl<'e> Search<'_, 'e> {
    fn narrow(&mut self, result: &mut BisectionReport) -> Result<(BisectionAnswer, String), BuildStop> {
        let records: Vec<_> = (0..self.commits.len()).map(|index| self.tasks.peek(|| self.record(index))).collect();
        let samples: Vec<_> =
            records.iter().map(|record| self.sample(record, [&records[0], &records[records.len() - 1]])).collect();
        let posterior = Posterior::new(&samples, self.changed.is_some());
        let (group, confidence) = posterior.likeliest();
        let is_listed = |index: &usize| samples.len() <= LISTED || samples[*index].is_open;
        let listed = (0..samples.len()).filter(is_listed).map(|position| CommitReport {
            commit: self.commits[position].clone(),
            position,
            standing: samples[position].standing,
            runs: records[position].runs.iter().map(|run| run.id).collect(),
            probability: posterior.probabilities[position],
        });
        result.commits = listed.collect();
        if let Some(answer) = self.check_ends(&records, &samples)? {
            return Ok(answer);
        }

        if self.changed.is_none() {
            let (spec, held) = self.built(self.commits.len() - 1)?;
            self.turns.learn_from(&spec, held)?;
        }
        let is_settled = confidence >= if self.changed.is_some() { 1.0 - 1e-9 } else { self.bisection.confidence };
        let unbuilt = records.iter().filter(|record| record.is_open && record.runs.is_empty()).count();
        let spent = self.tasks.completed().filter(|done| done.script().is_some()).count() + unbuilt;
        let affordable = (limits::STUDY_RUNS as usize).saturating_sub(spent);
        if !is_settled && affordable > 0 {
            let next = posterior.next(self.width().min(affordable));
            next.chunk_by(|a, b| a == b).for_each(|same| self.run_more(same[0], same.len()));
            if !self.tasks.is_idle() {
                return Err(BuildStop::Pending);
            }
        }
        let suspects = &self.commits[group];
        (result.first_bad, result.confidence) =
            (suspects.iter().map(|commit| commit.id.clone()).collect(), Some(confidence.min(1.0)));
        let which = match suspects {
            [commit] => name(commit),
            [skipped @ .., last] => {
                let skipped = list(skipped.iter().take(5).map(short));
                format!(
                    "{}, or else one of the {} just before it that cannot be built: {skipped}",
                    name(last),
                    counted(suspects.len() - 1, "commit")
                )
            }
            [] => String::new(),
        };
        Ok(match (&self.bisection.changed, is_settled) {
            (Some(glob), true) => (BisectionAnswer::Found, format!("The first commit that changed {glob} is {which}.")),
            (None, true) => (
                BisectionAnswer::Found,
                format!("The first nondeterministic commit is {which}. Confidence: {}.", percent(confidence)),
            ),
            (_, false) => (
                BisectionAnswer::Inconclusive,
                format!("Inconclusive: the runs ran out. The likeliest, at {}, is {which}.", percent(confidence)),
            ),
        })
    }

    /// `None` once the ends are what they were said to be.
    fn check_ends(
        &self,
        records: &[Record],
        samples: &[Sample],
    ) -> Result<Option<(BisectionAnswer, String)>, BuildStop> {
        let (last, Bisection { good, bad, rate, confidence, .. }) = (records.len() - 1, self.bisection);
        for (end, rev, record) in [("good", good, &records[0]), ("bad", bad, &records[last])] {
            if let Some(failure) = &record.failure {
                return Err(BuildStop::Failed(Failure {
                    message: format!("at the {end} end, {rev}, {failure}"),
                    ..failure.clone()
                }));
            }
        }
        if samples[0].standing == CommitStanding::Bad {
            let summary = format!("The good end, {good}, is nondeterministic already. Try an earlier one.");
            return Ok(Some((BisectionAnswer::GoodEndIsBad, summary)));
        }
        let enough = if self.changed.is_some() {
            2
        } else {
            runs_to_catch(*rate, *confidence).min(limits::RUNS - FAILURES as u32) as usize
        };
        let is_proved = self.changed.is_none() && samples[last].standing == CommitStanding::Bad;
        for (index, wanted) in [(0, 2), (last, if is_proved { 0 } else { enough })] {
            self.run_more(index, usize::saturating_sub(wanted, records[index].runs.len()).min(self.width()));
        }
        if !self.tasks.is_idle() {
            return Err(BuildStop::Pending);
        }

        let Some(glob) = &self.bisection.changed else {
            let summary = format!(
                "The bad end, {bad}, gave the same bytes in {} runs. That rules out a fault that shows in more than {} of builds.",
                records[last].runs.len(),
                percent(1.0 - (1.0 - confidence).powf(1.0 / (enough - 1) as f64) + 0.001)
            );
            return Ok((!is_proved).then_some((BisectionAnswer::BadEndIsGood, summary)));
        };
        let ends = [&records[0], &records[last]]
            .map(|record| [0, 1].map(|run| record.runs.get(run).and_then(|run| self.watched(run))));
        Ok(match ends {
            [[None, _], [None, _]] => {
                return Err(BuildStop::Failed(Failure::new(format!(
                    "none of the recipe's artifacts matches `{glob}`"
                ))));
            }
            _ if ends.iter().any(|[first, second]| first != second) => Some((
                BisectionAnswer::Inconclusive,
                format!(
                    "Inconclusive: {glob} differs between two held runs of one commit, so a change would mean nothing."
                ),
            )),
            _ if samples[last].standing == CommitStanding::Skipped => Some((
                BisectionAnswer::Inconclusive,
                "Inconclusive: only one of the ends builds under the supervisor, so they cannot be compared.".into(),
            )),
            [[before, _], [after, _]] if before == after => Some((
                BisectionAnswer::BadEndIsGood,
                format!("Nothing changed: {glob} is the same at {good} and at {bad}."),
            )),
            _ => None,
        })
    }

    fn width(&self) -> usize {
        self.tasks.state.slots.clamp(1, MOST_AT_ONCE)
    }

    fn built(&self, index: usize) -> Result<(BuildSpec<'e>, &'e CompletedTask), BuildStop> {
        let commit = &self.commits[index].id;
        let mut spec = BuildSpec { scope: commit.clone(), ..spec_at(self.tasks, commit, self.toolchain.clone())? };
        if self.changed.is_some() {
            // The commit's date would move the held clock.
            (spec.held.source_date, spec.held.avoids_future) = (Some(spec.held.epoch), true);
        } else {
            // Seeds follow the epoch. With one for all, a fault that hid at one commit would hide at every other.
            spec.held.epoch -= TimeDelta::seconds(index as i64 % 3600);
            spec.tracing = Tracing::Inputs;
        }
        spec.prepared(self.tasks)?.baseline(self.tasks, self.held_host(index))
    }

    fn held_host(&self, index: usize) -> Vec<String> {
        self.turns.rotation.host(if self.changed.is_some() { 0 } else { index as u32 })
    }

    fn record(&self, index: usize) -> Record<'e> {
        if self.tasks.find(&checkout_key(&self.commits[index].id)).is_none() {
            return Record::default();
        }
        let open = Record { is_open: true, ..Record::default() };
        let (spec, baseline) = match self.built(index) {
            Ok(built) => built,
            Err(BuildStop::Pending) => return open,
            Err(BuildStop::Failed(failure)) => return Record { failure: Some(failure), ..open },
        };
        let later = (1..limits::RUNS).filter_map(|turn| self.tasks.find(&spec.key(&turn_name(turn))));
        let (runs, failed): (Vec<_>, Vec<_>) =
            [baseline].into_iter().chain(later).partition(|run| run.artifacts().is_some());
        let is_barren = self.changed.is_none() && baseline.artifacts().is_some_and(<[_]>::is_empty);
        let failure =
            failed.get(FAILURES - 1).and_then(|run| run.failure()).filter(|_| deviating(self.tasks, &runs) == 0);
        Record { runs, failure: failure.or(is_barren.then(|| Failure::new("the build made no artifact"))), ..open }
    }

    fn sample(&self, record: &Record, ends: [&Record; 2]) -> Sample {
        let [good, bad] = ends.map(|end| end.runs.first());
        let supervision = |run: &&CompletedTask| run.plan().map(|plan| plan.supervision);
        // A run with another clock, or one that made no artifact, shows nothing of what the commit did to it.
        let is_incomparable = |run: &&CompletedTask| {
            let is_made_at_both_ends = [good, bad].iter().all(|end| end.is_some_and(|end| self.watched(end).is_some()));
            good.is_some_and(|good| supervision(good) != supervision(run))
                || (is_made_at_both_ends && self.watched(run).is_none())
        };
        let is_changed = || self.watched(record.runs[0]) != good.and_then(|run| self.watched(run));
        let hits = if self.changed.is_some() { 0 } else { deviating(self.tasks, &record.runs) };
        let misses = if self.changed.is_some() { 0 } else { (record.runs.len() as u32).saturating_sub(1 + hits) };
        let standing = match &self.changed {
            _ if record.failure.is_some() => CommitStanding::Skipped,
            Some(_) if record.runs.is_empty() => CommitStanding::NotTested,
            Some(_) if is_incomparable(&record.runs[0]) => CommitStanding::Skipped,
            Some(_) if is_changed() => CommitStanding::Bad,
            None if hits > 0 => CommitStanding::Bad,
            None if misses == 0 => CommitStanding::NotTested,
            _ => CommitStanding::Good,
        };
        let can_run = standing != CommitStanding::Skipped && record.runs.len() + FAILURES < limits::RUNS as usize;
        Sample { standing, hits, misses, is_open: record.is_open, can_run }
    }

    /// Asks for the commit's next few runs, or for what must come before them.
    fn run_more(&self, index: usize, count: usize) {
        let Some(Ok((spec, _))) = (count > 0).then(|| self.built(index)) else { return };
        let undone = (1..limits::RUNS).filter(|turn| self.tasks.find(&spec.key(&turn_name(*turn))).is_none());
        for turn in undone.take(count) {
            let _ = match self.changed {
                Some(_) => spec.run(
                    self.tasks,
                    &turn_name(turn),
                    Purpose::Repeat,
                    Default::default(),
                    0,
                    self.held_host(index),
                ),
                None => self.turns.run(&spec, &spec.free_factors(), turn),
            };
        }
    }

    /// The artifacts that `changed` names, if the run made any.
    fn watched(&self, run: &CompletedTask) -> Option<Digest> {
        let is_watched = |path: &str| self.changed.as_ref().is_some_and(|globs| globs.is_match(Path::new(path)));
        let watched: Vec<_> = run.artifacts()?.iter().filter(|artifact| is_watched(&artifact.path)).cloned().collect();
        (!watched.is_empty()).then(|| result_digest(&watched))
    }
}

fn name(commit: &Commit) -> String {
    format!("{} ({})", short(commit), commit.subject)
}

fn short(commit: &Commit) -> &str {
    commit.id.get(..12).unwrap_or(&commit.id)
}
