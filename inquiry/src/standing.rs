//! What is known to be wrong on one branch, and so whether a check is news.

use std::collections::{BTreeMap, BTreeSet};

use samebits_model::difference::Difference;
use samebits_model::digest::Digest;
use samebits_model::factor::Factor;
use samebits_model::ids::CheckId;
use samebits_model::recipe::Recipe;
use samebits_model::report::{Effect, Report, Verdict};
use samebits_model::section::PlaceKind;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Standing {
    /// The newest check that has been taken in.
    latest: Option<CheckId>,
    pub last_good_commit: Option<String>,
    /// By fingerprint.
    open: BTreeMap<String, Fault>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Fault {
    is_waived: bool,
    was_alerted: bool,
    /// What the last check that saw it covered.
    coverage: Coverage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Coverage {
    factors: BTreeSet<Factor>,
    artifacts: BTreeSet<String>,
    toolchains: BTreeSet<String>,
    runs: u32,
}

#[derive(Debug, Default)]
pub struct News<'r> {
    /// One root for each fault that nobody has been told of.
    pub regressions: Vec<&'r Difference>,
    pub has_recovered: bool,
}

impl Standing {
    /// Takes in a finished check. `position` orders it in the history. What `trunk` knows already is no news here.
    pub fn update<'r>(
        &mut self,
        position: CheckId,
        recipe: &Recipe,
        report: &'r Report,
        trunk: Option<&Standing>,
    ) -> News<'r> {
        if Some(position) < self.latest
            || !matches!(report.verdict, Some(Verdict::Reproducible | Verdict::Nondeterministic))
        {
            return News::default();
        }
        self.latest = Some(position);
        let (coverage, before) = (Coverage::of(recipe, report), self.clone());

        // A run that did not build may be the one that would have shown the fault.
        let is_whole = report.runs.iter().all(|run| run.failure.is_none());
        self.open.retain(|_, fault| !(is_whole && coverage.includes(&fault.coverage)));
        let mut roots: Vec<_> = report.roots().map(|root| (report.waiver_of(root).is_some(), root)).collect();
        roots.sort_by_key(|(is_waived, _)| *is_waived);
        let (mut news, mut seen) = (News::default(), BTreeSet::new());
        for (is_waived, root) in roots.into_iter().filter(|(_, root)| seen.insert(fingerprint(root))) {
            let key = fingerprint(root);
            let is_news = !is_waived && !before.knows(&key) && !trunk.is_some_and(|trunk| trunk.knows(&key));
            news.regressions.extend(is_news.then_some(root));
            let was_alerted = is_news || before.open.get(&key).is_some_and(|fault| fault.was_alerted);
            self.open.insert(key, Fault { is_waived, was_alerted, coverage: coverage.clone() });
        }

        let is_clean = (report.verdict == Some(Verdict::Reproducible) || report.is_waived())
            && self.open.values().all(|fault| fault.is_waived && !fault.was_alerted);
        news.has_recovered = is_clean && before.open.values().any(|fault| fault.was_alerted);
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
        let varied = report.runs.iter().flat_map(|run| run.varied.iter().copied());
        // Setting TZ or LC_ALL for the build is a fix. Pinning HOME or PATH only hides the fault.
        let mended =
            report.factors_with(Effect::Pinned).filter(|factor| matches!(factor, Factor::Timezone | Factor::Locale));
        let has_hosts = report.runs.iter().any(|run| run.host != report.runs[0].host);
        let placed = has_hosts.then_some(Factor::Host).into_iter().chain(recipe.expect.map(|_| Factor::Toolchain));
        Self {
            factors: varied.chain(mended).chain(placed).collect(),
            artifacts: recipe.artifacts.iter().map(|glob| without_versions(glob)).collect(),
            toolchains: recipe.effective_toolchains().into_iter().map(|toolchain| toolchain.name).collect(),
            runs: recipe.runs,
        }
    }

    fn includes(&self, other: &Self) -> bool {
        self.factors.is_superset(&other.factors)
            && self.artifacts.is_superset(&other.artifacts)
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

/// Drops the words that hold a digit: `tally-1.2rc1-3f9a.tar.gz` is `tally.tar.gz`. The first word of a name stays.
fn without_versions(path: &str) -> String {
    let plain = |name: &str| {
        let words = name.split(['.', '-', '_', '+', '~']).enumerate();
        let kept = words.filter(|(index, word)| *index == 0 || !word.contains(|c: char| c.is_ascii_digit()));
        kept.map(|(_, word)| word).collect::<Vec<_>>().join(".")
    };
    path.split('/').map(plain).collect::<Vec<_>>().join("/")
}
