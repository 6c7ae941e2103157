//! Cuts a slice out of a held run: a few steps, and all that carries their output to the artifacts.
//!
//! A step alone would not do. What differs in its output may never reach an artifact, as with a path in debug information
//! that is stripped later. And a step on the way may have a fault of its own, which no pair of traces can show.
//!
//! [`select`] chooses the processes. [`units`] widens them to process trees that can run alone, and orders those.
//! [`record`] writes down what each tree needs. The varied run's trace tells which words, modes and times follow the plan.
//!
//! Much can be missing from a recording, such as a file that a step only tested for. So the planner trusts a slice only
//! after it has given the recorded artifacts again.

mod record;
mod select;
mod stress;
mod units;

use std::collections::{BTreeMap, BTreeSet};

use samebits_model::digest::Digest;
use samebits_model::slice::{Command, PossibleOrigin, Recording, StepName, Version};
use samebits_model::step::{Origins, Step};
use samebits_model::trace::Trace;

use self::record::Product;
pub use self::stress::{ChosenSteps, choose_steps};
use self::units::Units;
use crate::{Scripts, Two, program};

pub struct Cut {
    pub recording: Recording,
    pub programs: Vec<String>,
    pub origins: Origins,
    pub omitted: usize,
    pub has_joined_steps: bool,
    pub can_be_named: bool,
    pub cpu_seconds: f64,
}

/// `artifacts` are the held run's, relative to the source folder. With no `steps`, it starts from a few origins of each kind.
/// An error says why there can be no slice.
pub fn cut(
    traces: Two<&Trace>,
    artifacts: &BTreeMap<String, Digest>,
    steps: &[StepName],
    scripts: &mut Scripts,
) -> Result<Cut, String> {
    let paths = Vec::from_iter(artifacts.keys().cloned());
    let selection = match steps {
        [] => select::origins(traces, &paths, scripts),
        _ => select::named(traces[0], &paths, steps)?,
    };
    let products = products(traces[0], artifacts);
    let units = Units::around(traces[0], &selection.processes, &versions(&products))?;
    let recording = record::record(traces, &units, &selection, &products)?;

    let roots = || units.order.iter().map(|root| &traces[0].processes[*root]);
    let mut seen = BTreeSet::new();
    let is_fed_from_outside = selection.described.iter().any(|described| {
        described.feeders.iter().any(|feeder| units.owners[*feeder] != units.owners[described.process])
    });
    let steps: Vec<_> = selection.described.into_iter().map(|described| described.step).collect();
    Ok(Cut {
        has_joined_steps: recording.commands.iter().any(|command| joins_steps(command, &steps)),
        can_be_named: selection.omitted == 0 && !is_fed_from_outside,
        recording,
        programs: roots().map(program).filter(|name| seen.insert(name.clone())).collect(),
        origins: Origins { scripts: scripts.texts(traces[0], &steps), steps, notes: Vec::new() },
        omitted: selection.omitted,
        cpu_seconds: roots().map(|process| process.cpu_seconds).sum(),
    })
}

fn products(trace: &Trace, artifacts: &BTreeMap<String, Digest>) -> Vec<Product> {
    artifacts.iter().filter_map(|(path, sha256)| Some((path.clone(), *trace.left.get(path)?, *sha256))).collect()
}

fn versions(products: &[Product]) -> Vec<Version> {
    products.iter().map(|(_, version, _)| *version).collect()
}

fn joins_steps(command: &Command, steps: &[Step]) -> bool {
    let are_joined = |a: &PossibleOrigin, b: &PossibleOrigin| {
        let have_own_files = a.wrote.is_some() && b.wrote.is_some() && a.wrote != b.wrote;
        !have_own_files && !steps[a.index].invocation.is_like(&steps[b.index].invocation)
    };
    command.origins.iter().any(|a| command.origins.iter().any(|b| are_joined(a, b)))
}
