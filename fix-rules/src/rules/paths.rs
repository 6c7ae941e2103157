//! Compilers that write the folders of their sources into what they make.

use samebits_model::factor::Factor::{BuildPath, Home};
use samebits_model::line::line_number;
use samebits_model::programs::is_shell;
use samebits_model::step::Language;

use super::{COMPILERS, DRIVERS, Proposals};
use crate::context::RuleContext;
use crate::{Change, Edit};

pub fn c(context: &RuleContext) -> Proposals {
    let compiler = context.program(&COMPILERS)?;
    let flag = match context.factor {
        BuildPath => "-ffile-prefix-map=$PWD=.",
        Home => "-ffile-prefix-map=$HOME=/home",
        _ => return None,
    };
    let on_line = context.command_of(compiler, &DRIVERS).map(|command| command.add_flag(&format!("\"{flag}\"")));
    // Setting CFLAGS costs configure its `-g -O2`, while CPPFLAGS has no default to lose. CMake reads only the former.
    let mut variables = [&["CPPFLAGS"][..], &["CFLAGS", "CXXFLAGS"]];
    if context.project.recipe.build.contains("cmake") {
        variables.reverse();
    }
    Some(on_line.into_iter().chain(variables.iter().flat_map(|names| context.extend(compiler, names, flag))).collect())
}

/// A script that writes its own folder into a file. The program may look there when it runs, so that is the user's decision.
pub fn working_folder(context: &RuleContext) -> Proposals {
    const SPELLINGS: [&str; 6] = ["`pwd`", "$(pwd)", "$(shell pwd)", "$(CURDIR)", "${PWD}", "$PWD"];
    context.is_one_of(&[BuildPath])?;
    let invocation = &context.step.invocation;
    let caller = invocation.ran_by.as_ref().filter(|_| is_shell(&invocation.program))?;
    let (script, file, first) = (context.script(caller)?, caller.file.as_ref()?, caller.line.as_ref()?.number as usize);
    let mut lines = script.split_inclusive('\n');
    let start: usize = lines.by_ref().take(first.checked_sub(1)?).map(str::len).sum();
    // The arguments of a macro may go on in the next line.
    let length: usize = lines.take(if caller.language == Language::M4 { 2 } else { 1 }).map(str::len).sum();
    let text = &script[start..start + length];
    let (at, spelling) = SPELLINGS.iter().find_map(|spelling| Some((text.find(spelling)?, spelling)))?;
    let (range, line) = (start + at..start + at + spelling.len(), line_number(script, start + at));
    (!text[..at].ends_with('$')).then(|| {
        vec![Change {
            summary: format!("replace {spelling} with a dot in {file}:{line}"),
            lines: vec![(file.clone(), line)],
            changes_behaviour: true,
            edits: vec![Edit::Splice { file: Some(file.clone()), range, text: ".".into() }],
            ..Change::default()
        }]
    })
}

/// gcc keeps the working folder in an LTO stream, where no prefix map reaches. It trusts PWD if that leads to the same place.
pub fn lto(context: &RuleContext) -> Proposals {
    context.is_one_of(&[BuildPath])?;
    let compiler = context
        .program(&["cc1", "cc1plus"])
        .filter(|compiler| compiler.argv.iter().any(|word| word.starts_with("-flto")))?;
    let command = context.command_of(compiler, &DRIVERS)?;
    Some(vec![command.edit("set PWD=/proc/self/cwd".into(), 0..0, "PWD=/proc/self/cwd ".into()).needing("Linux")])
}

pub fn rust(context: &RuleContext) -> Proposals {
    let rustc = context.program(&["rustc"])?;
    let flag = match context.factor {
        BuildPath => "--remap-path-prefix=$PWD=.",
        Home => "--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=/cargo",
        _ => return None,
    };
    let on_line = context.command_of(rustc, &["rustc"]).map(|command| command.add_flag(&format!("\"{flag}\"")));
    // RUSTFLAGS replaces the flags of `.cargo/config.toml`. The other joins them, but gives way to RUSTFLAGS.
    let has_rustflags =
        context.project.recipe.effective_toolchains().iter().any(|toolchain| toolchain.env.contains_key("RUSTFLAGS"));
    let names = if has_rustflags { &["RUSTFLAGS"][..] } else { &["CARGO_BUILD_RUSTFLAGS", "RUSTFLAGS"] };
    let by_variable = names.iter().flat_map(|name| context.extend(rustc, &[name], flag));
    Some(on_line.into_iter().chain(by_variable).collect())
}

pub fn go(context: &RuleContext) -> Proposals {
    context.is_one_of(&[BuildPath, Home])?;
    let tool = context.program(&["go", "compile", "asm", "cgo", "link"])?;
    let on_line = context.command_of(tool, &["go"]).and_then(|command| {
        let (place, _) = command.words().into_iter().find(|(_, word)| ["build", "install"].contains(word))?;
        Some(command.add_flag_after(place.end, "-trimpath"))
    });
    Some(on_line.into_iter().chain(context.extend(tool, &["GOFLAGS"], "-trimpath")).collect())
}
