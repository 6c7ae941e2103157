//! What a worker says of itself.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::factor::Factor;
use crate::image::System;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Machine {
    /// Workers that share a system share this name.
    pub host: String,
    pub architecture: String,
    pub kernel: String,
    pub cpus: u32,
    /// The PATH that builds get.
    pub path: String,
    pub labels: BTreeSet<String>,
    /// The first line that each tool prints of its version.
    pub tools: BTreeMap<String, String>,
    /// The factors that it can neither hold nor vary, and why.
    pub untestable: BTreeMap<Factor, String>,
    /// Those of them that take another value in each run all the same.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub varies_anyway: BTreeSet<Factor>,
    /// Whether it can give the network to a fetch, a `prepare` or a build that asks for it.
    pub network: bool,
    /// The patterns of the images that it builds in.
    #[serde(default)]
    pub images: Vec<String>,
    /// Why it cannot build a Dockerfile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dockerfile_obstacle: Option<String>,
}

impl Machine {
    /// As a task saw it, which may have run in an image.
    pub fn within(self, image: Option<System>) -> Self {
        let Some(System { path, tools, untestable }) = image else { return self };
        Self { path, tools, untestable, ..self }
    }

    pub fn controls(&self, factor: Factor) -> bool {
        !self.untestable.contains_key(&factor)
    }

    /// Only then can a difference between the two be put down to the host.
    pub fn controls_as_much_as(&self, other: &Self) -> bool {
        self.untestable.keys().eq(other.untestable.keys())
    }

    pub fn has_labels(&self, labels: &[String]) -> bool {
        labels.iter().all(|label| self.labels.contains(label))
    }

    /// The tools that both have, in different versions: the name, ours and theirs.
    pub fn differing_tools<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (&'a str, &'a str, &'a str)> {
        self.tools.iter().filter_map(|(name, ours)| {
            let theirs = other.tools.get(name).filter(|theirs| *theirs != ours)?;
            Some((name.as_str(), ours.as_str(), theirs.as_str()))
        })
    }
}
