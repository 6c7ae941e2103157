//! Goes back from the differing artifacts, file by file, until a writer has read nothing that differs.

use std::collections::{BTreeSet, HashMap};

use samebits_model::trace::{Seq, Trace, WriteEvent};

use crate::inputs::{ArgSource, Inspector, writer};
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
}

pub struct Origin<'t> {
    pub process: Two<usize>,
    /// The run to describe it from.
    pub side: usize,
    pub feeders: Vec<ArgSource>,
    pub at: Seq,
    /// The start of what it wrote, if we saw that.
    pub start: &'t str,
    file: usize,
}

struct DifferingFile {
    version: Two<usize>,
    artifact: Option<String>,
    /// The files that were made from it, each with the processes on the way. The first is the nearest to an artifact.
    flows_into: Vec<(usize, Vec<Two<usize>>)>,
}

impl<'t> Walk<'t> {
    pub fn back_from(traces: Two<&'t Trace>, artifacts: &[String]) -> Self {
        let (origins, notes, files, index) = Default::default();
        let mut walk = Self { traces, origins, notes, files, index, inspector: Inspector::new(traces) };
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
        let (process, inputs) = (writer(write_event), self.inspector.inputs(write_event, by));
        if inputs.files.is_empty() {
            // gcc's `as` may stand against a clang that does all the work itself, and it is the latter that says most.
            let side = usize::from(self.inspector.reads(process).has_extra == [true, false]);
            let start = write_event[side].bytes.as_ref().map_or("", |bytes| &bytes.start);
            return Some(Origin {
                process,
                side,
                start,
                feeders: inputs.feeders,
                file,
                at: write_event[0].at.unwrap_or(by[0]),
            });
        }
        for (version, mut via) in inputs.files {
            via.push(process);
            let input = self.file(version);
            self.files[input].flows_into.push((file, via));
        }
        None
    }

    fn file(&mut self, version: Two<usize>) -> usize {
        *self.index.entry(version).or_insert_with(|| {
            self.files.push(DifferingFile { version, artifact: None, flows_into: Vec::new() });
            self.files.len() - 1
        })
    }

    pub fn version(&self, origin: &Origin) -> usize {
        self.files[origin.file].version[origin.side]
    }

    /// The shortest way to an artifact: each process, with the file that it wrote.
    pub fn chain(&self, origin: &Origin) -> Vec<(Two<usize>, Option<Two<usize>>)> {
        let (mut chain, mut file) = (Vec::new(), &self.files[origin.file]);
        while let (None, Some((next, via))) = (&file.artifact, file.flows_into.first()) {
            file = &self.files[*next];
            chain.extend(
                via.iter().enumerate().map(|(index, by)| (*by, (index + 1 == via.len()).then_some(file.version))),
            );
        }
        chain
    }

    pub fn artifacts(&self, origin: &Origin) -> BTreeSet<String> {
        let (mut reached, mut pending) = (BTreeSet::from([origin.file]), vec![origin.file]);
        while let Some(file) = pending.pop() {
            pending
                .extend(self.files[file].flows_into.iter().map(|(next, _)| *next).filter(|next| reached.insert(*next)));
        }
        reached.into_iter().filter_map(|file| self.files[file].artifact.clone()).collect()
    }
}
