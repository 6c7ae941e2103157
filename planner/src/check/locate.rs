//! Chooses the pairs of traced runs that show each difference most plainly, and merges the origins found in them.
//!
//! Every run of a check is traced, so this costs no build. The pair to match is the one
//! with the fewest factors varied, because every other factor makes files differ on the way for nothing.

use std::collections::{BTreeMap, BTreeSet};

use samebits_model::difference::{Cause, Difference};
use samebits_model::factor::Factor;
use samebits_model::line::Candidate;
use samebits_model::step::{Origins, Step};
use samebits_model::task::{Needs, Outcome, Snapshot, Work};

use crate::build_spec::SliceRun;
use crate::check::initial_runs::{InitialRuns, ToolchainRuns};
use crate::check::isolate::runner::FactorSet;
use crate::check::lines;
use crate::check_state::CompletedTask;
use crate::coverage::factors::{is_flakiness_a_race, toolchain_diffs};
use crate::diff_key::DiffKey;
use crate::slice::{self, Pair};
use crate::task_cache::{Compared, Pending, TaskCache, request_all};

const MOST_PAIRS: usize = 12;

/// The factors that were shown to move each difference of one pair of runs.
type FactorsByDiff = BTreeMap<DiffKey, FactorSet>;

#[derive(Default)]
pub struct LocatedSteps {
    /// Earliest first, each with the causes that it may account for.
    pub steps: Vec<(Step, BTreeSet<Cause>)>,
    pub scripts: BTreeMap<String, String>,
    pub notes: BTreeSet<String>,
}

pub fn locate_steps<'e>(
    tasks: &TaskCache<'e>,
    initial_runs: &InitialRuns<'e>,
    source: &Snapshot,
) -> Result<LocatedSteps, Pending> {
    let within = initial_runs.toolchains.iter().flat_map(simplest_pairs);
    let by_toolchain: FactorsByDiff =
        toolchain_diffs(initial_runs).into_iter().map(|diff| (diff, [Factor::Toolchain].into())).collect();
    let across = initial_runs.across.iter().map(|compared| (*compared, by_toolchain.clone()));
    let pairs: Vec<_> = within.chain(across).take(MOST_PAIRS).collect();
    let found = request_all(pairs.iter().map(|(compared, _)| match steps_behind(initial_runs, compared) {
        Some(steps) => Ok(Origins { steps: slice::shown_by(steps, compared.runs[1]), ..steps.slice.origins.clone() }),
        None => origins(tasks, compared, source),
    }))?;

    let mut located = LocatedSteps::default();
    for ((compared, factors_by_diff), origins) in pairs.iter().zip(found) {
        located.add(compared, origins, |roots| {
            // An artifact whose differences all follow from another's has no root of its own.
            let diffs = if roots.is_empty() {
                DiffKey::all_in(compared.comparison)
            } else {
                roots.iter().map(|root| DiffKey::of(root)).collect()
            };
            diffs.iter().filter_map(|diff| factors_by_diff.get(diff)).flatten().copied().collect()
        });
    }
    for (step, _) in &mut located.steps {
        step.advice = samebits_fix_rules::advice(step);
    }
    located.steps.sort_by_key(|(step, _)| step.moment);
    let differs = initial_runs.toolchains.iter().any(|toolchain_runs| !toolchain_runs.diagnosis.comparisons.is_empty())
        || !initial_runs.across.is_empty();
    if differs && located.steps.is_empty() && located.notes.is_empty() {
        let is_traced =
            initial_runs.toolchains.iter().all(|toolchain_runs| toolchain_runs.baseline.result.trace.is_some());
        located.notes.insert(match (is_traced, pairs.is_empty()) {
            (false, _) => "No step is named, because the baseline could not be traced.".into(),
            (true, true) => "No step is named, because no run that differed could be traced.".into(),
            (true, false) => "No step is named: the traces show no process that wrote differing contents.".into(),
        });
    }
    Ok(located)
}

/// The slice, if the second run is a step run.
fn steps_behind<'a, 'e>(initial_runs: &'a InitialRuns<'e>, compared: &Compared) -> Option<&'a SliceRun<'e>> {
    let run = compared.runs[1];
    let mut slices =
        initial_runs.toolchains.iter().filter_map(|toolchain_runs| toolchain_runs.diagnosis.steps.as_ref());
    let is_its_own =
        |steps: &&SliceRun| matches!(&run.work, Work::Rerun { rerun, .. } if rerun.archive == steps.slice.archive);
    slices.find(is_its_own)
}

/// Lines are looked for in the source and the `build` as they stand, even for the runs of a fix.
pub fn origins(tasks: &TaskCache, compared: &Compared, source: &Snapshot) -> Result<Origins, Pending> {
    let [a, b] = compared.runs;
    let Some(pair) = (Pair { held: a, varied: b, source }).traced(tasks) else { return Ok(Origins::default()) };
    let done = tasks.request(format!("retrace/{}/{}", pair.traces[0], pair.traces[1]), || {
        if let Some(build) = tasks.recipe.image_build() {
            let [a, b] = compared.runs.map(|run| run.artifacts().unwrap_or_default());
            let parts =
                [(a, b), (b, a)].map(|(own, other)| own.iter().filter(|part| !other.contains(part)).cloned().collect());
            return (Needs::default(), Work::RetraceImage { pair, build, parts });
        }
        let contents = |run: &CompletedTask| -> BTreeSet<_> {
            run.artifacts()
                .unwrap_or_default()
                .iter()
                .map(|artifact| (artifact.path.clone(), artifact.sha256))
                .collect()
        };
        let paths: BTreeSet<_> = (&contents(a) ^ &contents(b)).into_iter().map(|(path, _)| path).collect();
        let toolchain = |run: &CompletedTask| run.script().map(|script| script.toolchain.clone());
        let ignores_programs = toolchain(a) != toolchain(b);
        (Needs::default(), Work::Retrace { pair, artifacts: paths.into_iter().collect(), ignores_programs })
    })?;
    Ok(match (&done.result.outcome, done.failure()) {
        (Outcome::Retraced(origins), _) => origins.clone(),
        (_, failure) => {
            let notes = failure.iter().map(|failure| format!("Two traces could not be matched: {failure}.")).collect();
            Origins { notes, ..Origins::default() }
        }
    })
}

fn simplest_pairs<'e>(toolchain_runs: &ToolchainRuns<'e>) -> Vec<(Compared<'e>, FactorsByDiff)> {
    let diagnosis = &toolchain_runs.diagnosis;
    // A step run tells its own origins, and with a slice every difference has one.
    let shows_origins = |compared: &Compared| match diagnosis.steps {
        Some(_) => compared.runs[1].is_step_run(),
        None => compared.runs.iter().all(|run| run.result.trace.is_some()),
    };
    let mut traced: Vec<_> = diagnosis.comparisons.iter().copied().filter(shows_origins).collect();
    traced.sort_by_key(|compared| varied_between(compared).len());

    let (mut covered, mut pairs) = (BTreeSet::new(), Vec::new());
    for compared in traced {
        let (set, mut factors_by_diff, mut is_news) = (varied_between(&compared), FactorsByDiff::new(), false);
        for diff in DiffKey::all_in(compared.comparison) {
            let blamed = match diagnosis.blamed.get(&diff) {
                _ if diagnosis.flaky.contains(&diff) && is_flakiness_a_race(toolchain_runs) => {
                    FactorSet::from([Factor::Scheduling])
                }
                blamed => blamed.map(|blamed| blamed & &set).unwrap_or_default(),
            };
            for factor in blamed.iter().copied().map(Some).chain([None]) {
                is_news |= covered.insert((diff.clone(), factor));
            }
            factors_by_diff.insert(diff, blamed);
        }
        pairs.extend(is_news.then_some((compared, factors_by_diff)));
    }
    pairs
}

/// What sets the second run apart from the first, which is held.
fn varied_between(compared: &Compared) -> FactorSet {
    let [held, run] = compared.runs;
    run.varied().into_iter().chain((run.host() != held.host()).then_some(Factor::Host)).collect()
}

impl LocatedSteps {
    /// `factors` is given the root differences in the artifacts that a step reaches.
    pub fn add(&mut self, compared: &Compared, origins: Origins, factors: impl Fn(&[&Difference]) -> FactorSet) {
        let varied = varied_between(compared);
        self.scripts.extend(origins.scripts);
        self.notes.extend(origins.notes);
        for mut step in origins.steps {
            for invocation in step.fed_by.iter_mut().chain([&mut step.invocation]) {
                invocation.asked.retain(|question| varied.iter().any(|factor| question.depends_on(*factor)));
            }
            let reached = step.reached(compared.comparison.roots());
            (step.factors, step.runs) =
                (factors(&reached).into_iter().collect(), compared.runs.map(|run| run.id).into());
            lines::rank(&mut step.candidates, &reached);
            let causes = reached.iter().map(|root| root.cause);
            match self.steps.iter_mut().find(|(known, _)| known.invocation.is_like(&step.invocation)) {
                // What moves with everything held moves in every pair, whatever was varied there.
                Some((known, _)) if known.factors == [Factor::Scheduling] => {}
                Some((known, known_causes)) => {
                    known_causes.extend(causes);
                    merge(known, step);
                }
                None => self.steps.push((step, causes.collect())),
            }
        }
    }
}

fn merge(known: &mut Step, step: Step) {
    fn join<T: Ord>(known: &mut Vec<T>, more: Vec<T>) {
        *known = known.drain(..).chain(more).collect::<BTreeSet<_>>().into_iter().collect();
    }
    known.similar = known.similar.max(step.similar);
    let is_new = |candidate: &Candidate| !known.candidates.contains(candidate);
    let further: Vec<_> = step.candidates.into_iter().filter(is_new).collect();
    known.candidates.extend(further);
    join(&mut known.factors, step.factors);
    join(&mut known.artifacts, step.artifacts);
    if let Some((known, image)) = known.image.as_mut().zip(step.image) {
        join(&mut known.files, image.files);
        known.modes.extend(image.modes);
    }
    join(&mut known.invocation.asked, step.invocation.asked);
    for feeder in step.fed_by {
        match known.fed_by.iter_mut().find(|other| other.is_like(&feeder)) {
            Some(other) => join(&mut other.asked, feeder.asked),
            None => known.fed_by.push(feeder),
        }
    }
}
