//! Finds the script or Makefile that ran a process.

use std::iter::successors;

use samebits_model::programs::is_shell;
use samebits_model::step::{Caller, Language};
use samebits_model::trace::{Process, Trace};

use crate::line::{self, Wanted};
use crate::scripts::{Scripts, files_run_by, is_autoconf_input, is_inline_shell, language_of};

const INTERPRETERS: [&str; 8] = ["awk", "env", "lua", "node", "perl", "python", "ruby", "tclsh"];

/// What an origin wrote.
#[derive(Clone, Copy)]
pub struct Output<'a> {
    pub path: &'a str,
    /// Empty if we did not see it.
    pub start: &'a str,
    /// Its first line that differs, or empty.
    pub differing: &'a str,
}

pub fn of(trace: &Trace, index: usize, output: Option<Output>, scripts: &mut Scripts) -> Option<Caller> {
    let wrote = output.map(|output| output.path);
    let lineage: Vec<_> =
        successors(Some(&trace.processes[index]), |child| Some(&trace.processes[child.parent?])).collect();
    let is_script = |process: &&Process| process.parent.is_none() || !files_run_by(trace, process).is_empty();
    // make that feeds a command is where the trail ends, and has no line of its own to show.
    let depth = lineage.iter().position(is_script).filter(|depth| *depth > 0 || wrote.is_some())?;
    let runner = lineage[depth];
    let scripts = scripts.of(trace, runner);

    // Wrappers may stand between the script and the process, and the script may name any of them.
    let commands = || lineage[..depth].iter().rev().filter(|process| !is_inline_shell(process));
    let by_command = commands()
        .flat_map(|process| spellings(process))
        .map(|(name, arguments)| (name, Wanted::Command(name, arguments)));
    let by_output = output
        .filter(|_| commands().next().is_none())
        .map(|output| (lineage[0].program(), Wanted::Redirection(output.start)));
    let located = by_command.chain(by_output).find_map(|(command, wanted)| {
        let found = scripts.iter().rev().filter_map(|named| Some((line::find(&named.1, wanted, wrote)?, named)));
        let ((_, line), (file, script)) = found.max_by_key(|((score, _), _)| *score)?;
        Some(Caller { file: file.clone(), language: script.language, command: command.into(), line: Some(line) })
    });
    let command: String = commands().next().unwrap_or(&lineage[0]).program().into();
    // A macro of autoconf's spells no command, but it does spell the name that it defines.
    let located = located.or_else(|| {
        let (file, script) = scripts.iter().find(|(file, _)| file.as_deref().is_some_and(is_autoconf_input))?;
        let line = line::naming(&script.text, output?.differing)?;
        Some(Caller { file: file.clone(), language: Language::M4, command: command.clone(), line: Some(line) })
    });
    located.or_else(|| {
        let generated = || (files_run_by(trace, runner).first().map(|name| name.to_string()), language_of(runner));
        let (file, language) = scripts.first().map_or_else(generated, |(file, script)| (file.clone(), script.language));
        Some(Caller { file, language, command, line: None })
    })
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
