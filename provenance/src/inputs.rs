//! Finds what reached a process that differs between the runs: files, piped input and arguments.
//!
//! A shell or make captures much that has nothing to do with a given child. So captured output counts only where the
//! words that set it apart come back in the child's arguments or environment.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use samebits_model::trace::{Process, Seq, Trace, WriteEvent};

use crate::Two;
use crate::matching::{self, Reads};
use crate::words::{TokenDiff, first_differing_line, steady_command};

/// A loop such as `x=$(step "$x")` would otherwise be followed back in full for each process after it.
const MOST_FEEDERS: usize = 64;
const FILES_FOLLOWED_AGAIN: usize = 64;

#[derive(Default)]
pub struct Inputs {
    /// Differing files, each with the processes that passed it on to this one, in that order.
    pub files: Vec<(Two<usize>, Vec<Two<usize>>)>,
    pub feeders: Vec<ArgSource>,
}

pub struct ArgSource {
    pub process: Two<usize>,
    pub printed: Vec<String>,
    /// If its output was seen to differ and went on through pipes alone: the processes between it and the writer.
    pub pipeline: Option<Vec<Two<usize>>>,
}

/// Remembers what it has matched, since one make or shell stands above thousands of processes.
pub struct Inspector<'t> {
    traces: Two<&'t Trace>,
    reads: HashMap<Two<usize>, Rc<Reads>>,
    /// How many of its differing reads have been given out.
    followed: HashMap<Two<usize>, usize>,
    captured: HashMap<Two<usize>, Rc<Vec<Output<'t>>>>,
}

/// What one process wrote in each run.
#[derive(Clone)]
struct Output<'t> {
    write_event: Two<&'t WriteEvent>,
    /// Unknown if we did not see the bytes.
    contrast: Option<TokenDiff>,
}

/// A process whose inputs are still to be looked at.
struct Lead<'t> {
    output: Output<'t>,
    until: Two<Seq>,
    /// From it to the process at which the search began, less that one.
    via: Vec<Two<usize>>,
    /// Nothing but pipes lies between them.
    is_piped: bool,
}

impl<'t> Inspector<'t> {
    pub fn new(traces: Two<&'t Trace>) -> Self {
        Self { traces, reads: HashMap::new(), followed: HashMap::new(), captured: HashMap::new() }
    }

    /// Only what came before the write can have gone into it. `by` bounds a write whose moment is unknown.
    pub fn inputs(&mut self, write_event: Two<&'t WriteEvent>, by: Two<Seq>) -> Inputs {
        let (mut inputs, mut followed) = (Inputs::default(), HashSet::from([writer(write_event)]));
        let until =
            |write_event: Two<&WriteEvent>, by: Two<Seq>| [0, 1].map(|side| write_event[side].at.unwrap_or(by[side]));
        let mut leads = vec![Lead {
            output: Output::of(write_event),
            until: until(write_event, by),
            via: Vec::new(),
            is_piped: true,
        }];
        while let Some(lead) = leads.pop() {
            let process = writer(lead.output.write_event);
            inputs.files.extend(self.files_read(process, lead.until).map(|file| (file, lead.via.clone())));
            let mut outputs = self.piped_in(process);
            let piped = if lead.is_piped { outputs.len() } else { 0 };
            outputs.extend(self.captured_before(process, lead.until, lead.output.contrast.as_ref()));
            outputs.extend(self.behind_arguments(process, &lead.via, &mut inputs));
            for (index, output) in outputs.into_iter().enumerate() {
                let process = writer(output.write_event);
                if followed.len() <= MOST_FEEDERS && followed.insert(process) {
                    let printed = output.texts().map(first_differing_line).unwrap_or_default();
                    let is_piped = index < piped;
                    let pipeline = (is_piped && output.texts().is_some()).then(|| lead.via.clone());
                    inputs.feeders.push(ArgSource { process, printed, pipeline });
                    let via = [&[process], &lead.via[..]].concat();
                    leads.push(Lead { until: until(output.write_event, lead.until), output, via, is_piped });
                }
            }
        }
        // All of a pipeline starts at once, so the order of the search is the order of the data.
        inputs.feeders.reverse();
        inputs
    }

    pub fn reads(&mut self, process: Two<usize>) -> Rc<Reads> {
        self.reads.entry(process).or_insert_with(|| Rc::new(matching::reads(self.traces, process))).clone()
    }

    /// A process that copies thousands of differing files has each of them followed once, not once for each output.
    fn files_read(&mut self, process: Two<usize>, until: Two<Seq>) -> impl Iterator<Item = Two<usize>> + use<> {
        let reads = self.reads(process);
        let earlier = reads.differing.partition_point(|reads| reads[0].at <= until[0]);
        let followed = self.followed.entry(process).or_default();
        let first = (*followed).min(earlier.saturating_sub(FILES_FOLLOWED_AGAIN));
        *followed = earlier.max(*followed);
        let reads = reads.differing[first..earlier].iter().filter(|reads| reads[1].at <= until[1]);
        reads.map(|reads| reads.map(|read| read.file)).collect::<Vec<_>>().into_iter()
    }

    fn piped_in(&self, process: Two<usize>) -> Vec<Output<'t>> {
        let [a, b] = self.processes(process).map(|process| process.piped_in);
        a.zip(b).map(|pipe| self.differing_in(pipe.into())).unwrap_or_default()
    }

    /// `echo` is what the process then wrote, if we know.
    fn captured_before(&mut self, process: Two<usize>, until: Two<Seq>, echo: Option<&TokenDiff>) -> Vec<Output<'t>> {
        if !self.captured.contains_key(&process) {
            let pipes = matching::captured(self.traces, process);
            self.captured
                .insert(process, Rc::new(pipes.into_iter().flat_map(|pipe| self.differing_in(pipe)).collect()));
        }
        let counts = |output: &&Output| {
            (0..2).all(|side| output.write_event[side].at.is_some_and(|at| at <= until[side]))
                && echo.zip(output.contrast.as_ref()).is_none_or(|(echo, source)| echo.overlaps(source))
        };
        self.captured[&process].iter().filter(counts).cloned().collect()
    }

    /// Goes up to the ancestor that made the arguments differ, and returns the output that it made them from.
    fn behind_arguments(&mut self, process: Two<usize>, via: &[Two<usize>], inputs: &mut Inputs) -> Vec<Output<'t>> {
        let text = |text: &dyn Fn(&Trace, &Process) -> String, process: Two<usize>| {
            let [a, b] = [0, 1].map(|side| text(self.traces[side], &self.traces[side].processes[process[side]]));
            TokenDiff::of([&a, &b])
        };
        let given = text(&|_, process| process.argv.join(" "), process)
            .join(text(&|trace, process| trace.environment(process).collect::<Vec<_>>().join(" "), process));
        if given.is_empty() {
            return Vec::new();
        }
        // Paths of other lengths hide a change of order from a comparison of the plain words.
        let steady = text(&steady_command, process);
        let given = given.join(steady.clone());
        let mut lineage = vec![(process, steady.clone())];
        while let [Some(a), Some(b)] = self.processes(lineage[lineage.len() - 1].0).map(|child| child.parent) {
            lineage.push(([a, b], if steady.is_empty() { steady.clone() } else { text(&steady_command, [a, b]) }));
        }
        for [(child, _), (parent, of_parent)] in lineage.array_windows() {
            let started = self.processes(*child).map(|child| child.started);
            let mut captured = self.captured_before(*parent, started, Some(&given));
            // What we could not read is a likely source only for the process that brought the difference in.
            let brought_it_in = !steady.is_empty() && !steady.overlaps(of_parent);
            captured.retain(|output| brought_it_in || output.contrast.is_some());
            if !captured.is_empty() {
                return captured;
            }
            if brought_it_in {
                let via = [&[*parent], via].concat();
                inputs.files.extend(self.files_read(*parent, started).map(|file| (file, via.clone())));
                inputs.feeders.push(ArgSource { process: *parent, printed: Vec::new(), pipeline: None });
                // It may have made them from its own arguments, as go does a build id.
                return [self.piped_in(*parent), self.behind_arguments(*parent, &via, inputs)].concat();
            }
        }
        Vec::new()
    }

    fn differing_in(&self, pipe: Two<usize>) -> Vec<Output<'t>> {
        let writers =
            matching::writers(self.traces, [0, 1].map(|side| self.traces[side].pipes[pipe[side]].iter().collect()));
        writers.certain.into_iter().chain(writers.possible).map(Output::of).collect()
    }

    fn processes(&self, process: Two<usize>) -> Two<&'t Process> {
        [0, 1].map(|side| &self.traces[side].processes[process[side]])
    }
}

impl<'t> Output<'t> {
    fn of(write_event: Two<&'t WriteEvent>) -> Self {
        let output = Self { write_event, contrast: None };
        // The difference may lie past the start that was kept.
        Self { contrast: output.texts().map(TokenDiff::of).filter(|contrast| !contrast.is_empty()), ..output }
    }

    fn texts(&self) -> Option<Two<&'t str>> {
        let [a, b] = self.write_event.map(|write_event| write_event.bytes.as_ref().map(|bytes| bytes.start.as_str()));
        a.zip(b).map(Two::from)
    }
}

pub fn writer(write_event: Two<&WriteEvent>) -> Two<usize> {
    write_event.map(|write_event| write_event.process)
}
