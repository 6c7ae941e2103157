//! Goes from the differing files of two images to the processes and the instructions that made them.

use std::collections::{BTreeMap, HashMap};

use samebits_dockerfile::{Dockerfile, Instruction, Kind, by_products};
use samebits_model::digest::Digest;
use samebits_model::image_build::InImage;
use samebits_model::line::SourceLine;
use samebits_model::step::{Caller, Invocation, Language, Line, Origins, Step};
use samebits_model::trace::Trace;

use crate::walk::Walk;
use crate::{ARTIFACTS, LOCATED, STEPS, Scripts, Two, context, invocation, origin_invocation};

pub struct DifferingFile<'d> {
    /// The artifact that holds it.
    pub layer: String,
    /// The one that made that layer.
    pub instruction: Option<&'d Instruction>,
    pub path: String,
    pub entries: Two<Option<Entry>>,
}

/// What a layer says of a file.
#[derive(Clone, PartialEq)]
pub struct Entry {
    pub sha256: Digest,
    pub mode: u32,
    pub owner: [u64; 2],
    pub link: Option<String>,
}

struct Steps<'a> {
    name: &'a str,
    dockerfile: &'a Dockerfile,
    found: Vec<Step>,
}

/// `name` is the Dockerfile's path in the source.
pub fn origins(
    traces: &mut Two<Trace>,
    files: &[DifferingFile],
    name: &str,
    dockerfile: &Dockerfile,
    mut scripts: Scripts,
) -> Origins {
    let runs = traces.each_ref().map(|trace| runs(trace, dockerfile));
    let run_of = |trace: &Trace, side: usize, process| runs[side].get(&trace.lineage(process).last()?).copied();
    for (trace, runs) in traces.iter().zip(&runs) {
        runs.iter()
            .for_each(|(process, run)| scripts.add_run(&trace.processes[*process], name, dockerfile.as_script(run)));
    }
    let written = traces.each_ref().map(by_content);
    let version = |side: usize, file: &DifferingFile| {
        let versions = written[side].get(&file.entries[side].as_ref()?.sha256).filter(|_| file.has_other_contents())?;
        versions
            .iter()
            .rfind(|version| traces[side].files[**version].path[1..] == file.path)
            .or(versions.last())
            .copied()
    };
    let versions: Vec<_> = files.iter().map(|file| [0, 1].map(|side| version(side, file))).collect();

    // A by-product needs no history, and the instruction that left it is the one to change.
    let mut followed = BTreeMap::new();
    for (index, file) in files.iter().enumerate().filter(|(_, file)| by_products::at(&file.path).is_none()) {
        let key = format!("{}/{}", file.layer, file.path);
        for (trace, version) in traces.iter_mut().zip(versions[index]) {
            trace.left.extend(version.map(|version| (key.clone(), version)));
        }
        followed.insert(key, index);
    }
    let walk = Walk::back_from([&traces[0], &traces[1]], &Vec::from_iter(followed.keys().cloned()), false);

    let mut steps = Steps { name, dockerfile, found: Vec::new() };
    let mut is_explained = vec![false; files.len()];
    for origin in walk.origins.iter().take(LOCATED) {
        let step =
            Step { invocation: origin_invocation(&walk, origin, &mut scripts), ..context(&walk, origin, &mut scripts) };
        let run = run_of(&traces[origin.side], origin.side, origin.process[origin.side]);
        let reached: Vec<_> = walk.artifacts(origin).iter().map(|key| followed[key]).collect();
        reached.iter().for_each(|index| is_explained[*index] = true);
        steps.add(step, run, reached.iter().map(|index| &files[*index]));
    }
    for (index, file) in files.iter().enumerate().filter(|(index, _)| !is_explained[*index]) {
        let writer = (0..2).find_map(|side| {
            let state = &traces[side].files[versions[index][side]?];
            Some((side, traces[side].writers(state).last()?.process, state.at))
        });
        let (invocation, instruction, moment) = match writer {
            Some((side, process, at)) => {
                let run = run_of(&traces[side], side, process)
                    .filter(|_| file.instruction.is_some_and(|it| it.kind != Kind::Run));
                (
                    Invocation { ran_by: None, ..invocation(&traces[side], process, None, &mut scripts) },
                    run.or(file.instruction),
                    at,
                )
            }
            None => {
                let program = file.instruction.map_or("ONBUILD", |instruction| instruction.kind.keyword()).to_owned();
                (Invocation { argv: vec![program.clone()], program, ..Invocation::default() }, file.instruction, 0)
            }
        };
        steps.add(
            Step { invocation, wrote: format!("/{}", file.path), moment, ..Step::default() },
            instruction,
            [file],
        );
    }
    Origins { scripts: scripts.texts(&traces[0], &steps.found), steps: steps.found, notes: Vec::new() }
}

impl DifferingFile<'_> {
    fn has_other_contents(&self) -> bool {
        let [a, b] = self.entries.each_ref().map(|entry| entry.as_ref().map(|entry| entry.sha256));
        a != b
    }
}

impl Steps<'_> {
    fn add<'f>(
        &mut self,
        mut step: Step,
        instruction: Option<&Instruction>,
        files: impl IntoIterator<Item = &'f DifferingFile<'f>>,
    ) {
        for invocation in step.fed_by.iter_mut().chain([&mut step.invocation]) {
            invocation.ran_by = self.caller(invocation, instruction);
        }
        let known = self.found.iter().position(|known| known.invocation.is_like(&step.invocation));
        // Every instruction gets its step, since each needs its own change.
        let line = instruction.map(|instruction| instruction.line);
        if known.is_none()
            && self.found.len() >= STEPS
            && self.found.iter().any(|known| known.image.as_ref().is_some_and(|image| image.line == line))
        {
            return;
        }
        let index = known.unwrap_or_else(|| {
            self.found.push(Step { artifacts: Vec::new(), ..step });
            self.found.len() - 1
        });
        let step = &mut self.found[index];
        let image =
            step.image.get_or_insert_with(|| InImage { dockerfile: self.name.into(), line, ..InImage::default() });
        for file in files {
            if !step.artifacts.contains(&file.layer) {
                step.artifacts.push(file.layer.clone());
            }
            let by_product = |path: &str| by_products::at(path).map(|by_product| by_product.name);
            let is_new_kind = image.files.iter().all(|known| by_product(known) != by_product(&file.path));
            if is_new_kind || (image.files.len() < ARTIFACTS && !image.files.contains(&file.path)) {
                image.files.push(file.path.clone());
            }
            if let ([Some(held), _], false) = (&file.entries, file.has_other_contents()) {
                image.modes.insert(held.mode);
            }
        }
    }

    /// Where no script spells a command out, its instruction stands for it.
    fn caller(&self, invocation: &Invocation, instruction: Option<&Instruction>) -> Option<Caller> {
        let line_at = |number| SourceLine::at(self.name, &self.dockerfile.text, number).text.trim().to_owned();
        match invocation.ran_by.clone() {
            Some(caller @ Caller { line: Some(_), language, .. }) if language != Language::Dockerfile => Some(caller),
            Some(Caller { line: Some(line), file, language, command }) => {
                Some(Caller { line: Some(Line { text: line_at(line.number), ..line }), file, language, command })
            }
            _ => Some(Caller {
                file: Some(self.name.into()),
                language: Language::Dockerfile,
                command: invocation.program.clone(),
                line: instruction.map(|it| Line {
                    number: it.line,
                    text: line_at(it.line),
                    offset: it.keyword.start,
                    length: 0,
                }),
            }),
        }
    }
}

/// By the process that the builder started for each.
fn runs<'d>(trace: &Trace, dockerfile: &'d Dockerfile) -> BTreeMap<usize, &'d Instruction> {
    let roots = || trace.processes.iter().enumerate().filter(|(_, process)| process.parent.is_none());
    let runs = dockerfile.runs_of(roots().map(|(_, process)| &process.argv[..]));
    roots().zip(runs).filter_map(|((index, _), run)| Some((index, run?))).collect()
}

/// The versions that steps wrote, earliest first.
fn by_content(trace: &Trace) -> HashMap<Digest, Vec<usize>> {
    let mut versions = HashMap::<_, Vec<_>>::new();
    for (index, file) in
        trace.files.iter().enumerate().filter(|(_, file)| !file.writers.is_empty() && file.path.starts_with('/'))
    {
        file.sha256.into_iter().for_each(|sha256| versions.entry(sha256).or_default().push(index));
    }
    versions
}
