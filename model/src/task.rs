//! The work that the planner asks for, and what comes of it.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use crate::against::ContentsComparison;
use crate::artifact::Artifact;
use crate::coverage::Coverage;
use crate::difference::Comparison;
use crate::digest::Digest;
use crate::factor::Clue;
use crate::image::{Image, System};
use crate::image_build::ImageBuild;
use crate::limits;
use crate::machine::Machine;
use crate::package::{Purl, Release};
use crate::pass::Pass;
use crate::plan::Plan;
use crate::race::TracedRace;
use crate::recipe::{Origin, Timeout, Variables};
use crate::slice::{Rerun, RerunTally, Slice, StepName};
use crate::step::Origins;
use crate::stress::{StepTally, StressSet};
use crate::study::Commit;

const NAMED_PROGRAMS_BYTES: usize = 60;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Task {
    /// Unique within a check. Asking again for the same key means the same task.
    pub key: String,
    pub needs: Needs,
    pub work: Work,
}

/// Which workers may take a task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Needs {
    pub labels: Vec<String>,
    /// Any of these; empty for any host at all.
    pub hosts: Vec<String>,
    pub network: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Work {
    /// Turns a source into a snapshot.
    Fetch {
        origin: Origin,
        timeout: Timeout,
        recipe: Option<RecipeLookup>,
    },
    /// Takes in files that were built elsewhere: the one called `name`, or else an archive of them.
    Receive {
        origin: Origin,
        timeout: Timeout,
        name: Option<String>,
    },
    /// Finds a package's file in its registry, and reads how it was made.
    LookUpPackage {
        #[schema(value_type = String)]
        purl: Purl,
        tag_search: TagSearch,
        timeout: Timeout,
    },
    /// Finds what an image's name stands for now, so that all of a check's tasks build in the same one.
    Resolve {
        image: String,
        /// It is a Dockerfile's base, so it needs no shell.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_base: bool,
    },
    /// Gives the text of one file of a snapshot's source.
    ReadFile {
        snapshot: Digest,
        path: String,
    },
    /// Turns a snapshot into the one that a toolchain's runs start from.
    Prepare {
        script: Script,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        published: Option<ArchiveMembers>,
    },
    Build {
        script: Script,
        purpose: Purpose,
        artifacts: Vec<String>,
    },
    /// Explains how two runs' artifacts differ. Those that are equal are left out.
    Compare {
        a: Vec<Artifact>,
        b: Vec<Artifact>,
        clues: Vec<Clue>,
    },
    /// Decides whether a rebuild's artifacts and the given files of the same paths have the same contents.
    CompareContents {
        rebuilt: Vec<Artifact>,
        given: Vec<Artifact>,
    },
    /// Follows the differing artifacts of two traced runs back to where they began to differ.
    Retrace {
        #[serde(flatten)]
        pair: TracedPair,
        artifacts: Vec<String>,
        /// Programs that the build made are meant to differ, as they do between toolchains.
        #[serde(default)]
        ignores_programs: bool,
    },
    /// Follows the differing files of two images back to a Dockerfile's instructions.
    RetraceImage {
        #[serde(flatten)]
        pair: TracedPair,
        build: ImageBuild,
        /// The parts of each image that differ.
        parts: [Vec<Artifact>; 2],
    },
    /// Cuts the steps that lead to these artifacts out of the first run.
    Slice {
        #[serde(flatten)]
        pair: TracedPair,
        /// The blob with the inputs that it kept.
        inputs: Digest,
        artifacts: Vec<Artifact>,
        /// The steps to start from. Left empty, a few origins of each kind.
        steps: Vec<StepName>,
    },
    /// Runs a slice again, in place of the script's command.
    Rerun {
        script: Script,
        purpose: Purpose,
        rerun: Rerun,
    },
    /// Finds the parallel jobs that share a file on its way to these artifacts.
    FindRaces {
        #[serde(flatten)]
        pair: TracedPair,
        artifacts: Vec<String>,
    },
    /// Chooses the steps for stress runs, from two runs with the same artifacts.
    ChooseSteps {
        #[serde(flatten)]
        pair: TracedPair,
        inputs: Digest,
        artifacts: Vec<Artifact>,
    },
    /// Repeats each of those steps for this long: from a stress round on, or else once under the script's plan.
    Stress {
        script: Script,
        archive: Digest,
        seconds: f64,
    },
    /// Runs the compiler of a slice under seed after seed, with its dumps, for about this long.
    FindPass {
        script: Script,
        archive: Digest,
        seconds: f64,
    },
    /// Runs the script under the seeds of each round, until it writes other bytes to `output` than in the first.
    TryRounds {
        script: Script,
        output: String,
        rounds: Vec<u32>,
    },
    /// Turns a snapshot of the source into one with a patch applied.
    Patch {
        snapshot: Digest,
        patch: String,
    },
    /// Lists the members, symbols and flags that both original runs had and the patched one lacks.
    Audit {
        originals: [Yield; 2],
        patched: Yield,
    },
    /// Turns one commit into a snapshot.
    Checkout {
        repository: Repository,
        rev: String,
        timeout: Timeout,
    },
    /// Lists the commits from `good` to `bad`, along first parents.
    History {
        repository: Repository,
        good: String,
        bad: String,
        timeout: Timeout,
    },
}

/// Where to look for the tag of a package's version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TagSearch {
    /// The revision is known, or the source is no repository.
    Nowhere,
    /// In the repository that a crate names, if it names no commit.
    OwnRepository,
    /// In this one, unless the package names a commit.
    Repository(String),
}

/// A recipe's `against.inputs`, and the blob that they are members of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ArchiveMembers {
    pub archive: Digest,
    pub paths: Vec<String>,
}

/// A held run and a varied one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TracedPair {
    pub traces: [Digest; 2],
    /// The snapshot and the command in which to look for the lines that ran each origin.
    pub source: Digest,
    pub build: String,
    pub subdir: Option<String>,
}

/// What a run left.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Yield {
    pub artifacts: Vec<Artifact>,
    pub trace: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Repository {
    Url(String),
    /// An archive of a bare repository.
    Upload(Digest),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Tracing {
    #[default]
    Off,
    Hashes,
    /// Also keeps the generated files that were read, so that its steps can run again.
    Inputs,
    /// Also keeps every file that was read, which only a local blob store has room for.
    Contents,
}

/// Asks the fetch of a git source for the recipe that is in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RecipeLookup {
    pub path: String,
    /// For a pull request, the branch whose recipe is wanted too.
    pub base_branch: Option<String>,
}

/// The text of the recipes that a [`RecipeLookup`] found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FoundRecipes {
    pub own: Option<String>,
    pub base: Option<String>,
}

/// A recipe's command, with all that it runs in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Script {
    pub command: String,
    pub toolchain: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    /// Set if the command builds a Dockerfile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base_images: Option<Vec<Image>>,
    pub snapshot: Digest,
    pub subdir: Option<String>,
    pub env: Variables,
    pub plan: Plan,
    pub timeout: Timeout,
    pub network: bool,
    /// It takes the supervisor.
    #[serde(default)]
    pub tracing: Tracing,
    #[serde(default)]
    pub leftovers: Leftovers,
    /// As in the [`Snapshot`], if a traced run is to find out whether one reaches an artifact.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub compiled_by_prepare: Vec<String>,
}

/// The files that an earlier build left in the source, and that a run starts without. Paths are escaped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Leftovers {
    /// The worker finds out which of these, and of the files that match `artifacts`, the build makes again.
    Suspected(Vec<String>),
    /// A baseline has found that out.
    Known { suspected: Vec<String>, generated: Vec<String> },
}

impl Default for Leftovers {
    fn default() -> Self {
        Self::Suspected(Vec::new())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Purpose {
    /// Every factor held.
    Baseline,
    /// Every factor varied.
    Vary,
    /// Some factors varied, to learn which matter.
    Isolate,
    /// One more run, to catch a rare fault or to see that an outcome recurs.
    Repeat,
    /// A build with a fix applied, to prove it.
    Fix,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TaskResult {
    pub outcome: Outcome,
    pub started_at: DateTime<Utc>,
    pub seconds: f64,
    /// Of all that it ran in the sandbox.
    #[serde(default)]
    pub cpu_seconds: f64,
    /// The blob that holds the log, if anything was printed.
    pub log: Option<Digest>,
    /// The end of the log.
    pub log_tail: String,
    /// The blob that holds a run's trace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<Digest>,
    /// The blob that holds the inputs which it kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Digest>,
    /// A traced run asked git about a repository that the source lacks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub missed_git: bool,
    #[serde(default)]
    pub coverage: Coverage,
    /// The files of the source that a run started without, because the build makes them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generated: Option<Vec<String>>,
    /// For a task that ran in an image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub system: Option<System>,
}

/// How a task ended. Trouble of our own is an error, never an outcome.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Outcome {
    Snapshot(Snapshot),
    Resolved(Image),
    FoundPackage(Box<Release>),
    Read {
        text: String,
    },
    Built {
        artifacts: Vec<Artifact>,
    },
    Compared(Comparison),
    ComparedContents(ContentsComparison),
    Retraced(Origins),
    Sliced(Slice),
    /// The artifacts are those of the first repeat that differed, if one did.
    Reran {
        artifacts: Vec<Artifact>,
        tally: RerunTally,
    },
    FoundRaces {
        races: Vec<TracedRace>,
    },
    ChoseSteps(StressSet),
    /// One tally for each step of the set.
    Stressed {
        tallies: Vec<StepTally>,
    },
    FoundPass(Pass),
    TriedRounds {
        differing: Option<u32>,
    },
    Audited {
        losses: Vec<String>,
    },
    Listed {
        commits: Vec<Commit>,
    },
    Failed(Failure),
}

/// A source folder and a HOME, packed as one blob.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Snapshot {
    pub sha256: Digest,
    pub commit: Option<String>,
    pub committed_at: Option<DateTime<Utc>>,
    /// No branch or tag of its repository leads to the commit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unreachable: bool,
    /// How many objects, libraries and programs it already holds.
    pub compiled_count: u64,
    /// The first few of them. Those in HOME begin with `~/`.
    pub compiled_examples: Vec<String>,
    /// Those that `prepare` made from the project's own code, named in the same way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub compiled_by_prepare: Vec<String>,
    #[serde(default)]
    pub recipes: FoundRecipes,
}

/// A fault of the recipe or its source.
// It is no `std::error::Error`, so that `?` cannot turn it into trouble of our own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Failure {
    pub message: String,
    #[serde(default)]
    pub timed_out: bool,
    /// What it used more of than the worker allows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exceeded: Option<Resource>,
    /// The end of the log, in a report.
    #[serde(default)]
    pub log_tail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Resource {
    Memory,
    Processes,
    Disk,
}

impl Needs {
    pub fn met_by(&self, machine: &Machine) -> bool {
        machine.has_labels(&self.labels)
            && (self.hosts.is_empty() || self.hosts.contains(&machine.host))
            && (machine.network || !self.network)
    }

    /// The worker that is missing, if none of these will do.
    pub fn unmet_by(&self, fleet: &[Machine]) -> Option<String> {
        if fleet.iter().any(|machine| self.met_by(machine)) {
            return None;
        }
        let wants = [
            (!self.labels.is_empty()).then(|| {
                format!(" with the label{} {}", if self.labels.len() > 1 { "s" } else { "" }, self.labels.join(", "))
            }),
            (!self.hosts.is_empty()).then(|| format!(" on {}", self.hosts.join(" or "))),
            self.network.then(|| " that can give a task the network".into()),
        ];
        let wants: String = wants.into_iter().flatten().collect();
        Some(format!("a worker{wants}{}", if fleet.is_empty() { " (none is online, or all are drained)" } else { "" }))
    }
}

impl Script {
    /// A path of the source as the command sees it, if it lies in the command's folder.
    pub fn relative<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let subdir = Path::new(self.subdir.as_deref().unwrap_or_default());
        path.strip_prefix(subdir.strip_prefix(".").unwrap_or(subdir)).ok()
    }
}

impl Work {
    /// Whether a project's secrets go to the worker that does this.
    pub fn takes_secrets(&self) -> bool {
        matches!(self, Self::Fetch { .. } | Self::Prepare { .. } | Self::Checkout { .. } | Self::History { .. })
    }

    pub fn image(&self) -> Option<&Image> {
        match self {
            Self::Prepare { script, .. } => script.image.as_ref(),
            _ => self.build_script()?.image.as_ref(),
        }
    }

    /// For work that runs the build, or some of its steps.
    pub fn build_script(&self) -> Option<&Script> {
        match self {
            Self::Build { script, .. }
            | Self::Rerun { script, .. }
            | Self::Stress { script, .. }
            | Self::FindPass { script, .. }
            | Self::TryRounds { script, .. } => Some(script),
            _ => None,
        }
    }

    /// Whether an honest worker could answer so.
    pub fn can_end_in(&self, outcome: &Outcome) -> bool {
        match outcome {
            Outcome::Snapshot(_) => {
                matches!(self, Self::Fetch { .. } | Self::Prepare { .. } | Self::Patch { .. } | Self::Checkout { .. })
            }
            Outcome::Built { artifacts } => {
                matches!(self, Self::Build { .. } | Self::Receive { .. }) && artifacts.len() <= limits::ARTIFACTS
            }
            Outcome::Resolved(Image { name, digest }) => {
                matches!(self, Self::Resolve { image, .. } if image == name) && crate::image::is_digest(digest)
            }
            Outcome::Compared(_) => matches!(self, Self::Compare { .. }),
            Outcome::ComparedContents(_) => matches!(self, Self::CompareContents { .. }),
            Outcome::FoundPackage(_) => matches!(self, Self::LookUpPackage { .. }),
            Outcome::Retraced(_) => matches!(self, Self::Retrace { .. } | Self::RetraceImage { .. }),
            Outcome::Read { text } => {
                matches!(self, Self::ReadFile { .. }) && text.len() as u64 <= limits::SCRIPT_BYTES
            }
            Outcome::Sliced(_) => matches!(self, Self::Slice { .. }),
            Outcome::Reran { artifacts, tally } => {
                matches!(self, Self::Rerun { rerun, .. } if rerun.artifacts.len() == artifacts.len())
                    && tally.differing <= tally.repeats
            }
            Outcome::FoundRaces { .. } => matches!(self, Self::FindRaces { .. }),
            Outcome::ChoseSteps(_) => matches!(self, Self::ChooseSteps { .. }),
            Outcome::Stressed { .. } => matches!(self, Self::Stress { .. }),
            Outcome::FoundPass(_) => matches!(self, Self::FindPass { .. }),
            Outcome::TriedRounds { .. } => matches!(self, Self::TryRounds { .. }),
            Outcome::Audited { .. } => matches!(self, Self::Audit { .. }),
            Outcome::Listed { commits } => matches!(self, Self::History { .. }) && commits.len() <= limits::COMMITS + 1,
            Outcome::Failed(_) => !matches!(self, Self::Compare { .. }),
        }
    }

    /// The blobs that a worker must read to do this.
    pub fn inputs(&self) -> Vec<Digest> {
        match self {
            Self::Fetch { origin, .. } | Self::Receive { origin, .. } => match origin {
                Origin::Upload { sha256 } => vec![*sha256],
                _ => Vec::new(),
            },
            Self::Prepare { script, published } => {
                [script.snapshot].into_iter().chain(published.as_ref().map(|members| members.archive)).collect()
            }
            Self::Build { script, .. } | Self::TryRounds { script, .. } => vec![script.snapshot],
            Self::Compare { a, b, .. } | Self::CompareContents { rebuilt: a, given: b } => contents(a.iter().chain(b)),
            Self::Retrace { pair, .. } => vec![pair.traces[0], pair.traces[1], pair.source],
            Self::RetraceImage { pair, parts, .. } => {
                [contents(parts.iter().flatten()), vec![pair.traces[0], pair.traces[1], pair.source]].concat()
            }
            Self::Slice { pair, inputs, .. } => vec![pair.traces[0], pair.traces[1], pair.source, *inputs],
            Self::Rerun { script, rerun, .. } => vec![script.snapshot, rerun.archive],
            Self::FindRaces { pair, .. } => pair.traces.into(),
            Self::ChooseSteps { pair, inputs, .. } => vec![pair.traces[0], pair.traces[1], *inputs],
            Self::Stress { script, archive, .. } | Self::FindPass { script, archive, .. } => {
                vec![script.snapshot, *archive]
            }
            Self::Patch { snapshot, .. } | Self::ReadFile { snapshot, .. } => vec![*snapshot],
            Self::Resolve { .. } | Self::LookUpPackage { .. } => Vec::new(),
            Self::Audit { originals, patched } => {
                let runs = || originals.iter().chain([patched]);
                let traces: BTreeSet<_> = runs().filter_map(|run| run.trace).collect();
                contents(runs().flat_map(|run| &run.artifacts)).into_iter().chain(traces).collect()
            }
            Self::Checkout { repository, .. } | Self::History { repository, .. } => match repository {
                Repository::Upload(sha256) => vec![*sha256],
                Repository::Url(_) => Vec::new(),
            },
        }
    }
}

impl TaskResult {
    /// The blobs that must be stored before this counts.
    pub fn outputs(&self) -> Vec<Digest> {
        let made = match &self.outcome {
            Outcome::Snapshot(snapshot) => vec![snapshot.sha256],
            Outcome::Sliced(slice) => vec![slice.archive],
            Outcome::ChoseSteps(set) => vec![set.archive],
            Outcome::Built { artifacts } | Outcome::Reran { artifacts, .. } => contents(artifacts.iter()),
            _ => Vec::new(),
        };
        made.into_iter().chain(self.log).chain(self.trace).chain(self.inputs).collect()
    }
}

fn contents<'a>(artifacts: impl Iterator<Item = &'a Artifact>) -> Vec<Digest> {
    let mut digests: Vec<_> =
        artifacts.filter(|artifact| artifact.link.is_none()).map(|artifact| artifact.sha256).collect();
    digests.sort();
    digests.dedup();
    digests
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), timed_out: false, exceeded: None, log_tail: String::new() }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fetch { .. } => f.write_str("fetch the source"),
            Self::Receive { .. } => f.write_str("take in the files to match"),
            Self::Resolve { image, .. } => write!(f, "get the image {image}"),
            Self::ReadFile { path, .. } => write!(f, "read {path}"),
            Self::LookUpPackage { purl, .. } => write!(f, "look up {}", purl.short()),
            Self::Prepare { script, .. } => write!(f, "prepare ({})", script.toolchain),
            Self::CompareContents { .. } => f.write_str("compare the contents of the rebuild and the given files"),
            Self::Compare { .. } => f.write_str("compare two results"),
            Self::Retrace { .. } | Self::RetraceImage { .. } => f.write_str("match the traces of two runs"),
            Self::Slice { .. } => f.write_str("cut the differing steps out of the build"),
            Self::FindRaces { .. } => f.write_str("look for races in two traces"),
            Self::ChooseSteps { .. } => f.write_str("choose steps to repeat"),
            Self::Stress { script, .. } if script.plan.is_stress_round() => {
                write!(f, "repeat steps under fresh seeds ({})", script.toolchain)
            }
            Self::Stress { script, .. } => write!(f, "repeat steps under further values ({})", script.toolchain),
            Self::FindPass { script, .. } => write!(f, "look for the compiler's pass ({})", script.toolchain),
            Self::TryRounds { .. } => f.write_str("repeat a step under several seeds"),
            Self::Patch { .. } => f.write_str("apply a patch"),
            Self::Audit { .. } => f.write_str("see that the fix loses nothing"),
            Self::Checkout { rev, .. } => write!(f, "check out {rev}"),
            Self::History { .. } => f.write_str("list the commits"),
            Self::Build { script, purpose, .. } => {
                write!(f, "{purpose} run ({}), varying {}", script.toolchain, varied_in_words(script, *purpose))
            }
            Self::Rerun { script, purpose, rerun } => {
                let steps = crate::text::clip(&rerun.programs.join(", "), NAMED_PROGRAMS_BYTES);
                write!(f, "re-run {steps} ({}), varying {}", script.toolchain, varied_in_words(script, *purpose))
            }
        }
    }
}

fn varied_in_words(script: &Script, purpose: Purpose) -> String {
    let varied: Vec<_> = script.plan.varied.iter().map(ToString::to_string).collect();
    match varied.len() {
        0 => "nothing".into(),
        1..=3 => varied.join(", "),
        many if purpose == Purpose::Isolate => format!("{many} factors"),
        _ => "all that it can".into(),
    }
}
