//! Files that were built elsewhere, for our rebuild to be held against.

use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use super::Origin;
use super::locate::Key;
use super::source::check_http_url;
use super::validate::{Checked, at, check_inner_path, require};
use crate::digest::Digest;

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

    pub(super) fn validate(&self, key: &Key) -> Checked {
        require(self.origin().is_some(), key.clone(), "give `upload`, or `url` and `sha256`")?;
        at(key.field("url"), self.url.as_deref().map_or(Ok(()), check_http_url))?;
        at(key.field("name"), self.file_name().as_deref().map_or(Ok(()), check_inner_path))
    }
}
