//! Files that were built elsewhere, for our rebuild to be held against.

use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use super::Origin;
use super::locate::Key;
use super::source::check_http_url;
use super::validate::{Checked, at, check_inner_path, require};
use crate::against::MatchResult;
use crate::digest::Digest;

const MOST_INPUTS: usize = 8;

/// An `upload`, or a `url` with its `sha256`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Against {
    /// With `name`, one file. Without, an archive of several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upload: Option<Digest>,
    /// One file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Digest>,
    /// The artifact that the one file should equal. Left out, the end of `url`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The least result that passes. Left out, `identical`, or `same-contents` for a `package`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accept: Option<MatchResult>,
    /// Members of the one file that the build needs, such as a lock file. `prepare` finds them in `~/published`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<String>,
}

impl Against {
    /// `None` only if validation refuses it.
    pub fn origin(&self) -> Option<Origin> {
        match (self.upload, &self.url, self.sha256) {
            (Some(sha256), None, None) => Some(Origin::Upload { sha256 }),
            (None, Some(url), Some(sha256)) => Some(Origin::Url { url: url.clone(), sha256 }),
            _ => None,
        }
    }

    /// `None` for an archive.
    pub fn file_name(&self) -> Option<String> {
        let end_of_url = || {
            let url = Url::parse(self.url.as_deref()?).ok()?;
            Some(
                percent_encoding::percent_decode_str(url.path_segments()?.next_back()?)
                    .decode_utf8_lossy()
                    .into_owned(),
            )
        };
        self.name.clone().or_else(end_of_url)
    }

    /// Whether it leaves the file to a recipe's `package`.
    pub fn names_no_file(&self) -> bool {
        *self == Self { accept: self.accept, ..Self::default() }
    }

    pub(super) fn validate(&self, key: &Key, has_package: bool) -> Checked {
        let is_found = self.origin().is_some() || (has_package && self.names_no_file());
        require(is_found, key.clone(), "give `upload`, or `url` and `sha256`")?;
        let advice = "must be `identical` or `same-contents`; a waiver allows one difference";
        require(self.accept != Some(MatchResult::Different), key.field("accept"), advice)?;
        let inputs = key.field("inputs");
        require(self.inputs.len() <= MOST_INPUTS, inputs.clone(), format!("at most {MOST_INPUTS} are allowed"))?;
        require(self.inputs.is_empty() || self.file_name().is_some(), inputs.clone(), "needs `url` or `name`")?;
        self.inputs.iter().enumerate().try_for_each(|(index, path)| at(inputs.index(index), check_inner_path(path)))?;
        at(key.field("url"), self.url.as_deref().map_or(Ok(()), check_http_url))?;
        at(key.field("name"), self.file_name().as_deref().map_or(Ok(()), check_inner_path))
    }
}
