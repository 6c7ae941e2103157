//! Follows data through one trace: from the project's code to what was compiled from it, and from artifacts back to the
//! files that a run started with.

use std::collections::BTreeSet;
use std::path::Path;

use samebits_model::trace::{Process, Trace, Version};

const CODE_EXTENSIONS: [&str; 21] = [
    "c", "cc", "cpp", "cxx", "m", "mm", "cu", "s", "S", "f", "f90", "rs", "go", "java", "kt", "scala", "swift", "zig",
    "hs", "ts", "tsx",
];

/// The files in [`Trace::left`] that were made from code which the source folder started with. A download is not.
pub fn made_from_own_code(trace: &Trace) -> Vec<&str> {
    let is_own_code = |file: &Version| {
        let path = Path::new(&file.path);
        let is_code = path.extension().is_some_and(|extension| CODE_EXTENSIONS.iter().any(|code| extension == *code));
        is_code && !file.is_generated() && path.starts_with(&trace.folders.source)
    };
    let mut readers = vec![Vec::new(); trace.files.len()];
    for (index, process) in trace.processes.iter().enumerate() {
        process.reads.iter().for_each(|read| readers[read.file].push(index));
    }
    // A version is listed when it is first read, which is after its writers have read what went into it.
    let (mut has_read_code, mut is_derived) = (vec![false; trace.processes.len()], vec![false; trace.files.len()]);
    for (index, file) in trace.files.iter().enumerate() {
        let is_piped_code = |process: usize| {
            let pipe = trace.processes[process].piped_in.map(|pipe| &trace.pipes[pipe]);
            pipe.into_iter().flatten().any(|writing| has_read_code[writing.process])
        };
        is_derived[index] =
            file.writers.iter().any(|writing| has_read_code[writing.process] || is_piped_code(writing.process));
        if is_derived[index] || is_own_code(file) {
            readers[index].iter().for_each(|reader| has_read_code[*reader] = true);
        }
    }
    trace.left.iter().filter(|(_, file)| is_derived[**file]).map(|(path, _)| path.as_str()).collect()
}

/// The files that the run started with and that can have gone into these artifacts, named as in [`Trace::left`].
pub fn inputs_of(trace: &Trace, artifacts: &[String]) -> BTreeSet<String> {
    let writers = |file: usize| trace.writers(&trace.files[file]).into_iter().map(|writing| writing.process);
    let mut pending: Vec<_> =
        artifacts.iter().filter_map(|path| trace.left.get(path)).flat_map(|file| writers(*file)).collect();
    let (mut seen, mut inputs) = (BTreeSet::new(), BTreeSet::new());
    while let Some(index) = pending.pop() {
        if !seen.insert(index) {
            continue;
        }
        let Process { parent, reads, piped_in, captured, .. } = &trace.processes[index];
        // Its arguments may hold whatever its parent had read.
        pending.extend(parent);
        pending.extend(
            piped_in.iter().chain(captured).flat_map(|pipe| &trace.pipes[*pipe]).map(|writing| writing.process),
        );
        for read in reads {
            match &trace.files[read.file] {
                file if file.is_generated() => pending.extend(writers(read.file)),
                file => inputs.extend(name(trace, &file.path)),
            }
        }
    }
    inputs
}

fn name(trace: &Trace, path: &str) -> Option<String> {
    let below = |folder: &str| path.strip_prefix(folder)?.strip_prefix('/');
    below(&trace.folders.source).map(String::from).or_else(|| Some(format!("~/{}", below(&trace.folders.home)?)))
}
