//! Widens processes to units: process trees that can run alone, one after another.

use std::collections::{BTreeMap, BTreeSet};

use samebits_model::slice::Version;
use samebits_model::trace::Trace;

const MOST_UNITS: usize = 2000;

pub struct Units {
    /// The root of each, after those whose output it takes.
    pub order: Vec<usize>,
    /// For each process, the root of its unit.
    pub owners: Vec<Option<usize>>,
}

impl Units {
    /// `outputs` are the files that the units must make whole.
    pub fn around(trace: &Trace, processes: &BTreeSet<usize>, outputs: &[Version]) -> Result<Self, String> {
        if processes.is_empty() {
            return Err("the traces show no step that wrote differing contents".into());
        }
        let mut roots = processes.clone();
        loop {
            if roots.contains(&0) {
                return Err("the difference comes from the shell that runs the whole build".into());
            }
            let owners = owners(trace, &roots);
            let missing = missing(trace, &owners, outputs);
            if missing.is_empty() {
                return Ok(Self { order: order(trace, &owners)?, owners });
            }
            roots.extend(missing);
        }
    }

    pub fn whole_build(trace: &Trace) -> Self {
        Self { order: vec![0], owners: vec![Some(0); trace.processes.len()] }
    }

    pub fn members(&self, root: usize) -> impl Iterator<Item = usize> {
        (root..self.owners.len()).filter(move |process| self.owners[*process] == Some(root))
    }
}

fn owners(trace: &Trace, roots: &BTreeSet<usize>) -> Vec<Option<usize>> {
    let mut owners = Vec::<Option<usize>>::with_capacity(trace.processes.len());
    for (index, process) in trace.processes.iter().enumerate() {
        let inherited = process.parent.and_then(|parent| owners[parent]);
        owners.push(inherited.or(roots.get(&index).copied()));
    }
    owners
}

/// What goes through a pipe is not kept, so its writers must run again. And all the writers of one file must run as one.
fn missing(trace: &Trace, owners: &[Option<usize>], outputs: &[Version]) -> BTreeSet<usize> {
    let members =
        || trace.processes.iter().zip(owners).filter(|(_, owner)| owner.is_some()).map(|(process, _)| process);
    let piped = members().filter_map(|process| process.piped_in).flat_map(|pipe| &trace.pipes[pipe]);
    let mut missing: BTreeSet<_> =
        piped.map(|write| write.process).filter(|writer| owners[*writer].is_none()).collect();

    let read = members().flat_map(|process| &process.reads).map(|read| read.file);
    let needed: BTreeSet<_> = read.chain(outputs.iter().copied()).collect();
    for file in needed {
        let writers: Vec<_> = trace.writers(&trace.files[file]).iter().map(|write| write.process).collect();
        if writers.iter().any(|writer| owners[*writer] != owners[writers[0]]) {
            missing.extend(writers.into_iter().reduce(|a, b| common_ancestor(trace, a, b)));
        }
    }
    missing
}

fn common_ancestor(trace: &Trace, a: usize, b: usize) -> usize {
    let of_a: BTreeSet<_> = trace.lineage(a).collect();
    trace.lineage(b).find(|process| of_a.contains(process)).unwrap_or(0)
}

/// In the order in which they started, except that the parts of a pipeline start in any order.
fn order(trace: &Trace, owners: &[Option<usize>]) -> Result<Vec<usize>, String> {
    let mut waits_for: BTreeMap<usize, BTreeSet<usize>> = BTreeMap::new();
    for (process, root) in trace.processes.iter().zip(owners).filter_map(|(process, owner)| Some((process, (*owner)?)))
    {
        let by_file = process.reads.iter().flat_map(|read| trace.writers(&trace.files[read.file]));
        let by_pipe = process.piped_in.iter().flat_map(|pipe| &trace.pipes[*pipe]);
        let givers = by_file.chain(by_pipe).filter_map(|write| owners[write.process]);
        waits_for.entry(root).or_default().extend(givers.filter(|giver| *giver != root));
    }
    if waits_for.len() > MOST_UNITS {
        return Err(format!("the difference passes through over {MOST_UNITS} steps"));
    }
    let mut order = Vec::new();
    while !waits_for.is_empty() {
        let ready = waits_for.iter().find(|(_, givers)| givers.iter().all(|giver| !waits_for.contains_key(giver)));
        let root = *ready.ok_or("two of the steps talk to each other while they run")?.0;
        waits_for.remove(&root);
        order.push(root);
    }
    Ok(order)
}
