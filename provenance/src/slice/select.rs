//! Chooses the processes of a slice. All indices are those of the held run.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use samebits_model::slice::{StepName, Version};
use samebits_model::step::Step;
use samebits_model::trace::Trace;

use crate::walk::{Origin, Walk};
use crate::{ARTIFACTS, LOCATED, Scripts, Two, context, origin_invocation, program, relative};

/// With more differing artifacts than this, some may have no step in the slice.
const COVERED_ARTIFACTS: usize = 10;
const DESCRIBED: usize = 100;

#[derive(Default)]
pub struct Selection {
    pub processes: BTreeSet<usize>,
    /// The steps that are studied, and the processes that fed them.
    pub suspects: BTreeSet<usize>,
    /// Those whose output went into the words of others.
    pub feeders: BTreeSet<usize>,
    /// The same process in the varied run, where the walk has matched one.
    pub partners: HashMap<usize, usize>,
    pub described: Vec<Described>,
    pub omitted: usize,
}

pub struct Described {
    pub step: Step,
    pub process: usize,
    pub wrote: Version,
    pub feeders: Vec<usize>,
    /// In the traces, it only passed a difference on.
    pub is_carrier: bool,
}

pub fn origins(traces: Two<&Trace>, artifacts: &[String], scripts: &mut Scripts) -> Selection {
    let walk = Walk::back_from(traces, artifacts, false);
    let mut kinds: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for origin in &walk.origins {
        kinds.entry(kind(traces[0], origin)).or_default().push(origin);
    }
    let (mut selection, mut carriers) = (Selection::default(), Vec::new());
    for alike in kinds.into_values() {
        let chosen = sample(&walk, &alike, artifacts.len() <= COVERED_ARTIFACTS);
        let (omitted, first) = (alike.len() - chosen.len(), selection.described.len());
        selection.omitted += omitted;
        let reached: BTreeSet<_> = alike.iter().take(LOCATED).flat_map(|origin| walk.artifacts(origin)).collect();
        for origin in chosen {
            let pairs = walk.processes_from(origin);
            selection.processes.extend(pairs.iter().map(|[held, _]| held));
            selection.partners.extend(pairs.into_iter().map(<(_, _)>::from));
            selection.feeders.extend(origin.feeders.iter().map(|feeder| feeder.process[0]));
            selection.suspects.insert(origin.process[0]);
            selection.described.push(describe(&walk, origin, scripts));
            carriers.extend(walk.carriers(origin));
        }
        let described = &mut selection.described[first..];
        let invocations: Vec<_> = described.iter().map(|described| described.step.invocation.clone()).collect();
        for Described { step, .. } in described {
            let on_its_line = invocations.iter().filter(|other| other.is_like(&step.invocation)).count();
            step.similar = (omitted + on_its_line - 1) as u32;
            if omitted > 0 {
                step.artifacts = reached.iter().take(ARTIFACTS).cloned().collect();
            }
        }
    }
    selection.suspects.extend(&selection.feeders);
    let mut known = selection.suspects.clone();
    for carrier in carriers.iter().filter(|carrier| known.insert(carrier.process[0])).take(DESCRIBED) {
        selection.described.push(Described { is_carrier: true, ..describe(&walk, carrier, scripts) });
    }
    selection
}

/// Origins are alike if they are one program that asked the same questions. A compiler that expands `__DATE__` asks
/// for the time zone, which sets it apart from the others. So does working on a dependency in HOME.
fn kind(trace: &Trace, origin: &Origin) -> impl Ord + use<> {
    let process = &trace.processes[origin.process[0]];
    let reads_home = process.reads.iter().any(|read| trace.files[read.file].path.starts_with(&trace.folders.home));
    let feeders: BTreeSet<_> =
        origin.feeders.iter().map(|feeder| program(&trace.processes[feeder.process[0]])).collect();
    (program(process), process.asked.clone(), reads_home, feeders)
}

/// The two that cost least with their way to an artifact, and a middling one, since the cheapest may hold no code at all.
fn sample<'w, 't>(walk: &Walk, alike: &[&'w Origin<'t>], covers_artifacts: bool) -> Vec<&'w Origin<'t>> {
    let cost = |origin: &&Origin| {
        let chain = walk.chain(origin).into_iter().map(|(process, _)| process).chain([origin.process]);
        (chain.map(|[held, _]| walk.traces[0].processes[held].cpu_seconds).sum::<f64>() * 1e6) as u64
    };
    let mut by_cost = alike.to_vec();
    by_cost.sort_by_cached_key(cost);
    let (mut chosen, mut covered) = (Vec::new(), BTreeSet::new());
    for (rank, origin) in by_cost.iter().enumerate() {
        let mut is_wanted = rank < 2 || rank == by_cost.len() / 2;
        if covers_artifacts && rank < LOCATED {
            for artifact in walk.artifacts(origin) {
                is_wanted |= covered.insert(artifact);
            }
        }
        if is_wanted {
            chosen.push(*origin);
        }
    }
    chosen.sort_by_key(|origin| origin.at);
    chosen
}

fn describe(walk: &Walk, origin: &Origin, scripts: &mut Scripts) -> Described {
    let step = Step { invocation: origin_invocation(walk, origin, scripts), ..context(walk, origin, scripts) };
    let feeders = origin.feeders.iter().map(|feeder| feeder.process[0]).collect();
    Described { step, process: origin.process[0], wrote: walk.held_version(origin), feeders, is_carrier: false }
}

/// These steps, and whatever lies between them and the artifacts.
pub fn named(trace: &Trace, artifacts: &[String], steps: &[StepName]) -> Result<Selection, String> {
    let takers = takers(trace, artifacts);
    let mut suspects = BTreeSet::<usize>::new();
    for StepName { program: name, wrote } in steps {
        let candidates: Vec<_> =
            takers.keys().copied().filter(|process| program(&trace.processes[*process]) == *name).collect();
        // A temporary file has another name in each build, but the file that is made from it has not.
        let files = trace.files.iter().filter(|file| relative(trace, &file.path) == wrote);
        let writers: BTreeSet<_> = files.flat_map(|file| &file.writers).map(|write| write.process).collect();
        let own = candidates.iter().filter(|process| writers.contains(process));
        let just_before = candidates.iter().filter(|process| !takers[process].is_disjoint(&writers));
        let found: Vec<_> = own.chain(just_before).collect();
        if found.is_empty() {
            return Err(format!("no {name} makes {wrote} in this build"));
        }
        suspects.extend(found);
    }
    let (mut processes, mut pending) = (suspects.clone(), Vec::from_iter(suspects.iter().copied()));
    while let Some(process) = pending.pop() {
        pending.extend(takers[&process].iter().filter(|taker| processes.insert(**taker)));
    }
    Ok(Selection { processes, suspects, ..Selection::default() })
}

/// Each process whose output reaches an artifact, with those of them that take that output.
pub fn takers(trace: &Trace, artifacts: &[String]) -> BTreeMap<usize, BTreeSet<usize>> {
    let writers = |file: usize| trace.writers(&trace.files[file]).into_iter().map(|write| write.process);
    let last = artifacts.iter().filter_map(|path| trace.left.get(path)).flat_map(|file| writers(*file));
    let mut takers: BTreeMap<_, _> = last.map(|process| (process, BTreeSet::new())).collect();
    let mut pending = Vec::from_iter(takers.keys().copied());
    while let Some(taker) = pending.pop() {
        let process = &trace.processes[taker];
        let piped = process.piped_in.iter().flat_map(|pipe| &trace.pipes[*pipe]).map(|write| write.process);
        for giver in process.reads.iter().flat_map(|read| writers(read.file)).chain(piped) {
            if !takers.contains_key(&giver) {
                pending.push(giver);
            }
            takers.entry(giver).or_default().insert(taker);
        }
    }
    takers
}
