//! How to build: `samebits.toml`, or the same keys as JSON.

mod against;
mod locate;
mod parse;
mod pull_request;
mod source;
mod validate;
mod waiver;
mod write;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::against::Against;
pub use self::parse::{RecipeError, Syntax};
pub use self::source::{LocalFolder, Origin, Source, check_git_url, check_http_url, check_revision};
pub use self::validate::{check_inner_path, check_name};
pub use self::waiver::Waiver;
use crate::factor::Factor;
use crate::image_build::ImageBuild;
use crate::package::Purl;

pub const FILE_NAME: &str = "samebits.toml";

pub const SOURCE_DATE_EPOCH: &str = "SOURCE_DATE_EPOCH";
/// As the value of that variable, it stands for the date of the commit that is built.
pub const COMMIT_DATE: &str = "commit";
/// The folder in HOME that holds `against.inputs`.
pub const INPUTS_FOLDER: &str = "published";

pub type Variables = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    /// A check joins the project of this name.
    pub name: String,
    /// A published package to verify. `source`, `build` and `against` are worked out from it where they are left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, example = "pkg:pypi/click@8.1.8")]
    pub package: Option<Purl>,
    /// Runs once for each toolchain, with the network. Every run starts from the folder and HOME that it leaves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prepare: Option<String>,
    /// Runs under `sh -ec`, in a fresh copy of the source.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub build: String,
    /// Globs or folders.
    #[serde(default)]
    pub artifacts: Vec<String>,
    /// Builds this file's image, in place of `build` and `artifacts`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dockerfile: Option<String>,
    /// The folder that the Dockerfile copies from. Left out, the build's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// The Dockerfile's stage to build. Left out, its last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// Values for the Dockerfile's `ARG`s.
    #[serde(default, skip_serializing_if = "Variables::is_empty")]
    pub build_args: Variables,
    /// Globs or folders that are source although git does not track them. One that begins with `/` starts at the top of
    /// the checkout.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub include: Vec<String>,
    /// At least this many for each toolchain.
    #[serde(default = "default_runs")]
    pub runs: u32,
    /// Spread the runs over at least this many hosts.
    #[serde(default = "default_hosts")]
    pub hosts: u32,
    #[serde(default)]
    pub timeout: Timeout,
    /// Lets `build` reach the network.
    #[serde(default)]
    pub network: bool,
    /// Stops at the verdict and the differences, with no search for factors, steps or a fix.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub verdict_only: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expect: Option<Expectation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// The same in every run. It wins over a factor, which is then `pinned`.
    #[serde(default)]
    pub env: Variables,
    #[serde(default, rename = "toolchain")]
    pub toolchains: Vec<Toolchain>,
    #[serde(default)]
    pub vary: Vary,
    #[serde(default)]
    pub budget: Budget,
    #[serde(default)]
    pub allow: Vec<Waiver>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub against: Option<Against>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Expectation {
    SameAcrossToolchains,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Toolchain {
    pub name: String,
    /// Labels that a worker must have.
    #[serde(default)]
    pub requires: Vec<String>,
    /// The OCI image to build in, instead of the worker's own system.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    #[serde(default)]
    pub env: Variables,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Vary {
    /// Held in every run.
    #[serde(default)]
    pub skip: Vec<Factor>,
    /// Not testing one of these makes the verdict `inconclusive`.
    #[serde(default)]
    pub require: Vec<Factor>,
}

/// When a diagnosis ends with what it knows. The runs that decide the verdict are always made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    /// Further runs for each toolchain. Left out, 48 and four for each of `runs`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runs: Option<u32>,
    /// Since the baseline began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<Timeout>,
}

/// A time limit, such as `90s` or `1h 30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String, example = "30m")]
pub struct Timeout(pub Duration);

impl Recipe {
    /// With its branch or tag replaced by the commit that a check found it at, if it came that far.
    pub fn at_commit(mut self, commit: Option<String>) -> Self {
        if let Some((source, commit)) = self.source.as_mut().filter(|source| source.git.is_some()).zip(commit) {
            source.rev = Some(commit);
        }
        self
    }

    pub fn image_build(&self) -> Option<ImageBuild> {
        Some(ImageBuild {
            dockerfile: self.dockerfile.clone()?,
            context: self.context.clone().unwrap_or_else(|| ".".into()),
            target: self.target.clone(),
            build_args: self.build_args.clone(),
        })
    }

    /// A Dockerfile's steps get no variable of the recipe's.
    pub fn sets_source_date(&self) -> bool {
        self.dockerfile.is_none()
            && self.effective_toolchains().iter().all(|toolchain| toolchain.env.contains_key(SOURCE_DATE_EPOCH))
    }

    pub fn diagnosis_runs(&self) -> u32 {
        self.budget.runs.unwrap_or((48 + 4 * self.runs).min(crate::limits::DIAGNOSIS_RUNS))
    }

    /// The runs that it takes if nothing differs.
    pub fn planned_runs(&self) -> u32 {
        self.runs.max(self.hosts) * self.toolchains.len().max(1) as u32
    }

    /// The toolchains to build with, each with the recipe's own `env` beneath its own. There is always one.
    pub fn effective_toolchains(&self) -> Vec<Toolchain> {
        let with_env = |toolchain: Toolchain| Toolchain {
            env: self.env.clone().into_iter().chain(toolchain.env).collect(),
            ..toolchain
        };
        self.toolchains_or_default().into_iter().map(with_env).collect()
    }

    pub fn toolchains_or_default(&self) -> Vec<Toolchain> {
        match self.toolchains[..] {
            [] => vec![Toolchain { name: "default".into(), ..Toolchain::default() }],
            _ => self.toolchains.clone(),
        }
    }
}

impl Toolchain {
    /// All that a worker must have to build with it.
    pub fn labels(&self) -> Vec<String> {
        self.requires.iter().cloned().chain(self.image.as_ref().map(|_| crate::image::LABEL.into())).collect()
    }

    pub fn source_date_epoch(&self) -> Option<i64> {
        self.env.get(SOURCE_DATE_EPOCH)?.parse().ok()
    }
}

/// The variable in `env` that takes a factor out of our hands, if any does.
pub fn pinning_variable(env: &Variables, factor: Factor) -> Option<&'static str> {
    factor.traits().pinned_by.iter().copied().find(|variable| env.contains_key(*variable))
}

fn default_runs() -> u32 {
    2
}

fn default_hosts() -> u32 {
    1
}

impl Default for Timeout {
    fn default() -> Self {
        Self(Duration::from_secs(30 * 60))
    }
}

impl TryFrom<String> for Timeout {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let invalid = |_| format!("{text:?} is not a duration such as \"90s\", \"30m\" or \"2h\"");
        humantime::parse_duration(&text).map(Self).map_err(invalid)
    }
}

impl From<Timeout> for String {
    fn from(timeout: Timeout) -> Self {
        timeout.to_string()
    }
}

impl fmt::Display for Timeout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}
