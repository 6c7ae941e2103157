//! Published packages: their names, what their files say of how they were made, and how their verification went.

mod purl;
mod verification;

use std::collections::BTreeMap;
use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::purl::{Ecosystem, Purl, python_name};
pub use self::verification::{NewVerification, Standing, Verification, VerificationSummary, VerifiedPackage};
use crate::against::MatchResult;
use crate::digest::Digest;
use crate::recipe::Recipe;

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
    /// How many other files pip may prefer to it, of those that the purl allows.
    pub other_files: usize,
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
    /// How many other files pip may install for this version. With any, the package does not pass.
    pub unverified_files: usize,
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
