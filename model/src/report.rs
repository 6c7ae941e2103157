//! What a check found. One type, whoever prints it.

use std::collections::{BTreeMap, HashSet};

use chrono::{DateTime, NaiveDate, Utc};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use utoipa::ToSchema;

use crate::against::{AgainstReport, MatchResult};
use crate::artifact::Artifact;
use crate::difference::Difference;
use crate::digest::Digest;
use crate::factor::Factor;
use crate::fix::Fix;
use crate::ids::{CheckId, TaskId};
use crate::image::Image;
use crate::limits;
use crate::line::SourceLine;
use crate::package::PackageReport;
use crate::plan::Plan;
use crate::race::Race;
use crate::section::Place;
use crate::step::Step;
use crate::stress::StressedStep;
use crate::study::{BisectionReport, ExperimentReport};
use crate::task::{Failure, Purpose};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Report {
    pub schema_version: u32,
    pub id: CheckId,
    /// The check's page, if it ran on a server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    pub project: String,
    pub created_at: DateTime<Utc>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    pub state: State,
    /// Null until it is known. `nondeterministic` is known before the diagnosis ends.
    pub verdict: Option<Verdict>,
    /// The verdict in a sentence or two, with what went untested.
    pub summary: String,
    /// Why the build failed, or why a run that was needed did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// What went untested, though the recipe did not accept that. With nothing differing, it makes the verdict `inconclusive`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shortfall: Option<String>,
    /// Every full build that was made. Those whose purpose is `fix` are of a patched source, and count for no verdict.
    pub runs: Vec<Run>,
    /// The times that a few steps were run again alone. They count for no verdict.
    #[serde(default)]
    pub step_runs: Vec<StepRun>,
    /// The steps that were repeated under fresh seeds, after the full builds had agreed.
    #[serde(default)]
    pub stressed_steps: Vec<StressedStep>,
    /// Where `scheduling` matters, the jobs that reached a file in one order in the baseline and in the other in a run that differed.
    #[serde(default)]
    pub races: Vec<Race>,
    /// For each toolchain, how often its varied runs differed.
    #[serde(default)]
    pub rates: Vec<Rate>,
    pub factors: BTreeMap<Factor, FactorFinding>,
    pub differences: Vec<Difference>,
    /// The places to edit, the best first.
    #[serde(default)]
    pub lines: Vec<SourceLine>,
    /// The origins of the differences, earliest first.
    #[serde(default)]
    pub steps: Vec<Step>,
    /// The best first.
    #[serde(default)]
    pub fixes: Vec<Fix>,
    /// The root differences that a waiver covers.
    #[serde(default)]
    pub waived: Vec<Waived>,
    /// Filled in when the check ends.
    #[serde(default)]
    pub sections: Matrix,
    #[serde(default)]
    pub warnings: Vec<String>,
    /// How the rebuild compares with files that were built elsewhere, if the recipe gave any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub against: Option<AgainstReport>,
    /// For a recipe with a `package`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package: Option<PackageReport>,
    /// The result of an experiment, which has no verdict.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub experiment: Option<ExperimentReport>,
    /// The result of a bisection, which has no verdict.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bisection: Option<BisectionReport>,
    /// The tasks that are queued or running now.
    #[serde(default)]
    pub pending: Vec<Pending>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum State {
    Queued,
    Running,
    Finished,
    Cancelled,
    /// Our own trouble, which says nothing of the build.
    Errored,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    Reproducible,
    Nondeterministic,
    Failed,
    /// Nothing differed, but something went untested.
    Inconclusive,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Run {
    pub id: TaskId,
    pub purpose: Purpose,
    pub outcome: RunOutcome,
    pub host: String,
    pub toolchain: String,
    /// The toolchain's image, with the digest that its name had when the check began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    /// The factors that really had other values than in the baseline.
    pub varied: Vec<Factor>,
    pub plan: Plan,
    /// Whether its processes and files were recorded.
    #[serde(default)]
    pub traced: bool,
    pub started_at: DateTime<Utc>,
    pub seconds: f64,
    /// Equal for runs whose artifacts are all equal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Digest>,
    pub artifacts: Vec<Artifact>,
    /// How many more artifacts it made. A server lists 200, unless it is asked for all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unlisted_artifacts: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum RunOutcome {
    Built,
    Failed,
    TimedOut,
}

/// Some steps of a held run, repeated on its inputs under one plan, together with the steps that lead from them to the artifacts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StepRun {
    pub id: TaskId,
    pub purpose: Purpose,
    pub programs: Vec<String>,
    pub host: String,
    pub toolchain: String,
    pub varied: Vec<Factor>,
    pub plan: Plan,
    pub seconds: f64,
    /// Zero if the steps failed.
    pub repeats: u32,
    /// How many of those gave other artifacts than the held run.
    pub differing: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Rate {
    pub toolchain: String,
    /// The baseline and the varied runs, grouped by result, the commonest first.
    pub outcomes: Vec<Vec<TaskId>>,
    /// How many varied runs built, and how many of them differed from the baseline.
    pub runs: u32,
    pub differing: u32,
    /// The exact 95% interval of that share.
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FactorFinding {
    pub effect: Effect,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tried: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// Where toolchains disagree on a factor, the last of these stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Effect {
    NoEffect,
    Skipped,
    Pinned,
    NotTested,
    Matters,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Waived {
    /// The id of the difference.
    pub difference: String,
    pub reason: String,
    pub until: Option<NaiveDate>,
}

/// Sections against runs, with those that differ first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Matrix {
    /// How many sections there are in all, listed or not.
    pub total: usize,
    pub unstable: usize,
    pub rows: Vec<SectionRow>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SectionRow {
    pub location: Vec<Place>,
    pub stability: Stability,
    pub variants: Vec<Variant>,
}

/// One value of a section, and the runs that gave it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Variant {
    /// Null where the runs lack the section.
    pub sha256: Option<Digest>,
    pub size: u64,
    pub runs: Vec<TaskId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "kebab-case")]
pub enum Stability {
    #[strum(to_string = "differs from run to run")]
    DiffersBetweenRuns,
    #[strum(to_string = "differs only between hosts")]
    DiffersBetweenHosts,
    #[strum(to_string = "differs only between toolchains")]
    DiffersBetweenToolchains,
    #[strum(to_string = "built only once")]
    BuiltOnce,
    #[strum(to_string = "stable")]
    Stable,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Pending {
    pub id: TaskId,
    pub description: String,
    /// Where it runs, once a worker has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// What it waits for, until then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<String>,
}

impl State {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

impl StepRun {
    pub fn result_in_words(&self) -> String {
        match (self.repeats, self.differing) {
            (0, _) => "failed".into(),
            (1, 0) => "same bytes".into(),
            (1, _) => "other bytes".into(),
            (repeats, differing) => format!("{differing} of {repeats} differed"),
        }
    }
}

impl Stability {
    pub fn differs(self) -> bool {
        self < Self::BuiltOnce
    }
}

impl Report {
    /// A report on which nothing is known yet.
    pub fn queued(id: CheckId, project: String, created_at: DateTime<Utc>) -> Self {
        Self {
            schema_version: crate::SCHEMA_VERSION,
            id,
            url: None,
            project,
            created_at,
            commit: None,
            state: State::Queued,
            verdict: None,
            summary: String::new(),
            failure: None,
            shortfall: None,
            runs: Vec::new(),
            step_runs: Vec::new(),
            stressed_steps: Vec::new(),
            races: Vec::new(),
            rates: Vec::new(),
            factors: BTreeMap::new(),
            differences: Vec::new(),
            lines: Vec::new(),
            steps: Vec::new(),
            fixes: Vec::new(),
            waived: Vec::new(),
            sections: Matrix::default(),
            warnings: Vec::new(),
            against: None,
            package: None,
            experiment: None,
            bisection: None,
            pending: Vec::new(),
        }
    }

    /// Whether a CI job should pass: the bytes are the same, or waivers cover all that is not.
    pub fn passes(&self) -> bool {
        if let Some(package) = &self.package {
            // Whoever verifies a package asks where it came from. Its build need not be reproducible for that.
            return self.state == State::Finished
                && package.unverified_files == 0
                && self.against.as_ref().is_some_and(AgainstReport::passes);
        }
        // An unfinished diagnosis may not have come to the difference that no waiver covers.
        let is_excused = self.state == State::Finished && self.is_waived() && self.shortfall.is_none();
        (self.verdict == Some(Verdict::Reproducible) || is_excused)
            && self.against.as_ref().is_none_or(AgainstReport::passes)
    }

    /// The result against the given files, where it says more than the verdict: for a package, and for a reproducible
    /// build that does not match.
    pub fn match_result(&self) -> Option<MatchResult> {
        let against = self.against.as_ref()?;
        let is_headline = match &self.package {
            // One good wheel does not speak for the others, but one bad wheel is bad enough.
            Some(package) => package.unverified_files == 0 || !against.passes(),
            None => self.verdict == Some(Verdict::Reproducible) && !against.matches,
        };
        against.result.filter(|_| is_headline)
    }

    /// Ends a check before its time. A verdict that was already known stands.
    pub fn abandoned(mut self, state: State, why: &str) -> Self {
        self.summary = match self.verdict {
            Some(verdict) => format!("{why} The build is {verdict}, but the diagnosis is incomplete."),
            None => why.into(),
        };
        let how = if state == State::Cancelled { "cancelled" } else { "given up" };
        for finding in self.factors.values_mut().filter(|finding| finding.effect == Effect::NotTested) {
            finding.reason = Some(format!("the check was {how}"));
        }
        Self { state, ..self }
    }

    /// Cuts each run's list of artifacts short. Those in which a difference lies come first.
    pub fn abridged(mut self) -> Self {
        let differing: HashSet<_> =
            self.differences.iter().filter_map(|found| Some(&found.location.first()?.name)).collect();
        for run in self.runs.iter_mut().filter(|run| run.artifacts.len() > limits::REPORTED_ARTIFACTS) {
            run.artifacts.sort_by_key(|artifact| !differing.contains(&artifact.path));
            run.unlisted_artifacts = Some(run.artifacts.split_off(limits::REPORTED_ARTIFACTS).len());
        }
        self
    }

    /// The runs of the source as it is.
    pub fn unpatched_runs(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(|run| run.purpose != Purpose::Fix)
    }

    pub fn verified_fix(&self) -> Option<&Fix> {
        self.fixes.iter().find(|fix| fix.verified)
    }

    pub fn roots(&self) -> impl Iterator<Item = &Difference> {
        self.differences.iter().filter(|difference| difference.is_root())
    }

    /// The root differences from the given files that keep the check from passing.
    pub fn given_roots(&self) -> impl Iterator<Item = &Difference> {
        let failing = self.against.iter().filter(|against| !against.passes());
        failing.flat_map(|against| against.roots().filter(|root| against.waiver_of(root).is_none()))
    }

    /// An origin that reaches its artifact, and shares a factor with it or is the only one. Any other could be a wrong blame.
    pub fn origin_of(&self, root: &Difference) -> Option<&Step> {
        let mut reaching = self.steps.iter().filter(|step| step.reaches(root));
        let is_unblamed = |step: &&Step| step.factors.is_empty() || root.factors.is_empty();
        let only = reaching.clone().next().filter(|step| is_unblamed(step) && reaching.clone().count() == 1);
        reaching.find(|step| step.factors.iter().any(|factor| root.factors.contains(factor))).or(only)
    }

    pub fn waiver_of(&self, difference: &Difference) -> Option<&Waived> {
        self.waived.iter().find(|waived| waived.difference == difference.id)
    }

    /// Whether something differs and waivers cover all of it.
    pub fn is_waived(&self) -> bool {
        !self.waived.is_empty() && self.waived.len() == self.roots().count()
    }

    pub fn factors_with(&self, effect: Effect) -> impl Iterator<Item = Factor> {
        self.factors.iter().filter(move |(_, finding)| finding.effect == effect).map(|(factor, _)| *factor)
    }
}
