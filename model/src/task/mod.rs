//! The work that the planner asks for.

mod description;
mod result;

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

pub use self::result::{Failure, FoundRecipes, Outcome, Resource, Snapshot, TaskResult};
use crate::artifact::Artifact;
use crate::digest::Digest;
use crate::factor::Clue;
use crate::image::Image;
use crate::image_build::ImageBuild;
use crate::limits;
use crate::machine::Machine;
use crate::package::Purl;
use crate::plan::Plan;
use crate::recipe::{Origin, Timeout, Variables};
use crate::slice::{Rerun, StepName};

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

fn contents<'a>(artifacts: impl Iterator<Item = &'a Artifact>) -> Vec<Digest> {
    let mut digests: Vec<_> =
        artifacts.filter(|artifact| artifact.link.is_none()).map(|artifact| artifact.sha256).collect();
    digests.sort();
    digests.dedup();
    digests
}
