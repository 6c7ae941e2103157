//! Makes the tasks that build one source with one toolchain.

use std::collections::BTreeSet;
use std::time::Duration;

use chrono::DateTime;
use samebits_model::digest::Digest;
use samebits_model::factor::Factor;
use samebits_model::image::{self, Image};
use samebits_model::image_build;
use samebits_model::plan::{FORCED_ORDER_ROUND, Plan, Supervision};
use samebits_model::recipe::{
    COMMIT_DATE, LocalFolder, Origin, Recipe, SOURCE_DATE_EPOCH, Source, Timeout, Toolchain, pinning_variable,
};
use samebits_model::slice::{Repeats, Rerun, Slice};
use samebits_model::task::{Failure, Leftovers, Needs, Outcome, Purpose, Script, Snapshot, Tracing, Work};

use crate::check::reference;
use crate::check_state::CompletedTask;
use crate::image_build::ReadDockerfile;
use crate::task_cache::{Pending, TaskCache};
use crate::task_key;

/// 1980-01-02. Some tools only replace later times, and a zip can hold this one in every time zone.
pub const DATE_WITHOUT_COMMIT: i64 = 315_619_200;

#[derive(Clone)]
pub struct BuildSpec<'e> {
    pub recipe: &'e Recipe,
    /// Keeps the runs of a fix, an arm or a commit apart from all others.
    pub scope: String,
    pub toolchain: Toolchain,
    pub command: String,
    pub subdir: Option<String>,
    pub snapshot: &'e Snapshot,
    pub held: Plan,
    pub tracing: Tracing,
    pub leftovers: Leftovers,
    /// The toolchain's, once this is [prepared](Self::prepared).
    pub image: Option<Image>,
    /// The recipe's, once this is prepared.
    pub dockerfile: Option<ReadDockerfile>,
    /// The hosts that allow its images, if some do not.
    pub allowing_hosts: Vec<String>,
    /// If set, a run is a step run, and no full build.
    pub steps: Option<SliceRun<'e>>,
    /// For [`FORCED_ORDER_ROUND`].
    pub delayed_jobs: Vec<u32>,
    /// What a draft fix gives those steps.
    pub step_variable: Option<(String, String)>,
}

/// A slice of a held run, and how often one task runs it.
#[derive(Clone, Copy)]
pub struct SliceRun<'e> {
    pub slice: &'e Slice,
    pub held: &'e CompletedTask,
    pub repeats: Repeats,
}

pub enum BuildStop {
    Pending,
    Failed(Failure),
}

pub fn fetch<'e>(tasks: &TaskCache<'e>) -> Result<&'e Snapshot, BuildStop> {
    let recipe = tasks.recipe;
    let no_source = || BuildStop::Failed(Failure::new("the recipe names no source"));
    let origin = recipe.source.as_ref().and_then(Source::origin).ok_or_else(no_source)?;
    let needs = Needs { network: matches!(origin, Origin::Git { .. } | Origin::Url { .. }), ..Needs::default() };
    snapshot_of(
        tasks.request(task_key::FETCH.into(), || {
            (needs, Work::Fetch { origin, timeout: recipe.timeout, recipe: None })
        })?,
    )
}

pub fn snapshot_of(done: &CompletedTask) -> Result<&Snapshot, BuildStop> {
    match &done.result.outcome {
        Outcome::Snapshot(snapshot) => Ok(snapshot),
        _ => Err(BuildStop::Failed(done.failure().unwrap_or_else(|| Failure::new("the worker made no snapshot")))),
    }
}

impl<'e> BuildSpec<'e> {
    /// For the recipe as it stands. It must be [prepared](Self::prepared) before it runs.
    pub fn new(tasks: &TaskCache<'e>, mut toolchain: Toolchain, source: &'e Snapshot) -> Self {
        let recipe = tasks.recipe;
        // A study may build commits beside the folder that was uploaded.
        let folder =
            recipe.source.as_ref().and_then(|source| source.folder.clone()).filter(|_| source.commit.is_none());
        let LocalFolder { committed_at, leftovers } = folder.unwrap_or_default();
        let committed_at = source.committed_at.max(committed_at);
        let commit_date = committed_at.map_or(DATE_WITHOUT_COMMIT, |time| time.timestamp()).to_string();
        if let Some(value) = toolchain.env.get_mut(SOURCE_DATE_EPOCH).filter(|value| *value == COMMIT_DATE) {
            *value = commit_date;
        }
        let declared_date = toolchain.source_date_epoch().and_then(|seconds| DateTime::from_timestamp(seconds, 0));
        let held = Plan {
            source_date: declared_date.max(committed_at),
            printed_date: declared_date.or(committed_at),
            avoids_future: recipe.vary.skip.contains(&Factor::Time),
            ..Plan::held(tasks.state.created_at, Supervision::Full)
        };
        Self {
            recipe,
            scope: String::new(),
            toolchain,
            command: recipe.build.clone(),
            subdir: recipe.source.as_ref().and_then(|source| source.subdir.clone()),
            snapshot: source,
            held,
            tracing: Tracing::Off,
            leftovers: Leftovers::Suspected(leftovers),
            image: None,
            dockerfile: None,
            allowing_hosts: Vec::new(),
            steps: None,
            delayed_jobs: Vec::new(),
            step_variable: None,
        }
    }

    pub fn patched(self, tasks: &TaskCache<'e>, patch: Option<&str>) -> Result<Self, BuildStop> {
        let (Some(patch), snapshot) = (patch, self.snapshot.sha256) else { return Ok(self) };
        let key = format!("patch/{snapshot}/{}", Digest::of(patch));
        let done = tasks.request(key, || (Needs::default(), Work::Patch { snapshot, patch: patch.into() }))?;
        Ok(Self { snapshot: snapshot_of(done)?, ..self })
    }

    pub fn prepared(mut self, tasks: &TaskCache<'e>) -> Result<Self, BuildStop> {
        self.resolve_image(tasks).map_err(|stop| self.named_in(stop))?;
        let prepared = self.after_prepare(tasks)?;
        match prepared.recipe.image_build() {
            Some(build) => prepared.with_dockerfile(tasks, &build),
            None => Ok(prepared),
        }
    }

    /// Specs that differ only in their command share one `prepare`.
    fn after_prepare(self, tasks: &TaskCache<'e>) -> Result<Self, BuildStop> {
        let Some(command) = &self.recipe.prepare else { return Ok(self) };
        let Toolchain { name, env, .. } = &self.toolchain;
        let published = reference::inputs(tasks)?;
        let done = tasks.request(
            format!("prepare/{}/{}", task_key::quoted(name), task_key::digest(&(self.snapshot.sha256, env, command))),
            || {
                // It talks to the world, which needs the real time and real randomness.
                let plan = Plan { supervision: Supervision::Off, ..self.held.clone() };
                let script = Script {
                    network: true,
                    tracing: Tracing::Off,
                    leftovers: Leftovers::default(),
                    ..self.script(command, plan)
                };
                (Needs { network: true, ..self.needs() }, Work::Prepare { script, published })
            },
        )?;
        Ok(Self { snapshot: snapshot_of(done).map_err(|stop| self.named_in(stop))?, ..self })
    }

    fn resolve_image(&mut self, tasks: &TaskCache<'e>) -> Result<(), BuildStop> {
        let Some(name) = &self.toolchain.image else { return Ok(()) };
        let name = image::full_name(name).map_err(|message| BuildStop::Failed(Failure::new(message)))?;
        self.keep_to_hosts_allowing(tasks, std::slice::from_ref(&name));
        self.image = Some(self.resolve(tasks, name, false)?);
        Ok(())
    }

    /// If none allows them, any takes the task and says so.
    pub(crate) fn keep_to_hosts_allowing(&mut self, tasks: &TaskCache<'e>, images: &[String]) {
        let with_images = tasks.state.fleet.iter().filter(|machine| !machine.images.is_empty());
        let (allowing, others): (Vec<_>, Vec<_>) =
            with_images.partition(|machine| images.iter().all(|name| image::is_allowed(name, &machine.images)));
        if !others.is_empty() {
            self.allowing_hosts = allowing.iter().map(|machine| machine.host.clone()).collect();
        }
    }

    /// A name is resolved once, however many toolchains, fixes or commits use it.
    pub(crate) fn resolve(&self, tasks: &TaskCache<'e>, name: String, is_base: bool) -> Result<Image, BuildStop> {
        let work = || (Needs { network: false, ..self.needs() }, Work::Resolve { image: name.clone(), is_base });
        let done = tasks.request(format!("image/{name}"), work)?;
        match &done.result.outcome {
            Outcome::Resolved(image) => Ok(image.clone()),
            _ => Err(BuildStop::Failed(done.failure().unwrap_or_else(|| Failure::new("the worker found no image")))),
        }
    }

    /// Returns the spec for the further runs too, which need not find out again what the baseline did.
    pub fn baseline(
        mut self,
        tasks: &TaskCache<'e>,
        hosts: Vec<String>,
    ) -> Result<(Self, &'e CompletedTask), BuildStop> {
        let (held, run) = self.first_that_builds(tasks, &hosts)?;
        if let Some(failure) = run.failure() {
            let failure = self.dockerfile.iter().fold(failure, |failure, dockerfile| dockerfile.locate(failure));
            return Err(self.named_in(BuildStop::Failed(failure)));
        }
        self.held = held;
        if let (Leftovers::Suspected(suspected), Some(generated)) = (&self.leftovers, &run.result.generated) {
            self.leftovers = Leftovers::Known { suspected: suspected.clone(), generated: generated.clone() };
        }
        Ok((self, run))
    }

    /// A build that fails under the supervisor is tried with less of it, to tell its fault from ours.
    fn first_that_builds(&self, tasks: &TaskCache<'e>, hosts: &[String]) -> Result<(Plan, &'e CompletedTask), Pending> {
        let attempt = |name, supervision| {
            let avoids_future = self.held.avoids_future || name != "baseline";
            let spec = Self { held: Plan { supervision, avoids_future, ..self.held.clone() }, ..self.clone() };
            let run = spec.run(tasks, name, Purpose::Baseline, BTreeSet::new(), 0, hosts.to_vec())?;
            Ok((spec.held, run))
        };
        let first = attempt("baseline", Supervision::Full)?;
        match first.1.failure() {
            None => return Ok(first),
            Some(failure) if failure.exceeded.is_some() || !first.1.controls(Factor::Time) => return Ok(first),
            Some(failure) if failure.timed_out => return attempt("second-baseline", Supervision::RunningClock),
            Some(_) => {}
        }
        let unsupervised = attempt("second-baseline", Supervision::Off)?;
        if unsupervised.1.failure().is_none() {
            // One failure may be chance, or the held clock's doing. It is too little to leave several factors untested for.
            for (name, supervision) in
                [("third-baseline", Supervision::Full), ("fourth-baseline", Supervision::RunningClock)]
            {
                let supervised = attempt(name, supervision)?;
                if supervised.1.failure().is_none() {
                    return Ok(supervised);
                }
            }
        }
        Ok(unsupervised)
    }

    pub fn run(
        &self,
        tasks: &TaskCache<'e>,
        name: &str,
        purpose: Purpose,
        varied: BTreeSet<Factor>,
        round: u32,
        hosts: Vec<String>,
    ) -> Result<&'e CompletedTask, Pending> {
        tasks.request(self.key(name), || {
            let delayed_jobs = if round == FORCED_ORDER_ROUND { self.delayed_jobs.clone() } else { Vec::new() };
            let script = self.script(&self.command, Plan { varied, round, delayed_jobs, ..self.held.clone() });
            let work = match self.steps {
                Some(steps) => steps.work(script, purpose, self.step_variable.clone()),
                None => Work::Build { script, purpose, artifacts: self.recipe.artifacts.clone() },
            };
            (self.needs_on(hosts), work)
        })
    }

    pub fn repeated(&self, repeats: Repeats) -> Self {
        Self { steps: self.steps.map(|steps| SliceRun { repeats, ..steps }), ..self.clone() }
    }

    pub fn traced(&self, tracing: Tracing) -> Self {
        Self { tracing, ..self.clone() }
    }

    /// Tasks go out in the order of their keys, so the runs of one name in several scopes are neighbours.
    pub fn key(&self, name: &str) -> String {
        format!("run/{name}/{}/{}", task_key::quoted(&self.toolchain.name), self.scope)
    }

    pub fn needs(&self) -> Needs {
        let mut labels = self.toolchain.labels();
        if let Some(dockerfile) = &self.dockerfile {
            labels.push(image_build::LABEL.into());
            labels.extend((!dockerfile.parsed.bases.is_empty()).then(|| image::LABEL.into()));
        }
        Needs { labels, hosts: self.allowing_hosts.clone(), network: self.has_network() }
    }

    fn has_network(&self) -> bool {
        self.recipe.network || self.dockerfile.as_ref().is_some_and(|dockerfile| dockerfile.parsed.needs_network())
    }

    /// On these hosts, if any of them will do.
    pub fn needs_on(&self, hosts: Vec<String>) -> Needs {
        let needs = self.needs();
        let will_do = hosts.iter().any(|host| needs.hosts.is_empty() || needs.hosts.contains(host));
        if will_do { Needs { hosts, ..needs } } else { needs }
    }

    /// The factors that the recipe neither skips nor pins.
    pub fn free_factors(&self) -> BTreeSet<Factor> {
        let is_free = |factor: &Factor| {
            !self.recipe.vary.skip.contains(factor) && pinning_variable(&self.toolchain.env, *factor).is_none()
        };
        Factor::planned().filter(is_free).collect()
    }

    pub fn script(&self, command: &str, plan: Plan) -> Script {
        Script {
            command: command.into(),
            toolchain: self.toolchain.name.clone(),
            image: self.image.clone(),
            snapshot: self.snapshot.sha256,
            subdir: self.subdir.clone(),
            env: self.toolchain.env.clone(),
            plan,
            timeout: self.recipe.timeout,
            base_images: self.dockerfile.as_ref().map(|dockerfile| dockerfile.bases.clone()),
            network: self.has_network(),
            tracing: self.usable_tracing(),
            leftovers: self.leftovers.clone(),
            compiled_by_prepare: match self.tracing {
                Tracing::Off => Vec::new(),
                _ => self.snapshot.compiled_by_prepare.clone(),
            },
        }
    }

    fn named_in(&self, stop: BuildStop) -> BuildStop {
        match stop {
            BuildStop::Failed(failure) if self.recipe.toolchains.len() > 1 => BuildStop::Failed(Failure {
                message: format!("with {}, {}", self.toolchain.name, failure.message),
                ..failure
            }),
            other => other,
        }
    }
}

impl SliceRun<'_> {
    /// The part of a build's processor time that one repeat takes.
    pub fn share(&self) -> f64 {
        (self.slice.cpu_seconds / self.slice.build_cpu_seconds.max(f64::EPSILON)).clamp(0.0, 1.0)
    }

    fn work(&self, script: Script, purpose: Purpose, variable: Option<(String, String)>) -> Work {
        let (Repeats::Exactly(repeats) | Repeats::UntilDifferent { at_most: repeats }) = self.repeats;
        // A step that waits for something which the slice lacks must not take the recipe's whole timeout.
        let patience = 5.0 * self.held.result.seconds * (self.share() * f64::from(repeats)).max(1.0) + 30.0;
        let timeout = Timeout(script.timeout.0.min(Duration::try_from_secs_f64(patience).unwrap_or(Duration::MAX)));
        let rerun = Rerun {
            archive: self.slice.archive,
            programs: self.slice.programs.clone(),
            artifacts: self.held.artifacts().unwrap_or_default().to_vec(),
            repeats: self.repeats,
            variable,
        };
        let script = Script { timeout, tracing: Tracing::Off, compiled_by_prepare: Vec::new(), ..script };
        Work::Rerun { script, purpose, rerun }
    }
}

impl From<Pending> for BuildStop {
    fn from(_: Pending) -> Self {
        Self::Pending
    }
}
