//! What a check tested, and what it takes to test again for one fault.

use std::collections::BTreeSet;

use samebits_model::difference::Difference;
use samebits_model::factor::Factor;
use samebits_model::recipe::Recipe;
use samebits_model::report::{Effect, Report};
use serde::{Deserialize, Serialize};

use super::fingerprint::without_versions;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scope {
    factors: BTreeSet<Factor>,
    /// Artifacts and globs, less their versions.
    names: BTreeSet<String>,
    toolchains: BTreeSet<String>,
    runs: u32,
}

#[derive(PartialEq)]
pub enum Retest {
    Gone,
    /// The recipe no longer asks for that test: it skips the factor, or has fewer artifacts, toolchains or runs.
    Declined,
    /// The recipe asks for these factors, and the check did not vary them.
    Missed(Vec<Factor>),
}

impl Scope {
    pub fn of(recipe: &Recipe, report: &Report) -> Self {
        let varied = report.unpatched_runs().flat_map(|run| run.varied.iter().copied());
        let fixed = report.factors_with(Effect::Pinned).filter(|factor| is_fixed_by_pinning(*factor));
        let has_hosts = report.unpatched_runs().any(|run| run.host != report.runs[0].host);
        let placed = has_hosts.then_some(Factor::Host).into_iter().chain(recipe.expect.map(|_| Factor::Toolchain));
        Self {
            factors: varied.chain(fixed).chain(placed).collect(),
            names: report
                .unpatched_runs()
                .flat_map(|run| &run.artifacts)
                .map(|artifact| &artifact.path)
                .chain(&recipe.artifacts)
                .map(|name| without_versions(name))
                .collect(),
            toolchains: recipe.effective_toolchains().into_iter().map(|toolchain| toolchain.name).collect(),
            runs: recipe.runs,
        }
    }

    /// What it took to see this one difference.
    pub fn narrowed_to(&self, root: &Difference, recipe: &Recipe) -> Self {
        let blamed: BTreeSet<_> = root.factors.iter().copied().filter(|factor| self.factors.contains(factor)).collect();
        // An artifact whose very name varies will have another once that is fixed, so its globs stand for it.
        let is_one_sided = [&root.a, &root.b].iter().any(|side| side.text.is_none() && side.hex.is_none());
        let artifact = root.location.first().map(|place| without_versions(&place.name));
        let names = match artifact.filter(|name| !is_one_sided && self.names.contains(name)) {
            Some(name) => BTreeSet::from([name]),
            None => recipe.artifacts.iter().map(|glob| without_versions(glob)).collect(),
        };
        Self { factors: if blamed.is_empty() { self.factors.clone() } else { blamed }, names, ..self.clone() }
    }

    /// Whether a check of this scope, which did not see a fault, shows that it is gone.
    pub fn retest(&self, fault: &Self, recipe: &Recipe) -> Retest {
        // A toolchain goes untested only by choice.
        let (declined, missed): (Vec<_>, Vec<_>) = fault
            .factors
            .difference(&self.factors)
            .partition(|factor| recipe.vary.skip.contains(factor) || **factor == Factor::Toolchain);
        let builds_as_much = self.names.is_superset(&fault.names)
            && self.toolchains.is_superset(&fault.toolchains)
            && self.runs >= fault.runs;
        if !missed.is_empty() {
            Retest::Missed(missed)
        } else if declined.is_empty() && builds_as_much {
            Retest::Gone
        } else {
            Retest::Declined
        }
    }
}

/// Setting TZ or LC_ALL for the build is a fix. Pinning HOME or PATH only hides a fault.
pub fn is_fixed_by_pinning(factor: Factor) -> bool {
    matches!(factor, Factor::Timezone | Factor::Locale)
}
