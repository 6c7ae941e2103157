//! Random names and random seeds.

use samebits_model::difference::Cause;
use samebits_model::factor::Factor::Random;
use samebits_model::step::Language;

use super::{COMPILERS, DRIVERS, Proposals};
use crate::context::RuleContext;

/// A name made from the script's arguments stays apart from those of parallel jobs. It can be guessed, so it moves
/// from the shared temporary folder to the working one. A loop or function would get one name twice, so it rules this out.
pub fn temporary_name(context: &RuleContext) -> Proposals {
    let is_folder = |word: &String| {
        word == "--directory" || (!word.starts_with("--") && word.starts_with('-') && word.contains('d'))
    };
    let mktemp = context.program(&["mktemp"]).filter(|mktemp| !mktemp.argv.iter().any(is_folder))?;
    let command = context
        .command_of(mktemp, &["mktemp"])
        .filter(|command| matches!(command.caller.language, Language::Shell | Language::Dockerfile))?;
    let may_repeat = |line: &str| {
        ["for ", "while ", "until "].iter().any(|word| line.trim_start().starts_with(word)) || line.contains("()")
    };
    context.script(command.caller).filter(|script| !script.lines().any(may_repeat))?;
    let words = command.words();
    let template = words.iter().map(|(_, word)| word.trim_matches(['"', '\''])).find(|word| word.contains("XXX"));
    let suffix = words.iter().find_map(|(_, word)| word.strip_prefix("--suffix=")).unwrap_or_default();
    let template = template.unwrap_or("tmp.XXX");
    let template = if template.starts_with(['/', '$']) { template.rsplit('/').next()? } else { template };
    let (start, end) = template.rsplit_once("XXX")?;
    let (start, place) = (start.trim_end_matches('X'), command.caller.line.as_ref()?.offset);
    let name = format!("\"{start}$(echo {place} \"$*\" | cksum | cut -d ' ' -f 1){end}{suffix}\"");
    let makes_file = !mktemp.argv.iter().any(|word| word == "-u" || word == "--dry-run");
    let text =
        if makes_file { format!("name={name} && : >\"$name\" && echo \"$name\"") } else { format!("echo {name}") };
    Some(vec![command.replace("name the temporary file after the script's arguments", text)])
}

pub fn nvcc(context: &RuleContext) -> Proposals {
    let tool =
        context.step.invocations().find(|tool| tool.ran_by.as_ref().is_some_and(|caller| caller.command == "nvcc"));
    let tool = tool.or_else(|| context.program(&["nvcc", "cudafe++", "cicc", "ptxas", "fatbinary"]));
    let tool = tool.filter(|_| context.causes.contains(&Cause::TempName))?;
    let on_line = context.command_of(tool, &["nvcc"]).map(|command| command.add_flag("--keep"));
    Some(on_line.into_iter().chain(context.extend(tool, &["NVCC_APPEND_FLAGS"], "--keep")).collect())
}

pub fn hash_seed(context: &RuleContext) -> Proposals {
    context.is_one_of(&[Random])?;
    context
        .causes
        .iter()
        .find(|cause| matches!(cause, Cause::Ordering | Cause::Code | Cause::Content | Cause::Naming))?;
    let seeds = [("python", "PYTHONHASHSEED"), ("perl", "PERL_HASH_SEED")];
    seeds.iter().find_map(|(program, variable)| Some(context.set(context.program(&[program])?, variable, "0")))
}

/// gcc names the sections of an LTO object at random. Each object needs a seed of its own.
pub fn compiler_seed(context: &RuleContext) -> Proposals {
    let is_lto = |word: &String| word.starts_with("-flto") || word.contains("coverage");
    let compiler = context.program(&COMPILERS).filter(|compiler| compiler.argv.iter().any(is_lto))?;
    context.is_one_of(&[Random])?;
    let command = context.command_of(compiler, &DRIVERS)?;
    let words = command.words();
    let output = words.iter().skip_while(|(_, word)| *word != "-o").nth(1).map(|(_, word)| *word);
    let seed = if command.caller.language == Language::Make { "$@" } else { output.unwrap_or("0") };
    let what = format!("give {} -frandom-seed", command.caller.command);
    Some(vec![command.edit(what, words[0].0.end..words[0].0.end, format!(" -frandom-seed={seed}"))])
}
