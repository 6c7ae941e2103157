//! For each factor's finding, picks out the runs in which a reader can check it.

use samebits_model::factor::Factor;
use samebits_model::ids::TaskId;
use samebits_model::report::{Effect, FactorFinding, Report, Run};
use samebits_model::task::Purpose;

const RUNS_CITED: usize = 4;

pub struct Claim<'a> {
    pub factor: Factor,
    pub finding: &'a FactorFinding,
    /// Each with its number in the report.
    pub runs: Vec<(usize, TaskId)>,
    /// What those runs did and what came of it.
    pub shown: String,
}

/// A run beside the baseline of its toolchain.
struct Trial<'a> {
    number: usize,
    run: &'a Run,
    baseline: &'a Run,
}

/// Those that need attention, with those that matter first; and those of no effect.
pub fn claims(report: &Report) -> (Vec<Claim<'_>>, Vec<Claim<'_>>) {
    let trials = trials(report);
    let mut claims: Vec<_> =
        report.factors.iter().map(|(factor, finding)| Claim::new(*factor, finding, &trials)).collect();
    claims.sort_by_key(|claim| std::cmp::Reverse(claim.finding.effect));
    claims.into_iter().partition(|claim| claim.finding.effect != Effect::NoEffect)
}

fn trials(report: &Report) -> Vec<Trial<'_>> {
    let baselines: Vec<_> =
        report.runs.iter().filter(|run| run.purpose == Purpose::Baseline && run.result.is_some()).collect();
    let of_this_source = |run: &Run| matches!(run.purpose, Purpose::Vary | Purpose::Isolate | Purpose::Repeat);
    let trials = (1..).zip(&report.runs).filter(|(_, run)| of_this_source(run)).filter_map(|(number, run)| {
        Some(Trial { number, run, baseline: baselines.iter().rfind(|baseline| baseline.toolchain == run.toolchain)? })
    });
    trials.collect()
}

impl<'a> Claim<'a> {
    fn new(factor: Factor, finding: &'a FactorFinding, trials: &[Trial]) -> Self {
        let tried: Vec<_> = trials.iter().filter(|trial| trial.tries(factor)).collect();
        let (moved, unmoved): (Vec<&Trial>, Vec<_>) = tried.iter().partition(|trial| trial.has_moved());
        let (cited, shown) = match (finding.effect, moved.iter().min_by_key(|trial| trial.run.varied.len())) {
            (Effect::Matters, Some(plainest)) => {
                let is_alike = |trial: &&Trial| {
                    trial.run.varied == plainest.run.varied && trial.run.outcome == plainest.run.outcome
                };
                (moved.iter().copied().filter(is_alike).collect(), plainest.story(factor))
            }
            (Effect::NoEffect, _) if factor == Factor::Scheduling => {
                (trials.iter().filter(|trial| !trial.has_moved()).collect(), "gave the baseline's bytes".into())
            }
            (Effect::NoEffect, _) if !unmoved.is_empty() => {
                (unmoved, "varied it, and gave the baseline's bytes".into())
            }
            (Effect::NoEffect, _) => (tried, "varied it, and no difference was traced to it".into()),
            _ => Default::default(),
        };
        Self {
            factor,
            finding,
            runs: cited.iter().take(RUNS_CITED).map(|trial| (trial.number, trial.run.id)).collect(),
            shown,
        }
    }
}

impl Trial<'_> {
    fn has_moved(&self) -> bool {
        self.run.result != self.baseline.result
    }

    fn tries(&self, factor: Factor) -> bool {
        match factor {
            Factor::Host => self.run.host != self.baseline.host,
            Factor::Scheduling => self.run.varied.is_empty() && self.run.host == self.baseline.host,
            _ => self.run.varied.contains(&factor),
        }
    }

    fn story(&self, factor: Factor) -> String {
        let others: Vec<_> =
            self.run.varied.iter().filter(|other| **other != factor).map(ToString::to_string).collect();
        let did = match others.len() {
            0 if factor == Factor::Scheduling => "held everything".into(),
            0 => format!("varied only {factor}"),
            1..=3 => format!("varied {factor} with {}", others.join(", ")),
            many => format!("varied {factor} with {many} others"),
        };
        format!(
            "{did}, and {}",
            if self.run.result.is_some() { "gave other bytes than the baseline" } else { "did not build" }
        )
    }
}
