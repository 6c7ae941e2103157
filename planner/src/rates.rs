//! How often a fault shows.

use samebits_model::report::Rate;
use statrs::distribution::{Beta, ContinuousCDF};

use crate::check::initial_runs::ToolchainRuns;
use crate::check::stress::is_confirming;
use crate::task_cache::TaskCache;

/// The runs, with the baseline, that catch a fault of this rate with this confidence.
pub fn runs_to_catch(rate: f64, confidence: f64) -> u32 {
    (((1.0 - confidence).ln() / (1.0 - rate).ln()).ceil() as u32).max(1).saturating_add(1)
}

/// Only the initial runs count, because a diagnosis chooses its runs by what it has seen.
pub(crate) fn of(tasks: &TaskCache, toolchain_runs: &ToolchainRuns) -> Option<Rate> {
    let built: Vec<_> =
        toolchain_runs.varied.iter().filter(|run| tasks.result(run).is_some() && !is_confirming(run)).collect();
    let (runs, differing) =
        (built.len() as u32, built.iter().filter(|run| tasks.differ(toolchain_runs.baseline, run)).count() as u32);
    let mut by_result: Vec<_> =
        built.into_iter().chain([&toolchain_runs.baseline]).map(|run| (tasks.result(run), run.id)).collect();
    by_result.sort();
    let mut outcomes: Vec<Vec<_>> =
        by_result.chunk_by(|a, b| a.0 == b.0).map(|group| group.iter().map(|(_, id)| *id).collect()).collect();
    outcomes.sort_by_key(|group| std::cmp::Reverse(group.len()));
    let (low, high) = interval(differing, runs);
    (runs > 0).then(|| Rate {
        toolchain: toolchain_runs.spec.toolchain.name.clone(),
        outcomes,
        runs,
        differing,
        low,
        high,
    })
}

/// Nothing for a fault that showed every time.
pub(crate) fn how_often(rates: &[Rate]) -> String {
    let sentence = |Rate { toolchain, runs, differing, low, high, .. }: &Rate| {
        let with = if rates.len() > 1 { format!(" with {toolchain}") } else { String::new() };
        format!(
            " {differing} of {runs} varied runs differed{with} (95% interval: {:.0}% to {:.0}%).",
            (low * 100.0).floor(),
            (high * 100.0).ceil()
        )
    };
    rates.iter().filter(|rate| (1..rate.runs).contains(&rate.differing)).map(sentence).collect()
}

/// Clopper and Pearson's.
pub(crate) fn interval(hits: u32, runs: u32) -> (f64, f64) {
    let quantile = |a: u32, b: u32, share| Beta::new(a.into(), b.into()).ok().map(|beta| beta.inverse_cdf(share));
    (quantile(hits, runs - hits + 1, 0.025).unwrap_or(0.0), quantile(hits + 1, runs - hits, 0.975).unwrap_or(1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_figures_are_the_textbook_ones() {
        let (low, high) = interval(5, 20);
        assert!((low - 0.0866).abs() < 1e-3 && (high - 0.4910).abs() < 1e-3);
        assert!(interval(0, 10).0 == 0.0 && (interval(0, 10).1 - 0.3085).abs() < 1e-3 && interval(10, 10).1 == 1.0);
        assert_eq!([runs_to_catch(0.05, 0.95), runs_to_catch(1.0 / 7.0, 0.95)], [60, 21]);
    }
}
