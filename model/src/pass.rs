//! The pass of a compiler after which two runs begin to differ.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The name for a difference that is there before any pass.
pub const FRONT_END: &str = "front end";
/// Beside the trace of a run, the result of a search for a pass.
pub const PASS_FILE: &str = "pass.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Pass {
    /// As the compiler's dumps spell it, or `front end`.
    pub name: String,
    /// Null where the difference lies outside any function.
    pub function: Option<String>,
    /// The first lines that differ after it, in each run.
    pub a: Vec<String>,
    pub b: Vec<String>,
    /// For LLVM, the `-opt-bisect-limit` that stops just before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<u32>,
    /// What else to know of how it was found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// A program whose passes can be told apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    Clang,
    /// `clang -cc1`.
    ClangFrontEnd,
    Opt,
    Llc,
    /// lld, or another linker with LLVM's plug-in.
    Linker,
    Rustc,
    /// `cc1` and its kin.
    Gcc,
}

impl Pass {
    /// Such as "GVNSinkPass, in settle".
    pub fn place(&self) -> String {
        self.function.as_ref().map_or_else(|| self.name.clone(), |function| format!("{}, in {function}", self.name))
    }
}

impl Compiler {
    pub fn of(argv: &[String]) -> Option<Self> {
        let program = argv.first()?.rsplit('/').next()?;
        let is_version = |suffix: &str| suffix.starts_with(|letter: char| letter.is_ascii_digit());
        let program =
            program.rsplit_once('-').filter(|(_, suffix)| is_version(suffix)).map_or(program, |(name, _)| name);
        Some(match program {
            _ if argv.get(1).is_some_and(|word| word == "-cc1") => Self::ClangFrontEnd,
            _ if program.ends_with("clang") || program.ends_with("clang++") => Self::Clang,
            "opt" => Self::Opt,
            "llc" => Self::Llc,
            "rustc" => Self::Rustc,
            "ld.lld" | "lld" => Self::Linker,
            "ld" | "ld.gold" | "ld.bfd" if argv.iter().any(|word| word.contains("LLVMgold")) => Self::Linker,
            "cc1" | "cc1plus" | "cc1obj" | "f951" | "lto1" => Self::Gcc,
            _ => return None,
        })
    }
}
