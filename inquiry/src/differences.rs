//! Merges a check's comparisons into one list, in which each difference stands once.

use std::collections::{BTreeSet, HashMap};

use samebits_model::difference::Difference;
use samebits_model::factor::Factor;
use samebits_model::report::Waived;

use crate::factors::{holds_everything, toolchain_sites};
use crate::lab::{Compared, Lab};
use crate::site::Site;
use crate::survey::{Series, Survey};

#[derive(Default)]
pub struct Merged {
    pub differences: Vec<Difference>,
    pub waived: Vec<Waived>,
    pub notes: BTreeSet<String>,
    /// A site counts twice if a waiver covers only some of it, so that a waiver never hides its neighbour.
    listed: BTreeSet<(Site, bool)>,
}

pub fn merge(lab: &Lab, survey: &Survey) -> Merged {
    let today = lab.evidence.created_at.date_naive();
    let in_force = lab.evidence.recipe.allow.iter().filter(|waiver| waiver.holds_on(today));
    let waivers: Vec<_> = in_force.map(|waiver| (waiver, waiver.matcher())).collect();
    let waive = |difference: &Difference| {
        let (waiver, _) = waivers.iter().find(|(_, covers)| covers(difference))?;
        Some(Waived { difference: String::new(), reason: waiver.reason.clone(), until: waiver.until })
    };
    let by_toolchain = toolchain_sites(survey);
    let factors = |site: &Site| {
        let by_series = survey.series.iter().flat_map(|series| factors_at(series, site));
        let all: BTreeSet<_> = by_series.chain(by_toolchain.contains(site).then_some(Factor::Toolchain)).collect();
        all.into_iter().collect()
    };
    let mut merged = Merged::default();
    for compared in survey.series.iter().flat_map(|series| &series.diagnosis.comparisons).chain(&survey.across) {
        merged.add(compared, factors, waive);
    }
    merged
}

fn factors_at(series: &Series, site: &Site) -> Vec<Factor> {
    if series.diagnosis.unsteady.contains(site) && holds_everything(series) {
        return vec![Factor::Scheduling];
    }
    series.diagnosis.blamed.get(site).into_iter().flatten().copied().collect()
}

impl Merged {
    fn add(
        &mut self,
        compared: &Compared,
        factors: impl Fn(&Site) -> Vec<Factor>,
        waive: impl Fn(&Difference) -> Option<Waived>,
    ) {
        let mut derived: HashMap<_, Vec<_>> = HashMap::new();
        for difference in &compared.comparison.differences {
            derived.entry(difference.follows.as_deref()).or_default().push(difference);
        }
        let runs: Vec<_> = compared.runs.iter().map(|run| run.id).collect();
        let mut listed_here = Vec::new();
        for root in compared.comparison.roots() {
            let (site, waived) = (Site::of(root), waive(root));
            let entry = (site.clone(), waived.is_some());
            if self.listed.contains(&entry) {
                continue;
            }
            listed_here.push(entry);
            let (factors, root_id) = (factors(&site), self.next_id());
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
