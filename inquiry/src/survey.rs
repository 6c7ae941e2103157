//! The runs that every check makes: hold everything, then vary everything.

use std::collections::BTreeSet;
use std::path::Path;

use chrono::{DateTime, Utc};
use samebits_model::artifact::ArtifactGlobs;
use samebits_model::factor::Factor;
use samebits_model::limits;
use samebits_model::plan::{Plan, Supervision};
use samebits_model::recipe::{Origin, Recipe, Source, Toolchain, pinning_variable};
use samebits_model::report::Rebuild;
use samebits_model::task::{Failure, Needs, Outcome, Purpose, Script, Snapshot, Work};

use crate::diagnosis::{Diagnosis, diagnose};
use crate::evidence::Done;
use crate::lab::{Compared, Lab, Waiting, together};
use crate::placement::Hosts;
use crate::rebuild;

/// How far the inquiry has come.
#[derive(Default)]
pub struct Study<'e> {
    pub source: Option<&'e Snapshot>,
    /// Why there is nothing to compare.
    pub failure: Option<Failure>,
    /// One for each toolchain, once all the baselines have built.
    pub series: Vec<Series<'e>>,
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

/// Makes the tasks of one toolchain.
#[derive(Clone)]
pub struct Builder<'e> {
    pub recipe: &'e Recipe,
    pub toolchain: Toolchain,
    pub snapshot: &'e Snapshot,
    held: Plan,
}

enum Stop {
    Waiting,
    Failed(Failure),
}

pub fn study<'e>(lab: &Lab<'e>) -> Study<'e> {
    let mut study = Study::default();
    if let Err(Stop::Failed(failure)) = pursue(lab, &mut study) {
        study.failure = Some(failure);
    }
    study
}

fn pursue<'e>(lab: &Lab<'e>, study: &mut Study<'e>) -> Result<(), Stop> {
    let recipe = &lab.evidence.recipe;
    let source = fetch(lab)?;
    study.source = Some(source);
    let builders =
        together(recipe.effective_toolchains().into_iter().map(|toolchain| prepare(lab, toolchain, source)))?;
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
        study.series.push(Series { builder, baseline, varied, diagnosis: Diagnosis::default() });
    }
    if !is_complete {
        return Err(Stop::Waiting);
    }
    unmatched_glob(recipe, &study.series).map_or(Ok(()), |failure| Err(Stop::Failed(failure)))?;

    study.rebuild = recipe.against.as_ref().and_then(|against| rebuild::judge(lab, against, &study.series).ok());
    for series in &mut study.series {
        series.diagnosis = diagnose(lab, &series.builder, series.baseline, &series.varied);
    }
    if let (Some(_), [first, others @ ..]) = (recipe.expect, &study.series[..]) {
        let compared = together(others.iter().map(|series| lab.compare(first.baseline, series.baseline)))?;
        study.across = compared.into_iter().flatten().collect();
    }
    Ok(())
}

fn fetch<'e>(lab: &Lab<'e>) -> Result<&'e Snapshot, Stop> {
    let recipe = &lab.evidence.recipe;
    let no_source = || Stop::Failed(Failure::new("the recipe names no source"));
    let origin = recipe.source.as_ref().and_then(Source::origin).ok_or_else(no_source)?;
    let needs = Needs { network: matches!(origin, Origin::Git { .. } | Origin::Url { .. }), ..Needs::default() };
    snapshot_of(lab.ask("fetch".into(), || (needs, Work::Fetch { origin, timeout: recipe.timeout, recipe: None }))?)
}

fn prepare<'e>(lab: &Lab<'e>, toolchain: Toolchain, source: &'e Snapshot) -> Result<Builder<'e>, Stop> {
    let recipe = &lab.evidence.recipe;
    let declared_date = toolchain.env.get("SOURCE_DATE_EPOCH").and_then(|seconds| seconds.parse().ok());
    let source_date =
        declared_date.and_then(|seconds| DateTime::<Utc>::from_timestamp(seconds, 0)).max(source.committed_at);
    let held = Plan { source_date, ..Plan::held(lab.evidence.created_at, Supervision::Full) };
    let builder = Builder { recipe, toolchain, snapshot: source, held };
    let Some(command) = &recipe.prepare else { return Ok(builder) };
    let done = lab.ask(format!("prepare/{}", builder.toolchain.name), || {
        // It talks to the world, which needs the real time and real randomness.
        let plan = Plan { supervision: Supervision::Off, ..builder.held.clone() };
        let script = Script { network: true, ..builder.script(command, plan) };
        (Needs { network: true, ..builder.needs() }, Work::Prepare { script })
    })?;
    Ok(Builder { snapshot: snapshot_of(done).map_err(|stop| builder.named_in(stop))?, ..builder })
}

fn snapshot_of(done: &Done) -> Result<&Snapshot, Stop> {
    match &done.result.outcome {
        Outcome::Snapshot(snapshot) => Ok(snapshot),
        _ => Err(Stop::Failed(done.failure().unwrap_or_else(|| Failure::new("the worker made no snapshot")))),
    }
}

fn baselines<'e>(lab: &Lab<'e>, builders: Vec<Builder<'e>>) -> Result<Vec<(Builder<'e>, &'e Done)>, Stop> {
    let (Some(_), [first, others @ ..]) = (lab.evidence.recipe.expect, &builders[..]) else {
        return together(builders.iter().map(|builder| baseline(lab, builder, Vec::new())));
    };
    // Toolchains that are compared share a host where they can, so that the toolchain is all that differs.
    let (first, run) = baseline(lab, first, Vec::new())?;
    let beside_first =
        |builder: &Builder| Hosts::new(lab.evidence, &builder.needs(), &run.machine).preferring(run.host());
    together(
        [Ok((first, run))]
            .into_iter()
            .chain(others.iter().map(|builder| baseline(lab, builder, beside_first(builder)))),
    )
}

/// A build that fails under the supervisor gets a second try: with a running clock if it hung, and else without us.
fn baseline<'e>(lab: &Lab<'e>, builder: &Builder<'e>, hosts: Vec<String>) -> Result<(Builder<'e>, &'e Done), Stop> {
    let mut builder = builder.clone();
    let mut run = builder.run(lab, "baseline", Purpose::Baseline, BTreeSet::new(), 0, hosts.clone())?;
    if let Some(failure) = run.failure().filter(|_| run.controls(Factor::Time)) {
        builder.held.supervision = if failure.timed_out { Supervision::RunningClock } else { Supervision::Off };
        run = builder.run(lab, "second-baseline", Purpose::Baseline, BTreeSet::new(), 0, hosts)?;
    }
    match run.failure() {
        Some(failure) => Err(builder.named_in(Stop::Failed(failure))),
        None => Ok((builder, run)),
    }
}

fn varied_runs<'e>(lab: &Lab<'e>, builder: &Builder<'e>, baseline: &Done) -> Vec<Result<&'e Done, Waiting>> {
    let recipe = builder.recipe;
    let count = recipe.runs.max(recipe.hosts) as usize - 1;
    let hosts = Hosts::new(lab.evidence, &builder.needs(), &baseline.machine);
    let placed = if recipe.vary.skip.contains(&Factor::Host) {
        vec![hosts.preferring(baseline.host()); count]
    } else {
        hosts.spread(&baseline.machine, count, recipe.hosts as usize)
    };
    let run = |(round, hosts)| {
        let purpose = if round == 0 { Purpose::Vary } else { Purpose::Repeat };
        builder.run(lab, &format!("vary/{round}"), purpose, builder.free_factors(), round, hosts)
    };
    (0..).zip(placed).map(run).collect()
}

/// Toolchains that are compared only with themselves must each match every glob.
fn unmatched_glob(recipe: &Recipe, series: &[Series]) -> Option<Failure> {
    let globs = ArtifactGlobs::new(&recipe.artifacts).ok()?;
    let group_size = if recipe.expect.is_some() { series.len() } else { 1 };
    series.chunks(group_size).find_map(|group| {
        let runs = group.iter().flat_map(|series| series.varied.iter().chain([&series.baseline]));
        let paths: BTreeSet<_> =
            runs.flat_map(|run| run.artifacts().unwrap_or_default()).map(|artifact| &artifact.path).collect();
        let matched: BTreeSet<_> = paths.into_iter().flat_map(|path| globs.matching(Path::new(path))).collect();
        let (_, glob) = recipe.artifacts.iter().enumerate().find(|(index, _)| !matched.contains(index))?;
        let message = format!("the build ended well, but made no file that matches `{glob}`");
        Some(Failure { log_tail: group[0].baseline.result.log_tail.clone(), ..Failure::new(message) })
    })
}

impl<'e> Builder<'e> {
    pub fn run(
        &self,
        lab: &Lab<'e>,
        name: &str,
        purpose: Purpose,
        varied: BTreeSet<Factor>,
        round: u32,
        hosts: Vec<String>,
    ) -> Result<&'e Done, Waiting> {
        lab.ask(self.key(name), || {
            let script = self.script(&self.recipe.build, Plan { varied, round, ..self.held.clone() });
            (Needs { hosts, ..self.needs() }, Work::Build { script, purpose, artifacts: self.recipe.artifacts.clone() })
        })
    }

    pub fn key(&self, name: &str) -> String {
        format!("run/{:?}/{name}", self.toolchain.name)
    }

    pub fn needs(&self) -> Needs {
        Needs { labels: self.toolchain.requires.clone(), hosts: Vec::new(), network: self.recipe.network }
    }

    /// The factors that the recipe neither skips nor pins.
    fn free_factors(&self) -> BTreeSet<Factor> {
        let is_free = |factor: &Factor| {
            !self.recipe.vary.skip.contains(factor) && pinning_variable(&self.toolchain.env, *factor).is_none()
        };
        Factor::planned().filter(is_free).collect()
    }

    fn script(&self, command: &str, plan: Plan) -> Script {
        Script {
            command: command.into(),
            toolchain: self.toolchain.name.clone(),
            snapshot: self.snapshot.sha256,
            subdir: self.recipe.source.as_ref().and_then(|source| source.subdir.clone()),
            env: self.toolchain.env.clone(),
            plan,
            timeout: self.recipe.timeout,
            network: self.recipe.network,
            tracing: Default::default(),
        }
    }

    fn named_in(&self, stop: Stop) -> Stop {
        match stop {
            Stop::Failed(failure) if self.recipe.toolchains.len() > 1 => Stop::Failed(Failure {
                message: format!("with {}, {}", self.toolchain.name, failure.message),
                ..failure
            }),
            other => other,
        }
    }
}

impl From<Waiting> for Stop {
    fn from(_: Waiting) -> Self {
        Self::Waiting
    }
}
