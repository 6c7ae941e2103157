//! Finds races in two traces of one build.
//!
//! Two processes **conflict** if one writes a file that the other reads, looks for, or writes too. Their **jobs** are the two
//! children of their last common ancestor that lead to them. If those ran at the same time, no dependency ordered them, and
//! the conflict is a race. It counts only if the reader, or the file, has a part in an artifact.
//!
//! Jobs are matched between the traces by identity. That tells whether both runs had them in one order, so that the other
//! order is still untested.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use samebits_model::programs::is_shell;
use samebits_model::race::{Race, TracedRace};
use samebits_model::text::clip;
use samebits_model::trace::{Process, Seq, Trace};

use crate::reach::{contributors, last_writers, writers};
use crate::words::unrooted;
use crate::{Two, relative};

/// These work out the dependencies of their jobs themselves, and start a job while its input's maker still runs.
const ORDERLY_PARENTS: [&str; 3] = ["cargo", "go", "bazel"];
const MOST_RACES: usize = 50;
const COMMAND_BYTES: usize = 120;

/// The file, and the identities of the two jobs in ascending order.
type Key = (String, Two<u64>);

struct Conflict<'t> {
    path: &'t str,
    writer: usize,
    other: usize,
    both_write: bool,
    is_writer_first: bool,
}

/// `artifacts` are relative to the source folder. A run that failed counts the step that failed in their place.
pub fn races(traces: Two<&Trace>, artifacts: &[String]) -> Vec<TracedRace> {
    let found = traces.map(|trace| races_in(trace, artifacts));
    let by_identity = traces
        .map(|trace| trace.processes.iter().map(|process| (process.identity, process)).collect::<HashMap<_, _>>());
    let mut races = BTreeMap::new();
    for (side, other) in [(0, 1), (1, 0)] {
        for (key @ (_, jobs), conflict) in &found[side] {
            let first = conflict.first_job(traces[side]);
            let first_in_other = match (found[other].get(key), jobs.map(|job| by_identity[other].get(&job))) {
                (Some(theirs), _) => theirs.first_job(traces[other]).identity,
                (None, [Some(a), Some(b)]) if !overlap(a, b) => jobs[usize::from(b.started < a.started)],
                (None, _) => first.identity,
            };
            let always_first = (first.identity == first_in_other).then(|| first.short_identity());
            races.entry(key).or_insert((side, conflict, always_first));
        }
    }
    let describe = |(side, conflict, always_first): (usize, &Conflict, _)| TracedRace {
        race: conflict.describe(traces[side]),
        always_first,
    };
    let (reversed, others): (Vec<_>, Vec<_>) =
        races.into_values().partition(|(.., always_first)| always_first.is_none());
    reversed.into_iter().take(MOST_RACES).chain(others.into_iter().take(MOST_RACES)).map(describe).collect()
}

/// In these, `writer` and `other` are the jobs.
fn races_in<'t>(trace: &'t Trace, artifacts: &[String]) -> BTreeMap<Key, Conflict<'t>> {
    let mut races = BTreeMap::new();
    for conflict in conflicts(trace, artifacts) {
        let is_cache = conflict.path.contains("/__pycache__/")
            || conflict.path.contains("/.git/")
            || (conflict.path.starts_with(&trace.folders.home) && !conflict.path.starts_with(&trace.folders.source));
        if let Some([writer, other]) = parallel_jobs(trace, [conflict.writer, conflict.other]).filter(|_| !is_cache) {
            let mut jobs = [writer, other].map(|job| trace.processes[job].identity);
            jobs.sort_unstable();
            races.entry((unrooted(trace, conflict.path), jobs)).or_insert(Conflict { writer, other, ..conflict });
        }
    }
    races
}

fn conflicts<'t>(trace: &'t Trace, artifacts: &[String]) -> Vec<Conflict<'t>> {
    let mut ends = last_writers(trace, artifacts);
    ends.extend(trace.failed_step());
    let contributors = contributors(trace, ends);
    let mut versions: HashMap<&str, Vec<usize>> = HashMap::new();
    for (version, file) in trace.files.iter().enumerate().filter(|(_, file)| file.is_generated()) {
        versions.entry(&file.path).or_default().push(version);
    }
    let next_version = |path: &str, after: Option<usize>| {
        let all = versions.get(path)?;
        all.get(all.partition_point(|version| Some(*version) <= after)).copied()
    };
    let last_writer = |version: usize| trace.files[version].writers.last().map(|write| write.process);
    let mut conflicts = Vec::new();
    let mut add = |path, writer: Option<usize>, other, both_write, is_writer_first| {
        conflicts.extend(writer.map(|writer| Conflict { path, writer, other, both_write, is_writer_first }));
    };
    let mut used: BTreeSet<_> = artifacts.iter().filter_map(|path| trace.left.get(path).copied()).collect();
    for &reader in &contributors {
        for read in &trace.processes[reader].reads {
            let path = &*trace.files[read.file].path;
            add(path, last_writer(read.file), reader, false, true);
            add(path, next_version(path, Some(read.file)).and_then(last_writer), reader, false, false);
            used.insert(read.file);
        }
    }
    // A command that fails to find a file writes nothing, but its shell acts on that.
    let has_contributing_shell = |process: usize| {
        trace.processes[process]
            .parent
            .is_some_and(|parent| contributors.contains(&parent) && is_shell(trace.processes[parent].program()))
    };
    for miss in
        trace.misses.iter().filter(|miss| contributors.contains(&miss.process) || has_contributing_shell(miss.process))
    {
        add(&miss.path, next_version(&miss.path, None).and_then(last_writer), miss.process, false, false);
    }
    for version in used {
        let file = &trace.files[version];
        let in_order: Vec<_> =
            file.overwrote.into_iter().chain(file.writers.iter().map(|write| write.process)).collect();
        for [earlier, later] in in_order.array_windows() {
            add(&file.path, Some(*earlier), *later, true, true);
        }
    }
    conflicts
}

fn parallel_jobs(trace: &Trace, processes: Two<usize>) -> Option<Two<usize>> {
    let [a, b] = processes.map(|process| trace.lineage(process).collect::<Vec<_>>());
    let (&a, &b) = a.iter().rev().zip(b.iter().rev()).find(|(a, b)| a != b)?;
    let [first, second] = [a, b].map(|job| &trace.processes[job]);
    (overlap(first, second) && !ORDERLY_PARENTS.contains(&trace.processes[first.parent?].program())).then_some([a, b])
}

fn overlap(a: &Process, b: &Process) -> bool {
    let end = |job: &Process| job.ended.unwrap_or(Seq::MAX);
    a.started < end(b) && b.started < end(a)
}

impl Conflict<'_> {
    fn first_job<'t>(&self, trace: &'t Trace) -> &'t Process {
        &trace.processes[if self.is_writer_first { self.writer } else { self.other }]
    }

    fn describe(&self, trace: &Trace) -> Race {
        let is_from_other = |version: usize| {
            trace.files[version].path != self.path
                && writers(trace, version).any(|writer| trace.lineage(writer).any(|above| above == self.other))
        };
        let product = trace.left.iter().filter(|(_, version)| is_from_other(**version)).map(|(path, _)| path);
        // A compiler's `.d` file is no target.
        let product = product.min_by_key(|path| path.ends_with(".d")).cloned();
        Race {
            file: relative(trace, self.path).into(),
            writer: command(&trace.processes[self.writer]),
            other: product.unwrap_or_else(|| format!("`{}`", command(&trace.processes[self.other]))),
            both_write: self.both_write,
        }
    }
}

/// As a Makefile spells it, without the shell that runs it.
fn command(job: &Process) -> String {
    match &job.argv[..] {
        [_, option, script] if option == "-c" => clip(script, COMMAND_BYTES),
        words => clip(&words.join(" "), COMMAND_BYTES),
    }
}
