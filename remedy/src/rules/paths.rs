//! Compilers that write the folders of their sources into what they make.

use samebits_model::factor::Factor::{BuildPath, Home};

use super::{COMPILERS, DRIVERS, Proposals};
use crate::case::Case;

pub fn c(case: &Case) -> Proposals {
    let compiler = case.program(&COMPILERS)?;
    let flag = match case.factor {
        BuildPath => "-ffile-prefix-map=$PWD=.",
        Home => "-ffile-prefix-map=$HOME=/home",
        _ => return None,
    };
    let on_line = case.command_of(compiler, &DRIVERS).map(|command| command.give(&format!("\"{flag}\"")));
    // Setting CFLAGS costs configure its `-g -O2`, while CPPFLAGS has no default to lose. CMake reads only the former.
    let mut variables = [&["CPPFLAGS"][..], &["CFLAGS", "CXXFLAGS"]];
    if case.project.recipe.build.contains("cmake") {
        variables.reverse();
    }
    Some(on_line.into_iter().chain(variables.iter().flat_map(|names| case.extend(compiler, names, flag))).collect())
}

pub fn rust(case: &Case) -> Proposals {
    let rustc = case.program(&["rustc"])?;
    let flag = match case.factor {
        BuildPath => "--remap-path-prefix=$PWD=.",
        Home => "--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=/cargo",
        _ => return None,
    };
    let on_line = case.command_of(rustc, &["rustc"]).map(|command| command.give(&format!("\"{flag}\"")));
    // RUSTFLAGS replaces the flags of `.cargo/config.toml`. The other joins them, but gives way to RUSTFLAGS.
    let has_rustflags =
        case.project.recipe.effective_toolchains().iter().any(|toolchain| toolchain.env.contains_key("RUSTFLAGS"));
    let names = if has_rustflags { &["RUSTFLAGS"][..] } else { &["CARGO_BUILD_RUSTFLAGS", "RUSTFLAGS"] };
    let by_variable = names.iter().flat_map(|name| case.extend(rustc, &[name], flag));
    Some(on_line.into_iter().chain(by_variable).collect())
}

pub fn go(case: &Case) -> Proposals {
    case.is_one_of(&[BuildPath, Home])?;
    let tool = case.program(&["go", "compile", "asm", "cgo", "link"])?;
    let on_line = case.command_of(tool, &["go"]).and_then(|command| {
        let (place, _) = command.words().into_iter().find(|(_, word)| ["build", "install"].contains(word))?;
        Some(command.give_after(place.end, "-trimpath"))
    });
    Some(on_line.into_iter().chain(case.extend(tool, &["GOFLAGS"], "-trimpath")).collect())
}
