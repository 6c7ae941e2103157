//! What is known to be wrong on one branch, and so whether a check is news.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex_lite::Regex;
use samebits_model::difference::Difference;
use samebits_model::digest::Digest;
use samebits_model::factor::Factor;
use samebits_model::ids::CheckId;
use samebits_model::recipe::Recipe;
use samebits_model::report::{Effect, Report, Verdict};
use samebits_model::section::PlaceKind;
use samebits_model::task::Purpose;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BranchAlertState {
    /// The newest check that has been taken in.
    latest: Option<CheckId>,
    pub last_good_commit: Option<String>,
    /// By fingerprint.
    open: BTreeMap<String, Fault>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Fault {
    is_waived: bool,
    /// Subscribers were told of it, and wait to hear that it is gone.
    was_alerted: bool,
    /// What a check must cover to show that it is gone.
    shown_by: Coverage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Coverage {
    factors: BTreeSet<Factor>,
    /// Artifacts and globs, less their versions.
    names: BTreeSet<String>,
    toolchains: BTreeSet<String>,
    runs: u32,
}

#[derive(Debug, Default)]
pub struct AlertChanges<'r> {
    /// One root for each fault that nobody has been told of.
    pub regressions: Vec<&'r Difference>,
    pub has_recovered: bool,
}

impl BranchAlertState {
    /// Takes in a finished check. `position` orders it in the history. What `trunk` knows already is no news here.
    pub fn update<'r>(
        &mut self,
        position: CheckId,
        recipe: &Recipe,
        report: &'r Report,
        trunk: Option<&BranchAlertState>,
    ) -> AlertChanges<'r> {
        if Some(position) < self.latest
            || !matches!(report.verdict, Some(Verdict::Reproducible | Verdict::Nondeterministic))
        {
            return AlertChanges::default();
        }
        self.latest = Some(position);
        let (coverage, before) = (Coverage::of(recipe, report), self.clone());

        // A run that did not build may be the one that would have shown the fault.
        let is_whole = report.unpatched_runs().all(|run| run.failure.is_none() || run.purpose == Purpose::Baseline);
        self.open.retain(|_, fault| !(is_whole && coverage.includes(&fault.shown_by)));
        let mut roots: Vec<_> = report.roots().map(|root| (report.waiver_of(root).is_some(), root)).collect();
        roots.sort_by_key(|(is_waived, _)| *is_waived);
        let (mut news, mut seen) = (AlertChanges::default(), BTreeSet::new());
        for (is_waived, root) in roots.into_iter().filter(|(_, root)| seen.insert(fingerprint(root))) {
            let key = fingerprint(root);
            let is_news = !is_waived && !before.knows(&key) && !trunk.is_some_and(|trunk| trunk.knows(&key));
            news.regressions.extend(is_news.then_some(root));
            let was_alerted = is_news || before.open.get(&key).is_some_and(|fault| fault.was_alerted);
            self.open.insert(key, Fault { is_waived, was_alerted, shown_by: coverage.narrowed_to(root, recipe) });
        }

        if !news.regressions.is_empty() {
            // A fault that checks no longer cover must not hold up the recovery from this new one.
            self.open
                .iter_mut()
                .filter(|(key, _)| !seen.contains(*key))
                .for_each(|(_, fault)| fault.was_alerted = false);
        }

        let awaits_recovery = |alert_state: &Self| alert_state.open.values().any(|fault| fault.was_alerted);
        let is_explained = report.verdict == Some(Verdict::Reproducible) || !seen.is_empty();
        news.has_recovered = is_explained && awaits_recovery(&before) && !awaits_recovery(self);
        let is_clean = report.passes() && !awaits_recovery(self);
        if is_clean && report.commit.is_some() {
            self.last_good_commit.clone_from(&report.commit);
        }
        news
    }

    fn knows(&self, fingerprint: &str) -> bool {
        self.open.get(fingerprint).is_some_and(|fault| !fault.is_waived)
    }
}

impl Coverage {
    fn of(recipe: &Recipe, report: &Report) -> Self {
        let varied = report.unpatched_runs().flat_map(|run| run.varied.iter().copied());
        // Setting TZ or LC_ALL for the build is a fix. Pinning HOME or PATH only hides the fault.
        let fixed =
            report.factors_with(Effect::Pinned).filter(|factor| matches!(factor, Factor::Timezone | Factor::Locale));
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
    fn narrowed_to(&self, root: &Difference, recipe: &Recipe) -> Self {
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

    fn includes(&self, other: &Self) -> bool {
        self.factors.is_superset(&other.factors)
            && self.names.is_superset(&other.names)
            && self.toolchains.is_superset(&other.toolchains)
            && self.runs >= other.runs
    }
}

/// The artifact, the kind of section and the cause. Members, symbols, offsets, values and version numbers are left
/// out, because unrelated commits change them.
pub fn fingerprint(difference: &Difference) -> String {
    let named = |kind| difference.location.iter().find(|place| place.kind == kind).map_or("", |place| &place.name);
    // `.text.main` and `.rodata.str1.8` are kinds of `.text` and `.rodata`.
    let section = named(PlaceKind::Section).split('.').find(|part| !part.is_empty()).unwrap_or_default();
    let digest =
        Digest::of(format!("{}\n{section}\n{}", without_versions(named(PlaceKind::Artifact)), difference.cause));
    digest.to_string()[..16].into()
}

/// Drops dotted versions, and hashes or dates of seven digits or more: `tally-1.2rc1-3f9a0c1-arm64.so` is `tally-arm64.so`.
fn without_versions(path: &str) -> String {
    static VERSION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[-_+~.]?v?[0-9]+(\.[0-9]+)+([a-z]+[0-9]+)?|[-_+~.]g?[0-9a-f]{7,}\b").expect("the pattern is valid")
    });
    VERSION.replace_all(path, "").into()
}
