//! Simpler commands that may show the same fault as a step, the simplest first.

use std::path::Path;

use heck::ToKebabCase;
use samebits_model::pass::{Compiler, FRONT_END, Pass};
use samebits_model::step::Step;
use samebits_passes::CommandLine;

use super::export::Exported;
use crate::shell;

/// A command on a new input, and the command that prints that input. All words are shell words.
pub struct SimplerCommand {
    pub input: String,
    pub input_command: Vec<String>,
    /// It prints its output.
    pub command: Vec<String>,
    /// It needs neither the step's other inputs nor its variables.
    pub stands_alone: bool,
}

/// `input` is the step's own, by its name among the inputs.
pub fn simpler_commands(exported: &Exported, step: &Step, input: &str) -> Vec<SimplerCommand> {
    let Some(compiler) = Compiler::of(&step.invocation.argv) else { return Vec::new() };
    let line = CommandLine { compiler, argv: exported.words.clone() };
    let name = input.rsplit('/').next().unwrap_or(input);
    let on = |new: &str, input_command: CommandLine| {
        let mut command = line.printing(&[]).argv;
        let place =
            command.iter().rposition(|word| !word.starts_with('-') && word.trim_end_matches('\'').ends_with(name))?;
        command[place] = format!("\"$root\"/{new}");
        // The input's new name tells its language.
        if let Some(language) = command.iter().position(|word| word == "-x") {
            command.drain(language..language + 2);
        }
        Some(SimplerCommand { input: new.into(), input_command: input_command.argv, command, stands_alone: false })
    };
    let pass = step.pass.as_ref().filter(|pass| pass.name != FRONT_END);
    let mut simpler = pass.map(|pass| pass_alone(exported, &line, pass)).unwrap_or_default();
    simpler.extend(pass.and(line.printing_first_ir()).and_then(|input_command| on("reduced.ll", input_command)));
    let preprocessed = if input.ends_with(".c") { "reduced.i" } else { "reduced.ii" };
    let input_command =
        line.expanding().filter(|_| compiler != Compiler::Rustc).map(|input_command| input_command.with(&["-P"]));
    simpler.extend(input_command.and_then(|input_command| on(preprocessed, input_command)));
    simpler
}

/// `opt` with only this pass, on the IR that the pass was given.
fn pass_alone(exported: &Exported, line: &CommandLine, pass: &Pass) -> Vec<SimplerCommand> {
    let (Some(limit), Some(printing)) = (pass.limit, line.printing_ir()) else { return Vec::new() };
    let plugin =
        |word: &String| word.contains("pass-plugin=").then(|| word.replace("-fpass-plugin", "-load-pass-plugin"));
    let plugins: Vec<_> = line.argv.iter().filter_map(plugin).collect();
    // A pass's name in a pipeline is usually that of its class, with dashes or without.
    let dashed = pass.name.rsplit("::").next().unwrap_or_default().trim_end_matches("Pass").to_kebab_case();
    let mut names = vec![dashed.clone(), dashed.replace('-', "")];
    names.dedup();
    let alone = |name: String| {
        let words = [format!("-passes={name}"), "-S".into(), "reduced.ll".into()];
        let mut command = [vec![shell::word(&llvm_tool(exported, "opt"))], plugins.clone(), words.into()].concat();
        if !plugins.is_empty() {
            command.last_mut().into_iter().for_each(|input| input.insert_str(0, "\"$root\"/"));
        }
        SimplerCommand {
            input: "reduced.ll".into(),
            input_command: printing.limited(limit).argv,
            command,
            stands_alone: plugins.is_empty(),
        }
    };
    names.into_iter().filter(|name| *name == shell::word(name)).map(alone).collect()
}

/// IR changes from version to version, so the one beside the step's own program is best.
pub fn llvm_tool(exported: &Exported, name: &str) -> String {
    let beside = Path::new(&exported.executable).canonicalize().map(|program| program.with_file_name(name));
    beside.ok().filter(|tool| tool.is_file()).map_or(name.into(), |tool| tool.to_string_lossy().into_owned())
}
