//! Finds the files of the source that hold the code of a step.

use std::collections::BTreeSet;
use std::path::Path;

use samebits_model::line::{CodeFile, CodeRole};
use samebits_model::trace::{FileState, Process, Trace};

use crate::reach::writers;
use crate::scripts::descriptions;
use crate::{program, relative};

const MOST_FILES: usize = 200;
/// What a program is made of, between its source and itself.
const BUILT_EXTENSIONS: [&str; 9] = ["o", "a", "s", "so", "rlib", "obj", "bc", "class", "jar"];
const LOADED_EXTENSIONS: [&str; 3] = ["so", "class", "jar"];

/// For a step's process and its feeders. The files that they read come first, in that order.
pub fn files(trace: &Trace, processes: &[usize]) -> Vec<CodeFile> {
    let mut files = Vec::new();
    for &index in processes {
        let process = &trace.processes[index];
        let mut built = Vec::new();
        for read in &process.reads {
            let file = &trace.files[read.file];
            if file.path == process.executable || has_extension(file, &LOADED_EXTENSIONS) {
                built.push(read.file);
            }
            let Some(path) = in_source(trace, file) else { continue };
            let is_script = process
                .argv
                .iter()
                .skip(1)
                .take(2)
                .any(|word| Path::new(word).file_name() == Path::new(path).file_name());
            let role =
                if is_script { CodeRole::ScriptOf(program(process)) } else { CodeRole::ReadBy(program(process)) };
            files.push(CodeFile { path: path.into(), role });
        }
        files.extend(sources_of(trace, built).map(|path| CodeFile { path: path.into(), role: CodeRole::BuiltInto }));
    }
    files.truncate(MOST_FILES);
    files
        .extend(description(trace, processes[0]).map(|path| CodeFile { path: path.into(), role: CodeRole::Describes }));
    files
}

/// The source files that these generated ones were compiled and linked from.
fn sources_of(trace: &Trace, mut pending: Vec<usize>) -> impl Iterator<Item = &str> {
    let (mut makers, mut sources) = (BTreeSet::new(), BTreeSet::new());
    while let Some(version) = pending.pop() {
        for read in writers(trace, version)
            .filter(|maker| makers.insert(*maker))
            .flat_map(|maker| &trace.processes[maker].reads)
        {
            let file = &trace.files[read.file];
            sources.extend(in_source(trace, file));
            pending.extend((file.is_generated() && has_extension(file, &BUILT_EXTENSIONS)).then_some(read.file));
        }
    }
    sources.into_iter()
}

/// The file that describes the whole build to the tool that makes up this process's command.
fn description(trace: &Trace, process: usize) -> Option<&str> {
    let read_by = |process: &Process, names: &[&str]| {
        let mut read = process.reads.iter().filter_map(|read| in_source(trace, &trace.files[read.file]));
        read.find(|path| names.iter().any(|name| Path::new(path).ends_with(name)))
    };
    let of_java = read_by(&trace.processes[process], &["pom.xml", "build.gradle", "build.gradle.kts"]);
    let of_automake = || {
        trace.processes.iter().find_map(|process| read_by(process, &["Makefile.am"]))?;
        trace.processes.iter().find_map(|process| read_by(process, &["configure.ac"]))
    };
    of_java.or_else(|| descriptions(trace).first().copied()).or_else(of_automake)
}

/// `None` for a generated file too.
fn in_source<'t>(trace: &Trace, file: &'t FileState) -> Option<&'t str> {
    Some(relative(trace, &file.path))
        .filter(|path| !file.is_generated() && !path.starts_with('/') && !path.contains("node_modules/"))
}

fn has_extension(file: &FileState, extensions: &[&str]) -> bool {
    Path::new(&file.path).extension().is_some_and(|extension| extensions.iter().any(|wanted| extension == *wanted))
}
