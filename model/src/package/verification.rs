//! A list of packages, and the table of their results.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use crate::against::MatchResult;
use crate::ids::{CheckId, VerificationId};
use crate::report::{Report, State};
use crate::text::{counted, list};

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
    /// Null if nothing was compared, or other files were left unverified.
    pub result: Option<MatchResult>,
    pub passes: bool,
    pub summary: String,
}

/// A package's result in a word or two, in the order of a summary.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Standing {
    Identical,
    SameContents,
    Waived,
    Different,
    #[strum(to_string = "not verified")]
    NotVerified,
    Pending,
}

impl Verification {
    pub fn of(packages: Vec<VerifiedPackage>) -> Self {
        let mut counts = BTreeMap::new();
        packages.iter().for_each(|package| *counts.entry(package.standing()).or_insert(0) += 1);
        let counts = counts.into_iter().map(|(standing, count)| format!("{count} {standing}"));
        let has_ended = packages.iter().all(|package| package.state.has_ended());
        Self {
            schema_version: crate::SCHEMA_VERSION,
            id: None,
            url: None,
            summary: format!("{}: {}.", counted(packages.len(), "package"), list(counts)),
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
            result: report.match_result(),
            passes: report.passes(),
            summary: report.summary.clone(),
        }
    }

    pub fn unchecked(package: String, summary: String) -> Self {
        Self { package, check: None, state: State::Finished, result: None, passes: false, summary }
    }

    pub fn standing(&self) -> Standing {
        match self.result {
            _ if !self.state.has_ended() => Standing::Pending,
            Some(MatchResult::Identical) => Standing::Identical,
            Some(MatchResult::SameContents) => Standing::SameContents,
            Some(MatchResult::Different) if self.passes => Standing::Waived,
            Some(MatchResult::Different) => Standing::Different,
            None => Standing::NotVerified,
        }
    }
}
