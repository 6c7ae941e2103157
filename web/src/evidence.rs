//! For each factor's finding, picks out the runs in which a reader can check it.

use samebits_model::factor::Factor;
use samebits_model::ids::TaskId;
use samebits_model::report::{Effect, FactorFinding, Report};
use samebits_model::task::Purpose;

const RUNS_CITED: usize = 4;

pub struct Claim<'a> {
    pub factor: Factor,
    pub finding: &'a FactorFinding,
    /// Each with its number on the page.
    pub runs: Vec<(String, TaskId)>,
    /// What those runs did and what came of it.
    pub shown: String,
}

/// A run or a step run, beside the baseline of its toolchain.
struct Trial<'a> {
    label: String,
    id: TaskId,
    varied: &'a [Factor],
    is_on_another_host: bool,
    has_built: bool,
    has_moved: bool,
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
    let baseline_of = |purpose, toolchain: &str| {
        let is_of_this_source = matches!(purpose, Purpose::Vary | Purpose::Isolate | Purpose::Repeat);
        baselines.iter().rfind(|baseline| is_of_this_source && baseline.toolchain == toolchain)
    };
    let of_runs = (1..).zip(&report.runs).filter_map(|(number, run): (usize, _)| {
        let baseline = baseline_of(run.purpose, &run.toolchain)?;
        Some(Trial {
            label: number.to_string(),
            id: run.id,
            varied: &run.varied,
            is_on_another_host: run.host != baseline.host,
            has_built: run.result.is_some(),
            has_moved: run.result != baseline.result,
        })
    });
    // Where full builds had to isolate the factors, the step runs before them support nothing.
    let used_full_builds =
        |toolchain: &str| report.runs.iter().any(|run| run.purpose == Purpose::Isolate && run.toolchain == toolchain);
    let step_runs = (1..).zip(&report.step_runs).filter(|(_, run)| !used_full_builds(&run.toolchain));
    let of_step_runs = step_runs.filter_map(|(number, run): (usize, _)| {
        Some(Trial {
            label: format!("S{number}"),
            id: run.id,
            varied: &run.varied,
            is_on_another_host: run.host != baseline_of(run.purpose, &run.toolchain)?.host,
            has_built: run.repeats > 0,
            has_moved: run.differing > 0,
        })
    });
    of_runs.chain(of_step_runs).collect()
}

impl<'a> Claim<'a> {
    fn new(factor: Factor, finding: &'a FactorFinding, trials: &[Trial]) -> Self {
        let tried: Vec<_> = trials.iter().filter(|trial| trial.tries(factor)).collect();
        let (moved, unmoved): (Vec<&Trial>, Vec<_>) = tried.iter().partition(|trial| trial.has_moved);
        let (cited, shown) = match (finding.effect, moved.iter().min_by_key(|trial| trial.varied.len())) {
            (Effect::Matters, Some(plainest)) => {
                let is_alike =
                    |trial: &&Trial| trial.varied == plainest.varied && trial.has_built == plainest.has_built;
                (moved.iter().copied().filter(is_alike).collect(), plainest.story(factor))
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
            runs: cited.iter().take(RUNS_CITED).map(|trial| (trial.label.clone(), trial.id)).collect(),
            shown,
        }
    }
}

impl Trial<'_> {
    fn tries(&self, factor: Factor) -> bool {
        match factor {
            Factor::Host => self.is_on_another_host,
            Factor::Scheduling if self.varied.is_empty() => self.has_moved && !self.is_on_another_host,
            _ => self.varied.contains(&factor),
        }
    }

    fn story(&self, factor: Factor) -> String {
        let others: Vec<_> = self.varied.iter().filter(|other| **other != factor).map(ToString::to_string).collect();
        let did = match others.len() {
            0 if self.varied.is_empty() && factor == Factor::Scheduling => "held everything".into(),
            0 => format!("varied only {factor}"),
            1..=3 => format!("varied {factor} with {}", others.join(", ")),
            many => format!("varied {factor} with {many} others"),
        };
        format!("{did}, and {}", if self.has_built { "gave other bytes than the baseline" } else { "did not build" })
    }
}
