//! Decides whether a branch has regressed or recovered. Alerts and the dashboard's history both follow this.

mod fingerprint;
mod scope;

use std::collections::{BTreeMap, BTreeSet};

use samebits_model::difference::Difference;
use samebits_model::factor::Factor;
use samebits_model::ids::CheckId;
use samebits_model::recipe::Recipe;
use samebits_model::report::{Report, Verdict};
use samebits_model::task::Purpose;
use serde::{Deserialize, Serialize};

pub use self::fingerprint::fingerprint;
pub use self::scope::is_fixed_by_pinning;
use self::scope::{Retest, Scope};

/// What is known to be wrong on one branch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BranchState {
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
    shown_by: Scope,
}

#[derive(Debug, Default)]
pub struct AlertChanges<'r> {
    /// One root for each fault that nobody has been told of.
    pub regressions: Vec<&'r Difference>,
    pub has_recovered: bool,
}

impl BranchState {
    /// Takes in a finished check. `position` orders it in the history. What `trunk` knows already is no news here.
    pub fn update<'r>(
        &mut self,
        position: CheckId,
        recipe: &Recipe,
        report: &'r Report,
        trunk: Option<&BranchState>,
    ) -> AlertChanges<'r> {
        if self.is_ahead_of(position) || !is_conclusive(report, &[]) {
            return AlertChanges::default();
        }
        self.latest = Some(position);
        let (scope, before) = (Scope::of(recipe, report), self.clone());

        // A run that did not build may be the one that would have shown the fault.
        let is_whole = report.unpatched_runs().all(|run| run.failure.is_none() || run.purpose == Purpose::Baseline);
        self.open.retain(|_, fault| !(is_whole && scope.retest(&fault.shown_by, recipe) == Retest::Gone));
        let mut roots: Vec<_> = report.roots().map(|root| (report.waiver_of(root).is_some(), root)).collect();
        roots.sort_by_key(|(is_waived, _)| *is_waived);
        let (mut news, mut seen) = (AlertChanges::default(), BTreeSet::new());
        for (is_waived, root) in roots.into_iter().filter(|(_, root)| seen.insert(fingerprint(root))) {
            let key = fingerprint(root);
            let is_news = !is_waived && !before.knows(&key) && !trunk.is_some_and(|trunk| trunk.knows(&key));
            news.regressions.extend(is_news.then_some(root));
            let was_alerted = is_news || before.open.get(&key).is_some_and(|fault| fault.was_alerted);
            self.open.insert(key, Fault { is_waived, was_alerted, shown_by: scope.narrowed_to(root, recipe) });
        }

        if !news.regressions.is_empty() {
            // A fault that checks no longer cover must not hold up the recovery from this new one.
            self.open
                .iter_mut()
                .filter(|(key, _)| !seen.contains(*key))
                .for_each(|(_, fault)| fault.was_alerted = false);
        }

        let awaits_recovery = |branch: &Self| branch.open.values().any(|fault| fault.was_alerted);
        let is_explained = report.verdict == Some(Verdict::Reproducible) || !seen.is_empty();
        news.has_recovered = is_explained && awaits_recovery(&before) && !awaits_recovery(self);
        let is_clean = report.passes() && !awaits_recovery(self);
        if is_clean && report.commit.is_some() {
            self.last_good_commit.clone_from(&report.commit);
        }
        news
    }

    /// The factors that keep a passing check from clearing the branch, because it did not vary them.
    pub fn untested_by(&self, recipe: &Recipe, report: &Report) -> Vec<Factor> {
        let (scope, mut untested) = (Scope::of(recipe, report), BTreeSet::new());
        for fault in self.open.values().filter(|fault| report.passes() && fault.was_alerted && !fault.is_waived) {
            if let Retest::Missed(factors) = scope.retest(&fault.shown_by, recipe) {
                untested.extend(factors);
            }
        }
        untested.into_iter().collect()
    }

    /// Whether it has taken in a newer check than this.
    pub fn is_ahead_of(&self, position: CheckId) -> bool {
        Some(position) < self.latest
    }

    fn knows(&self, fingerprint: &str) -> bool {
        self.open.get(fingerprint).is_some_and(|fault| !fault.is_waived)
    }
}

/// Whether a check says how its branch stands. `untested` is from [`BranchState::untested_by`].
pub fn is_conclusive(report: &Report, untested: &[Factor]) -> bool {
    matches!(report.verdict, Some(Verdict::Reproducible | Verdict::Nondeterministic)) && untested.is_empty()
}
