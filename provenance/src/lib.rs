//! Two traces in; the origins of their differences out.
//!
//! Matching every process of one run with one of the other is fragile, because names, order and even programs change.
//! So `walk` starts at the differing artifacts and goes backwards in both runs at once, and `matching` only has to pair
//! the inputs of two processes that are known to correspond. What never reaches an artifact is never looked at.

mod caller;
mod code;
mod flags;
pub mod image;
mod inputs;
mod line;
mod matching;
mod races;
mod reach;
mod scripts;
pub mod slice;
mod walk;
mod words;

use samebits_model::step::{Carrier, Invocation, Origins, Step};
use samebits_model::text::clip;
use samebits_model::trace::{FileState, Process, Trace};

use self::caller::Output;
pub use self::flags::flags;
pub use self::races::races;
pub use self::reach::{MadeFromOwnCode, inputs_of, made_from_own_code};
pub use self::scripts::Scripts;
use self::walk::{Origin, Walk};
use self::words::steady_command;

/// One thing as it was in each of the two runs.
type Two<T> = [T; 2];

const STEPS: usize = 20;
/// Finding an origin's line means reading its script, so later origins are only counted.
const LOCATED: usize = 500;
const FEEDERS: usize = 8;
const CARRIERS: usize = 32;
const ARTIFACTS: usize = 100;
const ARGUMENTS: usize = 200;
const ARGUMENT_BYTES: usize = 1000;

/// `artifacts` are those whose contents differ, relative to the source folder.
pub fn origins(traces: Two<&Trace>, artifacts: &[String], ignores_programs: bool, scripts: &mut Scripts) -> Origins {
    let walk = Walk::back_from(traces, artifacts, ignores_programs);
    let (mut steps, mut unlisted) = (Vec::<Step>::new(), walk.origins.len().saturating_sub(LOCATED));
    for origin in walk.origins.iter().take(LOCATED) {
        let invocation = origin_invocation(&walk, origin, scripts);
        let has_room = steps.len() < STEPS;
        match steps.iter_mut().find(|step| step.invocation.is_like(&invocation)) {
            Some(step) => add_similar(step, &walk, origin),
            None if has_room => steps.push(Step { invocation, ..context(&walk, origin, scripts) }),
            None => unlisted += 1,
        }
    }
    let mut notes = walk.notes;
    notes.extend((unlisted > 0).then(|| format!("{unlisted} later origins are not listed.")));
    Origins { scripts: scripts.texts(traces[0], &steps), steps, notes: notes.into_iter().collect() }
}

/// A step's process in another trace of the same plan, and the file that it wrote, unless it wrote to a pipe.
pub fn find_again<'t>(trace: &'t Trace, step: &Step) -> Option<(usize, Option<&'t FileState>)> {
    let wanted = steady_command(trace, &Process { argv: step.invocation.argv.clone(), ..Process::default() });
    let written = trace.files.iter().flat_map(|file| file.writers.iter().map(move |write| (write.process, Some(file))));
    let piped = trace.pipes.iter().flatten().map(|write| (write.process, None));
    let by_program =
        written.chain(piped).filter(|(index, _)| program(&trace.processes[*index]) == step.invocation.program);
    by_program.min_by_key(|(index, file)| {
        let process = &trace.processes[*index];
        (
            steady_command(trace, &Process { argv: argv(process), ..Process::default() }) != wanted,
            file.is_none_or(|file| relative(trace, &file.path) != step.wrote),
            file.map_or(process.started, |file| file.at).abs_diff(step.moment),
        )
    })
}

fn add_similar(step: &mut Step, walk: &Walk, origin: &Origin) {
    step.similar += 1;
    let further = walk.artifacts(origin).into_iter().filter(|artifact| !step.artifacts.contains(artifact));
    let further: Vec<_> = further.take(ARTIFACTS - step.artifacts.len()).collect();
    step.artifacts.extend(further);
}

fn origin_invocation(walk: &Walk, origin: &Origin, scripts: &mut Scripts) -> Invocation {
    let output = Output { path: wrote(walk, origin), start: origin.start, differing: &origin.differing };
    invocation(walk.traces[origin.side], origin.process[origin.side], Some(output), scripts)
}

fn wrote<'t>(walk: &Walk<'t>, origin: &Origin) -> &'t str {
    let trace = walk.traces[origin.side];
    relative(trace, &trace.files[walk.version(origin)].path)
}

/// What fed an origin, and what it fed.
fn context(walk: &Walk, origin: &Origin, scripts: &mut Scripts) -> Step {
    let (trace, side) = (walk.traces[origin.side], origin.side);
    let fed_by = origin.feeders.iter().take(FEEDERS).map(|feeder| Invocation {
        printed: feeder.printed.iter().map(|line| clip(line, ARGUMENT_BYTES)).collect(),
        ..invocation(trace, feeder.process[side], None, scripts)
    });
    let carrier = |(process, wrote): (Two<usize>, Option<Two<usize>>)| {
        let process = &trace.processes[process[side]];
        let wrote = wrote.map(|version| relative(trace, &trace.files[version[side]].path).into());
        Carrier { program: program(process), argv: argv(process), wrote }
    };
    let processes: Vec<_> = [origin.process]
        .into_iter()
        .chain(origin.feeders.iter().map(|feeder| feeder.process))
        .map(|pair| pair[side])
        .collect();
    Step {
        wrote: wrote(walk, origin).into(),
        moment: origin.at,
        fed_by: fed_by.collect(),
        chain: walk.chain(origin).into_iter().take(CARRIERS).map(carrier).collect(),
        artifacts: walk.artifacts(origin).into_iter().take(ARTIFACTS).collect(),
        code_files: code::files(trace, &processes),
        ..Step::default()
    }
}

fn invocation(trace: &Trace, index: usize, output: Option<Output>, scripts: &mut Scripts) -> Invocation {
    let process = &trace.processes[index];
    Invocation {
        program: program(process),
        argv: argv(process),
        asked: process.asked.iter().copied().collect(),
        ran_by: caller::of(trace, index, output, scripts),
        printed: Vec::new(),
    }
}

fn program(process: &Process) -> String {
    clip(process.program(), ARGUMENT_BYTES)
}

/// As a report shows them.
fn argv(process: &Process) -> Vec<String> {
    let shown = process.argv.iter().take(ARGUMENTS).map(|word| clip(word, ARGUMENT_BYTES));
    shown.chain((process.argv.len() > ARGUMENTS).then(|| "…".into())).collect()
}

fn relative<'p>(trace: &Trace, path: &'p str) -> &'p str {
    path.strip_prefix(&trace.folders.source).and_then(|rest| rest.strip_prefix('/')).unwrap_or(path)
}
