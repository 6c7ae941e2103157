//! Chooses and records the steps of stress runs, from two runs that gave the same artifacts.
//!
//! Each step is judged by its own outputs, so no link has to be repeated. An output that already differed between the two
//! runs is left out, since the equal artifacts show that such a difference gets lost on the way.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use samebits_model::digest::Digest;
use samebits_model::programs::{is_interpreter, is_plain_tool};
use samebits_model::slice::Recording;
use samebits_model::step::Question;
use samebits_model::stress::{ChosenStep, LEAST_SECONDS, StepKind, StepRecording};
use samebits_model::trace::{Process, Trace};

use super::record::{Product, record};
use super::select::{Selection, takers};
use super::units::Units;
use super::{products, versions};
use crate::reach::writers;
use crate::{Two, program, relative};

/// With the two full runs, that keeps a check of a long build under three builds.
const SHARE_OF_BUILD: f64 = 0.4;
/// A build that takes no longer is repeated whole too, which reaches its shell and what it passes as arguments.
const SHORT_BUILD_SECONDS: f64 = 1.0;
const MOST_STEPS: usize = 40;
/// Every chosen step has time for this many repeats.
const FEWEST_REPEATS: f64 = 4.0;

/// The factors with further values answer these.
const QUESTIONS: [Question; 7] = [
    Question::Clock,
    Question::Timezone,
    Question::Locale,
    Question::Listing,
    Question::Processors,
    Question::WorkingFolder,
    Question::User,
];

pub struct ChosenSteps {
    pub steps: Vec<StepRecording>,
    /// As in a [`StressSet`](samebits_model::stress::StressSet).
    pub all_steps: usize,
    pub seconds: f64,
}

struct Candidate {
    process: usize,
    kind: StepKind,
    outputs: Vec<Product>,
}

/// `artifacts` are relative to the source folder.
pub fn choose_steps(traces @ [held, varied]: Two<&Trace>, artifacts: &BTreeMap<String, Digest>) -> ChosenSteps {
    let build_seconds = held.processes.first().map_or(0.0, |shell| shell.cpu_seconds);
    let (seconds, is_short) = (LEAST_SECONDS.max(SHARE_OF_BUILD * build_seconds), build_seconds <= SHORT_BUILD_SECONDS);
    let in_both: HashSet<_> =
        varied.files.iter().filter_map(|file| file.sha256).chain(artifacts.values().copied()).collect();
    let mut candidates = candidates(held, artifacts);
    let all_steps = candidates.iter().filter(|candidate| candidate.kind != StepKind::PlainTool).count();
    for candidate in &mut candidates {
        candidate.outputs.retain(|(.., sha256)| in_both.contains(sha256));
    }
    candidates.retain(|candidate| {
        let is_wanted =
            candidate.kind != StepKind::PlainTool || (!is_short && has_asked(&held.processes[candidate.process]));
        is_wanted && !candidate.outputs.is_empty()
    });

    let (mut steps, mut roots, mut room) = (Vec::new(), BTreeSet::new(), seconds / FEWEST_REPEATS);
    for Candidate { process, kind, outputs } in candidates.into_iter().take(2 * MOST_STEPS) {
        if steps.len() == MOST_STEPS || held.processes[process].cpu_seconds > room {
            continue;
        }
        let Ok(units) = Units::around(held, &[process].into(), &versions(&outputs)) else { continue };
        let cpu_seconds: f64 = units.order.iter().map(|root| held.processes[*root].cpu_seconds).sum();
        if cpu_seconds > room || !roots.insert(units.order.clone()) {
            continue;
        }
        let Ok(recording) = record(traces, &units, &Selection::default(), &outputs) else { continue };
        let members = held.processes.iter().zip(&units.owners).filter(|(_, owner)| owner.is_some());
        let takes_further_values =
            !is_short && members.map(|(member, _)| member).any(has_asked) && has_inputs_of_both(&recording, &in_both);
        let (program, wrote) = (program(&held.processes[process]), outputs[0].0.clone());
        steps.push(StepRecording {
            step: ChosenStep { program, wrote, kind, takes_further_values },
            recording,
            cpu_seconds,
        });
        room -= cpu_seconds;
    }
    if is_short {
        steps.extend(whole_build(traces, &products(held, artifacts)));
    }
    ChosenSteps { steps, all_steps, seconds }
}

/// Generators first. Then the cheapest of each program, the next cheapest of each, and so on.
fn candidates(trace: &Trace, artifacts: &BTreeMap<String, Digest>) -> Vec<Candidate> {
    let takers = takers(trace, &Vec::from_iter(artifacts.keys().cloned()));
    let read: BTreeSet<_> =
        takers.keys().flat_map(|taker| &trace.processes[*taker].reads).map(|read| read.file).collect();
    let passed_on = read.into_iter().filter_map(|version| {
        let file = &trace.files[version];
        Some((relative(trace, &file.path).into(), version, file.sha256?))
    });
    let mut outputs: BTreeMap<usize, Vec<Product>> = BTreeMap::new();
    for product in products(trace, artifacts).into_iter().chain(passed_on) {
        if let Some(writer) = writers(trace, product.1).last() {
            outputs.entry(writer).or_default().push(product);
        }
    }
    let candidate = |(process, outputs)| Candidate { process, kind: kind(trace, process), outputs };
    let mut candidates: Vec<_> = outputs.into_iter().filter(|(process, _)| *process > 0).map(candidate).collect();
    let cost = |candidate: &Candidate| trace.processes[candidate.process].cpu_seconds;
    candidates.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
    let mut earlier: HashMap<&str, usize> = HashMap::new();
    let mut ranked: Vec<_> = candidates
        .into_iter()
        .map(|candidate| {
            let count = earlier.entry(trace.processes[candidate.process].program()).or_default();
            *count += 1;
            ((candidate.kind != StepKind::Generator, *count), candidate)
        })
        .collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, candidate)| candidate).collect()
}

/// In `./generate | sort > table`, the step that writes the file is as interesting as the one before it.
fn kind(trace: &Trace, writer: usize) -> StepKind {
    let own_kind = |process: &Process| {
        let is_built = [&*trace.folders.source, &trace.folders.tmpdir, "/tmp"]
            .iter()
            .any(|folder| Path::new(&process.executable).starts_with(folder));
        if is_built || is_interpreter(process.program()) {
            StepKind::Generator
        } else if is_plain_tool(process.program()) {
            StepKind::PlainTool
        } else {
            StepKind::Tool
        }
    };
    let (mut pipeline, mut pending) = (BTreeSet::from([writer]), vec![writer]);
    while let Some(reader) = pending.pop() {
        let piped = trace.processes[reader].piped_in.iter().flat_map(|pipe| &trace.pipes[*pipe]);
        pending.extend(piped.map(|write| write.process).filter(|giver| pipeline.insert(*giver)));
    }
    pipeline.into_iter().map(|process| own_kind(&trace.processes[process])).min().unwrap_or(StepKind::PlainTool)
}

fn has_asked(process: &Process) -> bool {
    QUESTIONS.iter().any(|question| process.asked.contains(question))
}

/// An input that holds the baseline's path would not fit a step that runs in another folder.
fn has_inputs_of_both(recording: &Recording, in_both: &HashSet<Digest>) -> bool {
    recording.commands.iter().flat_map(|command| &command.reads).all(|file| in_both.contains(&file.sha256))
}

fn whole_build(traces: Two<&Trace>, artifacts: &[Product]) -> Option<StepRecording> {
    let (shell, (wrote, ..)) = (traces[0].processes.first()?, artifacts.first()?);
    let recording = record(traces, &Units::whole_build(traces[0]), &Selection::default(), artifacts).ok()?;
    let step = ChosenStep {
        program: program(shell),
        wrote: wrote.clone(),
        kind: StepKind::WholeBuild,
        takes_further_values: true,
    };
    Some(StepRecording { step, recording, cpu_seconds: shell.cpu_seconds })
}
