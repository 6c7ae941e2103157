//! A known difference: still shown, but it raises no alert and fails no CI job.

use chrono::NaiveDate;
use globset::{Glob, GlobMatcher};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::difference::{Cause, Difference};
use crate::section::Place;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Waiver {
    /// A glob for each level, from the artifact inwards. Deeper levels are covered too.
    pub location: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    pub reason: String,
    /// The last day, in UTC, on which it holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<NaiveDate>,
}

impl Waiver {
    /// A test of whether this waiver covers a difference, whatever the date.
    pub fn matcher(&self) -> impl Fn(&Difference) -> bool {
        let covers = self.location_matcher();
        move |difference| self.cause.is_none_or(|cause| cause == difference.cause) && covers(&difference.location)
    }

    /// As [`matcher`](Self::matcher), whatever the cause.
    pub fn location_matcher(&self) -> impl Fn(&[Place]) -> bool {
        let globs: Option<Vec<GlobMatcher>> =
            self.location.iter().map(|level| Some(Glob::new(level).ok()?.compile_matcher())).collect();
        move |location| {
            let Some(globs) = &globs else { return false };
            globs.len() <= location.len() && globs.iter().zip(location).all(|(glob, place)| glob.is_match(&place.name))
        }
    }

    pub fn holds_on(&self, day: NaiveDate) -> bool {
        self.until.is_none_or(|until| day <= until)
    }

    /// An error names the field.
    pub fn check(&self) -> Result<(), (&'static str, String)> {
        if !(1..=16).contains(&self.location.len())
            || self.location.iter().any(|level| level.len() > 1024 || level.contains('\0'))
        {
            return Err(("location", "give 1 to 16 globs, from the artifact inwards".into()));
        }
        if let Some(error) = self.location.iter().find_map(|level| Glob::new(level).err()) {
            return Err(("location", error.to_string()));
        }
        if self.reason.trim().is_empty() || self.reason.len() > 1024 || self.reason.contains(char::is_control) {
            return Err(("reason", "say on one line, in at most 1024 bytes, why this difference is allowed".into()));
        }
        Ok(())
    }
}
