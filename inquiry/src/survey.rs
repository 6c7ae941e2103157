//! The runs that every check makes: hold everything, then vary everything.

use std::collections::BTreeSet;
use std::path::Path;

use samebits_model::artifact::ArtifactGlobs;
use samebits_model::limits;
use samebits_model::recipe::Recipe;
use samebits_model::report::Rebuild;
use samebits_model::task::{Failure, Purpose, Snapshot, Tracing};

use crate::builder::{Builder, Stop, fetch};
use crate::diagnosis::{Diagnosis, diagnose, without_experiments};
use crate::evidence::Done;
use crate::lab::{Compared, Lab, Waiting, together};
use crate::placement::Hosts;
use crate::rebuild;

/// How far the inquiry has come.
#[derive(Default)]
pub struct Survey<'e> {
    pub source: Option<&'e Snapshot>,
    /// Why there is nothing to compare.
    pub failure: Option<Failure>,
    /// One for each toolchain, once all the baselines have built.
    pub series: Vec<Series<'e>>,
    /// Every glob has matched in some run, so the check can no longer fail for want of an artifact.
    pub has_every_artifact: bool,
    /// Each toolchain's baseline against the first's, where they should be equal and are not.
    pub across: Vec<Compared<'e>>,
    pub rebuild: Option<Rebuild>,
}

/// The runs of one toolchain.
pub struct Series<'e> {
    pub builder: Builder<'e>,
    pub baseline: &'e Done,
    /// The varied runs that have ended.
    pub varied: Vec<&'e Done>,
    pub diagnosis: Diagnosis<'e>,
}

pub fn survey<'e>(lab: &Lab<'e>) -> Survey<'e> {
    let mut survey = Survey::default();
    if let Err(Stop::Failed(failure)) = pursue(lab, &mut survey) {
        survey.failure = Some(failure);
    }
    survey
}

fn pursue<'e>(lab: &Lab<'e>, survey: &mut Survey<'e>) -> Result<(), Stop> {
    let recipe = &lab.evidence.recipe;
    let source = fetch(lab)?;
    survey.source = Some(source);
    let traced = |toolchain| Builder { tracing: Tracing::Hashes, ..Builder::new(lab, toolchain, source) }.prepared(lab);
    let builders = together(recipe.effective_toolchains().into_iter().map(traced))?;
    let baselines = baselines(lab, builders)?;

    let listed =
        baselines.iter().filter_map(|(_, run)| run.artifacts()).map(<[_]>::len).sum::<usize>() * recipe.runs as usize;
    if listed > limits::LISTED_ARTIFACTS {
        let limit = limits::LISTED_ARTIFACTS;
        return Err(Stop::Failed(Failure::new(format!(
            "runs times artifacts is {listed}, over the limit of {limit}; pack them into an archive"
        ))));
    }

    let mut is_complete = true;
    for (builder, baseline) in baselines {
        let answers = varied_runs(lab, &builder, baseline);
        is_complete &= answers.iter().all(Result::is_ok);
        let varied = answers.into_iter().flatten().collect();
        survey.series.push(Series { builder, baseline, varied, diagnosis: Diagnosis::default() });
    }
    survey.has_every_artifact = lacking_artifact(recipe, &survey.series).is_none();
    if !is_complete {
        // Whoever cancels the check now still learns what differs.
        for series in &mut survey.series {
            series.diagnosis = without_experiments(lab, series.baseline, &series.varied);
        }
        return Err(Stop::Waiting);
    }
    lacking_artifact(recipe, &survey.series).map_or(Ok(()), |failure| Err(Stop::Failed(failure)))?;

    survey.rebuild = recipe.against.as_ref().and_then(|against| rebuild::judge(lab, against, &survey.series).ok());
    for series in &mut survey.series {
        series.diagnosis = if series.uses_daemon() {
            without_experiments(lab, series.baseline, &series.varied)
        } else {
            diagnose(lab, &series.builder, series.baseline, &series.varied)
        };
    }
    if let (Some(_), [first, others @ ..]) = (recipe.expect, &survey.series[..]) {
        let compared = together(others.iter().map(|series| lab.compare(first.baseline, series.baseline)))?;
        survey.across = compared.into_iter().flatten().collect();
    }
    Ok(())
}

fn baselines<'e>(lab: &Lab<'e>, builders: Vec<Builder<'e>>) -> Result<Vec<(Builder<'e>, &'e Done)>, Stop> {
    let (Some(_), [first, others @ ..]) = (lab.evidence.recipe.expect, &builders[..]) else {
        return together(builders.iter().map(|builder| builder.clone().baseline(lab, Vec::new())));
    };
    // Toolchains that are compared share a host where they can, so that the toolchain is all that differs.
    let (first, run) = first.clone().baseline(lab, Vec::new())?;
    let beside_first =
        |builder: &Builder| Hosts::new(lab.evidence, &builder.needs(), &run.machine).preferring(run.host());
    together(
        [Ok((first, run))]
            .into_iter()
            .chain(others.iter().map(|builder| builder.clone().baseline(lab, beside_first(builder)))),
    )
}

fn varied_runs<'e>(lab: &Lab<'e>, builder: &Builder<'e>, baseline: &Done) -> Vec<Result<&'e Done, Waiting>> {
    let recipe = builder.recipe;
    let hosts = Hosts::new(lab.evidence, &builder.needs(), &baseline.machine);
    let placed = hosts.for_varied_runs(recipe, &baseline.machine, recipe.runs.max(recipe.hosts) as usize - 1);
    // These runs are all that a reproducible build ever needs, and there may be many.
    let builder = Builder { tracing: Tracing::Off, ..builder.clone() };
    let run = |(round, hosts)| {
        let purpose = if round == 0 { Purpose::Vary } else { Purpose::Repeat };
        builder.run(lab, &format!("vary/{round:03}"), purpose, builder.free_factors(), round, hosts)
    };
    (0..).zip(placed).map(run).collect()
}

/// Toolchains that are compared only with themselves must each match every glob.
fn lacking_artifact(recipe: &Recipe, series: &[Series]) -> Option<Failure> {
    let group_size = if recipe.expect.is_some() { series.len() } else { 1 };
    series.chunks(group_size).find_map(|group| {
        let glob = unmatched_glob(recipe, group.iter().flat_map(Series::surveyed))?;
        let message = format!("the build ended well, but made no file that matches `{glob}`");
        Some(Failure { log_tail: group[0].baseline.result.log_tail.clone(), ..Failure::new(message) })
    })
}

/// The first that matches in none of these runs.
pub fn unmatched_glob<'r, 'e>(recipe: &'r Recipe, runs: impl Iterator<Item = &'e Done>) -> Option<&'r String> {
    let globs = ArtifactGlobs::new(&recipe.artifacts).ok()?;
    let paths: BTreeSet<_> =
        runs.flat_map(|run| run.artifacts().unwrap_or_default()).map(|artifact| &artifact.path).collect();
    let matched: BTreeSet<_> = paths.into_iter().flat_map(|path| globs.matching(Path::new(path))).collect();
    recipe.artifacts.iter().enumerate().find(|(index, _)| !matched.contains(index)).map(|(_, glob)| glob)
}

impl<'e> Series<'e> {
    /// A daemon keeps state between runs, such as a cache. So no experiment shows what a factor does, and no fix can be proved.
    pub fn uses_daemon(&self) -> bool {
        self.surveyed().any(|run| run.result.coverage.daemon().is_some())
    }

    /// The baseline, and the varied runs.
    pub fn surveyed(&self) -> impl Iterator<Item = &'e Done> {
        [self.baseline].into_iter().chain(self.varied.iter().copied())
    }
}
