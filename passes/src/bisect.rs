//! Finds a pass by stopping LLVM early. That allocates nothing before the limit, so a seed keeps its addresses.

use std::collections::HashMap;
use std::io::BufRead;

use anyhow::{Context, Result, ensure};
use samebits_analysis::passes::{Divergence, first_divergence, llvm_dumps};
use samebits_model::pass::Pass;

use crate::flags::{CommandLine, NO_LIMIT};
use crate::runs::{Run, Runner};
use crate::{FEW_SEEDS, SEEDS};

/// A pass before the one that the dumps blame, whose change they do not show.
pub fn earlier_than(runner: &mut Runner, command: &CommandLine, found: &Divergence) -> Result<Option<Pass>> {
    let (Some(printing), Some(limit), false) = (command.printing_ir(), found.pass.limit, found.is_in_use_lists) else {
        return Ok(None);
    };
    let Some(runs) = runner.differing_pair(&printing.limited(limit), 0..FEW_SEEDS)? else { return Ok(None) };
    let Some((pass, [a, b])) = bisect(runner, &printing, runs, limit)? else { return Ok(None) };
    let modules = [a.printed()?, b.printed()?];
    let change = first_divergence(|| modules.each_ref().map(|module| llvm_dumps(module.as_bytes())));
    // Any other change was in the dumps, and did not last.
    let unseen = change.filter(|change| change.is_in_use_lists || found.follows_partial_dump);
    Ok(unseen.map(|change| Pass {
        name: pass.name,
        limit: pass.limit,
        function: change.pass.function.or(pass.function),
        ..change.pass
    }))
}

/// Whether two seeds give a pass the same IR, use-lists included, and it gives back different IR.
pub fn has_own_fault(runner: &mut Runner, command: &CommandLine, found: &Divergence) -> Result<bool> {
    let (Some(printing), Some(limit)) = (command.printing_ir(), found.pass.limit) else { return Ok(false) };
    let mut results = HashMap::new();
    for seed in 0..SEEDS {
        let [before, after] = [limit, limit + 1].map(|limit| runner.run(&printing.limited(limit), seed));
        let Some((before, after)) = before?.zip(after?) else { break };
        if results.insert(before.output, after.output.clone()).is_some_and(|other| other != after.output) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The first pass with which the compiler's own output differs.
pub fn by_output(runner: &mut Runner, command: &CommandLine) -> Result<Pass> {
    let unlimited = command.limited(NO_LIMIT);
    let runs =
        runner.differing_pair(&unlimited, 0..SEEDS)?.context("its output stays the same while it prints its passes")?;
    let again = runner.run(&unlimited, runs[1].seed)?;
    ensure!(again.is_some_and(|again| again.output == runs[1].output), "no seed gives it the same output twice");
    let count = passes(&runs[0]).count() as u32;
    let found = bisect(runner, command, runs, count)?;
    let (pass, _) = found.context("its dumps agree, and it differs with every optional pass left out")?;
    let note = "Its dumps show no difference, so -opt-bisect-limit found it. A later pass that cannot be skipped may be the guilty one.";
    Ok(Pass { note: Some(note.into()), ..pass })
}

/// `runs` differ at the limit `high`. Returns the pass with which they begin to, and the runs that end with it.
fn bisect(
    runner: &mut Runner,
    command: &CommandLine,
    mut runs: [Run; 2],
    mut high: u32,
) -> Result<Option<(Pass, [Run; 2])>> {
    let seeds = runs.each_ref().map(|run| run.seed);
    if runner.differing_pair(&command.limited(0), seeds)?.is_some() {
        return Ok(None);
    }
    let mut low = 0;
    while low + 1 < high {
        let middle = low.midpoint(high);
        match runner.differing_pair(&command.limited(middle), seeds)? {
            Some(differing) => (runs, high) = (differing, middle),
            None => low = middle,
        }
    }
    let pass = passes(&runs[0]).nth(low as usize);
    Ok(pass.map(|pass| (Pass { limit: Some(low), ..pass }, runs)))
}

/// Those that ran, from lines such as `BISECT: running pass (7) SROAPass on main`.
fn passes(run: &Run) -> impl Iterator<Item = Pass> + use<> {
    run.log().lines().map_while(Result::ok).filter_map(|line| {
        let (name, unit) = line.strip_prefix("BISECT: running pass (")?.split_once(") ")?.1.rsplit_once(" on ")?;
        let function = unit.rsplit("function ").next()?.trim_matches(['(', ')']);
        let is_function = !function.contains([' ', '[']);
        Some(Pass { name: name.into(), function: is_function.then(|| function.into()), ..Pass::default() })
    })
}
