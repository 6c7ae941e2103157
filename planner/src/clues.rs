//! The values of two runs that the analysis should look for in their artifacts.

use samebits_model::factor::{Clue, Factor};

use crate::check_state::CompletedTask;

pub fn clues(a: &CompletedTask, b: &CompletedTask) -> Vec<Clue> {
    let mut clues = Vec::new();
    for factor in Factor::planned().filter(|factor| a.controls(*factor) && b.controls(*factor)) {
        let spellings =
            |run: &CompletedTask| run.plan().map(|plan| plan.spellings(factor, &run.machine)).unwrap_or_default();
        let pairs = spellings(a).into_iter().zip(spellings(b)).filter(|(a, b)| !a.is_empty() || !b.is_empty());
        clues.extend(pairs.map(|(a, b)| Clue { factor, a, b }));
    }
    let began = |run: &CompletedTask| run.result.started_at.timestamp().to_string();
    if !a.controls(Factor::Time) || !b.controls(Factor::Time) {
        clues.push(Clue { factor: Factor::Time, a: began(a), b: began(b) });
    }
    if !a.controls(Factor::Kernel) && a.machine.kernel != b.machine.kernel {
        clues.push(Clue { factor: Factor::Kernel, a: a.machine.kernel.clone(), b: b.machine.kernel.clone() });
    }
    let installed = a.machine.differing_tools(&b.machine).map(|(_, ours, theirs)| (ours, theirs));
    let versions = installed.chain(chosen_tools(a, b));
    clues.extend(versions.map(|(a, b)| Clue { factor: Factor::Toolchain, a: a.into(), b: b.into() }));
    clues
}

/// The versions of the tools that one variable, such as `CC`, names in each run.
fn chosen_tools<'a>(a: &'a CompletedTask, b: &'a CompletedTask) -> impl Iterator<Item = (&'a str, &'a str)> {
    let version = |run: &'a CompletedTask, variable: &str| run.machine.tools.get(run.script()?.env.get(variable)?);
    let variables = a.script().into_iter().flat_map(|script| script.env.keys());
    variables
        .filter_map(move |variable| Some((version(a, variable)?.as_str(), version(b, variable)?.as_str())))
        .filter(|(a, b)| a != b)
}
