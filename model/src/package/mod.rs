//! Published packages: their names, what their files say of how they were made, and how their verification went.

mod purl;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::purl::{Ecosystem, Purl, python_name};
use crate::against::MatchResult;
use crate::digest::Digest;
use crate::ids::{CheckId, VerificationId};
use crate::recipe::Recipe;
use crate::report::{Report, State};

/// What a registry and the published file tell. Its publisher wrote all of it, so none of it is trusted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Release {
    pub file: PublishedFile,
    pub uploaded_at: Option<DateTime<Utc>>,
    pub facts: Facts,
    /// The tag that bears its version, if a repository was asked for one.
    pub tag: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PublishedFile {
    pub name: String,
    pub url: String,
    pub sha256: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Facts {
    Wheel(WheelFacts),
    Crate(CrateFacts),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct WheelFacts {
    /// How many more wheels the release has.
    pub other_wheels: usize,
    pub source_archive: Option<PublishedFile>,
    /// Such as `flit 3.10.1`.
    pub generator: Option<String>,
    /// The time that all its members have, in Unix seconds.
    pub single_time: Option<i64>,
    /// The commonest time outside `.dist-info`.
    pub source_time: Option<i64>,
    /// The members there that have another, if they are few.
    pub other_times: BTreeMap<String, i64>,
    /// Whether most members are writable by their group, as under a umask of 002.
    pub is_group_writable: bool,
    pub is_from_windows: bool,
    /// Its metadata says `UNKNOWN` for what was not given, as setuptools did before 62.2.
    pub has_unknown_fields: bool,
    /// It has a licence and no `License-File` line, which setuptools writes since 57.
    pub has_unlisted_licence: bool,
    /// The mode of its RECORD lacks a file type, as it did before 0.40 of the package `wheel`.
    pub has_untyped_record: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CrateFacts {
    pub repository: Option<String>,
    pub commit: Option<String>,
    /// Within the repository.
    pub folder: Option<String>,
    /// It was packaged with changes that were not committed.
    pub is_dirty: bool,
    pub has_lockfile: bool,
    /// It depends on crates beside it, which its lock file takes from the registry.
    pub has_sibling_dependencies: bool,
}

/// The part of a report that is about a recipe's `package`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PackageReport {
    #[schema(value_type = String)]
    pub purl: Purl,
    /// What it was rebuilt from. Null until that is known, as is `recipe`.
    pub rebuilt_from: Option<SourceKind>,
    /// The recipe that came nearest, with every key filled in.
    pub recipe: Option<Box<Recipe>>,
    /// Each recipe that was built, in order.
    pub tries: Vec<Try>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SourceKind {
    SourceArchive,
    Repository,
    /// A folder, or files in the recipe.
    Upload,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Try {
    /// Such as `with SOURCE_DATE_EPOCH`.
    pub name: String,
    /// Null if it did not build.
    pub result: Option<MatchResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewVerification {
    /// Package URLs on a line each, or the text of a `Cargo.lock` or of a pinned requirements file.
    pub packages: String,
    /// Keys for each package's recipe, as TOML or JSON, such as `[source]`, `[[toolchain]]` or `[[allow]]`.
    #[serde(default)]
    pub recipe: String,
}

/// The checks of a list of packages.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Verification {
    pub schema_version: u32,
    /// Null unless it is on a server, as is `url`.
    pub id: Option<VerificationId>,
    pub url: Option<String>,
    /// How many packages have each result.
    pub summary: String,
    pub has_ended: bool,
    /// Whether it has ended, and every package passed.
    pub passes: bool,
    pub packages: Vec<VerifiedPackage>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct VerificationSummary {
    pub id: VerificationId,
    pub url: String,
    pub submitted_by: String,
    pub created_at: DateTime<Utc>,
    /// How many packages it checks, and how many of those have passed.
    pub checks: u64,
    pub passed: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct VerifiedPackage {
    /// Its purl, or the entry as the list had it.
    pub package: String,
    /// Null for an entry that cannot be checked.
    pub check: Option<CheckId>,
    pub state: State,
    /// Null if nothing was compared.
    pub result: Option<MatchResult>,
    pub passes: bool,
    pub summary: String,
}

impl fmt::Display for Try {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.result.map_or("not built".into(), |result| result.to_string()))
    }
}

impl PublishedFile {
    /// Whether it is a wheel for one platform.
    pub fn is_native(&self) -> bool {
        self.name.ends_with(".whl") && !self.name.ends_with("-none-any.whl")
    }
}

impl Verification {
    pub fn of(packages: Vec<VerifiedPackage>) -> Self {
        let mut counts = BTreeMap::new();
        packages.iter().for_each(|package| *counts.entry(package.standing()).or_insert(0) += 1);
        let counts = counts.into_iter().map(|((_, words), count)| format!("{count} {words}"));
        let has_ended = packages.iter().all(|package| package.state.has_ended());
        Self {
            schema_version: crate::SCHEMA_VERSION,
            id: None,
            url: None,
            summary: format!("{}: {}.", crate::text::counted(packages.len(), "package"), crate::text::list(counts)),
            has_ended,
            passes: packages.iter().all(|package| package.passes),
            packages,
        }
    }

    pub fn worst_first(&self) -> Vec<&VerifiedPackage> {
        let mut packages: Vec<_> = self.packages.iter().collect();
        packages.sort_by_key(|package| (!package.state.has_ended(), package.passes, Reverse(package.result)));
        packages
    }
}

impl VerifiedPackage {
    pub fn of(report: &Report) -> Self {
        Self {
            package: report.package.as_ref().map_or(report.project.clone(), |package| package.purl.short()),
            check: Some(report.id),
            state: report.state,
            result: report.against.as_ref().and_then(|against| against.result),
            passes: report.passes(),
            summary: report.summary.clone(),
        }
    }

    pub fn unchecked(package: String, summary: String) -> Self {
        Self { package, check: None, state: State::Finished, result: None, passes: false, summary }
    }

    /// Its place in a summary, and its result in a word or two.
    pub fn standing(&self) -> (u8, &'static str) {
        match self.result {
            _ if !self.state.has_ended() => (5, "pending"),
            Some(MatchResult::Identical) => (0, "identical"),
            Some(MatchResult::SameContents) => (1, "same-contents"),
            Some(MatchResult::Different) if self.passes => (2, "waived"),
            Some(MatchResult::Different) => (3, "different"),
            None => (4, "not verified"),
        }
    }
}
