//! Chooses the pairs of traced runs that show each difference most plainly, and merges the origins found in them.
//!
//! The baseline and the experiments are traced as they run, so this seldom costs a build. The pair to match is the one
//! with the fewest factors varied, because every other factor makes files differ on the way for nothing.

use std::collections::{BTreeMap, BTreeSet};

use samebits_model::difference::{Cause, Difference};
use samebits_model::factor::Factor;
use samebits_model::step::{Origins, Step};
use samebits_model::task::{Needs, Outcome, Purpose, Snapshot, Work};

use crate::bench::{Observation, Set, allowance};
use crate::evidence::Done;
use crate::factors::{holds_everything, toolchain_sites};
use crate::lab::{Compared, Lab, Waiting, together};
use crate::site::{Site, Sites};
use crate::survey::{Series, Survey};

const MOST_PAIRS: usize = 12;
const MOST_REPEATS: u32 = 30;

/// The factors that were shown to move each site of one pair of runs.
type Movers = BTreeMap<Site, Set>;

#[derive(Default)]
pub struct Retraced {
    /// Earliest first, each with the causes that it may account for.
    pub steps: Vec<(Step, BTreeSet<Cause>)>,
    pub scripts: BTreeMap<String, String>,
    pub notes: BTreeSet<String>,
}

pub fn retrace<'e>(lab: &Lab<'e>, survey: &Survey<'e>, source: &Snapshot) -> Result<Retraced, Waiting> {
    let within = together(survey.series.iter().map(|series| plainest_pairs(lab, series)))?;
    let by_toolchain: Movers =
        toolchain_sites(survey).into_iter().map(|site| (site, [Factor::Toolchain].into())).collect();
    let across = survey.across.iter().map(|compared| (*compared, by_toolchain.clone()));
    let pairs: Vec<_> = within.into_iter().flatten().chain(across).take(MOST_PAIRS).collect();
    let found = together(pairs.iter().map(|(compared, _)| origins(lab, compared, source)))?;

    let mut retraced = Retraced::default();
    for ((compared, movers), origins) in pairs.iter().zip(found) {
        retraced.add(compared, origins, |roots| {
            // An artifact whose differences all follow from another's has no root of its own.
            let sites = if roots.is_empty() {
                Site::all_in(compared.comparison)
            } else {
                roots.iter().map(|root| Site::of(root)).collect()
            };
            sites.iter().filter_map(|site| movers.get(site)).flatten().copied().collect()
        });
    }
    for (step, _) in &mut retraced.steps {
        step.advice = samebits_remedy::advice(step);
    }
    retraced.steps.sort_by_key(|(step, _)| step.moment);
    let differs =
        survey.series.iter().any(|series| !series.diagnosis.comparisons.is_empty()) || !survey.across.is_empty();
    if differs && retraced.steps.is_empty() && retraced.notes.is_empty() {
        let is_traced = survey.series.iter().all(|series| series.baseline.result.trace.is_some());
        retraced.notes.insert(match (is_traced, pairs.is_empty()) {
            (false, _) => "No step is named, because the baseline could not be traced.".into(),
            (true, true) => "No step is named, because no traced run differed within the [budget].".into(),
            (true, false) => "No step is named: the traces show no process that wrote differing contents.".into(),
        });
    }
    Ok(retraced)
}

/// Lines are looked for in the source and the `build` as they stand, even for the runs of a fix.
pub fn origins(lab: &Lab, compared: &Compared, source: &Snapshot) -> Result<Origins, Waiting> {
    let [a, b] = compared.runs;
    let (Some(trace_a), Some(trace_b)) = (a.result.trace, b.result.trace) else { return Ok(Origins::default()) };
    let done = lab.ask(format!("retrace/{trace_a}/{trace_b}"), || {
        let contents = |run: &Done| -> BTreeSet<_> {
            run.artifacts()
                .unwrap_or_default()
                .iter()
                .map(|artifact| (artifact.path.clone(), artifact.sha256))
                .collect()
        };
        let paths: BTreeSet<_> = (&contents(a) ^ &contents(b)).into_iter().map(|(path, _)| path).collect();
        let work = Work::Retrace {
            traces: [trace_a, trace_b],
            artifacts: paths.into_iter().collect(),
            source: source.sha256,
            build: lab.evidence.recipe.build.clone(),
            subdir: a.script().and_then(|script| script.subdir.clone()),
        };
        (Needs::default(), work)
    })?;
    Ok(match (&done.result.outcome, done.failure()) {
        (Outcome::Retraced(origins), _) => origins.clone(),
        (_, failure) => {
            let notes = failure.iter().map(|failure| format!("Two traces could not be matched: {failure}.")).collect();
            Origins { notes, ..Origins::default() }
        }
    })
}

fn plainest_pairs<'e>(lab: &Lab<'e>, series: &Series<'e>) -> Result<Vec<(Compared<'e>, Movers)>, Waiting> {
    let diagnosis = &series.diagnosis;
    let is_traced = |compared: &Compared| compared.runs.iter().all(|run| run.result.trace.is_some());
    let (mut traced, untraced): (Vec<_>, Vec<_>) = diagnosis.comparisons.iter().copied().partition(is_traced);
    let shown: Sites = traced.iter().flat_map(|compared| Site::all_in(compared.comparison)).collect();
    // Any other site may be the doing of several faults at once, and be no fault of its own.
    let is_unseen = |compared: &&Compared| Site::all_in(compared.comparison).is_disjoint(&shown);
    if let Some(witness) = untraced.iter().find(is_unseen).filter(|_| series.baseline.result.trace.is_some()) {
        traced.extend(repeat_until_it_shows(lab, series, witness.runs[1])?);
    }
    traced.sort_by_key(|compared| apart(compared).len());

    let (mut covered, mut pairs) = (BTreeSet::new(), Vec::new());
    for compared in traced {
        let (set, mut movers, mut is_news) = (apart(&compared), Movers::new(), false);
        for site in Site::all_in(compared.comparison) {
            let blamed = match diagnosis.blamed.get(&site) {
                _ if set.is_empty() && holds_everything(series) => Set::from([Factor::Scheduling]),
                blamed => blamed.map(|blamed| blamed & &set).unwrap_or_default(),
            };
            for factor in blamed.iter().copied().map(Some).chain([None]) {
                is_news |= covered.insert((site.clone(), factor));
            }
            movers.insert(site, blamed);
        }
        pairs.extend(is_news.then_some((compared, movers)));
    }
    Ok(pairs)
}

fn repeat_until_it_shows<'e>(
    lab: &Lab<'e>,
    series: &Series<'e>,
    witness: &Done,
) -> Result<Option<Compared<'e>>, Waiting> {
    let Series { builder, baseline, varied, .. } = series;
    let is_online = lab.evidence.fleet.iter().any(|machine| machine.host == witness.host());
    for attempt in 0..MOST_REPEATS {
        let name = format!("traced/{attempt}");
        if lab.find(&builder.key(&name)).is_none()
            && (!is_online || allowance(lab, builder, baseline, varied.len()) == 0)
        {
            break;
        }
        let run =
            builder.run(lab, &name, Purpose::Repeat, witness.varied(), witness.round(), vec![witness.host().into()])?;
        match Observation::of(lab, baseline, run)?.compared {
            None if run.result.trace.is_some() => {}
            compared => return Ok(compared),
        }
    }
    Ok(None)
}

/// What sets the second run apart from the first, which is held.
fn apart(compared: &Compared) -> Set {
    let [held, run] = compared.runs;
    run.varied().into_iter().chain((run.host() != held.host()).then_some(Factor::Host)).collect()
}

impl Retraced {
    /// `factors` is given the root differences in the artifacts that a step reaches.
    pub fn add(&mut self, compared: &Compared, origins: Origins, factors: impl Fn(&[&Difference]) -> Set) {
        let varied = apart(compared);
        self.scripts.extend(origins.scripts);
        self.notes.extend(origins.notes);
        for mut step in origins.steps {
            for invocation in step.fed_by.iter_mut().chain([&mut step.invocation]) {
                invocation.asked.retain(|question| question.factors().iter().any(|factor| varied.contains(factor)));
            }
            let reached: Vec<_> = compared.comparison.roots().filter(|root| step.reaches(root)).collect();
            (step.factors, step.runs) =
                (factors(&reached).into_iter().collect(), compared.runs.map(|run| run.id).into());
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
    join(&mut known.factors, step.factors);
    join(&mut known.artifacts, step.artifacts);
    join(&mut known.invocation.asked, step.invocation.asked);
    for feeder in step.fed_by {
        match known.fed_by.iter_mut().find(|other| other.is_like(&feeder)) {
            Some(other) => join(&mut other.asked, feeder.asked),
            None => known.fed_by.push(feeder),
        }
    }
}
