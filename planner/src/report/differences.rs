//! Merges a check's comparisons into one list, in which each difference stands once.

use std::collections::{BTreeSet, HashMap};

use samebits_model::difference::Difference;
use samebits_model::factor::Factor;
use samebits_model::report::Waived;

use crate::check::initial_runs::{InitialRuns, ToolchainRuns};
use crate::coverage::factors::{is_flakiness_a_race, toolchain_diffs};
use crate::diff_key::DiffKey;
use crate::task_cache::{Compared, TaskCache};

#[derive(Default)]
pub struct Merged {
    pub differences: Vec<Difference>,
    pub waived: Vec<Waived>,
    pub notes: BTreeSet<String>,
    /// A difference counts twice if a waiver covers only some of it, so that a waiver never hides its neighbour.
    listed: BTreeSet<(DiffKey, bool)>,
}

pub fn merge(tasks: &TaskCache, initial_runs: &InitialRuns) -> Merged {
    let today = tasks.state.created_at.date_naive();
    let in_force = tasks.recipe.allow.iter().filter(|waiver| waiver.holds_on(today));
    let waivers: Vec<_> = in_force.map(|waiver| (waiver, waiver.matcher())).collect();
    let waive = |difference: &Difference| {
        let (waiver, _) = waivers.iter().find(|(_, covers)| covers(difference))?;
        Some(Waived { difference: String::new(), reason: waiver.reason.clone(), until: waiver.until })
    };
    let by_toolchain = toolchain_diffs(initial_runs);
    let factors = |diff: &DiffKey| {
        let by_runs = initial_runs.toolchains.iter().flat_map(|toolchain_runs| factors_at(toolchain_runs, diff));
        let all: BTreeSet<_> = by_runs.chain(by_toolchain.contains(diff).then_some(Factor::Toolchain)).collect();
        all.into_iter().collect()
    };
    let mut merged = Merged::default();
    for compared in initial_runs
        .toolchains
        .iter()
        .flat_map(|toolchain_runs| &toolchain_runs.diagnosis.comparisons)
        .filter(|compared| !compared.runs[1].is_step_run())
        .chain(&initial_runs.across)
    {
        merged.add(compared, factors, waive);
    }
    merged
}

fn factors_at(toolchain_runs: &ToolchainRuns, diff: &DiffKey) -> Vec<Factor> {
    if toolchain_runs.diagnosis.flaky.contains(diff) && is_flakiness_a_race(toolchain_runs) {
        return vec![Factor::Scheduling];
    }
    toolchain_runs.diagnosis.blamed.get(diff).into_iter().flatten().copied().collect()
}

impl Merged {
    fn add(
        &mut self,
        compared: &Compared,
        factors: impl Fn(&DiffKey) -> Vec<Factor>,
        waive: impl Fn(&Difference) -> Option<Waived>,
    ) {
        let mut derived: HashMap<_, Vec<_>> = HashMap::new();
        for difference in &compared.comparison.differences {
            derived.entry(difference.follows.as_deref()).or_default().push(difference);
        }
        let runs: Vec<_> = compared.runs.iter().map(|run| run.id).collect();
        let mut listed_here = Vec::new();
        for root in compared.comparison.roots() {
            let (diff, waived) = (DiffKey::of(root), waive(root));
            let entry = (diff.clone(), waived.is_some());
            if self.listed.contains(&entry) {
                continue;
            }
            listed_here.push(entry);
            let (factors, root_id) = (factors(&diff), self.next_id());
            self.waived.extend(waived.map(|waived| Waived { difference: root_id.clone(), ..waived }));
            for difference in [root].into_iter().chain(derived.remove(&Some(root.id.as_str())).unwrap_or_default()) {
                let follows = difference.follows.as_ref().map(|_| root_id.clone());
                let id = self.next_id();
                self.differences.push(Difference {
                    id,
                    follows,
                    factors: factors.clone(),
                    runs: runs.clone(),
                    ..difference.clone()
                });
            }
        }
        self.listed.extend(listed_here);
        self.notes.extend(compared.comparison.notes.iter().cloned());
    }

    fn next_id(&self) -> String {
        format!("d{}", self.differences.len() + 1)
    }
}
