//! Which files of the source tell a process what to run.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::rc::Rc;

use samebits_model::programs::is_shell;
use samebits_model::step::{Language, Step};
use samebits_model::trace::{Process, Trace};

use crate::line::Script;
use crate::relative;

const MAKES: [&str; 3] = ["make", "gmake", "bmake"];
const AUTOCONF_INPUTS: [&str; 2] = ["configure.ac", "configure.in"];
/// make also reads a dependency file for each object.
const MOST_SCRIPTS: usize = 30;

/// A file's name, or `None` for the recipe's `build`.
pub type Named = (Option<String>, Rc<Script>);

/// The recipe's `build`, and the source's files as they are before `prepare`.
pub struct Scripts<'a> {
    build: Rc<Script>,
    read: &'a dyn Fn(&str) -> Option<String>,
    parsed: HashMap<(String, Language), Option<Rc<Script>>>,
    /// For a Dockerfile, the script of each `RUN`, by the identity of its process.
    runs: HashMap<u64, Named>,
}

impl<'a> Scripts<'a> {
    pub fn new(build: &str, read: &'a dyn Fn(&str) -> Option<String>) -> Self {
        Self {
            build: Script::parse(build.into(), Language::Shell).into(),
            read,
            parsed: HashMap::new(),
            runs: HashMap::new(),
        }
    }

    pub(crate) fn add_run(&mut self, process: &Process, file: &str, text: String) {
        self.runs.insert(process.identity, (Some(file.into()), Script::parse(text, Language::Dockerfile).into()));
    }

    /// The scripts that these steps name, less any that the build generates, which no patch may change.
    pub(crate) fn texts(&self, trace: &Trace, steps: &[Step]) -> BTreeMap<String, String> {
        let names = steps.iter().flat_map(Step::invocations).filter_map(|ran| ran.ran_by.as_ref()?.file.as_deref());
        let editable = names.filter(|name| !is_generated(trace, name));
        editable.filter_map(|name| Some((name.into(), (self.read)(name)?))).collect()
    }

    /// Those in which a maintainer would edit what this process runs.
    pub(crate) fn of(&mut self, trace: &Trace, runner: &Process) -> Vec<Named> {
        let names = files_run_by(trace, runner);
        if names.is_empty() {
            return vec![self.runs.get(&runner.identity).cloned().unwrap_or((None, self.build.clone()))];
        }
        let forms = names.iter().take(MOST_SCRIPTS).flat_map(|name| editable_forms(trace, name));
        let mut scripts: Vec<_> = forms.filter_map(|name| self.parse(name, language_of(runner))).collect();
        if scripts.is_empty() && language_of(runner) == Language::Make {
            scripts.extend(descriptions(trace).into_iter().filter_map(|name| self.parse(name.into(), Language::Make)));
        }
        // A `configure` that comes with its input is generated too, only not by this build.
        if scripts.iter().any(|(file, _)| file.as_deref().is_some_and(is_autoconf_input)) {
            scripts.retain(|(file, _)| !file.as_ref().is_some_and(|file| Path::new(file).ends_with("configure")));
        }
        scripts
    }

    fn parse(&mut self, name: String, otherwise: Language) -> Option<Named> {
        let language = language_by_name(&name).unwrap_or(otherwise);
        let parse = || Some(Script::parse((self.read)(&name)?, language).into());
        let script = self.parsed.entry((name.clone(), language)).or_insert_with(parse).clone()?;
        Some((Some(name), script))
    }
}

/// A script or Makefile comes before those that it includes.
pub fn files_run_by<'t>(trace: &'t Trace, process: &Process) -> Vec<&'t str> {
    let is_run = |name: &&str| match language_of(process) {
        Language::Shell => is_shell(process.program()) && !is_inline_shell(process),
        Language::Make => true,
        other => language_by_name(name) == Some(other) && !is_generated(trace, name),
    };
    let files = process.reads.iter().filter(|read| !read.is_standard_input).map(|read| &trace.files[read.file]);
    files.map(|file| relative(trace, &file.path)).filter(|path| !path.starts_with('/')).filter(is_run).collect()
}

/// The files from which CMake or meson generated the build's commands, the top one first.
pub fn descriptions(trace: &Trace) -> Vec<&str> {
    let generators =
        trace.processes.iter().filter(|process| matches!(language_of(process), Language::Cmake | Language::Meson));
    let mut names =
        generators.map(|process| files_run_by(trace, process)).find(|names| !names.is_empty()).unwrap_or_default();
    names.truncate(MOST_SCRIPTS);
    names
}

/// ninja's files are always generated, so it can pass for make.
pub fn language_of(process: &Process) -> Language {
    let is_meson = |word: &String| Path::new(word).file_stem().is_some_and(|name| name == "meson");
    match process.program() {
        program if MAKES.contains(&program) || program == "ninja" => Language::Make,
        "m4" => Language::M4,
        "cmake" => Language::Cmake,
        _ if process.argv.iter().take(2).any(is_meson) => Language::Meson,
        _ => Language::Shell,
    }
}

fn language_by_name(name: &str) -> Option<Language> {
    let path = Path::new(name);
    match path.extension().and_then(|extension| extension.to_str()) {
        _ if is_autoconf_input(name) => Some(Language::M4),
        _ if path.ends_with("CMakeLists.txt") => Some(Language::Cmake),
        _ if path.ends_with("meson.build") => Some(Language::Meson),
        Some("m4") => Some(Language::M4),
        Some("cmake") => Some(Language::Cmake),
        _ => None,
    }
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

pub fn is_generated(trace: &Trace, name: &str) -> bool {
    trace.left.contains_key(name)
}

pub fn is_autoconf_input(name: &str) -> bool {
    AUTOCONF_INPUTS.iter().any(|input| Path::new(name).ends_with(input))
}

pub fn is_inline_shell(process: &Process) -> bool {
    let is_c = |word: &String| word.starts_with('-') && !word.starts_with("--") && word.ends_with('c');
    is_shell(process.program()) && process.argv.iter().skip(1).take_while(|word| word.starts_with('-')).any(is_c)
}
