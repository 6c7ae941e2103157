//! Follows data through one trace: from the project's code to what was compiled from it, and from artifacts back to the
//! files that a run started with.

use std::collections::BTreeSet;
use std::path::Path;

use samebits_model::trace::{Process, Trace};
use serde::{Deserialize, Serialize};

const CODE_EXTENSIONS: [&str; 21] = [
    "c", "cc", "cpp", "cxx", "m", "mm", "cu", "s", "S", "f", "f90", "rs", "go", "java", "kt", "scala", "swift", "zig",
    "hs", "ts", "tsx",
];

/// These do nothing but compile.
const COMPILERS: [&str; 12] = [
    "cc1",
    "cc1plus",
    "cc1obj",
    "f951",
    "clang",
    "clang++",
    "rustc",
    "compile",
    "javac",
    "zig",
    "ghc",
    "swift-frontend",
];

/// Files in [`Trace::left`] that were made from code which the source folder started with. A download is in neither list.
#[derive(Default, Serialize, Deserialize)]
pub struct MadeFromOwnCode {
    /// Through a known compiler, and perhaps further steps.
    pub compiled: Vec<String>,
    /// By any program that read such code, which may only have copied or hashed it.
    pub derived: Vec<String>,
}

pub fn made_from_own_code(trace: &Trace) -> MadeFromOwnCode {
    let is_code =
        |path: &Path| path.extension().is_some_and(|extension| CODE_EXTENSIONS.iter().any(|code| extension == *code));
    let compiles = |process: &Process, path: &Path| {
        let name = process.program().trim_end_matches(|c: char| c.is_ascii_digit() || c == '-');
        let compiles_python = process.argv.iter().any(|word| word == "compileall" || word == "py_compile");
        compiles_python || (is_code(path) && [name, process.program()].iter().any(|name| COMPILERS.contains(name)))
    };
    MadeFromOwnCode { compiled: follow(trace, compiles), derived: follow(trace, |_, path| is_code(path)) }
}

/// What was made from the reads of the source's own files for which `is_start` holds.
fn follow(trace: &Trace, is_start: impl Fn(&Process, &Path) -> bool) -> Vec<String> {
    let mut readers = vec![Vec::new(); trace.files.len()];
    for (index, process) in trace.processes.iter().enumerate() {
        process.reads.iter().for_each(|read| readers[read.file].push(index));
    }
    // A version is listed when it is first read, which is after its writers have read what went into it.
    let (mut has_read_code, mut is_derived) = (vec![false; trace.processes.len()], vec![false; trace.files.len()]);
    for (index, file) in trace.files.iter().enumerate() {
        let is_piped_code = |process: usize| {
            let pipe = trace.processes[process].piped_in.map(|pipe| &trace.pipes[pipe]);
            pipe.into_iter().flatten().any(|write_event| has_read_code[write_event.process])
        };
        is_derived[index] = file
            .writers
            .iter()
            .any(|write_event| has_read_code[write_event.process] || is_piped_code(write_event.process));
        let path = Path::new(&file.path);
        let is_own = !file.is_generated() && path.starts_with(&trace.folders.source);
        for reader in &readers[index] {
            has_read_code[*reader] |= is_derived[index] || (is_own && is_start(&trace.processes[*reader], path));
        }
    }
    trace.left.iter().filter(|(_, file)| is_derived[**file]).map(|(path, _)| path.clone()).collect()
}

/// The files that the run started with and that can have gone into these artifacts, named as in [`Trace::left`].
pub fn inputs_of(trace: &Trace, artifacts: &[String]) -> BTreeSet<String> {
    let reads =
        contributors(trace, last_writers(trace, artifacts)).into_iter().flat_map(|index| &trace.processes[index].reads);
    let files = reads.map(|read| &trace.files[read.file]).filter(|file| !file.is_generated());
    files.filter_map(|file| name(trace, &file.path)).collect()
}

pub fn last_writers(trace: &Trace, artifacts: &[String]) -> Vec<usize> {
    artifacts.iter().filter_map(|path| trace.left.get(path)).flat_map(|file| writers(trace, *file)).collect()
}

/// These processes, and all that can have had a part in what they did.
pub fn contributors(trace: &Trace, mut pending: Vec<usize>) -> BTreeSet<usize> {
    let mut seen = BTreeSet::new();
    while let Some(index) = pending.pop() {
        if !seen.insert(index) {
            continue;
        }
        let Process { parent, reads, piped_in, captured, .. } = &trace.processes[index];
        // Its arguments may hold whatever its parent had read.
        pending.extend(parent);
        pending.extend(
            piped_in.iter().chain(captured).flat_map(|pipe| &trace.pipes[*pipe]).map(|write_event| write_event.process),
        );
        pending.extend(reads.iter().flat_map(|read| writers(trace, read.file)));
    }
    seen
}

pub fn writers(trace: &Trace, version: usize) -> impl Iterator<Item = usize> {
    trace.writers(&trace.files[version]).into_iter().map(|write_event| write_event.process)
}

fn name(trace: &Trace, path: &str) -> Option<String> {
    let below = |folder: &str| path.strip_prefix(folder)?.strip_prefix('/');
    below(&trace.folders.source).map(String::from).or_else(|| Some(format!("~/{}", below(&trace.folders.home)?)))
}
