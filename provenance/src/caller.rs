//! Finds the script or Makefile that ran a process.

use std::collections::{BTreeMap, HashMap};
use std::iter::successors;
use std::path::Path;
use std::rc::Rc;

use samebits_model::programs::is_shell;
use samebits_model::step::{Caller, Language, Step};
use samebits_model::trace::{Process, Trace};

use crate::line::{self, Wanted};
use crate::relative;

const INTERPRETERS: [&str; 8] = ["awk", "env", "lua", "node", "perl", "python", "ruby", "tclsh"];
const MAKES: [&str; 3] = ["make", "gmake", "bmake"];
const AUTOCONF_INPUTS: [&str; 2] = ["configure.ac", "configure.in"];
/// make also reads a dependency file for each object.
const MOST_SCRIPTS: usize = 30;

/// The recipe's `build`, and the text of the source's files as they are before `prepare`.
pub struct Scripts<'a> {
    build: &'a str,
    read: &'a dyn Fn(&str) -> Option<String>,
    texts: HashMap<String, Option<Rc<str>>>,
}

/// What an origin wrote.
#[derive(Clone, Copy)]
pub struct Output<'a> {
    pub path: &'a str,
    /// Empty if we did not see it.
    pub start: &'a str,
    /// Its first line that differs, or empty.
    pub differing: &'a str,
}

impl<'a> Scripts<'a> {
    pub fn new(build: &'a str, read: &'a dyn Fn(&str) -> Option<String>) -> Self {
        Self { build, read, texts: HashMap::new() }
    }

    /// The scripts that these steps name, less any that the build generates, which no patch may change.
    pub(crate) fn texts(&mut self, trace: &Trace, steps: &[Step]) -> BTreeMap<String, String> {
        let names = steps.iter().flat_map(Step::invocations).filter_map(|ran| ran.ran_by.as_ref()?.file.as_deref());
        let editable = names.filter(|name| !is_generated(trace, name));
        editable.filter_map(|name| Some((name.into(), self.text(name)?.to_string()))).collect()
    }

    fn text(&mut self, name: &str) -> Option<Rc<str>> {
        self.texts.entry(name.into()).or_insert_with(|| (self.read)(name).map(Rc::from)).clone()
    }
}

pub fn of(trace: &Trace, index: usize, output: Option<Output>, scripts: &mut Scripts) -> Option<Caller> {
    let wrote = output.map(|output| output.path);
    let lineage: Vec<_> =
        successors(Some(&trace.processes[index]), |child| Some(&trace.processes[child.parent?])).collect();
    let is_script = |process: &&Process| process.parent.is_none() || !files_run_by(trace, process).is_empty();
    // make that feeds a command is where the trail ends, and has no line of its own to show.
    let depth = lineage.iter().position(is_script).filter(|depth| *depth > 0 || wrote.is_some())?;
    let runner = lineage[depth];
    let language = if MAKES.contains(&runner.program()) { Language::Make } else { Language::Shell };
    let names = files_run_by(trace, runner);
    let mut texts: Vec<_> = match names[..] {
        [] => vec![(None, Rc::from(scripts.build))],
        _ => names
            .iter()
            .take(MOST_SCRIPTS)
            .flat_map(|name| editable_forms(trace, name))
            .filter_map(|name| Some((Some(name.clone()), scripts.text(&name)?)))
            .collect(),
    };
    // A `configure` that comes with its input is generated too, only not by this build.
    let has_input = texts.iter().any(|(file, _)| file.as_deref().is_some_and(is_autoconf_input));
    texts.retain(|(file, _)| !has_input || !file.as_ref().is_some_and(|file| Path::new(file).ends_with("configure")));

    // Wrappers may stand between the script and the process, and the script may name any of them.
    let commands = || lineage[..depth].iter().rev().filter(|process| !is_inline_shell(process));
    let by_command = commands()
        .flat_map(|process| spellings(process))
        .map(|(name, arguments)| (name, Wanted::Command(name, arguments)));
    let by_output = output
        .filter(|_| commands().next().is_none())
        .map(|output| (lineage[0].program(), Wanted::Redirection(output.start)));
    let located = by_command.chain(by_output).find_map(|(command, wanted)| {
        let found =
            texts.iter().rev().filter_map(|(file, text)| Some((line::find(text, language, wanted, wrote)?, file)));
        let ((_, line), file) = found.max_by_key(|((score, _), _)| *score)?;
        Some(Caller { file: file.clone(), language, command: command.into(), line: Some(line) })
    });
    let command: String = commands().next().unwrap_or(&lineage[0]).program().into();
    // A macro of autoconf's spells no command, but it does spell the name that it defines.
    let located = located.or_else(|| {
        let (file, text) = texts.iter().find(|(file, _)| file.as_deref().is_some_and(is_autoconf_input))?;
        let line = line::naming(text, output?.differing)?;
        Some(Caller { file: file.clone(), language, command: command.clone(), line: Some(line) })
    });
    Some(located.unwrap_or(Caller { file: names.first().map(|name| name.to_string()), language, command, line: None }))
}

/// The files in which a maintainer would edit this script, the best first. Only some of them exist.
fn editable_forms(trace: &Trace, name: &str) -> Vec<String> {
    let path = Path::new(name);
    if path.ends_with("configure") || path.ends_with("config.status") {
        // A build may run in a folder below its source.
        let folders = path.ancestors().skip(1);
        let inputs =
            folders.flat_map(|folder| AUTOCONF_INPUTS.map(|input| folder.join(input).to_string_lossy().into_owned()));
        return inputs.chain((!is_generated(trace, name)).then(|| name.to_owned())).collect();
    }
    if !is_generated(trace, name) {
        return vec![name.into()];
    }
    let below_build_folder = name.split_once('/').map(|(_, rest)| rest);
    let stems = [name].into_iter().chain(below_build_folder);
    let templates = stems.flat_map(|stem| [format!("{stem}.am"), format!("{stem}.in")]);
    templates.filter(|template| !is_generated(trace, template)).collect()
}

fn is_generated(trace: &Trace, name: &str) -> bool {
    trace.left.contains_key(name)
}

fn is_autoconf_input(name: &str) -> bool {
    AUTOCONF_INPUTS.iter().any(|input| Path::new(name).ends_with(input))
}

/// The kernel turns `mvn x` into `/bin/sh /usr/bin/mvn x`, with one more word between where `#!` has an argument.
fn spellings(process: &Process) -> impl Iterator<Item = (&str, &[String])> {
    let argv = &process.argv;
    let program = process.program().trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    let is_interpreter = is_shell(program) || INTERPRETERS.contains(&program);
    let is_script = move |index: &usize| is_interpreter && argv[0].starts_with('/') && argv[*index].contains('/');
    let script =
        (1..argv.len().min(3)).find(is_script).map(|index| (line::base_name(&argv[index]), &argv[index + 1..]));
    [(process.program(), argv.get(1..).unwrap_or_default())].into_iter().chain(script)
}

fn is_inline_shell(process: &Process) -> bool {
    let is_c = |word: &String| word.starts_with('-') && !word.starts_with("--") && word.ends_with('c');
    is_shell(process.program()) && process.argv.iter().skip(1).take_while(|word| word.starts_with('-')).any(is_c)
}

/// A script or Makefile comes before those that it includes.
fn files_run_by<'t>(trace: &'t Trace, process: &Process) -> Vec<&'t str> {
    if !MAKES.contains(&process.program()) && (!is_shell(process.program()) || is_inline_shell(process)) {
        return Vec::new();
    }
    let files = process.reads.iter().filter(|read| !read.is_standard_input).map(|read| &trace.files[read.file]);
    files.map(|file| relative(trace, &file.path)).filter(|path| !path.starts_with('/')).collect()
}
