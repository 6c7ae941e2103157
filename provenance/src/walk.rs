//! Goes back from the differing artifacts, file by file, until a writer has read nothing that differs.

use std::collections::{BTreeSet, HashMap};

use samebits_model::trace::{Seq, Trace, WriteEvent};

use crate::inputs::{ArgSource, Inspector, writer};
use crate::words::first_differing_line;
use crate::{Two, matching, relative};

const NOTES: usize = 3;

pub struct Walk<'t> {
    pub traces: Two<&'t Trace>,
    /// Earliest first.
    pub origins: Vec<Origin<'t>>,
    pub notes: BTreeSet<String>,
    files: Vec<DifferingFile>,
    index: HashMap<Two<usize>, usize>,
    inspector: Inspector<'t>,
    ignores_programs: bool,
}

pub struct Origin<'t> {
    pub process: Two<usize>,
    /// The run to describe it from.
    pub side: usize,
    pub feeders: Vec<ArgSource>,
    /// The rest of its pipeline, of which the last wrote the file.
    pub piped_to: Vec<Two<usize>>,
    pub at: Seq,
    /// The start of what it wrote, if we saw that.
    pub start: &'t str,
    /// The first line of that which differs.
    pub differing: String,
    file: usize,
}

struct DifferingFile {
    version: Two<usize>,
    artifact: Option<String>,
    /// The files that were made from it, each with the processes on the way. The first is the nearest to an artifact.
    flows_into: Vec<(usize, Vec<Two<usize>>)>,
}

impl<'t> Walk<'t> {
    /// With `ignores_programs`, a program or library that differs is no reason for what it writes to differ.
    pub fn back_from(traces: Two<&'t Trace>, artifacts: &[String], ignores_programs: bool) -> Self {
        let (origins, notes, files, index) = Default::default();
        let mut walk =
            Self { traces, origins, notes, files, index, inspector: Inspector::new(traces), ignores_programs };
        let written = traces.map(|trace| artifacts.iter().filter(|path| trace.left.contains_key(*path)).collect());
        let (same_name, [only_a, only_b]) = matching::pair_by(written, |_, path| *path);
        for [a, b] in same_name.into_iter().chain(only_a.into_iter().zip(only_b).map(Two::from)) {
            let file = walk.file([traces[0].left[a], traces[1].left[b]]);
            walk.files[file].artifact = Some(a.clone());
        }
        let mut next = 0;
        while next < walk.files.len() {
            walk.explain(next);
            next += 1;
        }
        walk.origins.sort_by_key(|origin| origin.at);
        walk
    }

    fn explain(&mut self, file: usize) {
        let [a, b] = [0, 1].map(|side| &self.traces[side].files[self.files[file].version[side]]);
        if !a.is_generated() && self.notes.len() < NOTES {
            let path = relative(self.traces[0], &a.path);
            self.notes.insert(format!("{path} differs, but no process of the build was seen to write it."));
        }
        let writers = matching::writers(self.traces, [self.traces[0].writers(a), self.traces[1].writers(b)]);
        let mut follow = |writings: &[Two<&'t WriteEvent>]| -> Vec<_> {
            writings.iter().filter_map(|write_event| self.follow(file, *write_event, [a.at, b.at])).collect()
        };
        let (certain, possible) = (follow(&writers.certain), follow(&writers.possible));
        self.origins.extend(certain);
        if writers.certain.is_empty() && possible.len() == writers.possible.len() {
            self.origins.extend(possible);
        }
    }

    /// Queues the differing files that the writer read. If there are none, it is an origin.
    fn follow(&mut self, file: usize, write_event: Two<&'t WriteEvent>, by: Two<Seq>) -> Option<Origin<'t>> {
        let (process, mut inputs) = (writer(write_event), self.inspector.inputs(write_event, by));
        if self.ignores_programs {
            inputs.files.retain(|(version, via)| !self.is_run_by(via.first().unwrap_or(&process)[0], version[0]));
        }
        if inputs.files.is_empty() {
            // gcc's `as` may stand against a clang that does all the work itself, and it is the latter that says most.
            let side = usize::from(self.inspector.reads(process).has_extra == [true, false]);
            let start = write_event[side].bytes.as_ref().map_or("", |bytes| &bytes.start);
            let at = write_event[0].at.unwrap_or(by[0]);
            let starts = write_event.map(|write| write.bytes.as_ref().map_or("", |bytes| &*bytes.start));
            let differing = first_differing_line(starts).into_iter().next().unwrap_or_default();
            let origin =
                Origin { process, side, start, differing, feeders: inputs.feeders, piped_to: Vec::new(), file, at };
            return Some(origin.at_start_of_pipeline());
        }
        for (version, mut via) in inputs.files {
            via.push(process);
            let input = self.file(version);
            self.files[input].flows_into.push((file, via));
        }
        None
    }

    fn is_run_by(&self, process: usize, version: usize) -> bool {
        let path = &self.traces[0].files[version].path;
        *path == self.traces[0].processes[process].executable || path.ends_with(".so") || path.contains(".so.")
    }

    fn file(&mut self, version: Two<usize>) -> usize {
        *self.index.entry(version).or_insert_with(|| {
            self.files.push(DifferingFile { version, artifact: None, flows_into: Vec::new() });
            self.files.len() - 1
        })
    }

    pub fn held_version(&self, origin: &Origin) -> usize {
        self.files[origin.file].version[0]
    }

    pub fn version(&self, origin: &Origin) -> usize {
        self.files[origin.file].version[origin.side]
    }

    /// The origin, what fed it, and every process that carried its difference on.
    pub fn processes_from(&self, origin: &Origin) -> BTreeSet<Two<usize>> {
        let own =
            origin.feeders.iter().map(|feeder| feeder.process).chain([origin.process]).chain(origin.piped_to.clone());
        let flows = self.reached(origin).into_iter().flat_map(|file| &self.files[file].flows_into);
        own.chain(flows.flat_map(|(_, via)| via.iter().copied())).collect()
    }

    /// The processes that carried its difference on, each as the origin that it would be if it had a fault of its own.
    pub fn carriers(&self, origin: &Origin) -> Vec<Origin<'t>> {
        let mut stages = vec![(origin.file, &origin.piped_to)];
        stages.extend(
            self.reached(origin)
                .into_iter()
                .flat_map(|file| &self.files[file].flows_into)
                .map(|(file, via)| (*file, via)),
        );
        let mut carriers = Vec::new();
        for (file, via) in stages {
            let at = self.traces[0].files[self.files[file].version[0]].at;
            for (index, process) in via.iter().enumerate() {
                let piped_to = via[index + 1..].to_vec();
                carriers.push(Origin {
                    process: *process,
                    side: 0,
                    feeders: Vec::new(),
                    piped_to,
                    at,
                    start: "",
                    differing: String::new(),
                    file,
                });
            }
        }
        carriers
    }

    /// The shortest way to an artifact: each process, with the file that it wrote.
    pub fn chain(&self, origin: &Origin) -> Vec<(Two<usize>, Option<Two<usize>>)> {
        let mut file = &self.files[origin.file];
        let mut stages = vec![(&origin.piped_to, file.version)];
        while let (None, Some((next, via))) = (&file.artifact, file.flows_into.first()) {
            file = &self.files[*next];
            stages.push((via, file.version));
        }
        let mut chain = Vec::new();
        for (via, version) in stages {
            chain.extend(via.iter().enumerate().map(|(index, by)| (*by, (index + 1 == via.len()).then_some(version))));
        }
        chain
    }

    pub fn artifacts(&self, origin: &Origin) -> BTreeSet<String> {
        self.reached(origin).into_iter().filter_map(|file| self.files[file].artifact.clone()).collect()
    }

    fn reached(&self, origin: &Origin) -> BTreeSet<usize> {
        let (mut reached, mut pending) = (BTreeSet::from([origin.file]), vec![origin.file]);
        while let Some(file) = pending.pop() {
            pending
                .extend(self.files[file].flows_into.iter().map(|(next, _)| *next).filter(|next| reached.insert(*next)));
        }
        reached
    }
}

impl Origin<'_> {
    /// In `tar … | gzip`, gzip only carries what tar wrote.
    fn at_start_of_pipeline(mut self) -> Self {
        let pipelines = self.feeders.iter().filter_map(|feeder| Some((feeder.process, feeder.pipeline.clone()?)));
        let Some((first, mut piped_to)) = pipelines.max_by_key(|(_, between)| between.len()) else { return self };
        piped_to.push(self.process);
        self.feeders.retain(|feeder| feeder.process != first && !piped_to.contains(&feeder.process));
        Self { process: first, piped_to, ..self }
    }
}
